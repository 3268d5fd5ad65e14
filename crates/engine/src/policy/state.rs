//! One policy, what it decides for its keys, and what it remembers.
//!
//! A read with nothing to serve passes `admit` once, then `obstacle`, which a waiter repeats.
//! Neither changes the policy's state, so that GUARD.EXPLAIN can ask them too.

use super::Policy;
use super::breaker::Breaker;
use super::defence::Defence;
use crate::answer::{Answer, Rule};
use crate::callers::CallerRecord;
use crate::clock::Clock;
use crate::counters::{Counters, Event};
use crate::duration::{DAY, SECOND};
use crate::entry::{Content, Entry};
use crate::filter::Gate;
use crate::memory_limits::Memory;
use crate::token::{GateResult, Token};
use crate::ttl::Lifetime;
use crate::window::Window;
use crate::{FOREVER, Millis};
use rand::Rng;

const DELETED_TTL: Millis = DAY;
/// The retry time given when nothing says when the obstacle will go.
const SOON: Millis = SECOND;

#[derive(Default)]
pub struct PolicyState {
    pub counters: Counters,
    pub policy: Policy,
    pub prefix: String,
    pub defence: Defence,
    pub breaker: Breaker,
    budget: Window,
}

impl PolicyState {
    /// Caller checks, pattern and filter. `is_audited` draws whether an absent id is loaded anyway.
    pub fn admit(
        &self,
        key: &[u8],
        gate: Option<Gate>,
        caller: Option<&mut CallerRecord>,
        is_audited: impl FnOnce(f64) -> bool,
        clock: Clock,
    ) -> Result<GateResult, Answer> {
        let by_id = self.check_id(key, gate, is_audited);
        let by_caller =
            caller.and_then(|caller| self.check_caller(caller, by_id.is_err(), clock.steady()));
        by_caller.map_or(by_id, Err)
    }

    fn check_id(
        &self,
        key: &[u8],
        gate: Option<Gate>,
        is_audited: impl FnOnce(f64) -> bool,
    ) -> Result<GateResult, Answer> {
        let id = || id_of(key, &self.prefix);
        if self.policy.id_pattern.as_ref().is_some_and(|pattern| !pattern.matches(id())) {
            return Err(Answer::new(Rule::Pattern, 0));
        }
        if let Some(rule) = self.policy.defence.as_ref().filter(|_| self.defence.level() >= 1)
            && rule.strict_id_pattern.as_ref().is_some_and(|pattern| !pattern.matches(id()))
        {
            return Err(Answer::new(Rule::StrictPattern, rule.step));
        }
        let audit = self.policy.gate_audit;
        match gate {
            None | Some(Gate::Open) => Ok(GateResult::Ungated),
            Some(Gate::MayExist) => Ok(GateResult::Passed),
            Some(Gate::Absent(_)) if audit > 0.0 && is_audited(audit) => Ok(GateResult::Audited),
            Some(Gate::Absent(mark_age)) => Err(Answer::new(Rule::Filter, mark_age)),
        }
    }

    fn check_caller(
        &self,
        caller: &mut CallerRecord,
        is_bogus: bool,
        now: Millis,
    ) -> Option<Answer> {
        let rule = self.policy.defence.as_ref()?;
        let level = self.defence.level();
        if level >= 3 && caller.is_suspect() {
            // A suspect stays one for as long as it keeps asking unverified.
            caller.count(true);
            return Some(Answer::new(Rule::Suspect, 0));
        }
        let wait = if level >= 2 { caller.charge(rule.caller_per_second, now) } else { None };
        // A read that is turned away with a plausible id is evidence of nothing.
        if is_bogus || wait.is_none() {
            caller.count(is_bogus);
        }
        wait.map(|wait| Answer::new(Rule::CallerRate, wait))
    }

    /// Breaker, the key's own state, memory and budget. `evicted_lease` is the time left of a lease
    /// that went with its key.
    pub fn obstacle(
        &self,
        entry: &Entry,
        evicted_lease: Option<Millis>,
        memory: Memory,
        clock: Clock,
    ) -> Option<Answer> {
        let in_key = entry.obstacle(clock.wall());
        // A trial's own readers may as well wait for it.
        if let Some(pause) = self.breaker.pause(clock.steady())
            && !(in_key.is_some() && self.breaker.is_trying())
        {
            let backoff = entry.backoff_until.map_or(0, |until| until - clock.wall());
            return Some(Answer::new(Rule::Breaker, pause.max(backoff)));
        }
        if in_key.is_some() {
            return in_key;
        }
        if !memory.has_room() {
            return Some(Answer::new(Rule::NoMemory, SOON));
        }
        if let Some(time_left) = evicted_lease.filter(|_| memory != Memory::Plenty) {
            return Some(Answer::new(Rule::LeaseEvicted, time_left));
        }
        let budget =
            self.budget.check(clock.steady(), self.policy.node_loads_per_second?, SECOND, 1);
        (!budget.allowed).then(|| Answer::new(Rule::Budget, budget.retry_after))
    }

    /// Charges a lease that `obstacle` has let pass.
    pub fn granted(&mut self, token: Token, length: Millis, clock: Clock) {
        self.breaker.granted(token, clock.steady() + length);
        self.charge_load(clock);
    }

    #[inline]
    pub fn charge_load(&mut self, clock: Clock) {
        if let Some(limit) = self.policy.node_loads_per_second {
            self.budget.take(clock.steady(), limit, SECOND, 1);
        }
        self.counters.count(Event::Load);
    }

    #[inline]
    pub fn value_content(&self, lifetime: Lifetime, now: Millis, rng: &mut impl Rng) -> Content {
        let policy = &self.policy;
        let jitter = lifetime.jitter.unwrap_or(policy.jitter);
        let fresh_until = now + jitter.spread(lifetime.ttl.unwrap_or(policy.ttl), rng);
        let until = FOREVER.min(fresh_until + lifetime.stale.unwrap_or(policy.stale));
        Content::Value { fresh_until, until, early: lifetime.early.unwrap_or(policy.early) }
    }

    pub fn null_content(&self, ttl: Option<Millis>, deleted: bool, now: Millis) -> Content {
        let defence = self.policy.defence.as_ref().filter(|_| self.defence.level() >= 1);
        let usual = defence.and_then(|rule| rule.null_ttl).unwrap_or(self.policy.null_ttl);
        Content::Null { until: now + ttl.unwrap_or(if deleted { DELETED_TTL } else { usual }) }
    }
}

/// The key after the prefix, less one leading `{tag}:`.
fn id_of<'a>(key: &'a [u8], prefix: &str) -> &'a [u8] {
    let rest = key.get(prefix.len()..).unwrap_or_default();
    let untagged = rest.strip_prefix(b"{").and_then(|tagged| {
        let close = tagged.iter().position(|byte| *byte == b'}')?;
        tagged[close + 1..].strip_prefix(b":")
    });
    untagged.unwrap_or(rest)
}
