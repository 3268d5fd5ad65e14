//! What a read asks and is answered, and what an entry can answer by itself.

use super::entry::{Content, Entry};
use super::token::{Passage, Token};
use super::{FOREVER, Millis};
use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Hit,
    Stale,
    Null,
    Miss,
    Busy,
    Failed,
    Absent,
    Invalid,
    Limited,
    Challenge,
}

impl Status {
    /// As replies spell them, in the order of the variants.
    pub const NAMES: [&CStr; 10] = [
        c"HIT",
        c"STALE",
        c"NULL",
        c"MISS",
        c"BUSY",
        c"FAILED",
        c"ABSENT",
        c"INVALID",
        c"LIMITED",
        c"CHALLENGE",
    ];

    pub fn name(self) -> &'static CStr {
        Self::NAMES[self as usize]
    }

    pub fn has_value(self) -> bool {
        matches!(self, Self::Hit | Self::Stale)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub status: Status,
    pub token: Option<Token>,
    /// `FOREVER` for a value that never expires.
    pub ms: Millis,
}

impl Answer {
    pub fn new(status: Status, ms: Millis) -> Self {
        Self { status, token: None, ms }
    }
}

/// The part of a read that a waiter repeats.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub fresh_only: bool,
    pub lease: Option<Millis>,
    pub passage: Passage,
    /// The caller's fingerprint, under a policy with a defence.
    pub caller: Option<u64>,
}

fn time_left(until: Millis, now: Millis) -> Millis {
    if until == FOREVER { FOREVER } else { until - now }
}

impl Entry {
    /// HIT, STALE or NULL, if there is something to serve.
    #[inline]
    pub fn cached(&self, now: Millis, fresh_only: bool) -> Option<Answer> {
        match self.content {
            Content::Value { fresh_until, .. } if now < fresh_until => {
                Some(Answer::new(Status::Hit, time_left(fresh_until, now)))
            }
            Content::Value { fresh_until, .. } if !fresh_only => {
                Some(Answer::new(Status::Stale, now - fresh_until))
            }
            Content::Null { until } => Some(Answer::new(Status::Null, time_left(until, now))),
            _ => None,
        }
    }

    /// FAILED or BUSY, if the key itself rules out a new lease.
    pub fn obstacle(&self, now: Millis) -> Option<Answer> {
        if self.backoff_until > 0 {
            return Some(Answer::new(Status::Failed, self.backoff_until - now));
        }
        self.held_until().map(|until| Answer::new(Status::Busy, until - now))
    }

    /// The answer of a read that may not write.
    pub fn peek(&self, now: Millis) -> Answer {
        let answer = self.cached(now, false).or_else(|| self.obstacle(now));
        answer.unwrap_or(Answer::new(Status::Miss, 0))
    }

    /// Whether the reader who gets `cached` should also be asked to load the value again.
    #[inline]
    pub fn wants_refresh(
        &self,
        cached: Answer,
        now: Millis,
        is_hot: impl FnOnce() -> bool,
    ) -> bool {
        let Content::Value { early, .. } = self.content else { return false };
        // While settling, an early refresh would expire at the same moment as what it replaced.
        let is_due = cached.status == Status::Stale
            || (self.settle_until == 0 && (cached.ms <= early || is_hot()));
        is_due && self.obstacle(now).is_none()
    }
}
