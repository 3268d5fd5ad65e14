//! GUARD.GET with AFTER or MAXSTALE: it serves only what the key's feeds vouch for.
//!
//! A load that is under way counts as a cached value does. The follower voids its lease with the
//! change that outdates it, so it may be waited for only where a value could be served.

use super::Cache;
use super::read::{Decision, GateSource, Read, Reading};
use super::requests::LeaseRequest;
use crate::Error;
use crate::answer::{Answer, Rule, Status};
use crate::entry::Entry;
use crate::filter::Now;
use crate::keyspace::{Access, Keyspace};
use crate::memory_limits::Memory;
use rand::RngExt;
use rand::rngs::StdRng;

impl Cache {
    #[inline(never)]
    pub(super) fn read_checked<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
    ) -> Result<Reading, Error> {
        // It follows a read that said "no row", and that one has been counted and audited.
        let is_repeat = read.max_staleness.is_none();
        let read = &Read { fresh_only: read.fresh_only || !is_repeat, ..*read };
        let (database, now) = (keys.database(), self.now(|| keys.database()));
        let proof = read.after.map_or(&[][..], AsRef::as_ref);
        let max_age = read.max_staleness.unwrap_or(0);
        let vouched = self.feeds.vouch((database, keys.name()), proof, max_age, now);

        let mut caller = self.caller(keys.name(), read.caller.map(AsRef::as_ref));
        let draw =
            |rng: &mut StdRng, share| if is_repeat { share >= 1.0 } else { rng.random_bool(share) };
        let decision = self.decide(keys, Access::Read, read, caller.as_mut(), draw)?;
        let stands = |cache: &Self, answer: Answer| match answer.status() {
            Status::Hit | Status::Stale => is_repeat || vouched.values,
            Status::Null if answer.tags == 0 => vouched.untagged_markers,
            Status::Null => vouched.tagged_markers,
            Status::Absent => cache.confirms_absent(database, read, answer, now),
            Status::Busy => false,
            _ => true,
        };
        let answer = match decision {
            Decision::Cached { answer, .. } | Decision::Uncached { admitted: Err(answer), .. } => {
                answer
            }
            Decision::Uncached { admitted: Ok(gate_result), .. }
                if !(if is_repeat { vouched.tagged_markers } else { vouched.values }) =>
            {
                let (fresh_only, length) = (read.fresh_only, read.lease);
                let request = LeaseRequest {
                    fresh_only,
                    length,
                    gate_result,
                    caller: caller.map(|it| it.fingerprint),
                };
                let answer = self.lease_in_turn(keys, &request)?;
                if stands(self, answer) {
                    self.observe(keys.name(), caller);
                    self.count(keys.name(), answer, false);
                    return Ok(Reading::Answered(answer));
                }
                answer
            }
            _ => return self.finish_read(keys, read, decision, caller),
        };
        match (stands(self, answer), answer.status()) {
            (true, Status::Null | Status::Absent) if is_repeat => Ok(Reading::Answered(answer)),
            (true, _) => self.finish_read(keys, read, decision, caller),
            (false, _) if read.after.is_none() => Ok(Reading::NeedsBarrier),
            (false, _) => {
                let answer = self.bypass(keys.name());
                self.observe(keys.name(), caller);
                self.count(keys.name(), answer, false);
                Ok(Reading::Answered(answer))
            }
        }
    }

    fn confirms_absent<A: AsRef<[u8]>>(
        &self,
        database: i32,
        read: &Read<A>,
        absent: Answer,
        now: Now,
    ) -> bool {
        match (&read.gate, &read.after) {
            (Some(GateSource::Filter { name, .. }), Some(proof)) => self.feeds.confirms_absent(
                (database, name.as_ref()),
                absent.ms,
                proof.as_ref(),
                now,
            ),
            // The filter's own node has seen the proof.
            (_, proof) => proof.is_some(),
        }
    }

    /// A load with no lease, if the breaker and the budget allow one.
    fn bypass(&mut self, key: &[u8]) -> Answer {
        let state = self.policies.of(key);
        state.obstacle(&Entry::default(), None, Memory::Plenty, self.clock).unwrap_or_else(|| {
            state.charge_load(self.clock);
            Answer::new(Rule::Unvouched, 0)
        })
    }
}
