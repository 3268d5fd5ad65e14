//! Reads the tables and the change logs of PostgreSQL, MySQL and MariaDB. It knows nothing of Redis.
//!
//! Every call blocks. The drivers are asynchronous, and run on one background thread. The decisions
//! need no server: `definition` judges the catalog, and `mysql::verdicts` the SQL in a binlog.

mod address;
pub mod definition;
mod gap;
mod lack;
pub mod mysql;
mod names;
pub mod postgres;
mod runtime;
mod table;
mod template;

pub use address::Address;
pub use gap::{Doubt, Gap};
pub use lack::{Lack, Listed, Remedy};
pub use names::TableName;
pub use runtime::Bell;
pub use table::{Column, Index, Kind, Paging, Row, Table};
pub use template::{Spelling, Template};

use anyhow::Result;
use definition::{Definition, Emptiness};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What one follower follows.
#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    /// Of its slot, publication, lock and heartbeat. Lower-case letters, digits and `_`.
    pub name: String,
    pub sources: Vec<Source>,
    /// The user accepts that MySQL does not log what a foreign key's cascade changes.
    pub accepts_cascades: bool,
}

/// The tables behind one cache.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub names: Vec<TableName>,
    /// Those that the names now stand for, each with only the columns that are read.
    pub tables: Vec<Table>,
}

/// The start of a transaction in the log, from which that can be read again.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Position {
    pub offset: u64,
    /// Tells this log from another database's, and from one that was started afresh.
    pub log: String,
    /// Of the transaction. A database that was put back from a copy has another at that offset.
    #[serde(default)]
    pub witness: Option<String>,
}

/// Tells a database from others that the same Redis may serve.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Identity {
    /// A clone has the same, and so may two MariaDB servers.
    pub database: String,
    /// No other running server has it. A restart may change it.
    pub server: String,
}

/// A source is named by its index in the feed.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// An insert has no `old`, and a delete no `new`.
    Change {
        source: usize,
        old: Option<Row>,
        new: Option<Row>,
    },
    Gap {
        source: usize,
        gap: Gap,
    },
    /// The catalog may have changed, so look at it before reading on. It ends its read.
    Redefined,
    /// The log does not go on from the position, for this cause. Reading has moved to its end.
    Lost(String),
    /// What `Database::beat` sent.
    Beat(String),
}

/// What the catalog says of a feed, at one moment.
#[derive(Debug, PartialEq)]
pub struct Findings {
    /// In the order in which to mend them.
    pub lacks: Vec<Lack>,
    /// By source.
    pub definitions: Vec<Definition>,
    pub listed: Vec<Listed>,
}

/// A place in a table's index: SQL for the value of each of its columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor(Vec<String>);

/// Which rows to read from an index.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub index: &'a Index,
    pub above: Option<&'a Cursor>,
    pub highest_first: bool,
    pub limit: usize,
}

/// The rows of a page, and the places of its first and last.
pub type PageRead = (Vec<Row>, Option<(Cursor, Cursor)>);

/// One connection.
pub trait Database: Send {
    fn identity(&mut self) -> Result<Identity>;

    /// The tables that the name stands for, if any, in a fixed order.
    fn describe(&mut self, name: &TableName) -> Result<Vec<Table>>;

    fn count(&mut self, table: &Table) -> Result<u64>;

    /// Every row that was visible when the call began. Refused on a replica, which may lack some.
    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    fn ensure_primary(&mut self) -> Result<()>;

    /// As `scan`, in short queries if it can. A long one would hold up a schema change, and the
    /// application's queries would wait behind that. A row whose key is updated may be left out.
    fn scan_in_pages(
        &mut self,
        table: &Table,
        each: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let Some(index) = table.exact_index() else { return self.scan(table, each) };
        self.ensure_primary()?;
        let mut above = None;
        loop {
            let page =
                Page { index, above: above.as_ref(), highest_first: false, limit: PAGE_ROWS };
            let (rows, ends) = self.page(table, page)?;
            let is_last = rows.len() < PAGE_ROWS;
            rows.into_iter().try_for_each(&mut *each)?;
            if is_last {
                return Ok(());
            }
            above = ends.map(|(_, last)| last);
        }
    }

    /// From now on, a query that waits for a lock or runs for seconds fails.
    fn limit_waits(&mut self) -> Result<()>;

    fn page(&mut self, table: &Table, page: Page) -> Result<PageRead>;

    /// Changes nothing, and locks no table.
    fn examine(&mut self, feed: &Feed) -> Result<Findings>;

    /// Connects as a reader of the log would.
    fn try_log(&mut self) -> Result<Option<Lack>>;

    /// Cheap. It changes with whatever can change those tables' rows and leave nothing in the log.
    fn fingerprint(&mut self, names: &[TableName]) -> Result<String>;

    /// What a position in the first stored format has in place of a table's definition.
    fn first_format_fingerprint(&mut self, feed: &str, table: &Table) -> Result<String>;

    /// Runs the SQL of a `Lack`.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// The names of the feeds that have been set up here.
    fn feeds(&mut self) -> Result<Vec<String>>;

    /// Drops what the set-up made for the feed of that name.
    fn remove(&mut self, name: &str) -> Result<()>;

    /// Takes the feed's lock, which lasts while this connection is in use.
    fn try_lead(&mut self, name: &str) -> Result<bool>;

    /// Sends `text` through the log. Returns the bytes of log kept for this feed alone, if any are.
    fn beat(&mut self, feed: &str, text: &str) -> Result<Option<u64>>;

    /// With no `from`, it starts where it can, and a scan sees all earlier changes once a later beat
    /// is visible. The same holds after `Event::Lost`.
    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Box<dyn Log>>;
}

/// The committed changes, in order. A transaction may span many reads, so none is held whole.
pub trait Log: Emptiness {
    /// What has arrived, up to a bound. It waits only if nothing has, and only until the bell rings.
    /// Before the next read, `is_visible` must have been true.
    fn read(&mut self, wait: Duration, bell: &Bell) -> Result<Vec<Event>>;

    /// Notes where the log ends now, as a rule with one query. It writes nothing and reads no table of the
    /// user's. Returns `Database::fingerprint` too, if that may have changed since the last call.
    fn find_end(&mut self) -> Result<Option<String>>;

    /// Whether every transaction whose commit had returned before that call has been read.
    fn has_read_to_end(&mut self) -> Result<bool>;

    /// Whether other connections see all that has been read. A commit is logged before they do.
    fn is_visible(&mut self) -> Result<bool>;

    /// A connection to the same server.
    fn database(&mut self) -> &mut dyn Database;

    /// Reads on for the same sources, whose tables have changed.
    fn retarget(&mut self, feed: &Feed) -> Result<()>;

    /// Nothing that is still to be read lies before it.
    fn position(&self) -> Position;

    /// Lets the database drop the log before that offset.
    fn release(&mut self, offset: u64);
}

/// About how many events one read returns.
const BATCH: usize = 4096;
/// And about how many bytes of rows they come from.
const BATCH_BYTES: usize = 2 << 20;
const PAGE_ROWS: usize = 20_000;
/// A page may have to wait for a schema change.
const PAGE_TIMEOUT: Duration = Duration::from_secs(600);
/// A leader that is silent for so long loses its lock.
pub const LEAD_SECONDS: u32 = 15;
const POSITION_GONE: &str = "the log no longer has the position that is in Redis";
const OTHER_HISTORY: &str =
    "the log has another transaction at the position that is in Redis, as after a restore";
