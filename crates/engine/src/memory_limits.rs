//! Whether there is memory for something new.

use super::Error;

/// Between commands, the server may not yet have found that it is stuck. This far past, it is.
const STUCK_RATIO: f32 = 2.0;
/// The most of `maxmemory` that one new filter layer may claim by evicting other keys.
const EVICTABLE_SHARE: f32 = 0.5;
/// Less than this would save nothing worth the misses.
const LEAST_SHARE: u64 = 256 << 10;

/// How the server stands against `maxmemory`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Plenty,
    Near,
    /// `ratio` is used memory over the limit. A server that `evicts` is stuck when it finds
    /// nothing to evict.
    Over {
        evicts: bool,
        is_stuck: bool,
        ratio: f32,
    },
}

impl Memory {
    /// For a lease or another small key.
    pub fn has_room(self) -> bool {
        match self {
            Self::Plenty | Self::Near => true,
            Self::Over { evicts, is_stuck, ratio } => evicts && !is_stuck && ratio < STUCK_RATIO,
        }
    }

    pub fn ensure_room(self) -> Result<(), Error> {
        let refusal =
            || Error::NoMemory("command not allowed when used memory > 'maxmemory'.".to_owned());
        self.has_room().then_some(()).ok_or_else(refusal)
    }
}

/// The most that one of the module's own tables may take. The server cannot evict those.
pub fn share_of(maxmemory: u64, percent: u64) -> u64 {
    if maxmemory == 0 { u64::MAX } else { LEAST_SHARE.max(maxmemory / 100 * percent) }
}

/// Whether a filter layer that takes used memory from the ratio `before` to `after` may be made.
pub fn fits_layer(memory: Memory, evicts: bool, before: f32, after: f32) -> bool {
    after <= 1.0 || (evicts && memory.has_room() && after - before <= EVICTABLE_SHARE)
}
