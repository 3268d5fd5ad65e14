//! The faults, and the servers that each one needs.

use parking_lot::Mutex;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use testkit::{Cluster, Connection, Sentinel, Server, eventually, move_slot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CutOffFailover,
    Failover,
    ClusterFailover,
    Pause,
    FullMemory,
    Sweep,
    SlotMove,
}

impl Fault {
    pub fn cuts_link(self) -> bool {
        matches!(self, Self::CutOffFailover | Self::ClusterFailover)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::CutOffFailover => "the replica is cut off, then the primary is killed",
            Self::Failover => "the primary is killed",
            Self::ClusterFailover => {
                "in a cluster, a replica is cut off, then its primary is killed"
            }
            Self::Pause => "the holder is paused past its time",
            Self::FullMemory => "memory is full, and every key is evicted",
            Self::Sweep => "a sweep of the cache meets the lock's key",
            Self::SlotMove => "the lock's slot moves",
        }
    }
}

pub struct Servers {
    fault: Fault,
    /// The first has the locks, until its heir takes them.
    nodes: Mutex<Vec<Server>>,
    heir: usize,
    primary_port: AtomicU16,
    sentinel: Option<Sentinel>,
}

impl Servers {
    /// Its hash tag puts a key in the first slots of a cluster.
    pub const PREFIX: &str = "pay:{b}:";

    pub fn start(fault: Fault) -> Self {
        let (mut nodes, heir) = match fault {
            Fault::SlotMove => (Cluster::start(2, false, &[]).nodes, 1),
            Fault::ClusterFailover => (Cluster::start(3, true, &[]).nodes, 3),
            _ => (vec![Server::with(&["--maxmemory-policy", "allkeys-lru"])], 1),
        };
        let sentinel = matches!(fault, Fault::CutOffFailover | Fault::Failover).then(|| {
            nodes.push(nodes[0].replica(&[]));
            Sentinel::watching(&nodes[0])
        });
        Self { fault, primary_port: nodes[0].port.into(), nodes: nodes.into(), heir, sentinel }
    }

    /// For a reader.
    pub fn arguments(&self) -> String {
        match (&self.sentinel, &self.nodes.lock()[..]) {
            (Some(sentinel), _) => format!("sentinel 127.0.0.1:{}", sentinel.server.port),
            (None, [_, second, ..]) => format!("cluster 127.0.0.1:{}", second.port),
            (None, nodes) => format!("single 127.0.0.1:{}", nodes[0].port),
        }
    }

    pub fn primary_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.primary_port.load(SeqCst))
    }

    /// What goes wrong before the lock is taken.
    pub fn prepare(&self) {
        let nodes = self.nodes.lock();
        if self.fault.cuts_link() || self.fault == Fault::Failover {
            nodes[0].await_replica();
            nodes[self.heir].catch_up_with(&nodes[0]);
        }
        if self.fault.cuts_link() {
            nodes[self.heir].cut_link();
        }
    }

    /// What goes wrong while it is held.
    pub fn strike(&self, key: &str) {
        let mut nodes = self.nodes.lock();
        let mut admin = nodes[0].connect();
        match self.fault {
            Fault::Pause => return,
            Fault::Sweep => return drop(admin.call(format!("GUARD.INVALIDATE {key} CACHED"))),
            Fault::FullMemory => {
                admin.call("CONFIG SET maxmemory 1");
                eventually("it is evicted", || admin.info_int("evicted_keys") > 0);
                return drop(admin.call("CONFIG SET maxmemory 0"));
            }
            Fault::SlotMove => move_slot(key, &nodes[0], &nodes[1]),
            Fault::CutOffFailover | Fault::Failover | Fault::ClusterFailover => {
                nodes[0].kill();
                // Sentinel cuts every connection as it promotes.
                let role = || Connection::open(&nodes[self.heir].url())?.try_call("ROLE");
                eventually("it is promoted", || role().is_ok_and(|role| role.at(0) == "master"));
            }
        }
        self.primary_port.store(nodes[self.heir].port, SeqCst);
    }
}
