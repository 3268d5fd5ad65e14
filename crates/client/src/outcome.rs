//! How a read ends.

use bytes::Bytes;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// A fresh cached value.
    Hit(Bytes),
    /// A value past its freshness, or one from the local cache in an outage.
    Stale(Bytes),
    /// A value that a loader in this process has just read.
    Loaded(Bytes),
    /// The database has no such row.
    Null,
    /// The filter knows no such id.
    Absent,
    /// The id breaks its policy's pattern.
    Invalid,
    Refused(Refusal),
}

/// A read that was turned away. It says nothing of whether the row exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("another caller was still loading when the wait ran out")]
    Busy,
    #[error("the last load failed, or the breaker is open; retry in {retry_after:?}")]
    Failed { retry_after: Duration },
    /// The server's budget, or this client's in an outage.
    #[error("a budget is spent; retry in {retry_after:?}")]
    Limited { retry_after: Duration },
    #[error("the defence wants this caller verified")]
    Challenge,
}

impl Outcome {
    /// The value, or `None` if the row does not exist.
    pub fn value(self) -> Result<Option<Bytes>, Refusal> {
        match self {
            Self::Hit(value) | Self::Stale(value) | Self::Loaded(value) => Ok(Some(value)),
            Self::Null | Self::Absent | Self::Invalid => Ok(None),
            Self::Refused(refusal) => Err(refusal),
        }
    }

    pub(crate) fn loaded(row: Option<Bytes>) -> Self {
        row.map_or(Self::Null, Self::Loaded)
    }
}
