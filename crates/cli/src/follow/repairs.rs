//! Which caches need a repair, and what the upkeep should do next.
//!
//! One repair serves every gap: the filter is suspended, what is cached is removed, and the filter is
//! built again. Only then is it marked.

use std::time::{Duration, Instant};

const INSPECT_EVERY: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Clear,
    Build,
    /// It is whole. Its filter is built again if that has gone, or is nearly full.
    Inspect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    pub cache: usize,
    pub step: Step,
}

#[derive(Clone)]
struct State {
    step: Step,
    due: Instant,
    backoff: Duration,
}

pub struct Repairs {
    caches: Vec<State>,
    /// With whether it still counts: a gap may have come after it began.
    running: Option<(Task, bool)>,
}

impl Repairs {
    pub fn new(count: usize, now: Instant) -> Self {
        let whole = State { step: Step::Inspect, due: now, backoff: INSPECT_EVERY };
        Self { caches: vec![whole; count], running: None }
    }

    pub fn is_whole(&self, cache: usize) -> bool {
        self.caches[cache].step == Step::Inspect
    }

    /// Returns whether it was whole.
    pub fn note_gap(&mut self, cache: usize, now: Instant) -> bool {
        if let Some((task, counts)) = &mut self.running {
            *counts &= task.cache != cache;
        }
        let was_whole = self.is_whole(cache);
        self.caches[cache] = State { step: Step::Clear, due: now, backoff: INSPECT_EVERY };
        was_whole
    }

    /// One task at a time. Stale values go before any filter is built.
    pub fn start(&mut self, now: Instant) -> Option<Task> {
        if self.running.is_some() {
            return None;
        }
        let due = self.caches.iter().enumerate().filter(|(_, state)| state.due <= now);
        let (cache, state) = due.min_by_key(|(_, state)| (state.step as u8, state.due))?;
        let task = Task { cache, step: state.step };
        self.running = Some((task, true));
        Some(task)
    }

    /// Returns the cache, if this made it whole.
    pub fn finish(&mut self, has_succeeded: bool, now: Instant) -> Option<usize> {
        let (Task { cache, step }, _) = self.running.take().filter(|(_, counts)| *counts)?;
        let backoff = self.caches[cache].backoff;
        let (next, wait, backoff) = match step {
            _ if !has_succeeded => (step, backoff, LONGEST_BACKOFF.min(backoff * 2)),
            Step::Clear => (Step::Build, Duration::ZERO, INSPECT_EVERY),
            Step::Build | Step::Inspect => (Step::Inspect, INSPECT_EVERY, INSPECT_EVERY),
        };
        self.caches[cache] = State { step: next, due: now + wait, backoff };
        (has_succeeded && step == Step::Build).then_some(cache)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_during_a_repair_starts_it_again() {
        let now = Instant::now();
        let mut repairs = Repairs::new(1, now);
        assert!(repairs.note_gap(0, now));
        let mut steps = Vec::new();
        while !repairs.is_whole(0) {
            steps.push(repairs.start(now).unwrap().step);
            assert_eq!(repairs.start(now), None);
            if steps.len() == 2 {
                assert!(!repairs.note_gap(0, now));
            }
            repairs.finish(true, now);
        }
        assert_eq!(steps, [Step::Clear, Step::Build, Step::Clear, Step::Build]);
    }

    #[test]
    fn a_failing_build_backs_off_clears_nothing_again_and_holds_up_no_other_cache() {
        let now = Instant::now();
        let at = |seconds| now + Duration::from_secs(seconds);
        let mut repairs = Repairs::new(2, now);
        repairs.note_gap(0, now);
        let mut builds = Vec::new();
        let mut others = Vec::new();
        for second in 0..9 {
            while let Some(task) = repairs.start(at(second)) {
                let is_build = task.step == Step::Build;
                if is_build {
                    builds.push(second)
                } else {
                    others.push(task.step)
                }
                assert_eq!(repairs.finish(!is_build, at(second)), None);
            }
        }
        assert_eq!(builds, [0, 1, 3, 7]);
        assert_eq!(others, [&[Step::Clear][..], &[Step::Inspect; 9]].concat());
    }
}
