//! A mark says that a filter holds every row committed before some time.
//!
//! That time means something only on the clock that it was read from. So a primary honours only the
//! marks that it has itself been given, in this epoch and since its clock last went back.

use super::Now;
use crate::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub time: Millis,
    /// `time` plus the mark's TRUST.
    pub until: Millis,
    /// Never stored or replicated, so a mark that was loaded, restored or moved here has none.
    pub timeline: Option<u64>,
}

impl Mark {
    /// Whether its time can be compared with the present, however long ago it is.
    #[inline]
    pub fn is_honoured(self, now: Now) -> bool {
        self.time <= now.time && self.timeline == Some(now.timeline())
    }

    /// Never zero, which in a reply means "no mark".
    #[inline]
    pub fn age(self, now: Millis) -> Millis {
        now.saturating_sub(self.time).max(1)
    }
}
