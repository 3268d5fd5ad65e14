//! Redis is down, full, or refusing writes.

use crate::support::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis_guard_client::{Outcome, Refusal};
use std::slice::from_ref;
use testkit::Server;

#[tokio::test(flavor = "multi_thread")]
async fn nine_in_ten_skewed_reads_are_served_locally_after_redis_is_killed() {
    const KEYS: u64 = 20_000;
    const READS: usize = 10_000;
    let (mut server, database) = (Server::start(), Database::with_rows(0..KEYS));
    let orders = orders_of(&builder(&server).local_cache(KEYS / 50).connect().await.unwrap());
    // The hottest 1% of keys take 92% of reads. The local cache has room for 2%.
    let mut random = StdRng::seed_from_u64(1);
    let mut next_id = || {
        let among = if random.random_bool(0.92) { KEYS / 100 } else { KEYS };
        random.random_range(0..among)
    };
    for _ in 0..READS / 2 {
        database.get(&orders, next_id()).await.value().unwrap();
    }
    server.kill();
    let before = database.count();
    for _ in 0..READS {
        let id = next_id();
        assert_eq!(database.get(&orders, id).await.value().unwrap().unwrap(), format!("v{id}"));
    }
    let served_locally = READS - (database.count() - before);
    println!("served locally: {served_locally} of {READS}");
    assert!(served_locally * 10 >= READS * 9, "{served_locally} of {READS}");
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_values_are_stale_never_fresh_and_go_when_redis_returns() {
    let (mut server, database) = (Server::start(), Database::with_rows([1]));
    let guard = builder(&server).local_cache(10).connect().await.unwrap();
    let orders = orders_of(&guard);
    database.warm(&orders, 1, from_ref(&server)).await;
    server.kill();
    database.set(1, "new");
    until("it is only stale", async || database.get(&orders, 1).await == stale("v1")).await;
    assert_eq!(database.get(&orders.fresh(), 1).await, loaded("new"));
    server.restart();
    until("Redis is back", async || orders.invalidate(2).await.is_ok()).await;
    server.kill();
    assert_eq!(database.get(&orders, 1).await, loaded("new"));
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_values_are_served_only_for_the_stated_time() {
    let (mut server, database) = (Server::start(), Database::with_rows([1]));
    let guard = builder(&server).local_cache(10).outage_serving(ms(300)).connect().await.unwrap();
    let orders = orders_of(&guard);
    database.warm(&orders, 1, from_ref(&server)).await;
    server.kill();
    for value in ["second", "third"] {
        database.set(1, value);
        until("it is loaded again", async || database.get(&orders, 1).await == loaded(value)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn loads_are_capped_and_the_rest_are_limited() {
    let (mut server, database) = (Server::start(), Database::with_rows(0..10));
    let guard = builder(&server).outage_loads(3).connect().await.unwrap();
    let hasty = guard.cache("order:").max_wait(ms(50)).build().unwrap();
    server.kill();
    database.hold(true);
    let reads: Vec<_> = (0..9).map(|id| database.spawn_get(&orders_of(&guard), id)).collect();
    database.reaches(3).await;
    assert!(matches!(database.get(&hasty, 9).await.value(), Err(Refusal::Limited { .. })));
    assert_eq!(database.count(), 3);
    database.hold(false);
    for (id, read) in reads.into_iter().enumerate() {
        assert_eq!(read.await.unwrap().unwrap(), loaded(&format!("v{id}")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn failed_writes_are_reported_and_this_process_forgets_the_row() {
    let (mut server, database) = (Server::start(), Database::with_rows([1]));
    let guard = builder(&server).local_cache(10).connect().await.unwrap();
    let orders = orders_of(&guard);
    database.warm(&orders, 1, from_ref(&server)).await;
    server.kill();
    database.set(1, "new");
    let error = orders.invalidate(1).await.unwrap_err();
    assert!(error.to_string().starts_with("GUARD.INVALIDATE order:1: Redis is unavailable"));
    assert_eq!(database.get(&orders, 1).await, loaded("new"));
    assert!(orders.deleted(1).await.unwrap_err().is_unavailable());
    assert!(guard.throttle("t", 1, ms(1000)).await.unwrap_err().is_unavailable());
    assert!(guard.lock("l", ms(1000), ms(0)).await.is_err_and(|error| error.is_unavailable()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_and_a_waiter_both_get_the_row_when_redis_dies_under_them() {
    let (mut server, database) = (Server::start(), Database::with_rows([1]));
    database.hold(true);
    let holder = database.spawn_get(&orders(&server).await, 1);
    database.reaches(1).await;
    let waiter = database.spawn_get(&orders(&server).await, 1);
    wait_for_blocked(&server, 1);
    server.kill();
    database.hold(false);
    assert_eq!(holder.await.unwrap().unwrap(), loaded("v1"));
    assert_eq!(waiter.await.unwrap().unwrap(), loaded("v1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_primary_that_refuses_writes_is_still_read_and_still_gates() {
    let nobody = format!("REPLICAOF 127.0.0.1 {}", testkit::free_port());
    for refusal in ["CONFIG SET min-replicas-to-write 1", &nobody] {
        let (server, database) = (Server::start(), Database::with_rows(1..=3));
        let orders = connect(&server).await.cache("order:").filter("orders").build().unwrap();
        build_filter(&orders, 1..=3).await;
        database.get_many(&orders, &[1, 2]).await;
        orders.invalidate_softly(2, testkit::PATIENCE).await.unwrap();
        assert_eq!(server.connect().call(refusal), "OK");
        assert_eq!(
            database.get_many(&orders, &[1, 2, 3, 4]).await,
            [hit("v1"), stale("v2"), loaded("v3"), Outcome::Absent]
        );
        assert_eq!(database.get(&orders.fresh(), 2).await, loaded("v2"));
        assert!(orders.invalidate(1).await.unwrap_err().is_unavailable());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_server_costs_the_caching_but_not_the_row_or_a_deletion() {
    let (server, database) = (Server::start(), Database::with_rows([1, 2]));
    let (orders, mut admin) = (orders(&server).await, server.connect());
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    database.hold(true);
    let read = database.spawn_get(&orders, 2);
    database.reaches(2).await;
    admin.call("CONFIG SET maxmemory 1");
    database.hold(false);
    assert_eq!(read.await.unwrap().unwrap(), loaded("v2"));
    orders.deleted(1).await.unwrap();
    assert!(admin.call("GUARD.GET_RO order:1").at(1).is_nil());
}
