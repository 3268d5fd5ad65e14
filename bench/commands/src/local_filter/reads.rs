//! Clients, and single reads through them. Every answer is checked.

use super::FILTER;
use redis_guard_client::{Cache, CacheBuilder, Guard, Outcome};
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use testkit::{PATIENCE, Server};
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(2);
const POLLS_PER_READ: u64 = 500;

pub type Options = fn(CacheBuilder) -> CacheBuilder;

pub const NO_COPY: Options = |cache| cache;
pub const COPY: Options = CacheBuilder::local_filter;

/// A cache on a client of its own.
pub async fn open(server: &Server, options: Options) -> Cache {
    let guard = Guard::builder(&server.url()).timeout(PATIENCE).connect().await.expect("a client");
    options(guard.cache("order:").filter(FILTER)).build().expect("a cache")
}

/// One that no filter was given and no read has named.
pub fn unused_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub async fn bogus(orders: &Cache) -> Duration {
    let (id, begun) = (unused_id(), Instant::now());
    let outcome = orders.get(id, async || Ok::<Option<String>, Infallible>(None)).await;
    assert!(matches!(outcome, Ok(Outcome::Absent | Outcome::Null)), "{outcome:?}");
    begun.elapsed()
}

pub async fn real(orders: &Cache, id: u64) -> Duration {
    let begun = Instant::now();
    let outcome = orders.get(id, async || Ok::<_, Infallible>(Some(vec![b'v'; 100]))).await;
    let value = outcome.expect("an answer").value();
    assert!(matches!(value, Ok(Some(_))), "row {id} was not found: {value:?}");
    begun.elapsed()
}

/// The time from a cache's first read to its first local rejection.
pub async fn until_copied(orders: &Cache) -> Duration {
    let (begun, mut polls) = (Instant::now(), 0);
    while orders.counts().local_rejections == 0 {
        assert!(begun.elapsed() < 5 * PATIENCE, "no copy was made: {:?}", orders.counts());
        // One read starts the copy. More would only load the server, unless a sync has failed.
        if polls % POLLS_PER_READ == 0 || orders.counts().copy_age.is_some() {
            bogus(orders).await;
        }
        polls += 1;
        sleep(POLL).await;
    }
    begun.elapsed()
}
