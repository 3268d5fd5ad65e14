//! A filter key: a live generation, perhaps another being built, and whether the gate is on.
//!
//! An *epoch* is a random number that a node draws when it starts or is promoted. Adds may have
//! been lost between epochs, so a build from another is void, and a commit from another is inherited.

mod codec;
mod compact;
mod generation;
mod layer;
mod mark;
mod sizing;
#[cfg(test)]
mod tests;

pub use codec::{CHUNK_BYTES, Outline};
pub use generation::{
    Generation, LARGEST_CAPACITY, LARGEST_EXPANSION, LOWEST_ERROR_RATE, Progress, Recipe,
};
pub use guard_filter::blocked::Block;
pub use guard_filter::cpu::{Cpu, Portable};
pub use layer::{Layout, Shape};
pub use mark::{Mark, Present};

use super::Millis;
use super::duration::MINUTE;
use std::ffi::CStr;

pub const LONGEST_TOKEN: usize = 1024;
/// A build that has been silent for this long may be replaced.
const ABANDONED_AFTER: Millis = MINUTE;
const NEARLY_FULL: f64 = 0.7;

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
        Self { control: Control::default(), generations: [Some(live), None] }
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

    #[inline]
    pub fn is_gating(&self, present: Present) -> bool {
        self.control.gating_until.is_some_and(|end| present.now < end)
            && self.control.mark.is_none_or(|mark| mark.is_honoured(present))
    }

    /// `None` unless it is gating.
    pub fn gating_until(&self, present: Present) -> Option<Millis> {
        self.control.gating_until.filter(|_| self.is_gating(present))
    }

    pub fn is_committed(&self) -> bool {
        self.control.committed_in.is_some()
    }

    /// Gating, or lapsed: a mark would turn the gate on.
    pub fn can_be_suspended(&self) -> bool {
        self.control.gating_until.is_some()
    }

    #[inline]
    pub fn mark_age(&self, now: Millis) -> Option<Millis> {
        self.control.mark.map(|mark| mark.age(now))
    }

    pub fn state(&self, present: Present) -> &'static str {
        match self.control {
            _ if self.is_gating(present) => "gating",
            Control { gating_until: Some(_), .. } => "lapsed",
            Control { committed_in: Some(_), .. } => "suspended",
            _ => "uncommitted",
        }
    }

    #[inline]
    pub fn gate(&self, id: &[u8], present: Present, cpu: impl Cpu) -> Gate {
        match self.generation(Role::Live).filter(|_| self.is_gating(present)) {
            Some(live) if live.contains(id, cpu) => Gate::MayExist,
            Some(_) => Gate::Absent(self.mark_age(present.now).unwrap_or(0)),
            None => Gate::Open,
        }
    }

    pub fn is_inherited(&self, epoch: u64) -> bool {
        self.control.committed_in.is_some_and(|committed_in| committed_in != epoch)
    }

    /// The seed of the current generation, if that is nearly full.
    pub fn nearly_full(&self) -> Option<u64> {
        self.current().filter(|current| current.fill_ratio() > NEARLY_FULL).map(Generation::seed)
    }

    pub fn build(&self, epoch: u64) -> Option<&Build> {
        self.control.build.as_ref().filter(|build| build.epoch == epoch)
    }

    pub fn is_built_by(&self, token: &[u8], epoch: u64) -> bool {
        self.build(epoch).is_some_and(|build| build.token == token)
    }

    pub fn opening(&self, wanted: &Build, recipe: &Recipe) -> Opening {
        let in_progress = self.generation(Role::Building).map(Generation::recipe);
        match self.build(wanted.epoch) {
            Some(build) if build.token == wanted.token => {
                if in_progress == Some(recipe) {
                    Opening::Retry
                } else {
                    Opening::Free
                }
            }
            // Either way, since the clock may have been set back.
            Some(build) if wanted.active_at.abs_diff(build.active_at) < ABANDONED_AFTER => {
                Opening::Taken
            }
            _ => Opening::Free,
        }
    }

    pub fn reserve(&mut self, build: Build, generation: Generation) {
        self.control.build = Some(build);
        self.generations[Role::Building as usize] = Some(generation);
    }

    pub fn touch_build(&mut self, now: Millis) {
        if let Some(build) = &mut self.control.build {
            build.active_at = now;
        }
    }

    pub fn commit(&mut self, gating_until: Millis) {
        if let Some(build) = self.control.build.take() {
            let mark = self.control.mark;
            self.control = Control {
                gating_until: Some(mark.map_or(gating_until, |mark| mark.until.min(gating_until))),
                committed_in: Some(build.epoch),
                build: None,
                mark,
            };
            self.generations = [self.generations[Role::Building as usize].take(), None];
        }
    }

    /// Whether a mark of this time is no step back.
    pub fn takes_mark(&self, time: Millis, present: Present) -> bool {
        self.is_committed()
            && self.control.mark.is_none_or(|old| old.time <= time || !old.is_honoured(present))
    }

    /// For a mark that it takes. A suspended gate stays open.
    pub fn mark(&mut self, time: Millis, trust: Millis, present: Present) {
        let until = time + trust;
        self.control.mark = Some(Mark { time, until, timeline: present.timeline });
        self.control.gating_until = self.control.gating_until.map(|_| until);
    }

    pub fn abort(&mut self) {
        self.control.build = None;
        self.generations[Role::Building as usize] = None;
    }

    pub fn suspend(&mut self) {
        self.control.gating_until = None;
        self.end_journal();
    }

    fn end_journal(&mut self) {
        self.generations.iter_mut().flatten().for_each(Generation::end_journal);
    }
}
