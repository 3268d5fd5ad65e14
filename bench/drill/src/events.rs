//! What happens in each event: its sizes, its times, and the traffic that each process sends.
//! Times are in milliseconds from the start. Every strategy gets the same traffic.

use crate::orders::{ROWS, bogus_id, real_id};
use crate::strategies::Strategy;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Zipf};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

pub const PROCESSES: u64 = 4;

pub mod flood {
    pub const CACHED_ROWS: i64 = 500_000;
    pub const REAL_PER_SECOND: u64 = 2_000;
    /// The share of real reads that range over the whole table.
    pub const COLD_SHARE: f64 = 0.02;
    pub const BOGUS_PER_SECOND: u64 = 8_000;
    pub const DURING: std::ops::Range<u64> = 2_000..17_000;
    pub const BOGUS_IDS: u64 = BOGUS_PER_SECOND * (DURING.end - DURING.start) / 1000;
}

/// On top of the flood's traffic.
pub mod local_filter {
    pub const NEW_ROWS_PER_SECOND: u64 = 100;
    /// How often each instance rebuilds a filter that is kept by a timer.
    pub const REFRESH_EVERY: std::time::Duration = std::time::Duration::from_secs(10);
}

pub mod hot_key {
    /// Row n expires at the nth of these.
    pub const EXPIRIES: [u64; 3] = [2_000, 7_000, 12_000];
    pub const BURST: u64 = 10_000;
    pub const STEADY_PER_SECOND: u64 = 1_000;
}

pub mod mass_expiry {
    pub const BATCH_ROWS: i64 = 10_000;
    /// When the batch's five minutes are up.
    pub const AT: u64 = 3_000;
    pub const READS_PER_SECOND: u64 = 5_000;
}

pub mod outage {
    pub const DURING: std::ops::Range<u64> = 3_000..13_000;
    pub const READS_PER_SECOND: u64 = 5_000;
    /// Gives the hottest 1% of a million rows 91% of the reads.
    pub const ZIPF_EXPONENT: f64 = 1.2;
    pub const LOCAL_ENTRIES: u64 = 20_000;
    pub const WARM_UP_READS: usize = 400_000;
}

pub mod race {
    pub const ROWS: i64 = 4_000;
    /// A row's update comes up to this long before or after its read.
    pub const SPREAD: u64 = 50;
}

pub mod lists {
    /// These customers' lists are cached at the start. The race is over the next ones'.
    pub const CACHED: i64 = 10_000;
    pub const READS_PER_SECOND: u64 = 5_000;
    pub const TAX_RISES_AT: u64 = 1_000;
    /// The reads of the cached lists stop, and the race starts.
    pub const RACE_AT: u64 = 10_000;
    /// Ends before the event does, so that a list which is still old then counts as stale.
    pub const SOFT: std::time::Duration = std::time::Duration::from_secs(10);
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Event {
    Flood,
    HotKey,
    MassExpiry,
    Outage,
    Race,
    Lists,
    Unannounced,
    LocalFilter,
    Repair,
    Payment,
    Bank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read(i64),
    Update(i64),
    RaiseTax,
}

impl Event {
    pub fn name(self) -> &'static str {
        [
            "flood",
            "hot-key",
            "mass-expiry",
            "outage",
            "race",
            "lists",
            "unannounced",
            "local-filter",
            "repair",
            "payment",
            "bank",
        ][self as usize]
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Flood => "A flood of bogus ids",
            Self::HotKey => "A hot key expires, three times",
            Self::MassExpiry => "A batch of keys expires",
            Self::Outage => "Redis is killed, then restarts empty",
            Self::Race => "Updates race with loads",
            Self::Lists => "Lists of orders are invalidated by tag",
            Self::Unannounced => "Writers never call the cache",
            Self::LocalFilter => "The flood, with a filter in the application",
            Self::Bank => "Tellers pay under a lock",
            Self::Repair => "Maintenance, and a repair",
            Self::Payment => "A payment is read straight after it has changed",
        }
    }

    pub fn length(self) -> u64 {
        [19_000, 17_000, 66_000, 18_000, 5_000, 15_000, 10_000, 19_000, 95_000, 10_000]
            [self as usize]
    }

    pub fn strategies(self) -> &'static [Strategy] {
        use Strategy::*;
        match self {
            Self::HotKey => &[Plain, SingleFlight, HandBuilt, Guard, GuardEarly],
            Self::Lists => &[KeySets, Tags, SoftTags],
            _ => &[Plain, SingleFlight, HandBuilt, Guard],
        }
    }

    pub fn is_charted(self) -> bool {
        !matches!(self, Self::Race | Self::Lists)
    }

    pub fn query_delay(self) -> Duration {
        Duration::from_millis(if matches!(self, Self::HotKey | Self::Race | Self::Lists) {
            20
        } else {
            0
        })
    }

    /// Reads that a process makes before the clock starts.
    pub fn warm_up(self, strategy: Strategy, process: u64) -> Vec<i64> {
        match self {
            Self::Outage if strategy.uses_module() => {
                skewed_ids(PROCESSES + process).take(outage::WARM_UP_READS).collect()
            }
            Self::Lists => {
                (process as i64..lists::CACHED).step_by(PROCESSES as usize).map(real_id).collect()
            }
            _ => Vec::new(),
        }
    }

    /// One process's share of the traffic, in order of time.
    pub fn traffic(self, process: u64) -> Vec<(u64, Action)> {
        let mut random = StdRng::seed_from_u64(process);
        let mut traffic = Traffic { process, actions: Vec::new() };
        let throughout = 0..self.length();
        match self {
            Self::Flood | Self::LocalFilter => {
                traffic.read(flood::REAL_PER_SECOND, throughout, |_| {
                    let is_cold = random.random_bool(flood::COLD_SHARE);
                    real_id(random.random_range(0..if is_cold { ROWS } else { flood::CACHED_ROWS }))
                });
                traffic.read(flood::BOGUS_PER_SECOND, flood::DURING, |n| bogus_id(7 * n % ROWS));
            }
            Self::HotKey => {
                let keys = hot_key::EXPIRIES.len() as i64;
                traffic.read(hot_key::STEADY_PER_SECOND, throughout, |n| real_id(n % keys));
                for (row, expiry) in (0..).zip(hot_key::EXPIRIES) {
                    // Redis counts a key as expired only after its last millisecond.
                    let burst = expiry + 2..expiry + 3;
                    traffic.read(hot_key::BURST * 1000, burst, |_| real_id(row));
                }
            }
            Self::MassExpiry => traffic.read(mass_expiry::READS_PER_SECOND, throughout, |_| {
                real_id(random.random_range(0..mass_expiry::BATCH_ROWS))
            }),
            Self::Outage => {
                let mut ids = skewed_ids(process);
                traffic.read(outage::READS_PER_SECOND, throughout, |_| ids.next().unwrap_or(0));
            }
            Self::Race => traffic.race(0, 0, &mut random),
            // It has a table and traffic of its own.
            Self::Unannounced | Self::Repair | Self::Payment | Self::Bank => {}
            Self::Lists => {
                traffic.read(lists::READS_PER_SECOND, 0..lists::RACE_AT, |_| {
                    real_id(random.random_range(0..lists::CACHED))
                });
                traffic.add(0, lists::TAX_RISES_AT, Action::RaiseTax);
                traffic.race(lists::RACE_AT, lists::CACHED, &mut random);
            }
        }
        traffic.actions.sort_by_key(|(at, _)| *at);
        traffic.actions
    }
}

