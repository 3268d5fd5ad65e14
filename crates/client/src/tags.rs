//! Tags: how a loader gives them, and how they are invalidated.

use crate::error::{Error, Result, require};
use crate::guard::Shared;
use crate::link::Arguments;
use bytes::Bytes;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

const MOST_TAGS: usize = 256;
const LONGEST_TAG: usize = 1024;

/// What a loader found, with the tags whose invalidation removes it from the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tagged<V> {
    pub(crate) value: Option<V>,
    pub(crate) tags: BTreeSet<Vec<u8>>,
}

impl<V> Tagged<V> {
    /// `None` is "no such row". A repeated tag counts once. With more than 256 tags, or one over
    /// 1,024 bytes, the load fails.
    pub fn new(value: Option<V>, tags: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self { value, tags: tags.into_iter().map(|tag| tag.as_ref().to_vec()).collect() }
    }

    pub(crate) fn untagged(value: Option<V>) -> Self {
        Self { value, tags: BTreeSet::new() }
    }

    /// Fails as the server would, but before any row of the batch is stored.
    pub(crate) fn checked(self, id: &str) -> Result<Tagged<Bytes>>
    where
        V: Into<Bytes>,
    {
        let Self { value, tags } = self;
        let complaint = if tags.len() > MOST_TAGS {
            Some(format!("{} tags; the limit is {MOST_TAGS}", tags.len()))
        } else {
            tags.iter().find_map(|tag| too_long(tag))
        };
        match complaint {
            Some(complaint) => Err(Error::load(format!("the row {id} has {complaint}"))),
            None => Ok(Tagged { value: value.map(Into::into), tags }),
        }
    }
}

fn too_long(tag: &[u8]) -> Option<String> {
    let length = tag.len();
    (length > LONGEST_TAG).then(|| format!("a tag of {length} bytes; the limit is {LONGEST_TAG}"))
}

/// How a tag is invalidated. By default its values go at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TagOptions {
    soft: Option<Duration>,
    settle: Option<Duration>,
}

impl TagOptions {
    /// The old values are served as stale for up to `window`, while they are reloaded.
    pub fn soft(self, window: Duration) -> Self {
        Self { soft: Some(window), ..self }
    }

    /// For loaders on a lagging replica: the tag is invalidated again at the end of `window`.
    pub fn settle(self, window: Duration) -> Self {
        Self { settle: Some(window), ..self }
    }
}

pub(crate) async fn invalidate(guard: &Arc<Shared>, tag: &[u8], options: TagOptions) -> Result<()> {
    if let Some(complaint) = too_long(tag) {
        return Err(Error::Config(format!("cannot invalidate {complaint}")));
    }
    require(options.soft != Some(Duration::ZERO), "soft must be more than zero")?;
    require(options.settle != Some(Duration::ZERO), "settle must be more than zero")?;
    let command = redis::cmd("GUARD.INVALIDATETAG")
        .and(tag)
        .timed("SOFT", options.soft)
        .timed("SETTLE", options.settle);
    let shared = guard.clone();
    let write = async move {
        let result = shared.link.call_every_primary(&command).await;
        // Whether or not Redis took it. No reply names its tags, and a load has none until it ends.
        shared.local.forget_tagged();
        shared.flights.detach_all();
        result
    };
    // The database has already changed, so a cancelled caller must not take the write with it.
    guard.link.run_to_end(write).await
}
