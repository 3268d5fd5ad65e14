//! A sample of durations, and its quantiles.

use std::time::Duration;

#[derive(Default)]
pub struct Times(pub Vec<Duration>);

impl Times {
    /// A quantile of 1 is the longest.
    pub fn ms(&mut self, quantile: f64) -> f64 {
        self.0.sort_unstable();
        let rank = (self.0.len() as f64 * quantile).ceil() as usize;
        self.0[rank.saturating_sub(1)].as_secs_f64() * 1e3
    }
}
