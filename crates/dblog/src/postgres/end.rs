//! Where the log ends, for a round.

use super::{BEAT_PREFIX, Postgres, definition};
use crate::{Feed, TableName};
use anyhow::Result;
use pgwire_replication::Lsn;
use std::mem::take;
use std::time::{Duration, Instant};

/// The insert position can lie just past a page's header, where no record ends. No commit is as short.
const PAGE_HEADER: u64 = 24;
/// So long another session has to flush the log, before this one does.
const FLUSH_AFTER: Duration = Duration::from_millis(2);

pub struct End {
    /// Without the catalog's fingerprint, which costs several times the rest, and with it.
    queries: [String; 2],
    /// Since the last round, the stream has shown a transaction.
    pub has_seen_commit: bool,
    /// The last round found one that the stream had not shown, as on another table.
    had_unseen_commit: bool,
    /// It changes whenever one has.
    snapshot: String,
    offset: u64,
    /// The server sends only what it has flushed, and it has not flushed all of that.
    unflushed_since: Option<Instant>,
}

impl End {
    pub fn new(feed: &Feed) -> Self {
        let names: Vec<TableName> = feed.sources.iter().flat_map(|it| it.names.clone()).collect();
        // The insert position: a commit with `synchronous_commit = off` returns before its flush.
        let queries =
            ["SELECT NULL::text".to_owned(), definition::fingerprint_query(&names)].map(|last| {
                format!(
                    "SELECT pg_current_snapshot()::text, pg_current_wal_insert_lsn()::text,
                    pg_current_wal_flush_lsn()::text, ({last})"
                )
            });
        Self {
            queries,
            has_seen_commit: true,
            had_unseen_commit: false,
            snapshot: String::new(),
            offset: 0,
            unflushed_since: None,
        }
    }

    /// Returns the catalog's fingerprint, unless nothing has been committed since the last time.
    pub fn find(&mut self, database: &mut Postgres) -> Result<Option<String>> {
        let has_seen_commit = take(&mut self.has_seen_commit);
        let is_expected = take(&mut self.had_unseen_commit) || has_seen_commit;
        let mut row = database.one(&self.queries[usize::from(is_expected)], &[])?;
        if row.try_get::<_, &str>(0)? == self.snapshot {
            return Ok(None);
        }
        self.had_unseen_commit = !has_seen_commit;
        if !is_expected {
            row = database.one(&self.queries[1], &[])?;
        }
        let offset = |column| anyhow::Ok(row.try_get::<_, &str>(column)?.parse::<Lsn>()?.0);
        (self.snapshot, self.offset) = (row.try_get(0)?, offset(1)?.saturating_sub(PAGE_HEADER));
        self.unflushed_since = (offset(2)? < self.offset).then(Instant::now);
        Ok(row.try_get(3)?)
    }

    pub fn is_passed_by(&mut self, read_to: u64, database: &mut Postgres) -> Result<bool> {
        let is_passed = read_to >= self.offset;
        if !is_passed && self.unflushed_since.take_if(|at| at.elapsed() >= FLUSH_AFTER).is_some() {
            database
                .one("SELECT pg_logical_emit_message(true, $1::text, '')::text", &[&BEAT_PREFIX])?;
        }
        Ok(is_passed)
    }
}
