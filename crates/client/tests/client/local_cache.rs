//! The local cache behind a connection that goes silent.

use crate::support::*;
use redis_guard_client::Guard;
use std::slice::from_ref;
use testkit::Server;

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_connection_is_noticed_and_replaced() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let proxy = Proxy::to(&server).await;
    let guard = Guard::builder(&proxy.url).local_cache(10).connect().await.unwrap();
    let orders = orders_of(&guard);
    database.warm(&orders, 1, from_ref(&server)).await;
    proxy.silence(true);
    until("it is only stale", async || database.get(&orders, 1).await == stale("v1")).await;
    server.connect().call("SET order:1 new");
    proxy.silence(false);
    until("it is replaced", async || database.get(&orders, 1).await == hit("new")).await;
}
