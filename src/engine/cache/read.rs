//! GUARD.GET and GUARD.GET_RO. After either, the key is still open for the value to be sent.

use super::Cache;
use super::tags::Look;
use super::waiters::{Wait, WaitRequest};
use crate::engine::answer::{Answer, Rule, Status};
use crate::engine::callers::CallerRecord;
use crate::engine::counters::Event;
use crate::engine::entry::Entry;
use crate::engine::filter::Gate;
use crate::engine::keyspace::{Access, Keyspace, Kind};
use crate::engine::lease::Lease;
use crate::engine::token::{Passage, Token};
use crate::engine::{Error, FOREVER, Millis};
use rand::RngExt;
use rand::rngs::StdRng;

/// `A` is an argument.
pub struct Read<A> {
    pub gate: Option<GateSource<A>>,
    pub wait: Millis,
    pub lease: Option<Millis>,
    pub fresh_only: bool,
    pub caller: Option<A>,
    /// The reply to a plain hit will have no time left.
    pub is_brief: bool,
}

impl<A> Default for Read<A> {
    fn default() -> Self {
        Self { gate: None, wait: 0, lease: None, fresh_only: false, caller: None, is_brief: false }
    }
}

#[derive(Clone, Copy)]
pub enum GateSource<A> {
    Filter {
        name: A,
        id: A,
    },
    /// The filter is in another slot, and the caller will ask it if that is needed.
    Unchecked,
    /// The caller has asked it.
    Checked(Gate),
}

pub enum Reading {
    Answered(Answer),
    Waiting(Wait),
    /// Nothing is cached, and nothing was counted: the caller must ask its filter, and read again.
    NeedsGate,
}

/// The part of a read that a waiter repeats.
#[derive(Clone, Copy, Debug)]
pub(super) struct LeaseRequest {
    pub fresh_only: bool,
    pub length: Option<Millis>,
    pub passage: Passage,
    /// The caller's fingerprint, under a policy with a defence.
    pub caller: Option<u64>,
}

/// How far a read gets before it needs a lease.
pub(super) enum Decision {
    Cached {
        answer: Answer,
        wants_refresh: bool,
    },
    NeedsGate,
    /// The error is the answer of a read that is turned away.
    Uncached {
        admitted: Result<Passage, Answer>,
        gate: Option<Gate>,
        is_tag_miss: bool,
    },
}

