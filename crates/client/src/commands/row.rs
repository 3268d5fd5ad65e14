//! What a loader found, and how it is to be stored.

use super::tags::too_long;
use crate::error::{Error, LONGEST, Result};
use bytes::Bytes;
use std::collections::BTreeSet;
use std::time::Duration;

const MOST_TAGS: usize = 256;

pub(crate) type Row = Tagged<Bytes>;

/// What a loader found, with the tags whose invalidation removes it from the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tagged<V> {
    pub(crate) value: Option<V>,
    pub(crate) tags: BTreeSet<Vec<u8>>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) is_stored: bool,
}

impl<V> Tagged<V> {
    /// `None` is "no such row". A repeated tag counts once. With more than 256 tags, or one over
    /// 1,024 bytes, the load fails.
    pub fn new(value: Option<V>, tags: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let tags = tags.into_iter().map(|tag| tag.as_ref().to_vec()).collect();
        Self { tags, ..Self::untagged(value) }
    }

    /// For a loader that only sets the time to live, or says not to store.
    pub fn untagged(value: Option<V>) -> Self {
        Self { value, tags: BTreeSet::new(), ttl: None, is_stored: true }
    }

    /// Replaces the cache's `ttl`, or for "no such row" its `null_ttl`, up to 5 min. With zero or
    /// more than 100 years, the load fails.
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// The callers who share this load get the row, and no cache keeps it.
    pub fn not_stored(self) -> Self {
        Self { is_stored: false, ..self }
    }

    /// Fails as the server would, but before any row of the batch is stored.
    pub(crate) fn checked(self, id: &str) -> Result<Row>
    where
        V: Into<Bytes>,
    {
        let Self { value, tags, ttl, is_stored } = self;
        let complaint = if tags.len() > MOST_TAGS {
            Some(format!("{} tags; the limit is {MOST_TAGS}", tags.len()))
        } else if let Some(ttl) = ttl.filter(|ttl| ttl.is_zero() || *ttl > LONGEST) {
            Some(format!("a ttl of {ttl:?}; it must be 1 ms to 100 years"))
        } else {
            tags.iter().find_map(|tag| too_long(tag))
        };
        match complaint {
            Some(complaint) => Err(Error::load(format!("the row {id} has {complaint}"))),
            None => Ok(Tagged { value: value.map(Into::into), tags, ttl, is_stored }),
        }
    }
}
