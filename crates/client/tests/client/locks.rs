//! Locks and rate limits.

use crate::support::*;
use futures_util::future::join_all;
use redis_guard_client::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use testkit::{PATIENCE, Server, eventually};

const HOUR: std::time::Duration = ms(3_600_000);

#[tokio::test(flavor = "multi_thread")]
async fn one_holder_at_a_time_even_with_more_waiters_than_connections() {
    let server = Server::start();
    let guard = builder(&server).waiting_connections(4).connect().await.unwrap();
    let counter = Arc::new(AtomicU32::new(0));
    let workers = (0..20).map(|_| {
        let (guard, counter) = (guard.clone(), counter.clone());
        tokio::spawn(async move {
            let lock = guard.lock("lock:a", HOUR, PATIENCE).await.unwrap().unwrap();
            let seen = counter.load(SeqCst);
            tokio::time::sleep(ms(2)).await;
            counter.store(seen + 1, SeqCst);
            lock.release().await.unwrap();
        })
    });
    join_all(workers).await.into_iter().for_each(Result::unwrap);
    assert_eq!(counter.load(SeqCst), 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_is_renewed_in_scope_and_released_when_dropped() {
    let server = Server::start();
    let guard = connect(&server).await;
    let lock = guard.lock("lock:a", ms(1500), ms(0)).await.unwrap().unwrap();
    eventually("its first length has passed", || calls(&server, "renew") >= 4);
    assert!(lock.is_held());
    for wait in [ms(0), ms(50)] {
        assert!(guard.lock("lock:a", HOUR, wait).await.unwrap().is_none());
    }
    drop(lock);
    eventually("it is released", || calls(&server, "unlock") == 1);
    assert_eq!(server.connect().call("EXISTS lock:a"), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_lock_says_so_and_leaves_its_successor_alone() {
    let server = Server::start();
    let lock = connect(&server).await.lock("lock:a", ms(300), ms(0)).await.unwrap().unwrap();
    server.connect().call("SET lock:a successor");
    eventually("the holder knows", || !lock.is_held());
    assert!(matches!(lock.release().await, Err(Error::LockLost(key)) if key == "lock:a"));
    assert_eq!(server.connect().call("GET lock:a"), "successor");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_waiter_leaks_no_lock() {
    let server = Server::start();
    let guard = connect(&server).await;
    let held = guard.lock("lock:a", HOUR, ms(0)).await.unwrap().unwrap();
    let rival = guard.clone();
    let waiter = tokio::spawn(async move { rival.lock("lock:a", HOUR, PATIENCE).await });
    wait_for_blocked(&server, 1);
    waiter.abort();
    wait_for_blocked(&server, 0);
    held.release().await.unwrap();
    assert!(guard.lock("lock:a", HOUR, ms(0)).await.unwrap().is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_throttle_counts_costs_and_says_when_to_retry() {
    let server = Server::start();
    let guard = connect(&server).await;
    let first = guard.throttle_cost("rate:a", 3, HOUR, 2).await.unwrap();
    assert_eq!((first.allowed, first.remaining, first.retry_after), (true, 1, ms(0)));
    assert_eq!(guard.throttle_cost("rate:a", 3, HOUR, 0).await.unwrap().remaining, 1);
    assert!(guard.throttle("rate:a", 3, HOUR).await.unwrap().allowed);
    let refused = guard.throttle("rate:a", 3, HOUR).await.unwrap();
    assert!(!refused.allowed && refused.retry_after > HOUR / 2, "{refused:?}");
    let error = guard.throttle("rate:a", 3, ms(0)).await.unwrap_err().to_string();
    assert!(error.contains("window"), "{error}");
}
