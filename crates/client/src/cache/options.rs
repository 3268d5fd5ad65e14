//! The settings of a cache.

use super::guard::Guard;
use super::handle::Cache;
use super::keeper::{Keeper, Scan, Source};
use crate::commands::{FilterSize, Followed, KeySpace, Table, Times};
use crate::error::{BoxError, Error, Result, require, require_span};
use crate::loading::{
    Counters, LocalFilterSettings, Probe, Reader, Rules, Shared, View, check_staleness,
};
use futures_util::{Stream, StreamExt};
use std::fmt::Display;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const SYNC_INTERVALS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(60);

impl Guard {
    /// Starts describing the cache whose keys have this prefix.
    pub fn cache(&self, prefix: &str) -> CacheBuilder {
        CacheBuilder {
            shared: self.0.clone(),
            prefix: prefix.to_owned(),
            version: 0,
            filter: None,
            shards: None,
            source: None,
            has_local_filter: false,
            local_filter: LocalFilterSettings::default(),
            times: Times::default(),
            max_staleness: None,
            rules: Rules {
                max_wait: Duration::from_secs(5),
                backoff: Duration::from_secs(1),
                refresh_inline: false,
                own_errors: None,
                decodable: None,
                probe: None,
            },
        }
    }
}

/// The settings of a [`Cache`]. A time that is not set comes from the server's policy.
#[must_use]
pub struct CacheBuilder {
    shared: Arc<Shared>,
    prefix: String,
    version: u32,
    filter: Option<String>,
    shards: Option<u16>,
    source: Option<Source>,
    has_local_filter: bool,
    local_filter: LocalFilterSettings,
    times: Times,
    max_staleness: Option<Duration>,
    rules: Rules,
}

impl CacheBuilder {
    /// Turns away the ids that this filter does not know.
    pub fn filter(mut self, name: &str) -> Self {
        self.filter = Some(name.to_owned());
        self
    }

    /// Builds the filter in the background whenever it needs that, and once in `every`, for as long
    /// as the cache is not dropped. `scan` lists the ids on the database's primary.
    pub fn filter_source<F, Open, Ids, I, E>(
        mut self,
        size: FilterSize,
        every: Duration,
        scan: F,
    ) -> Self
    where
        F: Fn() -> Open + Send + Sync + 'static,
        Open: Future<Output = Result<Ids, E>> + Send + 'static,
        Ids: Stream<Item = Result<I, E>> + Send + 'static,
        I: Display,
        E: Into<BoxError>,
    {
        let scan = move || -> Scan {
            let open = scan();
            Box::pin(async move {
                let ids = open.await.map_err(Error::load)?;
                Ok(ids.map(|id| id.map(|id| id.to_string()).map_err(Error::load)).boxed())
            })
        };
        self.source = Some(Source { size, every, scan: Box::new(scan) });
        self
    }

    /// Keeps a copy of the filter in this process, so that a flood of unknown ids spares Redis too.
    /// It is exact: an id whose add has returned, in any process, is never Absent. Each cache that
    /// is built has its own copy, so build it once and clone it.
    pub fn local_filter(mut self) -> Self {
        self.has_local_filter = true;
        self
    }

    /// As `local_filter`, but a copy younger than this answers at once. A row that another process
    /// has added may be Absent for that long.
    pub fn local_filter_max_age(mut self, age: Duration) -> Self {
        self.local_filter.max_age = age;
        self.local_filter()
    }

    /// No larger filter is copied. 256 MiB, of which each shard gets an equal share.
    pub fn local_filter_max_bytes(mut self, bytes: u64) -> Self {
        self.local_filter.most_bytes = bytes;
        self
    }

    /// The least time between two syncs of a shard's copy. 5 ms.
    pub fn sync_interval(mut self, time: Duration) -> Self {
        self.local_filter.sync_interval = time;
        self
    }

    /// Spreads the keys and the filter over that many hash tags, for a cluster.
    pub fn shards(mut self, count: u16) -> Self {
        self.shards = Some(count);
        self
    }

    /// How long a value is fresh.
    pub fn ttl(mut self, fresh: Duration) -> Self {
        self.times.ttl = Some(fresh);
        self
    }

    /// The most that is added to `ttl` at random.
    pub fn jitter(mut self, spread: Duration) -> Self {
        self.times.jitter = Some(spread);
        self
    }

    /// How much longer a value is served while it is refreshed in the background.
    pub fn stale(mut self, window: Duration) -> Self {
        self.times.stale = Some(window);
        self.times.is_stale_forever = false;
        self
    }

    pub fn stale_forever(mut self) -> Self {
        self.times.stale = None;
        self.times.is_stale_forever = true;
        self
    }

    /// Refreshes a value that is read this close to the end of its freshness.
    pub fn early(mut self, window: Duration) -> Self {
        self.times.early = Some(window);
        self
    }

    /// How long "no such row" is cached.
    pub fn null_ttl(mut self, time: Duration) -> Self {
        self.times.null_ttl = Some(time);
        self
    }

