//! The layout against the vectors that every client is held to, and a copy against bad updates.

use guard_filter::blocked::Blocked;
use guard_filter::copy::{FilterCopy, Verdict};
use guard_filter::cpu::Portable;
use guard_filter::update::{GateState, START, State, Update, pair};
use std::time::{Duration, Instant};

const MS: Duration = Duration::from_millis(1);

#[test]
fn ids_have_the_hashes_and_bits_of_the_vectors() {
    let vectors = include_str!("../../../tests/fixtures/filter-vectors.tsv");
    let rows = Vec::from_iter(vectors.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))));
    assert!(rows.len() > 10);
    for row in rows {
        let [id, seed, hash, layer, bytes, probes, bits] = row[..] else { panic!("{row:?}") };
        let [seed, hash] = [seed, hash].map(|it| u64::from_str_radix(it, 16).unwrap());
        assert_eq!(guard_filter::hash(id.as_bytes(), seed), hash, "{id}");
        let mut layer =
            Blocked::new(bytes.parse().unwrap(), probes.parse().unwrap(), layer.parse().unwrap());
        layer.insert::<Portable>(hash);
        let bits = Vec::from_iter(bits.split(',').map(|bit| bit.parse::<usize>().unwrap()));
        let mut block = [0; 64];
        bits.iter().for_each(|bit| block[bit % 512 / 8] |= 1 << (bit % 8));
        assert_eq!(layer.bits()[bits[0] / 512 * 64..][..64], block, "{id}");
    }
}

fn update(state: State) -> Update<Vec<u8>> {
    Update {
        state,
        cursor: "1-0".into(),
        seed: 7,
        layers: pair(7, 128).into(),
        adds: Vec::new(),
        layer: 0,
        offset: 0,
        bits: Vec::new(),
        gate: GateState { gating_for: Duration::MAX, mark_age: 3 * MS, is_dry_run: false },
    }
}

fn synced(
    mut copy: FilterCopy<Instant>,
    last: Update<Vec<u8>>,
    sent_at: Instant,
) -> FilterCopy<Instant> {
    copy.apply(&update(State::New), sent_at).unwrap();
    copy.apply(&last, sent_at).unwrap();
    copy
}

#[test]
fn an_update_that_does_not_fit_ends_the_copy() {
    type Spoil = fn(&mut Update<Vec<u8>>);
    let spoils: [Spoil; 12] = [
        |it| it.seed = 8,
        |it| it.layers.clear(),
        |it| it.layers.push(0),
        |it| it.layers = pair(7, 64).into(),
        |it| it.layers.extend(pair(7, 0)),
        |it| it.layers.extend(pair(7, 65)),
        |it| it.layers.extend(pair(7, 1024)),
        |it| it.layers.extend(pair(7, u64::MAX)),
        |it| it.adds = pair(1, 1).into(),
        |it| it.layer = 1,
        |it| it.offset = usize::MAX,
        |it| it.bits = vec![0; 129],
    ];
    let now = Instant::now();
    for (index, spoil) in spoils.into_iter().enumerate() {
        let mut copy =
            synced(FilterCopy::new(Duration::ZERO, 1024), update(State::Current), now + MS);
        assert_eq!(copy.judge(b"1", now, || now), Verdict::Absent(3 * MS));
        let mut spoilt = update(State::Current);
        spoil(&mut spoilt);
        assert!(copy.apply(&spoilt, now + MS).is_err(), "spoil {index}");
        assert_eq!((copy.judge(b"1", now, || now), copy.cursor()), (Verdict::AskServer, START));
        assert!(copy.apply(&update(State::Current), now + MS).is_err());
    }
}

#[test]
fn a_max_age_runs_from_the_sending_and_never_past_the_gates_end() {
    let sent_at = Instant::now();
    for (gating_for, lasts) in [(Duration::MAX, 100 * MS), (30 * MS, 30 * MS)] {
        let mut last = update(State::Current);
        last.gate.gating_for = gating_for;
        let copy = synced(FilterCopy::new(100 * MS, 1024), last, sent_at);
        let at = |age| copy.judge(b"1", sent_at + age, || sent_at + age);
        assert_eq!(at(lasts - MS), Verdict::Absent(Duration::ZERO));
        assert_eq!(at(lasts), Verdict::NeedsSync);
    }
}

#[test]
fn a_copy_begun_after_an_own_add_needs_a_sync_sent_after_that_too() {
    let (start, mut copy) = (Instant::now(), FilterCopy::new(100 * MS, 1024));
    copy.add(b"1", start + MS);
    let copy = synced(copy, update(State::Current), start);
    assert_eq!(copy.judge(b"1", start + 2 * MS, || start + 2 * MS), Verdict::NeedsSync);
}
