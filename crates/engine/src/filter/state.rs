//! Whether a filter gates, and if not, why.
//!
//! An *epoch* is a stretch of time in which a database of this node has lost no write. It ends with
//! a restart, a change of role or a SWAPDB. Only a generation that is known to have had every add
//! of this epoch may gate or be committed. That knowledge is never stored, so one that was loaded,
//! restored, copied or renamed is *inherited*.

use super::{Filter, Role};
use crate::Millis;

/// When and where a filter is asked.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub time: Millis,
    /// Zero on a replica, which may be behind at any moment.
    pub epoch: u64,
    /// The sum of the clock's steps back.
    pub clock_lost: Millis,
}

impl Now {
    #[inline]
    pub fn is_replica(self) -> bool {
        self.epoch == 0
    }

    /// Changes with the epoch, and when the clock goes back.
    #[inline]
    pub fn timeline(self) -> u64 {
        self.epoch.wrapping_add(self.clock_lost)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Gating,
    Inherited,
    Replica,
    /// Its commit's TRUST has ended, or it waits for a mark.
    Lapsed,
    Suspended,
    Uncommitted,
}

impl State {
    /// As BFINFO and EXPLAIN say it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gating => "gating",
            Self::Inherited => "inherited",
            Self::Replica => "replica",
            Self::Lapsed => "lapsed",
            Self::Suspended => "suspended",
            Self::Uncommitted => "uncommitted",
        }
    }
}

impl Filter {
    #[inline]
    pub fn state(&self, now: Now) -> State {
        let Some(end) = self.control.gating_until else {
            return if self.is_committed() { State::Suspended } else { State::Uncommitted };
        };
        let has_every_add = self.has_every_add(Role::Live, now);
        match self.control.mark {
            _ if end <= now.time => State::Lapsed,
            None if has_every_add => State::Gating,
            Some(mark) if has_every_add && mark.is_honoured(now) => State::Gating,
            _ if now.is_replica() => State::Replica,
            None => State::Inherited,
            Some(_) => State::Lapsed,
        }
    }

    #[inline]
    pub fn is_gating(&self, now: Now) -> bool {
        self.state(now) == State::Gating
    }

    /// `None` unless it is gating.
    pub fn gating_until(&self, now: Now) -> Option<Millis> {
        self.control.gating_until.filter(|_| self.is_gating(now))
    }

    /// Whether the live generation may lack adds, whatever else keeps its gate open.
    pub fn is_inherited(&self, now: Now) -> bool {
        self.is_committed() && !now.is_replica() && !self.has_every_add(Role::Live, now)
    }

    #[inline]
    pub(super) fn has_every_add(&self, role: Role, now: Now) -> bool {
        self.generation(role).is_some_and(|generation| generation.is_whole_in(now.epoch))
    }

    /// Adds may have gone elsewhere: the live generation is inherited, and a build is void.
    pub fn doubt(&self) {
        self.generations.iter().flatten().for_each(|generation| generation.doubt());
    }

    /// GUARD.BFTRUST: the caller knows that no add was lost. The error says why that is not enough.
    pub fn trust(&mut self, now: Now) -> Result<(), &'static str> {
        match self.state(now) {
            State::Gating => Ok(()),
            State::Inherited => {
                self.confirm(now);
                Ok(())
            }
            State::Lapsed if self.control.mark.is_some() => {
                Err("the filter is marked, so only its follower's next mark turns it on")
            }
            State::Lapsed => Err("the filter's TRUST has ended; rebuild it"),
            State::Suspended => Err("the filter is suspended; rebuild it"),
            State::Uncommitted => Err("the filter has never been committed; build it"),
            State::Replica => Err("a replica's filter never gates"),
        }
    }

    /// The live generation holds every id.
    pub(super) fn confirm(&mut self, now: Now) {
        self.generation(Role::Live).inspect(|live| live.set_whole_in(now.epoch));
        self.confirmed_at = now.time;
    }
}
