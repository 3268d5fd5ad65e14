//! Calls a read's loader: under leases, in the background, or under the outage cap.

use crate::cache::Cache;
use crate::error::Result;
use crate::lease::{Lease, random_token};
use crate::tags::Tagged;
use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const DEFAULT_LEASE: Duration = Duration::from_secs(3);

pub(crate) type Row = Tagged<Bytes>;
/// Ids that are left out have no row.
pub(crate) type Rows = HashMap<String, Row>;
pub(crate) type Loader = Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Rows>> + Send + Sync>;

pub(crate) struct Loaded {
    pub row: Option<Bytes>,
    /// The fill was refused: the row changed during the load.
    pub is_outdated: bool,
}

fn take(rows: &mut Rows, id: &str) -> Row {
    rows.remove(id).unwrap_or(Tagged::untagged(None))
}

impl Cache {
    /// The results are in the order of the leases.
    pub(crate) async fn load_and_fill(
        &self,
        loader: &Loader,
        leases: Vec<(String, Lease)>,
    ) -> Result<Vec<Loaded>> {
        let mut rows = match loader(leases.iter().map(|(id, _)| id.clone()).collect()).await {
            Ok(rows) => rows,
            Err(error) => {
                let (backoff, batch) =
                    (self.options.backoff, (leases.len() > 1).then(random_token));
                // Leases that cannot be given back lapse by themselves.
                join_all(
                    leases.into_iter().map(|(_, lease)| lease.fail(backoff, batch.as_deref())),
                )
                .await;
                return Err(error);
            }
        };
        let fills = leases.into_iter().map(|(id, lease)| self.store(lease, take(&mut rows, &id)));
        join_all(fills).await.into_iter().collect()
    }

    async fn store(&self, lease: Lease, row: Row) -> Result<Loaded> {
        match self.fill(lease, &row).await {
            Ok(is_stored) => Ok(Loaded { row: row.value, is_outdated: !is_stored }),
            // A server that is down or full costs the caching, not the row.
            Err(error) if error.is_unavailable() || error.code() == Some("OOM") => {
                log::warn!("a loaded row was not cached: {error}");
                Ok(Loaded { row: row.value, is_outdated: false })
            }
            Err(error) => Err(error),
        }
    }

    /// With the pool full, the leases go back for a later reader to take.
    pub(crate) fn refresh_in_background(&self, loader: &Loader, mut leases: Vec<(String, Lease)>) {
        let Ok(slot) = self.guard.refresh_slots.clone().try_acquire_owned() else { return };
        for (_, lease) in &mut leases {
            // A reply with a value does not give the lease's length.
            lease.set_and_keep_alive(self.options.lease.unwrap_or(DEFAULT_LEASE));
        }
        let (cache, loader) = (self.clone(), loader.clone());
        self.link().spawn(async move {
            if let Err(error) = cache.load_and_fill(&loader, leases).await {
                log::warn!("a background refresh failed: {error}");
            }
            drop(slot);
        });
    }

    /// With no lease to be had, only this client's cap protects the database. `None` if no slot
    /// came free in time.
    pub(crate) async fn load_unguarded(
        &self,
        loader: &Loader,
        ids: Vec<String>,
        patience: Duration,
    ) -> Result<Option<Vec<Loaded>>> {
        let Ok(_slot) = timeout(patience, self.guard.outage_slots.acquire()).await else {
            return Ok(None);
        };
        let keys: Vec<String> = ids.iter().map(|id| self.options.keys.key(id)).collect();
        let tickets: Vec<_> = keys.iter().map(|key| self.guard.local.begin(key)).collect();
        let mut rows = loader(ids.clone()).await?;
        let loaded = ids.iter().zip(tickets).map(|(id, ticket)| {
            let row = take(&mut rows, id);
            if let Some(ticket) = ticket {
                ticket.keep_for_outage(row.value.clone(), !row.tags.is_empty());
            }
            Loaded { row: row.value, is_outdated: false }
        });
        Ok(Some(loaded.collect()))
    }
}
