//! Which nodes there are to watch: all that the cluster or Sentinel knows, the failed ones too.

use crate::nodes::cluster::{self, Listed};
use crate::nodes::{Connection, Reconnecting, Role, accepted, is_refusal, replicas_from_sentinel};
use crate::target::Target;
use anyhow::{Context, Result, anyhow};
use redis::{Cmd, Value, cmd};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// After this long without an answer, another node or Sentinel is asked.
const PATIENCE: Duration = Duration::from_secs(2);
/// CLUSTER SLOTS leaves out a failed node just as it does a removed one.
const UNLISTED_KEPT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Member {
    pub target: Target,
    pub role: Role,
    listed_at: Instant,
}

/// By address.
pub type Members = BTreeMap<String, Member>;

pub struct Roster {
    seed: Target,
    pub members: Members,
    /// The node of the cluster that answered last. None outside a cluster.
    last_asked: Option<Reconnecting>,
    /// The user may not run CLUSTER SHARDS. Asking again and again would fill the ACL log.
    has_only_slots: bool,
}

impl Roster {
    pub fn new(seed: Target) -> Result<Self> {
        let members = by_address([(seed.clone(), Role::Primary)]);
        let mut roster = Self { seed, members, last_asked: None, has_only_slots: false };
        if roster.seed.has_sentinels() {
            roster.members = ask_sentinel(&roster.seed)?;
            return Ok(roster);
        }
        // Whatever its module: one that is old or missing must not hide the other nodes.
        let mut seed = Connection::open(&roster.seed)?;
        if seed.in_cluster {
            let members = roster.ask_node(&seed.target.clone(), |command| seed.reply(command))?;
            if has_primary(&members) {
                roster.members = members;
            }
            roster.last_asked = Some(Reconnecting::new(roster.seed.with_timeout(PATIENCE)));
        }
        Ok(roster)
    }

    pub fn refresh(&mut self) -> Result<Members> {
        if self.seed.has_sentinels() {
            self.members = ask_sentinel(&self.seed.with_timeout(PATIENCE))?;
        } else if let Some(last_asked) = self.last_asked.take() {
            self.ask_cluster(last_asked)?;
        }
        Ok(self.members.clone())
    }

    fn ask_cluster(&mut self, last_asked: Reconnecting) -> Result<()> {
        // The seed too: the whole cluster may have come back at other addresses.
        let others = self.members.values().map(|member| &member.target).chain([&self.seed]);
        let others: Vec<_> =
            others.map(|it| Reconnecting::new(it.with_timeout(PATIENCE))).collect();
        let mut failure = anyhow!("no node of the cluster has slots");
        for mut connection in [last_asked].into_iter().chain(others) {
            match self.ask_node(&connection.target.clone(), |command| connection.reply(command)) {
                Ok(members) if has_primary(&members) => {
                    self.adopt(members);
                    self.last_asked = Some(connection);
                    return Ok(());
                }
                // A node that was taken out of the cluster knows only itself.
                Ok(_) => {}
                Err(error) => failure = error,
            }
        }
        self.last_asked = Some(Reconnecting::new(self.seed.with_timeout(PATIENCE)));
        Err(failure)
    }

    fn adopt(&mut self, members: Members) {
        let old = std::mem::replace(&mut self.members, members);
        for (address, member) in old {
            if self.has_only_slots && member.listed_at.elapsed() < UNLISTED_KEPT {
                let role = if member.role == Role::Replica { Role::Replica } else { Role::Spare };
                self.members.entry(address).or_insert(Member { role, ..member });
            }
        }
    }

    fn ask_node(
        &mut self,
        node: &Target,
        mut ask: impl FnMut(&Cmd) -> Result<Value>,
    ) -> Result<Members> {
        let asked = node.with_timeout(self.seed.timeout());
        let refused = || format!("cannot read {}", node.address());
        if !self.has_only_slots {
            let reply = ask(cmd("CLUSTER").arg("SHARDS"))?;
            if !is_refusal(&reply, "NOPERM") {
                let shards = accepted(reply).with_context(refused)?;
                return cluster::in_shards(&asked, shards).map(reachable);
            }
            self.has_only_slots = true;
        }
        let ranges = accepted(ask(cmd("CLUSTER").arg("SLOTS"))?).with_context(refused)?;
        cluster::in_slots(&asked, ranges).map(by_address)
    }
}

fn has_primary(members: &Members) -> bool {
    members.values().any(|member| member.role == Role::Primary)
}

/// Of two with one address, the later stays.
fn by_address(nodes: impl IntoIterator<Item = (Target, Role)>) -> Members {
    let listed_at = Instant::now();
    let entry =
        |(target, role): (Target, _)| (target.address(), Member { target, role, listed_at });
    nodes.into_iter().map(entry).collect()
}

fn ask_sentinel(seed: &Target) -> Result<Members> {
    let primary = seed.resolve()?;
    let replicas = replicas_from_sentinel(seed)?.into_iter().map(|it| (it.target, Role::Replica));
    Ok(by_address(replicas.chain([(primary, Role::Primary)])))
}

fn reachable(mut listed: Vec<Listed>) -> Members {
    listed.retain(|node| node.has_port);
    listed.sort_by_key(|node| !node.is_failed);
    by_address(listed.into_iter().map(|node| (node.target, node.role)))
}
