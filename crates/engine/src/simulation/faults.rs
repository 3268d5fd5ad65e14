//! What happens to the server.

use super::oracle::Fate;
use super::world::{LOCK, ROWS, World};
use crate::cache::Read;
use crate::duration::MINUTE;
use crate::entry::Entry;
use crate::keyspace::{Kind, Writes};
use crate::memory_limits::Memory;
use rand::RngExt;

impl World {
    pub fn fault(&mut self) {
        self.server.is_atomic = false;
        if self.server.writes != Writes::Allowed {
            if self.server.writes == Writes::Paused && !self.blocked.is_empty() {
                self.note("pause with waiters");
            }
            self.server.writes = Writes::Allowed;
            return;
        }
        match self.rng.random_range(0..20) {
            0 => self.server.writes = Writes::Paused,
            1 => self.server.writes = Writes::Refused,
            2 => self.step_back(),
            3 | 4 => self.set_memory(Memory::Over { evicts: true, is_stuck: true, ratio: 1.001 }),
            5..12 => self.evict(),
            12..15 => self.tag_fault(),
            _ => self.set_memory(Memory::Plenty),
        }
    }

    fn set_memory(&mut self, memory: Memory) {
        self.server.memory = memory;
        self.oracle.has_room = memory.has_room();
    }

    fn evict(&mut self) {
        self.set_memory(Memory::Near);
        let index = self.rng.random_range(0..=ROWS.len());
        let name = ROWS.get(index).unwrap_or(&LOCK);
        let Some(stored) = self.server.keys.remove(*name) else { return };
        self.server.changed.insert(name.to_vec());
        self.note("eviction");
        if index == ROWS.len() {
            self.cache.key_evicted(0, name);
            return;
        }
        if stored.kind == Kind::Entry
            && let Some(lease) = Entry::decode(&stored.bytes).unwrap().0.lease
        {
            self.cache.lease_evicted(name, lease);
            let time_left = lease.held_until.map_or(0, |end| end.saturating_sub(self.oracle.wall));
            let until = &mut self.oracle.rows[index].evicted_lease_until;
            *until = (self.oracle.steady + time_left).max(*until);
        }
        self.oracle.rows[index].clear();
    }

    /// Stored times are on the wall clock, so the oracle takes those that now apply from the keys.
    fn step_back(&mut self) {
        if !self.oracle.is_locked() {
            self.oracle.lock = None;
            // As a key that has expired stays gone, once it has been noticed.
            self.cache.locks.flush(None);
        }
        self.server.now -= 10 * MINUTE;
        self.oracle.wall = self.server.now;
        self.cache.clock.set(self.server.now);
        for (index, name) in ROWS.into_iter().enumerate() {
            let facts = self.run(name, |cache, key| cache.explain(key, &Read::default())).unwrap();
            let end = |field| facts.number(field).map(|time_left| self.server.now + time_left);
            let row = &mut self.oracle.rows[index];
            row.settle_until = end("settle_ms");
            row.backoff_until = end("backoff_ms").unwrap_or(0);
            row.is_in_doubt = true;
            let unsettled =
                row.loaders.iter_mut().filter(|it| matches!(it.fate, Fate::Live | Fate::Outlasted));
            unsettled.for_each(|loader| loader.fate = Fate::InDoubt);
        }
        self.note("step back");
    }
}
