//! The scenarios' database, and the reads whose loaders ask it.

use super::script::Load;
use crate::support::ms;
use futures_util::future::BoxFuture;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use redis_guard_client::{BoxError, Cache, Outcome, Result, Tagged};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::watch;

pub const OWN_ERROR: &str = "no such order";

#[derive(Debug, thiserror::Error)]
#[error("{OWN_ERROR}")]
struct OrderNotFound;

type Rows = BTreeMap<String, String>;

#[derive(Default)]
pub struct Database {
    pub rows: Mutex<Rows>,
    pub counts: Mutex<HashMap<String, usize>>,
    pub broken: Mutex<String>,
    pub is_held: watch::Sender<bool>,
}

impl Database {
    /// A load, a probe or a scan.
    pub async fn query(self: Arc<Self>, kind: &str, ids: Vec<String>) -> Result<Rows, BoxError> {
        let mut found = self.rows.lock().clone();
        let wanted = HashSet::<&String>::from_iter(&ids);
        found.retain(|id, _| kind == "scan" || wanted.contains(id));
        self.count("rows", if kind == "load" { ids.len() } else { 0 });
        self.count(&format!("{kind}s"), 1);
        self.is_held.subscribe().wait_for(|is_held| !is_held).await?;
        match self.broken.lock().as_str() {
            "own" if kind == "load" => Err(OrderNotFound.into()),
            broken if broken == kind => Err("disk on fire".into()),
            _ => Ok(found),
        }
    }

    fn count(&self, name: &str, more: usize) {
        *self.counts.lock().entry(name.to_owned()).or_default() += more;
    }

    pub async fn scan(
        self: Arc<Self>,
    ) -> Result<impl Stream<Item = Result<String, BoxError>>, BoxError> {
        Ok(stream::iter(self.query("scan", Vec::new()).await?.into_keys().map(Ok)))
    }
}

/// One step's loader.
#[derive(Clone)]
pub struct Loader {
    pub database: Arc<Database>,
    pub cache: Cache,
    pub load: Load,
}

impl Loader {
    /// Boxed, since a loader may call it again.
    pub fn get(self, id: String) -> BoxFuture<'static, Result<Outcome>> {
        Box::pin(async move {
            let (cache, name) = (self.cache.clone(), id.clone());
            if self.load.is_tagging() {
                let load = self.tagged(vec![id]);
                cache.get_tagged(name, || async { load.await.map(|mut it| it.remove(0).1) }).await
            } else {
                let load = self.plain(vec![id]);
                cache.get(name, || async { load.await.map(|it| it.into_values().next()) }).await
            }
        })
    }

    pub async fn get_many(self, ids: &[String]) -> Result<Vec<Outcome>> {
        let cache = self.cache.clone();
        if self.load.is_tagging() {
            cache.get_many_tagged(ids, move |ids| self.clone().tagged(ids)).await
        } else {
            cache.get_many(ids, move |ids| self.clone().plain(ids)).await
        }
    }

    async fn plain(self, ids: Vec<String>) -> Result<Rows, BoxError> {
        if let Some((first, rest)) = self.load.reads.split_first() {
            let load = Load { reads: rest.to_vec(), ..Load::default() };
            Self { load, ..self.clone() }.get(first.clone()).await?.value()?;
        }
        self.database.query("load", ids).await
    }

    async fn tagged(self, ids: Vec<String>) -> Result<Vec<(String, Tagged<String>)>, BoxError> {
        let Load { tags, ttl, store, .. } = self.load.clone();
        let mut rows = self.plain(ids.clone()).await?;
        let describe = |id: String| {
            let mut row =
                Tagged::new(rows.remove(&id), tags.iter().map(|it| it.replace("$id", &id)));
            if let Some(ttl) = ttl {
                row = row.with_ttl(ms(ttl));
            }
            (id, if store == Some(false) { row.not_stored() } else { row })
        };
        Ok(ids.into_iter().map(describe).collect())
    }
}
