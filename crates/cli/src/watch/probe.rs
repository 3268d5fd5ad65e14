//! Reads one node's counters and hot keys.

use super::stats::{Stats, StatsReader, counter_names};
use crate::nodes::{Info, Reconnecting, accepted, condition};
use crate::target::Target;
use crate::text::one_line;
use anyhow::Result;
use redis::{Value, cmd};
use std::time::Instant;

pub const HOT_KEYS: usize = 20;

pub struct Reading {
    pub asked_at: Instant,
    pub answered_at: Instant,
    pub stats: Stats,
    pub hot_keys: Vec<(Vec<u8>, u64)>,
    /// Or why it was refused.
    pub info: Result<Info, String>,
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
    connection: Reconnecting,
    stats: StatsReader,
}

impl Probe {
    pub fn new(target: Target) -> Self {
        Self { connection: Reconnecting::new(target), stats: StatsReader::default() }
    }

    pub fn read(&mut self) -> Result<Reading> {
        let asked_at = Instant::now();
        let mut replies = self
            .connection
            .exchange(&[
                &cmd("GUARD.STATS"),
                cmd("GUARD.HOTKEYS").arg(HOT_KEYS),
                cmd("INFO").arg(&condition::SECTIONS),
            ])?
            .into_iter();
        let answered_at = Instant::now();
        let json: Vec<u8> = self.connection.accepted(replies.next().unwrap_or(Value::Nil))?;
        let hot_keys = self.connection.accepted(replies.next().unwrap_or(Value::Nil))?;
        let info = accepted::<String>(replies.next().unwrap_or(Value::Nil));
        let info = info.map(|text| Info::parse(&text)).map_err(|error| one_line(&error));
        Ok(Reading { asked_at, answered_at, stats: self.stats.parse(&json)?, hot_keys, info })
    }
}
