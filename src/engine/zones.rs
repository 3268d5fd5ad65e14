//! All the policies in force, each with its own state.

use super::Millis;
use super::breaker::Breaker;
use super::counters::Counters;
use super::policy::{Policy, Prefixes};
use super::zone::Zone;
use std::collections::BTreeMap;

pub struct Zones {
    /// In prefix order. The first is for `""`, whether or not the document has it.
    zones: Vec<Zone>,
    prefixes: Prefixes,
    has_catch_all: bool,
    /// Of prefixes that were removed, so that totals never fall.
    retired: Counters,
}

pub struct LevelChange {
    pub prefix: String,
    pub from: u8,
    pub to: u8,
}

impl Default for Zones {
    fn default() -> Self {
        Self {
            zones: vec![Zone::default()],
            prefixes: Prefixes::new(&[""]),
            has_catch_all: false,
            retired: Counters::default(),
        }
    }
}

impl Zones {
    #[inline]
    pub fn of(&mut self, key: &[u8]) -> &mut Zone {
        &mut self.zones[self.prefixes.longest(key)]
    }

    /// Prefixes that remain keep their counters, level, budget and breaker.
    pub fn reload(&mut self, mut policies: BTreeMap<String, Policy>) {
        self.has_catch_all = policies.contains_key("");
        policies.entry(String::new()).or_default();
        let mut old: BTreeMap<_, _> =
            self.zones.drain(..).map(|zone| (zone.prefix.clone(), zone)).collect();
        for (prefix, policy) in policies {
            let mut zone = old.remove(&prefix).unwrap_or_default();
            if policy.breaker.is_none() {
                zone.breaker = Breaker::default();
            }
            (zone.prefix, zone.policy) = (prefix, policy);
            self.zones.push(zone);
        }
        old.values().for_each(|zone| self.retired.add(&zone.counters));
        let prefixes: Vec<&str> = self.zones.iter().map(|zone| zone.prefix.as_str()).collect();
        self.prefixes = Prefixes::new(&prefixes);
    }

    /// Moves every defence on to `now`.
    pub fn advance(&mut self, now: Millis) -> Vec<LevelChange> {
        let advance = |zone: &mut Zone| {
            let from = zone.defence.level();
            zone.defence.advance(zone.policy.defence.as_ref(), zone.counters.reads(), now);
            let to = zone.defence.level();
            (from != to).then(|| LevelChange { prefix: zone.prefix.clone(), from, to })
        };
        self.zones.iter_mut().filter_map(advance).collect()
    }

    /// Those that the document names.
    pub fn configured(&self) -> &[Zone] {
        &self.zones[usize::from(!self.has_catch_all)..]
    }

    pub fn total(&self) -> Counters {
        let mut total = self.retired.clone();
        self.zones.iter().for_each(|zone| total.add(&zone.counters));
        total
    }
}
