//! Builds a filter from its source whenever it needs that. Every instance runs a keeper, and a
//! lock lets one of them work.

use crate::commands::{FilterSize, Lock, Rebuild, ShardState, Table};
use crate::connection::Deadline;
use crate::error::{Error, Result};
use crate::loading::{Doubts, FilterTrust};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::AbortHandle;
use tokio::time::timeout;

const BETWEEN_CHECKS: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LOCK_LENGTH: Duration = Duration::from_secs(10);
const NEARLY_FULL: f64 = 0.7;

pub(super) type Scan = BoxFuture<'static, Result<BoxStream<'static, Result<String>>>>;

pub(super) struct Source {
    pub size: FilterSize,
    pub every: Duration,
    pub scan: Box<dyn Fn() -> Scan + Send + Sync>,
}

/// Stops the keeper when it is dropped.
pub(super) struct Running(AbortHandle);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) struct Keeper {
    table: Arc<Table>,
    name: String,
    source: Source,
    trust: Arc<FilterTrust>,
    /// How many suspensions for dropped writes our own builds have made good.
    repaired: u64,
    /// We took the schedule's turn, and have not committed since.
    is_due: bool,
    /// After a build that did not commit, none starts before this.
    resting: Option<Deadline>,
    next_pause: Duration,
}

impl Keeper {
    pub fn start(
        table: Arc<Table>,
        name: String,
        source: Source,
        trust: Arc<FilterTrust>,
    ) -> Running {
        let link = table.link.clone();
        let keeper = Self {
            table,
            name,
            source,
            trust,
            repaired: 0,
            is_due: false,
            resting: None,
            next_pause: FIRST_PAUSE,
        };
        Running(link.spawn(keeper.run()))
    }

    async fn run(mut self) {
        loop {
            let doubts = self.trust.doubts();
            match self.check(doubts).await {
                Ok(()) => {}
                Err(error) if error.is_unavailable() => log::debug!("{error}"),
                Err(error) => log::warn!("cannot check the filter {}: {error}", self.name),
            }
            let usual = if self.trust.holds() { BETWEEN_CHECKS } else { FIRST_PAUSE };
            let rest = self.resting.map(Deadline::left).filter(|left| !left.is_zero());
            let wait = usual.min(self.source.every).min(rest.unwrap_or(usual));
            timeout(wait, self.trust.until_more_than(doubts)).await.ok();
        }
    }

    async fn check(&mut self, doubts: Doubts) -> Result<()> {
        if self.owes_build(doubts) {
            // Another's build may have begun before our writes were dropped, and committed since.
            self.table.suspend_unless_marked().await?;
        }
        let key = format!("{}:keeper", self.name);
        match Lock::acquire(&self.table.link, &key, LOCK_LENGTH, Duration::ZERO).await {
            Ok(Some(lock)) => {
                let result = self.repair(doubts).await;
                result.and(lock.release().await)
            }
            // Without the lock we only look: a suspension could undo the holder's commit.
            not_ours => {
                let shards = self.table.inspect_filter().await?;
                if !self.yields(&shards, doubts)
                    && !shards.iter().any(|shard| shard.is_inherited && shard.is_gating)
                {
                    self.vouch(doubts);
                }
                not_ours.map(drop)
            }
        }
    }

    async fn repair(&mut self, doubts: Doubts) -> Result<()> {
        let shards = self.table.inspect_filter().await?;
        if self.yields(&shards, doubts) {
            return Ok(());
        }
        for shard in shards.iter().filter(|shard| shard.is_inherited && shard.is_gating) {
            self.table.suspend_shard(&shard.name).await?;
        }
        self.vouch(doubts);
        if self.resting.is_some_and(|rest| !rest.has_passed()) {
            return Ok(());
        }
        let schedule = format!("{}:rebuilt", self.name);
        self.is_due |= Lock::claim(&self.table.link, &schedule, self.source.every).await?;
        let is_unfit =
            |it: &ShardState| it.is_unbuilt || it.is_inherited || it.fill_ratio > NEARLY_FULL;
        if self.is_due || self.owes_build(doubts) || shards.iter().any(is_unfit) {
            self.build(&shards, doubts).await;
        }
        Ok(())
    }

    async fn build(&mut self, shards: &[ShardState], doubts: Doubts) {
        // Shards are of one size, so the fullest decides.
        let fullest = shards.iter().map(|shard| shard.items).max().unwrap_or(0);
        let needed = fullest.saturating_mul(2 * shards.len() as u64);
        let size =
            FilterSize { capacity: self.source.size.capacity.max(needed), ..self.source.size };
        let scan = async { (self.source.scan)().await };
        let name = &self.name;
        match self.table.rebuild(size, scan).await {
            Ok(Rebuild::Committed) => {
                log::info!("built the filter {name} for {} ids", size.capacity);
                self.repaired = doubts.suspensions;
                self.is_due = false;
                self.next_pause = FIRST_PAUSE;
                return self.vouch(doubts);
            }
            Ok(Rebuild::Busy) => log::debug!("something else is building the filter {name}"),
            Ok(Rebuild::Empty) => log::warn!("the source of the filter {name} has no ids"),
            Err(Error::Load(cause)) => {
                log::warn!("the source of the filter {name} failed: {cause}")
            }
            Err(error) => log::warn!("cannot build the filter {name}: {error}"),
        }
        self.resting = Some(Deadline::after(self.next_pause));
        self.next_pause = LONGEST_PAUSE.min(self.next_pause * 2);
    }

    /// Leaves a marked filter to whatever marks it, and lets reads use it as it is.
    fn yields(&mut self, shards: &[ShardState], doubts: Doubts) -> bool {
        let is_marked = shards.iter().any(|shard| shard.is_marked);
        if is_marked {
            self.repaired = doubts.suspensions;
            self.vouch(doubts);
        }
        is_marked
    }

    fn owes_build(&self, doubts: Doubts) -> bool {
        doubts.suspensions > self.repaired
    }

    /// Lets reads use the filter, unless we still owe it a build.
    fn vouch(&self, doubts: Doubts) {
        self.trust.clear(Doubts { suspensions: self.repaired, ..doubts });
    }
}
