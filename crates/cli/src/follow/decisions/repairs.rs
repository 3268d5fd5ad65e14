//! Which jobs each cache needs after a gap, and when to run them.
//!
//! A cache's three jobs run side by side, so the gate waits for no sweep, and a row that has gone
//! waits for no reloads.

use dblog::Doubt;
use std::time::{Duration, Instant};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// Jobs that scan a table.
const MOST_SCANS: usize = 4;

/// Of two of a kind, the greater does all that the lesser would.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Job {
    Build(Build),
    /// Removes at once what must not be served.
    Purge(Purge),
    /// Removes values at a steady pace.
    Refresh(Refresh),
}

/// The reason for it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Build {
    Crowded,
    /// The filter holds ids that have gone, and gates meanwhile.
    Shrunk,
    /// It may lack ids, so its gate is open.
    Untrusted,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Purge {
    /// As the next. Each session asks for it anew, so it need not be remembered.
    Strays,
    GoneRows,
    MarkersToo,
    Everything,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Refresh {
    Tagged,
    Everything,
}

/// What a cache's jobs depend on.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub has_tags: bool,
    /// A row can go, and leave another with its id.
    pub has_shared_ids: bool,
    /// For so long after a change, a loader may still read the old row.
    pub settle: Option<Duration>,
}

#[derive(Clone, Default)]
struct Slot {
    wanted: Option<Job>,
    /// With when it began, and whether it still counts.
    running: Option<(Job, Instant, bool)>,
    rests_until: Option<Instant>,
    failures: u32,
    /// To be wanted at those times: the first is kept, and the second moves on.
    later: Vec<(Instant, Job)>,
}

pub struct Repairs {
    caches: Vec<[Slot; 3]>,
}

impl Job {
    fn slot(self) -> usize {
        match self {
            Self::Build(_) => 0,
            Self::Purge(_) => 1,
            Self::Refresh(_) => 2,
        }
    }

    pub fn scans(self) -> bool {
        !matches!(self, Self::Refresh(_) | Self::Purge(Purge::Everything))
    }
}

/// For what may be cached wrongly.
pub fn sweeps(doubt: Doubt, traits: Traits) -> Vec<Job> {
    let (purge, refresh) = match doubt {
        Doubt::Strays => (Some(Purge::Strays), None),
        Doubt::Removed if traits.has_shared_ids => {
            (Some(Purge::GoneRows), Some(Refresh::Everything))
        }
        Doubt::Removed => (Some(Purge::GoneRows), traits.has_tags.then_some(Refresh::Tagged)),
        Doubt::Emptied => (Some(Purge::Everything), None),
        Doubt::Values => (None, Some(Refresh::Everything)),
        Doubt::Anything => (Some(Purge::MarkersToo), Some(Refresh::Everything)),
    };
    purge.map(Job::Purge).into_iter().chain(refresh.map(Job::Refresh)).collect()
}

impl Slot {
    fn jobs(&self) -> impl Iterator<Item = Job> {
        self.wanted.into_iter().chain(self.running.map(|(job, ..)| job))
    }
}

impl Repairs {
    pub fn new(count: usize) -> Self {
        Self { caches: vec![Default::default(); count] }
    }

    /// Returns whether the one that is running no longer counts, and may as well stop.
    pub fn want(&mut self, cache: usize, job: Job) -> bool {
        let slot = &mut self.caches[cache][job.slot()];
        slot.wanted = slot.wanted.max(Some(job));
        // A sweep goes on to its end, or a stream of gaps would keep it from its last keys.
        let void = slot.running.as_mut().filter(|_| job == Job::Build(Build::Untrusted));
        void.map(|(.., counts)| *counts = false).is_some()
    }

    pub fn want_later(&mut self, cache: usize, job: Job, at: Instant) {
        match &mut self.caches[cache][job.slot()].later {
            later if later.len() < 2 => later.push((at, job)),
            later => later[1] = (at, later[1].1.max(job)),
        }
    }

