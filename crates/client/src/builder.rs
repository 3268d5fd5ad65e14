//! The settings of a client.

use crate::error::{Result, require};
use crate::guard::Guard;
use crate::link::Target;
use redis::TlsCertificates;
use std::time::Duration;

/// The settings of a [`Guard`].
#[derive(Clone)]
#[must_use]
pub struct GuardBuilder {
    pub(crate) target: Target,
    pub(crate) tls: Option<TlsCertificates>,
    pub(crate) timeout: Duration,
    pub(crate) local_entries: u64,
    pub(crate) absent_ttl: Duration,
    pub(crate) outage_serving: Duration,
    pub(crate) outage_loads: u16,
    pub(crate) background_refreshes: u16,
    pub(crate) waiting_connections: u16,
}

impl GuardBuilder {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            tls: None,
            timeout: Duration::from_secs(2),
            local_entries: 0,
            absent_ttl: Duration::from_secs(1),
            outage_serving: Duration::from_secs(300),
            outage_loads: 16,
            background_refreshes: 8,
            waiting_connections: 32,
        }
    }

    /// The root and client certificates for `rediss://` URLs. By default, the system's roots.
    pub fn tls(self, certificates: TlsCertificates) -> Self {
        Self { tls: Some(certificates), ..self }
    }

    /// How long Redis may take to connect or answer before it counts as down. 2 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Keeps up to that many answers in this process. None by default.
    pub fn local_cache(self, entries: u64) -> Self {
        Self { local_entries: entries, ..self }
    }

    /// How long the local cache keeps an ABSENT answer, or a tagged one. 1 s.
    pub fn absent_ttl(self, absent_ttl: Duration) -> Self {
        Self { absent_ttl, ..self }
    }

    /// How long the local cache serves an answer that Redis can no longer vouch for. 5 min.
    pub fn outage_serving(self, outage_serving: Duration) -> Self {
        Self { outage_serving, ..self }
    }

    /// How many loaders may run at once while Redis grants no leases. 16.
    pub fn outage_loads(self, outage_loads: u16) -> Self {
        Self { outage_loads, ..self }
    }

    /// How many refreshes of stale values may run at once. 8.
    pub fn background_refreshes(self, background_refreshes: u16) -> Self {
        Self { background_refreshes, ..self }
    }

    /// How many connections may wait on the server. Further waiters poll. 32.
    pub fn waiting_connections(self, waiting_connections: u16) -> Self {
        Self { waiting_connections, ..self }
    }

    /// Fails if Redis cannot be reached, or refuses the credentials or tracking.
    pub async fn connect(self) -> Result<Guard> {
        require(!self.timeout.is_zero(), "timeout must be more than zero")?;
        require(self.outage_loads > 0, "outage_loads must be at least 1")?;
        require(self.background_refreshes > 0, "background_refreshes must be at least 1")?;
        require(self.waiting_connections > 0, "waiting_connections must be at least 1")?;
        // Boxed: inlined, it takes a caller past the compiler's limit on nested futures.
        Box::pin(Guard::open(&self)).await
    }
}
