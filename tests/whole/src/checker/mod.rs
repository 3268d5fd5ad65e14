//! Knows what the database may have held during each call, and who may hold each lock.

mod locks;
mod rows;

pub use locks::LockBook;
pub use rows::{Floor, Row, exists};

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Orders below this are updated, deleted and inserted again, for ever.
pub const ORDERS: u64 = 2000;
pub const HOT_ORDERS: u64 = 4;
/// An order's user is its id modulo this.
pub const USERS: u64 = 200;
/// Orders from here on are inserted in turn, and never change.
pub const FIRST_NEW: u64 = 1_000_000;
pub const FIRST_BOGUS: u64 = 1_000_000_000;
pub const COUPONS: u64 = 100;

pub struct Checker {
    pub orders: Vec<Row>,
    pub coupons: Vec<Row>,
    /// Its version is the id of the next new order.
    pub next_new: Row,
    pub last_changed: AtomicU64,
    /// Odd from the start of a failover until the coupons have been invalidated again. Nobody
    /// follows them, so their invalidations can be lost.
    pub failovers: AtomicU64,
}

impl Checker {
    pub fn new() -> Self {
        let rows = |count| Vec::from_iter((0..count).map(|_| Row::at(0)));
        Self {
            orders: rows(ORDERS),
            coupons: rows(COUPONS),
            next_new: Row::at(FIRST_NEW),
            last_changed: 0.into(),
            failovers: 0.into(),
        }
    }

    pub fn begin_failover(&self) {
        self.failovers.fetch_or(1, SeqCst);
    }

    pub fn end_failover(&self) {
        self.failovers.fetch_add(self.failovers.load(SeqCst) % 2, SeqCst);
    }

    pub fn hot_changes(&self) -> u64 {
        self.orders[..HOT_ORDERS as usize].iter().map(Row::committed).sum()
    }

    /// Take it before the read is sent.
    pub fn floor(&self, id: u64, is_consistent: bool) -> Floor {
        match self.orders.get(id as usize) {
            Some(row) if is_consistent => Floor::both(row.committed()),
            Some(row) => Floor { value: row.settled(), missing: row.committed() },
            None => Floor::both(self.next_new.committed()),
        }
    }

    /// `version` is `None` for "not found".
    pub fn judge(&self, id: u64, floor: Floor, version: Option<u64>) -> Result<(), String> {
        match (self.orders.get(id as usize), version) {
            (Some(row), _) => row.judge(floor, version),
            (None, None) if id < floor.missing => Err("not found, though it exists".into()),
            (None, Some(_)) if id >= self.next_new.begun() => Err("no such row ever was".into()),
            (None, _) => Ok(()),
        }
    }
}

/// A row is cached as `ID.VERSION`.
pub fn version_in(value: &str, id: u64) -> Result<u64, String> {
    let version = value.split_once('.').filter(|(own, _)| own.parse() == Ok(id));
    version.and_then(|(_, it)| it.parse().ok()).ok_or(format!("the value has changed to {value}"))
}
