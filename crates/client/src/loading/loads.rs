//! Calls a read's loader: under leases, in the background, or under the outage cap.

use super::loader::Loader;
use super::nesting;
use super::reader::Reader;
use crate::commands::{Lease, Row, random_token};
use crate::error::{Error, Result};
use bytes::Bytes;
use futures_util::future::join_all;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::timeout;

pub(super) struct Loaded {
    pub row: Option<Bytes>,
    /// The lease no longer held: the row changed during the load.
    pub is_outdated: bool,
}

pub(super) struct Failure {
    pub error: Error,
    pub is_outdated: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_outdated: false }
    }
}

/// How a load with no lease gets its turn at the database. A batch takes the last that any id needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    /// A loader's read of its own keys is part of a load that is allowed.
    #[default]
    Held,
    /// For ids that the local filter lacked: only a turn that nobody else wants.
    Spare,
    Awaited,
}

/// In the order of the ids.
pub(super) type Loads = Result<Vec<Loaded>, Failure>;

impl Reader {
    pub(super) async fn load_and_fill(
        &self,
        loader: &Loader,
        leases: Vec<(String, Lease)>,
    ) -> Loads {
        let (ids, leases): (Vec<_>, Vec<_>) = leases.into_iter().unzip();
        match self.call(loader, ids).await {
            Ok(rows) => self.store_all(leases.into_iter().zip(rows).collect()).await,
            Err(error) => Err(self.give_back(leases, error).await),
        }
    }

    pub(super) async fn store_all(&self, rows: Vec<(Lease, Row)>) -> Loads {
        let fills = rows.into_iter().map(|(lease, row)| self.store(lease, row));
        Ok(join_all(fills).await.into_iter().collect::<Result<_>>()?)
    }

    /// One row for each id.
    async fn call(&self, loader: &Loader, ids: Vec<String>) -> Result<Vec<Row>> {
        self.counters.loads.fetch_add(1, Relaxed);
        // A cancelled load took its time too.
        let _timer =
            scopeguard::guard(Instant::now(), |start| self.counters.add_load_time(start.elapsed()));
        let keys = ids.iter().map(|id| self.table.keys.key(id)).collect();
        let found = nesting::holding_keys(keys, async { (loader.call)(ids.clone()).await }).await;
        if found.as_ref().is_err_and(|error| !self.rules.is_own(error)) {
            self.counters.failed_loads.fetch_add(1, Relaxed);
        }
        let mut found = found?;
        let rows: Vec<Row> =
            ids.iter().map(|id| found.remove(id).unwrap_or(Row::untagged(None))).collect();
        if let Some(probe) = &self.rules.probe {
            rows.iter().for_each(|row| probe.record(row.value.is_some()));
        }
        Ok(rows)
    }

    /// Leases that cannot be given back lapse by themselves.
    async fn give_back(&self, leases: Vec<Lease>, error: Error) -> Failure {
        if self.rules.is_own(&error) {
            // It is a fact about the row, such as "not found", and so can be out of date.
            let releases = join_all(leases.into_iter().map(Lease::release)).await;
            let is_outdated = releases.iter().any(|was_held| matches!(was_held, Ok(false)));
            return Failure { error, is_outdated };
        }
        let batch = (leases.len() > 1).then(random_token);
        let backoff = self.rules.backoff;
        join_all(leases.into_iter().map(|lease| lease.fail(backoff, batch.as_deref()))).await;
        error.into()
    }

    async fn store(&self, lease: Lease, row: Row) -> Result<Loaded> {
        match self.table.fill(lease, &row).await {
            Ok(was_held) => Ok(Loaded { row: row.value, is_outdated: !was_held }),
            // A server that is down or full costs the caching, not the row.
            Err(error) if error.is_unavailable() || error.code() == Some("OOM") => {
                log::warn!("a loaded row was not cached: {error}");
                Ok(Loaded { row: row.value, is_outdated: false })
            }
            Err(error) => Err(error),
        }
    }

