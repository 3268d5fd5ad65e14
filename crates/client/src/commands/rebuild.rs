//! Reserves, loads and commits every shard of a filter under one token.

use super::lease::random_token;
use super::table::Table;
use crate::connection::{Arguments, command};
use crate::error::{Result, require, require_span};
use futures_util::future::{join_all, try_join_all};
use futures_util::{Stream, StreamExt};
use redis::Cmd;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

const BATCH: usize = 10_000;

/// The size of a rebuilt filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSize {
    /// The ids expected in all shards together.
    pub capacity: u64,
    pub error_rate: f64,
    /// How long the filter gates without another rebuild. `None` for no limit.
    pub trust: Option<Duration>,
}

impl FilterSize {
    /// Room for that many ids, with 1% false positives.
    pub fn for_capacity(capacity: u64) -> Self {
        Self { capacity, error_rate: 0.01, trust: None }
    }

    pub(crate) fn check(self) -> Result<()> {
        require(self.capacity > 0, "capacity must be at least 1")?;
        let is_rate = (1e-9..1.0).contains(&self.error_rate);
        require(is_rate, "error_rate must be from 0.000000001 to under 1")?;
        require_span("trust", self.trust)
    }
}

/// How a filter's rebuild ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebuild {
    /// The new generation is gating.
    Committed,
    /// Another instance is rebuilding. The ids were not read.
    Busy,
    /// There were no ids, so nothing was committed: an empty filter would turn every read away.
    Empty,
}

impl Table {
    /// `scan` is polled only once the build is reserved, so that no new row is missed.
    pub async fn rebuild(
        &self,
        size: FilterSize,
        scan: impl Future<Output = Result<impl Stream<Item = Result<String>>>>,
    ) -> Result<Rebuild> {
        require(self.keys.filter.is_some(), "this cache has no filter to rebuild")?;
        size.check()?;
        let mut build = Build { table: self, token: random_token(), reserved: Vec::new() };
        let end = async {
            if !build.reserve(size).await? {
                return Ok(Rebuild::Busy);
            }
            if !build.load(scan.await?).await? {
                return Ok(Rebuild::Empty);
            }
            build.commit(size.trust).await.map(|()| Rebuild::Committed)
        };
        let end = end.await;
        build.abort().await;
        end
    }
}

struct Build<'a> {
    table: &'a Table,
    token: String,
    /// The filters that may hold this build, in shard order.
    reserved: Vec<String>,
}

impl Build<'_> {
    /// In shard order, so that rivals meet at the first and exactly one goes on.
    async fn reserve(&mut self, size: FilterSize) -> Result<bool> {
        let filters = self.table.keys.filters();
        let capacity = size.capacity.div_ceil(filters.len() as u64);
        for filter in filters {
            let reserve = command("GUARD.BFRESERVE", &filter)
                .and(size.error_rate.to_string())
                .and((capacity, "TOKEN", &self.token));
            self.reserved.push(filter);
            if self.table.link.call::<Option<()>>(&reserve).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// False if there were no ids.
    async fn load(&self, ids: impl Stream<Item = Result<String>>) -> Result<bool> {
        // Whatever is ready goes at once: the server gives a silent build away after a minute.
        let mut batches = pin!(ids.ready_chunks(BATCH));
        let mut has_any = false;
        while let Some(batch) = batches.next().await {
            let mut loads = HashMap::new();
            for id in batch {
                let id = id?;
                let shard = usize::from(self.table.keys.shard(&id));
                let start = || self.command("GUARD.BFLOAD", &self.reserved[shard]);
                loads.entry(shard).or_insert_with(start).arg(id);
            }
            try_join_all(loads.values().map(|load| self.table.link.call::<()>(load))).await?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// The first shard goes last: it keeps rivals out until the end.
    async fn commit(&mut self, trust: Option<Duration>) -> Result<()> {
        while let Some(filter) = self.reserved.last() {
            let commit = self.command("GUARD.BFCOMMIT", filter).timed("TRUST", trust);
            self.table.link.call::<()>(&commit).await?;
            self.reserved.pop();
        }
        Ok(())
    }

    /// Waits for the replies, so that the caller can try again at once.
    async fn abort(&mut self) {
        let aborts = self.aborts();
        join_all(aborts.iter().map(|abort| self.table.link.call::<()>(abort))).await;
        self.reserved.clear();
    }

    fn aborts(&self) -> Vec<Cmd> {
        self.reserved.iter().map(|filter| self.command("GUARD.BFABORT", filter)).collect()
    }

    fn command(&self, name: &str, filter: &str) -> Cmd {
        command(name, filter).and(&self.token)
    }
}

impl Drop for Build<'_> {
    fn drop(&mut self) {
        for abort in self.aborts() {
            self.table.link.send_and_forget(abort);
        }
    }
}
