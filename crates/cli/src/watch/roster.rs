//! Which nodes there are to watch: all that the cluster or Sentinel knows, the failed ones too.

use super::link::Link;
use crate::nodes::{Fields, Role, listed_in, listed_peer, replicas_from_sentinel};
use crate::primaries::{accepted, is_refusal};
use crate::target::Target;
use anyhow::{Result, anyhow, ensure};
use redis::{ConnectionLike, Value, cmd, from_redis_value, from_redis_value_ref};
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
    informant: Option<Link>,
    /// The user may not run CLUSTER SHARDS. Asking again and again would fill the ACL log.
    has_only_slots: bool,
}

impl Roster {
    pub fn new(seed: Target) -> Result<Self> {
        let in_cluster = !seed.has_sentinels() && seed.connect()?.in_cluster;
        let members = by_address([(seed.clone(), Role::Primary)]);
        let mut roster = Self { seed, members, informant: None, has_only_slots: false };
        if roster.seed.has_sentinels() {
            roster.members = ask_sentinel(&roster.seed)?;
        } else if in_cluster {
            let mut link = Link::new(roster.seed.clone());
            let members = roster.ask_node(&mut link)?;
            if has_primary(&members) {
                roster.members = members;
            }
            roster.informant = Some(Link::new(roster.seed.with_timeout(PATIENCE)));
        }
        Ok(roster)
    }

    pub fn refresh(&mut self) -> Result<Members> {
        if self.seed.has_sentinels() {
            self.members = ask_sentinel(&self.seed.with_timeout(PATIENCE))?;
        } else if let Some(informant) = self.informant.take() {
            self.ask_cluster(informant)?;
        }
        Ok(self.members.clone())
    }

    fn ask_cluster(&mut self, informant: Link) -> Result<()> {
        // The seed too: the whole cluster may have come back at other addresses.
        let others = self.members.values().map(|member| &member.target).chain([&self.seed]);
        let others: Vec<_> = others.map(|it| Link::new(it.with_timeout(PATIENCE))).collect();
        let mut failure = anyhow!("no node of the cluster has slots");
        for mut link in [informant].into_iter().chain(others) {
            match self.ask_node(&mut link) {
                Ok(members) if has_primary(&members) => {
                    self.adopt(members);
                    self.informant = Some(link);
                    return Ok(());
                }
                // A node that was taken out of the cluster knows only itself.
                Ok(_) => {}
                Err(error) => failure = error,
            }
        }
        self.informant = Some(Link::new(self.seed.with_timeout(PATIENCE)));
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

    fn ask_node(&mut self, link: &mut Link) -> Result<Members> {
        let asked = link.target.with_timeout(self.seed.timeout());
        if !self.has_only_slots {
            let reply = link.ask(|node| node.req_command(cmd("CLUSTER").arg("SHARDS")))?;
            if !is_refusal(&reply, "NOPERM") {
                return from_shards(&asked, &accepted::<Vec<Fields>>(reply)?);
            }
            self.has_only_slots = true;
        }
        from_slots(&asked, link.ask(|node| cmd("CLUSTER").arg("SLOTS").query(node))?)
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

fn from_shards(asked: &Target, shards: &[Fields]) -> Result<Members> {
    let mut listed = listed_in(asked, shards)?;
    listed.retain(|node| node.has_port);
    listed.sort_by_key(|node| !node.is_failed);
    Ok(by_address(listed.into_iter().map(|node| (node.target, node.role))))
}

fn from_slots(asked: &Target, ranges: Vec<Vec<Value>>) -> Result<Members> {
    let mut listed = Vec::new();
    for (rank, node) in ranges.into_iter().flat_map(|range| range.into_iter().skip(2).enumerate()) {
        let node: Vec<Value> = from_redis_value(node)?;
        ensure!(node.len() >= 2, "CLUSTER SLOTS lists a node without an address");
        let target =
            listed_peer(asked, from_redis_value_ref(&node[0])?, from_redis_value_ref(&node[1])?);
        listed.push((target, if rank == 0 { Role::Primary } else { Role::Replica }));
    }
    Ok(by_address(listed))
}
