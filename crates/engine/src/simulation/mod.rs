//! The shipped operations on a virtual clock, in seeded orders: readers, waiters, slow and dying
//! loaders, lockers and every kind of invalidation, on a server that pauses, fences itself, fills
//! up, evicts and has its clock set back. An oracle that knows every caller checks the promises.

mod backlog;
mod barriers;
mod callers;
mod copies;
mod faults;
mod filters;
mod lockers;
mod marks;
mod oracle;
mod tags;
mod world;

use super::tags::{Change, Stamp, TagRecord};
use std::collections::BTreeMap;
use world::World;

/// Each must be common, or the oracle would have nothing to judge.
const SIGHTS: [&str; 40] = [
    "Fresh",
    "Stale",
    "Marker",
    "Filter",
    "Breaker",
    "Backoff",
    "Leased",
    "LeaseEvicted",
    "NoMemory",
    "Budget",
    "Free",
    "fill",
    "late fill",
    "refused fill",
    "fill after release",
    "plain string",
    "woken",
    "timeout",
    "lock",
    "lock in turn",
    "lock refused",
    "unlock",
    "pause with waiters",
    "let go by a fence",
    "eviction",
    "step back",
    "explained",
    "promotion",
    "tags valid",
    "tags outdated",
    "tags invalidated",
    "tags unknown",
    "fill refused by a tag",
    "fill lands as stale",
    "renewal cut short",
    "lock spared",
    "lock verified",
    "lock restored",
    "lock deleted",
    "read only",
];

#[test]
fn the_promises_hold_in_every_seeded_history() {
    let mut seen = BTreeMap::<String, u64>::new();
    for seed in 0..300 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..3000).for_each(|_| world.step());
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    let is_common = |sight: &&str| seen.get(*sight).is_some_and(|count| *count >= 50);
    assert!(SIGHTS.iter().all(is_common), "too tame: {seen:?}");
}

/// The oracle is worth something only if it can fail.
#[test]
#[should_panic(expected = "a fill lands after its tag was invalidated")]
fn a_history_that_loses_its_invalidations_is_caught() {
    let mut world = World::new(2);
    for _ in 0..3000 {
        let Stamp { epoch, sequence } = world.cache.tag_history.present();
        let record = TagRecord {
            stamp: Stamp { epoch, sequence: 0 },
            parent: None,
            settle_ends: None,
            change: None,
        };
        // The same place in the same epoch, reached by other tags.
        world.cache.tag_history.restart(!epoch, world.cache.clock);
        world.cache.tag_history.follow(record, world.cache.clock);
        for _ in 0..sequence {
            let other =
                Change { tag: 0, at: world.server.now, soft: 0, settle: 0, ends_settle: false };
            world.cache.tag_history.invalidate(other, world.cache.clock);
        }
        world.loses_history = true;
        world.step();
    }
}
