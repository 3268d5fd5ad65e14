//! A record, whose body is also what a dump holds. Whatever decodes must encode to the same bytes,
//! and after use must still decode: a value that loads once and never again would cost a user
//! the whole snapshot.

#![no_main]

use guard_engine::Millis;
use guard_engine::cache::{Cache, Invalidation, Read, Reading, Release};
use guard_engine::clock::Clock;
use guard_engine::codec::Writer;
use guard_engine::entry::Entry;
use guard_engine::filter::{Filter, Now, Outline, Portable, Role};
use guard_engine::in_memory::Server;
use guard_engine::keyspace::{Access, Keyspace, Kind};
use guard_engine::record::Record;
use guard_engine::tags::{History, Limit, TagRecord};
use guard_engine::window::{LARGEST_LIMIT, Window};
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::borrow::Cow;
use std::cell::RefCell;

const NOW: Millis = 1 << 41;
const MOST_BYTES: u64 = 1 << 16;

fn assert_loads_again(record: Record) {
    let bytes = record.encode();
    assert_eq!(Record::decode(&bytes).map(|again| again.encode()), Ok(bytes));
}

thread_local! {
    /// Its tables are too large to make for each input.
    static CACHE: RefCell<Cache> = RefCell::new(Cache::new(StdRng::seed_from_u64(0)));
}

/// Each operation decodes what the one before it stored.
fn use_entry(cache: &mut Cache, stored: Entry) {
    cache.clock.set(NOW);
    let mut server = Server::at(NOW);
    let keys = &mut server.key(b"k");
    let hashes = vec![7; 8 * stored.tags.map_or(0, |tags| usize::from(tags.count))];
    keys.set_entry(stored, &Vec::from_iter(stored.body_parts(&hashes[..], b"value"))).unwrap();
    cache.read_only(keys, &Read::default()).unwrap();
    let read = Read { fresh_only: true, ..Read::default() };
    cache.explain(keys, &read).unwrap();
    let Ok(Reading::Answered(answer)) = cache.read(keys, &read) else { panic!("no answer") };
    if let Some(token) = answer.token {
        let release = Release { token: &token.text()[..], backoff: Some(1000), batch: None };
        assert_eq!(cache.unlock(keys, &release), Ok(true));
    }
    cache.expire(keys, 1, None).unwrap();
    cache.invalidate(keys, Invalidation { soft: 1000, settle: 1000 }).unwrap();
    assert_eq!(keys.open(Access::Read), Kind::Entry);
    assert_eq!(Entry::decode(keys.bytes()).unwrap().0.lease, None);
}

fn use_window(mut window: Window) {
    for (limit, span, cost) in [(5, 1000, 1), (LARGEST_LIMIT, 1 << 41, 1), (LARGEST_LIMIT, 1, 99)] {
        window.follow_clock(NOW);
        assert!(window.take(NOW, limit, span, cost).remaining <= limit);
        assert_loads_again(Record::Window(Cow::Borrowed(&window)));
    }
}

fn use_filter(outline: Outline) {
    let mut filter = Filter::default();
    if outline.largest_generation() > MOST_BYTES {
        return;
    }
    filter.adopt(outline.clone());
    assert_eq!(filter.outline(), outline);
    let ids = ["a", "b", "c", "d"];
    for role in [Role::Live, Role::Building] {
        let Some(generation) = filter.generation_mut(role) else { continue };
        if generation.add(&ids, true, Portable).taken < ids.len() {
            if let Some(shape) = generation.next_layers(4).find(|shape| shape.bytes <= MOST_BYTES) {
                generation.grow(shape);
            }
            generation.add(&ids, false, Portable);
        }
        assert!(ids.iter().all(|id| generation.contains(id.as_bytes(), Portable)));
        assert!((0.0..=1.0).contains(&generation.estimated_error_rate()));
    }
    assert_loads_again(Record::FilterStep(filter.outline()));
    filter.commit(NOW, 0);
    assert_loads_again(Record::FilterStep(filter.outline()));
    // Nothing that was stored gates, or keeps a new mark out.
    let present = Now { time: NOW - 1, epoch: 1, clock_lost: 0 };
    assert!(!filter.is_gating(present));
    assert_eq!(filter.takes_mark(0, present), filter.is_committed());
    if filter.is_committed() {
        filter.mark(0, NOW, present);
        assert_eq!(filter.is_gating(present), filter.can_be_suspended());
        assert_loads_again(Record::FilterStep(filter.outline()));
    }
}

/// A replica follows it, is promoted, and goes on from there.
fn use_tag_record(record: TagRecord) {
    let mut clock = Clock::default();
    clock.set(NOW);
    let mut history = History::new(1, clock);
    history.set_role(true, 2);
    history.follow(record, clock);
    assert_eq!(history.present(), record.stamp);
    history.set_role(false, 3);
    history.trim(Limit { tags: 0, bytes: 0 }, 1);
    history.standing(record.stamp, &[7; 8], clock);
    while history.end_a_settle(clock).is_some() {}
    history.record(clock).encode();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(record) = TagRecord::decode(bytes) {
        assert_eq!(record.encode(), bytes);
        use_tag_record(record);
    }
    // As a dump holds it: with its body.
    if let Ok((entry, body)) = Entry::decode(bytes) {
        let head = Writer::collect(|out| entry.encode_head(out));
        assert_eq!([&head, body.hashes, body.value].concat(), bytes);
    }
    let Ok(record) = Record::decode(bytes) else { return };
    assert_eq!(record.encode(), bytes);
    match record {
        Record::Entry(entry) => CACHE.with_borrow_mut(|cache| use_entry(cache, entry)),
        Record::Window(window) => use_window(window.into_owned()),
        Record::FilterStart(outline) | Record::FilterStep(outline) => use_filter(outline),
        Record::Bits { .. } | Record::Ids { .. } | Record::Lock(_) => {}
    }
});
