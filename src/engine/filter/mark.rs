//! A mark says that a filter holds every row committed before some time.
//!
//! That time means something only on the clock that it was read from. So a primary honours only the
//! marks that it has itself been given, since its promotion and since its clock last went back.

use crate::engine::Millis;

/// When and where a filter is asked.
#[derive(Clone, Copy, Debug)]
pub struct Present {
    pub now: Millis,
    /// Changes with the node's role, and when its clock goes back. `None` on a replica, which takes
    /// its primary's word.
    pub timeline: Option<u64>,
}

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
    pub fn is_honoured(self, present: Present) -> bool {
        self.time <= present.now && present.timeline.is_none_or(|it| self.timeline == Some(it))
    }

    /// Never zero, which in a reply means "no mark".
    #[inline]
    pub fn age(self, now: Millis) -> Millis {
        now.saturating_sub(self.time).max(1)
    }
}
