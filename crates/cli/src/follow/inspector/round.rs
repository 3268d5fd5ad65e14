//! One round of the inspector, for one cache: some rows are read, and looked up in the filter.
//!
//! An id that the filter lacks may be on its way. So it is looked up again once a beat has come back
//! that was sent after it was read, and only then is it missing.

use crate::follow::context::{Context, Fed};
use crate::follow::filters;
use crate::follow::plan::Cache;
use crate::nodes::{Router, keyed};
use crate::text::printable;
use anyhow::{Context as _, Result, ensure};
use dblog::{Cursor, Database, Index, Page, Table};
use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

/// Of each table, so many of the highest rows are read each time.
const HIGHEST: usize = 16;
/// Short queries, with a pause after each, keep nobody else waiting for the processor.
const LONGEST_PAGE: usize = 2500;
const PAUSE: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const IDS_A_LOOKUP: usize = 1000;

/// How far the check of one generation of a filter has come.
#[derive(Clone)]
pub struct Pass {
    began_at: Instant,
    /// When the last whole one began.
    pub last_began_at: Instant,
    table: usize,
    above: Option<(Index, Cursor)>,
    /// By table: its highest row, when it was last looked at.
    tops: HashMap<String, (Index, Cursor)>,
}

pub struct Round<'a> {
    context: &'a Context,
    cache: &'a Cache,
    database: &'a mut dyn Database,
    /// In queries.
    pub spent: Duration,
    ids: Vec<(&'a Table, Vec<u8>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("the follower is behind")]
pub struct Behind;

impl Default for Pass {
    /// A build is a pass too.
    fn default() -> Self {
        let now = Instant::now();
        Self { began_at: now, last_began_at: now, table: 0, above: None, tops: HashMap::new() }
    }
}

fn place_in<'a>(index: &Index, kept: Option<&'a (Index, Cursor)>) -> Option<&'a Cursor> {
    kept.filter(|(of, _)| of == index).map(|(_, cursor)| cursor)
}

impl<'a> Round<'a> {
    pub fn new(context: &'a Context, cache: &'a Cache, database: &'a mut dyn Database) -> Self {
        Self { context, cache, database, spent: Duration::ZERO, ids: Vec::new() }
    }

    /// Returns how many rows there were, and the places of the first and the last.
    fn read(&mut self, table: &'a Table, page: Page) -> Result<(usize, Option<(Cursor, Cursor)>)> {
        let start = Instant::now();
        let (rows, ends) =
            self.database.page(table, page).with_context(|| format!("cannot read {table}"))?;
        let spent = start.elapsed();
        self.spent += spent;
        thread::sleep((spent * PAUSE).min(Duration::from_millis(10)));
        let ids = |row| self.cache.keys.iter().flat_map(move |keys| keys.id.ids_of(row));
        self.ids.extend(rows.iter().flat_map(ids).map(|id| (table, id)));
        Ok((rows.len(), ends))
    }

    /// And about `most` of those that have been the highest since the last time.
    pub fn read_highest(&mut self, pass: &mut Pass, most: usize) -> Result<()> {
        let limit = (most / self.cache.tables.len().max(1)).max(HIGHEST * 4);
        for table in &self.cache.tables {
            let Some(index) = table.index_to_walk() else { continue };
            let page = Page { index, above: None, highest_first: true, limit: HIGHEST };
            let Some((top, _)) = self.read(table, page)?.1 else { continue };
            let last = pass.tops.insert(table.to_string(), (index.clone(), top.clone()));
            if let Some(above) = place_in(index, last.as_ref()).filter(|last| **last != top) {
                self.read(table, Page { above: Some(above), limit, ..page })?;
            }
        }
        Ok(())
    }

    /// Up to `most` rows, or to the end of the pass.
    pub fn read_on(&mut self, pass: &mut Pass, mut most: usize) -> Result<()> {
        while most > 0 {
            let Some(table) = self.cache.tables.get(pass.table) else {
                (pass.last_began_at, pass.began_at, pass.table) =
                    (pass.began_at, Instant::now(), 0);
                break;
            };
            let (limit, mut next) = (most.min(LONGEST_PAGE), None);
            if let Some(index) = table.index_to_walk() {
                let above = place_in(index, pass.above.as_ref());
                let (count, ends) =
                    self.read(table, Page { index, above, highest_first: false, limit })?;
                let last =
                    ends.map(|(_, last)| last).filter(|last| count == limit && above != Some(last));
                // A query costs as much as some hundred rows.
                (most, next) =
                    (most.saturating_sub(count.max(500)), last.map(|it| (index.clone(), it)));
            }
            pass.table += usize::from(next.is_none());
            pass.above = next;
        }
        Ok(())
    }

    /// What to say of a row that is missing.
    pub fn find_missing(mut self, redis: &mut Router, fed: &Fed) -> Result<Option<String>> {
        let read_at = Instant::now();
        self.context.status.inspected(self.ids.len());
        self.keep_lacking(redis)?;
        if self.ids.is_empty() {
            return Ok(None);
        }
        while !self.context.status.has_applied(read_at) {
            ensure!(read_at.elapsed() < LONGEST_WAIT + self.context.config.heartbeat, Behind);
            thread::sleep(Duration::from_millis(20));
        }
        self.keep_lacking(redis)?;
        let Some((table, id)) = self.ids.first() else { return Ok(None) };
        // A filter that has been replaced says nothing of this one, and is dealt with elsewhere.
        let shards = filters::read(redis, &self.cache.filters)?;
        let generations =
            shards.iter().map(|it| it.as_ref().filter(|it| !it.inherited).map(|it| it.generation));
        Ok(generations.eq(fed.iter().copied().map(Some)).then(|| {
            let (table, id) =
                (printable(table.to_string()), printable(id.get(..200).unwrap_or(id)));
            format!("the row {id} of {table} was committed, and its id never reached the filter")
        }))
    }

    fn keep_lacking(&mut self, redis: &mut Router) -> Result<()> {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        for row in self.ids.drain(..) {
            by_shard.entry(self.cache.filter_of(&row.1)).or_default().push(row);
        }
        let chunks = by_shard.iter().filter_map(|(shard, rows)| Some(((*shard)?, rows)));
        let chunks = Vec::from_iter(
            chunks.flat_map(|(shard, rows)| rows.chunks(IDS_A_LOOKUP).map(move |it| (shard, it))),
        );
        for (shard, rows) in chunks {
            let mut lookup = keyed("GUARD.BFMEXISTS", shard.as_bytes());
            rows.iter().for_each(|(_, id)| _ = lookup.1.arg(id));
            let found = redis.route_all::<Vec<bool>>(&[lookup])?.concat();
            self.ids.extend(
                rows.iter().zip(found).filter(|(_, is_in)| !is_in).map(|(row, _)| row.clone()),
            );
        }
        Ok(())
    }
}
