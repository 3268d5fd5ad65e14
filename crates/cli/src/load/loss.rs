//! How many of the old filter's ids a new build lacks. Those rows will be ABSENT, if they exist.
//!
//! Counts alone would miss a build with as many ids, all misspelt. So a sample of the new ids is
//! looked up in the old filter too.

use super::build::Build;
use crate::filter_info::FilterInfo;
use crate::text::{grouped, one_line};
use anyhow::{Result, ensure};
use guard_engine::filter::State;

const LARGEST_SAMPLE: usize = 2048;
const LONGEST_SAMPLED_ID: usize = 1024;

/// Ids at even steps through an input of unknown length.
#[derive(Default)]
pub struct Sample {
    pub ids: Vec<Vec<u8>>,
    seen: u64,
    /// One id in two to this power is kept.
    sparseness: u32,
}

impl Sample {
    pub fn offer(&mut self, id: &[u8]) {
        if self.seen.trailing_zeros() >= self.sparseness && id.len() <= LONGEST_SAMPLED_ID {
            if self.ids.len() == LARGEST_SAMPLE {
                self.ids = self.ids.drain(..).step_by(2).collect();
                self.sparseness += 1;
            }
            self.ids.push(id.to_vec());
        }
        self.seen += 1;
    }

    /// From the start, the middle and the end.
    pub fn examples(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.ids.iter().step_by((self.ids.len().saturating_sub(1) / 2).max(1)).take(3)
    }
}

pub struct Loss {
    old: u64,
    lost: u64,
}

impl Loss {
    /// Errs on the low side, so that chance alone refuses no load. Call it before the commit.
    pub fn measure(
        build: &mut Build,
        old: &[FilterInfo],
        sample: &Sample,
        error_rate: f64,
    ) -> Self {
        let old = old.iter().filter(|it| it.state != State::Uncommitted).map(|it| it.items).sum();
        // The build takes a false positive for an id that it already has.
        let distinct = (build.new_ids() as f64 / (1.0 - error_rate)).min(sample.seen as f64);
        let known_share = match old {
            0 => 1.0,
            _ => known_share(build, sample).unwrap_or_else(|error| {
                let why = one_line(&error);
                eprintln!(
                    "warning: only the number of ids was compared with the old filter: {why}"
                );
                1.0
            }),
        };
        Self { old, lost: old.saturating_sub((distinct * known_share).ceil() as u64) }
    }

    pub fn ensure_at_most(&self, most: f64) -> Result<()> {
        let share = self.lost as f64 / self.old.max(1) as f64;
        ensure!(
            share <= most,
            "the input lacks about {}% of the {} ids in the old filter, which is over --max-loss. \
             If those rows are really gone, raise that; 100% allows any loss",
            (share * 1000.0).floor() / 10.0,
            grouped(self.old)
        );
        Ok(())
    }
}

/// At most this share of the new ids is in the old filter.
fn known_share(build: &mut Build, sample: &Sample) -> Result<f64> {
    let (known, size) = (build.count_in_live(&sample.ids)? as f64, sample.ids.len().max(1) as f64);
    let is_whole = sample.ids.len() as u64 == sample.seen;
    // Three standard deviations, and three more ids for a sample that has next to none.
    let margin = if is_whole { 0.0 } else { 3.0 * (known * (1.0 - known / size)).sqrt() + 3.0 };
    Ok(((known + margin) / size).min(1.0))
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    let share = number.map(|number| number / 100.0).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("expected a percentage from 0% to 100%, such as 10%")
}
