use super::*;
use crate::FOREVER;
use crate::codec::Writer;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::ops::Range;

const LAYOUTS: [Layout; 2] = [Layout::Blocked, Layout::Compact];

fn at(epoch: u64, time: Millis) -> Now {
    Now { time, epoch, clock_lost: 0 }
}

fn generation(layout: Layout, error_rate: f64, capacity: u64, expansion: u16) -> Generation {
    let recipe = Recipe { layout, error_rate, capacity, expansion };
    Generation::new(recipe, 7, recipe.first_layer())
}

fn ids(range: Range<u64>) -> Vec<String> {
    range.map(|id| id.to_string()).collect()
}

fn add(generation: &mut Generation, range: Range<u64>) {
    let ids = ids(range);
    let mut rest = &ids[..];
    loop {
        rest = &rest[generation.add(rest, true, Portable).taken..];
        if rest.is_empty() {
            return;
        }
        generation.grow(generation.next_layers(0).next().unwrap());
    }
}

fn members(generation: &Generation, range: Range<u64>) -> u64 {
    let mut found = 0;
    generation.contains_each(&ids(range), Portable, |is_in| found += u64::from(is_in));
    found
}

fn set_bits(bytes: &[u8]) -> Vec<usize> {
    (0..bytes.len() * 8).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).collect()
}

/// If this fails after an update, stored filters would lose their ids. Do not change the numbers.
#[test]
fn an_ids_hash_and_bits_are_pinned() {
    let lengths = [0, 3, 8, 16, 128, 240, 2000];
    let hashes = lengths.map(|length| guard_filter::hash(&vec![b'7'; length], 7));
    let pinned = [
        0x913ae0873e9b7eb8,
        0x579a851214433868,
        0xa5edc902c1c709d5,
        0x532a1bb91b10f032,
        0x3e8f4ec2938fd703,
        0xbc942b0255cc1eb5,
        0x6fbb8138dbbeba40,
    ];
    assert_eq!(hashes, pinned);

    let shape = Shape { capacity: 150, bytes: 256, probes: 9 };
    let bits = LAYOUTS.map(|layout| {
        let mut generation = Generation::new(Recipe { layout, ..Recipe::DEFAULT }, 7, shape);
        generation.add(&["1001"], false, Portable);
        generation.grow(shape);
        generation.add(&["1002"], false, Portable);
        [0, 1].map(|layer| set_bits(generation.layers[layer].bits()))
    });
    let blocked = [
        [1033, 1104, 1148, 1165, 1199, 1268, 1320, 1387, 1526],
        [1025, 1034, 1096, 1099, 1267, 1385, 1427, 1431, 1464],
    ];
    let compact = [
        [271, 753, 777, 801, 1283, 1307, 1542, 1789, 1813],
        [123, 545, 665, 816, 1087, 1358, 1629, 1777, 1900],
    ];
    assert_eq!(bits, [blocked, compact]);
}

#[test]
fn no_id_is_lost_and_the_rate_holds_at_one_ten_and_a_hundred_times_the_capacity() {
    for layout in LAYOUTS {
        for (rate, strangers) in [(0.01, 100_000), (0.000_01, 300_000)] {
            let mut generation = generation(layout, rate, 1000, 2);
            for added in [0..1000, 1000..10_000, 10_000..100_000] {
                add(&mut generation, added);
                assert!(generation.estimated_error_rate() <= rate, "{layout:?} at {rate}");
            }
            assert_eq!(members(&generation, 0..100_000), 100_000);
            let wrong = members(&generation, 1_000_000..1_000_000 + strangers) as f64;
            let expected = generation.estimated_error_rate() * strangers as f64;
            assert!((wrong - expected).abs() < 4.0 * expected.sqrt(), "{wrong} for {expected}");
        }
    }
}

#[test]
fn a_full_filter_that_cannot_grow_is_at_its_rate() {
    for layout in LAYOUTS {
        let mut generation = generation(layout, 0.01, 50_000, 0);
        add(&mut generation, 0..50_000);
        assert!((1700..=2200).contains(&members(&generation, 100_000..300_000)), "{layout:?}");
    }
}

#[test]
fn the_smallest_filters_keep_their_rate_too() {
    for layout in LAYOUTS {
        let wrong = (1..=20).map(|capacity| {
            let mut generation = generation(layout, 0.000_01, capacity, 0);
            add(&mut generation, 0..capacity);
            members(&generation, 100..10_100)
        });
        assert!(wrong.sum::<u64>() <= 8, "{layout:?}");
    }
}

#[test]
fn the_estimated_rate_of_an_overfull_layer_is_at_most_one() {
    let shape = Shape { capacity: 1 << 40, bytes: 64, probes: 1 };
    for layout in [Layout::Blocked, Layout::Compact] {
        let rate = sizing::error_rate(layout, shape, 1 << 30);
        assert!((0.5..=1.0).contains(&rate), "{layout:?}: {rate}");
    }
}

