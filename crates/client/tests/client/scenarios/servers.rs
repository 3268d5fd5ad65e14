//! The servers of one topology, and the steps that act on them.

use super::script::Topology;
use parking_lot::Mutex;
use redis::Value;
use redis_guard_client::{Guard, GuardBuilder};
use testkit::{Cluster, Connection, Reply, Sentinel, Server, eventually};

const RESET: &str =
    "CONFIG SET min-replicas-to-write 0 maxmemory 0 maxclients 1000 guard.policies {}";

struct Node {
    server: Server,
    /// Kept open, since `maxclients` may allow no other.
    admin: Option<Connection>,
}

impl Node {
    fn migrate(&mut self, key: &str, to: &Self) {
        let migrate = format!("MIGRATE 127.0.0.1 {} {key} 0 60000", to.server.port);
        assert_eq!(self.call(&migrate), "OK");
    }

    fn call(&mut self, line: &str) -> Reply {
        if let Some(Ok(reply)) = self.admin.as_mut().map(|admin| admin.try_call(line)) {
            return reply;
        }
        self.admin.insert(self.server.connect()).call(line)
    }
}

pub struct Servers {
    topology: Topology,
    /// The primaries, then Sentinel's replica.
    nodes: Mutex<Vec<Node>>,
    sentinel: Option<Sentinel>,
}

impl Servers {
    pub fn start(topology: Topology) -> Self {
        let mut servers = match topology {
            Topology::Cluster => Cluster::start(2, false, &[]).nodes,
            _ => vec![Server::start()],
        };
        let sentinel = (topology == Topology::Sentinel).then(|| {
            servers.push(servers[0].replica(&[]));
            Sentinel::watching(&servers[0])
        });
        let nodes = servers.into_iter().map(|server| Node { server, admin: None }).collect();
        Self { topology, nodes: Mutex::new(nodes), sentinel }
    }

    pub fn builder(&self) -> GuardBuilder {
        let urls = Vec::from_iter(self.nodes.lock().iter().map(|node| node.server.url()));
        match &self.sentinel {
            Some(sentinel) => {
                Guard::sentinel([sentinel.server.url()], &format!("redis://{}", Sentinel::SERVICE))
            }
            None if self.topology == Topology::Cluster => Guard::cluster(urls),
            None => Guard::builder(&urls[0]),
        }
    }

    pub fn reset(&self, policy: Option<&serde_json::Value>) {
        let policy = policy.map(|it| format!("CONFIG SET guard.policies {{\"order:\":{it}}}"));
        for line in [RESET, "FLUSHALL", "CONFIG RESETSTAT"].into_iter().chain(policy.as_deref()) {
            self.each(line).iter().for_each(|reply| assert_eq!(reply, "OK", "{line}"));
        }
    }

    pub fn each(&self, line: &str) -> Vec<String> {
        let primaries = if self.topology == Topology::Cluster { 2 } else { 1 };
        self.nodes.lock()[..primaries].iter_mut().map(|node| flatten(&node.call(line))).collect()
    }

    pub fn on_replica(&self, line: &str) -> String {
        flatten(&self.nodes.lock()[1].call(line))
    }

    pub fn down_after(&self, time: &str) {
        let set = format!("SENTINEL SET {} down-after-milliseconds {time}", Sentinel::SERVICE);
        assert_eq!(self.sentinel.as_ref().unwrap().server.connect().call(set), "OK");
    }

    pub fn routed(&self, line: &str) -> String {
        let mut nodes = self.nodes.lock();
        let mut replies = nodes.iter_mut().map(|node| flatten(&node.call(line)));
        replies.find(|reply| !reply.starts_with("ERROR rejected: -MOVED")).unwrap()
    }

    pub fn info(&self, field: &str) -> i64 {
        self.info_lines(field).iter().map(|value| value.parse::<i64>().unwrap()).sum()
    }

    pub fn time(&self) -> i64 {
        let time = self.nodes.lock()[0].call("TIME");
        time.at(0).int() * 1000 + time.at(1).int() / 1000
    }

    pub fn sent(&self, command: &str) -> i64 {
        let lines = self.info_lines(&format!("cmdstat_{command}"));
        let fields =
            lines.iter().flat_map(|line| line.split(',')).filter_map(|it| it.split_once('='));
        let term = |(name, value): (&str, &str)| match name {
            "calls" => value.parse().unwrap(),
            "failed_calls" => -value.parse::<i64>().unwrap(),
            _ => 0,
        };
        fields.map(term).sum()
    }

    fn info_lines(&self, field: &str) -> Vec<String> {
        let all = self.each("INFO all").join("\n").to_lowercase();
        let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned());
        all.lines().filter_map(value).collect()
    }

    pub fn kill(&self) {
        // The replica goes first, so that Sentinel cannot promote it.
        self.nodes.lock().iter_mut().rev().for_each(|node| node.server.kill());
    }

    pub fn kill_second(&self) {
        self.nodes.lock()[1].server.kill();
    }

    pub fn restart(&self) {
        self.nodes.lock().iter_mut().for_each(|node| node.server.restart());
        if self.topology == Topology::Cluster {
            let is_up = |info: &String| info.contains("cluster_state:ok");
            eventually("the cluster is up", || self.each("CLUSTER INFO").iter().all(is_up));
        }
    }

    /// The key's slot, and the nodes that it goes from and to.
    fn movement<'a>(nodes: &'a mut [Node], key: &str) -> (i64, &'a mut Node, &'a mut Node) {
        let [first, second] = nodes else { panic!("a slot moves between two primaries") };
        let slot = first.call(&format!("CLUSTER KEYSLOT {key}")).int();
        let is_elsewhere = flatten(&first.call(&format!("EXISTS {key}"))).contains("-MOVED");
        if is_elsewhere { (slot, second, first) } else { (slot, first, second) }
    }

    pub fn start_moving(&self, key: &str) {
        let mut nodes = self.nodes.lock();
        let (slot, from, to) = Self::movement(&mut nodes, key);
        let (from_id, to_id) = (from.call("CLUSTER MYID"), to.call("CLUSTER MYID"));
        assert_eq!(to.call(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")), "OK");
        assert_eq!(from.call(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")), "OK");
        from.migrate(key, to);
    }

    pub fn finish_moving(&self, key: &str) {
        let mut nodes = self.nodes.lock();
        let (slot, from, to) = Self::movement(&mut nodes, key);
        for key in from.call(&format!("CLUSTER GETKEYSINSLOT {slot} 1000000")).items() {
            from.migrate(&key.to_string(), to);
        }
        let assign = format!("CLUSTER SETSLOT {slot} NODE {}", to.call("CLUSTER MYID"));
        [to, from].into_iter().for_each(|node| assert_eq!(node.call(&assign), "OK"));
    }

    pub fn failover(&self) {
        let (sentinel, mut nodes) = (self.sentinel.as_ref().unwrap(), self.nodes.lock());
        nodes[1].server.catch_up_with(&nodes[0].server);
        let failover = format!("SENTINEL FAILOVER {}", Sentinel::SERVICE);
        eventually("the failover starts", || sentinel.server.connect().call(&failover) == "OK");
        nodes.swap(0, 1);
        eventually("the replica is named", || sentinel.primary_port() == nodes[0].server.port);
    }
}

fn flatten(reply: &Reply) -> String {
    match reply.0 {
        Value::Array(_) => Vec::from_iter(reply.items().iter().map(flatten)).join(" "),
        Value::ServerError(_) => format!("ERROR rejected: {reply}"),
        _ => reply.to_string(),
    }
}
