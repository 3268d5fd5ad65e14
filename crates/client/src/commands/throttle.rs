//! Rate limits.

use crate::connection::{Arguments, Link, command};
use crate::error::{Result, require_at_most_100_years};
use std::time::Duration;

/// A rate limit's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Throttle {
    pub allowed: bool,
    pub remaining: u64,
    pub retry_after: Duration,
}

impl Throttle {
    pub(crate) async fn take(
        link: &Link,
        key: &str,
        limit: u64,
        window: Duration,
        cost: u64,
    ) -> Result<Self> {
        require_at_most_100_years("window", Some(window))?;
        let throttle =
            command("GUARD.THROTTLE", key).and(limit).duration(Some(window)).and(("COST", cost));
        let (allowed, remaining, retry_ms): (bool, u64, i64) = link.call(&throttle).await?;
        let retry_after = u64::try_from(retry_ms).map_or(Duration::MAX, Duration::from_millis);
        Ok(Self { allowed, remaining, retry_after })
    }
}
