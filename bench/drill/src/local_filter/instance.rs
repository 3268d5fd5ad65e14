//! One instance of the service, with its own client, database connections and filter.

use super::SetUp;
use super::timed_filter::TimedFilter;
use crate::events::local_filter::REFRESH_EVERY;
use crate::orders::{Orders, ROWS, bogus_id};
use crate::strategies::{FILTER, PREFIX};
use anyhow::{Result, ensure};
use redis_guard_client::{Bytes, Cache, Guard};
use std::ops::Range;
use std::time::{Duration, Instant};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, sleep_until};

pub struct Instance {
    cache: Cache,
    orders: Orders,
    timed_filter: Option<TimedFilter>,
}

impl Instance {
    /// Returns once its filter is ready, as that of a running service would be.
    pub async fn start(set_up: SetUp, redis_url: &str, postgres_url: &str) -> Result<Self> {
        let orders = Orders::connect(postgres_url, Duration::ZERO, false).await?;
        let cache = Guard::connect(redis_url).await?.cache(PREFIX).filter(FILTER);
        let cache = if set_up == SetUp::Copy { cache.local_filter() } else { cache }.build()?;
        let timed_filter = (set_up == SetUp::Timer).then(TimedFilter::default);
        let instance = Self { cache, orders, timed_filter };
        instance.refresh().await?;
        if set_up == SetUp::Copy {
            instance.await_copy().await?;
        }
        Ok(instance)
    }

    pub async fn read(&self, id: i64) -> Result<Option<Bytes>> {
        if self.timed_filter.as_ref().is_some_and(|filter| !filter.may_contain(id)) {
            return Ok(None);
        }
        let orders = self.orders.clone();
        Ok(self.cache.get(id, async move || orders.find(id).await).await?.value()?)
    }

    pub async fn create(&self, id: i64) -> Result<()> {
        self.orders.insert(id).await?;
        if let Some(filter) = &self.timed_filter {
            filter.add(id);
        }
        Ok(self.cache.created(id).await?)
    }

    /// Returns how many times it scanned the table.
    pub async fn keep_refreshing(&self, during: Range<Instant>) -> Result<u64> {
        let (mut due, mut scans) = (during.start, 0);
        while self.timed_filter.is_some() && due < during.end {
            sleep_until(due.into()).await;
            self.refresh().await?;
            (due, scans) = (due + REFRESH_EVERY, scans + 1);
        }
        Ok(scans)
    }

    async fn refresh(&self) -> Result<()> {
        let Some(filter) = self.timed_filter.clone() else { return Ok(()) };
        let scan = self.orders.scan_ids().await?;
        // On another thread, so that reads go on meanwhile.
        spawn_blocking(move || filter.rebuild(&scan.try_get::<_, Vec<i64>>(0)?)).await?
    }

    async fn await_copy(&self) -> Result<()> {
        // The flood has none of these ids.
        let (deadline, mut number) = (Instant::now() + testkit::PATIENCE, ROWS);
        while self.cache.counts().local_rejections == 0 {
            ensure!(Instant::now() < deadline, "the filter was not copied");
            self.read(bogus_id(number)).await?;
            number += 1;
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}
