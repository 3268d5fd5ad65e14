//! One cache's names and times.

use crate::cache::Cache;
use crate::error::{Result, require};
use crate::guard::Shared;
use crate::keys::KeySpace;
use crate::link::milliseconds;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

const FIVE_MINUTES: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Options {
    pub keys: KeySpace,
    pub ttl: Option<Duration>,
    pub jitter: Option<Duration>,
    /// As the server takes it: a duration, or FOREVER.
    pub stale: Option<String>,
    pub early: Option<Duration>,
    pub null_ttl: Option<Duration>,
    pub lease: Option<Duration>,
    pub settle: Option<Duration>,
    pub max_wait: Duration,
    pub backoff: Duration,
}

/// The settings of a [`Cache`]. A time that is not set comes from the server's policy.
#[must_use]
pub struct CacheBuilder {
    guard: Arc<Shared>,
    options: Options,
    shards: Option<u16>,
}

impl CacheBuilder {
    pub(crate) fn new(guard: Arc<Shared>, prefix: &str) -> Self {
        let options = Options {
            keys: KeySpace { prefix: prefix.to_owned(), filter: None, shards: None },
            ttl: None,
            jitter: None,
            stale: None,
            early: None,
            null_ttl: None,
            lease: None,
            settle: None,
            max_wait: Duration::from_secs(5),
            backoff: Duration::from_secs(1),
        };
        Self { guard, options, shards: None }
    }

    /// Turns away the ids that this filter does not know.
    pub fn filter(mut self, name: &str) -> Self {
        self.options.keys.filter = Some(name.to_owned());
        self
    }

    /// Spreads the keys and the filter over that many hash tags, for a cluster.
    pub fn shards(mut self, count: u16) -> Self {
        self.shards = Some(count);
        self
    }

    /// How long a value is fresh.
    pub fn ttl(mut self, fresh: Duration) -> Self {
        self.options.ttl = Some(fresh);
        self
    }

    /// The most that is added to `ttl` at random.
    pub fn jitter(mut self, spread: Duration) -> Self {
        self.options.jitter = Some(spread);
        self
    }

    /// How much longer a value is served while it is refreshed in the background.
    pub fn stale(mut self, window: Duration) -> Self {
        self.options.stale = Some(milliseconds(window));
        self
    }

    pub fn stale_forever(mut self) -> Self {
        self.options.stale = Some("FOREVER".to_owned());
        self
    }

    /// Refreshes a value that is read this close to the end of its freshness.
    pub fn early(mut self, window: Duration) -> Self {
        self.options.early = Some(window);
        self
    }

    /// How long "no such row" is cached.
    pub fn null_ttl(mut self, time: Duration) -> Self {
        self.options.null_ttl = Some(time);
        self
    }

    /// How long a dead loader holds up the others. A live one renews its lease.
    pub fn lease(mut self, length: Duration) -> Self {
        self.options.lease = Some(length);
        self
    }

    /// For loaders on a lagging replica: what is filled this soon after a change expires then.
    pub fn settle(mut self, window: Duration) -> Self {
        self.options.settle = Some(window);
        self
    }

    /// How long a read waits for another caller's load before it is refused as busy. 5 s.
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.options.max_wait = time;
        self
    }

    /// How long nobody loads a key after its loader failed. 1 s; zero lets the next reader try.
    pub fn backoff(mut self, time: Duration) -> Self {
        self.options.backoff = time;
        self
    }

    pub fn build(self) -> Result<Cache> {
        let Self { guard, mut options, shards } = self;
        let is_within =
            |time: Option<Duration>, most| time.is_none_or(|t| !t.is_zero() && t <= most);
        require(!options.keys.prefix.is_empty(), "prefix must not be empty")?;
        require(options.keys.filter.as_deref() != Some(""), "filter must not be empty")?;
        require(shards != Some(0), "shards must be at least 1")?;
        require(is_within(options.ttl, Duration::MAX), "ttl must be more than zero")?;
        require(options.jitter.is_none() || options.ttl.is_some(), "jitter needs a ttl")?;
        require(is_within(options.null_ttl, FIVE_MINUTES), "null_ttl must be 1 ms to 5 min")?;
        require(is_within(options.lease, HOUR), "lease must be 1 ms to 1 h")?;
        require(options.backoff <= FIVE_MINUTES, "backoff must be at most 5 min")?;
        options.keys.shards = shards.and_then(NonZeroU16::new);
        Ok(Cache { guard, options: Arc::new(options), is_fresh: false, caller: None })
    }
}
