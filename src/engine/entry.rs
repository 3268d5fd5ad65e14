//! What one cache key holds, less the value's bytes, and how writes change it.
//!
//! Every time is absolute, so a replica or a dump needs no clock. Call `at` first: it drops what
//! has run out, and the other methods then treat whatever is present as being in force. An absent
//! key is the default entry, and a plain string is `Entry::plain`.

use super::lease::Lease;
use super::token::Token;
use super::{FOREVER, Millis};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Content {
    #[default]
    Nothing,
    /// Fresh, with early refresh for the last `early` of that, then stale until `until`.
    Value {
        fresh_until: Millis,
        until: Millis,
        early: Millis,
    },
    Null {
        until: Millis,
    },
}

impl Content {
    pub fn until(self) -> Millis {
        match self {
            Self::Nothing => 0,
            Self::Value { until, .. } | Self::Null { until } => until,
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Value { .. })
    }

    fn ending_by(self, end: Millis) -> Self {
        match self {
            Self::Nothing => self,
            Self::Value { fresh_until, until, early } => {
                Self::Value { fresh_until: fresh_until.min(end), until: until.min(end), early }
            }
            Self::Null { until } => Self::Null { until: until.min(end) },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub content: Content,
    pub lease: Option<Lease>,
    /// No lease is granted before then. Zero for none.
    pub backoff_until: Millis,
    /// Whatever is filled expires by then. Zero for none.
    pub settle_until: Millis,
}

impl Entry {
    pub fn plain(until: Millis) -> Self {
        Self { content: Content::Value { fresh_until: until, until, early: 0 }, ..Self::default() }
    }

    /// Whether a string with a TTL says all that this does.
    pub fn is_plain(&self) -> bool {
        *self == Self::plain(self.content.until())
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What is left at `now`. The key's own expiry, which EXPIRE can change, may only shorten it.
    #[inline]
    pub fn at(mut self, now: Millis, key_expiry: Millis) -> Self {
        self.content = self.content.ending_by(key_expiry);
        if self.content.until() <= now {
            self.content = Content::Nothing;
        }
        if self.backoff_until <= now {
            self.backoff_until = 0;
        }
        if (1..=now).contains(&self.settle_until) {
            // Its holders may have read a lagging replica, and nothing would now cut their fill short.
            self.lease = None;
            self.settle_until = 0;
        }
        self.lease = self.lease.and_then(|lease| lease.at(now));
        self
    }

    /// When the key may go.
    pub fn expiry(&self) -> Millis {
        let lease = self.lease.map_or(0, |lease| lease.ends_at());
        self.content.until().max(lease).max(self.backoff_until).max(self.settle_until).min(FOREVER)
    }

    /// When the present holder's lease ends, if there is one.
    pub fn held_until(&self) -> Option<Millis> {
        let held_until = self.lease.map(|lease| lease.held_until).filter(|until| *until > 0)?;
        Some(if self.settle_until > 0 { held_until.min(self.settle_until) } else { held_until })
    }

    pub fn lets_fill(&self, token: Token) -> bool {
        self.lease.is_some_and(|lease| lease.lets_fill(token))
    }

    /// Stores a value or a marker, and voids every token.
    pub fn fill(&mut self, content: Content) {
        let settle_until = self.settle_until;
        let content = if settle_until > 0 { content.ending_by(settle_until) } else { content };
        *self = Self { content, settle_until, ..Self::default() };
    }

    /// Returns whether the key held anything. `soft` and `settle` are lengths, zero for none.
    pub fn invalidate(&mut self, now: Millis, soft: Millis, settle: Millis) -> bool {
        let held_anything = !Self { settle_until: 0, ..*self }.is_empty();
        let content = match self.content {
            Content::Value { fresh_until, until, .. } if soft > 0 => Content::Value {
                fresh_until: fresh_until.min(now),
                until: until.min(now + soft),
                early: 0,
            },
            _ => Content::Nothing,
        };
        let settle_until = self.settle_until.max(if settle > 0 { now + settle } else { 0 });
        *self = Self { content, settle_until, ..Self::default() };
        held_anything
    }

    /// Ends the holder's lease, and pauses loading for `backoff`. False for any other token.
    pub fn release(&mut self, token: Token, now: Millis, backoff: Millis) -> bool {
        let Some(lease) = self.lease.filter(|lease| lease.is_held_by(token)) else { return false };
        self.lease = lease.release();
        self.backoff_until = if backoff > 0 { now + backoff } else { 0 };
        true
    }

    pub fn renew(&mut self, token: Token, until: Millis) -> bool {
        let held = self.lease.as_mut().filter(|lease| lease.is_held_by(token));
        held.map(|lease| lease.held_until = until).is_some()
    }

    /// Moves the end of the content, as EXPIRE would. Only a value that had a stale window gets one.
    pub fn expire_at(&mut self, end: Millis) {
        match &mut self.content {
            Content::Nothing => {}
            Content::Null { until } => *until = end,
            Content::Value { fresh_until, until, .. } => {
                *fresh_until = if fresh_until == until { end } else { end.min(*fresh_until) };
                *until = end;
            }
        }
    }
}
