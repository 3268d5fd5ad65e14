//! GUARD.INVALIDATE CACHED and KEEPVALUE: for sweeps of a prefix, which meet keys that are not the cache's.

use super::{Cache, Invalidation};
use crate::Error;
use crate::entry::Entry;
use crate::keyspace::{Access, Keyspace, Kind};
use crate::token::{could_be_a_lock, is_reserved_for_locks};

impl Cache {
    /// As `invalidate`, but a key of another type is left alone, and so is what could be a lock.
    pub fn invalidate_cached<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: Invalidation,
    ) -> Result<bool, Error> {
        match self.spared_as(keys, Access::Write) {
            Some(_) => Ok(false),
            None => self.invalidate(keys, call),
        }
    }

    /// Removes a marker and voids every token, so that a sweep can take its time over the values.
    /// Returns whether there was any such thing.
    pub fn invalidate_all_but_value<K: Keyspace>(&mut self, keys: &mut K) -> Result<bool, Error> {
        let kind = keys.open(Access::Write);
        if kind == Kind::Other || self.is_lock(keys, kind) {
            return Ok(false);
        }
        let before = self.entry(keys, kind)?;
        let mut entry = Entry { lease: None, backoff_until: None, ..before };
        if !entry.content.is_value() {
            entry.invalidate(self.clock.wall(), 0, 0);
        }
        if entry != before {
            keys.save(entry)?;
        }
        self.evicted_leases.remove(keys.name());
        self.serve_waiters_now(keys);
        Ok(entry != before)
    }

    /// What the key holds, if a sweep spares it.
    pub(super) fn spared_as(
        &self,
        keys: &mut impl Keyspace,
        access: Access,
    ) -> Option<&'static str> {
        match keys.open(access) {
            Kind::Other => Some("other"),
            kind if self.is_lock(keys, kind) => Some("lock"),
            Kind::String => {
                let name = keys.name().to_vec();
                could_be_a_lock(&name, keys.bytes()).then_some("lock")
            }
            Kind::Absent | Kind::Entry => None,
        }
    }

    /// A lock that came in a snapshot or with a slot is not in the table until its holder asks after
    /// it. Till then, only a reserved token shows what it is.
    #[inline]
    pub(super) fn is_lock(&self, keys: &mut impl Keyspace, kind: Kind) -> bool {
        self.known_lock(keys, kind).is_some()
            || kind == Kind::String && is_reserved_for_locks(keys.bytes())
    }
}
