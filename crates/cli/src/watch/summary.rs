//! All nodes as one, with names made printable.

use super::answers::Answers;
use super::feeds::{self, Feed};
use super::filter_summary::Filters;
use super::findings;
use super::node::{NodeState, Snapshot};
use super::policies::{Policy, Rates};
use super::probe::{HOT_KEYS, Reading};
use super::recent::Recent;
use super::stats::{TAG_HISTORY_MS, TAG_INVALIDATIONS, counter_names};
use crate::nodes::Role;
use crate::text::{CUT, printable};
use guard_engine::hot_keys::NAME_BYTES;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_FILTERS: usize = 200;

#[derive(Serialize)]
pub struct Node {
    pub address: String,
    pub role: Role,
    /// Why it is down.
    pub error: Option<String>,
    down_ms: Option<u128>,
    /// None while it is down, and until it has given two steady readings.
    pub reads: Option<f64>,
}

#[derive(Serialize)]
pub struct Tags {
    /// The highest on any node, since every primary gets the same ones.
    pub invalidations_per_second: f64,
    /// The shortest on any primary that uses tags.
    pub history_ms: u64,
    entries: u64,
}

/// What is not known is `None`, never zero.
#[derive(Default, Serialize)]
pub struct Summary {
    pub answers: Answers,
    pub nodes: Vec<Node>,
    /// None unless a primary has a rate. The policies' rates then mean nothing either.
    pub rates: Option<Rates>,
    /// The rates lack a primary.
    pub is_partial: bool,
    /// Clients load without a lease, so the rates lack those loads.
    pub has_unseen_loads: bool,
    pub waiters: Option<u64>,
    pub null_markers: Option<u64>,
    /// Policies.
    pub breakers_open: Option<usize>,
    /// The age of the oldest mark on a filter.
    pub follower_lag_ms: Option<u64>,
    /// None while no node uses tags.
    pub tags: Option<Tags>,
    /// The busiest first.
    pub policies: Vec<Policy>,
    pub hot_keys: Vec<(String, u64)>,
    pub filters: Filters,
    pub feeds: Vec<Feed>,
}

impl Summary {
    pub(super) fn of(snapshot: &Snapshot, roster_error: Option<&str>, recent: &mut Recent) -> Self {
        let primaries = || snapshot.values().filter(|node| node.role == Role::Primary);
        let readings = || primaries().filter_map(|node| node.reading.as_ref().ok());
        let total = |name| readings().map(|it| it.stats.total.get(name)).reduce(|a, b| a + b);
        let mut summary = Self {
            nodes: snapshot.iter().map(|(address, node)| describe(address, node)).collect(),
            is_partial: primaries().any(|node| node.earlier.is_none()),
            has_unseen_loads: primaries().any(|node| node.refusal().is_some()),
            waiters: total("waiters"),
            null_markers: total("null_markers"),
            policies: policies(snapshot),
            hot_keys: hot_keys(snapshot),
            filters: Filters::of(snapshot),
            feeds: feeds::of(snapshot),
            ..Self::default()
        };
        primaries().for_each(|node| summary.add_tags(node));
        if readings().next().is_some() {
            summary.breakers_open =
                Some(summary.policies.iter().filter(|it| it.is_breaker_open).count());
        }
        summary.follower_lag_ms =
            summary.filters.listed.iter().filter_map(|it| it.mark_age_ms).max();

        recent.note_counts(snapshot);
        if primaries().any(|node| node.earlier.is_some()) {
            let rates = summary.rates.insert(Rates::default());
            for (name, rate) in summary.policies.iter().flat_map(|policy| policy.rates.iter()) {
                rates.add(name, rate);
            }
            recent.note_rates(&summary.policies);
        }
        for policy in &mut summary.policies {
            policy.recent = recent.mean_rates(&policy.prefix);
            policy.is_false_absent_rising = recent.is_false_absent_rising(&policy.prefix);
        }
        summary.policies.sort_by(|a, b| b.recent.get("reads").total_cmp(&a.recent.get("reads")));

        let found = findings::all(
            &summary.policies,
            &summary.filters,
            &summary.feeds,
            snapshot,
            roster_error,
        );
        summary.answers = Answers::from(found, &summary.policies, recent.has_rates());
        summary.filters.keep_first(MOST_FILTERS);
        summary
    }

    /// Why each node that is down is so.
    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().filter_map(|node| node.error.as_ref())
    }

    fn add_tags(&mut self, node: &NodeState) {
        let Ok(reading) = &node.reading else { return };
        let total = &reading.stats.total;
        if total.get("tagged_entries") == 0 && total.get("tags_remembered") == 0 {
            return;
        }
        let rate = total_rate(node, TAG_INVALIDATIONS).unwrap_or(0.0);
        let history_ms = total.get(TAG_HISTORY_MS);
        let first = Tags { invalidations_per_second: rate, history_ms, entries: 0 };
        let tags = self.tags.get_or_insert(first);
        tags.invalidations_per_second = tags.invalidations_per_second.max(rate);
        tags.history_ms = tags.history_ms.min(history_ms);
        tags.entries += total.get("tagged_entries");
    }
}

fn total_rate(node: &NodeState, name: &str) -> Option<f64> {
    node.rate(|reading| reading.stats.total.get(name))
}

fn describe(address: &str, node: &NodeState) -> Node {
    Node {
        address: printable(address),
        role: node.actual_role(),
        error: node.reading.as_ref().err().cloned(),
        down_ms: node.down_since.map(|since| since.elapsed().as_millis()),
        reads: total_rate(node, "reads"),
    }
}

fn policies(snapshot: &Snapshot) -> Vec<Policy> {
    let mut policies: BTreeMap<&String, Policy> = BTreeMap::new();
    for node in snapshot.values() {
        for (prefix, counts) in node.reading.iter().flat_map(|reading| &reading.stats.policies) {
            let named = || Policy { prefix: printable(prefix), ..Policy::default() };
            let policy = policies.entry(prefix).or_insert_with(named);
            policy.level = policy.level.max(counts.get("level"));
            policy.is_breaker_open |= counts.get("breaker_open") > 0;
            if node.role == Role::Primary {
                policy.has_dry_run |= counts.get("dry_run") > 0;
                policy.has_gate |= counts.get("dry_run") == 0;
            }
            policy.false_absent += counts.get("false_absent");
            for name in counter_names() {
                let count =
                    |it: &Reading| it.stats.policies.get(prefix).map_or(0, |it| it.get(name));
                policy.rates.add(name, node.rate(count).unwrap_or(0.0));
            }
        }
    }
    policies.into_values().collect()
}

fn hot_keys(snapshot: &Snapshot) -> Vec<(String, u64)> {
    let mut rates = BTreeMap::new();
    let all = snapshot.values().flat_map(|node| &node.reading).flat_map(|it| &it.hot_keys);
    for (index, (key, rate)) in all.enumerate() {
        // Names that were cut may be those of different keys.
        let name = match key.len() < NAME_BYTES {
            true => (printable(key), 0),
            false => (printable(key) + CUT, index),
        };
        *rates.entry(name).or_default() += rate;
    }
    let mut hottest = Vec::from_iter(rates.into_iter().map(|((name, _), rate)| (name, rate)));
    hottest.sort_by_key(|(_, rate)| Reverse(*rate));
    hottest.truncate(HOT_KEYS);
    hottest
}
