//! Keeps the table of held locks in step with their keys, and with replicas.
//!
//! Another command can delete or overwrite a lock's key, and the module is not told. So a lock in
//! the table stands only while its key agrees, or may have been evicted. An audit clears up the rest.

use super::Cache;
use crate::held_locks::HeldLock;
use crate::keyspace::{Access, Keyspace, Kind, Writes};
use crate::record::LockRecord;
use crate::{Error, FOREVER, Millis};

fn key_of(keys: &impl Keyspace) -> (i32, &[u8]) {
    (keys.database(), keys.name())
}

impl Cache {
    /// The key is open, and of this `kind`. A reader may have put a lease in an evicted lock's place.
    #[inline]
    pub(super) fn known_lock<K: Keyspace>(&self, keys: &mut K, kind: Kind) -> Option<&HeldLock> {
        if self.locks.is_empty() || kind != Kind::String && !self.locks.may_have_evicted() {
            return None;
        }
        self.locks.get(key_of(keys)).filter(|lock| match kind {
            Kind::String => keys.bytes() == lock.token(),
            Kind::Absent | Kind::Entry => lock.may_be_evicted && self.clock.wall() <= lock.until,
            Kind::Other => false,
        })
    }

    /// Remembers a lock, which the caller then writes if its key does not say the same.
    #[inline]
    pub(super) fn note_lock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: &K::Arg,
        until: Millis,
    ) -> Result<(), Error> {
        let lock = HeldLock::new(key_of(keys), token.as_ref(), until, self.replicas.next_round());
        // Where nothing is evicted, `maxmemory` itself is the limit.
        if !self.locks.has_room_for(&lock) && keys.evicts() {
            return Err(Error::NoMemory(format!(
                "{} locks are held, and fill their share of 'maxmemory'; raise guard.memory-percent",
                self.locks.len()
            )));
        }
        self.locks.insert(lock);
        self.tell_of_lock(keys, token, Some(until));
        Ok(())
    }

    /// For a lock that is its token's already, though its key may have been evicted.
    pub(super) fn keep_lock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: &K::Arg,
        until: Millis,
    ) -> Result<(), Error> {
        self.note_lock(keys, token, until)?;
        match keys.open(Access::Write) {
            Kind::String if keys.expiry().unwrap_or(FOREVER) == until => keys.replicate_nothing(),
            Kind::String => keys.set_expiry(until),
            _ => keys.set_string(token, until),
        }
        Ok(())
    }

    pub(super) fn put_key_back<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: &K::Arg,
        until: Millis,
    ) {
        keys.set_string(token, until);
        if let Some(lock) = self.locks.get_mut(key_of(keys)) {
            lock.may_be_evicted = false;
        }
    }

    #[inline]
    pub(super) fn forget_lock<K: Keyspace>(&mut self, keys: &mut K, token: &K::Arg) {
        self.locks.remove(key_of(keys));
        self.tell_of_lock(keys, token, None);
    }

    #[inline]
    fn tell_of_lock<K: Keyspace>(&self, keys: &mut K, token: &K::Arg, until: Option<Millis>) {
        if self.replicas.may_be_listening() {
            keys.tell_replicas(token, LockRecord { until, fence: self.last_fence });
        }
    }

    /// The primary has told of this lock. Its evictions arrive as deletions.
    pub fn lock_replicated(&mut self, keys: &impl Keyspace, token: &[u8], record: LockRecord) {
        self.last_fence = self.last_fence.max(record.fence);
        match record.until.filter(|until| self.clock.wall() <= *until) {
            Some(until) => {
                let round = self.replicas.next_round();
                self.locks.insert(HeldLock::new(key_of(keys), token, until, round));
                self.locks.note_eviction(key_of(keys));
            }
            None => self.locks.remove(key_of(keys)),
        }
    }

    pub fn key_evicted(&mut self, database: i32, name: &[u8]) {
        self.locks.note_eviction((database, name));
    }

    /// For a key from `HeldLocks::next_to_audit`, on a primary that is not paused. Returns whether
    /// it has written.
    pub fn audit_lock<K: Keyspace>(&mut self, keys: &mut K) -> bool {
        let kind = keys.open(Access::Consult);
        let stands = self.known_lock(keys, kind).is_some();
        let expiry = keys.expiry().map_or(FOREVER, |expiry| expiry.min(FOREVER));
        let Some(lock) = self.locks.get_mut(key_of(keys)) else { return false };
        let is_in_key = stands && kind == Kind::String;
        let was_in_doubt = is_in_key && std::mem::take(&mut lock.may_be_evicted);
        let until = if is_in_key { expiry } else { lock.until };
        if is_in_key && until == lock.until && self.replicas.all_heard(lock.round) {
            if was_in_doubt {
                self.locks.extend_audit();
            }
            return false;
        }
        let token = K::new_arg(lock.token());
        if !stands {
            self.forget_lock(keys, &token);
        } else if !(is_in_key || keys.memory().has_room())
            || keys.writes() != Writes::Allowed
            || self.keep_lock(keys, &token, until).is_err()
        {
            return false;
        }
        self.locks.extend_audit();
        true
    }
}