impl Cache {
    // A hit is compiled as one function, so that its entry and answer are never copied.
    #[inline(always)]
    pub fn read<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
    ) -> Result<Reading, Error> {
        let mut caller = self.caller(keys.name(), read.caller.map(AsRef::as_ref));
        let draw = |rng: &mut StdRng, share| rng.random_bool(share);
        let decision = self.decide(keys, Access::Read, read, caller.as_mut(), draw)?;
        let Decision::Cached { answer, wants_refresh: false } = decision else {
            return self.read_on(keys, read, decision, caller);
        };
        self.observe(keys.name(), caller);
        self.count(keys.name(), answer, answer.rule == Rule::Marker);
        Ok(Reading::Answered(answer))
    }

    /// For a read that the key cannot answer by itself.
    #[inline(never)]
    fn read_on<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
        decision: Decision,
        caller: Option<CallerRecord>,
    ) -> Result<Reading, Error> {
        let request = |passage, caller| LeaseRequest {
            fresh_only: read.fresh_only,
            length: read.lease,
            passage,
            caller,
        };
        let (answer, is_bogus) = match decision {
            Decision::NeedsGate => return Ok(Reading::NeedsGate),
            Decision::Cached { .. } => {
                (self.lease_in_turn(keys, &request(Passage::Ungated, None))?, false)
            }
            Decision::Uncached { admitted: Err(answer), .. } => (answer, true),
            Decision::Uncached { admitted: Ok(passage), gate, is_tag_miss } => {
                self.count_tag_miss(keys.name(), is_tag_miss);
                if gate == Some(Gate::Open) {
                    self.policies.of(keys.name()).counters.count(Event::GateOpen);
                }
                let request = request(passage, caller.map(|caller| caller.fingerprint));
                let answer = self.lease_in_turn(keys, &request)?;
                if answer.status() == Status::Busy && read.wait > 0 && !keys.is_atomic() {
                    self.observe(keys.name(), caller);
                    self.policies.of(keys.name()).counters.count_wait();
                    let request = WaitRequest::Read { request, is_brief: read.is_brief };
                    return Ok(Reading::Waiting(
                        self.join(keys, request, None, read.wait, answer.ms),
                    ));
                }
                (answer, false)
            }
        };
        self.observe(keys.name(), caller);
        self.count(keys.name(), answer, is_bogus);
        Ok(Reading::Answered(answer))
    }

    pub fn read_only<K: Keyspace>(&mut self, keys: &mut K) -> Result<Answer, Error> {
        let kind = keys.open(Access::Read);
        let look = self.look(keys, kind)?;
        let answer = look.entry.peek(self.clock.wall());
        self.count_tag_miss(keys.name(), look.is_lost_to_a_tag());
        self.observe(keys.name(), None);
        self.count(keys.name(), answer, answer.rule == Rule::Marker);
        Ok(answer)
    }

    /// What the key holds, then caller checks, pattern and filter. Its only effects are on `caller`,
    /// which is a copy, and whatever `is_audited` draws.
    #[inline(always)]
    pub(super) fn decide<K: Keyspace>(
        &mut self,
        keys: &mut K,
        access: Access,
        read: &Read<&K::Arg>,
        caller: Option<&mut CallerRecord>,
        is_audited: impl FnOnce(&mut StdRng, f64) -> bool,
    ) -> Result<Decision, Error> {
        let now = self.clock.wall();
        let kind = keys.open(access);
        // Finding a string's expiry costs the server a lookup.
        let look = match kind {
            Kind::String if read.is_brief => Look { entry: Entry::plain(FOREVER), tags: None },
            _ => self.look(keys, kind)?,
        };
        let entry = &look.entry;
        if let Some(answer) = entry.cached(now, read.fresh_only) {
            if let Some(caller) = caller {
                caller.count(answer.rule == Rule::Marker);
            }
            // A plain string cannot hold a lease, and other code may be reading it with GET.
            let wants_refresh = kind == Kind::Entry
                && entry.wants_refresh(answer, || self.is_hot(keys.name(), answer.ms));
            return Ok(Decision::Cached { answer, wants_refresh });
        }
        let gate = match read.gate {
            None => None,
            Some(GateSource::Filter { name, id }) => {
                Some(keys.gate(name, id.as_ref(), self.present())?)
            }
            Some(GateSource::Checked(gate)) => Some(gate),
            Some(GateSource::Unchecked) => return Ok(Decision::NeedsGate),
        };
        let is_audited = |share| is_audited(&mut self.rng, share);
        let admitted =
            self.policies.of(keys.name()).admit(keys.name(), gate, caller, is_audited, self.clock);
        Ok(Decision::Uncached { admitted, gate, is_tag_miss: look.is_lost_to_a_tag() })
    }

    /// Whether a value with so much freshness left is read fast enough to be refreshed now.
    #[inline]
    fn is_hot(&mut self, key: &[u8], fresh_for: Millis) -> bool {
        let rule = self.policies.of(key).policy.hot.as_ref().filter(|rule| fresh_for <= rule.early);
        rule.is_some_and(|rule| {
            self.hot_keys.rate(key, self.clock.steady()) > rule.reads_per_second
        })
    }

    /// If the lease has only just lapsed, those already waiting come first.
    #[inline(never)]
    fn lease_in_turn<K: Keyspace>(
        &mut self,
        keys: &mut K,
        request: &LeaseRequest,
    ) -> Result<Answer, Error> {
        self.serve_waiters_now(keys);
        self.lease(keys, request)
    }

    /// Answers from one look at the key: with its value if it has one, and a token if one can be had.
    pub(super) fn lease<K: Keyspace>(
        &mut self,
        keys: &mut K,
        request: &LeaseRequest,
    ) -> Result<Answer, Error> {
        let now = self.clock.wall();
        let kind = keys.open(Access::Write);
        let mut entry = self.entry(keys, kind)?;
        let cached = entry.cached(now, request.fresh_only);
        if let Some(answer) = cached.filter(|_| kind == Kind::String) {
            return Ok(answer);
        }
        if let Some(obstacle) = self.obstacle(keys, &entry) {
            return Ok(cached.unwrap_or(obstacle));
        }
        self.end_tag_settles();
        let state = self.policies.of(keys.name());
        let length = request.length.unwrap_or(state.policy.lease);
        let token = Token::after(
            entry.lease.map(|lease| lease.token()),
            self.tag_history.position(),
            request.passage,
            &mut self.rng,
        );
        entry.lease = Some(Lease::after(entry.lease, token, now, length));
        keys.save(entry)?;
        state.granted(token, length, self.clock);
        if let Some(caller) = request.caller {
            self.callers.granted(token, caller);
        }
        Ok(Answer { token: Some(token), ..cached.unwrap_or(Answer::new(Rule::Free, length)) })
    }

    /// What stands in the way of a lease. It has no effects.
    pub(super) fn obstacle<K: Keyspace>(&mut self, keys: &K, entry: &Entry) -> Option<Answer> {
        let evicted = self.evicted_leases.time_left(keys.name(), self.clock.steady());
        self.policies.of(keys.name()).obstacle(entry, evicted, keys.memory(), self.clock)
    }

    /// A copy of the caller's record, under a policy with a defence.
    #[inline(always)]
    pub(super) fn caller(&mut self, key: &[u8], name: Option<&[u8]>) -> Option<CallerRecord> {
        let name = name?;
        let state = self.policies.of(key);
        state.policy.defence.as_ref()?;
        let fingerprint = self.callers.fingerprint(&state.prefix, name);
        Some(self.callers.look_up(fingerprint, self.clock.steady()))
    }

    fn count_tag_miss(&mut self, key: &[u8], is_tag_miss: bool) {
        if is_tag_miss {
            self.policies.of(key).counters.count(Event::TagMiss);
        }
    }

    #[inline(always)]
    fn observe(&mut self, key: &[u8], caller: Option<CallerRecord>) {
        self.hot_keys.observe(key, self.clock.steady());
        if let Some(caller) = caller {
            self.callers.keep(caller, self.clock.steady());
        }
    }

    #[inline(always)]
    fn count(&mut self, key: &[u8], answer: Answer, is_bogus: bool) {
        let state = self.policies.of(key);
        state.counters.count_read(answer.status());
        if is_bogus {
            state.defence.count_bogus();
        }
    }
}
