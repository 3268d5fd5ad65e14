//! The ways of reading an order through Redis that the drill compares.

mod aside;
pub mod bitmap;
pub mod hand_built;
mod single_flight;

use crate::events::{Event, outage};
use crate::orders::Orders;
use anyhow::Result;
use aside::Aside;
use redis_guard_client::{Bytes, Cache, Guard};
use serde::{Deserialize, Serialize};
use single_flight::SingleFlight;
use std::time::Duration;

/// The module's defaults, which the other strategies copy.
pub const TTL: Duration = Duration::from_secs(300);
pub const JITTER: Duration = Duration::from_secs(60);
pub const EARLY: Duration = Duration::from_secs(1);
pub const FILTER: &str = "orders";
pub const FILTER_ERROR_RATE: f64 = 0.000_01;
const PREFIX: &str = "order:";

pub fn key(id: i64) -> String {
    format!("{PREFIX}{id}")
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Strategy {
    Plain,
    SingleFlight,
    HandBuilt,
    Guard,
    GuardEarly,
}

impl Strategy {
    pub fn title(self) -> &'static str {
        ["cache-aside", "single flight", "hand-built", "redis-guard", "redis-guard, EARLY"]
            [self as usize]
    }

    pub fn uses_module(self) -> bool {
        matches!(self, Self::Guard | Self::GuardEarly)
    }
}

/// One process's way to its orders.
pub enum Service {
    Plain(Aside),
    SingleFlight(Aside, SingleFlight),
    HandBuilt(Aside, SingleFlight),
    Guard(Cache, Orders),
}

impl Service {
    pub async fn connect(
        strategy: Strategy,
        event: Event,
        redis_url: &str,
        postgres_url: &str,
    ) -> Result<Self> {
        let orders = Orders::connect(postgres_url, event.query_delay()).await?;
        if strategy.uses_module() {
            return Ok(Self::Guard(guarded_cache(strategy, event, redis_url).await?, orders));
        }
        let aside = Aside::connect(redis_url, orders).await?;
        Ok(match strategy {
            Strategy::SingleFlight => Self::SingleFlight(aside, SingleFlight::default()),
            Strategy::HandBuilt => Self::HandBuilt(aside, SingleFlight::default()),
            _ => Self::Plain(aside),
        })
    }

    pub async fn read(&self, id: i64) -> Result<Option<Bytes>> {
        match self {
            Self::Plain(aside) => aside.clone().read(id).await,
            Self::SingleFlight(aside, flights) => flights.run(id, || aside.clone().read(id)).await,
            Self::HandBuilt(aside, flights) => {
                flights.run(id, || hand_built::read(aside.clone(), id)).await
            }
            Self::Guard(cache, orders) => {
                let orders = orders.clone();
                Ok(cache.get(id, async move || orders.find(id).await).await?.value()?)
            }
        }
    }

    pub async fn update(&self, id: i64) -> Result<()> {
        match self {
            Self::Plain(aside) | Self::SingleFlight(aside, _) | Self::HandBuilt(aside, _) => {
                aside.clone().update(id).await
            }
            Self::Guard(cache, orders) => {
                orders.update(id).await?;
                Ok(cache.invalidate(id).await?)
            }
        }
    }
}

/// The local cache is on only for the outage, so that elsewhere every read goes to Redis, as the
/// other strategies' do.
pub async fn guarded_cache(strategy: Strategy, event: Event, url: &str) -> Result<Cache> {
    let local_entries = if event == Event::Outage { outage::LOCAL_ENTRIES } else { 0 };
    let guard = Guard::builder(url).local_cache(local_entries).connect().await?;
    let cache = guard.cache(PREFIX).filter(FILTER);
    Ok(if strategy == Strategy::GuardEarly { cache.early(EARLY) } else { cache }.build()?)
}
