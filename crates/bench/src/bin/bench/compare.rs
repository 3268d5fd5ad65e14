//! Rows measured in interleaved rounds, each against a baseline from the same round.

use crate::driver::Operation;
use crate::table;
use rand::RngExt;
use rand::seq::SliceRandom;
use std::ops::Range;
use testkit::Server;

pub enum Numbers {
    Random(Range<u64>),
    /// Counting up from here, with no repeat in any round.
    New(u64),
}

pub struct Row {
    pub name: String,
    pub operation: Operation,
    pub numbers: Numbers,
    /// The name of an earlier row, or its own.
    pub baseline: String,
    /// Commands for before and after each round, which are not measured.
    pub around: [Vec<String>; 2],
}

impl Row {
    pub fn new(name: &str, baseline: &str, numbers: Numbers, operation: Operation) -> Self {
        let (name, baseline) = (name.to_owned(), baseline.to_owned());
        Self { name, operation, numbers, baseline, around: Default::default() }
    }
}

pub struct Rounds {
    pub count: u64,
    pub operations: u64,
    pub depth: usize,
    /// Costs are divided by this.
    pub items_each: u64,
}

impl Rounds {
    pub fn compare(&self, title: &str, server: &Server, rows: &[Row]) {
        // Round 0 warms up: it makes keys and touches pages.
        let mut rounds: Vec<_> = (0..=self.count).map(|n| self.round(server, rows, n)).collect();
        rounds.remove(0);
        table(title, &["Row", "ns", "Against", "Ratio", "Quartiles"]);
        for (index, row) in rows.iter().enumerate() {
            let base =
                rows.iter().position(|other| other.name == row.baseline).expect("a baseline");
            let [_, cost, _] = quartiles(rounds.iter().map(|costs| costs[index]));
            let [low, ratio, high] =
                quartiles(rounds.iter().map(|costs| costs[index] / costs[base]));
            let Row { name, baseline, .. } = row;
            match base == index {
                true => println!("| {name} | {cost:.0} | | | |"),
                false => println!(
                    "| {name} | {cost:.0} | {baseline} | {ratio:.2} | {low:.2}-{high:.2} |"
                ),
            }
        }
    }

    /// In a new order each time, since a row gains from what the one before left in the CPU's caches.
    fn round(&self, server: &Server, rows: &[Row], round: u64) -> Vec<f64> {
        let (mut costs, mut order) = (vec![0.0; rows.len()], Vec::from_iter(0..rows.len()));
        order.shuffle(&mut rand::rng());
        for index in order {
            costs[index] = self.nanoseconds(server, &rows[index], round);
        }
        costs
    }

    fn nanoseconds(&self, server: &Server, row: &Row, round: u64) -> f64 {
        let (mut redis, mut rng) = (server.connect(), rand::rng());
        let number = |index| match &row.numbers {
            Numbers::Random(range) => rng.random_range(range.clone()),
            Numbers::New(first) => first + round * self.operations + index,
        };
        let mut send = |lines| assert!(!redis.pipeline(lines).iter().any(|reply| reply.is_error()));
        send(&row.around[0]);
        let tally = row.operation.run(server, self.depth, (0..self.operations).map(number));
        send(&row.around[1]);
        tally.cpu_seconds * 1e9 / (self.operations * self.items_each) as f64
    }
}

pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
}
