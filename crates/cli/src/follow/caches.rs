//! What is known of each cache and its filter, and the jobs that make good each gap in that.

use super::context::{Context, Fed, Notice};
use super::decisions::record::{CacheRecord, Record, digest};
use super::decisions::repairs::{Build, Job, Repairs, sweeps};
use super::decisions::resumption::{self, Shard};
use super::decisions::settling::Settling;
use super::jobs::{self, Running};
use super::ledger::Ledger;
use super::plan::{Binding, Plan};
use super::{filters, readiness};
use crate::nodes::Router;
use crate::text::one_line;
use anyhow::Result;
use dblog::definition::{self, Definition};
use dblog::{Doubt, Gap, Log};
use guard_engine::feeds::Standing;
use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A table that has been missing for so long is not in the middle of a swap. Its rows have gone.
const MISSING_FOR: Duration = Duration::from_secs(2);

pub struct Caches {
    context: Arc<Context>,
    pub plan: Arc<Plan>,
    pub states: Vec<State>,
    repairs: Repairs,
    running: Vec<(usize, Job, Running)>,
}

#[derive(Default)]
pub struct State {
    pub fed: Option<Fed>,
    pub settling: Settling,
    /// Its settings and its definition, as they are stored.
    record: CacheRecord,
    trouble: Option<String>,
    last_error: Option<String>,
    missing_since: Option<Instant>,
    /// The log has told of a gap that is not yet made good, and whether that is more than a check.
    announced: Option<bool>,
}

impl Caches {
    pub fn new(context: &Arc<Context>, plan: Arc<Plan>) -> Self {
        let states = plan.caches.iter().map(|_| State::default()).collect();
        let repairs = Repairs::new(plan.caches.len());
        Self { context: Arc::clone(context), plan, states, repairs, running: Vec::new() }
    }

    /// Believes of each cache only what the stored record proves.
    pub fn resume(
        &mut self,
        stored: Option<&Record>,
        ledger: &Ledger,
        redis: &mut Router,
        log: &mut dyn Log,
    ) -> Result<()> {
        let (plan, definitions) = (Arc::clone(&self.plan), ledger.definitions(redis)?);
        for (index, (cache, now)) in plan.caches.iter().zip(&plan.definitions).enumerate() {
            let record = stored.and_then(|stored| stored.cache(&cache.settings.record().settings));
            let before = record.and_then(|record| match record.definition == digest(now) {
                true => Some(now),
                false => definitions.get(&record.definition),
            });
            let Some((record, before)) = record.zip(before) else {
                let cause = match (stored, record) {
                    (None, _) => "Redis has no position for this follower",
                    (_, None) => "its settings have changed",
                    _ => "its tables have changed",
                };
                self.note_gap(redis, index, &Doubt::Anything.because(cause))?;
                continue;
            };
            let found = filters::read(redis, &cache.filters)?;
            let shards = Vec::from_iter(cache.filters.iter().zip(&found).map(|(key, info)| {
                info.as_ref().map(|info| Shard {
                    generation: info.generation,
                    mark_time: info.mark_time,
                    is_inherited: info.inherited,
                    marked_with_position: ledger.marked_at(key),
                })
            }));
            match record.fed.as_ref().and_then(|fed| resumption::still_fed(fed, &shards)) {
                _ if shards.is_empty() => {}
                Some(generations) => {
                    if found.iter().flatten().any(|shard| shard.inherited) {
                        filters::lapse(redis, &cache.filters, &found)?;
                    }
                    self.set_fed(index, Some(generations.into()));
                }
                None => {
                    self.distrust_filter(redis, index, "it is missing, unfinished or another copy")?
                }
            }
            if !record.is_whole {
                self.announce(index, &Doubt::Anything.because("a repair was cut short"));
                self.repairs.want_sweeps(index, Doubt::Anything, cache.traits(), Instant::now());
            }
            self.judge(redis, index, before, log)?;
            for gap in definition::while_unwatched(before, now) {
                self.note_gap(redis, index, &gap)?;
            }
        }
        self.note_plan(redis, ledger)
    }

    /// For a plan that has been surveyed since the log was last read.
    pub fn adopt(
        &mut self,
        plan: Plan,
        ledger: &Ledger,
        redis: &mut Router,
        log: &mut dyn Log,
    ) -> Result<()> {
        let old = std::mem::replace(&mut self.plan, Arc::new(plan));
        for (index, before) in old.definitions.iter().enumerate() {
            self.judge(redis, index, before, log)?;
            if old.caches[index].is_denied && !self.plan.caches[index].is_denied {
                self.note_gap(redis, index, &Doubt::Anything.because("its changes were dropped"))?;
            }
            match (old.caches[index].filters.is_empty(), self.plan.caches[index].filters.is_empty())
            {
                (true, false) => self.distrust_filter(redis, index, "it has been another's")?,
                (false, true) => {
                    self.set_fed(index, None);
                    self.want_build(index, Build::Untrusted);
                }
                _ => {}
            }
        }
        log.retarget(&self.plan.feed)?;
        self.note_plan(redis, ledger)
    }

