//! A record, whose body is also what a dump holds. Whatever decodes must encode to the same bytes,
//! and after use must still decode: a value that loads once and never again would cost a user
//! the whole snapshot.

#![no_main]

use rand::SeedableRng;
use rand::rngs::StdRng;
use redis_guard::engine::Millis;
use redis_guard::engine::entry::Entry;
use redis_guard::engine::filter::{Filter, Outline, Portable, Role};
use redis_guard::engine::read::Request;
use redis_guard::engine::record::Record;
use redis_guard::engine::token::Passage;
use redis_guard::engine::window::{LARGEST_LIMIT, Window};
use redis_guard::engine::zone::Zone;
use std::borrow::Cow;

const NOW: Millis = 1 << 41;
const MOST_BYTES: u64 = 1 << 16;

fn assert_loads_again(record: Record) {
    let bytes = record.encode();
    assert_eq!(Record::decode(&bytes).map(|again| again.encode()), Ok(bytes));
}

fn use_entry(stored: Entry) {
    let mut entry = stored.at(NOW, stored.expiry());
    let _ = entry.cached(NOW, false).map(|cached| entry.wants_refresh(cached, NOW, || true));
    entry.peek(NOW);
    let request = Request { fresh_only: true, lease: None, passage: Passage::Passed, caller: None };
    let mut rng = StdRng::seed_from_u64(0);
    if let Some(token) = Zone::default().lease(&mut entry, &request, true, NOW, &mut rng).token {
        assert_loads_again(Record::Entry(entry));
        assert!(entry.lets_fill(token) && entry.release(token, NOW, 1000));
    }
    entry.expire_at(NOW + 1);
    assert_loads_again(Record::Entry(entry));
    entry.invalidate(NOW, 1000, 1000);
    assert!(entry.lease.is_none());
    assert_loads_again(Record::Entry(entry));
}

fn use_window(mut window: Window) {
    for (limit, span, cost) in [(5, 1000, 1), (LARGEST_LIMIT, 1 << 41, 1), (LARGEST_LIMIT, 1, 99)] {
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
            let shape = generation.next_layer();
            if shape.bytes <= MOST_BYTES {
                generation.grow(shape);
            }
            generation.add(&ids, false, Portable);
        }
        assert!(ids.iter().all(|id| generation.contains(id.as_bytes())));
        assert!((0.0..=1.0).contains(&generation.estimated_error_rate()));
    }
    assert_loads_again(Record::FilterStep(filter.outline()));
    filter.commit(NOW);
    assert_loads_again(Record::FilterStep(filter.outline()));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(record) = Record::decode(bytes) else { return };
    assert_eq!(record.encode(), bytes);
    match record {
        Record::Entry(entry) => use_entry(entry),
        Record::Window(window) => use_window(window.into_owned()),
        Record::FilterStart(outline) | Record::FilterStep(outline) => use_filter(outline),
        Record::Bits { .. } | Record::Ids { .. } => {}
    }
});
