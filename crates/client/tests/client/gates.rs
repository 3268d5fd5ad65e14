//! A filter in another slot than its keys.

use crate::cluster::{join, owner};
use crate::support::*;
use redis_guard_client::{Cache, Outcome};
use testkit::{Cluster, PATIENCE};

/// The filter holds the ids below 100.
pub async fn unsharded(cluster: &Cluster) -> Cache {
    let guard = join(cluster, 0).await;
    let orders = guard.cache("order:").filter("orders").max_wait(PATIENCE).build().unwrap();
    build_filter(&orders, 0..100).await;
    orders
}

/// An id below 100 whose key is not on the filter's node.
pub fn id_apart_from_filter(cluster: &Cluster) -> u64 {
    let home = owner(cluster, "orders");
    (0..100).find(|id| owner(cluster, &format!("order:{id}")) != home).unwrap()
}

fn cluster_with_policy(policy: &str) -> Cluster {
    Cluster::start(2, false, &["--guard.policies", &format!(r#"{{"order:": {policy}}}"#)])
}

#[tokio::test(flavor = "multi_thread")]
async fn bogus_ids_take_no_lease_and_no_budget_and_a_hit_is_one_command() {
    let cluster = cluster_with_policy(r#"{"node_loads_per_second": 100}"#);
    let (orders, database) = (unsharded(&cluster).await, Database::with_rows(0..100));
    let outcomes = database.get_many(&orders, &Vec::from_iter((1000..3000).chain(0..100))).await;
    assert_eq!(outcomes[..2000], vec![Outcome::Absent; 2000]);
    assert_eq!(outcomes[2000..], Vec::from_iter((0..100).map(|id| loaded(&format!("v{id}")))));
    let counts = ["reads", "absent", "loads", "limited"].map(|name| total(&cluster.nodes, name));
    assert_eq!(counts, [2100, 2000, 100, 0]);

    let sent = |verb| cluster.nodes.iter().map(|node| calls(node, verb)).sum::<u64>();
    let (gets, checks) = (sent("get"), sent("bfcheck"));
    assert_eq!(database.get(&orders, 7).await, hit("v7"));
    assert_eq!((sent("get"), sent("bfcheck")), (gets + 1, checks));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_finds_the_row_that_the_filter_lacks() {
    let cluster = cluster_with_policy(r#"{"gate_audit": 1}"#);
    let (orders, database) = (unsharded(&cluster).await, Database::with_rows([500]));
    assert_eq!(database.get(&orders, 500).await, loaded("v500"));
    assert_eq!(total(&cluster.nodes, "false_absent"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_waits_on_the_server_for_another_s_load() {
    let (cluster, database) = (cluster_with_policy("{}"), Database::with_rows([]));
    let (orders, id) = (unsharded(&cluster).await, id_apart_from_filter(&cluster));
    let node = &cluster.nodes[owner(&cluster, &orders.key(id))];
    let token = node.connect().call(format!("GUARD.GET order:{id} LEASE 1h")).at(2);
    let waiter = database.spawn_get(&orders, id);
    wait_for_blocked(node, 1);
    node.connect().call(format!("GUARD.SETJITTER order:{id} theirs TOKEN {token}"));
    assert_eq!(waiter.await.unwrap().unwrap(), hit("theirs"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gate_is_open_while_the_filter_s_node_is_down() {
    let mut cluster = Cluster::start(2, false, &["--cluster-node-timeout", "600000"]);
    let (orders, id) = (unsharded(&cluster).await, id_apart_from_filter(&cluster));
    let (home, database) = (owner(&cluster, "orders"), Database::with_rows([id]));
    cluster.nodes[home].kill();
    let value = format!("v{id}");
    until("the row is cached", async || database.get(&orders, id).await == hit(&value)).await;
    assert_eq!(total(&cluster.nodes[1 - home..][..1], "gate_open"), 1);
}
