//! What a read is answered, by which rule, and what an entry can answer by itself.

use super::entry::{Content, Entry};
use super::token::Token;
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
    Bypass,
}

impl Status {
    /// As replies spell them, in the order of the variants.
    pub const NAMES: [&CStr; 11] = [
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
        c"BYPASS",
    ];

    pub fn name(self) -> &'static CStr {
        Self::NAMES[self as usize]
    }

    pub fn has_value(self) -> bool {
        matches!(self, Self::Hit | Self::Stale)
    }
}

/// What decided a read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Fresh,
    Stale,
    Marker,
    Suspect,
    CallerRate,
    Pattern,
    StrictPattern,
    Filter,
    Breaker,
    Backoff,
    Leased,
    LeaseEvicted,
    NoMemory,
    Budget,
    /// No feed vouches for what the key holds.
    Unvouched,
    /// Nothing stands in the way of a load.
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub rule: Rule,
    pub token: Option<Token>,
    /// `FOREVER` for a value that never expires.
    pub ms: Millis,
    /// How many the value or the marker has.
    pub tags: u16,
    /// The lease's length, where a token comes with a value and `ms` is about that. Otherwise zero.
    pub refresh_lease: u32,
}

impl Answer {
    #[inline]
    pub fn new(rule: Rule, ms: Millis) -> Self {
        Self { rule, token: None, ms, tags: 0, refresh_lease: 0 }
    }

    #[inline]
    pub fn status(&self) -> Status {
        match self.rule {
            Rule::Fresh => Status::Hit,
            Rule::Stale => Status::Stale,
            Rule::Marker => Status::Null,
            Rule::Suspect => Status::Challenge,
            Rule::Pattern => Status::Invalid,
            Rule::Filter => Status::Absent,
            Rule::Breaker | Rule::Backoff => Status::Failed,
            Rule::Leased | Rule::LeaseEvicted => Status::Busy,
            Rule::CallerRate | Rule::StrictPattern | Rule::NoMemory | Rule::Budget => {
                Status::Limited
            }
            Rule::Unvouched => Status::Bypass,
            Rule::Free => Status::Miss,
        }
    }
}

pub fn time_left(until: Millis, now: Millis) -> Millis {
    if until == FOREVER { FOREVER } else { until - now }
}

impl Entry {
    /// HIT, STALE or NULL, if there is something to serve.
    #[inline(always)]
    pub fn cached(&self, now: Millis, fresh_only: bool) -> Option<Answer> {
        let answer = match self.content {
            Content::Value { fresh_until, .. } if now < fresh_until => {
                Some(Answer::new(Rule::Fresh, time_left(fresh_until, now)))
            }
            Content::Value { fresh_until: since, .. } | Content::Outdated { since, .. }
                if !fresh_only =>
            {
                Some(Answer::new(Rule::Stale, now.saturating_sub(since)))
            }
            Content::Null { until } => Some(Answer::new(Rule::Marker, time_left(until, now))),
            _ => None,
        };
        Some(Answer { tags: self.tags.map_or(0, |tags| tags.count), ..answer? })
    }

    /// FAILED or BUSY, if the key itself rules out a new lease.
    pub fn obstacle(&self, now: Millis) -> Option<Answer> {
        if let Some(until) = self.backoff_until {
            return Some(Answer::new(Rule::Backoff, until - now));
        }
        self.held_until().map(|until| Answer::new(Rule::Leased, until - now))
    }

    /// Whether the reader who gets `cached` should also be asked to load the value again.
    #[inline(always)]
    pub fn wants_refresh(&self, cached: Answer, is_hot: impl FnOnce() -> bool) -> bool {
        let is_due = match self.content {
            _ if cached.rule == Rule::Stale => true,
            // While settling, an early refresh would expire at the same moment as what it replaced.
            Content::Value { early, .. } => {
                self.settle_until.is_none() && (cached.ms <= early || is_hot())
            }
            _ => false,
        };
        is_due
            && self.backoff_until.is_none()
            && self.lease.is_none_or(|lease| lease.held_until.is_none())
    }
}
