//! GUARD.UNLOCK and GUARD.RENEW, which take a lease or a lock.

use super::{Cache, LogLine};
use crate::counters::Event;
use crate::duration::{self, Bounds};
use crate::entry::Entry;
use crate::keyspace::{Access, Keyspace, Kind};
use crate::token::Token;
use crate::{Error, Millis, quoted};

pub struct Release<A> {
    pub token: A,
    /// Even zero reports a failed load.
    pub backoff: Option<Millis>,
    /// Reports with one name are of one query.
    pub batch: Option<A>,
}

pub struct Renewal<A> {
    pub token: A,
    pub length: Millis,
    /// For a lease, in place of its policy's `load_timeout`.
    pub limit: Option<Millis>,
}

fn refuse_for_a_lock(option: &str, value: Option<Millis>) -> Result<(), Error> {
    let refusal = || Error::Refused(format!("{option} is for leases, and the key is a lock"));
    value.map_or(Ok(()), |_| Err(refusal()))
}

impl Cache {
    /// False unless the token is the holder's.
    pub fn unlock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: &Release<&K::Arg>,
    ) -> Result<bool, Error> {
        let kind = keys.open(Access::Write);
        let released = if self.holds_lock(keys, kind, call.token.as_ref()) {
            refuse_for_a_lock("BACKOFF", call.backoff)?;
            self.forget_lock(keys, call.token);
            if kind == Kind::String {
                keys.delete();
            }
            true
        } else {
            kind != Kind::String && self.release_lease(keys, kind, call)?
        };
        if released || kind == Kind::Absent {
            self.evicted_leases.remove(keys.name());
            self.serve_waiters_now(keys);
        }
        Ok(released)
    }

    #[inline]
    fn holds_lock<K: Keyspace>(&self, keys: &mut K, kind: Kind, token: &[u8]) -> bool {
        match kind {
            Kind::String => keys.bytes() == token,
            _ => self.known_lock(keys, kind).is_some_and(|evicted| evicted.token() == token),
        }
    }

    fn release_lease<K: Keyspace>(
        &mut self,
        keys: &mut K,
        kind: Kind,
        call: &Release<&K::Arg>,
    ) -> Result<bool, Error> {
        let entry = self.entry(keys, kind)?;
        let Some(token) = Token::parse(call.token.as_ref()) else { return Ok(false) };
        let is_holder = entry.is_held_by(token);
        if is_holder {
            self.end_lease(keys, entry, token, call.backoff.unwrap_or(0))?;
        }
        let now = self.clock.steady();
        let state = self.policies.of(keys.name());
        match state.policy.breaker.as_ref().filter(|_| is_holder && call.backoff.is_some()) {
            None => state.breaker.lease_now_ends(token, now),
            Some(rule) => {
                if state.breaker.failed(token, call.batch.map(AsRef::as_ref), rule, now) {
                    state.counters.count(Event::BreakerTrip);
                    let line = format!(
                        "policy {}: breaker open, after {} failed loads in {}",
                        quoted(state.prefix.as_bytes()),
                        rule.failures,
                        duration::format(rule.window)
                    );
                    self.log(LogLine::Warning(line));
                }
            }
        }
        Ok(is_holder)
    }

    /// `token` is the holder's.
    pub(super) fn end_lease<K: Keyspace>(
        &mut self,
        keys: &mut K,
        mut entry: Entry,
        token: Token,
        backoff: Millis,
    ) -> Result<(), Error> {
        entry.release(self.clock.wall(), backoff);
        if entry.lease.is_some() {
            self.released_leases.insert(token);
        }
        keys.save(entry)
    }

    /// False unless the token is the holder's.
    pub fn renew<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: &Renewal<&K::Arg>,
    ) -> Result<bool, Error> {
        let (now, token, length) = (self.clock.wall(), call.token.as_ref(), call.length);
        let kind = keys.open(Access::Write);
        if self.holds_lock(keys, kind, token) {
            refuse_for_a_lock("LIMIT", call.limit)?;
            return self.keep_lock(keys, call.token, now + length).map(|()| true);
        }
        let mut entry = self.entry(keys, kind)?;
        let Some(token) = Token::parse(token).filter(|token| entry.is_held_by(*token)) else {
            return Ok(false);
        };
        Bounds::LEASE
            .check(length)
            .map_err(|why| Error::Refused(format!("a lease's duration {why}")))?;
        let limit = call.limit.unwrap_or(self.policies.of(keys.name()).policy.load_timeout);
        let length = entry.renew(now, length, limit);
        keys.save(entry)?;
        self.policies.of(keys.name()).breaker.lease_now_ends(token, self.clock.steady() + length);
        Ok(true)
    }
}
