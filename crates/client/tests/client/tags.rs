//! Tagged loads on one server, and what the process keeps of them.

use crate::support::*;
use redis_guard_client::{Cache, Error, Guard, Outcome, TagOptions, Tagged};
use std::io;
use std::time::Duration;
use testkit::{PATIENCE, Server};
use tokio::task::JoinHandle;

const HOUR: Duration = Duration::from_secs(3600);

async fn keeping(server: &Server, absent_ttl: Duration) -> Guard {
    builder(server).local_cache(100).absent_ttl(absent_ttl).connect().await.unwrap()
}

/// Reads until the local cache holds the rows.
async fn warm(database: &Database, orders: &Cache, ids: &[u64], server: &Server) {
    until("the rows are kept locally", async || {
        let before = calls(server, "get");
        database.get_tagged(orders, ids).await;
        calls(server, "get") == before
    })
    .await;
}

fn spawn_get(database: &Database, orders: &Cache) -> JoinHandle<Vec<Outcome>> {
    let (database, orders) = (database.clone(), orders.clone());
    tokio::spawn(async move { database.get_tagged(&orders, &[1]).await })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tag_removes_its_values_and_markers_and_no_others() {
    let (server, database) = (Server::start(), Database::with_rows([1, 2, 4]));
    let guard = connect(&server).await;
    let orders = orders_of(&guard);
    database.get_tagged(&orders, &[1, 2, 3]).await;
    assert_eq!(database.get(&orders, 4).await, loaded("v4"));
    database.set(3, "new");
    guard.invalidate_tag("row:1").await.unwrap();
    let outcomes = database.get_tagged(&orders, &[1, 2, 3]).await;
    assert_eq!(outcomes, [loaded("v1"), hit("v2"), Outcome::Null]);
    guard.invalidate_tag("all").await.unwrap();
    let outcomes = database.get_tagged(&orders, &[1, 2, 3, 4]).await;
    assert_eq!(outcomes, [loaded("v1"), loaded("v2"), loaded("new"), hit("v4")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_soft_invalidation_serves_the_old_value_and_the_refresh_is_tagged_too() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let guard = connect(&server).await;
    let orders = orders_of(&guard);
    database.get_tagged(&orders, &[1]).await;
    database.set(1, "new");
    guard.invalidate_tag_with("all", TagOptions::default().soft(HOUR)).await.unwrap();
    assert_eq!(database.get_tagged(&orders, &[1]).await, [stale("v1")]);
    until("it is refreshed", async || database.get_tagged(&orders, &[1]).await == [hit("new")])
        .await;
    guard.invalidate_tag("row:1").await.unwrap();
    assert_eq!(database.get_tagged(&orders, &[1]).await, [loaded("new")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_loaded_in_a_settle_window_goes_at_its_end() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let guard = connect(&server).await;
    let orders = orders_of(&guard);
    until("a load falls within the window", async || {
        let start = std::time::Instant::now();
        guard.invalidate_tag_with("all", TagOptions::default().settle(ms(500))).await.unwrap();
        database.get_tagged(&orders, &[1]).await == [loaded("v1")] && start.elapsed() < ms(490)
    })
    .await;
    database.set(1, "new");
    until("it is reloaded", async || database.get_tagged(&orders, &[1]).await == [hit("new")])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_reader_does_not_join_a_load_that_began_earlier() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let guard = connect(&server).await;
    let orders = orders_of(&guard);
    database.hold(true);
    let early = spawn_get(&database, &orders);
    database.reaches(1).await;
    database.set(1, "new");
    guard.invalidate_tag("row:1").await.unwrap();
    let late = spawn_get(&database, &orders);
    wait_for_blocked(&server, 1);
    database.hold(false);
    assert_eq!(early.await.unwrap(), [loaded("v1")]);
    assert_eq!(late.await.unwrap(), [loaded("new")]);
}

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

#[tokio::test(flavor = "multi_thread")]
async fn its_own_invalidation_drops_a_process_s_tagged_answers_and_no_others() {
    let (server, database) = (Server::start(), Database::with_rows([1, 3]));
    let guard = keeping(&server, HOUR).await;
    let orders = orders_of(&guard);
    database.warm(&orders, 3, std::slice::from_ref(&server)).await;
    warm(&database, &orders, &[1, 2], &server).await;
    database.set(2, "new");
    guard.invalidate_tag("all").await.unwrap();
    let before = calls(&server, "get");
    let outcomes = database.get_tagged(&orders, &[1, 2, 3]).await;
    assert_eq!(outcomes, [loaded("v1"), loaded("new"), hit("v3")]);
    assert_eq!(calls(&server, "get"), before + 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_s_invalidation_is_seen_after_absent_ttl() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders_of(&keeping(&server, ms(300)).await);
    warm(&database, &orders, &[1, 2], &server).await;
    database.set(2, "new");
    assert_eq!(server.connect().call("GUARD.INVALIDATETAG all"), "OK");
    tokio::time::sleep(ms(300)).await;
    assert_eq!(database.get_tagged(&orders, &[1, 2]).await, [loaded("v1"), loaded("new")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_does_not_lengthen_a_tagged_answer_s_life() {
    let (mut server, database) = (Server::start(), Database::with_rows([1, 2]));
    let orders = orders_of(&keeping(&server, ms(300)).await);
    database.warm(&orders, 2, std::slice::from_ref(&server)).await;
    warm(&database, &orders, &[1], &server).await;
    server.kill();
    until("it is only stale", async || database.get(&orders, 2).await == stale("v2")).await;
    // First what Redis served, then what the outage loaded.
    for _ in 0..2 {
        tokio::time::sleep(ms(300)).await;
        assert_eq!(database.get_tagged(&orders, &[1, 2]).await, [loaded("v1"), stale("v2")]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invalidation_that_fails_still_holds_in_its_own_process() {
    let (mut server, database) = (Server::start(), Database::with_rows([1]));
    let guard = keeping(&server, PATIENCE).await;
    let orders = orders_of(&guard);
    server.kill();
    database.hold(true);
    let early = spawn_get(&database, &orders);
    database.reaches(1).await;
    assert!(guard.invalidate_tag("all").await.unwrap_err().is_unavailable());
    database.hold(false);
    assert_eq!(early.await.unwrap(), [loaded("v1")]);
    for expected in [loaded("v1"), stale("v1")] {
        assert_eq!(database.get_tagged(&orders, &[1]).await, [expected]);
    }
}
