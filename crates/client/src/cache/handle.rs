//! The rows of one table, read through Redis.

use super::keeper::Keeper;
use crate::commands::{FilterSize, Rebuild, Tagged};
use crate::error::{BoxError, Error, Result};
use crate::loading::{Counts, Loader, Read, View};
use crate::outcome::{Outcome, Refusal};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

const BUSY: Outcome = Outcome::Refused(Refusal::Busy);

/// The rows of one table, read through Redis. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Cache {
    pub(super) view: View,
    pub(super) keeper: Option<Arc<Keeper>>,
}

impl Cache {
    /// The same cache, for reads that never take a stale value, nor one from the local cache.
    pub fn fresh(&self) -> Self {
        Self { view: View { is_fresh: true, ..self.view.clone() }, keeper: self.keeper.clone() }
    }

    /// The same cache, for reads with another [`max_staleness`](crate::CacheBuilder::max_staleness).
    pub fn max_staleness(&self, most: Duration) -> Self {
        Self {
            view: View { max_staleness: Some(most), ..self.view.clone() },
            keeper: self.keeper.clone(),
        }
    }

    /// The same cache, for reads by a caller whom the policy's defence should watch.
    pub fn caller(&self, name: &str) -> Self {
        Self {
            view: View { caller: Some(name.into()), ..self.view.clone() },
            keeper: self.keeper.clone(),
        }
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
        self.read_one(id.to_string(), || Loader::of_one(untagged, false)).await
    }

    /// As `get`, with a loader that gives its row tags, for [`Guard::invalidate_tag`], or a time
    /// to live, or says not to store it.
    ///
    /// [`Guard::invalidate_tag`]: crate::Guard::invalidate_tag
    pub async fn get_tagged<F, Load, V, E>(&self, id: impl Display, loader: F) -> Result<Outcome>
    where
        F: FnOnce() -> Load + Send + 'static,
        Load: Future<Output = Result<Tagged<V>, E>> + Send + 'static,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        self.read_one(id.to_string(), || Loader::of_one(loader, true)).await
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
        self.read_many(ids, |typed| Loader::of_many(untagged, typed, false)).await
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
        self.read_many(ids, |typed| Loader::of_many(loader, typed, true)).await
    }

    /// Builds the filter anew while the old one goes on gating. Every instance may call this at
    /// once. `scan` lists the ids on the database's primary. It is called only when the build is
    /// reserved, so that no new row is missed. If it fails, nothing is committed.
    pub async fn rebuild_filter<Scan, Ids, I, E>(
        &self,
        size: FilterSize,
        scan: impl FnOnce() -> Scan,
    ) -> Result<Rebuild>
    where
        Scan: Future<Output = Result<Ids, E>>,
        Ids: Stream<Item = Result<I, E>>,
        I: Display,
        E: Into<BoxError>,
    {
        let scan = async {
            let ids = scan().await.map_err(Error::load)?;
            Ok(ids.map_ok(|id| id.to_string()).map_err(Error::load))
        };
        self.view.reader.table.rebuild(size, scan).await
    }

    /// The Redis key of a row.
    pub fn key(&self, id: impl Display) -> String {
        self.view.reader.table.keys.key(&id.to_string())
    }

    /// What this cache and its clones have done.
    pub fn counts(&self) -> Counts {
        let reader = &self.view.reader;
        reader.counters.snapshot(reader.local_filter.as_deref())
    }

    /// The loader is made late, so that a local hit does not pay for it.
    async fn read_one(&self, id: String, loader: impl FnOnce() -> Loader) -> Result<Outcome> {
        let outcome = match self.view.kept(&id) {
            Some(kept) => kept,
            None => {
                let outcomes = Read::new(&self.view, loader()).run(vec![id]).await?;
                outcomes.into_values().next().unwrap_or(BUSY)
            }
        };
        self.view.reader.counters.count_read(&outcome);
        Ok(outcome)
    }

    async fn read_many<I: Display + Clone>(
        &self,
        ids: &[I],
        loader: impl FnOnce(HashMap<String, I>) -> Loader,
    ) -> Result<Vec<Outcome>> {
        let names: Vec<String> = ids.iter().map(I::to_string).collect();
        let kept: Vec<Option<Outcome>> = names.iter().map(|id| self.view.kept(id)).collect();
        let (mut open, mut typed) = (Vec::new(), HashMap::new());
        for ((name, id), kept) in names.iter().zip(ids).zip(&kept) {
            if kept.is_none() && typed.insert(name.clone(), id.clone()).is_none() {
                open.push(name.clone());
            }
        }
        let read = Read::new(&self.view, loader(typed)).run(open).await?;
        let outcomes = names.iter().zip(kept);
        let outcomes =
            outcomes.map(|(name, kept)| kept.or_else(|| read.get(name).cloned()).unwrap_or(BUSY));
        Ok(outcomes.inspect(|outcome| self.view.reader.counters.count_read(outcome)).collect())
    }
}
