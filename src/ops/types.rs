//! The stored types, and the gauges that follow them.

use super::{APPLY, state};
use crate::host::data_type::{self, Aof, DataType, Dump, TypeHandle};
use crate::host::{Blob, Context, memory, server};
use guard_engine::codec::{Damaged, VERSION, Writer, ensure};
use guard_engine::entry::Entry;
use guard_engine::entry_codec::{is_null_marker, is_tagged};
use guard_engine::feeds::Declaration;
use guard_engine::filter::{Filter, Outline};
use guard_engine::lease::Lease;
use guard_engine::record::Record;
use guard_engine::window::Window;
use std::borrow::Cow;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

pub static NULL_MARKERS: Gauge = Gauge(AtomicU64::new(0));
pub static TAGGED_ENTRIES: Gauge = Gauge(AtomicU64::new(0));
pub static FILTER_BYTES: Gauge = Gauge(AtomicU64::new(0));

/// Atomic, because values can be freed on a background thread.
pub struct Gauge(AtomicU64);

impl Gauge {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn shift(&self, amount: u64, is_up: bool) {
        self.0.fetch_add(if is_up { amount } else { amount.wrapping_neg() }, Ordering::Relaxed);
    }
}

pub fn register(ctx: &Context) -> Result<(), String> {
    data_type::register::<EntryType, VERSION>(ctx)?;
    data_type::register::<FilterType, VERSION>(ctx)?;
    data_type::register::<FeedType, VERSION>(ctx)?;
    data_type::register::<WindowType, VERSION>(ctx)
}

pub struct EntryType;

impl DataType for EntryType {
    type Storage = Blob;
    const NAME: &CStr = c"guard-ent";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(bytes: &[u8], mut piece: impl FnMut(&[u8])) {
        piece(bytes);
    }

    fn load(dump: &mut Dump) -> Result<Blob, String> {
        dump.next(|bytes| {
            Entry::decode(bytes).and_then(|_| Self::copy(bytes).ok_or(Damaged("it is too long")))
        })
    }

    fn rewrite(bytes: &[u8], aof: &Aof) {
        let (entry, body) = Entry::decode(bytes).expect("an entry is checked before it is stored");
        let data: Vec<&[u8]> = entry.body_parts(body.hashes, body.value).collect();
        aof.emit(APPLY, &Record::Entry(entry).encode(), &data);
    }

    fn bytes(bytes: &[u8]) -> usize {
        Blob::size_with(bytes.len())
    }

    fn copy(bytes: &[u8]) -> Option<Blob> {
        Blob::concat(&[bytes])
    }

    fn count(bytes: &[u8], is_added: bool) {
        if is_null_marker(bytes) {
            NULL_MARKERS.shift(1, is_added);
        }
        if is_tagged(bytes) {
            TAGGED_ENTRIES.shift(1, is_added);
        }
    }

    fn unlinked(key: &[u8], bytes: &[u8]) {
        let Some(lease) = lease_in(bytes) else { return };
        count_lapse(key, lease);
        // The server does not say why a key goes. Our own deletions find the cache in use.
        let flags = server::flags();
        if flags.is_over_maxmemory() && flags.evicts() {
            state::try_with(|cache| cache.lease_evicted(key, lease));
        }
    }
}

pub fn lease_in(entry: &[u8]) -> Option<Lease> {
    Entry::decode(entry).ok()?.0.lease
}

/// Nothing runs when a lease lapses, so it is counted when its entry is next replaced or removed.
pub fn count_lapse(key: &[u8], lease: Lease) {
    if lease.has_just_lapsed(server::now()) {
        let flags = server::flags();
        if !flags.is_replica() && !flags.is_replay() {
            state::note_lapse(key);
        }
    }
}

pub struct FilterType;

impl DataType for FilterType {
    type Storage = Box<Filter>;
    const NAME: &CStr = c"guard-flt";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(filter: &Filter, mut piece: impl FnMut(&[u8])) {
        piece(&Writer::collect(|out| filter.outline().encode(out)));
        filter.chunks().iter().for_each(|chunk| piece(chunk.bits));
    }

