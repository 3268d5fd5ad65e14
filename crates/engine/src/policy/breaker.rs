//! Stops all loads under a policy while its database is failing. Times are on the steady clock.

use super::BreakerRule;
use crate::Millis;
use crate::token::Token;
use crate::window::Window;
use std::collections::VecDeque;
use xxhash_rust::xxh3::xxh3_64;

/// The reports of so many failed batches can arrive mixed, and each still counts once.
const BATCHES: usize = 64;

#[derive(Default)]
pub struct Failures {
    window: Window,
    /// Hashes of their names, newest last.
    batches: VecDeque<u64>,
}

pub enum Breaker {
    Closed(Box<Failures>),
    Open {
        until: Millis,
    },
    /// One lease is out, to see whether the database is back.
    Trial {
        token: Token,
        until: Millis,
    },
}

impl Default for Breaker {
    fn default() -> Self {
        Self::Closed(Box::default())
    }
}

impl Breaker {
    /// How long until a lease may be granted, if not now.
    pub fn pause(&self, now: Millis) -> Option<Millis> {
        match self {
            Self::Open { until } | Self::Trial { until, .. } if now < *until => Some(until - now),
            _ => None,
        }
    }

    pub fn is_trying(&self) -> bool {
        matches!(self, Self::Trial { .. })
    }

    fn is_trial(&self, token: Token) -> bool {
        matches!(self, Self::Trial { token: trial, .. } if *trial == token)
    }

    pub fn granted(&mut self, token: Token, until: Millis) {
        if !matches!(self, Self::Closed(_)) {
            *self = Self::Trial { token, until };
        }
    }

    /// A lease was renewed, or released without a verdict.
    pub fn lease_now_ends(&mut self, token: Token, until: Millis) {
        if self.is_trial(token) {
            *self = Self::Trial { token, until };
        }
    }

    /// The database answered. That counts even if an invalidation then refused the fill. Returns
    /// whether this closed the breaker.
    pub fn loaded(&mut self, token: Token) -> bool {
        // Once a trial is due, a slow earlier trial is as good a sign as the latest.
        let closes =
            matches!(self, Self::Trial { token: trial, .. } if trial.series == token.series);
        if closes {
            *self = Self::default();
        }
        closes
    }

    /// Returns whether this opened a breaker that was closed.
    pub fn failed(
        &mut self,
        token: Token,
        batch: Option<&[u8]>,
        rule: &BreakerRule,
        now: Millis,
    ) -> bool {
        let trips = match self {
            Self::Closed(failures) => failures.reach_limit(batch, rule, now),
            _ => false,
        };
        if trips || self.is_trial(token) {
            *self = Self::Open { until: now + rule.open };
        }
        trips
    }
}

impl Failures {
    fn reach_limit(&mut self, batch: Option<&[u8]>, rule: &BreakerRule, now: Millis) -> bool {
        if let Some(batch) = batch.map(xxh3_64) {
            if self.batches.contains(&batch) {
                return false;
            }
            if self.batches.len() == BATCHES {
                self.batches.pop_front();
            }
            self.batches.push_back(batch);
        }
        self.window.take(now, rule.failures, rule.window, 1).remaining == 0
    }
}