    /// For each id, whether the probe says that it has no row. All false if it was not asked.
    pub(super) async fn probe(&self, loader: &Loader, ids: Vec<String>) -> Vec<bool> {
        if let Some(probe) = &self.rules.probe
            && !loader.is_tagging
            && probe.is_needed()
        {
            self.counters.probes.fetch_add(1, Relaxed);
            match (probe.call)(ids.clone()).await {
                Ok(found) => {
                    let missing: Vec<bool> = ids.iter().map(|id| !found.contains(id)).collect();
                    // The others are recorded by their load.
                    missing.iter().filter(|it| **it).for_each(|_| probe.record(false));
                    return missing;
                }
                Err(error) => log::warn!("the probe of {} failed: {error}", self.table.keys.prefix),
            }
        }
        vec![false; ids.len()]
    }

    /// `None` if it failed.
    pub(super) async fn refresh(
        &self,
        loader: &Loader,
        leases: Vec<(String, Lease)>,
    ) -> Option<Vec<Loaded>> {
        let loads = self.load_and_fill(loader, leases).await;
        loads.inspect_err(|failure| log::warn!("a refresh failed: {}", failure.error)).ok()
    }

    /// A load that hangs gives its permit back at the time limit.
    async fn holding<T>(&self, permit: impl Send, load: impl Future<Output = T>) -> T {
        let mut load = pin!(load);
        let early = timeout(self.table.times.load_limit(), &mut load).await;
        drop(permit);
        match early {
            Ok(outcome) => outcome,
            Err(_) => load.await,
        }
    }

    /// With the pool full, the leases go back for a later reader to take.
    pub(super) fn refresh_in_background(
        self: &Arc<Self>,
        loader: &Loader,
        leases: Vec<(String, Lease)>,
    ) {
        let Ok(slot) = self.shared.refresh_slots.clone().try_acquire_owned() else { return };
        let (reader, loader) = (self.clone(), loader.clone());
        self.shared.link.spawn(async move {
            reader.holding(slot, reader.refresh(&loader, leases)).await;
        });
    }

    /// With no lease to be had, only this client's cap protects the database. Each id says whether
    /// its row may be kept for the outage. `None` if no turn came in time.
    pub(super) async fn load_unguarded(
        &self,
        loader: &Loader,
        ids: Vec<(String, bool)>,
        turn: Turn,
        patience: Duration,
    ) -> Option<Loads> {
        let shared = &self.shared;
        let keys: Vec<String> = ids.iter().map(|(id, _)| self.table.keys.key(id)).collect();
        let permit = match turn {
            _ if nesting::holds_outage_turn() => None,
            Turn::Held => None,
            // The semaphore is fair, so this fails while anyone waits.
            Turn::Spare => Some(shared.outage_turns.try_acquire().ok()?),
            Turn::Awaited => {
                Some(timeout(patience, shared.outage_turns.acquire()).await.ok()?.ok()?)
            }
        };
        let (ids, may_keep): (Vec<_>, Vec<_>) = ids.into_iter().unzip();
        let tickets = keys.iter().zip(may_keep).map(|(key, may_keep)| {
            let ticket = may_keep.then(|| shared.local.begin(key)).flatten();
            ticket.filter(|_| !shared.pending.covers(&self.table, key))
        });
        let tickets: Vec<_> = tickets.collect();
        let shuns_tagged = shared.pending.has_tags();
        let rows = match self
            .holding(permit, nesting::holding_outage_turn(self.call(loader, ids)))
            .await
        {
            Ok(rows) => rows,
            Err(error) => return Some(Err(error.into())),
        };
        let loaded = rows.into_iter().zip(tickets).map(|(row, ticket)| {
            let is_tagged = !row.tags.is_empty();
            if let Some(ticket) = ticket.filter(|_| row.is_stored && !(is_tagged && shuns_tagged)) {
                ticket.keep_for_outage(row.value.clone(), is_tagged);
            }
            Loaded { row: row.value, is_outdated: false }
        });
        Some(Ok(loaded.collect()))
    }
}
