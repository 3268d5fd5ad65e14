//! Which primaries there are, and which has each slot. Outside a cluster, one has them all.

use crate::target::{Target, plain};
use anyhow::{Context, Result, ensure};
use crc16::{State, XMODEM};
use redis::{Connection, FromRedisValue, Value, cmd, from_redis_value_ref};
use std::collections::HashMap;

pub const SLOTS: u16 = 16_384;

#[derive(Clone)]
pub struct Layout {
    /// By address, and never empty. Those with no slots too, since a tag belongs to none.
    pub primaries: Vec<Target>,
    pub is_cluster: bool,
    /// For each slot, an index into `primaries`.
    owners: Vec<usize>,
    had_slots: Vec<bool>,
    replicas: Vec<Target>,
}

/// Finds the layout again and again. It outlives the node that `--url` names.
pub struct Directory {
    seed: Target,
    known: Vec<Target>,
}

type Fields = HashMap<String, Value>;

pub fn slot_of(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
    let hashed = match after_brace.iter().position(|byte| *byte == b'}') {
        None | Some(0) => key,
        Some(end) => &after_brace[..end],
    };
    State::<XMODEM>::calculate(hashed) % SLOTS
}

fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Result<T> {
    let value = fields.get(name).and_then(|value| from_redis_value_ref(value).ok());
    value.with_context(|| format!("CLUSTER SHARDS gave no usable {name}"))
}

impl Layout {
    pub fn read(target: &Target) -> Result<Self> {
        let primary = target.resolve()?;
        let mut node = primary.connect()?;
        if node.in_cluster {
            return Self::of_cluster(&primary, &mut node.connection);
        }
        Ok(Self {
            primaries: vec![primary],
            is_cluster: false,
            owners: vec![0; SLOTS.into()],
            had_slots: vec![true],
            replicas: Vec::new(),
        })
    }

    pub(super) fn of_cluster(asked: &Target, connection: &mut Connection) -> Result<Self> {
        let shards: Vec<Fields> = cmd("CLUSTER").arg("SHARDS").query(connection).map_err(plain)?;
        let (mut primaries, mut replicas) = (Vec::new(), Vec::new());
        for shard in &shards {
            let ranges: Vec<(usize, usize)> = field(shard, "slots")?;
            let nodes: Vec<Fields> = field(shard, "nodes")?;
            let is_failed = |node: &&Fields| {
                field::<String>(node, "health").is_ok_and(|health| health.starts_with("fail"))
            };
            // A primary that has failed over stays listed in its shard.
            for node in nodes.iter().filter(|node| !is_failed(node)) {
                let host =
                    field::<String>(node, "endpoint").ok().filter(|it| !["", "?"].contains(&&**it));
                let port = field(node, if asked.is_tls() { "tls-port" } else { "port" })?;
                match field::<String>(node, "role")?.as_str() {
                    "replica" => replicas.push(asked.peer(host, port)),
                    _ => primaries.push((asked.peer(host, port), ranges.clone())),
                }
            }
        }
        primaries.sort_by_key(|(primary, _)| primary.address());
        let mut owners = vec![None; SLOTS.into()];
        for (index, (_, ranges)) in primaries.iter().enumerate() {
            for (first, last) in ranges {
                owners.get_mut(*first..=*last).context("a slot is out of range")?.fill(Some(index));
            }
        }
        ensure!(!owners.contains(&None), "a slot of the cluster has no live primary");
        Ok(Self {
            is_cluster: true,
            owners: owners.into_iter().flatten().collect(),
            had_slots: primaries.iter().map(|(_, ranges)| !ranges.is_empty()).collect(),
            primaries: primaries.into_iter().map(|(primary, _)| primary).collect(),
            replicas,
        })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.primaries.iter().map(Target::address).collect()
    }

    pub fn owner(&self, slot: u16) -> usize {
        self.owners[usize::from(slot)]
    }

    pub fn has_same_slots(&self, other: &Self) -> bool {
        self.addresses() == other.addresses() && self.owners == other.owners
    }

    pub(super) fn move_slot(&mut self, slot: u16, node: usize) {
        self.owners[usize::from(slot)] = node;
    }

    /// For a redirect's `HOST:PORT`, or `:PORT` where the cluster names no hosts.
    pub(super) fn serving_at(&self, address: &str) -> Option<usize> {
        let is_it = |ours: &String| {
            let ours = ours.replace(['[', ']'], "");
            ours == address || (address.starts_with(':') && ours.ends_with(address))
        };
        self.addresses().iter().position(is_it).filter(|node| self.had_slots[*node])
    }
}

impl Directory {
    pub fn new(seed: Target) -> Self {
        Self { seed, known: Vec::new() }
    }

    pub fn layout(&mut self) -> Result<Layout> {
        let layout = Layout::read(&self.seed).or_else(|error| {
            self.known.iter().find_map(|node| Layout::read(node).ok()).ok_or(error)
        })?;
        if layout.is_cluster {
            self.known = [&layout.primaries[..], &layout.replicas].concat();
        }
        Ok(layout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_the_hash_of_the_first_tag_that_is_not_empty() {
        assert_eq!(slot_of(b"123456789"), 0x31c3);
        assert_eq!(slot_of(b"a{123456789}{b}"), 0x31c3);
        assert_ne!(slot_of(b"a{}{123456789}"), 0x31c3);
        assert_ne!(slot_of(b"a{123456789"), 0x31c3);
    }
}
