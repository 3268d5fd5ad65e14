//! What a session shares with its other threads, and what they tell it.

use super::config::Config;
use super::decisions::repairs::Job;
use super::plan::Plan;
use super::status::Status;
use crate::nodes::{Layout, Router};
use anyhow::Result;
use dblog::Database;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// The generation of each shard of a filter that has had every id.
pub type Fed = Arc<[u64]>;

pub struct Context {
    pub config: Config,
    /// The session's own. Work done on other nodes could be lost without the session's knowing.
    pub layout: Layout,
    pub session: String,
    pub timeout: Duration,
    pub status: Arc<Status>,
    pub view: Mutex<View>,
    pub notices: Sender<Notice>,
}

#[derive(Clone)]
pub struct View {
    pub plan: Arc<Plan>,
    /// By cache.
    pub fed: Vec<Option<Fed>>,
}

pub enum Notice {
    /// It ends the session.
    Failed(anyhow::Error),
    /// The plan may no longer fit the database, or Redis.
    Outdated,
    Crowded {
        cache: usize,
        fed: Fed,
    },
    Missed {
        cache: usize,
        fed: Fed,
        finding: String,
    },
    Finished {
        cache: usize,
        job: Job,
        outcome: Result<Option<Fed>>,
    },
}

impl Context {
    pub fn redis(&self) -> Result<Router> {
        Router::pinned(self.layout.clone())
    }

    pub fn database(&self) -> Result<Box<dyn Database>> {
        self.config.database.connect(self.timeout)
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notify(&self, notice: Notice) {
        // Nobody listens once the session has ended.
        self.notices.send(notice).ok();
    }

    /// Runs `step` on a thread, and rests as long as it says, until it fails or what this returns is
    /// dropped. A failure ends the session.
    pub fn repeat(
        self: &Arc<Self>,
        mut step: impl FnMut(&Context) -> Result<Duration> + Send + 'static,
    ) -> Sender<()> {
        let ((running, stopped), context) = (channel(), Arc::clone(self));
        thread::spawn(move || {
            loop {
                // What `step` owns, the lock above all, is kept until the session has ended.
                let rest = step(&context).unwrap_or_else(|error| {
                    context.notify(Notice::Failed(error));
                    Duration::MAX
                });
                if stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        running
    }
}

/// Connections for work that can fail without harm. They are made again after it has.
#[derive(Default)]
pub struct Connections(Option<(Router, Box<dyn Database>)>);

impl Connections {
    pub fn with<T>(
        &mut self,
        context: &Context,
        work: impl FnOnce(&mut Router, &mut dyn Database) -> Result<T>,
    ) -> Result<T> {
        let (mut redis, mut database) = match self.0.take() {
            Some(kept) => kept,
            None => {
                let mut database = context.database()?;
                database.limit_waits()?;
                (context.redis()?, database)
            }
        };
        let outcome = work(&mut redis, &mut *database)?;
        self.0 = Some((redis, database));
        Ok(outcome)
    }
}