struct Traffic {
    process: u64,
    actions: Vec<(u64, Action)>,
}

impl Traffic {
    /// The processes take turns, as behind a load balancer.
    fn add(&mut self, turn: u64, at: u64, action: Action) {
        if turn % PROCESSES == self.process {
            self.actions.push((at, action));
        }
    }

    /// Each row from `first` on is read once, and updated by another process at about that time.
    fn race(&mut self, start: u64, first: i64, random: &mut StdRng) {
        for row in 0..race::ROWS {
            let (turn, id) = (row as u64, real_id(first + row));
            let update_at = turn + random.random_range(0..=2 * race::SPREAD);
            self.add(turn, start + turn + race::SPREAD, Action::Read(id));
            self.add(turn + 1, start + update_at, Action::Update(id));
        }
    }

    fn read(&mut self, per_second: u64, during: Range<u64>, mut id: impl FnMut(i64) -> i64) {
        for turn in 0..per_second * (during.end - during.start) / 1000 {
            self.add(turn, during.start + turn * 1000 / per_second, Action::Read(id(turn as i64)));
        }
    }
}

fn skewed_ids(seed: u64) -> impl Iterator<Item = i64> {
    let ranks = Zipf::new(ROWS as f64, outage::ZIPF_EXPONENT).expect("the constants are valid");
    ranks.sample_iter(StdRng::seed_from_u64(seed)).map(|rank| real_id(rank as i64 - 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::orders::is_real;
    use std::collections::HashSet;

    fn everything(event: Event) -> Vec<(u64, Action)> {
        (0..PROCESSES).flat_map(|process| event.traffic(process)).collect()
    }

    #[test]
    fn no_bogus_id_repeats() {
        let actions = everything(Event::Flood).into_iter().map(|(_, action)| action);
        let bogus: HashSet<_> =
            actions.filter(|it| matches!(it, Action::Read(id) if !is_real(*id))).collect();
        assert_eq!(bogus.len(), 120_000);
    }

    #[test]
    fn ten_thousand_reads_meet_each_expiry() {
        let traffic = everything(Event::HotKey);
        for (row, expiry) in (0..).zip(hot_key::EXPIRIES) {
            let burst = (expiry + 2, Action::Read(real_id(row)));
            assert!(traffic.iter().filter(|it| **it == burst).count() >= 10_000);
        }
    }

    #[test]
    fn the_hottest_hundredth_takes_just_over_nine_reads_in_ten() {
        let hot = skewed_ids(0).take(100_000).filter(|id| *id < real_id(ROWS / 100)).count();
        assert!((90_000..92_000).contains(&hot), "{hot}");
    }
}
