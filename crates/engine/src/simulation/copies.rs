//! Clients' copies of a filter, synced over a network that delays and loses replies, while the filter
//! goes through all that can happen to one. A copy may say Absent only if the server's own gate
//! said so at some moment of that read.

use crate::cache::Cache;
use crate::duration::MINUTE;
use crate::filter::{Filter, Generation, Portable, Recipe, Role};
use crate::journal::{Cursor, Journals, NoCopy, SyncRequest};
use crate::{FOREVER, Millis};
use guard_filter::copy::{FilterCopy, Verdict};
use guard_filter::update::Update;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;
use std::time::Duration;

const MAX_AGE: Millis = 40;
/// Of the three clients, the one with a max age.
const AGED: usize = 2;
/// Room for one page of adds, and for none.
const JOURNAL_LIMITS: [u64; 4] = [3000, 3000, 3000, 1000];

enum Sync {
    Sent,
    Answered(Result<Update<Vec<u8>>, NoCopy>),
}

struct Client {
    copy: FilterCopy<Duration>,
    /// With when it was sent.
    sync: Option<(Sync, Duration)>,
}

struct Read {
    client: usize,
    id: usize,
    begun: Duration,
    gate_said_absent: bool,
}

struct World {
    rng: StdRng,
    now: Millis,
    steps: u64,
    cache: Cache,
    journals: Journals,
    /// The filter under the name that clients sync, and one under another.
    filters: [Filter; 2],
    /// By id: when both filters got it, and through which client.
    rows: Vec<Option<(Millis, usize)>>,
    clients: [Client; 3],
    reads: Vec<Read>,
    /// The planted fault: a sync counts from its reply.
    stamps_late: bool,
    seen: BTreeMap<&'static str, u64>,
}

impl World {
    fn new(seed: u64) -> Self {
        let client = |max_age| Client {
            copy: FilterCopy::new(Duration::from_millis(max_age), u64::MAX),
            sync: None,
        };
        let mut world = Self {
            rng: StdRng::seed_from_u64(seed),
            now: 1 << 20,
            steps: 0,
            cache: Cache::new(StdRng::seed_from_u64(seed)),
            journals: Journals::default(),
            filters: Default::default(),
            rows: Vec::new(),
            clients: [0, 0, MAX_AGE].map(client),
            reads: Vec::new(),
            stamps_late: false,
            seen: BTreeMap::new(),
        };
        world.cache.clock.set(world.now);
        world.journals.set_limit(JOURNAL_LIMITS[0]);
        world.rebuild();
        world.filters[1] = world.filters[0].clone();
        world
    }

    /// The clients' clock. It is coarse, so that two steps can have the same time.
    fn client_time(&self) -> Duration {
        Duration::from_millis(self.now) + Duration::from_nanos(self.steps / 3)
    }

    fn see(&mut self, sight: &'static str) {
        *self.seen.entry(sight).or_default() += 1;
    }

    fn add(&mut self, filter: usize, id: usize) {
        let live = self.filters[filter].generation_mut(Role::Live).unwrap();
        while self.journals.add(live, &[id.to_string()], true, Portable).taken == 0 {
            live.grow(live.next_layers(1).next().unwrap());
            *self.seen.entry("growth").or_default() += 1;
        }
    }

    fn create(&mut self) {
        let (id, client) = (self.rows.len(), self.rng.random_range(0..self.clients.len()));
        (0..2).for_each(|filter| self.add(filter, id));
        self.rows.push(Some((self.now, client)));
        if client == AGED {
            let now = self.client_time();
            self.clients[AGED].copy.add(id.to_string().as_bytes(), now);
        }
    }

    fn rebuild(&mut self) {
        let recipe = Recipe { capacity: 4, ..Recipe::DEFAULT };
        let generation = Generation::new(recipe, self.rng.random(), recipe.first_layer());
        self.filters[0] = Filter::default();
        self.filters[0].reserve(b"", generation, self.cache.now(|| 0));
        self.filters[0].commit(FOREVER, self.now);
        // Reads ask only for recent ids.
        (self.rows.len().saturating_sub(8)..self.rows.len()).for_each(|id| self.add(0, id));
    }

    fn disturb(&mut self) {
        let present = self.cache.now(|| 0);
        match self.rng.random_range(0..14) {
            0..=2 => self.rebuild(),
            3 => self.filters[0].suspend(),
            4 | 5 => self.filters[0].mark(self.now, self.rng.random_range(1..400), present),
            // RENAME and SWAPDB, of a filter that has an id of its own.
            6 | 7 => {
                self.add(1, self.rows.len());
                self.rows.push(None);
                self.filters.swap(0, 1);
            }
            // COPY.
            8 => self.filters[1] = self.filters[0].clone(),
            // A restart or a slot's move: the same bits in another value, on another node.
            9 => {
                self.filters[0] = self.filters[0].clone();
                self.journals = Journals::default();
                self.journals.set_limit(JOURNAL_LIMITS[0]);
            }
            // A demotion, an add through GUARD.APPLY, and a promotion.
            10 => {
                self.cache.set_role(true);
                let live = self.filters[0].generation_mut(Role::Live).unwrap();
                live.add(&[self.rows.len().to_string()], false, Portable);
                self.rows.push(None);
                self.cache.set_role(false);
            }
            // GUARD.APPLY from a migration tool, with no change of role.
            11 => {
                let live = self.filters[0].generation_mut(Role::Live).unwrap();
                live.add(&[self.rows.len().to_string()], false, Portable);
                self.rows.push(None);
            }
            12 => self.journals.set_limit(JOURNAL_LIMITS[self.rng.random_range(0..4)]),
            _ => self.now += self.rng.random_range(0..12 * MINUTE),
        }
        if self.rng.random_bool(0.7) {
            self.filters[0].trust(self.cache.now(|| 0)).ok();
        }
    }

