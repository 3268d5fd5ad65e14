//! Locks, and the commands that they share with leases.

use super::requests::{Holder, Wait, WaitRequest};
use super::{Cache, LogLine};
use crate::counters::Event;
use crate::duration::{self, Bounds};
use crate::entry::Entry;
use crate::keyspace::{Access, Keyspace, Kind};
use crate::queue::Lane;
use crate::token::Token;
use crate::{Error, FOREVER, Millis, quoted};

/// `A` is an argument.
pub struct Lock<A> {
    pub length: Millis,
    pub wait: Millis,
    pub token: Option<A>,
}

pub enum Locking {
    /// With the token, if the caller brought none.
    Taken(Option<Token>),
    Refused,
    Waiting(Wait),
}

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

impl Cache {
    pub fn lock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        lock: &Lock<&K::Arg>,
    ) -> Result<Locking, Error> {
        let (made, text);
        let token = match lock.token {
            Some(token) => {
                made = None;
                token
            }
            None => {
                let token = Token::for_lock(&mut self.rng);
                (made, text) = (Some(token), K::new_arg(&token.text()));
                &text
            }
        };
        self.serve_waiters_now(keys);
        let line = self.line_at(keys);
        let name = lock.token.map(AsRef::as_ref);
        let earlier_call = line.as_ref().and_then(|line| self.queue.named(line, name?));
        let is_next = line.is_none_or(|line| self.queue.oldest(&line, &[Lane::Lock]).is_none());
        let locking = match self.holder(keys, token.as_ref())? {
            Holder::Nobody if is_next => {
                keys.set_string(token, self.clock.wall() + lock.length);
                Locking::Taken(made)
            }
            Holder::Caller => {
                keys.replicate_nothing();
                Locking::Taken(made)
            }
            _ if lock.wait == 0 || keys.is_atomic() => Locking::Refused,
            holder => {
                let check_in = if let Holder::Another(time_left) = holder { time_left } else { 0 };
                let request =
                    WaitRequest::Lock { token: token.as_ref().into(), length: lock.length };
                Locking::Waiting(self.join(keys, request, name, lock.wait, check_in))
            }
        };
        if let Some(ticket) = earlier_call {
            self.give_up(keys, ticket);
        }
        Ok(locking)
    }

    pub(super) fn holder<K: Keyspace>(&self, keys: &mut K, token: &[u8]) -> Result<Holder, Error> {
        Ok(match keys.open(Access::Write) {
            Kind::Absent => Holder::Nobody,
            Kind::String if keys.bytes() == token => Holder::Caller,
            Kind::String => Holder::Another(self.life_left(keys)),
            Kind::Entry | Kind::Other => return Err(Error::WrongType("key")),
        })
    }

    /// A key outlives the millisecond of its expiry.
    pub(super) fn life_left<K: Keyspace>(&self, keys: &mut K) -> Millis {
        keys.expiry()
            .map_or(FOREVER, |expiry| (expiry + 1).saturating_sub(self.clock.wall()).max(1))
    }

    /// False unless the token is the holder's.
    pub fn unlock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: &Release<&K::Arg>,
    ) -> Result<bool, Error> {
        let kind = keys.open(Access::Write);
        let released = if kind == Kind::String {
            let is_holder = keys.bytes() == call.token.as_ref();
            if is_holder && call.backoff.is_some() {
                return Err(Error::Refused(
                    "BACKOFF is for leases, and the key is a lock".to_owned(),
                ));
            }
            if is_holder {
                keys.delete();
            }
            is_holder
        } else {
            self.release_lease(keys, kind, call)?
        };
        if released || kind == Kind::Absent {
            self.evicted_leases.remove(keys.name());
            self.serve_waiters_now(keys);
        }
        Ok(released)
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
        if kind == Kind::String {
            let is_holder = keys.bytes() == token;
            if is_holder && call.limit.is_some() {
                return Err(Error::Refused(
                    "LIMIT is for leases, and the key is a lock".to_owned(),
                ));
            }
            if is_holder {
                keys.set_expiry(now + length);
            }
            return Ok(is_holder);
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
