//! A policy's defence level, which follows the share of reads for things that do not exist.

use super::DefenceRule;
use super::fields::HIGHEST_LEVEL;
use crate::Millis;
use crate::duration::SECOND;

/// A step is calm only below this part of the trigger, so that traffic near it does not flap.
const CALM: f64 = 0.8;

#[derive(Default)]
pub struct Defence {
    level: u8,
    /// When the present step began, and the policy's count of reads then.
    step: Option<(Millis, u64)>,
    bogus: u64,
}

impl Defence {
    pub fn level(&self) -> u8 {
        self.level
    }

    pub fn count_bogus(&mut self) {
        self.bogus += 1;
    }

    /// For when the policy's count of reads starts again.
    pub fn restart_step(&mut self) {
        self.step = None;
    }

    /// Closes the steps that have ended. `reads` is the policy's running count.
    pub fn advance(&mut self, rule: Option<&DefenceRule>, reads: u64, now: Millis) {
        let Some(rule) = rule.filter(|rule| rule.level.is_none()) else {
            *self =
                Self { level: rule.and_then(|rule| rule.level).unwrap_or(0), ..Self::default() };
            return;
        };
        let Some((began, reads_before)) = self.step else {
            (self.step, self.bogus) = (Some((now, reads)), 0);
            return;
        };
        let ended = (now - began) / rule.step;
        if ended == 0 {
            return;
        }
        // Several end together only under a slow tick. They are judged as one.
        let (reads_in_step, steps) =
            ((reads - reads_before) as f64, ended.min(HIGHEST_LEVEL.into()) as u8);
        let seconds = (ended * rule.step) as f64 / SECOND as f64;
        let least_reads = rule.min_reads_per_second as f64 * seconds;
        let passes = |part: f64| {
            reads_in_step >= part * least_reads
                && self.bogus as f64 > part * rule.trigger_ratio * reads_in_step
        };
        if passes(1.0) {
            self.level = HIGHEST_LEVEL.min(self.level + steps);
        } else if !passes(CALM) {
            self.level = self.level.saturating_sub(steps);
        }
        (self.step, self.bogus) = (Some((began + ended * rule.step, reads)), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level after each step of so many reads, so many of them bogus.
    fn levels(steps: &[(u64, u64)]) -> Vec<u8> {
        let rule = DefenceRule::default();
        let (mut defence, mut reads, mut now) = (Defence::default(), 0, 0);
        defence.advance(Some(&rule), reads, now);
        let step = |(all, bogus): &(u64, u64)| {
            (0..*bogus).for_each(|_| defence.count_bogus());
            (reads, now) = (reads + all, now + rule.step);
            defence.advance(Some(&rule), reads, now);
            defence.level()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn the_level_rises_and_falls_by_one_each_step() {
        let (attack, calm, silence) = ((2000, 1500), (2000, 100), (0, 0));
        let steps = [attack, attack, attack, attack, calm, silence, calm, calm];
        assert_eq!(levels(&steps), [1, 2, 3, 3, 2, 1, 0, 0]);
    }

    #[test]
    fn traffic_just_under_the_trigger_holds_the_level() {
        assert_eq!(levels(&[(2000, 990), (2000, 1010), (2000, 990), (2000, 900)]), [0, 1, 1, 1]);
    }

    #[test]
    fn a_trickle_of_bogus_reads_is_no_attack() {
        assert_eq!(levels(&[(999, 999), (999, 999)]), [0, 0]);
    }
}
