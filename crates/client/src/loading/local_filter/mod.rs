//! One cache's copy of its filter, which turns unknown ids away with a few shared commands.

mod schedule;
mod shard;

pub(super) use shard::Absence;

use crate::commands::Table;
use guard_filter::copy::Verdict;
use shard::{Shard, Syncing};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// One in so many ids that the copy lacks goes to the server, so that `gate_audit` sees some.
const AUDITED_ONE_IN: u64 = 100;

#[derive(Clone, Copy)]
pub(crate) struct LocalFilterSettings {
    /// Zero for an exact copy.
    pub max_age: Duration,
    pub most_bytes: u64,
    pub sync_interval: Duration,
}

impl Default for LocalFilterSettings {
    fn default() -> Self {
        Self {
            max_age: Duration::ZERO,
            most_bytes: 256 << 20,
            sync_interval: Duration::from_millis(5),
        }
    }
}

pub(crate) struct LocalFilter {
    syncing: Arc<Syncing>,
    /// In shard order.
    shards: Vec<Arc<Shard>>,
    lacked: AtomicU64,
}

impl LocalFilter {
    /// `chunk_turn` has one permit, for all the client's caches.
    pub fn new(
        table: Arc<Table>,
        settings: LocalFilterSettings,
        chunk_turn: Arc<Semaphore>,
    ) -> Self {
        let names = table.keys.filters();
        let most_bytes = settings.most_bytes / names.len().max(1) as u64;
        let syncing =
            Syncing::new(table, LocalFilterSettings { most_bytes, ..settings }, chunk_turn);
        let shards = names.into_iter().map(|name| Shard::new(name, syncing.clone())).collect();
        Self { syncing, shards, lacked: AtomicU64::new(0) }
    }

    pub fn max_age(&self) -> Duration {
        self.syncing.settings.max_age
    }

    fn shard(&self, id: &str) -> &Arc<Shard> {
        &self.shards[usize::from(self.syncing.table.keys.shard(id))]
    }

    /// Whether the read should wait for `absence`. It never waits itself.
    pub fn may_reject(&self, id: &str, begun: Instant) -> bool {
        self.shard(id).judge(id, begun) != Verdict::AskServer
            && !(self.lacked.fetch_add(1, Relaxed) + 1).is_multiple_of(AUDITED_ONE_IN)
    }

    /// As GUARD.BFCHECK would have answered at some time after `begun`. `None` leaves it to the server.
    pub(super) async fn absence(&self, id: &str, begun: Instant) -> Option<Absence> {
        self.shard(id).absence(id, begun).await
    }

    /// For an outage, when no copy is current.
    pub fn lacked(&self, id: &str) -> bool {
        self.shard(id).copy.read().lacked(id.as_bytes())
    }

    /// For a write through any cache of this client.
    pub fn note_write(&self, table: &Table, id: &str) {
        if table.keys.filter == self.syncing.table.keys.filter {
            self.shard(id).copy.write().add(id.as_bytes(), Instant::now());
        }
    }

    pub fn syncs(&self) -> u64 {
        self.syncing.syncs.load(Relaxed)
    }

    pub fn bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.copy.read().bytes()).sum()
    }

    pub fn age(&self) -> Option<Duration> {
        let oldest = self.shards.iter().filter_map(|shard| shard.copy.read().synced_at()).min();
        oldest.map(|sent_at| sent_at.elapsed())
    }
}
