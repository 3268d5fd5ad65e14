//! What an application calls after its database commits. The database has already changed, so a
//! cancelled caller does not take a write with it.

use super::guard::Guard;
use super::handle::Cache;
use super::retry::{self, BATCH};
use crate::commands::{Change, TagOptions};
use crate::error::{Result, require_span};
use crate::loading::{Reader, Write};
use futures_util::{StreamExt, stream};
use std::fmt::Display;
use std::time::Duration;

impl Cache {
    /// Call after the database commits a change to the row. If Redis is unavailable this fails,
    /// and the write is kept and retried.
    pub async fn invalidate(&self, id: impl Display) -> Result<()> {
        self.write(vec![id.to_string()], Change::HARD).await
    }

    /// As `invalidate`, in a pipeline. Every id is tried, whichever fails.
    pub async fn invalidate_many(&self, ids: impl IntoIterator<Item: Display>) -> Result<()> {
        let ids = ids.into_iter().map(|id| id.to_string()).collect();
        self.write(ids, Change::HARD).await
    }

    /// As `invalidate`, but the old value is served as stale for up to `window` while one reloads.
    pub async fn invalidate_softly(&self, id: impl Display, window: Duration) -> Result<()> {
        require_span("window", Some(window))?;
        self.write(vec![id.to_string()], Change::Written { soft: Some(window) }).await
    }

    /// Call after the database commits a new row: clears "no such row" and tells the filter.
    pub async fn created(&self, id: impl Display) -> Result<()> {
        self.invalidate(id).await
    }

    /// Call after the database deletes a row. Its id stays in the filter, so a marker answers.
    pub async fn deleted(&self, id: impl Display) -> Result<()> {
        self.write(vec![id.to_string()], Change::Deleted).await
    }

    /// Removes every value and marker of this cache. It scans all the server's keys.
    pub async fn clear(&self) -> Result<()> {
        let reader = self.view.reader.clone();
        let clear = async move {
            let Reader { shared, table, .. } = &*reader;
            let result = retry::clear(shared, table).await;
            retry::conclude(shared, &Write::Clear(table.clone()), result)?;
            retry::clear_again_when_settled(shared, table.clone());
            Ok(())
        };
        self.view.reader.shared.link.run_to_end(clear).await
    }

    async fn write(&self, ids: Vec<String>, change: Change) -> Result<()> {
        let reader = self.view.reader.clone();
        let writes = stream::iter(ids).map(move |id| {
            let reader = reader.clone();
            async move {
                let result = reader.table.announce(&id, change).await;
                retry::conclude(&reader.shared, &Write::Row(reader.table.clone(), id), result)
            }
        });
        let all = writes.buffer_unordered(BATCH).fold(Ok(()), async |first, next| first.and(next));
        self.view.reader.shared.link.run_to_end(all).await
    }
}

impl Guard {
    /// Call after the database commits a change: removes whatever was loaded with this tag, in
    /// every cache. If a primary is unavailable this fails, and the write is kept and retried.
    pub async fn invalidate_tag(&self, tag: impl AsRef<[u8]>) -> Result<()> {
        self.invalidate_tag_with(tag, TagOptions::default()).await
    }

    /// The same, softly or with a settle window.
    pub async fn invalidate_tag_with(
        &self,
        tag: impl AsRef<[u8]>,
        options: TagOptions,
    ) -> Result<()> {
        let (shared, tag) = (self.0.clone(), tag.as_ref().to_vec());
        let write = async move {
            let result = options.invalidate(&shared.link, &tag).await;
            retry::conclude(&shared, &Write::Tag(tag, options), result)
        };
        self.0.link.run_to_end(write).await
    }
}
