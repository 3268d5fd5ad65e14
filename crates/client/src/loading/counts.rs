//! What one cache has done.

use super::local_filter::LocalFilter;
use crate::outcome::{Outcome, Refusal};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Totals since the cache was built. The first ten are reads, one for each id asked for, by their
/// [`Outcome`]. A read that ends in an error has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    pub hit: u64,
    pub stale: u64,
    pub loaded: u64,
    pub null: u64,
    pub absent: u64,
    pub invalid: u64,
    pub busy: u64,
    pub failed: u64,
    pub limited: u64,
    pub challenge: u64,
    /// Reads that needed a barrier and passed none, and so were treated as misses.
    pub unconfirmed: u64,
    /// Calls of a loader. A batch is one.
    pub loads: u64,
    /// Those that failed, other than with one of the application's own errors.
    pub failed_loads: u64,
    /// Calls of the probe.
    pub probes: u64,
    /// The time spent in loaders.
    pub load_time: Duration,
    /// With a local filter: the Absent answers that came from it, and not from the server.
    pub local_rejections: u64,
    /// The syncs that it has sent.
    pub syncs: u64,
    /// What it holds now.
    pub copy_bytes: u64,
    /// The time since the last sync that made it current was sent, in the shard where that is longest.
    pub copy_age: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Counters {
    /// In the order of the fields of `Counts`.
    reads: [AtomicU64; 10],
    pub(super) unconfirmed: AtomicU64,
    pub(super) local_rejections: AtomicU64,
    pub(super) loads: AtomicU64,
    pub(super) failed_loads: AtomicU64,
    pub(super) probes: AtomicU64,
    load_micros: AtomicU64,
}

impl Counters {
    pub fn count_read(&self, outcome: &Outcome) {
        let index = match outcome {
            Outcome::Hit(_) => 0,
            Outcome::Stale(_) => 1,
            Outcome::Loaded(_) => 2,
            Outcome::Null => 3,
            Outcome::Absent => 4,
            Outcome::Invalid => 5,
            Outcome::Refused(Refusal::Busy) => 6,
            Outcome::Refused(Refusal::Failed { .. }) => 7,
            Outcome::Refused(Refusal::Limited { .. }) => 8,
            Outcome::Refused(Refusal::Challenge) => 9,
        };
        self.reads[index].fetch_add(1, Relaxed);
    }

    pub(super) fn add_load_time(&self, time: Duration) {
        self.load_micros.fetch_add(time.as_micros().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    pub fn snapshot(&self, copy: Option<&LocalFilter>) -> Counts {
        let [hit, stale, loaded, null, absent, invalid, busy, failed, limited, challenge] =
            self.reads.each_ref().map(|count| count.load(Relaxed));
        Counts {
            hit,
            stale,
            loaded,
            null,
            absent,
            invalid,
            busy,
            failed,
            limited,
            challenge,
            unconfirmed: self.unconfirmed.load(Relaxed),
            loads: self.loads.load(Relaxed),
            failed_loads: self.failed_loads.load(Relaxed),
            probes: self.probes.load(Relaxed),
            load_time: Duration::from_micros(self.load_micros.load(Relaxed)),
            local_rejections: self.local_rejections.load(Relaxed),
            syncs: copy.map_or(0, LocalFilter::syncs),
            copy_bytes: copy.map_or(0, LocalFilter::bytes),
            copy_age: copy.and_then(LocalFilter::age),
        }
    }
}
