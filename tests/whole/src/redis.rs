//! The cluster: three shards, each a primary and a replica that swap roles.

use crate::tally::LANGUAGES;
use parking_lot::Mutex;
use testkit::{Cluster, Connection, Server, eventually};

pub const SHARDS: usize = 3;
/// Short lifetimes, so that keys expire and hot ones are refreshed many times in a run.
const POLICIES: &str = r#"{"": {"ttl": "45s"}, "order:": {"hot": {"reads_per_second": 5}}}"#;

pub struct Redis {
    pub nodes: Mutex<Vec<Server>>,
    pub ports: Vec<u16>,
}

impl Redis {
    /// Each client and the follower has a user of its own, so that it can be cut off alone.
    pub fn start() -> Self {
        let mut arguments = vec!["--guard.policies", POLICIES];
        arguments.extend(["--cluster-allow-replica-migration", "no", "--latency-tracking", "no"]);
        for user in LANGUAGES.into_iter().chain(["follower"]) {
            arguments.extend(["--user", user, "on", ">secret", "~*", "&*", "+@all"]);
        }
        let nodes = Cluster::start(SHARDS, true, &arguments).nodes;
        Self { ports: nodes.iter().map(|node| node.port).collect(), nodes: nodes.into() }
    }

    /// To each node that is up. One that is paused holds this up.
    pub fn tell_all(&self, line: &str) {
        for port in &self.ports {
            let node = Connection::open(&format!("redis://127.0.0.1:{port}"));
            node.and_then(|mut node| node.try_call(line)).ok();
        }
    }

    /// Until all nodes agree, and each replica has all that its primary had.
    pub fn await_whole(&self) {
        let nodes = self.nodes.lock();
        eventually("the cluster is whole", || {
            nodes.iter().map(Server::connect).all(|mut node| {
                let known = node.call("CLUSTER NODES").to_string();
                node.call("CLUSTER INFO").to_string().contains("cluster_state:ok")
                    && known.matches("slave").count() == SHARDS
                    && !known.contains("fail")
            })
        });
        for shard in 0..SHARDS {
            let (primary, replica) = roles(&nodes, shard);
            nodes[replica].catch_up_with(&nodes[primary]);
            nodes[primary].await_replica();
        }
    }
}

/// The places of a shard's primary and of its replica.
pub fn roles(nodes: &[Server], shard: usize) -> (usize, usize) {
    if nodes[shard].is_primary() { (shard, shard + SHARDS) } else { (shard + SHARDS, shard) }
}

pub fn primaries(nodes: &[Server]) -> Vec<&Server> {
    nodes.iter().filter(|node| node.is_primary()).collect()
}
