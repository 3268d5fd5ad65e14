//! The copy of one filter key, and the task that syncs it while reads need that.

use super::LocalFilterSettings;
use super::schedule::{Next, Schedule};
use crate::commands::{Feed, SyncReply, Table};
use crate::error::{Error, Result};
use guard_filter::copy::{FilterCopy, Verdict};
use guard_filter::update::{LONGEST_REPLY, State};
use parking_lot::{Mutex, RwLock};
use std::fmt::Display;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

const SHORT_REST: Next = Next::Rest(Duration::from_secs(1));
const LONG_REST: Next = Next::Rest(Duration::from_secs(60));
const NOT_CURRENT: u64 = u64::MAX;

/// What a cache's shards share.
pub(super) struct Syncing {
    pub table: Arc<Table>,
    /// With one shard's share of the bytes.
    pub settings: LocalFilterSettings,
    pub syncs: AtomicU64,
    chunk_turn: Arc<Semaphore>,
    connection_changes: watch::Receiver<u64>,
    has_warned: AtomicBool,
}

impl Syncing {
    pub fn new(
        table: Arc<Table>,
        settings: LocalFilterSettings,
        chunk_turn: Arc<Semaphore>,
    ) -> Arc<Self> {
        Arc::new(Self {
            connection_changes: table.link.changes(),
            table,
            settings,
            syncs: AtomicU64::new(0),
            chunk_turn,
            has_warned: AtomicBool::new(false),
        })
    }

    fn connection(&self) -> u64 {
        *self.connection_changes.borrow()
    }
}

pub(crate) enum Absence {
    Unmarked,
    Marked(Arc<Feed>),
}

pub(super) struct Shard {
    name: String,
    syncing: Arc<Syncing>,
    pub copy: RwLock<FilterCopy<Instant>>,
    /// Of the copy's last sync, and written under its lock.
    feed: Mutex<Arc<Feed>>,
    /// The connection on which the copy is current. Reads look here first, so that none of them
    /// waits for the lock while a chunk is written.
    current_on: AtomicU64,
    schedule: Mutex<Schedule>,
    sync_ended: watch::Sender<()>,
}

impl Shard {
    pub fn new(name: String, syncing: Arc<Syncing>) -> Arc<Self> {
        let LocalFilterSettings { max_age, most_bytes, .. } = syncing.settings;
        Arc::new(Self {
            name,
            syncing,
            copy: RwLock::new(FilterCopy::new(max_age, most_bytes)),
            feed: Mutex::default(),
            current_on: AtomicU64::new(NOT_CURRENT),
            schedule: Mutex::default(),
            sync_ended: watch::Sender::default(),
        })
    }

    /// With no current copy, it asks for one in the background.
    pub fn judge(self: &Arc<Self>, id: &str, begun: Instant) -> Verdict {
        if self.current_on.load(SeqCst) == self.syncing.connection() {
            return self.copy.read().judge(id.as_bytes(), begun, Instant::now);
        }
        let must_start = self.schedule.lock().ask_if_due(begun);
        if must_start {
            self.start();
        }
        Verdict::AskServer
    }

    pub async fn absence(self: &Arc<Self>, id: &str, begun: Instant) -> Option<Absence> {
        let mut sync_ended = self.sync_ended.subscribe();
        loop {
            let feed = self.feed.lock().clone();
            match self.judge(id, begun) {
                Verdict::AskServer => return None,
                Verdict::Absent(mark_age) if mark_age.is_zero() => return Some(Absence::Unmarked),
                Verdict::Absent(_) => {
                    return Arc::ptr_eq(&feed, &self.feed.lock()).then_some(Absence::Marked(feed));
                }
                Verdict::NeedsSync => {}
            }
            let must_start = self.schedule.lock().ask(begun);
            if must_start {
                self.start();
            }
            sync_ended.changed().await.ok()?;
        }
    }

    /// The task holds the shard only during a sync, so it ends when its cache is dropped.
    fn start(self: &Arc<Self>) {
        // A runtime that shuts down drops the task, and must leave no read waiting for it.
        let shard = scopeguard::guard(Arc::downgrade(self), |shard: Weak<Self>| {
            shard.upgrade().inspect(|shard| shard.abandon());
        });
        self.syncing.table.link.spawn(async move {
            let pause = |shard: Arc<Self>| shard.schedule.lock().pause(Instant::now());
            while let Some(pause) = shard.upgrade().and_then(pause) {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                let Some(shard) = shard.upgrade() else { break };
                shard.sync().await;
            }
            scopeguard::ScopeGuard::into_inner(shard);
        });
    }

    fn abandon(&self) {
        self.current_on.store(NOT_CURRENT, SeqCst);
        self.schedule.lock().is_running = false;
        self.sync_ended.send_replace(());
    }

    async fn sync(&self) {
        let Syncing { table, settings, syncs, chunk_turn, .. } = &*self.syncing;
        let is_copying = self.schedule.lock().is_copying;
        let _turn = if is_copying { chunk_turn.acquire().await.ok() } else { None };
        let cursor = self.copy.read().cursor().to_owned();
        let connection = self.syncing.connection();
        syncs.fetch_add(1, Relaxed);
        // Before the request: the reply covers only adds that had returned by then.
        let sent_at = Instant::now();
        let reply = table.sync(&self.name, &cursor, settings.most_bytes).await;
        if !matches!(&reply, Ok(SyncReply::Update(update, _)) if update.state == State::Current) {
            self.current_on.store(NOT_CURRENT, SeqCst);
        }
        let next = self.take(reply, sent_at);
        let is_current = matches!(next, Next::OnDemand(_));
        self.schedule.lock().ended(sent_at, next);
        self.current_on.store(if is_current { connection } else { NOT_CURRENT }, SeqCst);
        self.sync_ended.send_replace(());
    }

    fn take(&self, reply: Result<SyncReply>, sent_at: Instant) -> Next {
        let (mut copy, interval) = (self.copy.write(), self.syncing.settings.sync_interval);
        if let Ok(SyncReply::Update(_, feed)) = &reply
            && **self.feed.lock() != *feed
        {
            *self.feed.lock() = Arc::new(feed.clone());
        }
        match reply {
            Ok(SyncReply::Update(update, _)) => {
                match (copy.apply(&update, sent_at), update.state) {
                    (Err(misfit), _) => self.warn(misfit, LONG_REST),
                    // So that clients which lose their copies together do not fetch in step.
                    (_, State::New) => {
                        let chunks = copy.bytes().div_ceil(LONGEST_REPLY as u64) as f64;
                        Next::Chunk(interval.mul_f64(chunks * rand::random::<f64>()))
                    }
                    (_, State::Partial) => Next::Chunk(interval),
                    (_, State::Current) if copy.is_current() => Next::OnDemand(interval),
                    (_, State::Current) => SHORT_REST,
                }
            }
            Ok(SyncReply::NoCopy { reason }) => {
                copy.discard();
                if reason == "not gating" { SHORT_REST } else { self.warn(reason, SHORT_REST) }
            }
            Err(error) if error.is_unavailable() => {
                copy.doubt();
                SHORT_REST
            }
            Err(error) => {
                copy.discard();
                match error {
                    Error::ModuleMissing => self.warn("the module has no GUARD.BFSYNC", LONG_REST),
                    error => self.warn(error, LONG_REST),
                }
            }
        }
    }

    fn warn(&self, cause: impl Display, next: Next) -> Next {
        if !self.syncing.has_warned.swap(true, Relaxed) {
            log::warn!(
                "the filter {:?} is not copied, so its reads go to Redis: {cause}",
                self.name
            );
        }
        next
    }
}
