//! One cache's writes, with the fallbacks for moving slots and full servers.

use crate::cache::Cache;
use crate::error::Result;
use crate::lease::Lease;
use crate::link::{Arguments, command};
use crate::loads::Row;
use std::time::Duration;

impl Cache {
    /// Stores a value, or a null marker. False if the token no longer holds.
    pub(crate) async fn fill(&self, lease: Lease, row: &Row) -> Result<bool> {
        let options = &self.options;
        let fill = match &row.value {
            None => command("GUARD.SETNULL", &lease.key).duration(options.null_ttl),
            Some(value) => command("GUARD.SETJITTER", &lease.key)
                .and(&**value)
                .duration(options.ttl)
                .duration(options.jitter)
                .option("STALE", options.stale.as_deref())
                .timed("EARLY", options.early),
        };
        let mut fill = fill.and("TOKEN").and(&*lease.token);
        if !row.tags.is_empty() {
            fill = fill.and(("TAGS", row.tags.len(), &row.tags));
        }
        let stored: Option<()> = self.link().call(&fill).await?;
        lease.forget();
        Ok(stored.is_some())
    }

    pub(crate) async fn send_invalidate(&self, id: &str, soft: Option<Duration>) -> Result<()> {
        let (link, key) = (self.link(), self.options.keys.key(id));
        let invalidate = command("GUARD.INVALIDATE", &key)
            .timed("SOFT", soft)
            .timed("SETTLE", self.options.settle);
        let Some(filter) = self.options.keys.filter_for(id) else {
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
        added.and(invalidated)
    }

    pub(crate) async fn mark_deleted(&self, id: &str) -> Result<()> {
        let (link, key) = (self.link(), self.options.keys.key(id));
        match link.call(&command("GUARD.SETNULL", &key).and("DELETED")).await {
            // A full server has no room for a marker, but the old value must still go.
            Err(error) if error.code() == Some("OOM") => {
                link.call(&command("GUARD.INVALIDATE", &key)).await
            }
            done => done,
        }
    }
}
