//! Reads one node's counters and hot keys.

use super::link::Link;
use super::stats::{Stats, StatsReader, counter_names};
use crate::target::Target;
use anyhow::Result;
use redis::pipe;
use std::time::Instant;

pub const HOT_KEYS: usize = 20;

pub struct Reading {
    pub asked_at: Instant,
    pub answered_at: Instant,
    pub stats: Stats,
    pub hot_keys: Vec<(Vec<u8>, u64)>,
}

impl Reading {
    /// A slow answer may have been counted at either end of its wait. The longer span makes no spike.
    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        let span = (self.asked_at - earlier.asked_at).max(self.answered_at - earlier.answered_at);
        span.as_secs_f64().max(1e-3)
    }

    /// False after a restart or GUARD.RESETSTAT.
    pub fn counts_on_from(&self, earlier: &Self) -> bool {
        counter_names().all(|name| self.stats.total.get(name) >= earlier.stats.total.get(name))
    }
}

pub struct Probe {
    link: Link,
    stats: StatsReader,
}

impl Probe {
    pub fn new(target: Target) -> Self {
        Self { link: Link::new(target), stats: StatsReader::default() }
    }

    pub fn read(&mut self) -> Result<Reading> {
        let asked_at = Instant::now();
        let (json, hot_keys): (Vec<u8>, _) = self.link.ask(|connection| {
            let mut questions = pipe();
            questions.cmd("GUARD.STATS").cmd("GUARD.HOTKEYS").arg(HOT_KEYS).ignore_errors();
            // One by one, so that a refusal is reported in the server's own words.
            let (stats, hot_keys): (redis::Value, redis::Value) = questions.query(connection)?;
            let json = redis::from_redis_value(stats.extract_error()?)?;
            Ok((json, redis::from_redis_value(hot_keys.extract_error()?)?))
        })?;
        let answered_at = Instant::now();
        Ok(Reading { asked_at, answered_at, stats: self.stats.parse(&json)?, hot_keys })
    }
}
