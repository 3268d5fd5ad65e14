//! Puts Redis in the state that a strategy would have left it in before an event.

use crate::events::{Event, flood, hot_key, mass_expiry};
use crate::lists;
use crate::orders::{self, ROWS, all_ids};
use crate::strategies::{self, EARLY, FILTER_ERROR_RATE, JITTER, Strategy, TTL};
use crate::strategies::{bitmap, hand_built, key};
use anyhow::{Result, ensure};
use futures_util::stream;
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;
use redis_guard_client::{FilterSize, Rebuild};
use std::ops::Range;
use std::time::{Duration, Instant};
use tokio_postgres::Client;

const CHUNK: i64 = 10_000;

pub struct Stage<'a> {
    event: Event,
    strategy: Strategy,
    database: &'a Client,
    redis: MultiplexedConnection,
}

impl<'a> Stage<'a> {
    /// Builds the filter, and caches the rows that outlive the event.
    pub async fn set(
        event: Event,
        strategy: Strategy,
        database: &'a Client,
        url: &str,
    ) -> Result<Self> {
        let patient = AsyncConnectionConfig::new().set_response_timeout(Some(testkit::PATIENCE));
        let client = redis::Client::open(url)?;
        let mut redis = client.get_multiplexed_async_connection_with_config(&patient).await?;
        if event == Event::Lists {
            lists::prepare_tables(database).await?;
        } else if strategy.uses_module() {
            let size = FilterSize {
                error_rate: FILTER_ERROR_RATE,
                ..FilterSize::for_capacity(ROWS as u64)
            };
            let scan = async || Ok(stream::iter(all_ids().map(anyhow::Ok)));
            let cache = strategies::guarded_cache(strategy, event, url).await?;
            ensure!(
                cache.rebuild_filter(size, scan).await? == Rebuild::Committed,
                "no filter was built"
            );
        } else if strategy == Strategy::HandBuilt {
            bitmap::build(&mut redis, all_ids()).await?;
        }
        let mut stage = Self { event, strategy, database, redis };
        let cached_rows = match event {
            Event::Flood => flood::CACHED_ROWS,
            Event::Outage => ROWS,
            _ => 0,
        };
        for first in (0..cached_rows).step_by(CHUNK as usize) {
            stage.cache(first..first + CHUNK, Instant::now() + TTL, true).await?;
        }
        Ok(stage)
    }

    /// Caches the rows that expire during the event, as if most of their five minutes had passed.
    pub async fn time_expiries(&mut self, start: Instant) -> Result<()> {
        let at = |ms| start + Duration::from_millis(ms);
        if self.event == Event::HotKey {
            for (row, expiry) in (0..).zip(hot_key::EXPIRIES) {
                self.cache(row..row + 1, at(expiry), false).await?;
            }
        } else if self.event == Event::MassExpiry {
            self.cache(0..mass_expiry::BATCH_ROWS, at(mass_expiry::AT), true).await?;
        }
        Ok(())
    }

    async fn cache(&mut self, rows: Range<i64>, until: Instant, may_jitter: bool) -> Result<()> {
        let rows = orders::fetch(self.database, rows).await?;
        let ttl = until.saturating_duration_since(Instant::now());
        let ms = |time: Duration| format!("{}ms", time.as_millis());
        let mut fills = redis::pipe();
        for (id, value) in rows {
            if self.strategy.uses_module() {
                let jitter = if may_jitter { JITTER } else { Duration::ZERO };
                fills.cmd("GUARD.SETJITTER").arg((key(id), value, ms(ttl), ms(jitter)));
                fills.arg((self.strategy == Strategy::GuardEarly).then(|| ("EARLY", ms(EARLY))));
            } else {
                let has_jitter = may_jitter && self.strategy == Strategy::HandBuilt;
                let ttl = if has_jitter { ttl + hand_built::jitter() } else { ttl };
                fills.pset_ex(key(id), value, ttl.as_millis().try_into()?);
            }
        }
        Ok(fills.exec_async(&mut self.redis).await?)
    }

    /// How many of the table's ids the guard's filter does not know.
    pub async fn ids_missing_from_filter(&mut self) -> Result<usize> {
        let mut missing = 0;
        for ids in all_ids().collect::<Vec<_>>().chunks(CHUNK as usize) {
            let mut check = redis::cmd("GUARD.BFMEXISTS");
            let known: Vec<bool> =
                check.arg(strategies::FILTER).arg(ids).query_async(&mut self.redis).await?;
            missing += known.iter().filter(|is_known| !**is_known).count();
        }
        Ok(missing)
    }
}
