//! Calls whose futures are dropped.

use crate::support::*;
use futures_util::FutureExt;
use testkit::Server;

#[tokio::test]
async fn a_cancelled_invalidation_still_arrives() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    assert!(orders.invalidate(1).now_or_never().is_none());
    until("the key is gone", async || server.connect().call("EXISTS order:1") == "0").await;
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

#[tokio::test]
async fn every_id_of_a_cancelled_batch_of_invalidations_still_arrives() {
    let (server, database) = (Server::start(), Database::with_rows(0..2000));
    let orders = orders(&server).await;
    database.get_many(&orders, &Vec::from_iter(0..2000)).await;
    assert!(orders.invalidate_many(0..2000).now_or_never().is_none());
    until("the keys are gone", async || server.connect().call("DBSIZE") == "0").await;
}
