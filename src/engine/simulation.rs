//! One key on a virtual clock: readers, waiters, slow and dying loaders, and every kind of
//! invalidation, in seeded orders. An oracle that keeps a list of all loaders checks the promises.

use super::codec::Writer;
use super::entry::Entry;
use super::lease::GRACE;
use super::queue::{Lane, Queue, Spot, Waiter};
use super::read::{Answer, Request, Status};
use super::token::{Passage, Token};
use super::ttl::Lifetime;
use super::zone::Zone;
use super::{FOREVER, Millis};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;

const LENGTHS: [Millis; 7] = [1, 50, 200, 3000, GRACE - 1, GRACE, 40_000];

#[derive(Clone, Copy)]
struct Loader {
    token: Token,
    /// The row as the database had it when the lease was granted.
    row: u64,
    held_until: Millis,
    /// By a fill, an invalidation, or the end of a settle window.
    is_void: bool,
}

struct World {
    rng: StdRng,
    now: Millis,
    zone: Zone,
    /// The key as the server holds it: an encoded head, and its expiry.
    stored: Option<(Vec<u8>, Millis)>,
    cached_row: u64,
    row: u64,
    queue: Queue<Request>,
    /// Those that have neither filled nor released. Some never will.
    loaders: Vec<Loader>,
    settle_until: Millis,
    backoff_until: Millis,
    seen: BTreeMap<String, u64>,
}

