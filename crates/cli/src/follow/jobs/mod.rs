//! The slow work of repairs. Each job has a thread and connections of its own, while the log goes on
//! being applied.

pub mod build;
pub mod keys;
mod purge;
mod refresh;

use super::context::{Context, Notice};
use super::decisions::repairs::Job;
use super::plan::Cache;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// The job gives up when this is dropped.
pub struct Running(Arc<AtomicBool>);

pub struct Worker {
    pub context: Arc<Context>,
    pub cache: Arc<Cache>,
    is_unwanted: Arc<AtomicBool>,
}

pub fn start(context: &Arc<Context>, index: usize, cache: &Arc<Cache>, job: Job) -> Running {
    let is_unwanted = Arc::<AtomicBool>::default();
    let worker =
        Worker { context: context.clone(), cache: cache.clone(), is_unwanted: is_unwanted.clone() };
    thread::spawn(move || {
        let outcome = match job {
            Job::Build(reason) => build::run(&worker, reason),
            Job::Purge(what) => purge::run(&worker, what).map(|()| None),
            Job::Refresh(what) => refresh::run(&worker, what).map(|()| None),
        };
        worker.context.notify(Notice::Finished { cache: index, job, outcome });
    });
    Running(is_unwanted)
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl Worker {
    pub fn ensure_wanted(&self) -> Result<()> {
        ensure!(!self.is_unwanted.load(Ordering::SeqCst), "the job is no longer wanted");
        Ok(())
    }
}
