//! A tag's invalidation reaches every primary.

use crate::cluster::join;
use crate::support::*;
use redis_guard_client::Outcome;
use testkit::{Cluster, Server, eventually, free_port};

fn add_primary_without_slots(cluster: &mut Cluster) {
    let bus = free_port();
    let node = Server::with_config(&format!("cluster-enabled yes\ncluster-port {bus}"), &[]);
    for old in &cluster.nodes {
        assert_eq!(old.connect().call(format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port)), "OK");
    }
    cluster.nodes.push(node);
    for node in &cluster.nodes {
        let known = || node.connect().call("CLUSTER NODES").to_string().matches("master").count();
        eventually("the nodes have met", || known() == cluster.nodes.len());
    }
}

fn invalidations(cluster: &Cluster) -> Vec<u64> {
    cluster.nodes.chunks(1).map(|node| total(node, "tag_invalidations")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_primary_takes_it_once_even_a_new_one_without_slots() {
    let (mut cluster, database) = (Cluster::start(2, false, &[]), Database::with_rows(0..20));
    let guard = join(&cluster, 100).await;
    let (orders, ids) = (orders_of(&guard), Vec::from_iter(0..20));
    for _ in 0..2 {
        database.get_tagged(&orders, &ids).await;
    }
    guard.invalidate_tag("all").await.unwrap();
    let outcomes = database.get_tagged(&orders, &ids).await;
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Loaded(_))), "{outcomes:?}");

    add_primary_without_slots(&mut cluster);
    guard.invalidate_tag("all").await.unwrap();
    assert_eq!(invalidations(&cluster), [2, 2, 1]);

    // Only the client's own connection to it is cut: the library has none.
    assert_ne!(cluster.nodes[2].connect().call("CLIENT KILL TYPE normal"), "0");
    guard.invalidate_tag("all").await.unwrap();
    assert_eq!(invalidations(&cluster), [3, 3, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_refusal_is_an_error_and_the_other_primaries_still_take_it() {
    let cluster = Cluster::start(2, false, &[]);
    let guard = join(&cluster, 0).await;
    cluster.nodes[0].connect().call("CONFIG SET min-replicas-to-write 1");
    assert!(guard.invalidate_tag("all").await.unwrap_err().is_unavailable());
    assert_eq!(invalidations(&cluster), [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_primary_is_an_error_until_its_replica_takes_over() {
    let (mut cluster, database) = (Cluster::start(3, true, &[]), Database::with_rows(0..20));
    let guard = join(&cluster, 0).await;
    let (orders, ids) = (orders_of(&guard), Vec::from_iter(0..20));
    guard.invalidate_tag("other").await.unwrap();
    database.get_tagged(&orders, &ids).await;
    cluster.nodes[3].catch_up_with(&cluster.nodes[0]);
    let mut replica = cluster.nodes[3].connect();
    replica.call("CONFIG SET cluster-replica-no-failover yes");
    cluster.nodes[0].kill();
    assert!(guard.invalidate_tag("all").await.unwrap_err().is_unavailable());
    replica.call("CONFIG SET cluster-replica-no-failover no");
    until("it goes through", async || guard.invalidate_tag("all").await.is_ok()).await;
    assert_eq!(replica.info("role"), "master");
    let outcomes = database.get_tagged(&orders, &ids).await;
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Loaded(_))), "{outcomes:?}");
}