fn spot() -> Spot {
    Spot { database: 0, key: [].into() }
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            now: 1_000_000,
            zone: Zone::default(),
            stored: None,
            cached_row: 0,
            row: 0,
            queue: Queue::default(),
            loaders: Vec::new(),
            settle_until: 0,
            backoff_until: 0,
            seen: BTreeMap::new(),
        }
    }

    fn length(&mut self) -> Millis {
        *LENGTHS.choose(&mut self.rng).unwrap()
    }

    fn length_or_zero(&mut self) -> Millis {
        if self.rng.random_bool(0.3) { self.length() } else { 0 }
    }

    fn note(&mut self, what: impl ToString) {
        *self.seen.entry(what.to_string()).or_default() += 1;
    }

    fn entry(&self) -> Entry {
        let live = self.stored.as_ref().filter(|(_, expiry)| self.now <= *expiry);
        live.map_or_else(Entry::default, |(head, expiry)| {
            Entry::decode(head).unwrap().0.at(self.now, *expiry)
        })
    }

    fn save(&mut self, entry: Entry) {
        let head = Writer::collect(|out| entry.encode_head(out));
        self.stored = (!entry.is_empty()).then_some((head, entry.expiry()));
    }

    fn holds(&self, loader: &Loader) -> bool {
        !loader.is_void && self.now < loader.held_until
    }

    fn has_holder(&self) -> bool {
        self.loaders.iter().any(|loader| self.holds(loader))
    }

    fn void_tokens(&mut self) {
        self.loaders.iter_mut().for_each(|loader| loader.is_void = true);
        self.backoff_until = 0;
    }

    fn resolve(&mut self, request: &Request) -> Answer {
        let (mut entry, now, had_holder) = (self.entry(), self.now, self.has_holder());
        let cached = entry.cached(now, request.fresh_only);
        let answer = match cached {
            Some(cached) if !entry.wants_refresh(cached, now, || false) => cached,
            _ => {
                let lease = self.zone.lease(&mut entry, request, true, now, &mut self.rng);
                cached.map_or(lease, |cached| Answer { token: lease.token, ..cached })
            }
        };
        match answer.status {
            Status::Hit | Status::Null => {
                assert_eq!(self.cached_row, self.row, "an old row is served")
            }
            Status::Stale => assert!(!request.fresh_only),
            Status::Busy => assert!(had_holder, "BUSY, and nobody is loading"),
            Status::Failed => assert!(now < self.backoff_until, "FAILED, and nothing has failed"),
            status => assert_eq!(status, Status::Miss),
        }
        if let Some(token) = answer.token {
            assert!(!had_holder, "two hold the lease");
            assert!(now >= self.backoff_until, "a lease during a back-off");
            let held_until = now + request.lease.unwrap();
            self.loaders.push(Loader { token, row: self.row, held_until, is_void: false });
            self.save(entry);
        }
        self.note(format!("{:?}", answer.status));
        answer
    }

    fn read(&mut self) {
        let (fresh_only, lease) = (self.rng.random_bool(0.3), Some(self.length()));
        let request = Request { fresh_only, lease, passage: Passage::Ungated, caller: None };
        let answer = self.resolve(&request);
        if answer.status == Status::Busy {
            let lane = if fresh_only { Lane::FreshRead } else { Lane::Read };
            let deadline = self.now + self.length();
            self.queue.join(Waiter { spot: spot(), lane, deadline, name: None, wish: request });
            self.queue.check_by(&spot(), self.now + answer.ms);
        }
    }

    fn serve_waiters(&mut self) {
        let (mut lanes, mut check_at) = (vec![Lane::Read, Lane::FreshRead], None);
        while let Some(ticket) = self.queue.oldest(&spot(), &lanes) {
            let &Waiter { lane, wish, .. } = self.queue.get(ticket).unwrap();
            match self.resolve(&wish) {
                Answer { status: Status::Busy, ms, .. } => {
                    lanes.retain(|other| *other != lane);
                    check_at = Some(self.now + ms);
                }
                _ => {
                    self.queue.leave(ticket);
                    self.note("woken");
                }
            }
        }
        self.queue.check_at(&spot(), check_at);
    }

    fn store_finding(&mut self, mut entry: Entry, row: u64) {
        let stale = if self.rng.random_bool(0.1) { FOREVER } else { self.length_or_zero() };
        let (ttl, early) = (Some(self.length()), Some(self.length_or_zero()));
        let lifetime = Lifetime { ttl, jitter: None, stale: Some(stale), early };
        entry.fill(match self.rng.random_bool(0.8) {
            true => self.zone.value_content(lifetime, self.now, &mut self.rng),
            false => self.zone.null_content(ttl, false, self.now),
        });
        assert!(self.settle_until == 0 || entry.content.until() <= self.settle_until);
        self.cached_row = row;
        self.save(entry);
        self.void_tokens();
    }

    fn fill(&mut self, index: usize) {
        let (loader, entry) = (self.loaders.swap_remove(index), self.entry());
        if self.zone.accepts_fill(&entry, Some(loader.token)) {
            assert!(!loader.is_void, "a fill lands after an invalidation or another fill");
            self.note(if self.holds(&loader) { "fill" } else { "late fill" });
            self.store_finding(entry, loader.row);
        } else {
            assert!(loader.is_void || self.now >= loader.held_until + GRACE, "a slow load is lost");
            self.note("refused fill");
        }
    }

    fn release_or_renew(&mut self, index: usize) {
        let (loader, mut entry, now) = (self.loaders[index], self.entry(), self.now);
        let is_holder = self.holds(&loader);
        if self.rng.random_bool(0.5) {
            let until = now + self.length();
            assert_eq!(self.zone.renew(&mut entry, loader.token, until), is_holder);
            if is_holder {
                self.loaders[index].held_until = until;
            }
        } else {
            let backoff = self.length_or_zero();
            assert_eq!(self.zone.release(&mut entry, loader.token, Some(backoff), now), is_holder);
            if is_holder {
                self.loaders.swap_remove(index);
                self.backoff_until = now + backoff;
            }
        }
        if is_holder {
            self.save(entry);
        }
    }

    /// The row changes, and the cache is told in one of the ways that count.
    fn update_row(&mut self) {
        let mut entry = self.entry();
        self.row += 1;
        self.void_tokens();
        match self.rng.random_range(0..4) {
            0 => (self.stored, self.settle_until) = (None, 0),
            1 => self.store_finding(entry, self.row),
            _ => {
                let (soft, settle) = (self.length_or_zero(), self.length_or_zero());
                entry.invalidate(self.now, soft, settle);
                if settle > 0 {
                    self.settle_until = self.settle_until.max(self.now + settle);
                }
                self.save(entry);
            }
        }
    }

    /// Jumps ahead, but no further than the next alarm. Only an alarm serves the waiters.
    fn pass_time(&mut self) {
        self.now = (self.now + self.length()).min(self.queue.next_alarm().unwrap_or(FOREVER));
        if (1..=self.now).contains(&self.settle_until) {
            self.loaders.iter_mut().for_each(|loader| loader.is_void = true);
            self.settle_until = 0;
        }
        if !self.queue.due_spots(self.now).is_empty() {
            self.serve_waiters();
        }
        for ticket in self.queue.overdue(self.now) {
            assert_eq!(self.queue.leave(ticket).unwrap().deadline, self.now, "a wait ran over");
            self.note("timeout");
        }
    }

    fn step(&mut self) {
        let loader =
            (!self.loaders.is_empty()).then(|| self.rng.random_range(0..self.loaders.len()));
        match (self.rng.random_range(0..20), loader) {
            (0..=7, _) => self.read(),
            (8..=14, _) => self.pass_time(),
            (write, loader) => {
                match (write, loader) {
                    (15..=16, Some(index)) => self.fill(index),
                    (17..=18, Some(index)) => self.release_or_renew(index),
                    _ => self.update_row(),
                }
                self.serve_waiters();
            }
        }
        assert!(self.queue.is_empty() || self.has_holder(), "someone waits for nobody");
        // Some loaders die.
        if self.loaders.len() > 4 && !self.holds(&self.loaders[0]) {
            self.loaders.remove(0);
        }
    }
}

#[test]
fn the_promises_hold_in_every_seeded_history() {
    let mut seen = BTreeMap::<String, u64>::new();
    for seed in 0..300 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..2000).for_each(|_| world.step());
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    assert!(seen.len() == 11 && seen.values().all(|count| *count > 500), "too tame: {seen:?}");
}
