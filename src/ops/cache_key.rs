//! The engine's `Keyspace`, on one key of the server's.
//!
//! Writes are replicated at once, and announced by `close`: listeners may run any command.

use super::types::{EntryType, count_lapse, lease_in};
use super::{APPLY, filters, memory_limits, replies, second_key, state};
use crate::host::{self, Blob, Context, Key, KeyEvent, OpenKey, OwnedStr, Str, blocking, server};
use guard_engine::answer::Answer;
use guard_engine::entry::{Content, Entry};
use guard_engine::entry_codec::value_of;
use guard_engine::filter::{Gate, Now};
use guard_engine::keyspace::{Access, Keyspace, Kind, Writes};
use guard_engine::memory_limits::Memory;
use guard_engine::record::{LockRecord, PREAMBLE_BYTES, Record};
use guard_engine::{Error, FOREVER, Millis};
use smallvec::SmallVec;
use std::ffi::CStr;

pub struct CacheKey<'a> {
    key: Key<'a>,
    name: &'a [u8],
    /// The entry counts as deleted, and is still there in case a waiter's lease replaces it. Adding
    /// the key again would make the server call back every waiter.
    is_deleted: bool,
    events: SmallVec<[KeyEvent; 4]>,
}

impl<'a> CacheKey<'a> {
    #[inline]
    pub fn new(ctx: &'a mut Context, name: &'a Str) -> Self {
        Self {
            key: Key::new(ctx, name),
            name: name.bytes(),
            is_deleted: false,
            events: SmallVec::new(),
        }
    }

    #[inline]
    pub fn ctx(&self) -> &Context {
        self.key.ctx()
    }

    /// With the value that the key holds, if the answer has one.
    #[inline(always)]
    pub fn reply(&mut self, answer: Answer, is_brief: bool) -> Result<(), Error> {
        if !answer.status().has_value() {
            self.reply_without_value(answer.status().name(), answer);
            return Ok(());
        }
        let key = &*self.key.open(host::Access::Consult);
        let value = match key.string() {
            Some(value) => value,
            None => value_of(key.get::<EntryType>().unwrap_or_default())?,
        };
        replies::answer(key.ctx(), answer, Some(value), is_brief);
        Ok(())
    }

    /// `status` stands in for the answer's own.
    #[inline(never)]
    pub fn reply_without_value(&self, status: &CStr, answer: Answer) {
        match state::with(|cache| cache.feeds.barrier_after_miss(|| self.database(), self.name)) {
            Some(barrier) => replies::with_barrier(self.ctx(), status, answer, &barrier),
            None => replies::array(self.ctx(), status, None, answer),
        }
    }

    /// The part of `set_entry` that a replica repeats. `record` is `entry`, encoded.
    pub fn put(&mut self, entry: Entry, record: &[u8], body: &[&Str]) -> Result<(), Error> {
        let head = &record[PREAMBLE_BYTES..];
        let expiry = Some(entry.expiry()).filter(|expiry| *expiry < FOREVER);
        let key = self.key.open(host::Access::Write);
        let old = key.get::<EntryType>();
        let event = match entry.content {
            Content::Null { .. } => c"guard.setnull",
            _ if body.is_empty() => c"guard.update",
            _ => c"guard.set",
        };
        let kept =
            (body.is_empty() && entry.has_body()).then(|| head_length(old, &entry)).transpose()?;
        old.and_then(lease_in).inspect(|lease| count_lapse(self.name, *lease));
        // A large value stays where it is, so that a lease on it costs no more than on a small one.
        if kept.is_some_and(|old_head| key.replace_start::<EntryType>(old_head, head)) {
            key.set_expiry(expiry);
        } else {
            let parts = match kept.zip(key.get::<EntryType>()) {
                Some((old_head, old)) => [head, &old[old_head..], &[]],
                None => {
                    let part = |index: usize| body.get(index).map_or(&[][..], |part| part.bytes());
                    [head, part(0), part(1)]
                }
            };
            let too_long = || Error::Refused("a value with metadata must be under 4 GB".to_owned());
            let blob = Blob::concat(&parts).ok_or_else(too_long)?;
            key.set::<EntryType>(blob, expiry);
        }
        self.is_deleted = false;
        self.events.push(KeyEvent::module(event));
        Ok(())
    }

    /// Must run before the cache is released, or the deletion could pass for an eviction.
    #[inline]
    pub fn finish_deleting(&mut self) {
        if std::mem::take(&mut self.is_deleted) {
            self.writable().delete();
        }
    }

    #[inline(always)]
    pub fn close(&mut self) {
        let name = self.key.name();
        let ctx = self.key.close();
        if !self.events.is_empty() {
            ctx.announce(name, &std::mem::take(&mut self.events));
        }
    }