    fn judge(
        &mut self,
        redis: &mut Router,
        index: usize,
        before: &Definition,
        log: &mut dyn Log,
    ) -> Result<()> {
        let gaps = definition::compare(before, &self.plan.definitions[index], log)?;
        gaps.iter().try_for_each(|gap| self.note_gap(redis, index, gap))
    }

    fn note_plan(&mut self, redis: &mut Router, ledger: &Ledger) -> Result<()> {
        let (plan, mut definitions) = (Arc::clone(&self.plan), BTreeMap::new());
        for (index, (cache, state)) in plan.caches.iter().zip(&mut self.states).enumerate() {
            let definition = digest(&plan.definitions[index]);
            definitions.insert(definition.clone(), &plan.definitions[index]);
            state.record = CacheRecord { definition, ..cache.settings.record() };
            let is_missing = cache.binding == Binding::Missing;
            state.missing_since =
                is_missing.then(|| state.missing_since.unwrap_or_else(Instant::now));
            let trouble = readiness::summary(plan.lacks_of(Some(index)))
                .map(|it| format!("{}: {it}", cache.name()));
            match &trouble {
                _ if trouble == state.trouble => {}
                Some(trouble) => {
                    let mut found = filters::read(redis, &cache.filters)?;
                    // One that has been replaced is open already, and must not be adopted.
                    found.iter_mut().for_each(|shard| _ = shard.take_if(|it| it.inherited));
                    filters::lapse(redis, &cache.filters, &found)?;
                    eprintln!("warning: cannot follow {trouble}");
                }
                None => eprintln!("{}: it lacks nothing now", cache.name()),
            }
            state.trouble = trouble;
        }
        self.context.view().plan = Arc::clone(&plan);
        ledger.store_definitions(redis, &definitions)
    }

    pub fn note_gap(&mut self, redis: &mut Router, index: usize, gap: &Gap) -> Result<()> {
        self.repairs.want_sweeps(
            index,
            gap.doubt,
            self.plan.caches[index].traits(),
            Instant::now(),
        );
        match gap.doubt {
            Doubt::Anything => self.open_gate(redis, index)?,
            Doubt::Removed | Doubt::Emptied => self.want_build(index, Build::Shrunk),
            Doubt::Strays | Doubt::Values => {}
        }
        // Last, so that whoever reads the line finds the gate open.
        if gap.doubt != Doubt::Strays {
            self.announce(index, gap);
        }
        Ok(())
    }

    fn announce(&mut self, index: usize, Gap { doubt, cause }: &Gap) {
        let (name, state) = (self.plan.caches[index].name(), &mut self.states[index]);
        let is_repair = *doubt != Doubt::Removed;
        if state.announced < Some(is_repair) {
            let what = if is_repair { "repairing" } else { "looking for rows that have gone" };
            eprintln!("{name}: {what}: {}", cause.replace(char::is_control, " "));
            state.announced = Some(is_repair);
            if is_repair {
                self.context.status.began_repair();
            }
        }
    }

    /// A filter has refused a mark. One that is being built does so as it is committed.
    pub fn note_refusal(&mut self, redis: &mut Router, index: usize) -> Result<()> {
        match self
            .running
            .iter()
            .any(|(cache, job, _)| *cache == index && matches!(job, Job::Build(_)))
        {
            true => Ok(()),
            false => {
                self.distrust_filter(redis, index, "it is missing, or another copy has replaced it")
            }
        }
    }

    fn distrust_filter(&mut self, redis: &mut Router, index: usize, cause: &str) -> Result<()> {
        self.open_gate(redis, index)?;
        eprintln!("{}: its filter is to be built again: {cause}", self.plan.caches[index].name());
        Ok(())
    }

    fn open_gate(&mut self, redis: &mut Router, index: usize) -> Result<()> {
        let was_open = self.states[index].fed.is_none() && self.repairs.is_building(index);
        self.set_fed(index, None);
        self.want_build(index, Build::Untrusted);
        if was_open { Ok(()) } else { filters::suspend(redis, &self.plan.caches[index].filters) }
    }

    fn want_build(&mut self, index: usize, reason: Build) {
        if self.plan.caches[index].settings.filter.is_some()
            && self.repairs.want(index, Job::Build(reason))
        {
            self.running.retain(|(cache, job, _)| *cache != index || !matches!(job, Job::Build(_)));
        }
    }

    fn set_fed(&mut self, index: usize, fed: Option<Fed>) {
        self.context.view().fed[index].clone_from(&fed);
        self.states[index].fed = fed;
    }

