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
use tokio::time::sleep;

const BATCH: usize = 10_000;
/// The server gives a silent build away after a minute, and a scan may take longer to begin.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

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
        let mut build = Build::new(self, size);
        let end = async {
            if build.reserve().await? { build.complete(scan).await } else { Ok(Rebuild::Busy) }
        };
        let end = end.await;
        build.abort().await;
        end
    }

    /// The same, if the server says that a shard is due. Otherwise, the time to ask again.
    pub async fn rebuild_if_due(
        &self,
        size: FilterSize,
        every: Duration,
        scan: impl Future<Output = Result<impl Stream<Item = Result<String>>>>,
    ) -> Result<Result<Rebuild, Duration>> {
        let mut build = Build::new(self, size);
        let end = async {
            match build.claim(every).await? {
                Some(ask_again_in) => Ok(Err(ask_again_in)),
                None => build.complete(scan).await.map(Ok),
            }
        };
        let end = end.await;
        build.abort().await;
        end
    }

    /// Opens the gate of a filter that lacks adds of ours, and makes its rebuild due.
    pub async fn report_lost_adds(&self) -> Result<()> {
        let report = |name: String| async move {
            self.link.call::<()>(&command("GUARD.BFSUSPEND", &name).and("LOST")).await
        };
        try_join_all(self.keys.filters().into_iter().map(report)).await.map(drop)
    }
}

struct Build<'a> {
    table: &'a Table,
    size: FilterSize,
    token: String,
    /// By shard.
    filters: Vec<String>,
    /// The shards that may hold this build, in the order in which they were asked.
    reserved: Vec<usize>,
}

impl<'a> Build<'a> {
    fn new(table: &'a Table, size: FilterSize) -> Self {
        let filters = table.keys.filters();
        Self { table, size, token: random_token(), filters, reserved: Vec::new() }
    }

    /// The shard counts as reserved from now on, since a call that fails may have run.
    fn request(&mut self, name: &str, shard: usize) -> Cmd {
        self.reserved.push(shard);
        let capacity = self.size.capacity.div_ceil(self.filters.len() as u64);
        let size = (self.size.error_rate.to_string(), capacity);
        command(name, &self.filters[shard]).and(size).and(("TOKEN", &self.token))
    }

    /// In shard order, so that rivals meet at the first and exactly one goes on.
    async fn reserve(&mut self) -> Result<bool> {
        for shard in 0..self.filters.len() {
            let reserve = self.request("GUARD.BFRESERVE", shard);
            if self.table.link.call::<Option<()>>(&reserve).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Asks each shard in order. If one is due, it takes the rest too, and returns `None`.
    async fn claim(&mut self, every: Duration) -> Result<Option<Duration>> {
        let (shards, mut soonest) = (0..self.filters.len(), Duration::MAX);
        for shard in shards.clone() {
            let Some((status, time)) = self.claim_shard(shard, every, None).await? else {
                for other in shards.filter(|other| *other != shard) {
                    if let Some((_, time)) = self.claim_shard(other, every, Some("FORCE")).await? {
                        return Ok(Some(time));
                    }
                }
                return Ok(None);
            };
            soonest = soonest.min(time);
            if status != "CURRENT" {
                break;
            }
        }
        Ok(Some(soonest))
    }

    /// `None` if the build is ours. Otherwise the status, and the time to ask again.
    async fn claim_shard(
        &mut self,
        shard: usize,
        every: Duration,
        force: Option<&str>,
    ) -> Result<Option<(String, Duration)>> {
        let claim = self.request("GUARD.BFCLAIM", shard).timed("EVERY", Some(every)).and(force);
        let (status, token, ms): (_, Option<()>, _) = self.table.link.call(&claim).await?;
        if token.is_some() {
            return Ok(None);
        }
        self.reserved.pop();
        Ok(Some((status, Duration::from_millis(ms))))
    }

    async fn complete(
        &mut self,
        scan: impl Future<Output = Result<impl Stream<Item = Result<String>>>>,
    ) -> Result<Rebuild> {
        let has_ids = tokio::select! {
            has_ids = async { self.load(scan.await?).await } => has_ids?,
            () = self.keep_alive() => false,
        };
        if !has_ids {
            return Ok(Rebuild::Empty);
        }
        // The shard that was taken first goes last: it keeps rivals out until the end.
        while let Some(shard) = self.reserved.last() {
            let commit = self.command("GUARD.BFCOMMIT", *shard).timed("TRUST", self.size.trust);
            self.table.link.call::<()>(&commit).await?;
            self.reserved.pop();
        }
        Ok(Rebuild::Committed)
    }

    /// It never ends. A build that is gone shows at the next real load.
    async fn keep_alive(&self) {
        loop {
            sleep(KEEP_ALIVE).await;
            self.tell_all("GUARD.BFLOAD").await;
        }
    }

    /// False if there were no ids.
    async fn load(&self, ids: impl Stream<Item = Result<String>>) -> Result<bool> {
        let mut batches = pin!(ids.ready_chunks(BATCH));
        let mut has_any = false;
        while let Some(batch) = batches.next().await {
            let mut loads = HashMap::new();
            for id in batch {
                let id = id?;
                let shard = usize::from(self.table.keys.shard(&id));
                let start = || self.command("GUARD.BFLOAD", shard);
                loads.entry(shard).or_insert_with(start).arg(id);
            }
            try_join_all(loads.values().map(|load| self.table.link.call::<()>(load))).await?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// Waits for the replies, so that the caller can try again at once.
    async fn abort(&mut self) {
        self.tell_all("GUARD.BFABORT").await;
        self.reserved.clear();
    }

    async fn tell_all(&self, name: &str) {
        let commands = Vec::from_iter(self.reserved.iter().map(|it| self.command(name, *it)));
        join_all(commands.iter().map(|it| self.table.link.call::<()>(it))).await;
    }

    fn command(&self, name: &str, shard: usize) -> Cmd {
        command(name, &self.filters[shard]).and(&self.token)
    }
}

impl Drop for Build<'_> {
    fn drop(&mut self) {
        for shard in &self.reserved {
            self.table.link.send_and_forget(self.command("GUARD.BFABORT", *shard));
        }
    }
}
