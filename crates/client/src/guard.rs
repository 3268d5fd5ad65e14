//! The client.

use crate::builder::GuardBuilder;
use crate::error::Result;
use crate::flights::Flights;
use crate::link::{Arguments, Deadline, Link, Target, command};
use crate::local::LocalCache;
use crate::lock::Lock;
use crate::options::CacheBuilder;
use crate::tags::{self, TagOptions};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

/// A client of the guard module. Make one for the process: clones are cheap and share everything.
#[derive(Clone)]
pub struct Guard(Arc<Shared>);

pub(crate) struct Shared {
    pub link: Arc<Link>,
    pub local: Arc<LocalCache>,
    pub flights: Flights,
    /// Until this passes, reads do without GATE.
    pub lacks_gate: Mutex<Deadline>,
    pub outage_slots: Semaphore,
    pub refresh_slots: Arc<Semaphore>,
}

/// A rate limit's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Throttle {
    pub allowed: bool,
    pub remaining: u64,
    pub retry_after: Duration,
}

impl Guard {
    /// Connects to one server with the default settings.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// For one server: `redis://user:password@host:port/db`, or `rediss://` for TLS.
    pub fn builder(url: &str) -> GuardBuilder {
        GuardBuilder::new(Target::Server(url.to_owned()))
    }

    /// For the primary that these Sentinels name. `primary` is a URL with the service's name as
    /// its host, such as `redis://:password@mymaster`.
    pub fn sentinel(
        sentinels: impl IntoIterator<Item = impl Into<String>>,
        primary: &str,
    ) -> GuardBuilder {
        let sentinels = sentinels.into_iter().map(Into::into).collect();
        GuardBuilder::new(Target::Sentinel { sentinels, primary: primary.to_owned() })
    }

    /// For a cluster, from the URLs of some of its nodes.
    pub fn cluster(nodes: impl IntoIterator<Item = impl Into<String>>) -> GuardBuilder {
        GuardBuilder::new(Target::Cluster(nodes.into_iter().map(Into::into).collect()))
    }

    pub(crate) async fn open(settings: &GuardBuilder) -> Result<Self> {
        let local = Arc::new(LocalCache::new(settings));
        Ok(Self(Arc::new(Shared {
            link: Arc::new(Link::open(settings, local.clone()).await?),
            local,
            flights: Flights::default(),
            lacks_gate: Mutex::new(Deadline::after(Duration::ZERO)),
            outage_slots: Semaphore::new(settings.outage_loads.into()),
            refresh_slots: Arc::new(Semaphore::new(settings.background_refreshes.into())),
        })))
    }

    /// Starts describing the cache whose keys have this prefix.
    pub fn cache(&self, prefix: &str) -> CacheBuilder {
        CacheBuilder::new(self.0.clone(), prefix)
    }

    /// Call after the database commits a change: removes whatever was loaded with this tag, in
    /// every cache. On an error, some primary may still hold old values: retry.
    pub async fn invalidate_tag(&self, tag: impl AsRef<[u8]>) -> Result<()> {
        self.invalidate_tag_with(tag, TagOptions::default()).await
    }

    /// The same, softly or with a settle window.
    pub async fn invalidate_tag_with(
        &self,
        tag: impl AsRef<[u8]>,
        options: TagOptions,
    ) -> Result<()> {
        tags::invalidate(&self.0, tag.as_ref(), options).await
    }

    /// Takes a lock, or returns `None` if it is still taken after `wait`. It is renewed while it
    /// is held, so `length` is how long it outlives a holder that dies.
    pub async fn lock(&self, key: &str, length: Duration, wait: Duration) -> Result<Option<Lock>> {
        Lock::acquire(&self.0.link, key, length, wait).await
    }

    /// Counts one call against a limit for any span of `window`.
    pub async fn throttle(&self, key: &str, limit: u64, window: Duration) -> Result<Throttle> {
        self.throttle_cost(key, limit, window, 1).await
    }

    /// The same, for a call that counts as several. A cost of 0 only looks.
    pub async fn throttle_cost(
        &self,
        key: &str,
        limit: u64,
        window: Duration,
        cost: u64,
    ) -> Result<Throttle> {
        let throttle =
            command("GUARD.THROTTLE", key).and(limit).duration(Some(window)).and(("COST", cost));
        let (allowed, remaining, retry_ms): (bool, u64, i64) = self.0.link.call(&throttle).await?;
        let retry_after = u64::try_from(retry_ms).map_or(Duration::MAX, Duration::from_millis);
        Ok(Throttle { allowed, remaining, retry_after })
    }

    /// How many answers the local cache holds.
    pub fn local_entries(&self) -> u64 {
        self.0.local.len()
    }
}
