//! A filter in another slot than its keys.

use crate::cluster::{join, owner};
use crate::support::*;
use redis_guard_client::Cache;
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
