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
    /// The same calls from a handler with no logic, measured in the same rounds.
    pub floor: Option<Operation>,
    /// Commands for before and after each round, which are not measured.
    pub around: [Vec<String>; 2],
}

impl Row {
    pub fn new(name: &str, baseline: &str, numbers: Numbers, operation: Operation) -> Self {
        let (name, baseline) = (name.to_owned(), baseline.to_owned());
        Self { name, operation, numbers, baseline, floor: None, around: Default::default() }
    }

    pub fn over(self, floor: Operation) -> Self {
        Self { floor: Some(floor), ..self }
    }
}

/// Nanoseconds of a row, and of its floor, in one round.
#[derive(Clone, Default)]
struct Cost {
    own: f64,
    floor: f64,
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
        table(
            title,
            &["Row", "ns", "Against", "Ratio", "Quartiles", "Its floor's", "Over its floor"],
        );
        let ratios = |of: &dyn Fn(&[Cost]) -> f64| quartiles(rounds.iter().map(|costs| of(costs)));
        for (index, row) in rows.iter().enumerate() {
            let Row { name, baseline, .. } = row;
            let base = rows.iter().position(|other| other.name == *baseline).expect("a baseline");
            let [_, cost, _] = ratios(&|costs| costs[index].own);
            let [low, ratio, high] = ratios(&|costs| costs[index].own / costs[base].own);
            let against = match base == index {
                true => " | |".to_owned(),
                false => format!("{baseline} | {ratio:.2} | {low:.2}-{high:.2}"),
            };
            let floor = row.floor.as_ref().map_or(" |".to_owned(), |_| {
                let [_, floor, _] = ratios(&|costs| costs[index].floor / costs[base].own);
                let [_, over, _] = ratios(&|costs| costs[index].own / costs[index].floor);
                format!("{floor:.2} | {over:.2}")
            });
            println!("| {name} | {cost:.0} | {against} | {floor} |");
        }
    }

    /// In a new order each time, since a row gains from what the one before left in the CPU's caches.
    fn round(&self, server: &Server, rows: &[Row], round: u64) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); rows.len()];
        let mut runs = Vec::new();
        for (row, cost) in rows.iter().zip(&mut costs) {
            runs.push((row, &row.operation, &mut cost.own));
            runs.extend(row.floor.as_ref().map(|floor| (row, floor, &mut cost.floor)));
        }
        runs.shuffle(&mut rand::rng());
        for (row, operation, cost) in runs {
            *cost = self.nanoseconds(server, row, operation, round);
        }
        costs
    }

    pub fn nanoseconds(
        &self,
        server: &Server,
        row: &Row,
        operation: &Operation,
        round: u64,
    ) -> f64 {
        let (mut redis, mut rng) = (server.connect(), rand::rng());
        let number = |index| match &row.numbers {
            Numbers::Random(range) => rng.random_range(range.clone()),
            Numbers::New(first) => first + round * self.operations + index,
        };
        let mut send = |lines| assert!(!redis.pipeline(lines).iter().any(|reply| reply.is_error()));
        send(&row.around[0]);
        let tally = operation.run(server, self.depth, (0..self.operations).map(number));
        send(&row.around[1]);
        tally.cpu_seconds * 1e9 / (self.operations * self.items_each) as f64
    }
}

pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
}
