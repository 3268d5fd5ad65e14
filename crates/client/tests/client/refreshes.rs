//! Stale values and early refresh.

use crate::support::*;
use redis_guard_client::{Error, Outcome, Refusal};
use testkit::{PATIENCE, Server, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_value_returns_while_one_refresh_runs_and_a_fresh_reader_waits_for_it() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    database.set(1, "new");
    orders.invalidate_softly(1, PATIENCE).await.unwrap();
    database.hold(true);
    for _ in 0..10 {
        assert_eq!(database.get(&orders, 1).await, stale("v1"));
    }
    let fresh = database.spawn_get(&orders.fresh(), 1);
    wait_for_blocked(&server, 1);
    database.hold(false);
    assert_eq!(fresh.await.unwrap().unwrap(), hit("new"));
    assert_eq!(database.count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hit_in_the_early_window_refreshes_in_the_background() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let mut admin = server.connect();
    admin.call("GUARD.SETJITTER order:1 old 100 0 EARLY 99.99s");
    let orders = orders(&server).await;
    database.hold(true);
    until("a refresh begins", async || {
        assert_eq!(database.get(&orders, 1).await, hit("old"));
        database.count() == 1
    })
    .await;
    database.hold(false);
    until("it lands", async || database.get(&orders, 1).await == hit("v1")).await;
    assert_eq!(database.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn refreshes_beyond_the_pool_give_their_leases_back() {
    let (server, database) = (Server::start(), Database::with_rows(0..10));
    let orders = orders_of(&builder(&server).background_refreshes(3).connect().await.unwrap());
    database.get_many(&orders, &Vec::from_iter(0..10)).await;
    database.hold(true);
    for id in 0..10 {
        orders.invalidate_softly(id, PATIENCE).await.unwrap();
        assert_eq!(database.get(&orders, id).await, stale(&format!("v{id}")));
    }
    eventually("seven leases are back", || calls(&server, "unlock") == 7);
    database.reaches(1 + 3).await;
    assert_eq!(database.count(), 1 + 3);
    assert!(!server.connect().call("GUARD.GET order:9").at(2).is_nil());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_value_outlives_a_failed_refresh_but_not_an_invalidation() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let cache = connect(&server).await.cache("order:").ttl(ms(1)).stale_forever();
    let orders = cache.backoff(PATIENCE).build().unwrap();
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    database.fail(true);
    until("it is stale", async || database.get(&orders, 1).await == stale("v1")).await;
    eventually("the refresh has failed", || calls(&server, "unlock") == 1);
    assert_eq!(database.get(&orders, 1).await, stale("v1"));
    orders.invalidate(1).await.unwrap();
    for _ in 0..2 {
        let read = database.try_get(&orders, 1).await;
        assert!(matches!(read, Err(Error::Load(_)) | Ok(Outcome::Refused(Refusal::Failed { .. }))));
    }
}
