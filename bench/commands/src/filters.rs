//! Server CPU per id, beside RedisBloom in the same server.

use crate::Scale;
use crate::compare::{Numbers, Rounds, Row};
use crate::costs::server_with_floors;
use crate::driver::Operation;
use std::ops::Range;
use testkit::Server;

pub const LOAD_BATCH: u64 = 500;
const BATCH: u64 = 100;

/// A gating filter of the ids below `ids`. `recipe` is what follows its name in BFRESERVE.
pub fn build(server: &Server, name: &str, recipe: &str, ids: u64) {
    let mut redis = server.connect();
    assert_eq!(redis.call(format!("GUARD.BFRESERVE {name} {recipe} TOKEN t")), "t");
    assert_eq!(redis.call(format!("GUARD.BFCOMMIT {name} t")), "OK");
    add(server, name, 0..ids);
}

pub fn add(server: &Server, name: &str, ids: Range<u64>) {
    in_batches(server, &format!("GUARD.BFADD {name} *"), ":", ids);
}

/// Returns how many of the answers were 1. The ends of `ids` are multiples of `LOAD_BATCH`.
pub fn in_batches(server: &Server, line: &str, reply: &'static str, ids: Range<u64>) -> u64 {
    let batches = ids.start / LOAD_BATCH..ids.end / LOAD_BATCH;
    Operation::batch(line, LOAD_BATCH).gets(reply).run(server, 2, batches).ones
}

pub fn run(scale: Scale) {
    let Ok(peer) = std::env::var("PEER_BLOOM") else {
        println!(
            "\nPEER_BLOOM is not set, so the rows that compare filters with RedisBloom are skipped."
        );
        return;
    };
    for (times, rate) in [(100, "0.01"), (10, "0.01"), (10, "0.00001")] {
        compare(
            &server_with_floors(&["--loadmodule", &peer]),
            scale.rounds,
            times * scale.keys,
            rate,
        );
    }
}

fn compare(server: &Server, rounds: u64, capacity: u64, rate: &str) {
    // The rounds add the last tenth.
    let held = capacity / 10 * 9 / LOAD_BATCH * LOAD_BATCH;
    build(server, "ours", &format!("{rate} {capacity}"), held);
    assert_eq!(server.connect().call(format!("BF.RESERVE theirs {rate} {capacity}")), "OK");
    in_batches(server, "BF.MADD theirs *", "*", 0..held);

    let lookups = |theirs: &str, ours: &str, ids: u64, reply| {
        let kinds = [("present", 0..held / ids), ("absent", capacity..2 * capacity)];
        let pair = |(kind, range): (&str, Range<u64>)| {
            [(theirs, "theirs"), (ours, "ours")].map(|(command, key)| {
                let operation = Operation::batch(&format!("{command} {key} *"), ids).gets(reply);
                let (name, baseline) = (format!("{command}, {kind}"), format!("{theirs}, {kind}"));
                let row = Row::new(&name, &baseline, Numbers::Random(range.clone()), operation);
                with_floor(row, command, reply)
            })
        };
        kinds.into_iter().flat_map(pair).collect::<Vec<Row>>()
    };
    let mut rows = lookups("BF.MEXISTS", "GUARD.BFMEXISTS", BATCH, "*100");
    for (command, key, reply) in [("BF.MADD", "theirs", "*100"), ("GUARD.BFADD", "ours", ":")] {
        let operation = Operation::batch(&format!("{command} {key} *"), BATCH).gets(reply);
        let row = Row::new(command, "BF.MADD", Numbers::New(held / BATCH), operation);
        rows.push(with_floor(row, command, reply));
    }
    let title = format!("Server CPU per id; capacity {capacity} at {rate}");
    let operations = (capacity - held) / BATCH / (rounds + 1);
    let batches = Rounds { count: rounds, operations, depth: 4, items_each: BATCH };
    batches.compare(&format!("{title}, batches of {BATCH}"), server, &rows);
    let singles = Rounds { count: rounds, operations: 20_000, depth: 32, items_each: 1 };
    let rows = lookups("BF.EXISTS", "GUARD.BFEXISTS", 1, ":");
    singles.compare(&format!("{title}, one at a time, pipeline 32"), server, &rows);
}

/// Our batches have one.
fn with_floor(row: Row, command: &str, reply: &'static str) -> Row {
    match command.strip_prefix("GUARD.").filter(|name| *name != "BFEXISTS") {
        Some(name) => {
            row.over(Operation::batch(&format!("FLOOR.{name} ours *"), BATCH).gets(reply))
        }
        None => row,
    }
}
