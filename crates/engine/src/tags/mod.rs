//! Invalidation by tag.
//!
//! A node numbers its tag invalidations. A tagged entry is stamped with the number that was current
//! at its fill, and a token with that of its grant. Invalidating a tag touches no key: each is
//! judged against the `History` when it is next looked at.

mod history;
mod record;
mod table;

pub use history::{History, Limit};
pub use record::{Change, TagRecord};
pub use table::ROW_BYTES;

use super::Millis;
use xxhash_rust::xxh3::xxh3_64;

pub const MOST_TAGS: usize = 256;
pub const LONGEST_TAG: usize = 1024;
pub const HASH_BYTES: usize = 8;

/// It is stored for ever. Two tags with one hash only invalidate each other.
pub fn hash(tag: &[u8]) -> u64 {
    xxh3_64(tag)
}

/// The hashes that an entry or a fill holds side by side.
#[inline]
pub fn each(hashes: &[u8]) -> impl Iterator<Item = u64> {
    hashes.as_chunks::<HASH_BYTES>().0.iter().map(|hash| u64::from_le_bytes(*hash))
}

/// A point in a node's history. An epoch is a random number, drawn when a history begins or forks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub epoch: u64,
    pub sequence: u64,
}

/// What an entry's head says of its tags. Their hashes follow the head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tags {
    pub stamp: Stamp,
    pub count: u16,
}

/// What has become of something with these tags since it was stamped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Valid,
    /// Softly invalidated, so long ago and for so much longer.
    Outdated {
        age: Millis,
        time_left: Millis,
    },
    Invalidated,
    /// The history does not reach back that far, or is another node's.
    Unknown,
}

impl Standing {
    /// The worse of the two.
    #[inline]
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (
                Self::Outdated { age, time_left },
                Self::Outdated { age: other_age, time_left: other_left },
            ) => Self::Outdated { age: age.max(other_age), time_left: time_left.min(other_left) },
            (Self::Valid, worse)
            | (Self::Outdated { .. }, worse @ (Self::Invalidated | Self::Unknown)) => worse,
            _ => self,
        }
    }
}
