//! Keeps checking the tables' ids against the filters, for what no rule has foreseen.
//!
//! An id that a filter lacks may be on its way. So it is looked up again once a beat has come back
//! that was sent after it was read, and only then is it missing.

use super::context::{Connections, Context, Fed, Notice};
use super::filters;
use super::plan::Cache;
use crate::nodes::{Router, keyed};
use crate::text::{one_line, printable};
use anyhow::{Context as _, Result, ensure};
use dblog::{Cursor, Database, Index, Page, Row, Table};
use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Between rounds. After slow queries it rests longer: so many times as long as they took.
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(5);
const REST: u32 = 120;
/// Of each table, so many of the highest rows are read in every round.
const HIGHEST: usize = 16;
const MOST_PAGES_A_ROUND: usize = 16;
const IDS_A_LOOKUP: usize = 2000;

/// By cache. It outlasts a session, or a follower that often reconnects would never end a pass.
pub type Passes = Arc<Mutex<HashMap<usize, Pass>>>;

/// How far the check of one generation of a filter has come.
#[derive(Clone)]
pub struct Pass {
    fed: Fed,
    began_at: Instant,
    /// When the last whole one began.
    last_began_at: Instant,
    table: usize,
    above: Option<(Index, Cursor)>,
    /// By table: the highest row of the last round.
    tops: HashMap<String, (Index, Cursor)>,
}

struct Round<'a> {
    context: &'a Context,
    cache: &'a Cache,
    database: &'a mut dyn Database,
    /// Rows a page.
    limit: usize,
    ids: Vec<(&'a Table, Vec<u8>)>,
}

/// Its thread ends when what this returns is dropped.
pub fn start(context: &Arc<Context>, passes: Passes) -> Sender<()> {
    let mut connections = Connections::default();
    context.repeat(move |context| {
        let (view, mut spent) = (context.view().clone(), Duration::ZERO);
        let (mut problems, mut oldest) = (Vec::new(), None::<Instant>);
        let limit =
            (context.config.inspect_rate / view.fed.iter().flatten().count().max(1)).max(HIGHEST);
        for (index, (cache, fed)) in view.plan.caches.iter().zip(view.fed).enumerate() {
            let Some(fed) = fed.filter(|_| !view.plan.is_in_trouble(index)) else { continue };
            let passes = || passes.lock().unwrap_or_else(PoisonError::into_inner);
            let kept = passes().get(&index).filter(|pass| pass.fed == fed).cloned();
            let kept = kept.unwrap_or_else(|| Pass::new(fed.clone()));
            let mut pass = kept.clone();
            let found = connections.with(context, |redis, database| {
                let mut round = Round { context, cache, database, limit, ids: Vec::new() };
                let start = Instant::now();
                round.read_highest(&mut pass)?;
                round.read_on(&mut pass)?;
                spent += start.elapsed();
                round.find_missing(redis, &fed)
            });
            match found {
                Ok(None) => {}
                Ok(Some(finding)) => context.notify(Notice::Missed { cache: index, fed, finding }),
                Err(error) => {
                    pass = kept;
                    problems.extend(
                        (!error.is::<Behind>())
                            .then(|| format!("{}: {}", cache.name(), one_line(&error))),
                    );
                }
            }
            let unwalked = cache.tables.iter().find(|table| table.index_to_walk().is_none());
            problems.extend(unwalked.map(|table| {
                format!(
                    "{}: {} has no index to read its ids by",
                    cache.name(),
                    printable(table.to_string())
                )
            }));
            oldest = oldest.into_iter().chain([pass.last_began_at]).min();
            passes().insert(index, pass);
        }
        context.status.set_inspection(oldest, problems);
        Ok((spent * REST).clamp(SHORTEST_REST, LONGEST_REST))
    })
}

#[derive(Debug, thiserror::Error)]
#[error("the follower is behind")]
struct Behind;

impl Pass {
    fn new(fed: Fed) -> Self {
        let now = Instant::now();
        Self { fed, began_at: now, last_began_at: now, table: 0, above: None, tops: HashMap::new() }
    }
}

fn place_in<'a>(index: &Index, kept: Option<&'a (Index, Cursor)>) -> Option<&'a Cursor> {
    kept.filter(|(of, _)| of == index).map(|(_, cursor)| cursor)
}

impl<'a> Round<'a> {
    /// Returns how many rows there were, and the places of the first and the last.
    fn read(&mut self, table: &'a Table, page: Page) -> Result<(usize, Option<(Cursor, Cursor)>)> {
        let (rows, ends) =
            self.database.page(table, page).with_context(|| format!("cannot read {table}"))?;
        let id = |row: &Row| Some((table, self.cache.keys.as_ref()?.id.of(row)?));
        self.ids.extend(rows.iter().filter_map(id));
        Ok((rows.len(), ends))
    }

    fn read_highest(&mut self, pass: &mut Pass) -> Result<()> {
        let limit = (self.limit / self.cache.tables.len().max(1)).max(HIGHEST * 4);
        for table in &self.cache.tables {
            let Some(index) = table.index_to_walk() else { continue };
            let page = Page { index, above: None, highest_first: true, limit: HIGHEST };
            let Some((top, _)) = self.read(table, page)?.1 else { continue };
            let last = pass.tops.insert(table.to_string(), (index.clone(), top.clone()));
            // Others may have been the highest since the last round.
            if let Some(above) = place_in(index, last.as_ref()).filter(|last| **last != top) {
                self.read(table, Page { above: Some(above), limit, ..page })?;
            }
        }
        Ok(())
    }

    fn read_on(&mut self, pass: &mut Pass) -> Result<()> {
        let mut limit = self.limit;
        for _ in 0..MOST_PAGES_A_ROUND {
            let Some(table) = self.cache.tables.get(pass.table) else {
                (pass.last_began_at, pass.began_at, pass.table) =
                    (pass.began_at, Instant::now(), 0);
                break;
            };
            if let Some(index) = table.index_to_walk() {
                let above = place_in(index, pass.above.as_ref()).cloned();
                let page = Page { index, above: above.as_ref(), highest_first: false, limit };
                let (count, ends) = self.read(table, page)?;
                if let Some((_, last)) =
                    ends.filter(|(_, last)| count == limit && page.above != Some(last))
                {
                    pass.above = Some((index.clone(), last));
                    break;
                }
                limit = limit.saturating_sub(count).max(1);
            }
            (pass.table, pass.above) = (pass.table + 1, None);
        }
        Ok(())
    }

    fn find_missing(mut self, redis: &mut Router, fed: &Fed) -> Result<Option<String>> {
        let read_at = Instant::now();
        self.context.status.inspected(self.ids.len());
        self.keep_lacking(redis)?;
        if self.ids.is_empty() {
            return Ok(None);
        }
        while !self.context.status.has_applied(read_at) {
            ensure!(read_at.elapsed() < LONGEST_REST + self.context.config.heartbeat, Behind);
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
