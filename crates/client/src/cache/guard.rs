//! The client.

use crate::commands::{Lock, Throttle};
use crate::error::Result;
use crate::loading::Shared;
use std::sync::Arc;
use std::time::Duration;

/// A client of the guard module. Make one for the process: clones are cheap and share everything.
#[derive(Clone)]
pub struct Guard(pub(super) Arc<Shared>);

impl Guard {
    /// Takes a lock, or returns `None` if it is still taken after `wait`. It is renewed while it
    /// is held, so `length` is how long it outlives a holder that dies. One that does not reach the
    /// replicas in time is given back, and the call fails as unavailable.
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
        Throttle::take(&self.0.link, key, limit, window, cost).await
    }

    /// Whether the client has no connection to Redis. One that only refuses writes is no outage.
    pub fn is_in_outage(&self) -> bool {
        self.0.link.is_down()
    }

    /// How many keys and tags have a failed write that is still being retried.
    pub fn pending_writes(&self) -> usize {
        self.0.pending.len()
    }

    /// How many failed writes there has been no room to keep.
    pub fn dropped_writes(&self) -> u64 {
        self.0.pending.dropped()
    }

    /// How many answers the local cache holds.
    pub fn local_entries(&self) -> u64 {
        self.0.local.len()
    }
}
