//! Fills, invalidation and expiry.

use super::{Cache, LogLine};
use crate::counters::Event;
use crate::entry::{Content, Entry};
use crate::keyspace::{Access, Keyspace, Kind};
use crate::tags::{HASH_BYTES, Tags};
use crate::token::{GateResult, Token, could_be_a_lock};
use crate::ttl::{Jitter, Lifetime};
use crate::{Error, Millis, quoted};

/// What a loader found. `A` is an argument.
pub enum Finding<A> {
    Value(A, Lifetime),
    Nothing { ttl: Option<Millis>, deleted: bool },
}

pub struct Fill<A> {
    pub finding: Finding<A>,
    pub token: Option<A>,
    /// Checkpoints, in place of a token.
    pub since: Option<A>,
    /// Empty for no tags.
    pub tag_hashes: Vec<u8>,
}

/// Both are lengths, and zero is as good as none.
#[derive(Clone, Copy)]
pub struct Invalidation {
    pub soft: Millis,
    pub settle: Millis,
}

impl Cache {
    pub fn checkpoint(&mut self) -> Token {
        self.recent_writes.checkpoint(self.epoch)
    }

    /// False if the token or the checkpoint no longer holds, or the key is a lock.
    pub fn fill<K: Keyspace>(&mut self, keys: &mut K, fill: &Fill<&K::Arg>) -> Result<bool, Error> {
        let now = self.clock.wall();
        let kind = keys.open(Access::Write);
        let is_overtaken = fill.since.is_some_and(|checkpoints| {
            !self.recent_writes.is_unwritten_since(keys.name(), checkpoints.as_ref(), self.epoch)
        });
        if is_overtaken || self.is_lock(keys, kind) {
            self.policies.of(keys.name()).counters.count(Event::FillRefused);
            return Ok(false);
        }
        if fill.token.is_none() {
            self.recent_writes.record(keys.name());
        }
        // The follower may already have applied a later insert, whose row this marker would hide.
        if matches!(fill.finding, Finding::Nothing { deleted: true, .. })
            && fill.token.is_none()
            && kind != Kind::Other
            && self.feeds.cover(keys.database(), keys.name()).is_some()
        {
            return self.invalidate(keys, Invalidation { soft: 0, settle: 0 }).map(|_| true);
        }
        // Whatever else the key holds is overwritten, as by SET, and holds no lease.
        let mut entry = match kind {
            Kind::Entry => self.entry(keys, Kind::Entry)?,
            _ => Entry::default(),
        };
        self.evicted_leases.remove(keys.name());
        let token = fill.token.and_then(|text| Token::parse(text.as_ref()));
        let state = self.policies.of(keys.name());
        let (mut content, value) = match fill.finding {
            Finding::Value(value, lifetime) => {
                (state.value_content(lifetime, now, &mut self.rng), Some(value))
            }
            Finding::Nothing { ttl, deleted } => (state.null_content(ttl, deleted, now), None),
        };
        // A value that may get hot needs room for a lease.
        let may_be_string = state.policy.hot.is_none()
            && !value.is_some_and(|value| could_be_a_lock(keys.name(), value.as_ref()));
        let mut tags = None;
        if !fill.tag_hashes.is_empty() {
            let (standing, stamp) = self.judge_fill(token, &fill.tag_hashes);
            content = content.judged(standing, now);
            tags = Some(Tags { stamp, count: (fill.tag_hashes.len() / HASH_BYTES) as u16 });
        }
        if fill.token.is_some() && !self.accept_fill(keys, &entry, token, content) {
            // A tag has outdated the holder's load, so the next waiter must make another.
            if let Some(holder) = token.filter(|token| entry.is_held_by(*token)) {
                self.end_lease(keys, entry, holder, 0)?;
            }
            self.serve_waiters_now(keys);
            return Ok(false);
        }
        entry.fill(content, tags);
        match (value, tags.map(|_| K::new_arg(&fill.tag_hashes))) {
            (Some(value), None) if may_be_string && entry.is_plain() => {
                keys.set_string(value, entry.expiry())
            }
            (Some(value), Some(hashes)) => keys.set_entry(entry, &[&hashes, value])?,
            (value, hashes) => keys.set_entry(entry, value.or(hashes.as_deref()).as_slice())?,
        }
        self.serve_waiters_now(keys);
        Ok(true)
    }

    /// Whether a fill with a token lands, counted either way. `None` is text that is no token, and
    /// `content` is what its tags have left of it.
    fn accept_fill(
        &mut self,
        keys: &impl Keyspace,
        entry: &Entry,
        token: Option<Token>,
        content: Content,
    ) -> bool {
        let accepted = token.filter(|token| {
            let is_late = entry.lets_fill(*token) && !self.released_leases.contains(*token);
            content != Content::Nothing && (entry.is_held_by(*token) || is_late)
        });
        let state = self.policies.of(keys.name());
        state.counters.count(if accepted.is_some() { Event::Fill } else { Event::FillRefused });
        if token.is_some_and(|token| state.breaker.loaded(token)) {
            let line = format!("policy {}: breaker closed", quoted(state.prefix.as_bytes()));
            self.log(LogLine::Notice(line));
        }
        accepted.inspect(|token| self.learn(keys, *token, content.is_value())).is_some()
    }

    /// What a load shows of the filter, and of its caller.
    fn learn(&mut self, keys: &impl Keyspace, token: Token, found: bool) {
        let (key, now) = (keys.name(), self.clock.steady());
        let state = self.policies.of(key);
        if !found && state.policy.defence.is_some() {
            state.defence.count_bogus();
            self.callers.loaded_nothing(token, now);
        }
        match (token.gate_result(), found) {
            (GateResult::Passed, false) => state.counters.count(Event::FalsePositive),
            (GateResult::Audited, true) => self.suspect_filter(keys.database(), key),
            _ => {}
        }
    }

    /// Returns whether the key held anything. A lock is left alone.
    pub fn invalidate<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: Invalidation,
    ) -> Result<bool, Error> {
        let now = self.clock.wall();
        let kind = keys.open(Access::Write);
        if self.is_lock(keys, kind) {
            return Ok(false);
        }
        let mut entry = self.entry(keys, kind)?;
        self.recent_writes.record(keys.name());
        let held_anything = entry.invalidate(now, call.soft, call.settle);
        keys.save(entry)?;
        if !held_anything {
            keys.replicate_nothing();
        }
        self.feeds.suspects.clear(|| keys.database(), keys.name());
        self.evicted_leases.remove(keys.name());
        self.serve_waiters_now(keys);
        Ok(held_anything)
    }

    /// False if there is no such key, or it is a lock.
    pub fn expire<K: Keyspace>(
        &mut self,
        keys: &mut K,
        ttl: Millis,
        jitter: Option<Jitter>,
    ) -> Result<bool, Error> {
        let now = self.clock.wall();
        let kind = keys.open(Access::Write);
        if kind == Kind::Absent || self.is_lock(keys, kind) {
            return Ok(false);
        }
        let jitter = jitter.unwrap_or(self.policies.of(keys.name()).policy.jitter);
        let mut end = now + jitter.spread(ttl, &mut self.rng);
        if kind == Kind::Entry {
            let mut entry = self.entry(keys, kind)?;
            if entry.content != Content::Nothing {
                entry.expire_at(end);
                keys.save(entry)?;
            }
            // The key must outlast its settle window, which has the last word on its content.
            if entry.settle_until.is_some() {
                end = entry.expiry();
            }
        }
        keys.set_expiry(end);
        Ok(true)
    }
}
