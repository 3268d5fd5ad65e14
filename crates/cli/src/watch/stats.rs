//! GUARD.STATS, and what its fields mean.

use crate::feed_info::FeedInfo;
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::BTreeMap;

pub const STATUSES: [&str; 11] = [
    "hit",
    "stale",
    "null",
    "miss",
    "busy",
    "failed",
    "absent",
    "invalid",
    "limited",
    "challenge",
    "bypass",
];

pub const EVENTS: [(&str, &str); 11] = [
    ("reads", "Guarded reads."),
    ("loads", "Leases granted and reads that bypass the cache, each a query to the database."),
    ("fills", "Values and null markers stored."),
    ("fills_refused", "Fills whose token no longer held."),
    ("leases_lapsed", "Leases that ran out before a fill."),
    ("waits", "Reads that blocked for another caller's load."),
    ("gate_open", "Reads let through because their filter was not gating."),
    ("false_positives", "Loads that passed a gate and found no row."),
    ("false_absent", "Audited reads that found a row which the filter lacks."),
    ("breaker_trips", "Times that a breaker opened."),
    ("tag_misses", "Reads that found their value or marker void because of a tag."),
];

pub const GAUGES: [(&str, &str); 14] = [
    ("waiters", "Clients now blocked on a load or a lock."),
    ("barrier_waiters", "Barriers now waiting for a follower."),
    ("locks", "Locks that the node knows to be held."),
    ("lock_bytes", "Memory held by its table of them."),
    ("replicas_silent", "Replicas that are cut off or stopped, and have not been given up."),
    ("null_markers", "Null markers held."),
    ("null_marker_bytes", "Memory held by null markers."),
    ("filter_bytes", "Memory held by filters."),
    ("journals", "Filters that clients keep copies of."),
    ("journal_bytes", "Memory held by those filters' journals of adds."),
    ("breakers_open", "Policies whose breaker is open."),
    ("tags_remembered", "Tags in the history of invalidations."),
    ("tag_history_bytes", "Memory held by that history."),
    ("tagged_entries", "Values and null markers that have tags."),
];

/// A tag is under no policy, so these are counted in the totals alone.
pub const TOTAL_EVENTS: [(&str, &str); 2] = [
    (TAG_INVALIDATIONS, "Tags invalidated."),
    ("tags_forgotten", "Tags dropped from the history to keep it within its limits."),
];
pub const TAG_INVALIDATIONS: &str = "tag_invalidations";
pub const TAG_HISTORY_MS: &str = "tag_history_ms";

/// Any JSON, so that a newer module may add fields of any kind.
#[derive(Clone, Default, Deserialize)]
pub struct Counts(BTreeMap<String, serde_json::Value>);

impl Counts {
    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).and_then(serde_json::Value::as_u64).unwrap_or(0)
    }

    fn set(&mut self, name: &str, count: u64) {
        self.0.insert(name.to_owned(), count.into());
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct Stats {
    pub total: Counts,
    /// By prefix. Keys under no policy count under `""`.
    pub policies: BTreeMap<String, Counts>,
    #[serde(default)]
    pub feeds: Vec<FeedInfo>,
}

pub fn counter_names() -> impl Iterator<Item = &'static str> {
    EVENTS.into_iter().map(|(name, _)| name).chain(STATUSES)
}

/// Works out the counts under `""`, which the module lists only when that policy is configured.
#[derive(Default)]
pub struct StatsReader {
    last: Stats,
    /// The totals keep the counts of removed policies; under `""` they would look like a burst.
    removed: Counts,
}

impl StatsReader {
    pub fn parse(&mut self, json: &[u8]) -> Result<Stats> {
        let mut stats: Stats = serde_json::from_slice(json).context("GUARD.STATS is unreadable")?;
        // After a restart or GUARD.RESETSTAT, busy counters may already have passed their old values.
        if counter_names().any(|name| stats.total.get(name) < self.last.total.get(name)) {
            *self = Self::default();
        }
        let mut catch_all = stats.policies.remove("").unwrap_or_default();
        for name in counter_names() {
            let gone =
                self.last.policies.iter().filter(|(old, _)| !stats.policies.contains_key(*old));
            let removed = self.removed.get(name) + gone.map(|(_, old)| old.get(name)).sum::<u64>();
            self.removed.set(name, removed);
            let listed: u64 = stats.policies.values().map(|counts| counts.get(name)).sum();
            catch_all.set(name, stats.total.get(name).saturating_sub(listed + removed));
        }
        self.last = stats.clone();
        stats.policies.insert(String::new(), catch_all);
        Ok(stats)
    }
}