#[test]
fn the_layers_shares_of_the_rate_never_pass_the_whole() {
    assert!((0..generation::MOST_LAYERS).map(sizing::share).sum::<f64>() <= 1.0);
}

#[test]
fn the_default_layout_is_within_fifteen_percent_of_redisblooms_size() {
    let mut generation = generation(Layout::Blocked, 0.01, 10_000, 2);
    for (ids, theirs) in [(10_000, 1.38), (100_000, 2.68), (1_000_000, 2.91)] {
        while generation.capacity() < ids {
            generation.grow(generation.next_layers(0).next().unwrap());
        }
        let ours = generation.bytes() as f64 / ids as f64;
        assert!(ours <= 1.15 * theirs, "{ours} bytes an id at {ids}");
    }
}

#[test]
fn ids_reach_the_bits_past_two_to_the_thirty_second() {
    for layout in LAYOUTS {
        let mut generation = generation(layout, 0.01, 460_000_000, 0);
        add(&mut generation, 0..5000);
        assert_eq!(members(&generation, 0..10_000), 5000);
        let Shape { bytes, probes, .. } = generation.layers[0].shape;
        let beyond = &generation.layers[0].bits()[1 << 29..];
        let expected = 5000.0 * f64::from(probes) * beyond.len() as f64 / bytes as f64;
        let set: u32 = beyond.iter().map(|byte| byte.count_ones()).sum();
        assert!((0.7..1.3).contains(&(f64::from(set) / expected)), "{set} for {expected}");
    }
}

#[test]
fn a_silent_build_may_be_replaced_after_a_minute_or_in_a_new_epoch() {
    let mut filter = Filter::default();
    filter.reserve(b"a", generation(Layout::Blocked, 0.01, 10, 2), at(1, 0));
    filter.note_load(true, 1000);
    assert_eq!(filter.opening(b"b", &Recipe::DEFAULT, at(1, 60_999)), Opening::Taken);
    assert_eq!(filter.opening(b"b", &Recipe::DEFAULT, at(1, 61_000)), Opening::Free);
    assert_eq!(filter.opening(b"b", &Recipe::DEFAULT, at(2, 1000)), Opening::Free);
}

#[test]
fn a_scan_that_gives_no_id_keeps_its_build_for_ten_minutes() {
    let mut filter = Filter::default();
    filter.reserve(b"a", generation(Layout::Blocked, 0.01, 10, 2), at(1, 0));
    let is_replaced = |now: &Millis| {
        filter.note_load(false, *now);
        filter.opening(b"b", &Recipe::DEFAULT, at(1, *now)) == Opening::Free
    };
    assert_eq!((0..20 * MINUTE).step_by(20_000).find(is_replaced), Some(10 * MINUTE + 40_000));
}

fn through_a_dump(filter: &Filter) -> Filter {
    let mut copy = Filter::default();
    copy.adopt(Outline::decode(&Writer::collect(|out| filter.outline().encode(out))).unwrap());
    for chunk in filter.chunks() {
        copy.merge(chunk.role, chunk.layer, chunk.offset, chunk.bits).unwrap();
    }
    copy
}

#[test]
fn a_filter_restored_with_the_largest_count_still_loads_after_an_add() {
    let mut live = generation(Layout::Blocked, 0.01, 10, 0);
    live.layers[0].items = 1 << 48;
    add(&mut live, 0..5);
    let copy = through_a_dump(&Filter::ungated(live));
    assert_eq!(members(copy.generation(Role::Live).unwrap(), 0..5), 5);
}

#[test]
fn an_id_added_since_the_live_generations_reserve_is_never_absent() {
    for seed in 0..20 {
        let (mut rng, mut filter) = (StdRng::seed_from_u64(seed), Filter::default());
        // The next id, and what it was at the reserve of the building and the live generation.
        let (mut next, mut building_from, mut live_from) = (0, None, 0);
        for _ in 0..150 {
            match rng.random_range(0..12) {
                0..=1 => {
                    let layout = LAYOUTS[rng.random_range(0..2)];
                    let recipe = Recipe { layout, capacity: 4, ..Recipe::DEFAULT };
                    let generation = Generation::new(recipe, rng.random(), recipe.first_layer());
                    filter.reserve(b"", generation, at(1, 0));
                    building_from = Some(next);
                }
                2 => {
                    filter.commit(FOREVER, 0);
                    live_from = building_from.take().unwrap_or(live_from);
                }
                3 => {
                    filter.abort();
                    building_from = None;
                }
                4 if filter.current().is_some() => filter = through_a_dump(&filter),
                _ => {
                    for role in [Role::Live, Role::Building] {
                        filter
                            .generation_mut(role)
                            .into_iter()
                            .for_each(|it| add(it, next..next + 3));
                    }
                    next += 3;
                }
            }
            filter.trust(at(1, 0)).ok();
            let is_absent =
                |id: &String| filter.gate(id.as_bytes(), at(1, 0), Portable).is_absent();
            assert!(!ids(live_from..next).iter().any(is_absent), "seed {seed}");
        }
    }
}
