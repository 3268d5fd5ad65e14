//! The ways of reading an order through Redis that the drill compares.

mod aside;
pub mod bitmap;
pub mod hand_built;
mod key_sets;
mod single_flight;

use crate::events::{self, Event, outage};
use crate::lists;
use crate::orders::Orders;
use anyhow::{Result, bail};
use aside::Aside;
use redis_guard_client::{Bytes, Cache, Guard, TagOptions, Tagged};
use serde::{Deserialize, Serialize};
use single_flight::SingleFlight;
use std::time::Duration;

/// The module's defaults, which the other strategies copy.
pub const TTL: Duration = Duration::from_secs(300);
pub const JITTER: Duration = Duration::from_secs(60);
pub const EARLY: Duration = Duration::from_secs(1);
pub const FILTER: &str = "orders";
pub const FILTER_ERROR_RATE: f64 = 0.000_01;
pub const PREFIX: &str = "order:";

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
    KeySets,
    Tags,
    SoftTags,
}

impl Strategy {
    pub fn title(self) -> &'static str {
        [
            "cache-aside",
            "single flight",
            "hand-built",
            "redis-guard",
            "redis-guard, EARLY",
            "sets of keys",
            "tags",
            "tags, SOFT",
        ][self as usize]
    }

    pub fn uses_module(self) -> bool {
        matches!(self, Self::Guard | Self::GuardEarly | Self::Tags | Self::SoftTags)
    }
}

/// One process's way to its orders.
pub enum Service {
    Plain(Aside),
    SingleFlight(Aside, SingleFlight),
    HandBuilt(Aside, SingleFlight),
    Guard(Cache, Orders),
    KeySets(Aside, SingleFlight),
    /// The options are for the tag that every list has.
    Tags(Guard, Cache, Orders, TagOptions),
}

impl Service {
    pub async fn connect(
        strategy: Strategy,
        event: Event,
        redis_url: &str,
        orders: Orders,
    ) -> Result<Self> {
        if matches!(strategy, Strategy::Tags | Strategy::SoftTags) {
            let (guard, hard) = (Guard::connect(redis_url).await?, TagOptions::default());
            let options =
                if strategy == Strategy::Tags { hard } else { hard.soft(events::lists::SOFT) };
            return Ok(Self::Tags(guard.clone(), guard.cache(PREFIX).build()?, orders, options));
        }
        if strategy.uses_module() {
            return Ok(Self::Guard(guarded_cache(strategy, event, redis_url).await?, orders));
        }
        let aside = Aside::connect(redis_url, orders).await?;
        Ok(match strategy {
            Strategy::SingleFlight => Self::SingleFlight(aside, SingleFlight::default()),
            Strategy::HandBuilt => Self::HandBuilt(aside, SingleFlight::default()),
            Strategy::KeySets => Self::KeySets(aside, SingleFlight::default()),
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
            Self::KeySets(aside, flights) => {
                flights.run(id, || key_sets::read(aside.clone(), id)).await
            }
            Self::Tags(_, cache, orders, _) => {
                let orders = orders.clone();
                let load =
                    async move || anyhow::Ok(Tagged::new(orders.find(id).await?, lists::tags(id)));
                Ok(cache.get_tagged(id, load).await?.value()?)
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
            Self::KeySets(aside, _) => {
                aside.orders.update(id).await?;
                key_sets::invalidate(aside.clone(), &lists::customer_tag(id)).await
            }
            Self::Tags(guard, _, orders, _) => {
                orders.update(id).await?;
                Ok(guard.invalidate_tag(lists::customer_tag(id)).await?)
            }
        }
    }

    pub async fn raise_tax(&self) -> Result<()> {
        match self {
            Self::KeySets(aside, _) => {
                aside.orders.raise_tax().await?;
                key_sets::invalidate(aside.clone(), lists::TAX_TAG).await
            }
            Self::Tags(guard, _, orders, options) => {
                orders.raise_tax().await?;
                Ok(guard.invalidate_tag_with(lists::TAX_TAG, *options).await?)
            }
            _ => bail!("this strategy has no tags"),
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
