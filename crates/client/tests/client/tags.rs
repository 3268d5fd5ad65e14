//! The limits on tags.

use crate::support::*;
use redis_guard_client::{Error, TagOptions, Tagged};
use std::io;
use std::time::Duration;
use testkit::Server;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread")]
async fn tags_past_the_limits_are_named_and_leave_no_lease() {
    let server = Server::start();
    let guard = connect(&server).await;
    let orders = guard.cache("order:").lease(HOUR).backoff(ms(0)).max_wait(ms(0)).build().unwrap();
    let get = async |tags: Vec<String>| {
        orders.get_tagged(1, async || io::Result::Ok(Tagged::new(Some("list"), tags))).await
    };
    let numbered = |count| Vec::from_iter((0..count).map(|n| format!("{n:01024}")));
    for (tags, complaint) in [
        (numbered(257), "257 tags; the limit is 256"),
        (vec!["x".repeat(1025)], "1025 bytes; the limit is 1024"),
    ] {
        let error = get(tags).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert_eq!(get([numbered(256), numbered(256)].concat()).await.unwrap(), loaded("list"));
    guard.invalidate_tag(&numbered(256)[255]).await.unwrap();
    assert_eq!(get(Vec::new()).await.unwrap(), loaded("list"));

    assert!(matches!(guard.invalidate_tag([0; 1025]).await, Err(Error::Config(_))));
    let at_once = TagOptions::default().soft(ms(0));
    assert!(matches!(guard.invalidate_tag_with("all", at_once).await, Err(Error::Config(_))));
}