    pub fn want_sweeps(&mut self, cache: usize, doubt: Doubt, traits: Traits, now: Instant) {
        for job in sweeps(doubt, traits) {
            self.want(cache, job);
            if let Some(settle) = traits.settle.filter(|_| doubt != Doubt::Strays) {
                self.want_later(cache, job, now + settle);
            }
        }
    }

    pub fn is_building(&self, cache: usize) -> bool {
        self.caches[cache][0].jobs().next().is_some()
    }

    pub fn is_repairing(&self, cache: usize) -> bool {
        self.caches[cache].iter().flat_map(Slot::jobs).any(|job| job != Job::Build(Build::Crowded))
    }

    /// Whether nothing that it holds may be out of date.
    pub fn is_whole(&self, cache: usize) -> bool {
        let is_idle = |slot: &Slot| slot.jobs().all(|job| job == Job::Purge(Purge::Strays));
        self.caches[cache][1..].iter().all(|slot| is_idle(slot) && slot.later.is_empty())
    }

    /// Whether no marker may hide a row. A sweep of everything may stand in for one of the markers.
    pub fn has_current_markers(&self, cache: usize) -> bool {
        let slot = &self.caches[cache][Job::Purge(Purge::MarkersToo).slot()];
        let later = slot.later.iter().map(|(_, job)| *job);
        slot.jobs().chain(later).all(|job| job < Job::Purge(Purge::MarkersToo))
    }

    pub fn keeps_failing(&self, cache: usize) -> bool {
        self.caches[cache].iter().any(|slot| slot.failures >= 3)
    }

    /// The jobs to begin now, of those that are `possible`.
    pub fn start(
        &mut self,
        now: Instant,
        possible: impl Fn(usize, Job) -> bool,
    ) -> Vec<(usize, Job)> {
        let running = self.caches.iter().flatten().filter_map(|slot| slot.running);
        let (mut scans, mut begun) = (running.filter(|(job, ..)| job.scans()).count(), Vec::new());
        for kind in 0..3 {
            for (cache, slot) in self.caches.iter_mut().map(|slots| &mut slots[kind]).enumerate() {
                let due = slot.later.extract_if(.., |(at, _)| *at <= now).map(|(_, job)| job).max();
                slot.wanted = slot.wanted.max(due);
                let is_free =
                    slot.running.is_none() && slot.rests_until.is_none_or(|end| end <= now);
                let may_begin = |job: &mut Job| {
                    is_free && possible(cache, *job) && (scans < MOST_SCANS || !job.scans())
                };
                if let Some(job) = slot.wanted.take_if(may_begin) {
                    slot.running = Some((job, now, true));
                    scans += usize::from(job.scans());
                    begun.push((cache, job));
                }
            }
        }
        begun
    }

