//! The settings of a client.

use super::guard::Guard;
use crate::connection::{Link, Settings, Target};
use crate::error::{Result, require};
use crate::loading::{ConfirmSettings, LocalCache, Pending, Shared};
use redis::TlsCertificates;
use std::sync::Arc;
use std::time::Duration;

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
}

/// The settings of a [`Guard`].
#[derive(Clone)]
#[must_use]
pub struct GuardBuilder {
    link: Settings,
    local_entries: u64,
    absent_ttl: Duration,
    outage_serving: Duration,
    outage_loads: u16,
    background_refreshes: u16,
    pending_writes: usize,
    confirm: ConfirmSettings,
}

impl GuardBuilder {
    fn new(target: Target) -> Self {
        Self {
            link: Settings {
                target,
                tls: None,
                timeout: Duration::from_secs(2),
                replica_wait: Duration::from_secs(1),
                is_tracking: false,
                waiting_connections: 32,
                start_in_outage: false,
            },
            local_entries: 0,
            absent_ttl: Duration::from_secs(1),
            outage_serving: Duration::from_secs(300),
            outage_loads: 16,
            background_refreshes: 8,
            pending_writes: 10_000,
            confirm: ConfirmSettings {
                permits: 10_000,
                wait: Duration::from_secs(1),
                interval: Duration::from_millis(1),
            },
        }
    }

    /// The root and client certificates for `rediss://` URLs. By default, the system's roots.
    pub fn tls(self, certificates: TlsCertificates) -> Self {
        Self { link: Settings { tls: Some(certificates), ..self.link }, ..self }
    }

    /// How long Redis may take to connect or answer before it counts as down. 2 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { link: Settings { timeout, ..self.link }, ..self }
    }

    /// Keeps up to that many answers in this process. None by default.
    pub fn local_cache(self, entries: u64) -> Self {
        Self {
            local_entries: entries,
            link: Settings { is_tracking: entries > 0, ..self.link },
            ..self
        }
    }

    /// How long the local cache keeps an ABSENT answer, or a tagged one. 1 s.
    pub fn absent_ttl(self, absent_ttl: Duration) -> Self {
        Self { absent_ttl, ..self }
    }

    /// How long the local cache serves an answer that Redis can no longer confirm. 5 min.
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
        Self { link: Settings { waiting_connections, ..self.link }, ..self }
    }

    /// How long a lock or its renewal may take to reach the replicas that could be promoted. With
    /// zero it counts at once, and a failover can grant it twice. 1 s.
    pub fn replica_wait(self, replica_wait: Duration) -> Self {
        Self { link: Settings { replica_wait, ..self.link }, ..self }
    }

    /// Lets `connect` succeed while Redis is unavailable. The client then keeps trying. Off.
    pub fn start_in_outage(self, start_in_outage: bool) -> Self {
        Self { link: Settings { start_in_outage, ..self.link }, ..self }
    }

    /// How many keys and tags with a failed write are kept for retrying. Past that, a whole cache
    /// is bypassed and later cleared. 10,000.
    pub fn pending_writes(self, pending_writes: usize) -> Self {
        Self { pending_writes, ..self }
    }

    /// How many reads may wait for a barrier at once. Past that, a read loads. With zero, "no such
    /// row" is never confirmed. 10,000.
    pub fn confirmations(self, permits: u16) -> Self {
        Self { confirm: ConfirmSettings { permits, ..self.confirm }, ..self }
    }

    /// How long a barrier may take, up to a minute. Its reads then load. 1 s.
    pub fn confirm_wait(self, wait: Duration) -> Self {
        Self { confirm: ConfirmSettings { wait, ..self.confirm }, ..self }
    }

    /// The least time between two barriers of one cache. 1 ms.
    pub fn confirm_interval(self, interval: Duration) -> Self {
        Self { confirm: ConfirmSettings { interval, ..self.confirm }, ..self }
    }

    /// Fails if Redis refuses the credentials or tracking, has too old a module, or, without
    /// `start_in_outage`, cannot be reached.
    pub async fn connect(self) -> Result<Guard> {
        require(!self.link.timeout.is_zero(), "timeout must be more than zero")?;
        require(self.outage_loads > 0, "outage_loads must be at least 1")?;
        require(self.background_refreshes > 0, "background_refreshes must be at least 1")?;
        require(self.link.waiting_connections > 0, "waiting_connections must be at least 1")?;
        require(!self.confirm.wait.is_zero(), "confirm_wait must be more than zero")?;
        require(!self.confirm.interval.is_zero(), "confirm_interval must be more than zero")?;
        let local =
            Arc::new(LocalCache::new(self.local_entries, self.absent_ttl, self.outage_serving));
        // Boxed: inlined, it takes a caller past the compiler's limit on nested futures.
        let link = Box::pin(Link::open(&self.link, local.clone())).await?;
        let pending = Pending::new(self.pending_writes);
        let shared = Shared::new(
            link,
            local,
            pending,
            self.outage_loads,
            self.background_refreshes,
            self.confirm,
        );
        Ok(Guard(Arc::new(shared)))
    }
}
