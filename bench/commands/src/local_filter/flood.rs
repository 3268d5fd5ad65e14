//! Tasks that each read one bogus id after another.

use super::reads;
use futures_util::future::try_join_all;
use redis_guard_client::Cache;
use std::time::{Duration, Instant};
use testkit::PATIENCE;

pub const TASKS: usize = 200;

/// How long each read took. Every task makes at least one.
pub async fn run(orders: &Cache, length: Duration) -> Vec<Duration> {
    let end = Instant::now() + length;
    let task = |orders: Cache| async move {
        let mut times = vec![reads::bogus(&orders).await];
        while Instant::now() < end {
            times.push(reads::bogus(&orders).await);
        }
        times
    };
    let tasks = (0..TASKS).map(|_| tokio::spawn(task(orders.clone())));
    try_join_all(tasks).await.expect("the reads end").concat()
}

/// Audits and false positives take 2% of the reads, and one shard of 16 with no copy 6% more.
pub async fn until_every_shard_is_copied(orders: &Cache) {
    let begun = Instant::now();
    loop {
        let before = orders.counts().local_rejections;
        let reads = run(orders, Duration::from_millis(50)).await.len() as u64;
        if (orders.counts().local_rejections - before) * 100 >= reads * 95 {
            return;
        }
        assert!(begun.elapsed() < PATIENCE, "the copy rejects too little: {:?}", orders.counts());
    }
}
