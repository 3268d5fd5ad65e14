//! A client that finds the primary and follows redirections, and never repeats a call that may
//! have taken effect.

use super::table::SHARDS;
use std::collections::HashMap;
use testkit::{Connection, Reply, Sentinel, Setting, Settings, sleep_ms};

/// The errors that faults may cause. Any other fails the test.
const EXPECTED: [&str; 8] = [
    "-READONLY",
    "-LOADING",
    "-MASTERDOWN",
    "-UNBLOCKED",
    "-CLUSTERDOWN",
    "-OOM",
    "-MOVED",
    "-ASK",
];

/// Who the application is under the `acl` setting.
const USER: &str = "ACL SETUSER app on >secret ~row:* ~rows:* ~lock:* +set +del +unlink +wait \
    +asking +guard.get +guard.setjitter +guard.setnull +guard.invalidate +guard.lock +guard.unlock \
    +guard.bfadd +guard.bfreserve +guard.bfload +guard.bfcommit +guard.invalidatetag +cluster|info";

#[derive(Clone)]
pub enum Topology {
    /// Ports to try in turn: one server, a primary and its replica, or a cluster's nodes.
    Nodes(Vec<u16>),
    Sentinel(u16),
}

pub struct Client {
    topology: Topology,
    settings: Settings,
    connections: HashMap<u16, Connection>,
    homes: [Option<u16>; SHARDS],
    /// Where the last call went.
    port: u16,
}

impl Client {
    pub fn new(topology: &Topology, settings: Settings) -> Self {
        let homes = [None; SHARDS];
        Self { topology: topology.clone(), settings, connections: HashMap::new(), homes, port: 0 }
    }

    /// `None` if the call failed, with or without effect.
    pub fn call(&mut self, shard: usize, line: &str) -> Option<Reply> {
        self.port = self.homes[shard].or_else(|| self.find_primary())?;
        self.homes[shard] = Some(self.port);
        let mut reply = self.exchange(&[line]).and_then(|mut replies| replies.pop());
        for _ in 0..3 {
            let Some(error) = reply.as_ref().filter(|it| it.is_error()) else { break };
            let error = error.to_string();
            let Some(port) = error.rsplit(':').next().and_then(|it| it.parse().ok()) else { break };
            self.port = port;
            let replies = if error.starts_with("-ASK") {
                self.exchange(&["ASKING", line])
            } else {
                self.homes[shard] = Some(port);
                self.exchange(&[line])
            };
            reply = replies.and_then(|mut replies| replies.pop());
        }
        self.accept(shard, reply)
    }

    /// Sends all the lines at once, to where the shard was last seen.
    pub fn pipeline(&mut self, shard: usize, lines: &[String]) -> Vec<Option<Reply>> {
        let Some(port) = self.homes[shard] else { return Vec::new() };
        self.port = port;
        let replies = self.exchange(lines).unwrap_or_default();
        let is_denied = |reply: &Reply| reply.is_error() && reply.to_string().contains("NOPERM");
        assert!(!replies.iter().any(is_denied), "{replies:?}");
        replies.into_iter().map(|reply| Some(reply).filter(|it| !it.is_error())).collect()
    }

    /// Whether every primary took it and, with `confirm`, has it on a replica too.
    pub fn broadcast(&mut self, line: &str, confirm: bool) -> bool {
        let ports = match self.topology.clone() {
            Topology::Nodes(ports) => ports,
            Topology::Sentinel(_) => Vec::from_iter(self.find_primary()),
        };
        let (mut took_it, mut primaries) = (0, 1);
        for port in ports {
            self.port = port;
            let Some(replies) = self.exchange(&["CLUSTER INFO", line]) else { continue };
            let info = replies[0].to_string();
            let size =
                info.lines().find_map(|line| line.strip_prefix("cluster_size:")?.parse().ok());
            primaries = size.unwrap_or(1).max(primaries);
            took_it += usize::from(replies[1] == "OK" && (!confirm || self.is_replicated()));
        }
        took_it == primaries
    }

    /// Whether a replica has all that the last call wrote.
    pub fn is_replicated(&mut self) -> bool {
        self.connections.contains_key(&self.port)
            && self.exchange(&["WAIT 1 100"]).is_some_and(|replies| replies[0] == "1")
    }

    fn accept(&mut self, shard: usize, reply: Option<Reply>) -> Option<Reply> {
        let error = match &reply {
            Some(reply) if reply.is_error() => reply.to_string(),
            Some(_) => return reply,
            None => String::new(),
        };
        if error.starts_with("-TRYAGAIN") || error.contains("build is gone") {
            return reply;
        }
        let is_expected = error.is_empty()
            || EXPECTED.iter().any(|it| error.starts_with(it))
            || (error.starts_with("-NOREPLICAS") && self.settings.has(Setting::MinReplicas));
        assert!(is_expected, "unexpected reply {error}");
        self.homes[shard] = None;
        sleep_ms(5);
        None
    }

    fn find_primary(&mut self) -> Option<u16> {
        match self.topology {
            Topology::Nodes(ref ports) => Some(ports[rand::random_range(0..ports.len())]),
            Topology::Sentinel(port) => {
                self.port = port;
                let ask = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {}", Sentinel::SERVICE);
                u16::try_from(self.exchange(&[ask])?[0].at(1).int()).ok()
            }
        }
    }

    fn connect(&self) -> Option<Connection> {
        let mut connection = Connection::open(&self.settings.url(self.port)).ok()?;
        let is_sentinel = matches!(self.topology, Topology::Sentinel(port) if port == self.port);
        if self.settings.has(Setting::Acl) && !is_sentinel {
            // A server forgets the user when it restarts.
            let replies = connection.try_pipeline([USER, "AUTH app secret"]).ok()?;
            assert!(replies.iter().all(|reply| *reply == "OK"), "{replies:?}");
        }
        Some(connection)
    }

    fn exchange(&mut self, lines: &[impl AsRef<str>]) -> Option<Vec<Reply>> {
        if !self.connections.contains_key(&self.port) {
            self.connections.insert(self.port, self.connect()?);
        }
        let replies = self.connections.get_mut(&self.port)?.try_pipeline(lines);
        if let Err(error) = &replies {
            assert!(!error.is_timeout(), "no reply to {}", lines[0].as_ref());
            self.connections.remove(&self.port);
        }
        replies.ok()
    }
}
