//! A Redis Cluster with its slots spread evenly.

use crate::server::load_line;
use crate::{Server, Setting, Settings, eventually, free_port, module_path};

const SLOTS: usize = 16_384;

pub struct Cluster {
    /// The primaries, in slot order, then their replicas in the same order.
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub fn start(primaries: usize, with_replicas: bool, args: &[&str]) -> Self {
        let count = if with_replicas { primaries * 2 } else { primaries };
        let bus_ports: Vec<u16> = (0..count).map(|_| free_port()).collect();
        let settings = Settings::current().without(&[Setting::Cluster]);
        let nodes: Vec<Server> =
            bus_ports.iter().map(|port| start_node(*port, args, settings)).collect();
        for (index, node) in nodes.iter().enumerate() {
            let mut admin = node.connect();
            if index < primaries {
                let (first, end) = (SLOTS * index / primaries, SLOTS * (index + 1) / primaries);
                assert_eq!(admin.call(format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1)), "OK");
            }
            assert_eq!(admin.call(format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)), "OK");
            for (other, bus_port) in nodes.iter().zip(&bus_ports).take(index) {
                let meet = format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", other.port);
                assert_eq!(admin.call(meet), "OK");
            }
        }
        for (replica, primary) in nodes[primaries..].iter().zip(&nodes) {
            let follow = format!("CLUSTER REPLICATE {}", primary.connect().call("CLUSTER MYID"));
            eventually("the replica knows its primary", || replica.connect().call(&follow) == "OK");
            replica.catch_up_with(primary);
        }
        for node in &nodes {
            let mut admin = node.connect();
            eventually("every node knows the whole cluster", || {
                let known = admin.call("CLUSTER NODES").to_string();
                admin.call("CLUSTER INFO").to_string().contains("cluster_state:ok")
                    && known.matches("master").count() == primaries
                    && known.matches("slave").count() == count - primaries
            });
        }
        for primary in &nodes[..primaries] {
            if with_replicas {
                primary.await_writable();
            } else {
                primary.start_follower();
            }
            primary.reach_maxmemory();
        }
        Self { nodes }
    }

    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Server::url).collect()
    }
}

/// Begins to move the key's slot, and migrates that key alone.
pub fn start_moving(key: &str, from: &Server, to: &Server) {
    let (mut source, mut target) = (from.connect(), to.connect());
    let slot = source.call(format!("CLUSTER KEYSLOT {key}"));
    let (source_id, target_id) = (source.call("CLUSTER MYID"), target.call("CLUSTER MYID"));
    assert_eq!(target.call(format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}")), "OK");
    assert_eq!(source.call(format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}")), "OK");
    source.call(format!("MIGRATE 127.0.0.1 {} {key} 0 60000 REPLACE", to.port));
}

/// Key by key, as `redis-cli --cluster reshard` does. The slot may be half moved already.
pub fn move_slot(key: &str, from: &Server, to: &Server) {
    start_moving(key, from, to);
    let (mut source, mut target) = (from.connect(), to.connect());
    let slot = source.call(format!("CLUSTER KEYSLOT {key}"));
    eventually("the slot is empty", || {
        let keys = source.call(format!("CLUSTER GETKEYSINSLOT {slot} 100")).items();
        for key in &keys {
            source.call(format!("MIGRATE 127.0.0.1 {} {key} 0 60000 REPLACE", to.port));
        }
        keys.is_empty()
    });
    let target_id = target.call("CLUSTER MYID");
    for mut node in [target, source] {
        assert_eq!(node.call(format!("CLUSTER SETSLOT {slot} NODE {target_id}")), "OK");
    }
}

fn start_node(bus_port: u16, args: &[&str], settings: Settings) -> Server {
    let config = format!("cluster-enabled yes\ncluster-port {bus_port}\ncluster-node-timeout 3000");
    Server::launch(&format!("{}\n{config}", load_line(module_path())), args, settings)
}
