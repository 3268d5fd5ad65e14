//! GUARD.BFCLAIM: whether a filter that has a source should be built now, and how large.

use super::{Filter, Generation, LARGEST_CAPACITY, Now, Recipe, Role, State};
use crate::Millis;
use crate::duration::SECOND;
use std::ffi::CStr;

/// A filter can go missing or be inherited at any time, and nobody is told.
const ASK_AGAIN: Millis = 5 * SECOND;
/// A build may fail, and leave the gate open until the next.
const ASK_AGAIN_IF_BUSY: Millis = SECOND;

pub struct Claim {
    /// With the least capacity.
    pub recipe: Recipe,
    pub every: Millis,
    /// Another shard is due, and one scan builds them all.
    pub is_forced: bool,
}

/// Why a caller is not to build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoBuild {
    Current,
    Busy,
    /// It belongs to whatever marks it.
    Marked,
}

impl NoBuild {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Current => c"CURRENT",
            Self::Busy => c"BUSY",
            Self::Marked => c"MARKED",
        }
    }
}

impl Claim {
    /// What to reserve; or why not, and when to ask again.
    pub fn judge(
        &self,
        filter: Option<&Filter>,
        token: &[u8],
        now: Now,
        promotion_wait: Millis,
    ) -> Result<Recipe, (NoBuild, Millis)> {
        let recipe = self.due_build(filter, token, now)?;
        match promotion_wait {
            0 => Ok(recipe),
            wait => Err((NoBuild::Busy, wait.min(ASK_AGAIN_IF_BUSY))),
        }
    }

    fn due_build(
        &self,
        filter: Option<&Filter>,
        token: &[u8],
        now: Now,
    ) -> Result<Recipe, (NoBuild, Millis)> {
        let Some(filter) = filter else { return Ok(self.recipe) };
        if filter.control.mark.is_some() {
            return Err((NoBuild::Marked, ASK_AGAIN.min(self.every)));
        }
        if filter.is_taken_by_another(token, now) {
            return Err((NoBuild::Busy, ASK_AGAIN_IF_BUSY));
        }
        let is_retry = filter.is_built_by(token, now);
        match self.time_left(filter, now) {
            time_left if time_left > 0 && !self.is_forced && !is_retry => {
                Err((NoBuild::Current, time_left.min(ASK_AGAIN)))
            }
            _ => {
                let room = filter.current().map_or(0, Generation::items).saturating_mul(2);
                let capacity = self.recipe.capacity.max(room).min(LARGEST_CAPACITY);
                Ok(Recipe { capacity, ..self.recipe })
            }
        }
    }

    /// Until a build is due. An operator's suspension is no reason for one.
    fn time_left(&self, filter: &Filter, now: Now) -> Millis {
        let is_fit = matches!(filter.state(now), State::Gating | State::Suspended)
            && !filter.is_inherited(now)
            && filter.generation(Role::Live).is_some_and(|live| !live.is_nearly_full());
        if !is_fit {
            return 0;
        }
        // Either way, since the clock may have been set back.
        let to_schedule = self.every.saturating_sub(now.time.abs_diff(filter.confirmed_at));
        filter.gating_until(now).map_or(to_schedule, |end| to_schedule.min(end - now.time))
    }
}
