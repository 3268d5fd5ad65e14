//! The right to load one key.
//!
//! All leases between one fill or invalidation and the next share a generation. Dropping the
//! `Lease` retires the generation and so voids every token at once: lapsed tokens need no list.

use super::Millis;
use super::duration::SECOND;
use super::token::Token;

/// How long after lapsing a token may still fill.
pub const GRACE: Millis = 30 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub generation: u64,
    /// The latest holder, who holds it until `held_until`.
    pub holder: u64,
    pub granted_at: Millis,
    /// Zero once released, or once its lapse is folded into `late_until`.
    pub held_until: Millis,
    /// Lapsed tokens may fill until then.
    pub late_until: Millis,
    /// The last holder to give up, whose token does not share in that grace.
    pub released: u64,
}

impl Lease {
    pub fn after(previous: Option<Self>, token: Token, now: Millis, length: Millis) -> Self {
        Self {
            generation: token.generation,
            holder: token.holder,
            granted_at: now,
            held_until: now + length,
            late_until: previous.map_or(0, |lease| lease.late_until),
            released: previous.map_or(0, |lease| lease.released),
        }
    }

    pub fn has_just_lapsed(&self, now: Millis) -> bool {
        (1..=now).contains(&self.held_until)
    }

    /// What is left of it at `now`. The methods below assume that this has been applied.
    pub fn at(mut self, now: Millis) -> Option<Self> {
        if self.has_just_lapsed(now) {
            self.late_until = self.ends_at();
            self.held_until = 0;
        }
        if self.late_until <= now {
            self.late_until = 0;
        }
        (self.ends_at() > 0).then_some(self)
    }

    /// When no token of this generation can fill any more.
    pub fn ends_at(&self) -> Millis {
        match self.held_until {
            0 => self.late_until,
            held_until => self.late_until.max(held_until + GRACE),
        }
    }

    pub fn is_held_by(&self, token: Token) -> bool {
        self.held_until > 0 && token == Token { generation: self.generation, holder: self.holder }
    }

    pub fn lets_fill(&self, token: Token) -> bool {
        let is_late = token.generation == self.generation && token.holder != self.released;
        self.is_held_by(token) || (is_late && self.late_until > 0)
    }

    pub fn release(self) -> Option<Self> {
        (self.late_until > 0).then_some(Self { held_until: 0, released: self.holder, ..self })
    }
}