    fn writable(&mut self) -> &mut OpenKey {
        self.key.open(host::Access::Write)
    }
}

/// Of an entry whose body is to be kept by the `new` one.
fn head_length(old: Option<&[u8]>, new: &Entry) -> Result<usize, Error> {
    match old.zip(old.map(Entry::decode).transpose()?) {
        Some((bytes, (entry, body))) if entry.has_the_same_body_as(new) => {
            Ok(bytes.len() - body.hashes.len() - body.value.len())
        }
        _ => {
            Err(Error::Refused("the record keeps the key's value, and the key has none".to_owned()))
        }
    }
}

impl Keyspace for CacheKey<'_> {
    type Arg = Str;
    type OwnedArg = OwnedStr;

    fn new_arg(bytes: &[u8]) -> OwnedStr {
        OwnedStr::new(bytes)
    }

    #[inline]
    fn name(&self) -> &[u8] {
        self.name
    }

    fn database(&self) -> i32 {
        self.ctx().database()
    }

    #[inline(always)]
    fn open(&mut self, access: Access) -> Kind {
        let key = self.key.open(match access {
            Access::Read => host::Access::Read,
            Access::Consult => host::Access::Consult,
            Access::Write => host::Access::Write,
        });
        match key.kind() {
            host::Kind::String => Kind::String,
            host::Kind::Absent => Kind::Absent,
            host::Kind::Other if self.is_deleted => Kind::Absent,
            host::Kind::Other if key.get::<EntryType>().is_some() => Kind::Entry,
            host::Kind::Other => Kind::Other,
        }
    }

    #[inline(always)]
    fn bytes(&mut self) -> &[u8] {
        let key = &*self.key.open(host::Access::Consult);
        key.string().or_else(|| key.get::<EntryType>()).unwrap_or_default()
    }

    #[inline(always)]
    fn expiry(&mut self) -> Option<Millis> {
        self.key.open(host::Access::Consult).expiry().filter(|_| !self.is_deleted)
    }

    fn set_string(&mut self, value: &Str, expiry: Millis) {
        self.is_deleted = false;
        self.writable().set_string(value, expiry);
        self.ctx().replicate_set(self.key.name(), value, expiry);
        self.events.extend_from_slice(&[KeyEvent::SET, KeyEvent::EXPIRE]);
    }

    fn set_entry(&mut self, entry: Entry, body: &[&Str]) -> Result<(), Error> {
        let record = Record::Entry(entry).encode();
        self.put(entry, &record, body)?;
        self.ctx().replicate_record(APPLY, self.key.name(), &record, body);
        Ok(())
    }

    fn tell_replicas(&mut self, token: &Str, lock: LockRecord) {
        self.ctx().tell_replicas_of(APPLY, self.key.name(), &Record::Lock(lock).encode(), token);
    }

    fn set_expiry(&mut self, expiry: Millis) {
        self.writable().set_expiry(Some(expiry));
        self.ctx().replicate_expiry(self.key.name(), expiry);
        self.events.push(KeyEvent::EXPIRE);
    }

    fn delete(&mut self) {
        match self.open(Access::Write) {
            Kind::Absent => return,
            Kind::Entry => self.is_deleted = true,
            Kind::String | Kind::Other => self.writable().delete(),
        }
        self.ctx().replicate_delete(self.key.name());
        self.events.push(KeyEvent::DEL);
    }

    fn replicate_nothing(&mut self) {
        self.ctx().replicate_for_wait();
    }

    #[inline]
    fn gate(&mut self, filter: &Str, id: &[u8], now: Now) -> Result<Gate, Error> {
        let name = self.key.name();
        let ctx = self.key.close();
        let gate = filters::gate(ctx, filter, id, now)?;
        if gate == Gate::Open && !now.is_replica() {
            second_key::check_not_moving(ctx, name, filter)?;
        }
        Ok(gate)
    }

    fn is_atomic(&self) -> bool {
        self.ctx().flags().is_atomic()
    }

    #[inline]
    fn memory(&mut self) -> Memory {
        memory_limits::read(&mut self.key)
    }

    fn evicts(&self) -> bool {
        self.ctx().flags().evicts()
    }

    /// A key that has just migrated is refused too: making it anew would grant it on two nodes.
    fn writes(&mut self) -> Writes {
        let name = self.key.name();
        if server::writes_are_paused() {
            Writes::Paused
        } else if !self.ctx().flags().is_replica() && self.key.close().accepts_write(name) {
            Writes::Allowed
        } else {
            Writes::Refused
        }
    }

    fn wake_waiters(&mut self) {
        blocking::signal(self.ctx(), self.key.name());
    }
}
