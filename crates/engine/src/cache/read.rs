//! GUARD.GET and GUARD.GET_RO. After either, the key is still open for the value to be sent.

use super::Cache;
use super::look::Look;
use super::requests::{LeaseRequest, Wait, WaitRequest};
use crate::answer::{Answer, Rule, Status};
use crate::callers::CallerRecord;
use crate::counters::Event;
use crate::entry::Entry;
use crate::filter::Gate;
use crate::keyspace::{Access, Keyspace, Kind};
use crate::lease::Lease;
use crate::memory_limits::Memory;
use crate::token::{GateResult, Token};
use crate::{Error, FOREVER, Millis};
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
    /// What a barrier gave the caller.
    pub after: Option<A>,
    pub max_staleness: Option<Millis>,
}

impl<A> Default for Read<A> {
    fn default() -> Self {
        Self {
            gate: None,
            wait: 0,
            lease: None,
            fresh_only: false,
            caller: None,
            is_brief: false,
            after: None,
            max_staleness: None,
        }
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
    /// Nothing was counted: the caller must pass a barrier, and read again.
    NeedsBarrier,
}

/// How far a read gets before it needs a lease.
#[derive(Clone, Copy)]
pub(super) enum Decision {
    Cached {
        answer: Answer,
        wants_refresh: bool,
    },
    NeedsGate,
    /// The error is the answer of a read that is turned away.
    Uncached {
        admitted: Result<GateResult, Answer>,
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
        if read.after.is_some() || read.max_staleness.is_some() {
            return self.read_checked(keys, read);
        }
        let mut caller = self.caller(keys.name(), read.caller.map(AsRef::as_ref));
        let draw = |rng: &mut StdRng, share| rng.random_bool(share);
        let decision = self.decide(keys, Access::Read, read, caller.as_mut(), draw)?;
        self.finish_read(keys, read, decision, caller)
    }

    #[inline(always)]
    pub(super) fn finish_read<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
        decision: Decision,
        caller: Option<CallerRecord>,
    ) -> Result<Reading, Error> {
        let Decision::Cached { answer, wants_refresh: false } = decision else {
            return self.read_slow(keys, read, decision, caller);
        };
        self.observe(keys.name(), caller);
        self.count(keys.name(), answer, answer.rule == Rule::Marker);
        Ok(Reading::Answered(answer))
    }

    /// For a read that the key cannot answer by itself.
    #[inline(never)]
    fn read_slow<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
        decision: Decision,
        caller: Option<CallerRecord>,
    ) -> Result<Reading, Error> {
        let request = |gate_result, caller| LeaseRequest {
            fresh_only: read.fresh_only,
            length: read.lease,
            gate_result,
            caller,
        };
        let (answer, is_bogus) = match decision {
            Decision::NeedsGate => return Ok(Reading::NeedsGate),
            Decision::Cached { .. } => {
                (self.lease_in_turn(keys, &request(GateResult::Ungated, None))?, false)
            }
            Decision::Uncached { admitted: Err(answer), .. } => (answer, true),
            Decision::Uncached { admitted: Ok(gate_result), gate, is_tag_miss } => {
                self.count_tag_miss(keys.name(), is_tag_miss);
                if gate == Some(Gate::Open) {
                    self.policies.of(keys.name()).counters.count(Event::GateOpen);
                }
                let request = request(gate_result, caller.map(|caller| caller.fingerprint));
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

    /// Of `read`, it heeds only the gate and `fresh_only`. It never waits.
    pub fn read_only<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
    ) -> Result<Reading, Error> {
        let now = self.clock.wall();
        let kind = keys.open(Access::Read);
        let look = self.look(keys, kind)?;
        let answer = match look.entry.cached(now, read.fresh_only) {
            Some(answer) => answer,
            None if matches!(read.gate, Some(GateSource::Unchecked)) => {
                return Ok(Reading::NeedsGate);
            }
            None => match self.gate(keys, read.gate)? {
                // With no token there is nothing to audit, but a dry run turns nobody away.
                Some(Gate::Absent(age)) if !self.policies.of(keys.name()).policy.is_dry_run() => {
                    Answer::new(Rule::Filter, age)
                }
                _ => look.entry.obstacle(now).unwrap_or(Answer::new(Rule::Free, 0)),
            },
        };
        self.count_tag_miss(keys.name(), look.is_lost_to_a_tag());
        self.observe(keys.name(), None);
        self.count(keys.name(), answer, matches!(answer.rule, Rule::Marker | Rule::Filter));
        Ok(Reading::Answered(answer))
    }

    #[inline(always)]
    fn gate<K: Keyspace>(
        &self,
        keys: &mut K,
        source: Option<GateSource<&K::Arg>>,
    ) -> Result<Option<Gate>, Error> {
        match source {
            Some(GateSource::Filter { name, id }) => {
                let now = self.now(|| keys.database());
                keys.gate(name, id.as_ref(), now).map(Some)
            }
            Some(GateSource::Checked(gate)) => Ok(Some(gate)),
            Some(GateSource::Unchecked) | None => Ok(None),
        }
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
        if matches!(read.gate, Some(GateSource::Unchecked)) {
            return Ok(Decision::NeedsGate);
        }
        let gate = self.gate(keys, read.gate)?;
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
    pub(super) fn lease_in_turn<K: Keyspace>(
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
        let memory = keys.memory();
        let kind = keys.open(Access::Write);
        let mut entry = self.entry(keys, kind)?;
        let cached = entry.cached(now, request.fresh_only);
        if let Some(answer) = cached.filter(|_| kind == Kind::String) {
            return Ok(answer);
        }
        if let Some(obstacle) = self.obstacle(keys.name(), &entry, memory) {
            return Ok(cached.unwrap_or(obstacle));
        }
        self.end_tag_settles();
        let state = self.policies.of(keys.name());
        let length = request.length.unwrap_or(state.policy.lease);
        let token = Token::after(
            entry.lease.map(|lease| lease.token()),
            self.tag_history.position(),
            request.gate_result,
            &mut self.rng,
        );
        entry.lease = Some(Lease::after(entry.lease, token, now, length));
        keys.save(entry)?;
        state.granted(token, length, self.clock);
        if let Some(caller) = request.caller {
            self.callers.granted(token, caller);
        }
        // A lease is an hour at most.
        let refresh = cached.map(|cached| Answer { refresh_lease: length as u32, ..cached });
        Ok(Answer { token: Some(token), ..refresh.unwrap_or(Answer::new(Rule::Free, length)) })
    }

    /// What stands in the way of a lease. It has no effects.
    pub(super) fn obstacle(&mut self, key: &[u8], entry: &Entry, memory: Memory) -> Option<Answer> {
        let evicted = self.evicted_leases.time_left(key, self.clock.steady());
        self.policies.of(key).obstacle(entry, evicted, memory, self.clock)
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
    pub(super) fn observe(&mut self, key: &[u8], caller: Option<CallerRecord>) {
        self.hot_keys.observe(key, self.clock.steady());
        if let Some(caller) = caller {
            self.callers.keep(caller, self.clock.steady());
        }
    }

    #[inline(always)]
    pub(super) fn count(&mut self, key: &[u8], answer: Answer, is_bogus: bool) {
        let state = self.policies.of(key);
        state.counters.count_read(answer.status());
        if is_bogus {
            state.defence.count_bogus();
        }
    }
}
