//! Stops all loads under a policy while its database is failing.

use super::Millis;
use super::policy::BreakerRule;
use super::token::Token;
use super::window::Window;

pub enum Breaker {
    Closed(Box<Window>),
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

    /// The database answered. That counts even if an invalidation then refused the fill.
    pub fn loaded(&mut self, token: Token) {
        // Once a trial is due, a slow earlier trial is as good a sign as the latest.
        let is_same_key = |trial: &Token| trial.generation == token.generation;
        if matches!(self, Self::Trial { token: trial, .. } if is_same_key(trial)) {
            *self = Self::default();
        }
    }

    pub fn failed(&mut self, token: Token, rule: &BreakerRule, now: Millis) {
        let opens = match self {
            Self::Closed(reports) => {
                reports.take(now, rule.failures, rule.window, 1).remaining == 0
            }
            _ => self.is_trial(token),
        };
        if opens {
            *self = Self::Open { until: now + rule.open };
        }
    }
}
