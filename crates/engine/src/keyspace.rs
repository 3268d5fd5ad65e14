//! The keyspace as one command sees it: its key, the filter that it names, and the server's condition.
//!
//! `ops::cache_key` implements it on Redis, and `in_memory` for the simulation and the fuzzers.

use super::entry::Entry;
use super::filter::{Gate, Now};
use super::memory_limits::Memory;
use super::record::LockRecord;
use super::{Error, Millis};
use std::ops::Deref;

/// Why a key is looked at. The server counts only `Read` as a cache lookup.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Consult,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Absent,
    String,
    Entry,
    Other,
}

/// Whether a waiter may be granted something. No command of its own has passed the server's checks.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    Allowed,
    Paused,
    Refused,
}

/// Every write is replicated, and announced to clients that watch the key.
pub trait Keyspace {
    /// An argument, which the server can store without a copy.
    type Arg: AsRef<[u8]> + ?Sized;
    type OwnedArg: Deref<Target = Self::Arg>;

    fn new_arg(bytes: &[u8]) -> Self::OwnedArg;

    fn name(&self) -> &[u8];
    fn database(&self) -> i32;

    /// What the key holds stays as it is until the next write, `gate`, `memory` or `writes`.
    fn open(&mut self, access: Access) -> Kind;
    /// Of the open key: a string, or an encoded entry.
    fn bytes(&mut self) -> &[u8];
    fn expiry(&mut self) -> Option<Millis>;

    fn set_string(&mut self, value: &Self::Arg, expiry: Millis);
    /// `body` is `Entry::body_parts`, or nothing to keep that of the entry that this replaces.
    fn set_entry(&mut self, entry: Entry, body: &[&Self::Arg]) -> Result<(), Error>;
    /// Changes no key, and goes to no file.
    fn tell_replicas(&mut self, token: &Self::Arg, lock: LockRecord);
    fn set_expiry(&mut self, expiry: Millis);
    fn delete(&mut self);
    /// For a write that found its work done, so that Redis's WAIT covers it.
    fn replicate_nothing(&mut self);

    fn gate(&mut self, filter: &Self::Arg, id: &[u8], now: Now) -> Result<Gate, Error>;

    /// Inside MULTI or a script, where nothing may block or come between.
    fn is_atomic(&self) -> bool;
    fn memory(&mut self) -> Memory;
    /// Whether the server may evict keys, once it is full.
    fn evicts(&self) -> bool;
    fn writes(&mut self) -> Writes;
    /// Has `Cache::answer_woken` called for each of the key's waiters, after this command.
    fn wake_waiters(&mut self);

    /// Stores a change that keeps the key's value and tags, or deletes the key if nothing is left.
    fn save(&mut self, entry: Entry) -> Result<(), Error> {
        if entry.is_empty() {
            self.delete();
            return Ok(());
        }
        // A replica keeps only an entry's value, so a string that becomes an entry is sent again.
        let keeps_string = entry.content.is_value() && self.open(Access::Write) == Kind::String;
        let string = keeps_string.then(|| Self::new_arg(self.bytes()));
        self.set_entry(entry, string.as_deref().as_slice())
    }
}
