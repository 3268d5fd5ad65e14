//! The keys under one policy: what it decides for them, and what it remembers.
//!
//! A read with nothing to serve takes two steps. `admit` runs once. `lease` is what a waiter repeats.

use super::breaker::Breaker;
use super::callers::{Callers, Record};
use super::counters::{Counters, Event};
use super::defence::Defence;
use super::duration::{DAY, SECOND};
use super::entry::{Content, Entry};
use super::lease::Lease;
use super::policy::Policy;
use super::read::{Answer, Request, Status};
use super::token::{Passage, Token};
use super::ttl::Lifetime;
use super::window::Window;
use super::{FOREVER, Millis};
use rand::{Rng, RngExt};

const DELETED_TTL: Millis = DAY;
/// The retry time given when nothing says when the obstacle will go.
const SOON: Millis = SECOND;

/// What the read's filter says of its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    NoFilter,
    Open,
    MayExist,
    Absent,
}

#[derive(Default)]
pub struct Zone {
    pub counters: Counters,
    pub policy: Policy,
    pub prefix: String,
    pub defence: Defence,
    pub breaker: Breaker,
    budget: Window,
}

impl Zone {
    /// Counts a read that was answered from what the key holds.
    #[inline]
    pub fn served(&mut self, status: Status, caller: Option<&mut Record>) {
        self.counters.count_read(status);
        if status == Status::Null {
            self.defence.count_bogus();
        }
        if let Some(caller) = caller {
            caller.count(status == Status::Null);
        }
    }

    /// Caller checks, pattern and filter. A refusal is counted here.
    pub fn admit(
        &mut self,
        key: &[u8],
        gate: Gate,
        caller: Option<&mut Record>,
        now: Millis,
        rng: &mut impl Rng,
    ) -> Result<Passage, Answer> {
        let by_id = self.check_id(key, gate, rng);
        let by_caller = caller.and_then(|caller| self.check_caller(caller, by_id.is_err(), now));
        let outcome = by_caller.map_or(by_id, Err);
        match outcome {
            Ok(_) if gate == Gate::Open => self.counters.count(Event::GateOpen),
            Ok(_) => {}
            Err(answer) => {
                self.counters.count_read(answer.status);
                self.defence.count_bogus();
            }
        }
        outcome
    }

    fn check_id(&self, key: &[u8], gate: Gate, rng: &mut impl Rng) -> Result<Passage, Answer> {
        let id = || id_of(key, &self.prefix);
        if self.policy.id_pattern.as_ref().is_some_and(|pattern| !pattern.matches(id())) {
            return Err(Answer::new(Status::Invalid, 0));
        }
        if let Some(rule) = self.policy.defence.as_ref().filter(|_| self.defence.level() >= 1)
            && rule.strict_id_pattern.as_ref().is_some_and(|pattern| !pattern.matches(id()))
        {
            return Err(Answer::new(Status::Limited, rule.step));
        }
        let audit = self.policy.gate_audit;
        match gate {
            Gate::NoFilter | Gate::Open => Ok(Passage::Ungated),
            Gate::MayExist => Ok(Passage::Passed),
            Gate::Absent if audit > 0.0 && rng.random_bool(audit) => Ok(Passage::Audited),
            Gate::Absent => Err(Answer::new(Status::Absent, 0)),
        }
    }

    fn check_caller(&self, caller: &mut Record, is_bogus: bool, now: Millis) -> Option<Answer> {
        let (rule, level) = (self.policy.defence.as_ref()?, self.defence.level());
        if level >= 3 && caller.is_suspect() {
            // A suspect stays one for as long as it keeps asking unverified.
            caller.count(true);
            return Some(Answer::new(Status::Challenge, 0));
        }
        let wait = if level >= 2 { caller.charge(rule.caller_per_second, now) } else { None };
        // A read that is turned away with a plausible id is evidence of nothing.
        if is_bogus || wait.is_none() {
            caller.count(is_bogus);
        }
        wait.map(|wait| Answer::new(Status::Limited, wait))
    }

    /// Breaker, budget and lease. A MISS has changed `entry`; no other answer has.
    pub fn lease(
        &mut self,
        entry: &mut Entry,
        request: &Request,
        has_memory: bool,
        now: Millis,
        rng: &mut impl Rng,
    ) -> Answer {
        let obstacle = entry.obstacle(now);
        if let Some(pause) = self.breaker.pause(now) {
            return match obstacle {
                // The trial's own readers may as well wait for it.
                Some(answer) if self.breaker.is_trying() => answer,
                _ => {
                    Answer::new(Status::Failed, pause.max(entry.backoff_until.saturating_sub(now)))
                }
            };
        }
        if let Some(answer) = obstacle {
            return answer;
        }
        if !has_memory {
            return Answer::new(Status::Limited, SOON);
        }
        if let Some(limit) = self.policy.node_loads_per_second {
            let verdict = self.budget.take(now, limit, SECOND, 1);
            if !verdict.allowed {
                return Answer::new(Status::Limited, verdict.retry_after);
            }
        }
        let length = request.lease.unwrap_or(self.policy.lease);
        let token = Token::new(entry.lease.map(|lease| lease.generation), request.passage, rng);
        entry.lease = Some(Lease::after(entry.lease, token, now, length));
        self.breaker.granted(token, now + length);
        self.counters.count(Event::Load);
        Answer { status: Status::Miss, token: Some(token), ms: length }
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

    /// Whether a fill with this token lands, counted either way. `None` is text that is no token.
    pub fn accepts_fill(&mut self, entry: &Entry, token: Option<Token>) -> bool {
        token.inspect(|token| self.breaker.loaded(*token));
        let accepted = token.is_some_and(|token| entry.lets_fill(token));
        self.counters.count(if accepted { Event::Fill } else { Event::FillRefused });
        accepted
    }

    /// Learns from an accepted fill. True if it shows that the filter lacks a real id.
    pub fn learn(&mut self, token: Token, found: bool, callers: &mut Callers, now: Millis) -> bool {
        let false_absent = found && token.passage() == Passage::Audited;
        if false_absent {
            self.counters.count(Event::FalseAbsent);
        }
        if !found && token.passage() == Passage::Passed {
            self.counters.count(Event::FalsePositive);
        }
        if !found && self.policy.defence.is_some() {
            self.defence.count_bogus();
            callers.loaded_nothing(token, now);
        }
        false_absent
    }

    /// Ends a lease. A `backoff`, even of zero, reports a failed load.
    pub fn release(
        &mut self,
        entry: &mut Entry,
        token: Token,
        backoff: Option<Millis>,
        now: Millis,
    ) -> bool {
        let released = entry.release(token, now, backoff.unwrap_or(0));
        match &self.policy.breaker {
            Some(rule) if released && backoff.is_some() => self.breaker.failed(token, rule, now),
            _ => self.breaker.lease_now_ends(token, now),
        }
        released
    }

    pub fn renew(&mut self, entry: &mut Entry, token: Token, until: Millis) -> bool {
        let renewed = entry.renew(token, until);
        if renewed {
            self.breaker.lease_now_ends(token, until);
        }
        renewed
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
