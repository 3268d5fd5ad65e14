//! All nodes as one: rates between two snapshots, with names made printable.

use super::stats::{TAG_HISTORY_MS, TAG_INVALIDATIONS, counter_names};
use super::{Reading, Snapshot};
use crate::filter_info::FilterInfo;
use crate::text::printable;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const HOT_KEYS: usize = 20;

/// Events a second, by counter.
#[derive(Clone, Default, Serialize)]
pub struct Rates(BTreeMap<&'static str, f64>);

impl Rates {
    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }

    fn add(&mut self, name: &'static str, rate: f64) {
        *self.0.entry(name).or_default() += rate;
    }
}

#[derive(Default, Serialize)]
pub struct Policy {
    pub rates: Rates,
    /// The highest on any node.
    pub level: u64,
}

#[derive(Serialize)]
pub struct Tags {
    /// The highest on any node, since every primary gets the same ones.
    pub invalidations_per_second: f64,
    /// The shortest on any node that uses tags.
    pub history_ms: u64,
}

/// A filter, or all the shards of one.
#[derive(Default, Serialize)]
pub struct Filter {
    shards: usize,
    gating: usize,
    building: bool,
    saturated: bool,
    inherited: bool,
    items: u64,
    bytes: u64,
    /// These two are the worst shard's.
    fill_ratio: f64,
    estimated_error_rate: f64,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub nodes: Vec<String>,
    pub errors: Vec<String>,
    pub rates: Rates,
    pub waiters: u64,
    pub null_markers: u64,
    /// None while no node uses tags.
    pub tags: Option<Tags>,
    pub policies: BTreeMap<String, Policy>,
    pub hot_keys: Vec<(String, u64)>,
    filters: BTreeMap<String, Filter>,
}

impl Summary {
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let mut summary = Self { nodes: after.keys().map(printable).collect(), ..Self::default() };
        let mut hot_keys = BTreeMap::new();
        for (address, reading) in after {
            let reading = match reading {
                Ok(reading) => reading,
                Err(error) => {
                    summary.errors.push(error.clone());
                    continue;
                }
            };
            let earlier = before.get(address).and_then(|earlier| earlier.as_ref().ok());
            for (prefix, counts) in &reading.stats.policies {
                let policy = summary.policies.entry(printable(prefix)).or_default();
                policy.level = policy.level.max(counts.get("level"));
                let Some(earlier) = earlier else { continue };
                let seconds = seconds_between(earlier, reading);
                for name in counter_names() {
                    let was = earlier.stats.policies.get(prefix).map_or(0, |old| old.get(name));
                    // A counter that fell belongs to a server that restarted, or was reset.
                    let rate = counts.get(name).saturating_sub(was) as f64 / seconds;
                    policy.rates.add(name, rate);
                    summary.rates.add(name, rate);
                }
            }
            summary.add_tags(earlier, reading);
            summary.waiters += reading.stats.total.get("waiters");
            summary.null_markers += reading.stats.total.get("null_markers");
            for (key, rate) in &reading.hot_keys {
                *hot_keys.entry(printable(key)).or_default() += rate;
            }
            for (key, info) in &reading.filters {
                summary.add_filter(&printable(key), info);
            }
        }
        summary.hot_keys = hot_keys.into_iter().collect();
        summary.hot_keys.sort_by_key(|(_, rate)| Reverse(*rate));
        summary.hot_keys.truncate(HOT_KEYS);
        summary
    }

    fn add_tags(&mut self, earlier: Option<&Reading>, reading: &Reading) {
        let total = &reading.stats.total;
        if total.get("tagged_entries") == 0 && total.get("tags_remembered") == 0 {
            return;
        }
        let rate = earlier.map_or(0.0, |earlier| {
            let was = earlier.stats.total.get(TAG_INVALIDATIONS);
            total.get(TAG_INVALIDATIONS).saturating_sub(was) as f64
                / seconds_between(earlier, reading)
        });
        let history_ms = total.get(TAG_HISTORY_MS);
        let tags = self.tags.get_or_insert(Tags { invalidations_per_second: rate, history_ms });
        tags.invalidations_per_second = tags.invalidations_per_second.max(rate);
        tags.history_ms = tags.history_ms.min(history_ms);
    }

    fn add_filter(&mut self, key: &str, info: &FilterInfo) {
        let (name, shards) = match split_shard(key) {
            Some((name, shards)) => (format!("{name}:{shards}:{{*}}"), shards),
            None => (key.to_owned(), 1),
        };
        let filter = self.filters.entry(name).or_default();
        filter.shards = shards;
        filter.gating += usize::from(info.gating);
        filter.building |= info.building;
        filter.saturated |= info.saturated;
        filter.inherited |= info.inherited;
        filter.items += info.items;
        filter.bytes += info.bytes;
        filter.fill_ratio = filter.fill_ratio.max(info.fill_ratio);
        filter.estimated_error_rate = filter.estimated_error_rate.max(info.estimated_error_rate);
    }
}

fn seconds_between(earlier: &Reading, later: &Reading) -> f64 {
    (later.taken_at - earlier.taken_at).as_secs_f64().max(1e-3)
}

/// `orders:64:{3}` is one of the 64 shards of `orders`.
fn split_shard(key: &str) -> Option<(&str, usize)> {
    let (rest, shard) = key.strip_suffix('}')?.rsplit_once(":{")?;
    let (name, count) = rest.rsplit_once(':')?;
    let (shard, count): (usize, usize) = (shard.parse().ok()?, count.parse().ok()?);
    (shard < count).then_some((name, count))
}
