//! How much of its log the database must keep: Redis may yet go back to an older position.
//!
//! This is stored with the position, so the log is released however often the follower restarts.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// The log is released in so many steps to each `keep_log`.
const STEPS: u64 = 8;

/// Times, in Unix milliseconds, and the offsets reached by then. The oldest is first.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Retention(VecDeque<(u64, u64)>);

impl Retention {
    /// Returns the offset before which the log is no longer needed.
    pub fn note(&mut self, offset: u64, now: u64, keep: u64) -> Option<u64> {
        // Another host's clock may have been ahead.
        self.0.iter_mut().for_each(|(at, _)| *at = now.min(*at));
        if self.0.back().is_none_or(|(at, _)| now - at >= keep.div_ceil(STEPS)) {
            self.0.push_back((now, offset));
        }
        let old = self.0.iter().take_while(|(at, _)| now - at >= keep).count();
        // The newest of those stays, since the database may not have heard of it yet.
        self.0.drain(..old.checked_sub(1)?);
        self.0.front().map(|(_, offset)| *offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_kept_for_as_long_as_asked_and_little_longer_through_any_restart() {
        let mut stored = serde_json::to_string(&Retention::default()).unwrap();
        for now in (0..5000).step_by(7) {
            let mut retention: Retention = serde_json::from_str(&stored).unwrap();
            let age = retention.note(now, now, 800).map(|offset| now - offset);
            assert!(age.map_or(now < 800, |age| (800..910).contains(&age)), "{now}: {age:?}");
            assert!(retention.0.len() <= 10);
            stored = serde_json::to_string(&retention).unwrap();
        }
    }
}
