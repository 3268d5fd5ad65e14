//! The figures of one policy, over all nodes.

use serde::Serialize;
use std::collections::BTreeMap;

/// Events a second, by counter. Those at zero are left out.
#[derive(Clone, Default, Serialize)]
pub struct Rates(BTreeMap<&'static str, f64>);

impl Rates {
    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.0.iter().map(|(name, rate)| (*name, *rate))
    }

    pub fn add(&mut self, name: &'static str, rate: f64) {
        if rate > 0.0 {
            *self.0.entry(name).or_default() += rate;
        }
    }
}

#[derive(Default, Serialize)]
pub struct Policy {
    pub prefix: String,
    pub rates: Rates,
    /// The means of the last few seconds.
    #[serde(skip)]
    pub recent: Rates,
    /// The highest on any node.
    pub level: u64,
    /// On any node.
    pub is_breaker_open: bool,
    /// Whether `gate_audit` is 1 on some primary, and whether it is less on some.
    #[serde(skip)]
    pub has_dry_run: bool,
    #[serde(skip)]
    pub has_gate: bool,
    /// Since the counters began.
    #[serde(skip)]
    pub false_absent: u64,
    #[serde(skip)]
    pub is_false_absent_rising: bool,
}
