//! Rows that an audit has found, and their filter lacked, under a followed prefix.
//!
//! Most are new rows whose change is on its way. One is the filter's fault only if a mark passes the
//! time of its finding, and its key has not been invalidated by then.

use crate::Millis;
use std::collections::BTreeMap;

/// Past that, the ones that are kept raise the alarm well enough.
const MOST: usize = 1024;

/// By database and key, with when each was found.
#[derive(Default)]
pub struct Suspects(BTreeMap<i32, BTreeMap<Box<[u8]>, Millis>>);

impl Suspects {
    pub fn add(&mut self, database: i32, key: &[u8], now: Millis) {
        let keys = self.0.entry(database).or_default();
        if keys.len() < MOST {
            keys.entry(key.into()).or_insert(now);
        }
    }

    #[inline]
    pub fn clear(&mut self, database: impl FnOnce() -> i32, key: &[u8]) {
        if !self.0.is_empty() {
            self.0.get_mut(&database()).map(|keys| keys.remove(key));
        }
    }

    /// Removes and returns those for which `is_proved` holds.
    pub fn take(
        &mut self,
        database: i32,
        is_proved: impl Fn(&[u8], Millis) -> bool,
    ) -> Vec<Box<[u8]>> {
        let keys = self.0.remove(&database).unwrap_or_default().into_iter();
        let (proved, rest): (BTreeMap<_, _>, _) = keys.partition(|(key, at)| is_proved(key, *at));
        self.0.extend((!rest.is_empty()).then_some((database, rest)));
        proved.into_keys().collect()
    }
}
