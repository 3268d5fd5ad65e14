//! The time of one lookup in a copy that the server's own replies have filled.

use super::{FILTER, Filled};
use crate::compare::quartiles;
use crate::{Scale, table};
use guard_filter::copy::{FilterCopy, Verdict};
use guard_filter::update::{GateState, State, Update};
use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant};
use testkit::{Connection, Reply};

pub fn run(Filled { server, ids }: &Filled, scale: Scale) {
    // The reads begin before the syncs, so the copy may answer them.
    let begun = Instant::now();
    let copy = copy_from(&mut server.connect());
    let title = format!("A lookup in the copy; a 1% filter of {ids}, {} bytes", copy.bytes());
    table(&title, &["Ids", "ns", "Quartiles", "Rejected"]);
    let kinds = [("present", 0..*ids), ("absent", *ids..2 * ids)];
    let round = |_| kinds.clone().map(|(_, ids)| look_up(&copy, ids, scale.keys / 2, begun));
    let rounds: Vec<_> = (0..scale.rounds).map(round).collect();
    assert!(rounds.iter().all(|[(_, rejected), _]| *rejected == 0.0), "the copy lacks a real id");
    for (index, (name, _)) in kinds.iter().enumerate() {
        let [low, median, high] = quartiles(rounds.iter().map(|round| round[index].0));
        let [_, rejected, _] = quartiles(rounds.iter().map(|round| round[index].1 * 100.0));
        println!("| {name} | {median:.1} | {low:.1}-{high:.1} | {rejected:.2}% |");
    }
}

/// Nanoseconds each, hashing included, and the share that was rejected.
fn look_up(copy: &FilterCopy<Instant>, ids: Range<u64>, count: u64, begun: Instant) -> (f64, f64) {
    let ids: Vec<_> = (0..count).map(|_| rand::random_range(ids.clone()).to_string()).collect();
    let is_rejected = |id: &&String| {
        matches!(copy.judge(black_box(id.as_bytes()), begun, Instant::now), Verdict::Absent(_))
    };
    let start = Instant::now();
    let rejected = black_box(ids.iter().filter(is_rejected).count());
    (start.elapsed().as_secs_f64() * 1e9 / count as f64, rejected as f64 / count as f64)
}

fn copy_from(redis: &mut Connection) -> FilterCopy<Instant> {
    let mut copy = FilterCopy::new(Duration::ZERO, u64::MAX);
    loop {
        let sent_at = Instant::now();
        let update = update_in(&redis.call(format!("GUARD.BFSYNC {FILTER} {}", copy.cursor())));
        copy.apply(&update, sent_at).expect("the update fits");
        if update.state == State::Current {
            assert!(copy.is_current(), "the gate is off");
            return copy;
        }
    }
}

fn update_in(reply: &Reply) -> Update<Vec<u8>> {
    let (state, int) = (reply.field("state"), |name| reply.field(name).int());
    Update {
        state: State::ALL.into_iter().find(|it| state == it.name()).expect("a copy to be had"),
        cursor: reply.field("cursor").to_string(),
        seed: int("seed") as u64,
        layers: reply.field("layers").bytes(),
        adds: reply.field("adds").bytes(),
        layer: int("layer") as usize,
        offset: int("offset") as usize,
        bits: reply.field("bits").bytes(),
        gate: GateState {
            gating_for: int("gating_ms").try_into().map_or(Duration::MAX, Duration::from_millis),
            mark_age: Duration::from_millis(int("mark_age") as u64),
            is_dry_run: int("dry_run") == 1,
        },
    }
}
