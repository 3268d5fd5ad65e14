//! Reserves, loads and commits every shard of a filter under one token.

use crate::cache::Cache;
use crate::error::{BoxError, Error, Result, require};
use crate::lease::random_token;
use crate::link::{Arguments, command};
use futures_util::future::{join_all, try_join_all};
use futures_util::{Stream, StreamExt, TryStreamExt};
use redis::Cmd;
use std::collections::HashMap;
use std::fmt::Display;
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

impl Cache {
    /// Builds the filter anew while the old one goes on gating. Every instance may call this at
    /// once. `scan` lists the ids on the database's primary. It is called only when the build is
    /// reserved, so that no new row is missed. If it fails, nothing is committed.
    pub async fn rebuild_filter<Scan, Ids, I, E>(
        &self,
        size: FilterSize,
        scan: impl FnOnce() -> Scan,
    ) -> Result<Rebuild>
    where
        Scan: Future<Output = Result<Ids, E>>,
        Ids: Stream<Item = Result<I, E>>,
        I: Display,
        E: Into<BoxError>,
    {
        require(self.options.keys.filter.is_some(), "this cache has no filter to rebuild")?;
        require(size.capacity > 0, "capacity must be at least 1")?;
        require(size.trust != Some(Duration::ZERO), "trust must be more than zero")?;
        let mut build = Build { cache: self, token: random_token(), reserved: Vec::new() };
        let end = async {
            if !build.reserve(size).await? {
                return Ok(Rebuild::Busy);
            }
            let ids = scan().await.map_err(Error::load)?;
            if !build.load(ids.map_ok(|id| id.to_string()).map_err(Error::load)).await? {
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
    cache: &'a Cache,
    token: String,
    /// The filters that may hold this build, in shard order.
    reserved: Vec<String>,
}

impl Build<'_> {
    /// In shard order, so that rivals meet at the first and exactly one goes on.
    async fn reserve(&mut self, size: FilterSize) -> Result<bool> {
        let filters = self.cache.options.keys.filters();
        let capacity = size.capacity.div_ceil(filters.len() as u64);
        for filter in filters {
            let reserve = command("GUARD.BFRESERVE", &filter)
                .and(size.error_rate.to_string())
                .and((capacity, "TOKEN", &self.token));
            self.reserved.push(filter);
            if self.cache.link().call::<Option<()>>(&reserve).await?.is_none() {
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
                let shard = usize::from(self.cache.options.keys.shard(&id));
                let start = || self.command("GUARD.BFLOAD", &self.reserved[shard]);
                loads.entry(shard).or_insert_with(start).arg(id);
            }
            try_join_all(loads.values().map(|load| self.cache.link().call::<()>(load))).await?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// The first shard goes last: it keeps rivals out until the end.
    async fn commit(&mut self, trust: Option<Duration>) -> Result<()> {
        while let Some(filter) = self.reserved.last() {
            let commit = self.command("GUARD.BFCOMMIT", filter).timed("TRUST", trust);
            self.cache.link().call::<()>(&commit).await?;
            self.reserved.pop();
        }
        Ok(())
    }

    /// Waits for the replies, so that the caller can try again at once.
    async fn abort(&mut self) {
        let aborts = self.aborts();
        join_all(aborts.iter().map(|abort| self.cache.link().call::<()>(abort))).await;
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
            self.cache.link().send_and_forget(abort);
        }
    }
}
