//! How a tag is invalidated.

use crate::connection::{Arguments, Link};
use crate::error::{Error, Result, require_span};
use std::time::Duration;

const LONGEST_TAG: usize = 1024;

pub(super) fn too_long(tag: &[u8]) -> Option<String> {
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

    /// One invalidation that does the work of both. `None`, which is hard, is the least `soft`.
    pub(crate) fn merge(self, other: Self) -> Self {
        Self { soft: self.soft.min(other.soft), settle: self.settle.max(other.settle) }
    }

    pub(crate) async fn invalidate(self, link: &Link, tag: &[u8]) -> Result<()> {
        if let Some(complaint) = too_long(tag) {
            return Err(Error::Config(format!("cannot invalidate {complaint}")));
        }
        require_span("soft", self.soft)?;
        require_span("settle", self.settle)?;
        let command = redis::cmd("GUARD.INVALIDATETAG")
            .and(tag)
            .timed("SOFT", self.soft)
            .timed("SETTLE", self.settle);
        link.primaries.call_all(&command).await
    }
}
