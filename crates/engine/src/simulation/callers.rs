//! The applications: their commands, and what they make of the replies.

use super::oracle::{Fate, TagFate};
use super::tags::{TAGGED_ROW, hashes_for};
use super::world::{Blocked, Caller, ROWS, Reader, World};
use crate::FOREVER;
use crate::answer::{Answer, Rule};
use crate::cache::{
    Fill, Finding, GateSource, Invalidation, Read, Reading, Release, Renewal, Wait, WaitResult,
};
use crate::filter::{Filter, Generation, Portable, Recipe};
use crate::keyspace::{Keyspace, Writes};
use crate::queue::Ticket;
use crate::ttl::{Jitter, Lifetime};
use rand::RngExt;

const FILTER: &[u8] = b"filter";

impl World {
    pub fn build_filter(&mut self) {
        let recipe = Recipe { capacity: 10, error_rate: 1e-6, ..Recipe::DEFAULT };
        let mut generation = Generation::new(recipe, 0, recipe.first_layer());
        generation.add(&ROWS, false, Portable);
        let mut filter = Filter::default();
        filter.reserve(b"", generation, self.cache.now(|| 0));
        filter.commit(FOREVER, 0);
        self.server.filters.insert(FILTER.to_vec(), filter);
    }

    pub fn call(&mut self) {
        let row = self.rng.random_range(0..ROWS.len());
        let loaders = self.oracle.rows[row].loaders.len();
        // Mostly the latest, who may still hold the lease.
        let pick = self.rng.random_range(0..2 * loaders + 1);
        let loader = loaders.checked_sub(1).map(|latest| latest.min(pick));
        match (self.rng.random_range(0..47), loader) {
            (0..15, _) => self.read(row),
            (15, _) => self.read_bogus_id(),
            (16..21, Some(loader)) => self.fill(row, loader),
            (21..27, Some(loader)) => self.release(row, loader),
            (27..29, Some(loader)) => self.renew(row, loader),
            (29..32, _) => self.update(row),
            (32..36, _) => self.lock(),
            (36..39, _) => self.unlock(),
            (39..42, _) => self.invalidate_a_tag(),
            (42, _) => self.sweep_the_lock(),
            (45..47, _) => self.verify_the_lock(),
            (43, _) => self.read_only(row),
            _ => self.read(row),
        }
        // Some loaders die.
        if loaders > 6 && !self.oracle.holds(&self.oracle.rows[row].loaders[0]) {
            self.oracle.rows[row].loaders.remove(0);
        }
    }

    fn read(&mut self, row: usize) {
        let reader = Reader { row, fresh_only: self.rng.random_bool(0.3), lease: self.length() };
        let read = Read {
            after: None,
            max_staleness: None,
            gate: Some(GateSource::Filter { name: FILTER, id: ROWS[row] }),
            wait: self.length_or_zero().max(self.length_or_zero()),
            lease: Some(reader.lease),
            fresh_only: reader.fresh_only,
            caller: None,
            is_brief: self.rng.random_bool(0.2),
        };
        let explanation = self.run(ROWS[row], |cache, key| cache.explain(key, &read)).unwrap();
        let reading = self.run(ROWS[row], |cache, key| cache.read(key, &read)).unwrap();
        self.unblock();
        let status = match reading {
            Reading::Answered(answer) => {
                self.take_answer(reader, answer);
                answer.status().name().to_str().unwrap()
            }
            Reading::Waiting(wait) => {
                self.block(wait, Caller::Reader(reader));
                "BUSY"
            }
            Reading::NeedsGate | Reading::NeedsBarrier => panic!("the read named its filter"),
        };
        // A waiter may have come first.
        if explanation.number("waiters").is_none() {
            assert_eq!(explanation.text("status"), Some(status));
            self.note("explained");
        }
    }

    fn read_only(&mut self, row: usize) {
        let reader = Reader { row, fresh_only: self.rng.random_bool(0.3), lease: 0 };
        let gate = Some(GateSource::Filter { name: FILTER, id: ROWS[row] });
        let read = Read { gate, fresh_only: reader.fresh_only, ..Read::default() };
        let reading = self.run(ROWS[row], |cache, key| cache.read_only(key, &read));
        let Ok(Reading::Answered(answer)) = reading else { panic!("no answer") };
        assert!(answer.token.is_none() && self.server.changed.is_empty(), "it has written");
        if answer.rule != Rule::Free {
            self.take_answer(reader, answer);
        }
        self.note("read only");
    }

