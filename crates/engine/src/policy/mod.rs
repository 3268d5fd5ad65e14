//! What an operator can set for the keys under one prefix.

mod breaker;
mod defence;
mod document;
mod fields;
pub mod pattern;
mod prefixes;
mod registry;
mod state;

pub use breaker::Breaker;
pub use document::{decode, parse};
pub use pattern::Pattern;
pub use prefixes::Prefixes;
pub use registry::{LevelChange, PolicyRegistry};
pub use state::PolicyState;

use super::Millis;
use super::duration::{MINUTE, SECOND};
use super::ttl::Jitter;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct Policy {
    #[serde(with = "fields::ttl")]
    pub ttl: Millis,
    #[serde(with = "fields::jitter")]
    pub jitter: Jitter,
    #[serde(with = "fields::stale")]
    pub stale: Millis,
    #[serde(with = "fields::any_duration")]
    pub early: Millis,
    #[serde(with = "fields::null_ttl")]
    pub null_ttl: Millis,
    #[serde(with = "fields::lease")]
    pub lease: Millis,
    #[serde(with = "fields::period")]
    pub load_timeout: Millis,
    pub id_pattern: Option<Pattern>,
    #[serde(deserialize_with = "fields::some_count")]
    pub node_loads_per_second: Option<u64>,
    #[serde(deserialize_with = "fields::share")]
    pub gate_audit: f64,
    pub breaker: Option<BreakerRule>,
    pub defence: Option<DefenceRule>,
    pub hot: Option<HotRule>,
}

impl Policy {
    /// Its filters turn nobody away.
    pub fn is_dry_run(&self) -> bool {
        self.gate_audit >= 1.0
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            ttl: 5 * MINUTE,
            jitter: Jitter::DEFAULT,
            stale: 0,
            early: 0,
            null_ttl: 30 * SECOND,
            lease: 3 * SECOND,
            load_timeout: 30 * SECOND,
            id_pattern: None,
            node_loads_per_second: None,
            gate_audit: 0.0,
            breaker: None,
            defence: None,
            hot: None,
        }
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct BreakerRule {
    #[serde(deserialize_with = "fields::positive_count")]
    pub failures: u64,
    #[serde(with = "fields::period")]
    pub window: Millis,
    #[serde(with = "fields::period")]
    pub open: Millis,
}

impl Default for BreakerRule {
    fn default() -> Self {
        Self { failures: 20, window: 10 * SECOND, open: 5 * SECOND }
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct DefenceRule {
    #[serde(deserialize_with = "fields::share")]
    pub trigger_ratio: f64,
    #[serde(deserialize_with = "fields::count")]
    pub min_reads_per_second: u64,
    #[serde(with = "fields::step")]
    pub step: Millis,
    pub strict_id_pattern: Option<Pattern>,
    #[serde(with = "fields::some_null_ttl")]
    pub null_ttl: Option<Millis>,
    #[serde(deserialize_with = "fields::count")]
    pub caller_per_second: u64,
    #[serde(deserialize_with = "fields::some_level")]
    pub level: Option<u8>,
}

impl Default for DefenceRule {
    fn default() -> Self {
        Self {
            trigger_ratio: 0.5,
            min_reads_per_second: 100,
            step: 10 * SECOND,
            strict_id_pattern: None,
            null_ttl: None,
            caller_per_second: 10,
            level: None,
        }
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct HotRule {
    #[serde(deserialize_with = "fields::count")]
    pub reads_per_second: u64,
    #[serde(with = "fields::period")]
    pub early: Millis,
}

impl Default for HotRule {
    fn default() -> Self {
        Self { reads_per_second: 500, early: 10 * SECOND }
    }
}
