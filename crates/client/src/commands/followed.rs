//! What a cache's replies have said of its follower.
//!
//! It is remembered, since a node that has restarted empty, or is new to a cluster, does not know yet.

use parking_lot::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const NO: u8 = 1;
const YES: u8 = 2;

#[derive(Default)]
pub(crate) struct Followed {
    /// Neither, until a reply with no value has come.
    state: AtomicU8,
    prefix: Mutex<Option<String>>,
}

impl Followed {
    pub fn note(&self, is_followed: bool) {
        self.state.fetch_max(if is_followed { YES } else { NO }, Relaxed);
    }

    pub fn is_possible(&self) -> bool {
        self.state.load(Relaxed) != NO
    }

    /// The followed prefix of a key, given what its reply names. An empty name ends the following.
    pub fn prefix_of(&self, key: &str, named: Option<&str>) -> Option<String> {
        let mut prefix = self.prefix.lock();
        match named {
            Some("") if prefix.take().is_some() => self.state.store(NO, Relaxed),
            Some("") | None => {}
            Some(named) => *prefix = Some(named.to_owned()),
        }
        prefix.clone().filter(|prefix| key.starts_with(prefix))
    }
}
