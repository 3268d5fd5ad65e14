//! The rows of one table, read through Redis.

use crate::error::{BoxError, Error, Result, require};
use crate::guard::Shared;
use crate::link::Link;
use crate::loads::{Loader, Rows};
use crate::options::Options;
use crate::outcome::{Outcome, Refusal};
use crate::read::Read;
use crate::tags::Tagged;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

/// The rows of one table, read through Redis. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Cache {
    pub(crate) guard: Arc<Shared>,
    pub(crate) options: Arc<Options>,
    pub(crate) is_fresh: bool,
    pub(crate) caller: Option<Arc<str>>,
}

impl Cache {
    /// The same cache, for reads that never take a stale value, nor one from the local cache.
    pub fn fresh(&self) -> Self {
        Self { is_fresh: true, ..self.clone() }
    }

    /// The same cache, for reads by a caller whom the policy's defence should watch.
    pub fn caller(&self, name: &str) -> Self {
        Self { caller: Some(name.into()), ..self.clone() }
    }

    /// Reads a row, calling the loader only if this caller wins the right to. The loader returns
    /// `None` for "no such row". It is `'static` because a refresh outlives the call.
    pub async fn get<F, Load, V, E>(&self, id: impl Display, loader: F) -> Result<Outcome>
    where
        F: FnOnce() -> Load + Send + 'static,
        Load: Future<Output = Result<Option<V>, E>> + Send + 'static,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let untagged = || {
            let load = loader();
            async { load.await.map(Tagged::untagged) }
        };
        self.get_tagged(id, untagged).await
    }

    /// As `get`, with a loader that tags what it finds, for [`Guard::invalidate_tag`].
    ///
    /// [`Guard::invalidate_tag`]: crate::Guard::invalidate_tag
    pub async fn get_tagged<F, Load, V, E>(&self, id: impl Display, loader: F) -> Result<Outcome>
    where
        F: FnOnce() -> Load + Send + 'static,
        Load: Future<Output = Result<Tagged<V>, E>> + Send + 'static,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let id = id.to_string();
        if let Some(kept) = self.kept(&id) {
            return Ok(kept);
        }
        let loader = Mutex::new(Some(loader));
        let loader: Loader = Arc::new(move |ids| {
            let load = loader.lock().take().map(|loader| loader());
            Box::pin(async move {
                let load = load.ok_or_else(|| Error::load("one read called its loader twice"))?;
                let row = load.await.map_err(Error::load)?;
                checked(ids.into_iter().zip([row]))
            })
        });
        let outcomes = Read::new(self, loader).run(vec![id]).await?;
        Ok(outcomes.into_values().next().unwrap_or(Outcome::Refused(Refusal::Busy)))
    }

    /// Reads rows in one pipeline and loads the missing ones together. The outcomes are in the
    /// order of the ids. An id that the loader leaves out has no row.
    pub async fn get_many<I, F, Load, Found, V, E>(
        &self,
        ids: &[I],
        loader: F,
    ) -> Result<Vec<Outcome>>
    where
        I: Display + Clone + Send + Sync + 'static,
        F: Fn(Vec<I>) -> Load + Send + Sync + 'static,
        Load: Future<Output = Result<Found, E>> + Send + 'static,
        Found: IntoIterator<Item = (I, V)>,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let untagged = move |ids| {
            let load = loader(ids);
            let row = |(id, value): (I, V)| (id, Tagged::untagged(Some(value)));
            async move { load.await.map(|found| found.into_iter().map(row)) }
        };
        self.get_many_tagged(ids, untagged).await
    }

    /// As `get_many`, with a loader that tags each row. An id that it leaves out has no row and no
    /// tags.
    pub async fn get_many_tagged<I, F, Load, Found, V, E>(
        &self,
        ids: &[I],
        loader: F,
    ) -> Result<Vec<Outcome>>
    where
        I: Display + Clone + Send + Sync + 'static,
        F: Fn(Vec<I>) -> Load + Send + Sync + 'static,
        Load: Future<Output = Result<Found, E>> + Send + 'static,
        Found: IntoIterator<Item = (I, Tagged<V>)>,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let names: Vec<String> = ids.iter().map(I::to_string).collect();
        let kept: Vec<Option<Outcome>> = names.iter().map(|id| self.kept(id)).collect();
        let (mut open, mut typed) = (Vec::new(), HashMap::new());
        for ((name, id), kept) in names.iter().zip(ids).zip(&kept) {
            if kept.is_none() && typed.insert(name.clone(), id.clone()).is_none() {
                open.push(name.clone());
            }
        }
        let loader: Loader = Arc::new(move |names| {
            let load = loader(names.iter().filter_map(|name| typed.get(name).cloned()).collect());
            Box::pin(async move {
                let found = load.await.map_err(Error::load)?.into_iter();
                checked(found.map(|(id, row)| (id.to_string(), row)))
            })
        });
        let read = Read::new(self, loader).run(open).await?;
        let outcomes = names.iter().zip(kept).map(|(name, kept)| {
            kept.or_else(|| read.get(name).cloned()).unwrap_or(Outcome::Refused(Refusal::Busy))
        });
        Ok(outcomes.collect())
    }

    /// Call after the database commits a change to the row. On an error, Redis may still hold the
    /// old value: retry.
    pub async fn invalidate(&self, id: impl Display) -> Result<()> {
        self.write(id.to_string(), Change::Invalidated { soft: None }).await
    }

    /// As `invalidate`, but the old value is served as stale for up to `window` while one reloads.
    pub async fn invalidate_softly(&self, id: impl Display, window: Duration) -> Result<()> {
        require(!window.is_zero(), "window must be more than zero")?;
        self.write(id.to_string(), Change::Invalidated { soft: Some(window) }).await
    }

    /// Call after the database commits a new row: clears "no such row" and tells the filter.
    pub async fn created(&self, id: impl Display) -> Result<()> {
        self.invalidate(id).await
    }

    /// Call after the database deletes a row. Its id stays in the filter, so a marker answers.
    pub async fn deleted(&self, id: impl Display) -> Result<()> {
        self.write(id.to_string(), Change::Deleted).await
    }

    /// The Redis key of a row.
    pub fn key(&self, id: impl Display) -> String {
        self.options.keys.key(&id.to_string())
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.guard.link
    }

    fn kept(&self, id: &str) -> Option<Outcome> {
        if self.is_fresh { None } else { self.guard.local.get(&self.options.keys.key(id)) }
    }

    /// The database has already changed, so a cancelled caller must not take the write with it.
    async fn write(&self, id: String, change: Change) -> Result<()> {
        let cache = self.clone();
        let write = async move {
            let result = match change {
                Change::Invalidated { soft } => cache.send_invalidate(&id, soft).await,
                Change::Deleted => cache.mark_deleted(&id).await,
            };
            // This process forgets the key whether or not Redis took the write.
            let key = cache.options.keys.key(&id);
            cache.guard.flights.detach(&key);
            cache.guard.local.invalidate(&key);
            result
        };
        self.link().run_to_end(write).await
    }
}

fn checked(rows: impl Iterator<Item = (String, Tagged<impl Into<Bytes>>)>) -> Result<Rows> {
    rows.map(|(id, row)| row.checked(&id).map(|row| (id, row))).collect()
}

enum Change {
    Invalidated { soft: Option<Duration> },
    Deleted,
}
