//! A cache and its server, and what a real server does around each command: it announces changes,
//! calls waiters back and rings the alarm.

use super::oracle::{BREAKER_OPEN, BUDGET, FAILURES, Oracle};
use crate::Millis;
use crate::cache::{Cache, WaitResult};
use crate::in_memory::{Key, Server};
use crate::keyspace::Writes;
use crate::lease::GRACE;
use crate::policy;
use crate::queue::Ticket;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;

pub const ROWS: [&[u8]; 2] = [b"row:0", b"row:1"];
pub const LOCK: &[u8] = b"row:payment";
pub const LONGEST: Millis = 40_000;
const LENGTHS: [Millis; 9] = [1, 20, 50, 100, 200, 3000, GRACE - 1, GRACE, LONGEST];

#[derive(Clone, Copy)]
pub struct Reader {
    pub row: usize,
    pub fresh_only: bool,
    pub lease: Millis,
}

pub enum Caller {
    Reader(Reader),
    Locker { length: Millis, came_at: Millis },
}

pub struct Blocked {
    pub caller: Caller,
    /// On the oracle's steady clock.
    pub deadline: Millis,
}

pub struct World {
    pub rng: StdRng,
    pub cache: Cache,
    /// It follows only the history of tags.
    pub replica: Cache,
    /// That history overflows, and either node's starts again.
    pub loses_history: bool,
    pub server: Server,
    pub oracle: Oracle,
    pub blocked: BTreeMap<Ticket, Blocked>,
    /// The server does not report changes to keys.
    polls: bool,
    pub last_fence: u64,
    pub seen: BTreeMap<String, u64>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let has_limits = seed.is_multiple_of(2);
        let mut cache = Cache::new(StdRng::seed_from_u64(!seed));
        if has_limits {
            let breaker = format!(
                r#"{{"failures": {FAILURES}, "window": "1d", "open": "{BREAKER_OPEN}ms"}}"#
            );
            let document = format!(
                r#"{{"row:": {{"node_loads_per_second": {BUDGET}, "breaker": {breaker}}}}}"#
            );
            cache.policies.reload(policy::parse(&document).unwrap());
        }
        let polls = seed % 10 == 3;
        if polls {
            cache.start_polling();
        }
        let mut replica = Cache::new(StdRng::seed_from_u64(seed << 32 | 1));
        replica.set_role(true);
        let loses_history = seed.is_multiple_of(3);
        if loses_history {
            (cache.tag_limit.tags, replica.tag_limit.tags) = (8, 4 + seed as usize % 8);
        }
        let mut world = Self {
            replica,
            loses_history,
            rng: StdRng::seed_from_u64(seed),
            cache,
            server: Server::at(1 << 40),
            oracle: Oracle::new(1 << 40, has_limits),
            blocked: BTreeMap::new(),
            polls,
            last_fence: 0,
            seen: BTreeMap::new(),
        };
        world.build_filter();
        world.cache.clock.set(world.server.now);
        world.cache.tick_as_primary(true);
        world.unblock();
        world
    }

    pub fn step(&mut self) {
        // A server that takes no writes takes no GUARD.GET either.
        let takes_commands = self.server.writes == Writes::Allowed;
        self.server.is_atomic = self.rng.random_bool(0.1);
        match self.rng.random_range(0..100) {
            0..5 => self.fault(),
            5..30 => self.pass_time(),
            _ if takes_commands => self.call(),
            _ => self.pass_time(),
        }
        self.server.is_atomic = false;
        self.after_command();
        self.check_waiters();
        self.check_tags();
    }

    pub fn length(&mut self) -> Millis {
        *LENGTHS.choose(&mut self.rng).unwrap()
    }

    pub fn length_or_zero(&mut self) -> Millis {
        if self.rng.random_bool(0.3) { self.length() } else { 0 }
    }

    pub fn note(&mut self, what: impl ToString) {
        *self.seen.entry(what.to_string()).or_default() += 1;
    }

    pub fn run<R>(&mut self, name: &[u8], operation: impl FnOnce(&mut Cache, &mut Key) -> R) -> R {
        self.cache.clock.set(self.server.now);
        operation(&mut self.cache, &mut self.server.key(name))
    }

    /// Replies to the waiters that the last operation served.
    pub fn unblock(&mut self) {
        let deferred = self.cache.take_deferred().unwrap_or_default();
        self.replicate(deferred.replicate);
        for ticket in deferred.unblock {
            let result =
                self.cache.take_result(ticket).expect("a waiter that is unblocked has a result");
            self.end_wait(ticket, result);
        }
    }

    fn after_command(&mut self) {
        loop {
            self.unblock();
            for name in std::mem::take(&mut self.server.woken) {
                self.wake(&name);
            }
            self.cache.clock.set(self.server.now);
            for name in std::mem::take(&mut self.server.changed).iter().filter(|_| !self.polls) {
                self.cache.key_changed(0, name);
            }
            if self.cache.next_alarm().is_none_or(|at| at > self.cache.clock.steady()) {
                return;
            }
            self.ring_alarm();
        }
    }

    fn wake(&mut self, name: &[u8]) {
        let on_key =
            |ticket: &Ticket| self.cache.key_of(*ticket).is_some_and(|key| *key.name == *name);
        for ticket in self.blocked.keys().copied().filter(on_key).collect::<Vec<_>>() {
            if let Some((answer, _)) = self.run(name, |cache, key| cache.answer_woken(key, ticket))
            {
                self.note("woken");
                self.end_wait(ticket, WaitResult::Read(answer));
            }
        }
    }

    fn ring_alarm(&mut self) {
        for key in self.cache.due_keys() {
            self.run(&key.name, |cache, key| cache.serve_waiters(key));
            self.unblock();
        }
        for (key, ticket) in self.cache.overdue_waiters() {
            self.run(&key.name, |cache, key| cache.give_up(key, ticket));
        }
    }

    /// Jumps ahead, but no further than the next alarm.
    fn pass_time(&mut self) {
        self.server.is_atomic = false;
        let wanted = self.length();
        let now = self.cache.clock.steady();
        let step = self.cache.next_alarm().map_or(wanted, |at| wanted.min(at.saturating_sub(now)));
        self.server.now += step;
        self.oracle.advance(step);
        self.cache.clock.set(self.server.now);
        self.cache.tick();
        // Not always, since a command can come between a window's end and the next tick.
        if self.server.writes != Writes::Paused && self.rng.random_bool(0.5) {
            self.cache.tick_as_primary(true);
        }
        if self.server.writes == Writes::Allowed && self.rng.random_bool(0.3) {
            self.audit_locks();
        }
        // A key that has expired stays gone when the clock is set back.
        let now = self.server.now;
        self.server.keys.retain(|_, stored| stored.expiry.is_none_or(|end| now <= end));
    }

    /// Promise 4. Polling and the end of a pause are noticed a few milliseconds late.
    fn check_waiters(&mut self) {
        assert_eq!(self.cache.waiters(), self.blocked.len());
        let is_about_to_look =
            self.cache.next_alarm().is_some_and(|at| at <= self.cache.clock.steady() + 10);
        for Blocked { caller, deadline } in self.blocked.values() {
            assert!(self.oracle.steady <= *deadline, "a wait ran over");
            let has_cause = match caller {
                Caller::Reader(reader) => self.oracle.may_be_busy(reader.row),
                Caller::Locker { .. } => self.oracle.is_locked(),
            };
            assert!(has_cause || is_about_to_look, "someone waits for nobody");
        }
    }
}
