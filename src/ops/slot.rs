//! A cache key, seen as an `Entry` whether it is absent, a string or of the entry type.

use super::types::EntryType;
use super::{APPLY, Error, state};
use crate::engine::counters::Event;
use crate::engine::entry::{Content, Entry};
use crate::engine::record::{PREAMBLE_BYTES, Record};
use crate::engine::{FOREVER, Millis};
use crate::host::{Access, Blob, Context, Key, KeyEvent, Kind, OwnedStr, Str, server};

pub struct Slot<'a> {
    pub ctx: &'a Context,
    pub name: &'a Str,
    pub key: Key<'a>,
}

impl<'a> Slot<'a> {
    #[inline]
    pub fn open(ctx: &'a Context, name: &'a Str, access: Access) -> Self {
        Self { ctx, name, key: Key::open(ctx, name, access) }
    }

    /// What is in force at `now`, and the value's bytes.
    #[inline]
    pub fn read(&self, now: Millis) -> Result<(Entry, &[u8]), Error> {
        let expiry = self.key.expiry().map_or(FOREVER, |expiry| expiry.min(FOREVER));
        if let Some(value) = self.key.string() {
            return Ok((if now < expiry { Entry::plain(expiry) } else { Entry::default() }, value));
        }
        match self.key.get::<EntryType>() {
            Some(bytes) => {
                let (entry, value) = Entry::decode(bytes)?;
                Ok((entry.at(now, expiry), value))
            }
            None if self.key.kind() == Kind::Absent => Ok((Entry::default(), &[])),
            None => Err(Error::WrongType("key")),
        }
    }

    pub fn entry(&self, now: Millis) -> Result<Entry, Error> {
        self.read(now).map(|(entry, _)| entry)
    }

    /// Stores a string, as SET with PXAT does.
    pub fn save_string(mut self, value: &Str, expiry: Millis) {
        self.key.set_string(value, expiry);
        self.ctx.replicate_set(self.name, value, expiry);
        self.close(&[KeyEvent::SET, KeyEvent::EXPIRE]);
    }

    pub fn delete(mut self) {
        if self.key.kind() != Kind::Absent {
            self.key.delete();
            self.ctx.replicate_delete(self.name);
            self.close(&[KeyEvent::DEL]);
        }
    }

    /// Stores and replicates `entry`. Without a new `value`, it keeps the one that the key has.
    pub fn save(mut self, entry: Entry, value: Option<&Str>) -> Result<(), Error> {
        if entry.is_empty() {
            self.delete();
            return Ok(());
        }
        // A replica keeps only an entry's value, so a string that becomes an entry is sent again.
        let string = (value.is_none() && entry.content.is_value()).then(|| self.key.string());
        let string = string.flatten().map(OwnedStr::new);
        let (value, record) = (value.or(string.as_deref()), Record::Entry(entry).encode());
        let event = self.put(entry, &record, value)?;
        self.ctx.replicate_record(APPLY, self.name, &record, value.as_slice());
        self.close(&[event]);
        Ok(())
    }

    /// The part of `save` that a replica repeats. `record` is `entry`, encoded.
    pub fn put(
        &mut self,
        entry: Entry,
        record: &[u8],
        value: Option<&Str>,
    ) -> Result<KeyEvent, Error> {
        let old = self.key.get::<EntryType>();
        let (bytes, event) = match (entry.content, value) {
            (Content::Value { .. }, Some(value)) => (value.bytes(), c"guard.set"),
            (Content::Value { .. }, None) => (kept_value(old)?, c"guard.update"),
            (Content::Null { .. }, _) => (&[][..], c"guard.setnull"),
            (Content::Nothing, _) => (&[][..], c"guard.update"),
        };
        let blob = Blob::concat(&record[PREAMBLE_BYTES..], bytes);
        let blob = blob
            .ok_or_else(|| Error::Refused("a value with metadata must be under 4 GB".to_owned()))?;
        if let Some(old) = old {
            count_lapse(self.name.bytes(), old);
        }
        self.key.set::<EntryType>(blob, Some(entry.expiry()).filter(|expiry| *expiry < FOREVER));
        Ok(KeyEvent::module(event))
    }

    pub fn close(self, events: &[KeyEvent]) {
        drop(self.key);
        self.ctx.announce(self.name, events);
    }
}

fn kept_value(old: Option<&[u8]>) -> Result<&[u8], Error> {
    match old.map(Entry::decode).transpose()? {
        Some((entry, value)) if entry.content.is_value() => Ok(value),
        _ => {
            Err(Error::Refused("the record keeps the key's value, and the key has none".to_owned()))
        }
    }
}

/// Nothing runs when a lease lapses, so it is counted when its entry is next replaced or removed.
pub fn count_lapse(key: &[u8], old_entry: &[u8]) {
    let lease = Entry::decode(old_entry).ok().and_then(|(entry, _)| entry.lease);
    if lease.is_some_and(|lease| lease.has_just_lapsed(server::now())) {
        let flags = server::flags();
        if !flags.is_replica() && !flags.is_replay() {
            state::with(|state| state.zones.of(key).counters.count(Event::LeaseLapsed));
        }
    }
}
