//! The database behind the cache, and the keys that stand for its rows.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

pub const SHARDS: usize = 4;
/// The first rows, which change all the time. The rest are created one by one, and then left.
pub const HOT_ROWS: usize = 8;
pub const ROWS: usize = 1 << 16;
pub const LOCKS: usize = 2;

pub struct Table {
    /// Zero for a row that does not exist.
    versions: Vec<AtomicU64>,
    length: AtomicUsize,
}

impl Table {
    pub fn new() -> Self {
        let versions = (0..ROWS).map(|row| AtomicU64::new((row < HOT_ROWS).into())).collect();
        Self { versions, length: AtomicUsize::new(HOT_ROWS) }
    }

    pub fn version(&self, row: usize) -> u64 {
        self.versions[row].load(SeqCst)
    }

    pub fn length(&self) -> usize {
        self.length.load(SeqCst)
    }

    /// Changes a row, or creates the next one. Returns its new version.
    pub fn commit(&self, row: usize) -> u64 {
        self.length.fetch_max(row + 1, SeqCst);
        self.versions[row].fetch_add(1, SeqCst) + 1
    }
}

pub fn key(row: usize) -> String {
    format!("row:{{{}}}:{row}", row % SHARDS)
}

pub fn may_be_tagged(row: usize) -> bool {
    (HOT_ROWS / 2..HOT_ROWS).contains(&row)
}

pub fn filter(shard: usize) -> String {
    format!("rows:{{{shard}}}")
}

/// Lock `n` lives in shard `n`.
pub fn lock(lock: usize) -> String {
    format!("lock:{{{lock}}}")
}