    /// How long a dead loader holds up the others. A live one renews its lease.
    pub fn lease(mut self, length: Duration) -> Self {
        self.times.lease = Some(length);
        self
    }

    /// How long a load may hold up other readers of its key. After that, they load for themselves.
    pub fn load_timeout(mut self, time: Duration) -> Self {
        self.times.load_timeout = Some(time);
        self
    }

    /// For loaders on a lagging replica: what is filled this soon after a change expires then.
    pub fn settle(mut self, window: Duration) -> Self {
        self.times.settle = Some(window);
        self
    }

    /// On a followed cache: no read returns anything that a commit had replaced this long before it
    /// began. Zero is as consistent as the database. With no follower, every read loads.
    pub fn max_staleness(mut self, most: Duration) -> Self {
        self.max_staleness = Some(most);
        self
    }

    /// How long a read waits for another caller's load before it is refused as busy. 5 s.
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.rules.max_wait = time;
        self
    }

    /// How long nobody loads a key after its loader failed. 1 s; zero lets the next reader try.
    pub fn backoff(mut self, time: Duration) -> Self {
        self.rules.backoff = time;
        self
    }

    /// Makes the caller who is asked for a refresh do it in its own task, and wait for the new row.
    pub fn refresh_inline(mut self, is_inline: bool) -> Self {
        self.rules.refresh_inline = is_inline;
        self
    }

    /// Says which of a loader's errors are the application's own, such as "not found". They are no
    /// failure of the database, and start no back-off. By default they are those whose name ends
    /// in `NotFound` or `NoRows`.
    pub fn own_errors(
        mut self,
        is_own: impl Fn(&(dyn std::error::Error + Send + Sync + 'static)) -> bool
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.rules.own_errors = Some(Box::new(is_own));
        self
    }

    /// A value from Redis that fails this test is a miss.
    pub fn decodable(mut self, test: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Self {
        self.rules.decodable = Some(Box::new(test));
        self
    }

    /// Puts `v<version>:` before the keys, and makes writes invalidate the versions before and
    /// after too. 0, the default, is the plain key.
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }

    /// While most loads find nothing, a miss first asks this which of its ids have a row. It is
    /// meant to read a database replica, and so needs `settle`.
    pub fn probe<F, Ask, Found, E>(mut self, probe: F) -> Self
    where
        F: Fn(Vec<String>) -> Ask + Send + Sync + 'static,
        Ask: Future<Output = Result<Found, E>> + Send + 'static,
        Found: IntoIterator<Item: Display>,
        E: Into<BoxError>,
    {
        self.rules.probe = Some(Probe::new(probe));
        self
    }

    pub fn build(self) -> Result<Cache> {
        self.check()?;
        let copy_settings = self.has_local_filter.then_some(self.local_filter);
        let Self {
            shared,
            prefix,
            version,
            filter,
            shards,
            source,
            times,
            rules,
            max_staleness,
            ..
        } = self;
        let keys =
            KeySpace::new(&prefix, version, filter.clone(), shards.and_then(NonZeroU16::new));
        let table = Arc::new(Table {
            link: shared.link.clone(),
            keys,
            times,
            followed: Followed::default(),
        });
        shared.register(&table);
        let keep = |(name, source)| Arc::new(Keeper::start(table.clone(), name, source));
        let keeper = filter.zip(source).map(keep);
        let local_filter = copy_settings.map(|it| shared.local_filter(table.clone(), it));
        let counters = Counters::default();
        let reader = Reader { shared, table, rules, counters, local_filter };
        Ok(Cache {
            view: View { reader: Arc::new(reader), is_fresh: false, max_staleness, caller: None },
            keeper,
        })
    }

    fn check(&self) -> Result<()> {
        require(!self.prefix.is_empty(), "prefix must not be empty")?;
        require(self.filter.as_deref() != Some(""), "filter must not be empty")?;
        require(self.shards != Some(0), "shards must be at least 1")?;
        self.times.check()?;
        check_staleness(self.max_staleness, &self.rules)?;
        require(self.rules.backoff <= LONGEST_BACKOFF, "backoff must be at most 5 min")?;
        let settles = self.times.settle.is_some_and(|window| !window.is_zero());
        require(self.rules.probe.is_none() || settles, "probe needs settle: a replica can lag")?;
        require(!self.has_local_filter || self.filter.is_some(), "local_filter needs a filter")?;
        let LocalFilterSettings { most_bytes, sync_interval, .. } = self.local_filter;
        require(most_bytes > 0, "local_filter_max_bytes must be more than zero")?;
        require(SYNC_INTERVALS.contains(&sync_interval), "sync_interval must be 1 ms to 1 min")?;
        let Some(source) = &self.source else { return Ok(()) };
        require(self.filter.is_some(), "filter_source needs a filter")?;
        require_span("every", Some(source.every))?;
        source.size.check()
    }
}
