//! Servers as an operator meets them, and the command pointed at them.

use crate::support::{Outcome, cli, run};
use std::path::Path;
use std::process::Command;
use testkit::{Cluster, Reply, Sentinel, Server, eventually};

pub struct Deployment {
    /// The primaries, then their replicas in the same order.
    pub nodes: Vec<Server>,
    pub url: String,
    sentinel: Option<Sentinel>,
}

impl Deployment {
    pub fn of(nodes: impl Into<Vec<Server>>) -> Self {
        let nodes = nodes.into();
        Self { url: nodes[0].url(), nodes, sentinel: None }
    }

    /// Of a server that the test runs itself.
    pub fn at(url: String) -> Self {
        Self { url, nodes: Vec::new(), sentinel: None }
    }

    pub fn single() -> Self {
        Self::of([Server::start()])
    }

    pub fn replicated() -> Self {
        let primary = Server::start();
        let replica = primary.replica(&[]);
        Self::of([primary, replica])
    }

    pub fn with_sentinel() -> Self {
        let Self { nodes, .. } = Self::replicated();
        let sentinel = Sentinel::watching(&nodes[0]);
        // A starved machine must not cause a failover.
        let patience = format!("SENTINEL SET {} down-after-milliseconds 600000", Sentinel::SERVICE);
        assert_eq!(sentinel.server.connect().call(patience), "OK");
        Self { nodes, url: format!("redis://{}", Sentinel::SERVICE), sentinel: Some(sentinel) }
    }

    /// Of two primaries.
    pub fn cluster(with_replicas: bool) -> Self {
        let cluster = Self::of(Cluster::start(2, with_replicas, &[]).nodes);
        cluster.on_each("CONFIG SET cluster-node-timeout 600000");
        let shards = || cluster.call("CLUSTER SHARDS").to_string();
        eventually("all are listed", || {
            shards().matches("endpoint").count() == cluster.nodes.len()
        });
        cluster
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.nodes[node].port)
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = cli(&self.url, args);
        command.envs(self.sentinel.iter().map(|it| ("REDIS_GUARD_SENTINELS", it.server.url())));
        command
    }

    pub fn run(&self, args: &str) -> Outcome {
        self.feed(args, "")
    }

    pub fn feed(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        run(&mut self.command(args), input)
    }

    /// Runs a command that the program has suggested, as if it were pasted into a shell.
    pub fn paste(&self, line: &str, input: &str) -> Outcome {
        let ours = self.command("");
        let programs = Path::new(ours.get_program()).parent().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("PATH=$0:$PATH; {line}")]).arg(programs);
        shell.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("REDIS_GUARD_URL", &self.url).env_remove("REDISCLI_AUTH");
        let piped = std::process::Stdio::piped;
        run(shell.stdin(piped()).stdout(piped()).stderr(piped()), input)
    }

    /// On the first node that does not redirect it.
    #[track_caller]
    pub fn call(&self, line: impl AsRef<str>) -> Reply {
        let mut replies = self.nodes.iter().map(|node| node.connect().call(&line));
        let reply = replies.find(|reply| !reply.to_string().starts_with("-MOVED")).unwrap();
        assert!(!reply.is_error(), "{}: {reply}", line.as_ref());
        reply
    }

    #[track_caller]
    pub fn on_each(&self, line: &str) {
        self.nodes.iter().for_each(|node| assert_eq!(node.connect().call(line), "OK"));
    }

    #[track_caller]
    pub fn set_policies(&self, policies: &str) {
        self.feed("policy apply -", policies).succeeded("set, but not saved");
    }

    pub fn fill(&self, keys: &str) {
        keys.split(' ').for_each(|key| drop(self.call(format!("GUARD.SETJITTER {key} old 1h"))));
    }

    /// What a read of each key would get.
    pub fn statuses(&self, keys: &str) -> String {
        let status = |key| self.call(format!("GUARD.GET_RO {key}")).at(0).to_string();
        Vec::from_iter(keys.split(' ').map(status)).join(" ")
    }
}
