//! The right to load one key.
//!
//! All leases between one fill or invalidation and the next form a series. Dropping the `Lease`
//! ends the series and so voids every token at once: lapsed tokens need no list.

use super::Millis;
use super::duration::SECOND;
use super::token::Token;

/// How long after lapsing a token may still fill.
pub const GRACE: Millis = 30 * SECOND;
/// A lease that begins further ahead than this dates from before the clock was set back.
pub const CLOCK_SKEW: Millis = SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub series: u64,
    /// The latest holder.
    pub holder: u64,
    pub granted_at: Millis,
    /// `None` once released, or once its lapse is folded into `late_until`.
    pub held_until: Option<Millis>,
    /// Lapsed tokens may fill until then.
    pub late_until: Option<Millis>,
    /// The last holder to give up, whose token does not share in that grace.
    pub released: Option<u64>,
}

impl Lease {
    #[inline]
    pub fn after(previous: Option<Self>, token: Token, now: Millis, length: Millis) -> Self {
        Self {
            series: token.series,
            holder: token.holder,
            granted_at: now,
            held_until: Some(now + length),
            late_until: previous.and_then(|lease| lease.late_until),
            released: previous.and_then(|lease| lease.released),
        }
    }

    /// After a step back too, or a dead loader would hold its key for as long as the step.
    #[inline]
    pub fn has_just_lapsed(&self, now: Millis) -> bool {
        self.held_until.is_some_and(|end| end <= now || now + CLOCK_SKEW < self.granted_at)
    }

    /// What is left of it at `now`. The methods below assume that this has been applied.
    #[inline]
    pub fn at(mut self, now: Millis) -> Option<Self> {
        if self.has_just_lapsed(now) {
            self.late_until = self.ends_at();
            self.held_until = None;
        }
        self.late_until = self.late_until.filter(|end| now < *end);
        self.ends_at().map(|_| self)
    }

    /// When no token of this series can fill any more.
    #[inline]
    pub fn ends_at(&self) -> Option<Millis> {
        self.late_until.max(self.held_until.map(|end| end + GRACE))
    }

    #[inline]
    pub fn is_held_by(&self, token: Token) -> bool {
        self.held_until.is_some() && token == self.token()
    }

    /// The latest holder's.
    #[inline]
    pub fn token(&self) -> Token {
        Token { series: self.series, holder: self.holder }
    }

    pub fn lets_fill(&self, token: Token) -> bool {
        let is_late = token.series == self.series && Some(token.holder) != self.released;
        self.is_held_by(token) || (is_late && self.late_until.is_some())
    }

    /// Returns the time left that it gets. A loader that hangs is renewed for ever by its client, so
    /// renewals end `limit` after the grant, unless one lease of this `length` is longer than that.
    pub fn renew(&mut self, now: Millis, length: Millis, limit: Millis) -> Millis {
        let latest = (self.granted_at + limit.max(length)).max(self.held_until.unwrap_or(0));
        let end = latest.min(now + length);
        self.held_until = Some(end);
        end.saturating_sub(now)
    }

    pub fn release(self) -> Option<Self> {
        self.late_until.map(|_| Self { held_until: None, released: Some(self.holder), ..self })
    }
}