    /// A key's settle window could be kept neither in Redis nor here.
    pub fn note_overflows(&mut self) {
        for (index, (cache, state)) in self.plan.caches.iter().zip(&mut self.states).enumerate() {
            let Some(settle) = cache.settings.settle.filter(|_| state.settling.take_overflow())
            else {
                continue;
            };
            for job in sweeps(Doubt::Anything, cache.traits()) {
                self.repairs.want_later(index, job, Instant::now() + settle);
            }
        }
    }

    pub fn start_jobs(&mut self) {
        let possible = |index: usize, job: Job| match (job, self.plan.caches[index].binding) {
            _ if self.plan.caches[index].is_denied => false,
            (Job::Build(_), _) => !self.plan.is_in_trouble(index),
            (_, Binding::Missing) if job.scans() => {
                self.states[index].missing_since.is_some_and(|since| since.elapsed() >= MISSING_FOR)
            }
            (_, binding) => binding == Binding::Whole || !job.scans(),
        };
        for (index, job) in self.repairs.start(Instant::now(), possible) {
            self.running.push((
                index,
                job,
                jobs::start(&self.context, index, &self.plan.caches[index], job),
            ));
        }
    }

    pub fn take(&mut self, redis: &mut Router, notice: Notice) -> Result<()> {
        let is_current = |cache: usize, fed| self.states[cache].fed == Some(fed);
        match notice {
            Notice::Crowded { cache, fed }
                if is_current(cache, fed.clone()) && !self.repairs.is_building(cache) =>
            {
                self.want_build(cache, Build::Crowded);
            }
            Notice::Missed { cache, fed, finding } if is_current(cache, fed.clone()) => {
                self.open_gate(redis, cache)?;
                self.context.status.missed(finding.clone());
                eprintln!("warning: the inspector has found that {finding}");
                self.note_gap(redis, cache, &Doubt::Anything.because("the log has missed a row"))?;
            }
            Notice::Finished { cache, job, outcome } => self.finish(redis, cache, job, outcome)?,
            _ => {}
        }
        Ok(())
    }

    fn finish(
        &mut self,
        redis: &mut Router,
        index: usize,
        job: Job,
        outcome: Result<Option<Fed>>,
    ) -> Result<()> {
        self.running
            .retain(|(cache, it, _)| *cache != index || discriminant(it) != discriminant(&job));
        let counts = self.repairs.finish(index, job, outcome.is_ok(), Instant::now());
        match outcome {
            // It may have been committed as the gap came.
            _ if !counts => filters::suspend(redis, &self.plan.caches[index].filters)?,
            Ok(Some(fed)) => self.set_fed(index, Some(fed)),
            Ok(None) => {}
            Err(error) => {
                eprintln!("warning: {}; trying again", one_line(&error));
                self.context.status.count_error();
                self.states[index].last_error = Some(one_line(&error));
            }
        }
        let state = &mut self.states[index];
        if !self.repairs.is_repairing(index) && state.announced.take().is_some() {
            eprintln!("{}: up to date", self.plan.caches[index].name());
        }
        Ok(())
    }

    /// The generation of that shard, if it may be marked.
    pub fn to_mark(&self, index: usize, shard: usize) -> Option<u64> {
        let state = &self.states[index];
        state.fed.as_ref().filter(|_| state.trouble.is_none())?.get(shard).copied()
    }

    pub fn standings(&self) -> Vec<Standing> {
        let standing = |index| match index {
            _ if self.plan.is_in_trouble(index) => Standing::Doubtful,
            _ if self.repairs.is_whole(index) => Standing::Current,
            _ if self.repairs.has_current_markers(index) => Standing::MarkersCurrent,
            _ => Standing::Doubtful,
        };
        (0..self.states.len()).map(standing).collect()
    }

    pub fn describe(&self, record: &mut Record) {
        let is_denied = |index: usize| self.plan.caches[index].is_denied;
        let describe = |(index, state): (usize, &State)| CacheRecord {
            is_whole: self.repairs.is_whole(index) && state.settling.is_idle() && !is_denied(index),
            fed: state.fed.as_ref().filter(|_| !is_denied(index)).map(|fed| digest(&&fed[..])),
            ..state.record.clone()
        };
        record.caches = self.states.iter().enumerate().map(describe).collect();
        record.condition.repairing =
            (0..self.states.len()).filter(|it| self.repairs.is_repairing(*it)).count();
        let failing = |(index, state): (usize, &State)| {
            let error = state.last_error.as_ref().filter(|_| self.repairs.keeps_failing(index))?;
            Some(format!("{}: its repair keeps failing: {error}", self.plan.caches[index].name()))
        };
        let troubles = self
            .states
            .iter()
            .enumerate()
            .filter_map(|it| it.1.trouble.clone().or_else(|| failing(it)));
        let harm = self.plan.listed.iter().filter(|it| it.fails_writes).map(|it| it.as_lack());
        record.condition.troubles =
            harm.filter_map(|it| readiness::summary([&it].into_iter())).chain(troubles).collect();
    }
}
