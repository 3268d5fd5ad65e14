//! A filter key: a live generation, perhaps another being built, and whether the gate is on.

mod claim;
mod codec;
mod compact;
mod generation;
mod layer;
mod mark;
mod shape;
mod sizing;
mod state;
#[cfg(test)]
mod tests;

pub use claim::{Claim, NoBuild};
pub use codec::{CHUNK_BYTES, Outline};
pub use generation::{
    Generation, LARGEST_CAPACITY, LARGEST_EXPANSION, LAST_GENERATION, LOWEST_ERROR_RATE,
    NEARLY_FULL, Progress, Recipe,
};
pub use guard_filter::blocked::Block;
pub use guard_filter::cpu::{Cpu, Portable};
pub use mark::{Mark, Marking};
pub use shape::{Layout, Shape};
pub use state::{Now, State};

use super::Millis;
use super::duration::MINUTE;
use std::ffi::CStr;

pub const LONGEST_TOKEN: usize = 1024;
/// A build that has been silent for this long may be replaced.
pub const ABANDONED_AFTER: Millis = MINUTE;
/// A scan that has given no id for this long has hung, whatever its process says.
const HUNG_AFTER: Millis = 10 * MINUTE;

#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub token: Vec<u8>,
    pub epoch: u64,
    pub active_at: Millis,
}

/// All of a filter that is not a generation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Control {
    /// `None` before a commit, and after a suspension.
    pub gating_until: Option<Millis>,
    /// The epoch in which the live generation was committed.
    pub committed_in: Option<u64>,
    /// Present exactly when a generation is being built.
    pub build: Option<Build>,
    /// Only after a commit. It outlasts suspensions and later commits.
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Live = 0,
    Building = 1,
}

#[derive(Clone, Default)]
pub struct Filter {
    control: Control,
    /// By `Role`.
    generations: [Option<Generation>; 2],
    /// When the live generation was committed or trusted. Like the next, it is not stored: it counts
    /// only within an epoch.
    confirmed_at: Millis,
    /// When the build was reserved, or last got ids from its scan.
    scanned_at: Millis,
}

/// What a read's filter says of its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// The filter is missing, or is not gating.
    Open,
    MayExist,
    /// With the age of the filter's mark, or zero if it has none.
    Absent(Millis),
}

impl Gate {
    pub const ALL: [Self; 3] = [Self::Open, Self::MayExist, Self::Absent(0)];

    /// As GUARD.BFCHECK says it, and GUARD.GET takes it.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Open => c"OPEN",
            Self::MayExist => c"MAYBE",
            Self::Absent(_) => c"ABSENT",
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::Absent(_))
    }
}

/// What a BFRESERVE may do.
#[derive(Debug, PartialEq)]
pub enum Opening {
    Free,
    /// The same call again: the build goes on.
    Retry,
    Taken,
}

impl Filter {
    pub fn ungated(live: Generation) -> Self {
        Self { generations: [Some(live), None], ..Self::default() }
    }

    pub fn generation(&self, role: Role) -> Option<&Generation> {
        self.generations[role as usize].as_ref()
    }

    pub fn generation_mut(&mut self, role: Role) -> Option<&mut Generation> {
        self.generations[role as usize].as_mut()
    }

    /// The live generation, else the one being built. A filter with neither is deleted.
    pub fn current(&self) -> Option<&Generation> {
        self.generations.iter().flatten().next()
    }

    pub fn bytes(&self) -> u64 {
        self.generations.iter().flatten().map(Generation::bytes).sum()
    }

    pub fn is_committed(&self) -> bool {
        self.control.committed_in.is_some()
    }

    /// Committed, and not suspended yet.
    pub fn can_be_suspended(&self) -> bool {
        self.control.gating_until.is_some()
    }

    #[inline]
    pub fn mark_age(&self, now: Millis) -> Option<Millis> {
        self.control.mark.map(|mark| mark.age(now))
    }

    pub fn mark_time(&self) -> Option<Millis> {
        self.control.mark.map(|mark| mark.time)
    }

