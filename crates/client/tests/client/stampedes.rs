//! Many callers, and several clients, on one cold key.

use crate::support::*;
use futures_util::FutureExt;
use futures_util::future::join_all;
use redis_guard_client::{Error, Outcome, Refusal};
use testkit::{PATIENCE, Server, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_callers_in_four_clients_make_one_load_and_a_few_commands() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let clients = join_all((0..4).map(|_| orders(&server))).await;
    database.hold(true);
    let mut reads = Box::pin(join_all(
        (0..200).map(|n| tokio::task::unconstrained(database.get(&clients[n % 4], 1))),
    ));
    until("three clients wait", async || {
        assert!(reads.as_mut().now_or_never().is_none());
        server.connect().info_int("blocked_clients") == 3
    })
    .await;
    database.hold(false);
    for outcome in reads.await {
        assert_eq!(outcome.value().unwrap().unwrap(), "v1");
    }
    assert_eq!(database.count(), 1);
    assert_eq!(server.connect().call("GUARD.STATS").json()["total"]["reads"], 4 + 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn more_waiters_than_connections_starve_neither_the_holder_nor_other_reads() {
    let (server, database) = (Server::start(), Database::with_rows(0..100));
    let guard = builder(&server).waiting_connections(10).connect().await.unwrap();
    let (orders, mut admin) = (orders_of(&guard), server.connect());
    database.hold(true);
    // A fresh read shares no request with a plain one, so this client both holds and waits.
    let mut reads: Vec<_> = (0..100).map(|id| database.spawn_get(&orders.fresh(), id)).collect();
    database.reaches(100).await;
    reads.extend((0..100).map(|id| database.spawn_get(&orders, id)));
    wait_for_blocked(&server, 10);
    admin.call("SET order:500 other");
    assert_eq!(database.get(&orders, 500).await, hit("other"));
    database.hold(false);
    for (n, read) in reads.into_iter().enumerate() {
        let value = read.await.unwrap().unwrap().value().unwrap().unwrap();
        assert_eq!(value, format!("v{}", n % 100));
    }
    assert_eq!(database.count(), 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_load_keeps_its_lease() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let slow = connect(&server).await.cache("order:").lease(ms(1500)).build().unwrap();
    database.hold(true);
    let holder = database.spawn_get(&slow, 1);
    database.reaches(1).await;
    let waiter = database.spawn_get(&orders(&server).await, 1);
    eventually("the first lease would have lapsed", || calls(&server, "renew") >= 4);
    database.hold(false);
    assert_eq!(holder.await.unwrap().unwrap(), loaded("v1"));
    assert_eq!(waiter.await.unwrap().unwrap(), hit("v1"));
    assert_eq!(database.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_load_hands_over_at_once_here_or_elsewhere() {
    let (server, database) = (Server::start(), Database::with_rows([1, 2]));
    let here = connect(&server).await.cache("order:").lease(ms(3_600_000)).max_wait(PATIENCE);
    let (here, elsewhere) = (here.build().unwrap(), orders(&server).await);
    for (id, successor) in [(1, &here), (2, &elsewhere)] {
        database.hold(true);
        let (before, holder) = (database.count(), database.spawn_get(&here, id));
        database.reaches(before + 1).await;
        let next = database.spawn_get(successor, id);
        holder.abort();
        database.reaches(before + 2).await;
        database.hold(false);
        assert_eq!(next.await.unwrap().unwrap(), loaded(&format!("v{id}")));
    }
}

#[tokio::test]
async fn a_read_cancelled_before_its_reply_gives_the_lease_back() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = connect(&server).await.cache("order:").lease(ms(3_600_000)).build().unwrap();
    assert!(database.get(&orders, 1).now_or_never().is_none());
    until("the lease is given back", async || calls(&server, "unlock") == 1).await;
    assert_eq!(server.connect().call("GUARD.GET order:1").at(0), "MISS");
    assert_eq!(database.count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_waiter_leaves_the_queue_and_a_dead_holder_is_succeeded() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let (orders, mut dead) = (orders(&server).await, server.connect());
    let token = dead.call("GUARD.GET order:1 LEASE 1h").at(2);
    let cancelled = database.spawn_get(&orders, 1);
    wait_for_blocked(&server, 1);
    cancelled.abort();
    wait_for_blocked(&server, 0);
    let reads: Vec<_> = (0..100).map(|_| database.spawn_get(&orders, 1)).collect();
    wait_for_blocked(&server, 1);
    dead.call(format!("GUARD.RENEW order:1 {token} 200ms"));
    for read in reads {
        assert_eq!(read.await.unwrap().unwrap().value().unwrap().unwrap(), "v1");
    }
    assert_eq!(database.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_load_sends_no_waiter_to_the_database() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let here = connect(&server).await.cache("order:").backoff(PATIENCE).max_wait(PATIENCE);
    let (here, elsewhere) = (here.build().unwrap(), orders(&server).await);
    database.hold(true);
    database.fail(true);
    let holder = database.spawn_get(&here, 1);
    database.reaches(1).await;
    let mut follower = Box::pin(database.try_get(&here, 1));
    assert!(follower.as_mut().now_or_never().is_none());
    let waiters: Vec<_> = (0..50).map(|_| database.spawn_get(&elsewhere, 1)).collect();
    wait_for_blocked(&server, 1);
    database.hold(false);
    assert!(matches!(holder.await.unwrap(), Err(Error::Load(_))));
    assert!(matches!(follower.await, Err(Error::Load(_))));
    for waiter in waiters {
        assert!(matches!(waiter.await.unwrap(), Ok(Outcome::Refused(Refusal::Failed { .. }))));
    }
    assert_eq!(database.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_an_update_overtook_is_kept_nowhere_and_given_to_no_later_caller() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let here = orders_of(&builder(&server).local_cache(10).connect().await.unwrap());
    database.hold(true);
    let early = database.spawn_get(&here, 1);
    database.reaches(1).await;
    database.set(1, "new");
    orders(&server).await.invalidate(1).await.unwrap();
    let mut late = Box::pin(database.get(&here, 1));
    assert!(late.as_mut().now_or_never().is_none());
    database.hold(false);
    assert_eq!(early.await.unwrap().unwrap(), loaded("v1"));
    assert_eq!(late.await, loaded("new"));
    assert_eq!(database.get(&here, 1).await, hit("new"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_reads_its_own_write_without_waiting_for_an_older_load() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    database.hold(true);
    let _older = database.spawn_get(&orders, 1);
    database.reaches(1).await;
    orders.deleted(1).await.unwrap();
    assert_eq!(database.get(&orders, 1).await, Outcome::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_batches_load_each_row_once() {
    let (server, database) = (Server::start(), Database::with_rows(0..200));
    let clients = join_all((0..2).map(|_| orders(&server))).await;
    let batches = (0..8).map(|n| {
        let (database, orders) = (database.clone(), clients[n % 2].clone());
        let mut ids = Vec::from_iter(0..200);
        ids.rotate_left(n * 25);
        tokio::spawn(async move { (database.get_many(&orders, &ids).await, ids) })
    });
    for batch in join_all(batches).await {
        let (outcomes, ids) = batch.unwrap();
        for (outcome, id) in outcomes.into_iter().zip(ids) {
            assert_eq!(outcome.value().unwrap().unwrap(), format!("v{id}"));
        }
    }
    assert_eq!(database.queries().concat().len(), 200);
}
