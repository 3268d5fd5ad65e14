//! One row's history. It has one writer at a time, who only ever raises its version.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Every eighth version deletes the row.
pub fn exists(version: u64) -> bool {
    version % 8 != 7
}

/// The oldest version that a read may show.
#[derive(Clone, Copy, Debug)]
pub struct Floor {
    pub value: u64,
    /// By saying "not found".
    pub missing: u64,
}

impl Floor {
    pub fn both(version: u64) -> Self {
        Self { value: version, missing: version }
    }
}

pub struct Row {
    begun: AtomicU64,
    committed: AtomicU64,
    settled: AtomicU64,
}

impl Row {
    pub fn at(version: u64) -> Self {
        Self { begun: version.into(), committed: version.into(), settled: version.into() }
    }

    /// Gives the version to write.
    pub fn begin(&self, step: u64) -> u64 {
        self.begun.fetch_add(step, SeqCst) + step
    }

    pub fn commit(&self) {
        self.committed.store(self.begun(), SeqCst);
    }

    /// The cache has had its chance to learn of this version.
    pub fn settle(&self, version: u64) {
        self.settled.fetch_max(version, SeqCst);
    }

    pub fn begun(&self) -> u64 {
        self.begun.load(SeqCst)
    }

    pub fn committed(&self) -> u64 {
        self.committed.load(SeqCst)
    }

    pub fn settled(&self) -> u64 {
        self.settled.load(SeqCst)
    }

    /// Call it once the read has returned. `version` is `None` for "not found".
    pub fn judge(&self, floor: Floor, version: Option<u64>) -> Result<(), String> {
        let newest = self.begun();
        match version {
            None if (floor.missing..=newest).all(exists) => {
                Err(format!("not found, though it exists, in {} to {newest}", floor.missing))
            }
            Some(version) if version > newest || !exists(version) => {
                Err(format!("version {version} never was"))
            }
            Some(version) if version < floor.value => {
                Err(format!("an old value: version {version}, after {}", floor.value))
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn a_read_may_show_only_what_lies_between_its_floor_and_the_last_write() {
    let row = Row::at(5);
    row.begin(1);
    let passes = |floor, version| row.judge(Floor::both(floor), version).is_ok();
    assert_eq!([4, 5, 6, 8].map(|it| passes(5, Some(it))), [false, true, true, false]);
    assert!(!passes(5, None));
    row.begin(2);
    assert!(passes(5, None) && !passes(8, None) && !passes(5, Some(7)));
}
