//! What a journal adds to the server's CPU for an add.

use super::FILTER;
use crate::compare::quartiles;
use crate::driver::Operation;
use crate::{Scale, filters, table};
use rand::seq::SliceRandom;
use testkit::Server;

const BATCH: u64 = 100;

struct Side {
    name: &'static str,
    server: Server,
    has_journal: bool,
}

struct Add {
    name: String,
    operation: Operation,
    depth: usize,
    ids_each: u64,
    /// In a round.
    count: u64,
    /// Where its numbers begin, so that every id is new.
    first: u64,
}

pub fn run(scale: Scale) {
    let sides = [
        Side { name: "no journal", server: Server::start(), has_journal: false },
        Side { name: "a journal", server: Server::start(), has_journal: true },
    ];
    // The first ids touch the filter's pages. The default rounds leave it short of growing.
    let (capacity, held) = (10 * scale.keys, scale.keys);
    for side in &sides {
        filters::build(&side.server, FILTER, &format!("0.01 {capacity}"), held);
    }
    let title = format!("Server CPU per new id; a 1% filter with room for {capacity}");
    table(&title, &["Command", "Server", "ns", "Against no journal", "Quartiles"]);
    let batches = Add {
        name: format!("BFADD, batches of {BATCH}"),
        operation: Operation::batch(&format!("GUARD.BFADD {FILTER} *"), BATCH).gets(":"),
        depth: 4,
        ids_each: BATCH,
        count: scale.keys / 10 / BATCH,
        first: held / BATCH,
    };
    let singles = Add {
        name: "INVALIDATE … FILTER".to_owned(),
        operation: Operation::new(0, &format!("GUARD.INVALIDATE order:# FILTER {FILTER} #"))
            .gets(":0"),
        depth: 32,
        ids_each: 1,
        count: scale.keys / 25,
        first: 1 << 40,
    };
    for add in [batches, singles] {
        // Round 0 warms up.
        let rounds: Vec<_> = (0..=scale.rounds).map(|number| round(&sides, &add, number)).collect();
        let rounds = &rounds[1..];
        for (index, side) in sides.iter().enumerate() {
            let [_, cost, _] = quartiles(rounds.iter().map(|costs| costs[index]));
            let [low, ratio, high] = quartiles(rounds.iter().map(|costs| costs[index] / costs[0]));
            println!(
                "| {} | {} | {cost:.0} | {ratio:.2} | {low:.2}-{high:.2} |",
                add.name, side.name
            );
        }
    }
}

/// Each side's nanoseconds per id. They run in a new order each time.
fn round(sides: &[Side], add: &Add, number: u64) -> Vec<f64> {
    let mut costs = vec![0.0; sides.len()];
    let mut turns: Vec<_> = sides.iter().zip(&mut costs).collect();
    turns.shuffle(&mut rand::rng());
    for (Side { server, has_journal, .. }, cost) in turns {
        if *has_journal {
            let sync = server.connect().call(format!("GUARD.BFSYNC {FILTER} 0"));
            assert_eq!(sync.field("state"), "new");
        }
        let first = add.first + number * add.count;
        let tally = add.operation.run(server, add.depth, first..first + add.count);
        *cost = tally.cpu_seconds * 1e9 / (add.count * add.ids_each) as f64;
    }
    costs
}
