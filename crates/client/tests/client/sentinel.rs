//! Following the primary that Sentinel names.

use crate::connecting::exercise;
use crate::support::*;
use redis_guard_client::Guard;
use std::slice::from_ref;
use testkit::{Connection, PATIENCE, Sentinel, Server, eventually};

const APP: &str = "user app on >pw ~* +@all";

fn watched_pair() -> (Server, Server, Sentinel) {
    let primary = Server::with_config(APP, &[]);
    let replica = Server::with_config(&format!("{APP}\nreplicaof 127.0.0.1 {}", primary.port), &[]);
    replica.catch_up_with(&primary);
    let sentinel = Sentinel::watching(&primary);
    (primary, replica, sentinel)
}

async fn through(sentinel: &Sentinel) -> Guard {
    let primary = format!("redis://app:pw@{}", Sentinel::SERVICE);
    let builder = Guard::sentinel([sentinel.server.url()], &primary);
    builder.timeout(PATIENCE).local_cache(10).connect().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_go_on_through_a_failover_and_tracking_follows() {
    let (mut primary, replica, sentinel) = watched_pair();
    let (guard, database) = (through(&sentinel).await, Database::with_rows([2]));
    exercise(&guard).await;
    assert!(primary.connect().call("CLIENT LIST").to_string().contains("user=app"));
    let orders = orders_of(&guard);
    database.warm(&orders, 2, from_ref(&primary)).await;
    replica.catch_up_with(&primary);
    primary.kill();
    until("the replica takes writes", async || {
        assert_eq!(database.get(&orders, 2).await.value().unwrap().unwrap(), "v2");
        orders.invalidate(3).await.is_ok()
    })
    .await;
    assert_eq!(database.count(), 1);
    database.warm(&orders, 2, from_ref(&replica)).await;
    replica.connect().call("SET order:2 new");
    until("the change arrives", async || database.get(&orders, 2).await == hit("new")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deposed_primary_that_still_answers_is_left() {
    let (primary, replica, sentinel) = watched_pair();
    let (orders, database) = (orders_of(&through(&sentinel).await), Database::with_rows([1]));
    // Sentinel can neither demote it nor cut its clients off.
    assert_eq!(primary.connect().call("ACL SETUSER default -slaveof -replicaof -client"), "OK");
    let failover = format!("SENTINEL FAILOVER {}", Sentinel::SERVICE);
    eventually("the failover starts", || sentinel.server.connect().call(&failover) == "OK");
    // The promotion cuts the replica's clients off.
    eventually("the replica takes writes", || {
        let reply =
            Connection::open(&replica.url()).and_then(|mut new| new.try_call("SET order:1 new"));
        reply.is_ok_and(|reply| reply == "OK")
    });
    until("the client moves", async || database.get(&orders, 1).await == hit("new")).await;
    assert_eq!(primary.connect().info("role"), "master");
}
