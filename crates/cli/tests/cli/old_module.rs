//! Servers whose module is older than this program needs.

use crate::deployment::Deployment;
use crate::support::{Site, node};
use testkit::eventually;

const REFUSAL: &str =
    "has redis-guard 0.1.0, and this program needs 0.2.0 or later: upgrade the module first";

#[test]
fn every_command_refuses_it_in_the_same_words() {
    let mut redis = Deployment::single();
    if !redis.nodes[0].downgrade() {
        return;
    }
    for command in [
        "load f",
        "trust f",
        "explain order:1",
        "invalidate order:1",
        "invalidate --tag t",
        "policy diff -",
        "policy apply -",
        "doctor",
        "top",
        "serve --listen 127.0.0.1:0",
    ] {
        redis.feed(command, "{}").failed(&format!("{} {REFUSAL}", redis.address(0)));
    }
}

#[test]
fn those_that_watch_name_the_old_node_and_go_on_with_the_others() {
    let mut redis = Deployment::cluster(false);
    // The one that --url names.
    if !redis.nodes[0].downgrade() {
        return;
    }
    eventually("the cluster is up", || {
        let is_up = |info: String| info.contains("cluster_state:ok");
        redis.nodes.iter().all(|it| is_up(it.connect().call("CLUSTER INFO").to_string()))
    });
    redis.nodes[1].connect().call("GUARD.BFADD ids{a} 1");
    let old = redis.address(0);
    redis
        .run("doctor")
        .failed(&format!("error: old-module on {old}\n"))
        .failed(&format!("error: filter-uncommitted on {}", redis.address(1)));
    redis.run("top --interval 50ms").succeeded("1 of 2 nodes").succeeded("ids{a} (uncommitted)");
    let site = Site::start(&redis.url, "");
    site.await_metric(&format!("guard_up{{{}}} 1", node(&redis.nodes[1])));
    site.await_finding("database", "Unknown", &["too old", &old, "Upgrade the module"]);
    assert!(!site.data().to_string().contains("is down"));
}
