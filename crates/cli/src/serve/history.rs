//! What the dashboard fetches: the latest summary, and recent points for its charts.

use crate::watch::{Rates, Summary};
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

const POINTS: usize = 300;

#[derive(Serialize)]
struct Point {
    /// Since `serve` started.
    seconds: f64,
    /// None when no node answered, which a chart shows as a gap.
    rates: Option<Rates>,
    /// Only the policies whose level is above 0.
    levels: BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct History {
    #[serde(skip)]
    started: Instant,
    now: Summary,
    points: VecDeque<Point>,
}

impl History {
    pub fn new(now: Summary) -> Self {
        Self { started: Instant::now(), now, points: VecDeque::new() }
    }

    pub fn record(&mut self, now: Summary) {
        if self.points.len() == POINTS {
            self.points.pop_front();
        }
        let raised = now.policies.iter().filter(|(_, policy)| policy.level > 0);
        self.points.push_back(Point {
            seconds: self.started.elapsed().as_secs_f64(),
            rates: (now.errors.len() < now.nodes.len()).then(|| now.rates.clone()),
            levels: raised.map(|(prefix, policy)| (prefix.clone(), policy.level)).collect(),
        });
        self.now = now;
    }
}
