//! A `Keyspace` with no server behind it, for the simulation and the fuzzers.

use super::codec::Writer;
use super::entry::Entry;
use super::entry_codec::value_of;
use super::filter::{Filter, Gate, Now, Portable};
use super::keyspace::{Access, Keyspace, Kind, Writes};
use super::memory_limits::Memory;
use super::record::LockRecord;
use super::{Error, FOREVER, Millis};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
pub struct Stored {
    pub kind: Kind,
    pub bytes: Vec<u8>,
    pub expiry: Option<Millis>,
}

pub struct Server {
    pub now: Millis,
    pub keys: BTreeMap<Vec<u8>, Stored>,
    pub filters: BTreeMap<Vec<u8>, Filter>,
    pub memory: Memory,
    pub writes: Writes,
    pub is_atomic: bool,
    /// The keys that a server would announce as changed, and those whose waiters it would wake.
    pub changed: BTreeSet<Vec<u8>>,
    pub woken: BTreeSet<Vec<u8>>,
}

pub struct Key<'a> {
    server: &'a mut Server,
    name: &'a [u8],
}

impl Server {
    pub fn at(now: Millis) -> Self {
        Self {
            now,
            keys: BTreeMap::new(),
            filters: BTreeMap::new(),
            memory: Memory::Plenty,
            writes: Writes::Allowed,
            is_atomic: false,
            changed: BTreeSet::new(),
            woken: BTreeSet::new(),
        }
    }

    pub fn key<'a>(&'a mut self, name: &'a [u8]) -> Key<'a> {
        Key { server: self, name }
    }
}

impl Key<'_> {
    /// As in Redis, a key outlives the millisecond of its expiry.
    fn stored(&self) -> Option<&Stored> {
        let is_live = |stored: &&Stored| stored.expiry.is_none_or(|end| self.server.now <= end);
        self.server.keys.get(self.name).filter(is_live)
    }

    fn write(&mut self, stored: Option<Stored>) {
        self.replicate_nothing();
        self.server.changed.insert(self.name.to_vec());
        match stored {
            Some(stored) => self.server.keys.insert(self.name.to_vec(), stored),
            None => self.server.keys.remove(self.name),
        };
    }

    /// The bytes that a HIT or a STALE would be sent with.
    pub fn value(&self) -> Result<&[u8], Error> {
        match self.stored() {
            Some(Stored { kind: Kind::Entry, bytes, .. }) => Ok(value_of(bytes)?),
            stored => Ok(stored.map_or(&[], |stored| &stored.bytes)),
        }
    }
}

impl Keyspace for Key<'_> {
    type Arg = [u8];
    type OwnedArg = Vec<u8>;

    fn new_arg(bytes: &[u8]) -> Vec<u8> {
        bytes.to_vec()
    }

    fn name(&self) -> &[u8] {
        self.name
    }

    fn database(&self) -> i32 {
        0
    }

    fn open(&mut self, _: Access) -> Kind {
        self.stored().map_or(Kind::Absent, |stored| stored.kind)
    }

    fn bytes(&mut self) -> &[u8] {
        self.stored().map_or(&[], |stored| &stored.bytes)
    }

    fn expiry(&mut self) -> Option<Millis> {
        self.stored()?.expiry
    }

    fn set_string(&mut self, value: &[u8], expiry: Millis) {
        self.write(Some(Stored {
            kind: Kind::String,
            bytes: value.to_vec(),
            expiry: Some(expiry),
        }));
    }

    fn set_entry(&mut self, entry: Entry, body: &[&[u8]]) -> Result<(), Error> {
        let mut bytes = Writer::collect(|out| entry.encode_head(out));
        if body.is_empty() && entry.has_body() {
            let (_, kept) = Entry::decode(self.bytes())?;
            bytes.extend([kept.hashes, kept.value].concat());
        }
        bytes.extend(body.concat());
        let expiry = Some(entry.expiry()).filter(|expiry| *expiry < FOREVER);
        self.write(Some(Stored { kind: Kind::Entry, bytes, expiry }));
        Ok(())
    }

    fn tell_replicas(&mut self, _: &[u8], _: LockRecord) {
        self.replicate_nothing();
    }

    fn set_expiry(&mut self, expiry: Millis) {
        self.write(self.stored().map(|stored| Stored { expiry: Some(expiry), ..stored.clone() }));
    }

    fn delete(&mut self) {
        self.write(None);
    }

    fn replicate_nothing(&mut self) {
        // In a pause, that crashes a real server.
        assert!(self.server.writes == Writes::Allowed, "a write while the server takes none");
    }

    fn gate(&mut self, filter: &[u8], id: &[u8], now: Now) -> Result<Gate, Error> {
        Ok(self.server.filters.get(filter).map_or(Gate::Open, |it| it.gate(id, now, Portable)))
    }

    fn is_atomic(&self) -> bool {
        self.server.is_atomic
    }

    fn memory(&mut self) -> Memory {
        self.server.memory
    }

    fn evicts(&self) -> bool {
        true
    }

    fn writes(&mut self) -> Writes {
        self.server.writes
    }

    fn wake_waiters(&mut self) {
        self.server.woken.insert(self.name.to_vec());
    }
}
