//! What has been done, and which promises were broken.

use parking_lot::Mutex;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const LANGUAGES: [&str; 5] = ["rust", "java", "python", "node", "go"];

#[derive(Clone, Copy, Debug)]
pub enum Count {
    PlainReads,
    ConsistentReads,
    FloodReads,
    ListReads,
    CouponReads,
    Invalidations,
    Payments,
    /// Batches of bogus ids, and of consistent reads, that mostly stayed off the database.
    FloodsStopped,
    ConsistentBatchesServed,
    /// Calls that failed and ids that were refused. They are not among the operations.
    Unanswered,
    Loads,
    HotLoads,
}

use Count::*;
const OPERATIONS: [Count; 7] =
    [PlainReads, ConsistentReads, FloodReads, ListReads, CouponReads, Invalidations, Payments];
/// A client has recovered once each of these has risen.
const SIGNS_OF_HEALTH: [Count; 6] =
    [FloodsStopped, ConsistentBatchesServed, ListReads, CouponReads, Invalidations, Payments];

#[derive(Default)]
pub struct Tally {
    counts: [[AtomicU64; HotLoads as usize + 1]; LANGUAGES.len()],
    breaches: Mutex<Vec<String>>,
}

impl Tally {
    pub fn add(&self, client: usize, count: Count, amount: usize) {
        self.counts[client][count as usize].fetch_add(amount as u64, SeqCst);
    }

    fn of(&self, client: usize, count: Count) -> u64 {
        self.counts[client][count as usize].load(SeqCst)
    }

    pub fn total(&self, count: Count) -> u64 {
        (0..LANGUAGES.len()).map(|client| self.of(client, count)).sum()
    }

    pub fn operations(&self) -> u64 {
        OPERATIONS.map(|count| self.total(count)).iter().sum()
    }

    /// Each with its name.
    pub fn signs_of_health(&self) -> Vec<(String, u64)> {
        let of_client = |(client, language)| {
            SIGNS_OF_HEALTH.map(|count| (format!("{language}: {count:?}"), self.of(client, count)))
        };
        LANGUAGES.into_iter().enumerate().flat_map(of_client).collect()
    }

    pub fn report(&self, breach: String) {
        self.breaches.lock().push(breach);
    }

    pub fn assert_no_breach(&self) {
        let breaches = self.breaches.lock();
        let first = breaches.iter().take(10).map(|breach| format!("\nBREACH {breach}"));
        assert!(breaches.is_empty(), "{} in all:{}", breaches.len(), String::from_iter(first));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "\n| | {} | all |\n|---|{}", LANGUAGES.join(" | "), "--:|".repeat(6))?;
        for count in OPERATIONS.into_iter().chain([Unanswered, Loads]) {
            let cells = (0..LANGUAGES.len()).map(|client| format!("{} | ", self.of(client, count)));
            writeln!(out, "| {count:?} | {}{} |", String::from_iter(cells), self.total(count))?;
        }
        writeln!(out, "\n{} operations.", self.operations())
    }
}
