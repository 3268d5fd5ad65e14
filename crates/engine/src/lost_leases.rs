//! What a node remembers of leases that their keys no longer show. Both tables are bounded, and
//! forgetting costs one more load or lets a harmless fill land.

use super::Millis;
use super::duration::SECOND;
use super::token::Token;
use std::collections::{HashMap, HashSet, VecDeque};
use xxhash_rust::xxh3::xxh3_64;

/// The server does not say why a key goes, so a deletion on a full server can pass for an eviction.
const LONGEST_EVICTED: Millis = 3 * SECOND;
const MOST: usize = 16_384;

/// A server with nothing else to evict takes each lease at once, and every reader would load.
#[derive(Default)]
pub struct EvictedLeases {
    /// When the lease ends on the steady clock, by the hash of its key.
    ends: HashMap<u64, Millis>,
}

impl EvictedLeases {
    pub fn insert(&mut self, key: &[u8], time_left: Millis, now: Millis) {
        if self.ends.len() < MOST {
            self.ends.insert(xxh3_64(key), now + time_left.min(LONGEST_EVICTED));
        }
    }

    #[inline]
    pub fn remove(&mut self, key: &[u8]) {
        if !self.ends.is_empty() {
            self.ends.remove(&xxh3_64(key));
        }
    }

    #[inline]
    pub fn time_left(&self, key: &[u8], now: Millis) -> Option<Millis> {
        if self.ends.is_empty() {
            return None;
        }
        self.ends.get(&xxh3_64(key)).filter(|end| now < **end).map(|end| end - now)
    }

    pub fn drop_ended(&mut self, now: Millis) {
        self.ends.retain(|_, end| now < *end);
    }
}

/// Holders who gave up while a lapsed token could still fill. An entry has room for the last alone.
#[derive(Default)]
pub struct ReleasedLeases {
    /// The ids of their tokens.
    holders: HashSet<u64>,
    oldest_first: VecDeque<u64>,
}

impl ReleasedLeases {
    pub fn insert(&mut self, token: Token) {
        let holder = token.id();
        if self.holders.insert(holder) {
            self.oldest_first.push_back(holder);
        }
        if self.holders.len() > MOST
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.holders.remove(&oldest);
        }
    }

    #[inline]
    pub fn contains(&self, token: Token) -> bool {
        self.holders.contains(&token.id())
    }
}
