//! Instances keep a sharded filter built from its source, while rows are created and the shards go
//! through all that can lose an add. No real row may be turned away, and no scan may be needless.

use crate::answer::Status;
use crate::cache::{Cache, GateSource, Read, Reading};
use crate::codec::Writer;
use crate::duration::MINUTE;
use crate::filter::{Claim, Filter, Generation, NoBuild, Now, Outline, Portable, Recipe, Role};
use crate::in_memory::Server;
use crate::{FOREVER, Millis};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;

const SHARDS: usize = 3;
const PROMOTION_WAIT: Millis = 3000;
const EVERY: Millis = 10 * MINUTE;

/// As a snapshot or a replica has it.
pub fn stored(filter: &Filter) -> Filter {
    let outline = Writer::collect(|out| filter.outline().encode(out));
    let mut copy = filter.clone();
    copy.adopt(Outline::decode(&outline).unwrap());
    copy
}

/// The mark's age, if the shipped reads turn that id away.
pub fn read_through(cache: &mut Cache, filter: &mut Filter, id: &[u8]) -> Option<Millis> {
    let mut server = Server::at(cache.clock.wall());
    server.filters.insert(b"f".to_vec(), std::mem::take(filter));
    let read = Read { gate: Some(GateSource::Filter { name: &b"f"[..], id }), ..Read::default() };
    let key = &mut server.key(b"k");
    let ages = [cache.read_only(key, &read), cache.read(key, &read)].map(|reading| match reading {
        Ok(Reading::Answered(answer)) if answer.status() == Status::Absent => Some(answer.ms),
        _ => None,
    });
    assert_eq!(ages[0], ages[1], "GET_RO and GET disagree");
    *filter = server.filters.pop_first().unwrap().1;
    ages[0]
}

/// An instance's next command, as the manual orders them.
#[derive(Clone, Default)]
enum Step {
    #[default]
    Rest,
    Ask(usize),
    /// With the shards that it holds, in the order in which it got them.
    Force(Vec<usize>),
    Scan(Vec<usize>),
    Commit(Vec<usize>),
}

