//! Does the slow work, clearing caches and building filters, while the log goes on being applied.

use super::config::Config;
use super::filter_build::FilterBuild;
use super::plan::{Cache, Plan};
use super::repairs::{Step, Task};
use super::status::Status;
use super::{effects, setup};
use crate::clear::Cached;
use crate::filter_info::{FilterInfo, NEARLY_FULL};
use crate::primaries::{Layout, Primaries, accepted, is_refusal, keyed};
use crate::text::grouped;
use anyhow::{Result, ensure};
use dblog::Database;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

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

pub struct Worker {
    pub config: Config,
    pub plan: Arc<Plan>,
    /// The session's own. Work done on other nodes could be lost without the session's knowing.
    pub layout: Layout,
    pub session: String,
    pub timeout: Duration,
    pub status: Arc<Status>,
    pub is_over: Arc<AtomicBool>,
}

impl Upkeep {
    pub fn start(worker: Worker) -> Self {
        let ((tasks, received), (sender, outcomes)) = (channel(), channel());
        let is_over = Arc::clone(&worker.is_over);
        thread::spawn(move || {
            let mut redis = None;
            for task in received {
                let outcome = worker.work(task, &mut redis);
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

impl Worker {
    pub fn ensure_wanted(&self) -> Result<()> {
        ensure!(!self.is_over.load(Ordering::SeqCst), "the session has ended");
        Ok(())
    }

    fn work(&self, task: Task, kept: &mut Option<Primaries>) -> Result<()> {
        let cache = &self.plan.caches[task.cache];
        let redis = match kept {
            Some(redis) => redis,
            None => kept.insert(Primaries::connect(self.layout.clone())?),
        };
        if task.step == Step::Clear {
            self.clear(cache, redis)?;
            return self.checked_database(cache).map(drop);
        }
        let shards = inspect(cache, redis)?;
        let is_unusable =
            |shard: &Option<FilterInfo>| shard.as_ref().is_none_or(|it| it.state == "uncommitted");
        // A commit would end an operator's suspension.
        let is_crowded = shards.iter().flatten().any(|shard| shard.fill_ratio > NEARLY_FULL)
            && shards.iter().flatten().all(|shard| shard.state != "suspended");
        let cause = match task.step {
            _ if shards.is_empty() => return Ok(()),
            Step::Build => "for the repair",
            _ if shards.iter().any(is_unusable) => "since it is missing",
            _ if is_crowded => "since it is over 70% full",
            _ => return Ok(()),
        };
        *kept = None;
        let mut database = self.checked_database(cache)?;
        FilterBuild { worker: self, cache, old: shards.into_iter().flatten().next() }
            .run(&mut *database, cause)
    }

    /// What caused a gap may also have changed a column, or made the set-up unsafe.
    fn checked_database(&self, cache: &Cache) -> Result<Box<dyn Database>> {
        let mut database = self.config.database.connect(self.timeout)?;
        let mut check = || {
            let planned = &self.plan.feed.tables[cache.table];
            let table = database.describe(&cache.settings.table.value)?;
            ensure!(table.covers(planned), "the columns of {planned} have changed");
            setup::refuse(&database.lacks(&self.plan.feed)?)
        };
        check().map_err(Outdated)?;
        Ok(database)
    }

    fn clear(&self, cache: &Cache, redis: &mut Primaries) -> Result<()> {
        let rest = cache.keys.as_ref().map(|keys| keys.rest_pattern()).transpose()?;
        let own = cache.keys.iter().flat_map(|keys| &keys.prefixes);
        let own = own.map(|prefix| Cached { prefix, rest: rest.as_ref(), is_only_entries: false });
        let tagged = cache.settings.tagged_prefixes.iter();
        let tagged = tagged.map(|prefix| Cached { prefix, rest: None, is_only_entries: true });
        let (start, mut count) = (Instant::now(), 0);
        let before = redis.read_layout()?;
        for cached in own.chain(tagged) {
            cached.for_each(redis, |redis, keys| {
                self.ensure_wanted()?;
                let command = |key: &Vec<u8>| effects::invalidation(key, &cache.settings, false);
                effects::invalidate(redis, &Vec::from_iter(keys.iter().map(command)))?;
                count += keys.len() as u64;
                // Paced, so that the reloads do not reach the database all at once.
                let due = Duration::from_secs_f64(count as f64 / f64::from(self.config.clear_rate));
                thread::sleep(due.saturating_sub(start.elapsed()));
                Ok(())
            })?;
        }
        ensure!(
            redis.read_layout()?.has_same_slots(&before),
            "a slot moved, perhaps past the scan"
        );
        eprintln!("{}: removed {} cached keys", cache.name(), grouped(count));
        Ok(())
    }
}

/// By shard; `None` for one that is missing.
fn inspect(cache: &Cache, redis: &mut Primaries) -> Result<Vec<Option<FilterInfo>>> {
    let commands = cache.filters().iter().map(|filter| keyed("GUARD.BFINFO", filter.as_bytes()));
    let parse = |reply| match is_refusal(&reply, "ERR") {
        true => Ok(None),
        false => FilterInfo::parse(accepted(reply)?).map(Some),
    };
    redis.route(&Vec::from_iter(commands))?.into_iter().map(parse).collect()
}
