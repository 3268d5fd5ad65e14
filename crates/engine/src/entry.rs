//! What one cache key holds, less the value's bytes, and how writes change it.
//!
//! Every time is absolute, so a replica or a dump needs no clock. Call `at` first: it drops what
//! has run out, and the other methods then treat whatever is present as being in force. An absent
//! key is the default entry, and a plain string is `Entry::plain`.

use super::lease::Lease;
use super::tags::Tags;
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
    /// Softly invalidated, and so stale whatever the clock says.
    Outdated {
        since: Millis,
        until: Millis,
    },
    Null {
        until: Millis,
    },
}

impl Content {
    #[inline]
    pub fn until(self) -> Option<Millis> {
        match self {
            Self::Nothing => None,
            Self::Value { until, .. } | Self::Outdated { until, .. } | Self::Null { until } => {
                Some(until)
            }
        }
    }

    #[inline]
    pub fn is_value(self) -> bool {
        matches!(self, Self::Value { .. } | Self::Outdated { .. })
    }

    #[inline]
    fn ending_by(self, end: Millis) -> Self {
        match self {
            Self::Nothing => self,
            Self::Value { fresh_until, until, early } => {
                Self::Value { fresh_until: fresh_until.min(end), until: until.min(end), early }
            }
            Self::Outdated { since, until } => {
                Self::Outdated { since: since.min(end), until: until.min(end) }
            }
            Self::Null { until } => Self::Null { until: until.min(end) },
        }
    }

    /// What a soft invalidation `at` that time leaves until `end`: a value, and never a marker.
    pub fn outdated(self, at: Millis, end: Millis) -> Self {
        match self {
            Self::Value { fresh_until: since, until, .. } | Self::Outdated { since, until } => {
                Self::Outdated { since: since.min(at), until }.ending_by(end)
            }
            Self::Nothing | Self::Null { .. } => Self::Nothing,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub content: Content,
    /// Only while there is content.
    pub tags: Option<Tags>,
    pub lease: Option<Lease>,
    /// No lease is granted before then.
    pub backoff_until: Option<Millis>,
    /// Whatever is filled expires by then.
    pub settle_until: Option<Millis>,
}

impl Entry {
    #[inline]
    pub fn plain(until: Millis) -> Self {
        Self { content: Content::Value { fresh_until: until, until, early: 0 }, ..Self::default() }
    }

    /// Whether a string with a TTL says all that this does.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.content.until().is_some_and(|until| *self == Self::plain(until))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What is left at `now`. The key's own expiry, which EXPIRE can change, may only shorten it.
    #[inline(always)]
    pub fn at(mut self, now: Millis, key_expiry: Millis) -> Self {
        self.content = self.content.ending_by(key_expiry);
        if self.content.until().is_some_and(|end| end <= now) {
            self.set_content(Content::Nothing);
        }
        self.backoff_until = self.backoff_until.filter(|end| now < *end);
        if self.settle_until.take_if(|end| *end <= now).is_some() {
            // Its holders may have read a lagging replica, and nothing would now cut their fill short.
            self.lease = None;
        }
        self.lease = self.lease.and_then(|lease| lease.at(now));
        self
    }

    #[inline(always)]
    pub fn set_content(&mut self, content: Content) {
        self.content = content;
        self.tags = self.tags.filter(|_| content != Content::Nothing);
    }

    /// When the key may go.
    #[inline]
    pub fn expiry(&self) -> Millis {
        let lease = self.lease.and_then(|lease| lease.ends_at());
        let last = self.content.until().max(lease).max(self.backoff_until).max(self.settle_until);
        last.unwrap_or(0).min(FOREVER)
    }

    /// When the present holder's lease ends, if there is one.
    #[inline]
    pub fn held_until(&self) -> Option<Millis> {
        let held_until = self.lease?.held_until?;
        Some(self.settle_until.map_or(held_until, |end| end.min(held_until)))
    }

    #[inline]
    pub fn is_held_by(&self, token: Token) -> bool {
        self.lease.is_some_and(|lease| lease.is_held_by(token))
    }

    pub fn lets_fill(&self, token: Token) -> bool {
        self.lease.is_some_and(|lease| lease.lets_fill(token))
    }

    /// Stores a value or a marker, and voids every token.
    #[inline]
    pub fn fill(&mut self, content: Content, tags: Option<Tags>) {
        let settle_until = self.settle_until;
        let content = settle_until.map_or(content, |end| content.ending_by(end));
        *self = Self { content, tags, settle_until, ..Self::default() };
    }

    /// Returns whether the key held anything. `soft` and `settle` are lengths, zero for none.
    pub fn invalidate(&mut self, now: Millis, soft: Millis, settle: Millis) -> bool {
        let held_anything = !Self { settle_until: None, ..*self }.is_empty();
        let content =
            if soft > 0 { self.content.outdated(now, now + soft) } else { Content::Nothing };
        let settle_until = self.settle_until.max((settle > 0).then_some(now + settle));
        *self = Self { tags: self.tags, settle_until, ..Self::default() };
        self.set_content(content);
        held_anything
    }

    /// Ends the holder's lease, and pauses loading for `backoff`.
    pub fn release(&mut self, now: Millis, backoff: Millis) {
        self.lease = self.lease.and_then(Lease::release);
        self.backoff_until = (backoff > 0).then_some(now + backoff);
    }

    /// Returns the time left that the lease gets.
    pub fn renew(&mut self, now: Millis, length: Millis, limit: Millis) -> Millis {
        self.lease.as_mut().map_or(0, |lease| lease.renew(now, length, limit))
    }

    /// Moves the end of the content, as EXPIRE would. Only a value that had a stale window gets one.
    pub fn expire_at(&mut self, end: Millis) {
        // In a settle window, nothing is given a life beyond it.
        let latest = self.settle_until.and(self.settle_until.max(self.content.until()));
        let end = latest.map_or(end, |latest| latest.min(end));
        match &mut self.content {
            Content::Nothing => {}
            Content::Null { until } => *until = end,
            Content::Outdated { since, until } => (*since, *until) = (end.min(*since), end),
            Content::Value { fresh_until, until, .. } => {
                *fresh_until = if fresh_until == until { end } else { end.min(*fresh_until) };
                *until = end;
            }
        }
    }
}