struct World {
    rng: StdRng,
    time: Millis,
    cache: Cache,
    shards: [Filter; SHARDS],
    /// A snapshot, a lagging replica or a key of another name.
    backups: [Filter; SHARDS],
    rows: usize,
    instances: [(Step, u64); 4],
    scans: u64,
    /// Until then, some adds go to the old primary.
    demoted_at: Millis,
    /// The planted fault: an operator trusts whatever is inherited.
    trusts_blindly: bool,
    seen: BTreeMap<&'static str, u64>,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            time: 1 << 40,
            cache: Cache::new(StdRng::seed_from_u64(seed)),
            shards: Default::default(),
            backups: Default::default(),
            rows: 30,
            instances: Default::default(),
            scans: 0,
            demoted_at: 0,
            trusts_blindly: false,
            seen: BTreeMap::new(),
        }
    }

    fn now(&mut self) -> Now {
        self.cache.clock.set(self.time);
        self.cache.now(|| 0)
    }

    fn see(&mut self, sight: &'static str) {
        *self.seen.entry(sight).or_default() += 1;
    }

    fn add(&mut self, role: Role, row: usize) {
        if let Some(generation) = self.shards[row % SHARDS].generation_mut(role) {
            generation.add(&[row.to_string()], false, Portable);
        }
    }

    fn create(&mut self) {
        if self.demoted_at <= self.time {
            [Role::Live, Role::Building].into_iter().for_each(|role| self.add(role, self.rows));
        }
        self.rows += 1;
    }

    fn claim(&mut self, shard: usize, token: &[u8], is_forced: bool) -> Result<(), NoBuild> {
        let (now, recipe) = (self.now(), Recipe { capacity: 40, ..Recipe::DEFAULT });
        let filter = &mut self.shards[shard];
        let existing = filter.current().is_some().then_some(&*filter);
        let claim = Claim { recipe, every: EVERY, is_forced };
        let recipe = claim
            .judge(existing, token, now, self.cache.promotion_wait(PROMOTION_WAIT))
            .map_err(|(why, _)| why)?;
        filter.reserve(
            token,
            Generation::new(recipe, self.rng.random(), recipe.first_layer()),
            now,
        );
        Ok(())
    }

    fn abort(&mut self, token: &[u8]) -> Step {
        let now = self.now();
        self.shards.iter_mut().filter(|it| it.is_built_by(token, now)).for_each(Filter::abort);
        self.see("aborted");
        Step::Rest
    }

    fn act(&mut self) {
        let index = self.rng.random_range(0..self.instances.len());
        let (step, mut number) = self.instances[index].clone();
        let (token, now) = (&number.to_le_bytes(), self.now());
        let step = match step {
            Step::Rest => {
                number = self.rng.random();
                Step::Ask(0)
            }
            Step::Ask(shard) => match self.claim(shard, token, false) {
                Ok(()) => Step::Force(vec![shard]),
                Err(NoBuild::Current) if shard + 1 < SHARDS => Step::Ask(shard + 1),
                Err(_) => Step::Rest,
            },
            Step::Force(held) => match (0..SHARDS).find(|shard| !held.contains(shard)) {
                None => Step::Scan(held),
                Some(shard) => match self.claim(shard, token, true) {
                    Ok(()) => Step::Force([held, vec![shard]].concat()),
                    Err(_) => self.abort(token),
                },
            },
            Step::Scan(held) if self.shards.iter().all(|it| it.is_built_by(token, now)) => {
                (0..self.rows).for_each(|row| self.add(Role::Building, row));
                self.scans += 1;
                Step::Commit(held)
            }
            Step::Scan(_) => self.abort(token),
            Step::Commit(mut held) => match held.pop() {
                None => Step::Rest,
                Some(shard) if self.shards[shard].is_built_by(token, now) => {
                    self.shards[shard].commit(FOREVER, now.time);
                    Step::Commit(held)
                }
                Some(_) => self.abort(token),
            },
        };
        self.instances[index] = (step, number);
    }

    fn disturb(&mut self) {
        let shard = self.rng.random_range(0..SHARDS);
        match self.rng.random_range(0..10) {
            0 | 1 => self.backups = self.shards.each_ref().map(Filter::clone),
            // A restart.
            2 => {
                self.shards = self.backups.clone();
                self.demoted_at = 0;
                self.cache.set_role(false);
            }
            // RESTORE, or a slot's move.
            3 if self.backups[shard].current().is_some() => {
                self.shards[shard] = stored(&self.backups[shard]);
            }
            // RENAME, each way.
            4 => {
                [&self.shards[shard], &self.backups[shard]].into_iter().for_each(Filter::doubt);
                std::mem::swap(&mut self.shards[shard], &mut self.backups[shard]);
            }
            5 => {
                std::mem::swap(&mut self.shards, &mut self.backups);
                self.cache.databases_swapped([0, 1]);
            }
            // A writer gives up on an add, and says so.
            6 => {
                self.shards[self.rows % SHARDS].report_lost_adds();
                self.rows += 1;
            }
            // A replica lacks the latest row, is read all the same, and is promoted.
            7 => {
                self.cache.set_role(true);
                self.rows += 1;
                self.check();
                self.cache.set_role(false);
                self.demoted_at = self.time + PROMOTION_WAIT;
            }
            8 => self.instances[shard].0 = Step::Rest,
            _ => self.time += 2 * MINUTE,
        }
        let now = self.now();
        for shard in self.shards.iter_mut().filter(|_| self.trusts_blindly) {
            shard.trust(now).ok();
        }
    }

    fn turns_away(&mut self, id: usize) -> bool {
        self.now();
        let (shard, id) = (&mut self.shards[id % SHARDS], id.to_string());
        read_through(&mut self.cache, shard, id.as_bytes()).is_some()
    }

    /// The newest rows are the likeliest to be missing.
    fn check(&mut self) {
        for row in self.rows - SHARDS..self.rows {
            assert!(!self.turns_away(row), "the real row {row} is turned away");
        }
        let sight = if self.turns_away(self.rows + 1000) { "gating" } else { "open" };
        self.see(sight);
    }

    fn step(&mut self) {
        self.time += 100;
        match self.rng.random_range(0..100) {
            0..2 => self.disturb(),
            2..10 => self.create(),
            _ => self.act(),
        }
        self.check();
    }

    /// How many scans the instances make when they are left alone.
    fn settle(&mut self) -> u64 {
        let before = self.scans;
        (0..1000).for_each(|_| self.act());
        let now = self.now();
        assert!(self.shards.iter().all(|shard| shard.is_gating(now)), "the gate stays open");
        self.scans - before
    }
}

#[test]
fn no_real_row_is_turned_away_and_the_gate_always_comes_back() {
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in 0..40 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..2000).for_each(|_| world.step());
        world.time += 2 * MINUTE;
        world.settle();
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    let is_common = |sight| seen.get(sight).is_some_and(|count| *count >= 100);
    assert!(["gating", "open", "aborted"].into_iter().all(is_common), "too tame: {seen:?}");
}

#[test]
fn each_reason_for_a_build_costs_one_scan_however_many_ask() {
    type Event = fn(&mut World);
    let events: [(&str, Event, u64); 8] = [
        ("missing", |_| {}, 1),
        ("not yet due", |world| world.time += EVERY - 1, 0),
        ("due", |world| world.time += 1, 1),
        ("inherited", |world| world.cache.set_role(false), 1),
        ("a shard is missing", |world| world.shards[2] = Filter::default(), 1),
        ("a shard has lost adds", |world| world.shards[1].doubt(), 1),
        ("full", |world| (0..70).for_each(|_| world.create()), 1),
        ("another database is swapped", |world| world.cache.databases_swapped([1, 2]), 0),
    ];
    for seed in 0..100 {
        let mut world = World::new(seed);
        for (name, event, scans) in events {
            event(&mut world);
            assert_eq!(world.settle(), scans, "{name}, seed {seed}");
        }
    }
}

#[test]
#[should_panic(expected = "is turned away")]
fn a_filter_that_gates_after_losing_adds_is_caught() {
    let mut world = World::new(1);
    world.trusts_blindly = true;
    (0..2000).for_each(|_| world.step());
}
