//! Sharded and unsharded caches on a cluster, through migrations and failures.

use crate::connecting::exercise;
use crate::support::*;
use redis_guard_client::{Cache, Guard, Outcome};
use testkit::{Cluster, PATIENCE, Server};

pub async fn join(cluster: &Cluster, local_entries: u64) -> Guard {
    let builder = Guard::cluster(cluster.urls()).timeout(PATIENCE);
    builder.local_cache(local_entries).connect().await.unwrap()
}

fn sharded(guard: &Guard, shards: u16) -> Cache {
    guard.cache("order:").filter("orders").shards(shards).max_wait(PATIENCE).build().unwrap()
}

pub fn owner(cluster: &Cluster, key: &str) -> usize {
    let owns = |node: &Server| !node.connect().call(format!("EXISTS {key}")).is_error();
    cluster.nodes.iter().position(owns).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_routed_and_gated_with_or_without_shards() {
    let cluster = Cluster::start(3, false, &[]);
    let guard = join(&cluster, 0).await;
    exercise(&guard).await;
    let unsharded = guard.cache("item:").filter("items").build().unwrap();
    for cache in [sharded(&guard, 16), unsharded] {
        let (database, ids) = (Database::with_rows(0..100), Vec::from_iter(0..200));
        build_filter(&cache, 0..100).await;
        let outcomes = database.get_many(&cache, &ids).await;
        assert!((0..100).all(|id| outcomes[id] == loaded(&format!("v{id}"))));
        assert_eq!(outcomes[100..], vec![Outcome::Absent; 100]);
        database.set(150, "new");
        cache.created(150).await.unwrap();
        assert_eq!(database.get_many(&cache, &[7, 150]).await, [hit("v7"), loaded("new")]);
        assert_eq!(database.count(), 2);
    }
    for node in &cluster.nodes {
        assert!(calls(node, "setjitter") > 0);
        assert!(!node.connect().call("INFO errorstats").to_string().contains("MOVED"));
    }

    let elsewhere = &cluster.nodes[(owner(&cluster, "order:1") + 1) % 3];
    let error = orders(elsewhere).await.invalidate(1).await.unwrap_err().to_string();
    assert!(error.contains("Guard::cluster"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_node_is_tracked_even_after_its_connection_is_cut() {
    let (cluster, database) = (Cluster::start(2, false, &[]), Database::with_rows(0..6));
    let orders = orders_of(&join(&cluster, 100).await);
    for (value, cut) in [("a", "PING"), ("b", "CLIENT KILL TYPE normal"), ("c", "PING")] {
        for id in 0..6 {
            database.warm(&orders, id, &cluster.nodes).await;
            let key = orders.key(id);
            let change = ["MULTI", cut, &format!("SET {key} {value}"), "EXEC"];
            cluster.nodes[owner(&cluster, &key)].connect().pipeline(change);
            until("the change arrives", async || database.get(&orders, id).await == hit(value))
                .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_and_writes_work_at_every_step_of_a_slot_s_migration() {
    let (cluster, database) = (Cluster::start(2, false, &[]), Database::with_rows(0..100));
    let orders = sharded(&join(&cluster, 0).await, 1);
    build_filter(&orders, 0..100).await;
    assert_eq!(database.get(&orders, 0).await, loaded("v0"));
    let from = owner(&cluster, "{0}");
    let [mut source, mut target] = [from, 1 - from].map(|node| cluster.nodes[node].connect());
    let slot = source.call("CLUSTER KEYSLOT {0}");
    let (source_id, target_id) = (source.call("CLUSTER MYID"), target.call("CLUSTER MYID"));
    assert_eq!(target.call(format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}")), "OK");
    let migrate = format!("MIGRATE 127.0.0.1 {}", cluster.nodes[1 - from].port);
    let steps = [
        format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}"),
        format!("{migrate} orders:1:{{0}} 0 60000"),
        format!("{migrate} order:{{0}}:0 0 60000"),
        format!("CLUSTER SETSLOT {slot} NODE {target_id}"),
    ];
    for (id, step) in (1..).zip(steps) {
        if step.contains("NODE") {
            assert_eq!(target.call(&step), "OK");
        }
        assert_eq!(source.call(&step), "OK");
        if step.contains("orders:1") {
            assert_eq!(database.get(&orders, 999).await, Outcome::Null, "it is inherited");
            assert_eq!(target.pipeline(["ASKING", "GUARD.BFTRUST orders:1:{0}"]), ["OK"; 2]);
        }
        assert_eq!(database.get(&orders, 0).await, hit("v0"), "{step}");
        let batch = Vec::from_iter(id * 20..id * 20 + 20);
        for outcome in [loaded, hit] {
            let expected = Vec::from_iter(batch.iter().map(|id| outcome(&format!("v{id}"))));
            assert_eq!(database.get_many(&orders, &batch).await, expected, "{step}");
        }
        assert_eq!(database.get(&orders, 100 + id).await, Outcome::Absent, "{step}");
        database.set(200 + id, "new");
        orders.created(200 + id).await.unwrap();
        assert_eq!(database.get(&orders, 200 + id).await, loaded("new"), "{step}");
    }
    // Which node says so depends on the server's version.
    let errors = [source, target].map(|mut node| node.call("INFO errorstats").to_string());
    assert!(errors.concat().contains("TRYAGAIN"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_primary_is_an_outage_until_its_replica_takes_over() {
    let (mut cluster, database) = (Cluster::start(3, true, &[]), Database::with_rows([1]));
    let orders = orders_of(&join(&cluster, 100).await);
    database.warm(&orders, 1, &cluster.nodes).await;
    let dead = owner(&cluster, "order:1");
    cluster.nodes[dead + 3].catch_up_with(&cluster.nodes[dead]);
    cluster.nodes[dead].kill();
    until("it is only stale", async || database.get(&orders, 1).await == stale("v1")).await;
    assert_eq!(database.count(), 1);
    until("the replica serves", async || database.get(&orders, 1).await == hit("v1")).await;
    cluster.nodes[dead + 3].connect().call("SET order:1 new");
    until("the change arrives", async || database.get(&orders, 1).await == hit("new")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whole_cluster_can_go_and_come_back() {
    let (mut cluster, database) = (Cluster::start(2, false, &[]), Database::with_rows([1, 2]));
    let guard = Guard::cluster(cluster.urls()).local_cache(10).connect().await.unwrap();
    let orders = orders_of(&guard);
    database.warm(&orders, 1, &cluster.nodes).await;
    cluster.nodes.iter_mut().for_each(Server::kill);
    until("it is only stale", async || database.get(&orders, 1).await == stale("v1")).await;
    assert_eq!(database.get(&orders, 2).await, loaded("v2"));
    assert!(orders.invalidate(2).await.unwrap_err().is_unavailable());
    database.set(1, "new");
    cluster.nodes.iter_mut().for_each(Server::restart);
    until("it is cached again", async || database.get(&orders, 1).await == hit("new")).await;
}
