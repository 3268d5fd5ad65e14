//! Each line adds to a filter, changes the journal's limit, or syncs from a cursor in which `@` is the
//! journal's epoch. Whatever the cursors, the limit holds and a reply lies within the filter; and
//! an honest client beside them ends with every id.

#![no_main]

use guard_engine::FOREVER;
use guard_engine::cache::Cache;
use guard_engine::filter::{Filter, Generation, Now, Portable, Recipe, Role};
use guard_engine::journal::{Cursor, Journals, SyncRequest};
use guard_filter::copy::FilterCopy;
use guard_filter::update::LONGEST_REPLY;
use rand::SeedableRng;
use rand::rngs::StdRng;
use redis_guard::commands::sync::parse_sync;
use std::time::Duration;

const NOW: Now = Now { time: 0, epoch: 1, clock_lost: 0 };

struct Node {
    cache: Cache,
    journals: Journals,
    filter: Filter,
    limit: u64,
    ids: u64,
}

impl Node {
    fn new() -> Self {
        let (recipe, mut filter) = (Recipe { capacity: 50, ..Recipe::DEFAULT }, Filter::default());
        filter.reserve(b"", Generation::new(recipe, 7, recipe.first_layer()), NOW);
        filter.commit(FOREVER, 0);
        let cache = Cache::new(StdRng::seed_from_u64(0));
        Self { cache, journals: Journals::default(), filter, limit: 6000, ids: 0 }
    }

    fn add(&mut self, count: u8) {
        let live = self.filter.generation_mut(Role::Live).unwrap();
        for id in self.ids..self.ids + u64::from(count) {
            while self.journals.add(live, &[id.to_le_bytes()], true, Portable).taken == 0 {
                live.grow(live.next_layers(1).next().unwrap());
            }
        }
        self.ids += u64::from(count);
    }

    fn sync_honestly(&mut self, copy: &mut FilterCopy<Duration>) {
        let cursor = Cursor::parse(copy.cursor().as_bytes());
        let request = SyncRequest { cursor, most_bytes: u64::MAX, prefix: b"" };
        match self.journals.sync(&mut self.filter, request, &mut self.cache, NOW) {
            Ok(update) => copy.apply(&update, Duration::ZERO).unwrap(),
            Err(_) => copy.discard(),
        }
        assert!(!copy.is_current() || (0..self.ids).all(|id| !copy.lacked(&id.to_le_bytes())));
    }

    fn sync_from(&mut self, line: &[u8]) {
        let live = self.filter.generation(Role::Live).unwrap();
        let shapes = Vec::from_iter(live.shapes());
        let epoch = format!("{:x}", live.journal_epoch().unwrap_or(0));
        let line = Vec::from_iter(line.split(|byte| *byte == b'@')).join(epoch.as_bytes());
        let args = Vec::from_iter(line.split(|byte| *byte == b' '));
        let Ok(call) = parse_sync(&args) else { return };
        let prefix = call.prefix.unwrap_or_default();
        let request = SyncRequest { cursor: call.cursor, most_bytes: call.most_bytes, prefix };
        if let Ok(update) = self.journals.sync(&mut self.filter, request, &mut self.cache, NOW) {
            assert!((update.offset + update.bits.len()) as u64 <= shapes[update.layer].bytes);
            assert!(update.adds.len() + update.bits.len() < LONGEST_REPLY);
            assert!(Cursor::parse(update.cursor.as_bytes()).is_some());
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let (mut node, mut copy) = (Node::new(), FilterCopy::new(Duration::ZERO, u64::MAX));
    for line in script.split(|byte| *byte == b'\n').take(40) {
        node.journals.set_limit(node.limit);
        match line {
            [b'+', count] => node.add(*count),
            [b'=', hundreds] => node.limit = 100 * u64::from(*hundreds),
            [] => node.sync_honestly(&mut copy),
            _ => node.sync_from(line),
        }
        assert!(line.starts_with(b"=") || node.journals.bytes() <= node.limit);
    }
});
