//! Locks under contention, and under cancellation.

use crate::support::*;
use futures_util::future::join_all;
use redis_guard_client::Guard;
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
async fn a_lock_is_released_when_dropped() {
    let server = Server::start();
    drop(connect(&server).await.lock("lock:a", HOUR, ms(0)).await.unwrap().unwrap());
    eventually("it is released", || server.connect().call("EXISTS lock:a") == "0");
}

/// The holder releases after whatever the cancelled call sent at once, and before the server could
/// learn that a connection was closed.
#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_waiter_is_granted_no_lock_while_its_connection_lingers() {
    let server = Server::start();
    let (proxy, mut admin) = (Proxy::to(&server).await, server.connect());
    proxy.linger();
    let guard = Guard::builder(&proxy.url).timeout(PATIENCE).connect().await.unwrap();
    admin.call("SET lock:a theirs");
    let waiter = tokio::spawn(async move { guard.lock("lock:a", HOUR, PATIENCE).await });
    wait_for_blocked(&server, 1);
    waiter.abort();
    eventually("the waiter has given up", || calls(&server, "unlock") == 1);
    assert_eq!(admin.call("GUARD.UNLOCK lock:a theirs"), "1");
    assert!(!admin.call("GUARD.LOCK lock:a 1s").is_nil());
}