    fn load(dump: &mut Dump) -> Result<Box<Filter>, String> {
        let (outline, mut filter) = (dump.next(Outline::decode)?, Box::<Filter>::default());
        let bytes = filter.missing_layers(&outline).iter().map(|(shape, _)| shape.bytes).sum();
        memory::ratio_with(bytes).ok_or_else(|| format!("cannot allocate its {bytes} bytes"))?;
        filter.adopt(outline);
        let places =
            filter.chunks().into_iter().map(|it| (it.role, it.layer, it.offset, it.bits.len()));
        for (role, layer, offset, length) in places.collect::<Vec<_>>() {
            dump.next(|bits| {
                ensure(bits.len() == length, "a chunk of bits has the wrong length")?;
                filter.merge(role, layer, offset, bits)
            })?;
        }
        Ok(filter)
    }

    fn rewrite(filter: &Filter, aof: &Aof) {
        aof.emit(APPLY, &Record::FilterStart(filter.outline()).encode(), &[]);
        for chunk in filter.chunks().iter().filter(|chunk| chunk.bits.iter().any(|byte| *byte != 0))
        {
            let record =
                Record::Bits { role: chunk.role, layer: chunk.layer, offset: chunk.offset };
            aof.emit(APPLY, &record.encode(), &[chunk.bits]);
        }
        aof.emit(APPLY, &Record::FilterStep(filter.outline()).encode(), &[]);
    }

    fn bytes(filter: &Filter) -> usize {
        size_of::<Filter>() + filter.bytes() as usize
    }

    fn copy(filter: &Filter) -> Option<Box<Filter>> {
        memory::ratio_with(filter.bytes()).map(|_| Box::new(filter.clone()))
    }

    fn count(filter: &Filter, is_added: bool) {
        FILTER_BYTES.shift(filter.bytes(), is_added);
    }

    /// After RENAME or MOVE it lives on, under a name whose adds it has not had.
    fn unlinked(_: &[u8], filter: &Filter) {
        filter.doubt();
    }
}

pub struct WindowType;

impl DataType for WindowType {
    type Storage = Box<Window>;
    const NAME: &CStr = c"guard-win";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(window: &Window, mut piece: impl FnMut(&[u8])) {
        piece(&Writer::collect(|out| window.encode(out)));
    }

    fn load(dump: &mut Dump) -> Result<Box<Window>, String> {
        dump.next(Window::decode).map(Box::new)
    }

    fn rewrite(window: &Window, aof: &Aof) {
        aof.emit(APPLY, &Record::Window(Cow::Borrowed(window)).encode(), &[]);
    }

    fn bytes(_: &Window) -> usize {
        size_of::<Window>()
    }

    fn copy(window: &Window) -> Option<Box<Window>> {
        Some(Box::new(window.clone()))
    }
}

/// A follower's declaration. The key exists so that a restart, a replica or a slot's new owner learns it.
pub struct FeedType;

impl DataType for FeedType {
    type Storage = Blob;
    const NAME: &CStr = c"guard-fed";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(bytes: &[u8], mut piece: impl FnMut(&[u8])) {
        piece(bytes);
    }

    fn load(dump: &mut Dump) -> Result<Blob, String> {
        let database = dump.database();
        dump.next(|text| {
            Declaration::parse(text)?;
            // A node with too many feeds still loads its data.
            if let Err(error) = state::with(|cache| cache.feeds.declare(database, text, true)) {
                server::warn(&error.to_string());
            }
            Self::copy(text).ok_or_else(|| "it is too long".to_owned())
        })
    }

    fn rewrite(bytes: &[u8], aof: &Aof) {
        aof.emit(c"GUARD.FEEDSET", bytes, &[]);
    }

    fn bytes(bytes: &[u8]) -> usize {
        Blob::size_with(bytes.len())
    }

    fn copy(bytes: &[u8]) -> Option<Blob> {
        Blob::concat(&[bytes])
    }
}
