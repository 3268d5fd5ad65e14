//! The reply of GUARD.BFINFO.

use crate::nodes::{self, Fields};
use anyhow::{Context, Result};
use guard_engine::filter::{NEARLY_FULL, Recipe, State};
use redis::{FromRedisValue, Value, from_redis_value};
use std::time::Duration;

pub const LEAST_DEFAULT_CAPACITY: u64 = Recipe::DEFAULT.capacity;
pub const DEFAULT_ERROR_RATE: f64 = Recipe::DEFAULT.error_rate;

const STATES: [State; 6] = [
    State::Gating,
    State::Inherited,
    State::Replica,
    State::Lapsed,
    State::Suspended,
    State::Uncommitted,
];

/// Why a filter lets every id through. Each has a remedy of its own. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Open {
    /// Suspended, and it may lack adds: a client has dropped writes, or it was inherited since.
    WritesLost,
    Suspended,
    /// It may have lost adds in a restart, a failover, a restore or a move.
    Inherited,
    /// The same, but it has a follower, whose next mark turns it on.
    AwaitingMark,
    /// Its marks have stopped.
    FeedStopped,
    /// Its commit's TRUST has ended.
    TrustEnded,
    Uncommitted,
    /// No fault: its primary's copy is the one that gates.
    OnReplica,
}

#[derive(Clone)]
pub struct FilterInfo {
    pub state: State,
    pub gating: bool,
    pub building: bool,
    pub saturated: bool,
    pub inherited: bool,
    pub is_compact: bool,
    pub items: u64,
    pub capacity: u64,
    pub bytes: u64,
    pub error_rate: f64,
    pub estimated_error_rate: f64,
    pub fill_ratio: f64,
    /// None for a filter with no mark.
    pub mark_age_ms: Option<u64>,
    pub mark_time: Option<u64>,
    pub generation: u64,
    /// Until a build can be sure of every add.
    pub promotion_wait: Duration,
}

impl FilterInfo {
    pub fn parse(reply: Value) -> Result<Self> {
        let fields = from_redis_value(reply)?;
        let state: String = field(&fields, "state")?;
        let known = STATES.into_iter().find(|known| known.name() == state);
        Ok(Self {
            state: known.with_context(|| format!("GUARD.BFINFO gave the unknown state {state}"))?,
            gating: field(&fields, "gating")?,
            building: field(&fields, "building")?,
            saturated: field(&fields, "saturated")?,
            inherited: field(&fields, "inherited")?,
            is_compact: field::<String>(&fields, "layout")?.eq_ignore_ascii_case("compact"),
            items: field(&fields, "items")?,
            capacity: field(&fields, "capacity")?,
            bytes: field(&fields, "bytes")?,
            error_rate: field(&fields, "error_rate")?,
            estimated_error_rate: field(&fields, "estimated_error_rate")?,
            fill_ratio: field(&fields, "fill_ratio")?,
            mark_age_ms: field::<i64>(&fields, "mark_age")?.try_into().ok(),
            mark_time: field::<i64>(&fields, "mark_time")?.try_into().ok(),
            generation: field(&fields, "generation")?,
            promotion_wait: Duration::from_millis(field(&fields, "promotion_wait")?),
        })
    }

    /// None while it gates.
    pub fn why_open(&self) -> Option<Open> {
        let is_marked = self.mark_age_ms.is_some();
        Some(match self.state {
            State::Gating => return None,
            State::Inherited => Open::Inherited,
            State::Replica => Open::OnReplica,
            State::Lapsed if is_marked && self.inherited => Open::AwaitingMark,
            State::Lapsed if is_marked => Open::FeedStopped,
            State::Lapsed => Open::TrustEnded,
            State::Suspended if self.inherited && !is_marked => Open::WritesLost,
            State::Suspended => Open::Suspended,
            State::Uncommitted => Open::Uncommitted,
        })
    }

    pub fn is_nearly_full(&self) -> bool {
        self.fill_ratio > NEARLY_FULL
    }
}

fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Result<T> {
    nodes::field(fields, name).with_context(|| format!("GUARD.BFINFO gave no usable {name}"))
}
