//! The locks that this node has granted or been told of. A lock's key is a plain string, which says
//! neither that it is a lock nor, once it is evicted, that it was there.

use super::Millis;
use super::queue::DbKey;
use super::replicas::Round;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// A lock's share of the tree, beside its name and token.
const OVERHEAD_BYTES: u64 = 128;
/// An audit ends when it has found so many locks in order, or has taken so many steps.
const AUDIT_IN_ORDER: usize = 64;
const AUDIT_STEPS: usize = 16_384;
/// A look at a key costs about as much as dropping so many locks that have ended.
const STEPS_PER_KEY: usize = 16;

pub struct HeldLock {
    database: i32,
    name_and_token: Box<[u8]>,
    name_length: usize,
    /// Its last millisecond, on the wall clock.
    pub until: Millis,
    /// A replica that has answered this round has the lock as it stands.
    pub round: Round,
    /// If its key is missing, that does not show that it was freed.
    pub may_be_evicted: bool,
}

impl HeldLock {
    #[inline]
    pub fn new(key: (i32, &[u8]), token: &[u8], until: Millis, round: Round) -> Self {
        let (database, name) = key;
        let mut name_and_token = Vec::with_capacity(name.len() + token.len());
        name_and_token.extend_from_slice(name);
        name_and_token.extend_from_slice(token);
        let (name_and_token, name_length) = (name_and_token.into(), name.len());
        Self { database, name_and_token, name_length, until, round, may_be_evicted: false }
    }

    fn name(&self) -> &[u8] {
        &self.name_and_token[..self.name_length]
    }

    pub fn token(&self) -> &[u8] {
        &self.name_and_token[self.name_length..]
    }

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.name_and_token.len() as u64
    }
}

pub struct HeldLocks {
    seed: u64,
    /// A tree never stops the server to grow, and an audit can go on where it left off.
    by_hash: BTreeMap<u128, HeldLock>,
    bytes: u64,
    pub max_bytes: u64,
    /// Since an audit last found the table empty.
    may_have_evicted: bool,
    audit: Audit,
}

#[derive(Default)]
struct Audit {
    after: u128,
    keys_left: usize,
    steps_left: usize,
}

impl HeldLocks {
    pub fn new(seed: u64) -> Self {
        let (by_hash, audit) = Default::default();
        Self { seed, by_hash, bytes: 0, max_bytes: u64::MAX, may_have_evicted: false, audit }
    }

    #[inline]
    fn hash(&self, (database, name): (i32, &[u8])) -> u128 {
        xxh3_128_with_seed(name, self.seed) ^ database as u128
    }

    pub fn len(&self) -> usize {
        self.by_hash.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_hash.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn has_room_for(&self, lock: &HeldLock) -> bool {
        self.bytes + lock.bytes() <= self.max_bytes
            || self.get((lock.database, lock.name())).is_some_and(|old| old.bytes() >= lock.bytes())
    }

    #[inline]
    pub fn get(&self, key: (i32, &[u8])) -> Option<&HeldLock> {
        self.by_hash.get(&self.hash(key))
    }

    pub fn get_mut(&mut self, key: (i32, &[u8])) -> Option<&mut HeldLock> {
        self.by_hash.get_mut(&self.hash(key))
    }

    /// The key may have been evicted.
    pub fn note_eviction(&mut self, key: (i32, &[u8])) {
        if let Some(lock) = self.get_mut(key) {
            lock.may_be_evicted = true;
            self.may_have_evicted = true;
        }
    }

    /// If not, a missing key needs no look in the table.
    #[inline]
    pub fn may_have_evicted(&self) -> bool {
        self.may_have_evicted
    }

    #[inline]
    pub fn insert(&mut self, lock: HeldLock) {
        self.bytes += lock.bytes();
        let old = self.by_hash.insert(self.hash((lock.database, lock.name())), lock);
        self.bytes -= old.map_or(0, |old| old.bytes());
    }

    #[inline]
    pub fn remove(&mut self, key: (i32, &[u8])) {
        self.remove_hash(self.hash(key));
    }

    #[inline]
    fn remove_hash(&mut self, hash: u128) {
        self.bytes -= self.by_hash.remove(&hash).map_or(0, |old| old.bytes());
    }

    /// `None` is every database.
    pub fn flush(&mut self, database: Option<i32>) {
        self.by_hash.retain(|_, lock| database.is_some_and(|flushed| flushed != lock.database));
        self.bytes = self.by_hash.values().map(HeldLock::bytes).sum();
    }

    pub fn swap(&mut self, [a, b]: [i32; 2]) {
        self.bytes = 0;
        for lock in std::mem::take(&mut self.by_hash).into_values() {
            let other = [(a, b), (b, a)].into_iter().find(|(from, _)| *from == lock.database);
            self.insert(HeldLock { database: other.map_or(lock.database, |(_, to)| to), ..lock });
        }
    }

    /// Returns whether there is anything to audit.
    pub fn begin_audit(&mut self) -> bool {
        self.audit.keys_left = AUDIT_IN_ORDER.min(self.len());
        self.audit.steps_left = AUDIT_STEPS;
        self.may_have_evicted &= !self.is_empty();
        !self.is_empty()
    }

    /// Where one lock was out of order, there may be more.
    pub fn extend_audit(&mut self) {
        self.audit.keys_left += 1;
    }

    /// Drops the locks that have ended, on its way to the next that has not.
    pub fn next_to_audit(&mut self, now: Millis) -> Option<DbKey> {
        while self.audit.keys_left > 0 && self.audit.steps_left > 0 {
            let mut rest = self.by_hash.range((Excluded(self.audit.after), Unbounded));
            let (&hash, lock) = rest.next().or_else(|| self.by_hash.first_key_value())?;
            self.audit.after = hash;
            if now <= lock.until {
                self.audit.keys_left -= 1;
                self.audit.steps_left = self.audit.steps_left.saturating_sub(STEPS_PER_KEY);
                return Some(DbKey { database: lock.database, name: lock.name().into() });
            }
            self.audit.steps_left -= 1;
            self.remove_hash(hash);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(locks: impl IntoIterator<Item = (i32, u32, Millis)>) -> HeldLocks {
        let mut table = HeldLocks::new(1);
        for (database, name, until) in locks {
            table.insert(HeldLock::new((database, &name.to_be_bytes()), b"token", until, 0));
        }
        table
    }

    #[test]
    fn audits_reach_every_lock_and_drop_those_that_have_ended() {
        let mut table = table((0..10_000).map(|name| (0, name, (name % 10).into())));
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..1000_usize.div_ceil(AUDIT_IN_ORDER) {
            table.begin_audit();
            seen.extend(std::iter::from_fn(|| table.next_to_audit(9)).map(|key| key.name));
        }
        assert_eq!((seen.len(), table.len()), (1000, 1000));
        assert_eq!(table.bytes(), 1000 * (OVERHEAD_BYTES + 9));
    }

    #[test]
    fn locks_go_with_their_databases() {
        let mut table = table([(0, 7, 10), (1, 7, 11), (2, 7, 12)]);
        let ends = |table: &HeldLocks| {
            [0, 1, 2].map(|database| table.get((database, &[0, 0, 0, 7])).map(|lock| lock.until))
        };
        table.swap([0, 1]);
        assert_eq!(ends(&table), [Some(11), Some(10), Some(12)]);
        table.flush(Some(1));
        assert_eq!(ends(&table), [Some(11), None, Some(12)]);
        table.flush(None);
        assert_eq!((ends(&table), table.bytes()), ([None; 3], 0));
    }
}
