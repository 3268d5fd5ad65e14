//! Keeps a cache's `settle` within bounds, since each of its windows is a key in Redis.
//!
//! Past so many windows, the follower itself invalidates the key again when the window would have
//! ended. Past the memory for that, the whole cache is swept then.

use std::collections::VecDeque;
use std::mem::take;
use std::time::{Duration, Instant};

const MOST_WINDOWS: usize = 10_000;
const MOST_BYTES: usize = 32 << 20;
/// What a waiting key costs beyond its own bytes.
const OVERHEAD: usize = 80;

#[derive(Default)]
pub struct Settling {
    /// The ends of those in Redis.
    windows: VecDeque<Instant>,
    /// Each key with when it is due, and whether its row has gone.
    waiting: VecDeque<(Instant, Vec<u8>, bool)>,
    bytes: usize,
    has_overflowed: bool,
}

impl Settling {
    /// Whether Redis is to keep this key's window.
    pub fn admit(&mut self, key: &[u8], is_gone: bool, length: Duration, now: Instant) -> bool {
        self.windows.drain(..self.windows.partition_point(|end| *end <= now));
        let has_room = self.windows.len() < MOST_WINDOWS;
        if has_room {
            self.windows.push_back(now + length);
        } else if self.bytes < MOST_BYTES {
            self.bytes += key.len() + OVERHEAD;
            self.waiting.push_back((now + length, key.to_vec(), is_gone));
        } else {
            self.has_overflowed = true;
        }
        has_room
    }

    pub fn take_due(&mut self, now: Instant, most: usize) -> Vec<(Vec<u8>, bool)> {
        let due = self.waiting.partition_point(|(due, ..)| *due <= now).min(most);
        let due = Vec::from_iter(self.waiting.drain(..due).map(|(_, key, is_gone)| (key, is_gone)));
        self.bytes -= due.iter().map(|(key, _)| key.len() + OVERHEAD).sum::<usize>();
        due
    }

    /// Whether a key has been neither admitted nor kept, since this was last asked.
    pub fn take_overflow(&mut self) -> bool {
        take(&mut self.has_overflowed)
    }

    /// If not, a crash now would lose an invalidation.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_settled_in_one_of_three_ways_and_each_is_bounded() {
        let (now, length) = (Instant::now(), Duration::from_secs(2));
        let mut settling = Settling::default();
        let mut admit = |count, key: &[u8]| {
            (0..count).filter(|_| settling.admit(key, false, length, now)).count()
        };
        assert_eq!(admit(MOST_WINDOWS + 5, b"key"), MOST_WINDOWS);
        assert!(!settling.take_overflow() && settling.take_due(now, 9).is_empty());

        (0..40).for_each(|_| assert!(!settling.admit(&vec![0; 1 << 20], true, length, now)));
        assert!(settling.take_overflow() && !settling.is_idle());
        assert_eq!(settling.take_due(now + length, 5), vec![(b"key".to_vec(), false); 5]);
        assert_eq!(settling.take_due(now + length, 99).len(), 32);
        assert!(settling.is_idle() && settling.admit(b"key", false, length, now + length));
    }
}
