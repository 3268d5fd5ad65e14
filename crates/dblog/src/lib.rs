//! Reads the tables and the change logs of PostgreSQL, MySQL and MariaDB. It knows nothing of Redis.
//!
//! Every call blocks. The drivers are asynchronous, and run on one background thread.

mod address;
pub mod mysql;
pub mod postgres;
mod runtime;
mod table;
mod template;

pub use address::Address;
pub use table::{Column, Kind, Row, Table};
pub use template::{Spelling, Template};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What one follower follows.
#[derive(Clone, Debug)]
pub struct Feed {
    /// Of its slot, publication, lock and heartbeat. Lower-case letters, digits and `_`.
    pub name: String,
    /// Each with only the columns that are read.
    pub tables: Vec<Table>,
    /// The user accepts that MySQL does not log what a foreign key's cascade changes.
    pub accepts_cascades: bool,
}

/// A place in the log, from which it can be read again.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Position {
    pub offset: u64,
    /// Tells this log from another database's, and from one that was started afresh.
    pub log: String,
}

/// A table is named by its index in the feed.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// An insert has no `old`, and a delete no `new`.
    Change { table: usize, old: Option<Row>, new: Option<Row> },
    /// Rows may have changed, and the log does not say which.
    Gap { table: usize, cause: &'static str },
    /// What `Database::beat` sent.
    Beat(String),
}

/// Something that keeps a feed from being followed safely.
#[derive(Debug)]
pub struct Lack {
    pub problem: String,
    pub remedy: Remedy,
}

#[derive(Debug)]
pub enum Remedy {
    /// SQL that makes or mends the follower's own objects, which it runs when asked to.
    Setup(Vec<String>),
    /// SQL that is for the database's administrator to weigh and run.
    Administer(String),
    /// The problem says what to do.
    Other,
}

impl Lack {
    fn setup(problem: impl Into<String>, sql: impl IntoIterator<Item = String>) -> Self {
        Self { problem: problem.into(), remedy: Remedy::Setup(Vec::from_iter(sql)) }
    }

    fn administer(problem: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: Remedy::Administer(sql.into()) }
    }

    fn other(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: Remedy::Other }
    }
}

/// One connection.
pub trait Database: Send {
    /// `name` is spelt as in SQL, with or without its schema.
    fn describe(&mut self, name: &str) -> Result<Table>;

    fn count(&mut self, table: &Table) -> Result<u64>;

    /// Every row that was visible when the call began. Refused on a replica, which may lack some.
    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Changes nothing.
    fn lacks(&mut self, feed: &Feed) -> Result<Vec<Lack>>;

    /// Runs a statement of `Remedy::Setup`.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Drops what the set-up made for the feed of that name.
    fn remove(&mut self, name: &str) -> Result<()>;

    /// Takes the feed's lock, which lasts while this connection is in use.
    fn try_lead(&mut self, name: &str) -> Result<bool>;

    /// For each table, text that changes when its rows may have changed with nothing in the log.
    fn fingerprints(&mut self, feed: &Feed) -> Result<Vec<String>>;

    /// Sends `text` through the log. Returns the bytes of log kept for this feed alone, if any are.
    fn beat(&mut self, feed: &Feed, text: &str) -> Result<Option<u64>>;

    /// `None` if the log no longer reaches back to `from`. With no `from`, it starts where it can,
    /// and a scan sees all earlier changes once a later beat is visible.
    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Option<Box<dyn Log>>>;
}

/// The committed changes, in order. A transaction may span many reads, so none is held whole.
pub trait Log {
    /// What has arrived, up to a bound. It waits only if nothing has.
    fn read(&mut self, wait: Duration) -> Result<Vec<Event>>;

    /// Whether other connections see all that has been read. A commit is logged before they do.
    fn is_visible(&mut self) -> Result<bool>;

    /// Nothing that is still to be read lies before it.
    fn position(&self) -> Position;

    /// Lets the database drop the log before that position.
    fn release(&mut self, offset: u64);
}

/// About how many events one read returns.
const BATCH: usize = 4096;
/// And about how many bytes of rows they come from.
const BATCH_BYTES: usize = 2 << 20;
/// A leader that is silent for so long loses its lock.
const LEAD_SECONDS: u32 = 15;
