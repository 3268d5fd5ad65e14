//! A mark says that a filter holds every row committed before some time.
//!
//! That time means something only on the clock that it was read from. So a primary honours only the
//! marks that it has itself been given, in this epoch and since its clock last went back.

use super::{Filter, Now, Role};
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

/// A GUARD.BFMARK.
#[derive(Clone, Copy)]
pub struct Marking {
    pub time: Millis,
    pub trust: Millis,
    /// The caller has replayed nothing, so it cannot have made good what an inherited filter lost.
    pub is_unbroken: bool,
    pub generation: Option<u64>,
}

impl Marking {
    /// Whether this is the filter that the caller has been feeding.
    pub fn is_for(self, filter: &Filter, now: Now) -> bool {
        let live = filter.generation(Role::Live).map(|live| live.number());
        !(self.is_unbroken && filter.is_inherited(now))
            && self.generation.is_none_or(|fed| live == Some(fed))
    }
}
