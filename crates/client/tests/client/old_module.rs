//! The client against the first release of the module, which GUARD_OLD_MODULE names.

use crate::cluster::owner;
use crate::gates::{id_apart_from_filter, unsharded};
use crate::support::*;
use redis_guard_client::{Outcome, Tagged};
use std::path::Path;
use testkit::{Cluster, Server, eventually};

fn downgrade(server: &mut Server, module: &Path) {
    let path = server.dir().join("redis.conf");
    let new = testkit::module_path().display().to_string();
    let config = std::fs::read_to_string(&path).unwrap();
    assert!(config.contains(&new));
    std::fs::write(path, config.replace(&new, &module.display().to_string())).unwrap();
    server.restart();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_in_another_slot_gates_whichever_node_is_old() {
    let Some(module) = old_module() else { return };
    for is_filter_old in [true, false] {
        let mut cluster = Cluster::start(2, false, &[]);
        let home = owner(&cluster, "orders");
        let is_apart = |id: &u64| owner(&cluster, &format!("order:{id}")) != home;
        let (real, bogus) = (id_apart_from_filter(&cluster), (100..).find(is_apart).unwrap());
        downgrade(&mut cluster.nodes[if is_filter_old { home } else { 1 - home }], &module);
        for node in &cluster.nodes {
            let info = || node.connect().call("CLUSTER INFO").to_string();
            eventually("the cluster is up", || info().contains("cluster_state:ok"));
        }
        let (orders, database) = (unsharded(&cluster).await, Database::with_rows([real]));
        let value = format!("v{real}");
        let outcomes = database.get_many(&orders, &[real, bogus]).await;
        assert_eq!(outcomes, [loaded(&value), Outcome::Absent]);
        let gets = calls(&cluster.nodes[1 - home], "get");
        assert_eq!(database.get(&orders, real).await, hit(&value));
        assert_eq!(calls(&cluster.nodes[1 - home], "get"), gets + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tags_are_refused_and_not_dropped() {
    let Some(module) = old_module() else { return };
    let server = Server::with_library(&module, "", &[]);
    let (guard, database) = (connect(&server).await, Database::with_rows([1]));
    let load = async || std::io::Result::Ok(Tagged::new(Some("list"), ["all"]));
    let error = orders_of(&guard).get_tagged(1, load).await.unwrap_err().to_string();
    assert!(error.contains("TAGS"), "{error}");
    assert_eq!(database.get(&orders_of(&guard), 1).await, loaded("v1"));
    let error = guard.invalidate_tag("all").await.unwrap_err().to_string();
    assert!(error.contains("needs a guard module with tags"), "{error}");
}
