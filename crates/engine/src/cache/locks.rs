//! Granting a lock, and confirming to its holder that it stands.

use super::Cache;
use super::requests::{Detail, Holder, LockRequest, Wait, WaitRequest};
use crate::keyspace::{Access, Keyspace, Kind};
use crate::queue::Lane;
use crate::replicas::Round;
use crate::token::Token;
use crate::{Error, FOREVER, Millis};

/// No server grants so many locks in a millisecond, so fences do not run ahead of the clock.
const FENCES_PER_MS: u64 = 1000;

/// `A` is an argument.
pub struct Lock<A> {
    pub length: Millis,
    pub wait: Millis,
    pub token: Option<A>,
    pub detail: Detail,
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub detail: Detail,
    pub fence: u64,
    /// From the command's arrival to the lock's end, so that a waiter can tell that on its own clock.
    pub lasts: Millis,
    pub missing_replicas: usize,
}

pub enum Locking {
    /// With the token, if the caller brought none.
    Taken(Option<Token>, Grant),
    Refused,
    Waiting(Wait),
}

pub struct Verified {
    pub time_left: Millis,
    /// The replicas that have answered it have the lock for that long.
    pub round: Round,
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
        let request =
            LockRequest { length: lock.length, detail: lock.detail, came_at: self.clock.steady() };
        let holder = self.holder(keys, token.as_ref())?;
        let is_granted = match holder {
            Holder::Nobody => is_next,
            Holder::Caller { .. } => true,
            Holder::Another(_) => false,
        };
        let locking = if is_granted {
            Locking::Taken(made, self.grant(keys, token, holder, request)?)
        } else if lock.wait == 0 || keys.is_atomic() {
            Locking::Refused
        } else {
            let check_in = if let Holder::Another(time_left) = holder { time_left } else { 0 };
            let request = WaitRequest::Lock { token: token.as_ref().into(), request };
            Locking::Waiting(self.join(keys, request, name, lock.wait, check_in))
        };
        if let Some(ticket) = earlier_call {
            self.give_up(keys, ticket);
        }
        Ok(locking)
    }

    /// `holder` is nobody, or the caller, whose retry does not extend the lock.
    #[inline]
    pub(super) fn grant<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: &K::Arg,
        holder: Holder,
        LockRequest { length, detail, came_at }: LockRequest,
    ) -> Result<Grant, Error> {
        let now = self.clock.wall();
        let until = if let Holder::Caller { until } = holder { until } else { now + length };
        if detail != Detail::None {
            self.last_fence = (self.last_fence + 1).max(now * FENCES_PER_MS);
        }
        if let Holder::Caller { .. } = holder {
            self.keep_lock(keys, token, until)?;
        } else {
            self.note_lock(keys, token, until)?;
            keys.set_string(token, until);
        }
        let mut grant = Grant { detail, fence: self.last_fence, lasts: 0, missing_replicas: 0 };
        if detail == Detail::All {
            grant.lasts = self.clock.to_steady(until).saturating_sub(came_at);
            grant.missing_replicas = self.ask_replicas(self.replicas.next_round());
        }
        Ok(grant)
    }

    /// `None` unless the token is the holder's. `renewal` is the lock's new time left.
    pub fn verify<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: &K::Arg,
        renewal: Option<Millis>,
    ) -> Result<Option<Verified>, Error> {
        let (now, kind) = (self.clock.wall(), keys.open(Access::Write));
        let Holder::Caller { until } = self.holder_of_open(keys, kind, token.as_ref()) else {
            return Ok(None);
        };
        let until = renewal.map_or(until, |length| now + length);
        let known = self.known_lock(keys, kind).filter(|lock| lock.until == until);
        let round = match known.map(|lock| lock.round) {
            Some(round) if kind == Kind::String => round,
            // The replicas know of it without its key, which a full server takes again at once.
            Some(round) => {
                self.put_key_back(keys, token, until);
                round
            }
            None => self.keep_lock(keys, token, until).map(|()| self.replicas.next_round())?,
        };
        self.ask_replicas(round);
        Ok(Some(Verified { time_left: until.saturating_sub(now), round }))
    }

    /// Has that round begun if it is needed. Returns how many replicas have yet to answer it.
    fn ask_replicas(&mut self, round: Round) -> usize {
        let missing = self.replicas.missing(round, 0);
        if missing > 0 && self.replicas.want(round) {
            self.deferred().begins_round = true;
        }
        missing
    }

    #[inline]
    pub(super) fn holder<K: Keyspace>(&self, keys: &mut K, token: &[u8]) -> Result<Holder, Error> {
        let kind = keys.open(Access::Write);
        match self.holder_of_open(keys, kind, token) {
            Holder::Nobody if kind != Kind::Absent => Err(Error::WrongType("key")),
            holder => Ok(holder),
        }
    }

    /// Any string holds its key, as it does against SET NX.
    #[inline]
    fn holder_of_open<K: Keyspace>(&self, keys: &mut K, kind: Kind, token: &[u8]) -> Holder {
        let (is_callers, until) = match kind {
            Kind::String => {
                (keys.bytes() == token, keys.expiry().map_or(FOREVER, |it| it.min(FOREVER)))
            }
            _ => match self.known_lock(keys, kind) {
                Some(evicted) => (evicted.token() == token, evicted.until),
                None => return Holder::Nobody,
            },
        };
        if is_callers { Holder::Caller { until } } else { Holder::Another(self.time_past(until)) }
    }

    pub(super) fn life_left<K: Keyspace>(&self, keys: &mut K) -> Millis {
        keys.expiry().map_or(FOREVER, |expiry| self.time_past(expiry))
    }

    /// A key outlives the millisecond of its expiry.
    fn time_past(&self, expiry: Millis) -> Millis {
        (expiry + 1).saturating_sub(self.clock.wall()).max(1)
    }
}