    fn read_bogus_id(&mut self) {
        let name = b"row:bogus";
        let read = Read {
            gate: Some(GateSource::Filter { name: FILTER, id: &name[..] }),
            ..Read::default()
        };
        let reading = self.run(name, |cache, key| cache.read(key, &read));
        assert!(matches!(reading, Ok(Reading::Answered(Answer { rule: Rule::Filter, .. }))));
        assert!(!self.server.keys.contains_key(&name[..]));
        self.note("Filter");
    }

    fn take_answer(&mut self, reader: Reader, answer: Answer) {
        let key = self.server.key(ROWS[reader.row]);
        let version = || str::from_utf8(key.value().unwrap()).unwrap().parse().unwrap();
        self.oracle.check_answer(reader, answer, answer.status().has_value().then(version));
        self.note(format!("{:?}", answer.rule));
    }

    pub fn block(&mut self, wait: Wait, caller: Caller) {
        assert!(!self.server.is_atomic, "a transaction blocks");
        self.blocked.insert(
            wait.ticket,
            Blocked { caller, deadline: self.oracle.steady + wait.length + 1 },
        );
    }

    pub fn end_wait(&mut self, ticket: Ticket, result: WaitResult) {
        let is_first_locker = !self
            .blocked
            .range(..ticket)
            .any(|(_, other)| matches!(other.caller, Caller::Locker { .. }));
        let Blocked { caller, deadline } = self.blocked.remove(&ticket).expect("one reply");
        match (caller, result) {
            (Caller::Locker { length, came_at }, WaitResult::Lock(Some((token, grant)))) => {
                assert!(is_first_locker, "a locker jumps the queue");
                self.take_lock(&token, length, grant, came_at);
                self.note("lock in turn");
            }
            (Caller::Reader(reader), WaitResult::Read(answer)) if answer.rule != Rule::Leased => {
                self.take_answer(reader, answer);
            }
            (_, WaitResult::Failed(error)) => panic!("{error}"),
            _ if self.oracle.steady == deadline => self.note("timeout"),
            _ => {
                assert!(self.server.writes == Writes::Refused, "a wait ends early");
                self.note("let go by a fence");
            }
        }
    }

    /// Returns whether the write landed.
    fn store(&mut self, row: usize, version: u64, token: Option<&[u8]>) -> bool {
        let stale = if self.rng.random_bool(0.1) { FOREVER } else { self.length_or_zero() };
        let ttl = Some(self.length());
        let lifetime =
            Lifetime { ttl, jitter: None, stale: Some(stale), early: Some(self.length_or_zero()) };
        let text = version.to_string();
        let finding = match self.rng.random_bool(0.8) {
            true => Finding::Value(text.as_bytes(), lifetime),
            false => Finding::Nothing { ttl, deleted: false },
        };
        let has_landed = self
            .run(ROWS[row], |cache, key| {
                cache.fill(key, &Fill { finding, token, since: None, tag_hashes: hashes_for(row) })
            })
            .unwrap();
        self.oracle.rows[row].evicted_lease_until = 0;
        if has_landed {
            self.oracle.rows[row].marker_version = version;
            self.oracle.rows[row].void_tokens();
            self.oracle.tags.is_untouched |= row == TAGGED_ROW;
            self.maybe_lengthen(row);
        }
        has_landed
    }

    /// Neither a fill nor EXPIREJITTER may outlast a settle window.
    fn maybe_lengthen(&mut self, row: usize) {
        if self.rng.random_bool(0.2) {
            let lengthen = Some(Jitter::UpTo(0));
            self.run(ROWS[row], |cache, key| cache.expire(key, 100_000, lengthen)).unwrap();
        }
        let kept = self
            .run(ROWS[row], |cache, key| cache.explain(key, &Read::default()))
            .unwrap()
            .number("kept_ms");
        if let Some(end) = self.oracle.rows[row].settle_until {
            assert!(
                self.oracle.wall + kept.unwrap_or(0) <= end,
                "a fill outlasts its settle window"
            );
        }
    }

