//! One cache as the server sees it: its names and its times.

use super::followed::Followed;
use super::keys::KeySpace;
use crate::connection::Link;
use crate::error::{Result, require, require_at_most_100_years, require_span};
use std::sync::Arc;
use std::time::Duration;

pub(super) const LONGEST_MARKER: Duration = Duration::from_secs(300);
/// As in the default policy.
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);

pub(crate) struct Table {
    pub link: Arc<Link>,
    pub keys: KeySpace,
    pub times: Times,
    pub followed: Followed,
}

/// A time that is not set comes from the server's policy.
#[derive(Default)]
pub(crate) struct Times {
    pub ttl: Option<Duration>,
    pub jitter: Option<Duration>,
    pub stale: Option<Duration>,
    pub is_stale_forever: bool,
    pub early: Option<Duration>,
    pub null_ttl: Option<Duration>,
    pub lease: Option<Duration>,
    pub load_timeout: Option<Duration>,
    pub settle: Option<Duration>,
}

impl Times {
    /// After this long a load holds up nobody in this process.
    pub fn load_limit(&self) -> Duration {
        self.load_timeout.unwrap_or(LOAD_TIMEOUT)
    }

    /// Refuses now what the server would refuse at every fill.
    pub fn check(&self) -> Result<()> {
        let is_within =
            |time: Option<Duration>, most| time.is_none_or(|t| !t.is_zero() && t <= most);
        require_span("ttl", self.ttl)?;
        require_span("load_timeout", self.load_timeout)?;
        require(self.jitter.is_none() || self.ttl.is_some(), "jitter needs a ttl")?;
        require_at_most_100_years("jitter", self.jitter)?;
        require_at_most_100_years("stale", self.stale)?;
        require_at_most_100_years("early", self.early)?;
        require_at_most_100_years("settle", self.settle)?;
        require(is_within(self.null_ttl, LONGEST_MARKER), "null_ttl must be 1 ms to 5 min")?;
        require(is_within(self.lease, LONGEST_LEASE), "lease must be 1 ms to 1 h")
    }
}