    #[inline]
    pub fn gate(&self, id: &[u8], now: Now, cpu: impl Cpu) -> Gate {
        match self.generation(Role::Live).filter(|_| self.is_gating(now)) {
            Some(live) if live.contains(id, cpu) => Gate::MayExist,
            Some(_) => Gate::Absent(self.mark_age(now.time).unwrap_or(0)),
            None => Gate::Open,
        }
    }

    /// The seed of the current generation, if that is nearly full.
    pub fn nearly_full(&self) -> Option<u64> {
        self.current().filter(|current| current.is_nearly_full()).map(Generation::seed)
    }

    /// On a replica, its primary's. Otherwise one that can still be committed.
    pub fn build(&self, now: Now) -> Option<&Build> {
        let is_valid = now.is_replica() || self.has_every_add(Role::Building, now);
        self.control.build.as_ref().filter(|_| is_valid)
    }

    pub fn is_built_by(&self, token: &[u8], now: Now) -> bool {
        self.build(now).is_some_and(|build| build.token == token)
    }

    fn is_taken_by_another(&self, token: &[u8], now: Now) -> bool {
        // Either way, since the clock may have been set back.
        let is_active = |build: &Build| now.time.abs_diff(build.active_at) < ABANDONED_AFTER;
        self.build(now).is_some_and(|build| build.token != token && is_active(build))
    }

    pub fn opening(&self, token: &[u8], recipe: &Recipe, now: Now) -> Opening {
        let in_progress = self.generation(Role::Building).map(Generation::recipe);
        if self.is_taken_by_another(token, now) {
            Opening::Taken
        } else if self.is_built_by(token, now) && in_progress == Some(recipe) {
            Opening::Retry
        } else {
            Opening::Free
        }
    }

    pub fn reserve(&mut self, token: &[u8], generation: Generation, now: Now) {
        generation.set_whole_in(now.epoch);
        self.control.build =
            Some(Build { token: token.to_vec(), epoch: now.epoch, active_at: now.time });
        self.generations[Role::Building as usize] = Some(generation);
        self.scanned_at = now.time;
    }

    /// For a BFLOAD. False if it does not keep the build from being replaced.
    pub fn note_load(&mut self, has_ids: bool, now: Millis) -> bool {
        if has_ids {
            self.scanned_at = now;
        }
        let is_alive = now.abs_diff(self.scanned_at) < HUNG_AFTER;
        if is_alive {
            self.touch_build(now);
        }
        is_alive
    }

    pub fn touch_build(&mut self, now: Millis) {
        if let Some(build) = &mut self.control.build {
            build.active_at = now;
        }
    }

    pub fn commit(&mut self, gating_until: Millis, now: Millis) {
        if let Some(build) = self.control.build.take() {
            let mark = self.control.mark;
            self.control = Control {
                gating_until: Some(mark.map_or(gating_until, |mark| mark.until.min(gating_until))),
                committed_in: Some(build.epoch),
                build: None,
                mark,
            };
            self.generations = [self.generations[Role::Building as usize].take(), None];
            self.confirmed_at = now;
        }
    }

    /// Whether a mark of this time is no step back.
    pub fn takes_mark(&self, time: Millis, now: Now) -> bool {
        let is_ahead = |old: Mark| time < old.time && old.is_honoured(now);
        self.is_inherited(now) || (self.is_committed() && !self.control.mark.is_some_and(is_ahead))
    }

    /// For a mark that it takes. A suspended gate stays open.
    pub fn mark(&mut self, time: Millis, trust: Millis, now: Now) {
        let until = time + trust;
        self.control.mark = Some(Mark { time, until, timeline: Some(now.timeline()) });
        self.control.gating_until = self.control.gating_until.map(|_| until);
        self.confirm(now);
    }

    pub fn abort(&mut self) {
        self.control.build = None;
        self.generations[Role::Building as usize] = None;
    }

    pub fn suspend(&mut self) {
        self.control.gating_until = None;
        self.end_journal();
    }

    /// A writer could not make its adds. False for a marked filter, which gets them from its feed.
    pub fn report_lost_adds(&self) -> bool {
        let is_concerned = self.control.mark.is_none();
        if is_concerned {
            self.doubt();
        }
        is_concerned
    }

    fn end_journal(&mut self) {
        self.generations.iter_mut().flatten().for_each(Generation::end_journal);
    }
}
