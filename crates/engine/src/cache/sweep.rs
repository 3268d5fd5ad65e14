//! GUARD.INVALIDATE CACHED and KEEPVALUE: for sweeps of a prefix, which meet keys that are not the cache's.

use super::{Cache, Invalidation};
use crate::Error;
use crate::entry::Entry;
use crate::keyspace::{Access, Keyspace, Kind};
use crate::token::Token;

/// The clients start their locks' tokens with it.
const LOCK_PREFIX: &[u8] = b"lock:";

impl Cache {
    /// As `invalidate`, but a lock or a key of another type is left alone.
    pub fn invalidate_cached<K: Keyspace>(
        &mut self,
        keys: &mut K,
        call: Invalidation,
    ) -> Result<bool, Error> {
        match spared_as(keys, Access::Write) {
            Some(_) => Ok(false),
            None => self.invalidate(keys, call),
        }
    }

    /// Removes a marker and voids every token, so that a sweep can take its time over the values.
    /// Returns whether there was any such thing.
    pub fn invalidate_all_but_value<K: Keyspace>(&mut self, keys: &mut K) -> Result<bool, Error> {
        let kind = keys.open(Access::Write);
        if kind == Kind::Other {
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
}

/// What the key holds, if a sweep spares it.
pub(super) fn spared_as(keys: &mut impl Keyspace, access: Access) -> Option<&'static str> {
    match keys.open(access) {
        Kind::Other => Some("other"),
        Kind::String => is_lock(keys).then_some("lock"),
        Kind::Absent | Kind::Entry => None,
    }
}

/// A bare token that no server made may as well be a value, so the key's name decides.
fn is_lock(keys: &mut impl Keyspace) -> bool {
    let value = keys.bytes();
    match value.strip_prefix(LOCK_PREFIX) {
        Some(token) => is_hex_or_uuid(token),
        None if Token::parse(value).is_some_and(Token::is_for_a_lock) => true,
        None => {
            is_hex_or_uuid(value) && keys.name().split(|it| *it == b':').any(|it| it == b"lock")
        }
    }
}

fn is_hex_or_uuid(token: &[u8]) -> bool {
    let is_in_uuid = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    match token.len() {
        32 => token.iter().all(u8::is_ascii_hexdigit),
        36 => token.iter().enumerate().all(is_in_uuid),
        _ => false,
    }
}
