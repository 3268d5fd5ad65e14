//! The filters of all nodes, with the shards of each as one, and what is wrong with them.

use super::node::Snapshot;
use crate::filter_info::{FilterInfo, Open};
use crate::nodes::Role;
use crate::shards::Family;
use crate::text::printable;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The follower's default `trust`, and its longest `heartbeat`.
const LATE_MARK_MS: u64 = 5000;

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Missing,
    Open(Open),
    Behind,
    Saturated,
    NearlyFull,
    /// Its node does not answer, or has not been searched yet.
    Unknown,
}

impl Trouble {
    fn word(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Open(Open::Suspended) => "suspended",
            Self::Open(Open::WritesLost) => "suspended and inherited",
            Self::Open(Open::Inherited) => "inherited",
            Self::Open(Open::AwaitingMark) => "awaiting a mark",
            Self::Open(Open::FeedStopped | Open::TrustEnded) => "lapsed",
            Self::Open(Open::Uncommitted) => "uncommitted",
            Self::Open(Open::OnReplica) => "on a replica",
            Self::Behind => "behind",
            Self::Saturated => "saturated",
            Self::NearlyFull => "over 70% full",
            Self::Unknown => "unknown",
        }
    }

    fn all_of(info: &FilterInfo) -> impl Iterator<Item = Self> {
        let gate = info.why_open().map(Self::Open);
        let others = [
            (Self::Behind, info.gating && info.mark_age_ms > Some(LATE_MARK_MS)),
            (Self::Saturated, info.saturated),
            (Self::NearlyFull, info.is_nearly_full() && !info.saturated),
        ];
        gate.into_iter().chain(others.into_iter().filter_map(|(it, holds)| holds.then_some(it)))
    }
}

/// A filter, or all the shards of one. Its figures cover the shards that could be read.
#[derive(Default, Serialize)]
pub struct Filter {
    pub name: String,
    /// Such as `3 of 4 gating, 1 suspended, over 70% full`.
    pub state: String,
    is_troubled: bool,
    /// How many shards have each.
    #[serde(skip)]
    pub troubles: BTreeMap<Trouble, usize>,
    /// What `--shards` must be, for one that has any.
    #[serde(skip)]
    pub shards_option: Option<u16>,
    shards: usize,
    pub shards_read: usize,
    gating: usize,
    building: bool,
    pub items: u64,
    bytes: u64,
    /// These three are the worst shard's.
    pub fill_ratio: f64,
    estimated_error_rate: f64,
    pub mark_age_ms: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Filters {
    /// The troubled ones first.
    pub listed: Vec<Filter>,
    /// How many more there are than `listed` has.
    pub left_out: usize,
    /// Every primary has been searched to the end.
    pub is_complete: bool,
    pub unlisted_bytes: u64,
}

impl Filters {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut all = Self { is_complete: true, ..Self::default() };
        let (mut by_name, mut seen) = (BTreeMap::new(), BTreeSet::new());
        for node in snapshot.values() {
            let listing = node.current_listing();
            if node.role == Role::Primary {
                all.is_complete &= listing.is_some_and(|listing| !listing.is_searching);
                all.unlisted_bytes += listing.map_or(0, |listing| listing.unlisted_bytes);
            }
            for (key, info) in &node.listing.filters {
                // During a failover two nodes may both have it.
                if listing.is_some() && seen.insert(key) {
                    entry(&mut by_name, key).add(info);
                } else if node.role == Role::Primary {
                    entry(&mut by_name, key);
                }
            }
        }
        let is_certain = all.is_complete && all.unlisted_bytes == 0;
        all.listed = by_name.into_values().map(|filter| filter.finished(is_certain)).collect();
        all.listed.sort_by_key(|it| (!it.is_troubled, it.troubles.keys().next().copied()));
        all
    }

    pub fn keep_first(&mut self, count: usize) {
        self.left_out = self.listed.len().saturating_sub(count);
        self.listed.truncate(count);
    }
}

fn entry<'a>(by_name: &'a mut BTreeMap<String, Filter>, key: &[u8]) -> &'a mut Filter {
    let family = Family::of(key);
    let suffix = family.shards.map(|count| format!(":{count}:{{*}}")).unwrap_or_default();
    let name = printable(&family.name) + &suffix;
    let (shards_option, shards) = (family.shards, family.shards.map_or(1, usize::from));
    by_name.entry(name.clone()).or_insert(Filter {
        name,
        shards_option,
        shards,
        ..Filter::default()
    })
}

impl Filter {
    fn add(&mut self, info: &FilterInfo) {
        self.shards_read += 1;
        self.gating += usize::from(info.gating);
        self.building |= info.building;
        self.items = self.items.saturating_add(info.items);
        self.bytes += info.bytes;
        self.fill_ratio = self.fill_ratio.max(info.fill_ratio);
        self.estimated_error_rate = self.estimated_error_rate.max(info.estimated_error_rate);
        self.mark_age_ms = self.mark_age_ms.max(info.mark_age_ms);
        for trouble in Trouble::all_of(info) {
            *self.troubles.entry(trouble).or_default() += 1;
        }
    }

    /// `is_certain`: a shard that was not read does not exist.
    fn finished(mut self, is_certain: bool) -> Self {
        if self.shards_read < self.shards {
            let trouble = if is_certain { Trouble::Missing } else { Trouble::Unknown };
            self.troubles.insert(trouble, self.shards - self.shards_read);
        }
        let gate = match self.gating {
            0 => None,
            all if all >= self.shards => Some("gating".to_owned()),
            some => Some(format!("{some} of {} gating", self.shards)),
        };
        let troubles = self.troubles.iter().map(|(trouble, count)| match *count >= self.shards {
            true => trouble.word().to_owned(),
            false => format!("{count} {}", trouble.word()),
        });
        let building = self.building.then(|| "building".to_owned());
        self.state = Vec::from_iter(gate.into_iter().chain(troubles).chain(building)).join(", ");
        self.is_troubled = self.troubles.keys().any(|it| *it != Trouble::Open(Open::OnReplica));
        self
    }
}