    /// Returns whether it still counted.
    pub fn finish(&mut self, cache: usize, job: Job, has_succeeded: bool, now: Instant) -> bool {
        let slot = &mut self.caches[cache][job.slot()];
        let Some((_, began, counts)) = slot.running.take() else { return false };
        let rest = if counts && !has_succeeded {
            slot.wanted = slot.wanted.max(Some(job));
            slot.failures += 1;
            FIRST_BACKOFF * 2_u32.pow(slot.failures.min(16) - 1)
        } else {
            slot.failures = 0;
            // While gaps keep coming, the database is scanned for half of the time at most.
            if slot.wanted.is_some() && job.scans() { now - began } else { Duration::ZERO }
        };
        slot.rests_until = Some(now + rest.min(LONGEST_BACKOFF));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    const BUILD: Job = Job::Build(Build::Untrusted);

    #[test]
    fn rows_that_have_only_gone_cost_no_reload_of_the_others() {
        let plain = Traits::default();
        assert_eq!(sweeps(Doubt::Removed, plain), [Job::Purge(Purge::GoneRows)]);
        let refresh = |traits| sweeps(Doubt::Removed, traits)[1];
        assert_eq!(refresh(Traits { has_tags: true, ..plain }), Job::Refresh(Refresh::Tagged));
        assert_eq!(
            refresh(Traits { has_shared_ids: true, ..plain }),
            Job::Refresh(Refresh::Everything)
        );
    }

    #[test]
    fn a_failing_build_backs_off_and_holds_up_nothing_else() {
        let now = Instant::now();
        let mut repairs = Repairs::new(2);
        repairs.want(0, BUILD);
        let (mut builds, mut others) = (Vec::new(), 0);
        for second in 0..9 {
            let now = now + Duration::from_secs(second);
            repairs.want(1, BUILD);
            repairs.want_sweeps(0, Doubt::Emptied, Traits::default(), now);
            for (cache, job) in repairs.start(now, |_, _| true) {
                let fails = (cache, job) == (0, BUILD);
                if fails {
                    builds.push(second)
                } else {
                    others += 1
                }
                assert!(repairs.finish(cache, job, !fails, now));
            }
        }
        assert_eq!((builds, others), (vec![0, 1, 3, 7], 18));
    }

    /// A need is met only by a job that is as thorough, began after it, and succeeded.
    #[test]
    fn a_cache_is_whole_only_when_every_gap_has_had_its_jobs() {
        let doubts = [Doubt::Removed, Doubt::Emptied, Doubt::Values, Doubt::Anything];
        for seed in 0..200 {
            let (mut rng, mut now) = (StdRng::seed_from_u64(seed), Instant::now());
            let settle = rng.random_bool(0.5).then_some(Duration::from_secs(7));
            let traits = Traits { has_tags: rng.random(), settle, ..Traits::default() };
            let (mut repairs, mut needs, mut running) = (Repairs::new(6), Vec::new(), Vec::new());
            for step in 0..900 {
                now += Duration::from_secs(1);
                if step < 100 && rng.random_bool(0.5) {
                    let (cache, doubt) =
                        (rng.random_range(0..6), *doubts.choose(&mut rng).unwrap());
                    repairs.want_sweeps(cache, doubt, traits, now);
                    let at = now + settle.unwrap_or_default();
                    needs.extend(sweeps(doubt, traits).into_iter().map(|job| (cache, job, at)));
                    if doubt == Doubt::Anything {
                        repairs.want(cache, BUILD);
                        needs.push((cache, BUILD, now));
                    }
                }
                running.extend(
                    repairs
                        .start(now, |_, _| true)
                        .into_iter()
                        .map(|(cache, job)| (cache, job, now)),
                );
                assert!(running.iter().filter(|(_, job, _)| job.scans()).count() <= MOST_SCANS);
                for (cache, job, began) in
                    Vec::from_iter(running.extract_if(.., |_| rng.random_bool(0.3)))
                {
                    let has_succeeded = step > 100 || rng.random_bool(0.8);
                    let counted = repairs.finish(cache, job, has_succeeded, now);
                    let is_met = |(of, need, at): &(usize, Job, Instant)| {
                        (*of, need.slot()) == (cache, job.slot()) && *need <= job && *at <= began
                    };
                    needs.retain(|need| !(has_succeeded && counted && is_met(need)));
                    let is_trusted = job == BUILD && has_succeeded && counted;
                    assert!(
                        !is_trusted || !needs.iter().any(|it| (it.0, it.1) == (cache, BUILD)),
                        "{seed}"
                    );
                }
                for (cache, need, _) in &needs {
                    let hides_rows = *need == Job::Purge(Purge::MarkersToo);
                    assert!(!(hides_rows && repairs.has_current_markers(*cache)), "{seed}");
                    assert!(
                        if *need == BUILD {
                            repairs.is_building(*cache)
                        } else {
                            !repairs.is_whole(*cache)
                        },
                        "{seed}"
                    );
                }
            }
            assert!(needs.is_empty() && (0..6).all(|cache| !repairs.is_repairing(cache)), "{seed}");
        }
    }
}
