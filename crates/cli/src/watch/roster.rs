//! Which nodes there are to watch: all that the cluster or Sentinel knows, the failed ones too.

use super::link::Link;
use crate::primaries::{accepted, is_refusal};
use crate::target::Target;
use anyhow::{Context, Result, anyhow, ensure};
use redis::{ConnectionLike, FromRedisValue, Value, cmd, from_redis_value, from_redis_value_ref};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

/// After this long without an answer, another node or Sentinel is asked.
const PATIENCE: Duration = Duration::from_secs(2);
/// CLUSTER SLOTS leaves out a failed node just as it does a removed one.
const UNLISTED_KEPT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Or the only node, whatever its role.
    Primary,
    Replica,
    /// In a cluster, with no slots: it is new, or its replica has taken over.
    Spare,
}

#[derive(Clone)]
pub struct Member {
    pub target: Target,
    pub role: Role,
    listed_at: Instant,
}

/// By address.
pub type Members = BTreeMap<String, Member>;

type Fields = HashMap<String, Value>;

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

fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    from_redis_value_ref(fields.get(name)?).ok()
}

fn peer(asked: &Target, host: Option<String>, port: u16) -> Target {
    asked.peer(host.filter(|host| !["", "?"].contains(&host.as_str())), port)
}

fn ask_sentinel(seed: &Target) -> Result<Members> {
    let primary = seed.resolve()?;
    let replicas: Vec<Fields> = seed.ask_sentinel("REPLICAS")?;
    let replica = |it| Some((seed.peer(field(it, "ip"), field(it, "port")?), Role::Replica));
    Ok(by_address(replicas.iter().filter_map(replica).chain([(primary, Role::Primary)])))
}

fn from_shards(asked: &Target, shards: &[Fields]) -> Result<Members> {
    let is_failed =
        |node: &Fields| field::<String>(node, "health").is_some_and(|it| it.starts_with("fail"));
    let is_replica =
        |node: &Fields| field::<String>(node, "role").is_some_and(|it| it == "replica");
    let mut listed = Vec::new();
    for shard in shards {
        let has_slots = field::<Vec<u16>>(shard, "slots").is_some_and(|slots| !slots.is_empty());
        let nodes: Vec<Fields> = field(shard, "nodes").context("CLUSTER SHARDS lists no nodes")?;
        let has_live_primary = nodes.iter().any(|node| !is_replica(node) && !is_failed(node));
        for node in &nodes {
            let role = match is_replica(node) {
                true => Role::Replica,
                false if !has_slots || (is_failed(node) && has_live_primary) => Role::Spare,
                false => Role::Primary,
            };
            // A node has no port here once another has taken its address.
            let port = field(node, if asked.is_tls() { "tls-port" } else { "port" });
            let Some(port) = port.filter(|port| *port != 0) else { continue };
            listed.push((is_failed(node), peer(asked, field(node, "endpoint"), port), role));
        }
    }
    listed.sort_by_key(|(is_failed, ..)| !is_failed);
    Ok(by_address(listed.into_iter().map(|(_, target, role)| (target, role))))
}

fn from_slots(asked: &Target, ranges: Vec<Vec<Value>>) -> Result<Members> {
    let mut listed = Vec::new();
    for (rank, node) in ranges.into_iter().flat_map(|range| range.into_iter().skip(2).enumerate()) {
        let node: Vec<Value> = from_redis_value(node)?;
        ensure!(node.len() >= 2, "CLUSTER SLOTS lists a node without an address");
        let target = peer(asked, from_redis_value_ref(&node[0])?, from_redis_value_ref(&node[1])?);
        listed.push((target, if rank == 0 { Role::Primary } else { Role::Replica }));
    }
    Ok(by_address(listed))
}