    /// One client's sync takes its next step.
    fn carry(&mut self) {
        let (now, index) = (self.client_time(), self.rng.random_range(0..self.clients.len()));
        let client = &mut self.clients[index];
        client.sync = match client.sync.take() {
            None => Some((Sync::Sent, now)),
            Some(_) if self.rng.random_ratio(1, 60) => {
                client.copy.doubt();
                None
            }
            Some((Sync::Sent, sent_at)) => {
                let cursor = Cursor::parse(client.copy.cursor().as_bytes());
                let request = SyncRequest { cursor, most_bytes: u64::MAX, prefix: b"" };
                let live = self.filters[0].generation(Role::Live).unwrap();
                let is_same_journal =
                    cursor.is_some_and(|it| Some(it.epoch) == live.journal_epoch());
                let present = self.cache.now(|| 0);
                let reply =
                    self.journals.sync(&mut self.filters[0], request, &mut self.cache, present);
                let sight = match &reply {
                    Ok(update) if update.state.name() == "new" && is_same_journal => "overflow",
                    Ok(update) if update.gate.gating_for.is_zero() => "lapsed",
                    Ok(update) => update.state.name(),
                    Err(why) => why.reason(),
                };
                *self.seen.entry(sight).or_default() += 1;
                Some((Sync::Answered(reply.map(|update| update.map_bits(<[u8]>::to_vec))), sent_at))
            }
            Some((Sync::Answered(Ok(update)), sent_at)) => {
                client.copy.apply(&update, if self.stamps_late { now } else { sent_at }).unwrap();
                None
            }
            Some((Sync::Answered(Err(_)), _)) => {
                client.copy.discard();
                None
            }
        };
    }

    fn begin_read(&mut self) {
        let client = self.rng.random_range(0..self.clients.len());
        let id = (self.rows.len() + 2).saturating_sub(self.rng.random_range(0..6));
        self.reads.push(Read { client, id, begun: self.client_time(), gate_said_absent: false });
    }

    fn judge_reads(&mut self) {
        let (now, present) = (self.client_time(), self.cache.now(|| 0));
        for mut read in std::mem::take(&mut self.reads) {
            let id = read.id.to_string().into_bytes();
            read.gate_said_absent |= self.filters[0].gate(&id, present, Portable).is_absent();
            match self.clients[read.client].copy.judge(&id, read.begun, || now) {
                Verdict::NeedsSync => self.reads.push(read),
                Verdict::AskServer => self.see("asks the server"),
                Verdict::Absent(_) if read.gate_said_absent => self.see("absent"),
                Verdict::Absent(_) => self.judge_old_answer(&read),
            }
        }
    }

    fn judge_old_answer(&mut self, read: &Read) {
        assert!(read.client == AGED, "id {} is Absent, though its add had returned", read.id);
        if let Some(Some((added_at, client))) = self.rows.get(read.id) {
            assert!(*client != AGED, "id {} is Absent in the client that added it", read.id);
            let begun = read.begun.as_millis() as Millis;
            assert!(begun <= added_at + MAX_AGE, "id {} is Absent past the max age", read.id);
        }
        self.see("absent within the max age");
    }

    fn step(&mut self) {
        self.steps += 1;
        self.now += u64::from(self.rng.random_ratio(1, 3));
        self.cache.clock.set(self.now);
        match self.rng.random_range(0..200) {
            0 => self.disturb(),
            1..=12 => self.create(),
            13..=50 => self.begin_read(),
            _ => self.carry(),
        }
        self.cache.clock.set(self.now);
        self.journals.sweep(&self.cache);
        self.judge_reads();
    }
}

#[test]
fn a_copy_says_absent_only_if_the_gate_did_during_that_read() {
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..8000).for_each(|_| world.step());
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    let sights = [
        "absent",
        "absent within the max age",
        "asks the server",
        "growth",
        "new",
        "partial",
        "current",
        "overflow",
        "lapsed",
        "not gating",
    ];
    let is_common = |sight: &&str| seen.get(sight).is_some_and(|count| *count >= 50);
    assert!(sights.iter().all(is_common), "too tame: {seen:?}");
}

#[test]
#[should_panic(expected = "though its add had returned")]
fn a_copy_that_answers_from_a_sync_sent_too_early_is_caught() {
    let mut world = World::new(1);
    world.stamps_late = true;
    (0..8000).for_each(|_| world.step());
}
