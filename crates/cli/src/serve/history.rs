//! Recent points for the dashboard's charts.

use crate::watch::{Rates, Summary};
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

const POINTS: usize = 300;

#[derive(Serialize)]
pub struct Point {
    /// Since `serve` started.
    seconds: f64,
    /// Only to name the moment: this clock may jump.
    unix_ms: u128,
    /// None when no primary had a rate, which a chart shows as a gap.
    rates: Option<Rates>,
    is_partial: bool,
    /// Only the policies whose level is above 0.
    levels: BTreeMap<String, u64>,
}

#[derive(Clone)]
pub struct History {
    started: Instant,
    points: VecDeque<Arc<Point>>,
}

impl History {
    pub fn start() -> Self {
        Self { started: Instant::now(), points: VecDeque::new() }
    }

    pub fn points(&self) -> Vec<&Point> {
        self.points.iter().map(Arc::as_ref).collect()
    }

    pub fn record(&mut self, now: &Summary) {
        if self.points.len() == POINTS {
            self.points.pop_front();
        }
        let raised = now.policies.iter().filter(|policy| policy.level > 0);
        self.points.push_back(Arc::new(Point {
            seconds: self.started.elapsed().as_secs_f64(),
            unix_ms: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis(),
            rates: now.rates.clone(),
            is_partial: now.is_partial,
            levels: raised.map(|policy| (policy.prefix.clone(), policy.level)).collect(),
        }));
    }
}
