//! The application's loader, with its types erased.

use crate::commands::{Row, Tagged};
use crate::error::{BoxError, Error, Result};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

/// Ids that are left out have no row.
pub(super) type Rows = HashMap<String, Row>;

#[derive(Clone)]
pub(crate) struct Loader {
    pub(super) call: Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Rows>> + Send + Sync>,
    /// It may describe a marker too, so nothing else can store one for it.
    pub(super) is_tagging: bool,
}

impl Loader {
    pub fn of_one<F, Load, V, E>(loader: F, is_tagging: bool) -> Self
    where
        F: FnOnce() -> Load + Send + 'static,
        Load: Future<Output = Result<Tagged<V>, E>> + Send + 'static,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let loader = Mutex::new(Some(loader));
        let call = move |ids: Vec<String>| -> BoxFuture<'static, _> {
            let load = loader.lock().take().map(|loader| loader());
            Box::pin(async move {
                let load = load.ok_or_else(|| Error::load("one read called its loader twice"))?;
                let row = load.await.map_err(Error::load)?;
                checked(ids.into_iter().zip([row]))
            })
        };
        Self { call: Arc::new(call), is_tagging }
    }

    /// `typed` has the caller's own form of each id.
    pub fn of_many<I, F, Load, Found, V, E>(
        loader: F,
        typed: HashMap<String, I>,
        is_tagging: bool,
    ) -> Self
    where
        I: Display + Clone + Send + Sync + 'static,
        F: Fn(Vec<I>) -> Load + Send + Sync + 'static,
        Load: Future<Output = Result<Found, E>> + Send + 'static,
        Found: IntoIterator<Item = (I, Tagged<V>)>,
        V: Into<Bytes>,
        E: Into<BoxError>,
    {
        let call = move |names: Vec<String>| -> BoxFuture<'static, _> {
            let load = loader(names.iter().filter_map(|name| typed.get(name).cloned()).collect());
            Box::pin(async move {
                let found = load.await.map_err(Error::load)?.into_iter();
                checked(found.map(|(id, row)| (id.to_string(), row)))
            })
        };
        Self { call: Arc::new(call), is_tagging }
    }
}

fn checked(rows: impl Iterator<Item = (String, Tagged<impl Into<Bytes>>)>) -> Result<Rows> {
    rows.map(|(id, row)| row.checked(&id).map(|row| (id, row))).collect()
}
