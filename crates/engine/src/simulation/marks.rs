//! A feed that lags, stalls and is rewound marks a filter, on nodes whose clocks disagree and step
//! back. Whatever happens, an ABSENT's age must be true: that is all a confirming client relies on.

use super::filters::{read_through, stored};
use crate::cache::Cache;
use crate::filter::{Filter, Generation, Portable, Recipe, Role};
use crate::{FOREVER, Millis};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::VecDeque;

const TRUST: Millis = 400;

enum Event {
    Row(usize),
    /// A reading of the node's clock.
    Heartbeat(Millis),
}

struct World {
    rng: StdRng,
    /// The true time, and how far the node's clock is ahead of it.
    now: Millis,
    skew: Millis,
    cache: Cache,
    filter: Filter,
    /// When each row was committed.
    rows: Vec<Millis>,
    log: VecDeque<Event>,
    /// How many rows the feed has added.
    position: usize,
    /// What a replica or a snapshot holds, with the position then.
    copy: (Filter, usize),
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: StdRng::seed_from_u64(seed),
            now: 1 << 40,
            skew: 1 << 20,
            cache: Cache::new(StdRng::seed_from_u64(seed)),
            filter: Filter::default(),
            rows: Vec::new(),
            log: VecDeque::new(),
            position: 0,
            copy: (Filter::default(), 0),
        };
        world.read_clock();
        world.rebuild();
        world.filter.mark(world.cache.clock.wall(), TRUST, world.cache.now(|| 0));
        world.copy.0 = stored(&world.filter);
        world
    }

    fn read_clock(&mut self) {
        self.cache.clock.set(self.now + self.skew);
    }

    fn add(&mut self, role: Role, rows: impl Iterator<Item = usize>) {
        let ids: Vec<String> = rows.map(|row| row.to_string()).collect();
        self.filter.generation_mut(role).unwrap().add(&ids, false, Portable);
    }

    fn rebuild(&mut self) {
        let recipe = Recipe { capacity: 1000, ..Recipe::DEFAULT };
        let generation = Generation::new(recipe, self.rng.random(), recipe.first_layer());
        self.filter.reserve(b"", generation, self.cache.now(|| 0));
        self.add(Role::Building, 0..self.rows.len());
        self.filter.commit(FOREVER, self.cache.clock.wall());
    }

    fn feed(&mut self) {
        let present = self.cache.now(|| 0);
        match self.log.pop_front() {
            Some(Event::Row(row)) => {
                self.add(Role::Live, row..row + 1);
                self.position = row + 1;
            }
            Some(Event::Heartbeat(time)) if self.filter.takes_mark(time, present) => {
                self.filter.mark(time, TRUST, present);
            }
            _ => {}
        }
    }

    /// The feed drops its heartbeats whenever it is no longer on the clock that it read.
    fn rewind(&mut self) {
        self.log = (self.position..self.rows.len()).map(Event::Row).collect();
    }

    fn step(&mut self) {
        self.now += self.rng.random_range(0..10);
        self.read_clock();
        match self.rng.random_range(0..200) {
            0 => {
                self.skew -= self.rng.random_range(1..TRUST);
                self.read_clock();
                self.rewind();
            }
            1 => {
                // Time passes while it happens, so the new clock need not seem to go back.
                self.now += TRUST / 2;
                self.skew = self.skew + self.rng.random_range(0..TRUST) - TRUST / 2;
                self.cache.set_role(false);
                self.read_clock();
                (self.filter, self.position) = self.copy.clone();
                self.rewind();
            }
            2 => self.now += self.rng.random_range(0..2 * TRUST),
            3 => self.filter.suspend(),
            4..=7 => self.rebuild(),
            8..=19 => self.copy = (stored(&self.filter), self.position),
            20..=59 => {
                self.log.push_back(Event::Row(self.rows.len()));
                self.rows.push(self.now);
            }
            60..=89 => self.log.push_back(Event::Heartbeat(self.cache.clock.wall())),
            _ => self.feed(),
        }
        self.read_clock();
    }

    /// The age, if the shipped read turns that row away.
    fn absent_age(&mut self, row: usize) -> Option<Millis> {
        read_through(&mut self.cache, &mut self.filter, row.to_string().as_bytes())
    }
}

#[test]
fn a_row_is_absent_only_while_it_is_younger_than_the_mark_and_its_trust() {
    let mut rejections = 0;
    for seed in 0..30 {
        let mut world = World::new(seed);
        for _ in 0..2000 {
            world.step();
            // The oldest row that the feed has not added is the likeliest to expose a false age.
            let row = world.position;
            let Some(committed) = world.rows.get(row).copied() else { continue };
            if let Some(age) = world.absent_age(row) {
                let existed_for = world.now - committed;
                assert!((existed_for.max(1)..TRUST).contains(&age), "seed {seed}: {age}");
                rejections += 1;
            }
        }
    }
    assert!(rejections > 3000, "only {rejections} to judge");
}
