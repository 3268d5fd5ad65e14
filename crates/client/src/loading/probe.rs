//! Asks a database replica whether rows exist, while most recent loads have found none.

use crate::error::{BoxError, Error, Result};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::fmt::Display;

const FEWEST_SEEN: u32 = 16;

type Found = HashSet<String>;

pub(crate) struct Probe {
    pub(super) call: Box<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Found>> + Send + Sync>,
    recent: Mutex<Recent>,
}

/// The last 32 ids that were loaded or probed.
#[derive(Default)]
struct Recent {
    /// A bit is set for an id that had no row.
    missing: u32,
    seen: u32,
}

impl Probe {
    pub fn new<F, Ask, Ids, E>(probe: F) -> Self
    where
        F: Fn(Vec<String>) -> Ask + Send + Sync + 'static,
        Ask: Future<Output = Result<Ids, E>> + Send + 'static,
        Ids: IntoIterator<Item: Display>,
        E: Into<BoxError>,
    {
        let call = move |ids| -> BoxFuture<'static, _> {
            let ask = probe(ids);
            Box::pin(async move {
                Ok(ask.await.map_err(Error::load)?.into_iter().map(|id| id.to_string()).collect())
            })
        };
        Self { call: Box::new(call), recent: Mutex::default() }
    }

    pub(super) fn record(&self, has_row: bool) {
        let mut recent = self.recent.lock();
        recent.missing = recent.missing << 1 | u32::from(!has_row);
        recent.seen = (recent.seen + 1).min(u32::BITS);
    }

    pub(super) fn is_needed(&self) -> bool {
        let recent = self.recent.lock();
        recent.seen >= FEWEST_SEEN && recent.missing.count_ones() * 2 > recent.seen
    }
}
