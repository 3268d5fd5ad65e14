//! The adds that clients' copies of filters have yet to get, and GUARD.BFSYNC, which hands them out.
//!
//! A journal belongs to one live generation, which holds its *epoch*, a random number. The generation
//! lets go of that when it is freed, or when its bits change in a way that the journal did not see.
//! No cursor of that epoch is honoured again.

mod cursor;
mod pages;
mod sync;
#[cfg(test)]
mod tests;

pub use cursor::Cursor;
pub use sync::{NoCopy, SyncRequest};

use super::Millis;
use super::cache::Cache;
use super::duration::{MINUTE, SECOND};
use super::filter::{Cpu, Generation, Progress};
use guard_filter::update::{Pair, pair};
use pages::{PAGE_COST, Pages};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

const IDLE: Millis = 10 * MINUTE;
/// At least what a journal with no pages takes.
const JOURNAL_COST: u64 = 384;

struct Journal {
    owner: Weak<u64>,
    pages: Pages,
    synced_at: Millis,
}

#[derive(Default)]
pub struct Journals {
    /// By epoch.
    journals: BTreeMap<u64, Journal>,
    /// The epoch of each page, oldest first.
    pages: VecDeque<u64>,
    most_bytes: u64,
    /// The node's own epoch, which changes with its role.
    node_epoch: u64,
    next_sweep: Millis,
}

impl Journals {
    pub fn count(&self) -> u64 {
        self.journals.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.count() * JOURNAL_COST + self.pages.len() as u64 * PAGE_COST
    }

    pub fn set_limit(&mut self, most_bytes: u64) {
        self.most_bytes = most_bytes;
        self.trim();
    }

    /// Ends the journals that are idle, ownerless, or from before a change of role.
    pub fn sweep(&mut self, cache: &Cache) {
        let now = cache.clock.steady();
        let is_same_role = std::mem::replace(&mut self.node_epoch, cache.epoch) == cache.epoch;
        if is_same_role && now < self.next_sweep {
            return;
        }
        self.next_sweep = now + SECOND;
        let before = self.count();
        self.journals.retain(|_, journal| {
            is_same_role && journal.owner.strong_count() > 0 && now < journal.synced_at + IDLE
        });
        if self.count() < before {
            self.pages.retain(|epoch| self.journals.contains_key(epoch));
            self.pages.shrink_to_fit();
        }
    }

    /// As `Generation::add`, and keeps the generation's journal going.
    pub fn add(
        &mut self,
        generation: &mut Generation,
        ids: &[impl AsRef<[u8]>],
        may_grow: bool,
        cpu: impl Cpu,
    ) -> Progress {
        let Some(epoch) = self.epoch_of(generation) else {
            return generation.add(ids, may_grow, cpu);
        };
        generation.add_and_record(ids, may_grow, cpu, |layer, hash| {
            self.append(epoch, &pair(layer as u8, hash));
        })
    }

    fn epoch_of(&self, generation: &Generation) -> Option<u64> {
        generation.journal_epoch().filter(|epoch| self.journals.contains_key(epoch))
    }

    fn append(&mut self, epoch: u64, add: &Pair) {
        if self.journals.get_mut(&epoch).is_some_and(|journal| journal.pages.push(add)) {
            self.pages.push_back(epoch);
            self.trim();
        }
    }

    fn start(&mut self, live: &mut Generation, epoch: u64, now: Millis) -> Result<u64, NoCopy> {
        if (self.count() + 1) * JOURNAL_COST > self.most_bytes {
            return Err(NoCopy::NoJournal);
        }
        let tie = Arc::new(epoch);
        let journal =
            Journal { owner: Arc::downgrade(&tie), pages: Pages::default(), synced_at: now };
        self.journals.insert(epoch, journal);
        live.tie_to_journal(tie);
        self.trim();
        Ok(epoch)
    }

    /// The oldest adds go first. Whole journals go only when the limit is lowered.
    fn trim(&mut self) {
        while self.bytes() > self.most_bytes {
            match self.pages.pop_front().and_then(|epoch| self.journals.get_mut(&epoch)) {
                Some(journal) => journal.pages.drop_oldest(),
                None => drop(self.journals.pop_first()),
            }
        }
        pages::shrink(&mut self.pages);
    }
}
