//! One cache's writes, with the fallbacks for moving slots and full servers.

use super::lease::Lease;
use super::row::Row;
use super::table::{LONGEST_MARKER, Table};
use crate::connection::{Arguments, command, milliseconds};
use crate::error::Result;
use futures_util::future::join_all;
use redis::Cmd;
use std::time::Duration;

/// What the database did to a row.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Written { soft: Option<Duration> },
    Deleted,
}

impl Change {
    pub const HARD: Self = Self::Written { soft: None };
}

impl Table {
    /// Stores a value or a null marker, unless the row says not to. False if the token no longer
    /// holds.
    pub async fn fill(&self, lease: Lease, row: &Row) -> Result<bool> {
        if !row.is_stored {
            return lease.release().await;
        }
        let times = &self.times;
        let fill = match &row.value {
            None => command("GUARD.SETNULL", &lease.key)
                .duration(row.ttl.map(|ttl| ttl.min(LONGEST_MARKER)).or(times.null_ttl)),
            Some(value) => command("GUARD.SETJITTER", &lease.key)
                .and(&**value)
                .duration(row.ttl.or(times.ttl))
                .duration(times.jitter)
                .option("STALE", self.stale())
                .timed("EARLY", times.early),
        };
        let mut fill = fill.and("TOKEN").and(&*lease.token);
        if !row.tags.is_empty() {
            fill = fill.and(("TAGS", row.tags.len(), &row.tags));
        }
        let stored: Option<()> = self.link.call(&fill).await?;
        lease.forget();
        Ok(stored.is_some())
    }

    fn stale(&self) -> Option<String> {
        let forever = self.times.is_stale_forever.then(|| "FOREVER".to_owned());
        forever.or_else(|| self.times.stale.map(milliseconds))
    }

    /// Tells the row's key, the filter and the neighbouring versions. Each is tried, whichever
    /// fails.
    pub async fn announce(&self, id: &str, change: Change) -> Result<()> {
        let soft = if let Change::Written { soft } = change { soft } else { None };
        let others: Vec<Cmd> = self
            .keys
            .neighbour_keys(id)
            .map(|key| self.invalidation(&key, soft).and("CACHED"))
            .collect();
        let own = async {
            match change {
                Change::Written { soft } => self.invalidate(id, soft).await,
                Change::Deleted => self.mark_deleted(id).await,
            }
        };
        let others = join_all(others.iter().map(|other| self.link.call::<()>(other)));
        let (own, others) = tokio::join!(own, others);
        worst(others.into_iter().map(|it| self.of_neighbour(it)).chain([own]))
    }

    /// A user who may not touch version 1's keys runs no such version.
    pub(super) fn of_neighbour(&self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if !self.keys.has_version && error.code() == Some("NOPERM") => Ok(()),
            result => result,
        }
    }

    /// Removes what the key holds, for a row that has not changed.
    pub async fn remove(&self, key: &str) -> Result<()> {
        self.link.call(&command("GUARD.INVALIDATE", key)).await
    }

    fn invalidation(&self, key: &str, soft: Option<Duration>) -> Cmd {
        command("GUARD.INVALIDATE", key).timed("SOFT", soft).timed("SETTLE", self.times.settle)
    }

    async fn invalidate(&self, id: &str, soft: Option<Duration>) -> Result<()> {
        let (link, key) = (&self.link, self.keys.key(id));
        let invalidate = self.invalidation(&key, soft);
        let Some(filter) = self.keys.filter_for(id) else {
            return link.call(&invalidate).await;
        };
        if link.can_share_command(&key, &filter) {
            match link.call(&invalidate.clone().and(("FILTER", &filter, id))).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                done => return done,
            }
        }
        // The old value must go even if the filter's node is down.
        let add = command("GUARD.BFADD", &filter).and(id);
        let (added, invalidated) = tokio::join!(link.call::<()>(&add), link.call(&invalidate));
        worst([added, invalidated])
    }

    async fn mark_deleted(&self, id: &str) -> Result<()> {
        let key = self.keys.key(id);
        match self.link.call(&command("GUARD.SETNULL", &key).and("DELETED")).await {
            // A full server has no room for a marker, but the old value must still go.
            Err(error) if error.code() == Some("OOM") => self.remove(&key).await,
            done => done,
        }
    }
}

/// An outage comes before any other failure, since it is what gets a write retried.
fn worst(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let failures = results.into_iter().filter_map(Result::err);
    failures.min_by_key(|failure| !failure.is_unavailable()).map_or(Ok(()), Err)
}
