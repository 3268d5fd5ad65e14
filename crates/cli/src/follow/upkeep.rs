//! Does the slow work, clearing caches and building filters, while the log goes on being applied.

use super::filter_build::FilterBuild;
use super::plan::Cache;
use super::repairs::{Step, Task};
use super::worker::Worker;
use super::{clear, setup};
use crate::filter_info::FilterInfo;
use crate::nodes::{Router, accepted, is_refusal, keyed};
use anyhow::{Result, ensure};
use dblog::Database;
use guard_engine::filter::State;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

/// Its thread gives up when it is dropped.
pub struct Upkeep {
    tasks: Sender<Task>,
    outcomes: Receiver<Result<()>>,
    is_over: Arc<AtomicBool>,
}

/// The session's plan no longer fits the database, so the session must end.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Outdated(anyhow::Error);

impl Upkeep {
    pub fn start(worker: Worker) -> Self {
        let ((tasks, received), (sender, outcomes)) = (channel(), channel());
        let is_over = Arc::clone(&worker.is_over);
        thread::spawn(move || {
            let mut redis = None;
            for task in received {
                let outcome = work(&worker, task, &mut redis);
                if outcome.is_err() {
                    redis = None;
                }
                sender.send(outcome).ok();
            }
        });
        Self { tasks, outcomes, is_over }
    }

    pub fn begin(&self, task: Task) {
        self.tasks.send(task).ok();
    }

    pub fn finished(&self) -> Option<Result<()>> {
        self.outcomes.try_recv().ok()
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
    }
}

fn work(worker: &Worker, task: Task, kept: &mut Option<Router>) -> Result<()> {
    let cache = &worker.plan.caches[task.cache];
    let redis = match kept {
        Some(redis) => redis,
        None => kept.insert(Router::pinned(worker.layout.clone())?),
    };
    if task.step == Step::Clear {
        clear::run(worker, cache, redis)?;
        return checked_database(worker, cache).map(drop);
    }
    let shards = inspect(cache, redis)?;
    let is_unusable =
        |shard: &Option<FilterInfo>| shard.as_ref().is_none_or(|it| it.state == State::Uncommitted);
    // A commit would end an operator's suspension.
    let is_crowded = shards.iter().flatten().any(FilterInfo::is_nearly_full)
        && shards.iter().flatten().all(|shard| shard.state != State::Suspended);
    let is_replaced = |shard: &FilterInfo| shard.inherited && shard.state != State::Suspended;
    let cause = match task.step {
        _ if shards.is_empty() => return Ok(()),
        Step::Build => "for the repair",
        _ if shards.iter().any(is_unusable) => "since it is missing",
        _ if shards.iter().flatten().any(is_replaced) => "since another copy has replaced it",
        _ if is_crowded => "since it is over 70% full",
        _ => return Ok(()),
    };
    *kept = None;
    let mut database = checked_database(worker, cache)?;
    FilterBuild { worker, cache, old: shards.into_iter().flatten().next() }
        .run(&mut *database, cause)
}

/// What caused a gap may also have changed a column, or made the set-up unsafe.
fn checked_database(worker: &Worker, cache: &Cache) -> Result<Box<dyn Database>> {
    let mut database = worker.config.database.connect(worker.timeout)?;
    let mut check = || {
        let planned = &worker.plan.feed.tables[cache.table];
        let table = database.describe(&cache.settings.table.value)?;
        ensure!(table.covers(planned), "the columns of {planned} have changed");
        setup::refuse(&database.lacks(&worker.plan.feed)?)
    };
    check().map_err(Outdated)?;
    Ok(database)
}

/// By shard; `None` for one that is missing.
fn inspect(cache: &Cache, redis: &mut Router) -> Result<Vec<Option<FilterInfo>>> {
    let commands = cache.filters().iter().map(|filter| keyed("GUARD.BFINFO", filter.as_bytes()));
    let parse = |reply| match is_refusal(&reply, "ERR") {
        true => Ok(None),
        false => FilterInfo::parse(accepted(reply)?).map(Some),
    };
    redis.route(&Vec::from_iter(commands))?.into_iter().map(parse).collect()
}
