//! Writers commit, a follower lags, dies and repairs, and the node fails over to an old copy, while
//! readers follow the clients' protocol. No read may be older than it has been promised.

mod follower;
mod readers;

use crate::Millis;
use crate::cache::Cache;
use crate::filter::Filter;
use crate::in_memory::Server;
use follower::Follower;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use readers::Reader;
use std::collections::BTreeMap;

const ROWS: usize = 6;
const FILTER: &[u8] = b"rows";

#[derive(Clone, Copy, PartialEq)]
enum Plant {
    None,
    ReleasesEarly,
    JoinsABarrierInFlight,
    IgnoresTheSession,
}

/// One state of a row, and the step and the time of its commit.
#[derive(Clone, Copy)]
struct Commit {
    row: Option<u64>,
    step: u64,
    time: Millis,
}

/// What a failover or a restore goes back to.
struct Copy {
    server: Server,
    position: usize,
    is_repairing: bool,
}

struct World {
    rng: StdRng,
    plant: Plant,
    step: u64,
    cache: Cache,
    server: Server,
    copy: Option<Copy>,
    rows: [Vec<Commit>; ROWS],
    /// The row of each change. `None` is a change of the catalog, which hides those of some rows.
    log: Vec<Option<usize>>,
    follower: Follower,
    readers: Vec<Reader>,
    barriers: readers::Barriers,
    seen: BTreeMap<&'static str, u64>,
}

fn key(row: usize) -> Vec<u8> {
    format!("row:{row}").into()
}

impl World {
    fn new(seed: u64, plant: Plant) -> Self {
        let mut world = Self {
            rng: StdRng::seed_from_u64(seed),
            plant,
            step: 0,
            cache: Cache::new(StdRng::seed_from_u64(!seed)),
            server: Server::at(1 << 40),
            copy: None,
            rows: [(); ROWS].map(|()| vec![Commit { row: None, step: 0, time: 0 }]),
            log: vec![None],
            follower: Follower::default(),
            readers: Vec::new(),
            barriers: readers::Barriers::default(),
            seen: BTreeMap::new(),
        };
        world.cache.clock.set(world.server.now);
        world.open_session();
        world
    }

    fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn present(&self, row: usize) -> Option<u64> {
        self.rows[row].last().and_then(|commit| commit.row)
    }

    fn commit(&mut self) {
        let row = self.rng.random_range(0..ROWS);
        let state = self.rng.random_bool(0.5).then_some(self.step);
        self.rows[row].push(Commit { row: state, step: self.step, time: self.server.now });
        self.log.push(self.rng.random_bool(0.97).then_some(row));
    }

    fn take_copy(&mut self) {
        let stored = |(name, it): (&Vec<u8>, &Filter)| (name.clone(), super::filters::stored(it));
        let filters = self.server.filters.iter().map(stored).collect();
        let server = Server { keys: self.server.keys.clone(), filters, ..Server::at(0) };
        let Follower { position, .. } = self.follower;
        self.copy = Some(Copy { server, position, is_repairing: self.follower.is_repairing() });
    }

    fn fail_over(&mut self) {
        let Some(Copy { server, position, is_repairing }) = self.copy.take() else { return };
        self.server = Server { now: self.server.now, ..server };
        self.cache.set_role(false);
        self.follower.rewind(position, is_repairing);
        self.note("failover");
    }

    fn take_step(&mut self) {
        self.step += 1;
        self.server.now += u64::from(self.rng.random_bool(0.3));
        self.cache.clock.set(self.server.now);
        match self.rng.random_range(0..1000) {
            0..3 => self.fail_over(),
            3..10 => self.take_copy(),
            10..12 => self.follower.stall(self.rng.random_range(0..600)),
            12 => self.open_session(),
            13..50 => self.commit(),
            50..400 => self.follow(),
            _ => self.serve_a_reader(),
        }
        self.take_replies();
    }
}

fn run(seeds: u64, plant: Plant) -> BTreeMap<&'static str, u64> {
    let mut seen = BTreeMap::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World::new(seed, plant);
        (0..5000).for_each(|_| world.take_step());
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    seen
}

#[test]
fn no_read_is_older_than_it_was_promised() {
    let seen = run(100, Plant::None);
    let sights = [
        "failover",
        "repair",
        "confirmed NULL",
        "confirmed ABSENT",
        "consistent hit",
        "hit by age",
        "bypass",
        "no proof",
        "busy",
    ];
    let is_common = |sight: &&str| seen.get(sight).is_some_and(|count| *count >= 50);
    assert!(sights.iter().all(is_common), "too tame: {seen:?}");
}

#[test]
#[should_panic(expected = "is too old")]
fn a_barrier_that_is_released_early_is_caught() {
    run(100, Plant::ReleasesEarly);
}

#[test]
#[should_panic(expected = "is too old")]
fn a_reader_that_joins_a_barrier_in_flight_is_caught() {
    run(100, Plant::JoinsABarrierInFlight);
}

#[test]
#[should_panic(expected = "is too old")]
fn a_proof_that_outlives_a_failover_is_caught() {
    run(100, Plant::IgnoresTheSession);
}
