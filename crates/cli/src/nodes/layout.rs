//! Which primaries there are, and which has each slot. Outside a cluster, one has them all.

use super::cluster::{self, Role};
use super::connection::Connection;
use crate::target::Target;
use anyhow::{Context, Result, ensure};
use crc16::{State, XMODEM};

pub const SLOTS: u16 = 16_384;

#[derive(Clone)]
pub struct Layout {
    /// Never empty, and read in the order of their addresses. Those with no slots too, since a tag belongs to none.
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

pub fn slot_of(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
    let hashed = match after_brace.iter().position(|byte| *byte == b'}') {
        None | Some(0) => key,
        Some(end) => &after_brace[..end],
    };
    State::<XMODEM>::calculate(hashed) % SLOTS
}

impl Layout {
    pub fn read(target: &Target) -> Result<Self> {
        let mut node = Connection::to_module(&target.resolve()?)?;
        if node.in_cluster { Self::of_cluster(&mut node) } else { Ok(Self::of_one(&node)) }
    }

    /// Takes that node to have every slot. In a cluster, its redirects tell better.
    pub(super) fn of_one(node: &Connection) -> Self {
        Self {
            primaries: vec![node.target.clone()],
            is_cluster: node.in_cluster,
            owners: vec![0; SLOTS.into()],
            had_slots: vec![true],
            replicas: Vec::new(),
        }
    }

    pub(super) fn of_cluster(asked: &mut Connection) -> Result<Self> {
        let live = cluster::list(asked)?.into_iter().filter(|node| !node.is_failed);
        let (replicas, mut primaries): (Vec<_>, Vec<_>) =
            live.partition(|node| node.role == Role::Replica);
        primaries.sort_by_key(|primary| primary.target.address());
        let mut owners = vec![None; SLOTS.into()];
        for (index, primary) in primaries.iter().enumerate() {
            for (first, last) in &primary.slots {
                owners.get_mut(*first..=*last).context("a slot is out of range")?.fill(Some(index));
            }
        }
        ensure!(!owners.contains(&None), "a slot of the cluster has no live primary");
        Ok(Self {
            is_cluster: true,
            owners: owners.into_iter().flatten().collect(),
            had_slots: primaries.iter().map(|primary| !primary.slots.is_empty()).collect(),
            primaries: primaries.into_iter().map(|primary| primary.target).collect(),
            replicas: replicas.into_iter().map(|replica| replica.target).collect(),
        })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.primaries.iter().map(Target::address).collect()
    }

    pub fn owner(&self, slot: u16) -> usize {
        self.owners[usize::from(slot)]
    }

    pub(super) fn has_same_slots(&self, other: &Self) -> bool {
        self.addresses() == other.addresses() && self.owners == other.owners
    }

    pub(super) fn move_slot(&mut self, slot: u16, node: usize) {
        self.owners[usize::from(slot)] = node;
    }

    /// Of a primary that had slots when the layout was read.
    pub(super) fn serving(&self, node: &Target) -> Option<usize> {
        self.index_of(node).filter(|index| self.had_slots[*index])
    }

    /// Returns its index, which it keeps.
    pub(super) fn include(&mut self, node: &Target) -> usize {
        self.index_of(node).unwrap_or_else(|| {
            self.primaries.push(node.clone());
            self.had_slots.push(false);
            self.primaries.len() - 1
        })
    }

    fn index_of(&self, node: &Target) -> Option<usize> {
        self.primaries.iter().position(|primary| primary.address() == node.address())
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
