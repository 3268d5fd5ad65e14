//! What is kept in the process, and what removes it.

use crate::support::*;
use redis_guard_client::{Cache, Guard, Outcome};
use std::slice::from_ref;
use testkit::{PATIENCE, Server};

async fn keeping(server: &Server) -> Cache {
    orders_of(&builder(server).local_cache(1000).connect().await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn values_nulls_and_bogus_ids_cost_no_round_trip_unless_the_read_is_fresh() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let guard = builder(&server).local_cache(1000).absent_ttl(PATIENCE).connect().await.unwrap();
    let orders = guard.cache("order:").filter("orders").build().unwrap();
    build_filter(&orders, [1, 2]).await;
    for id in 1..=3 {
        database.warm(&orders, id, from_ref(&server)).await;
    }
    let (before, expected) = (calls(&server, "get"), [hit("v1"), Outcome::Null, Outcome::Absent]);
    assert_eq!(database.get_many(&orders, &[1, 2, 3]).await, expected);
    assert_eq!(calls(&server, "get"), before);
    assert_eq!(database.get_many(&orders.fresh(), &[1, 2, 3]).await, expected);
    assert_eq!(calls(&server, "get"), before + 3);
    database.set(3, "new");
    orders.created(3).await.unwrap();
    assert_eq!(database.get(&orders, 3).await, loaded("new"));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_kept_unless_asked_for() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    for _ in 0..5 {
        database.get(&orders, 1).await.value().unwrap();
    }
    assert_eq!(calls(&server, "get"), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_way_of_changing_the_key_reaches_the_local_cache() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let (orders, mut admin) = (keeping(&server).await, server.connect());
    let changes: [&[&str]; 5] = [
        &["GUARD.INVALIDATE order:1"],
        &["GUARD.INVALIDATE order:1 SOFT 1m"],
        &["DEL order:1"],
        &["FLUSHALL"],
        // The connection is cut first, so no invalidation is sent.
        &["MULTI", "CLIENT KILL TYPE normal", "DEL order:1", "EXEC"],
    ];
    for change in changes {
        database.warm(&orders, 1, from_ref(&server)).await;
        let value = change.concat();
        database.set(1, &value);
        admin.pipeline(change);
        until(&value, async || database.get(&orders, 1).await == hit(&value)).await;
    }
    database.warm(&orders, 1, from_ref(&server)).await;
    admin.call("SET order:1 tracked-again");
    until("tracking is back", async || database.get(&orders, 1).await == hit("tracked-again"))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_is_not_kept_past_its_time() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let guard = builder(&server).local_cache(10).absent_ttl(ms(100)).connect().await.unwrap();
    let orders = guard.cache("order:").filter("orders").build().unwrap();
    build_filter(&orders, [1]).await;
    let mut admin = server.connect();
    // Neither the expiry nor the add will send an invalidation for the key.
    admin.pipeline(["DEBUG SET-ACTIVE-EXPIRE 0", "SET order:1 old PX 500"]);
    assert_eq!(database.get_many(&orders, &[1, 2]).await[1], Outcome::Absent);
    admin.call("GUARD.BFADD orders 2");
    tokio::time::sleep(ms(501)).await;
    let outcomes = database.get_many(&orders, &[1, 2]).await;
    assert_eq!(outcomes[0].clone().value().unwrap().unwrap(), "v1");
    assert_eq!(outcomes[1], Outcome::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_was_waited_for_is_not_kept() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let (orders, mut holder) = (keeping(&server).await, server.connect());
    let token = holder.call("GUARD.GET order:1 LEASE 1h").at(2);
    let waiter = database.spawn_get(&orders, 1);
    wait_for_blocked(&server, 1);
    holder.call(format!("GUARD.SETJITTER order:1 old TOKEN {token}"));
    assert_eq!(waiter.await.unwrap().unwrap(), hit("old"));
    holder.call("DEL order:1");
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
}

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

#[tokio::test(flavor = "multi_thread")]
async fn it_holds_no_more_than_its_size() {
    let (server, database) = (Server::start(), Database::with_rows(0..1000));
    let guard = builder(&server).local_cache(50).connect().await.unwrap();
    for _ in 0..2 {
        database.get_many(&orders_of(&guard), &Vec::from_iter(0..1000)).await;
    }
    assert!((1..=50).contains(&guard.local_entries()), "{}", guard.local_entries());
}
