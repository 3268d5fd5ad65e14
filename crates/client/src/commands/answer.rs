//! The server's reply to a read.

use super::lease::Lease;
use crate::outcome::{Outcome, Refusal};
use bytes::Bytes;
use redis::{FromRedisValue, ParsingError, Value};
use std::time::Duration;

pub(crate) enum Answer {
    /// Nothing to wait for. A lease beside it asks for a refresh.
    Ready {
        outcome: Outcome,
        time_left: Duration,
        is_tagged: bool,
        refresh: Option<Lease>,
    },
    Miss(Lease),
    Busy,
    /// To be read again after a barrier on this key.
    Unconfirmed(String),
    /// Nothing to serve, and Redis cannot grant a lease.
    Unguarded,
    /// What Redis holds must not be served: load, and keep nothing.
    Bypassed,
}

impl Answer {
    pub const ABSENT: Self = Self::Ready {
        outcome: Outcome::Absent,
        time_left: Duration::ZERO,
        is_tagged: false,
        refresh: None,
    };
}

/// `[status, value, token, ms, tags, lease, barrier]`, of which the last three may be left out. Further elements
/// are a newer server's. With BRIEF, most hits are the bare value.
pub(crate) struct Reply {
    status: String,
    value: Option<Bytes>,
    token: Option<Bytes>,
    time: Duration,
    is_tagged: bool,
    /// Of the lease that the token holds.
    lease: Duration,
    pub barrier: Option<String>,
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: Value) -> Result<Self, ParsingError> {
        let mut items = match reply {
            Value::Array(items) => items,
            Value::BulkString(value) => {
                let (status, value) = ("HIT".to_owned(), Some(value.into()));
                return Ok(Self {
                    status,
                    value,
                    token: None,
                    time: Duration::ZERO,
                    is_tagged: false,
                    lease: Duration::ZERO,
                    barrier: None,
                });
            }
            _ => return Err("a read's reply is neither an array nor a value".into()),
        };
        let is_tagged = matches!(items.get(4), Some(Value::Int(1..)));
        let lease = items.get(5).map(u64::from_redis_value_ref).transpose()?;
        let barrier = items.get(6).map(String::from_redis_value_ref).transpose()?;
        items.truncate(4);
        let (status, value, token, ms): (_, _, _, i64) =
            redis::from_redis_value(Value::Array(items))?;
        let time = u64::try_from(ms).map_or(Duration::MAX, Duration::from_millis);
        Ok(Self {
            status,
            value,
            token,
            time,
            is_tagged,
            lease: lease.map_or(time, Duration::from_millis),
            barrier,
        })
    }
}

impl Reply {
    /// Nothing is cached, and the server wants the filter's answer.
    pub fn is_unchecked(&self) -> bool {
        self.status == "UNCHECKED"
    }

    pub fn has_value(&self) -> bool {
        self.value.is_some()
    }

    pub fn needs_barrier(&self) -> bool {
        self.status == "UNCONFIRMED"
    }

    pub fn says_no_row(&self) -> bool {
        matches!(&*self.status, "NULL" | "ABSENT")
    }

    /// `is_by_mark` comes with a GATE, since the key's node cannot know it.
    pub fn is_absent_by_mark(&self, is_by_mark: bool) -> bool {
        self.status == "ABSENT" && (is_by_mark || !self.time.is_zero())
    }

    pub fn into_answer(self, hold: impl FnOnce(Bytes, Duration) -> Lease) -> Answer {
        let (lease, time) = (self.token.map(|token| hold(token, self.lease)), self.time);
        let outcome = match (self.status.as_str(), self.value) {
            ("HIT", Some(value)) => Outcome::Hit(value),
            // Also a newer server's statuses: a value is ours to serve, a token obliges us to load.
            (_, Some(value)) => Outcome::Stale(value),
            ("NULL", _) => Outcome::Null,
            ("ABSENT", _) => Outcome::Absent,
            ("INVALID", _) => Outcome::Invalid,
            ("FAILED", _) => Outcome::Refused(Refusal::Failed { retry_after: time }),
            ("LIMITED", _) => Outcome::Refused(Refusal::Limited { retry_after: time }),
            ("CHALLENGE", _) => Outcome::Refused(Refusal::Challenge),
            ("BYPASS", _) => return Answer::Bypassed,
            _ => return lease.map_or(Answer::Busy, Answer::Miss),
        };
        Answer::Ready { outcome, time_left: time, is_tagged: self.is_tagged, refresh: lease }
    }
}