    fn fill(&mut self, row: usize, index: usize) {
        let loader = self.oracle.rows[row].loaders.remove(index);
        let is_holder = self.oracle.holds(&loader);
        let has_landed = self.store(row, loader.version, Some(&loader.token.text()));
        self.oracle.check_fill(loader, has_landed, row == TAGGED_ROW && self.loses_history);
        if has_landed && loader.tag_fate == TagFate::Outdated {
            self.oracle.tags.is_untouched = false;
            self.note("fill lands as stale");
        }
        if !has_landed && is_holder {
            self.unblock();
            self.check_lease_has_ended();
        }
        self.note(match (has_landed, is_holder) {
            (true, true) => "fill",
            (true, false) => "late fill",
            _ if loader.fate == Fate::Released => "fill after release",
            _ => "refused fill",
        });
    }

    fn release(&mut self, row: usize, index: usize) {
        let loader = self.oracle.rows[row].loaders[index];
        if loader.fate == Fate::InDoubt {
            return;
        }
        let backoff = self.rng.random_bool(0.4).then(|| self.length_or_zero());
        let release = Release { token: &loader.token.text()[..], backoff, batch: None };
        let was_held = self.run(ROWS[row], |cache, key| cache.unlock(key, &release)).unwrap();
        assert_eq!(was_held, self.oracle.holds(&loader));
        if was_held {
            self.oracle.rows[row].loaders[index].fate = Fate::Released;
            self.oracle.rows[row].backoff_until = self.oracle.wall + backoff.unwrap_or(0);
            backoff.inspect(|_| self.oracle.load_failed(loader.token));
        }
    }

    fn renew(&mut self, row: usize, index: usize) {
        let loader = self.oracle.rows[row].loaders[index];
        if loader.fate == Fate::InDoubt {
            return;
        }
        let (length, limit) = (self.length(), self.rng.random_bool(0.5).then(|| self.length()));
        let renewal = Renewal { token: &loader.token.text()[..], length, limit };
        let is_held = self.run(ROWS[row], |cache, key| cache.renew(key, &renewal)).unwrap();
        assert_eq!(is_held, self.oracle.holds(&loader));
        if is_held {
            let (wanted, allowed) =
                (self.oracle.wall + length, limit.unwrap_or(30_000).max(length));
            let end = wanted.min(loader.held_until.max(loader.granted_at + allowed));
            self.oracle.rows[row].loaders[index].held_until = end;
            if end < wanted {
                self.note("renewal cut short");
            }
        }
    }

    /// The row changes, and the cache is told in one of the ways that count.
    fn update(&mut self, index: usize) {
        let (soft, settle) = (self.length_or_zero(), self.length_or_zero());
        let way = self.rng.random_range(0..6);
        let now = self.oracle.wall;
        let row = &mut self.oracle.rows[index];
        if self.rng.random_ratio(1, 10) {
            // A repair's first sweep, which finds that this row is as it was.
            row.void_tokens();
            row.evicted_lease_until = 0;
            self.run(ROWS[index], |cache, key| cache.invalidate_all_but_value(key)).unwrap();
            return;
        }
        row.version += 1;
        let version = row.version;
        if way < 3 || soft == 0 {
            row.oldest_stale = version;
        }
        match way {
            0 => {
                row.clear();
                self.server.key(ROWS[index]).delete();
            }
            1 if index != TAGGED_ROW => {
                row.clear();
                self.server.key(ROWS[index]).set_string(version.to_string().as_bytes(), now + 3000);
                self.note("plain string");
            }
            1 | 2 => assert!(self.store(index, version, None)),
            _ => {
                row.void_tokens();
                row.evicted_lease_until = 0;
                row.settle_until = row.settle_until.max((settle > 0).then_some(now + settle));
                let call = Invalidation { soft, settle };
                self.run(ROWS[index], |cache, key| match way {
                    3 => cache.invalidate_cached(key, call),
                    _ => cache.invalidate(key, call),
                })
                .unwrap();
            }
        }
    }
}
