//! One node's cache: its operations, and all that it keeps outside the keyspace.
//!
//! The caller sets `clock` once, runs one operation on a `Keyspace`, replies with what that
//! returns, and then carries out the `DeferredEffects`. Nothing here is saved.

mod checked_read;
mod explain;
mod following;
mod leases;
mod lock_keeping;
mod locks;
mod look;
mod read;
mod requests;
mod sweep;
mod tags;
mod waiters;
mod write;

pub use explain::Explanation;
pub use leases::{Release, Renewal};
pub use locks::{Grant, Lock, Locking, Verified};
pub use read::{GateSource, Read, Reading};
pub use requests::{Detail, Wait};
pub use waiters::WaitResult;
pub use write::{Fill, Finding, Invalidation};

use super::callers::Callers;
use super::clock::Clock;
use super::feeds::Feeds;
use super::filter::Now;
use super::held_locks::HeldLocks;
use super::hot_keys::HotKeys;
use super::lease::Lease;
use super::lost_leases::{EvictedLeases, ReleasedLeases};
use super::policy::{LevelChange, PolicyRegistry};
use super::queue::{Queue, Ticket};
use super::recent_writes::RecentWrites;
use super::replicas::Replicas;
use super::tags::{History, Limit, TagRecord};
use super::token::Token;
use super::{Millis, quoted};
use rand::Rng;
use rand::rngs::StdRng;
use requests::WaitRequest;
use std::collections::BTreeMap;

pub struct Cache {
    pub clock: Clock,
    pub policies: PolicyRegistry,
    pub hot_keys: HotKeys,
    pub feeds: Feeds,
    pub locks: HeldLocks,
    pub replicas: Replicas,
    last_fence: u64,
    pub rng: StdRng,
    /// Drawn anew with each change of role. See `filter::Now`.
    pub epoch: u64,
    /// In its place, for the databases that have been swapped since.
    swapped_epochs: BTreeMap<i32, u64>,
    is_replica: bool,
    /// On the steady clock.
    promoted_at: Option<Millis>,
    pub tag_history: History,
    pub tag_limit: Limit,
    pub tag_invalidations: u64,
    pub tags_forgotten: u64,
    /// When a tagged fill next tells replicas where that history stands.
    tell_replicas_at: Millis,
    has_untold_replica: bool,
    callers: Callers,
    evicted_leases: EvictedLeases,
    released_leases: ReleasedLeases,
    recent_writes: RecentWrites,
    queue: Queue<WaitRequest>,
    /// Of waiters that have been served, until the server calls them back.
    results: BTreeMap<Ticket, WaitResult>,
    /// The server does not report changes to keys, so waiters' keys are polled.
    polls: bool,
    /// When the log may next say that a filter lacks an id.
    next_audit_warning: Millis,
    deferred: Option<DeferredEffects>,
}

/// What an operation leaves for later, because the server may call back while it is done. Whenever
/// there are any, the alarm must be set again too.
#[derive(Default)]
pub struct DeferredEffects {
    pub replicate: Vec<TagRecord>,
    pub unblock: Vec<Ticket>,
    pub log: Vec<LogLine>,
    pub begins_round: bool,
}

pub enum LogLine {
    Warning(String),
    Notice(String),
}

impl Cache {
    pub fn new(mut rng: StdRng) -> Self {
        Self {
            clock: Clock::default(),
            policies: PolicyRegistry::default(),
            hot_keys: HotKeys::new(rng.next_u64()),
            feeds: Feeds::default(),
            callers: Callers::new(rng.next_u64()),
            epoch: rng.next_u64().max(1),
            swapped_epochs: BTreeMap::new(),
            is_replica: false,
            promoted_at: None,
            tag_history: History::new(rng.next_u64(), Clock::default()),
            tag_limit: Limit { tags: usize::MAX, bytes: u64::MAX },
            tag_invalidations: 0,
            tags_forgotten: 0,
            tell_replicas_at: 0,
            has_untold_replica: true,
            locks: HeldLocks::new(rng.next_u64()),
            replicas: Replicas::default(),
            last_fence: 0,
            rng,
            evicted_leases: EvictedLeases::default(),
            released_leases: ReleasedLeases::default(),
            recent_writes: RecentWrites::default(),
            queue: Queue::default(),
            results: BTreeMap::new(),
            polls: false,
            next_audit_warning: 0,
            deferred: None,
        }
    }

    pub fn set_role(&mut self, is_replica: bool) {
        self.epoch = self.rng.next_u64().max(1);
        self.swapped_epochs.clear();
        self.promoted_at = (self.is_replica && !is_replica).then_some(self.clock.steady());
        self.is_replica = is_replica;
        self.tag_history.set_role(is_replica, self.rng.next_u64());
        self.replicas.role_changed();
        self.replicas_changed();
        self.end_sessions();
        self.any_key_changed();
    }

    /// What is left of `wait` since this node's promotion. Until the old primary is demoted it takes
    /// adds, which a build that began here before then would lack.
    pub fn promotion_wait(&self, wait: Millis) -> Millis {
        self.promoted_at.map_or(0, |at| at.saturating_add(wait).saturating_sub(self.clock.steady()))
    }

    /// Their filters have missed the adds that went to the other.
    pub fn databases_swapped(&mut self, databases: [i32; 2]) {
        if databases[0] != databases[1] {
            self.swapped_epochs.extend(databases.map(|it| (it, self.rng.next_u64().max(1))));
            self.locks.swap(databases);
        }
        self.any_key_changed();
    }

    /// For a filter in that database, which is seldom worth asking the server for.
    #[inline]
    pub fn now(&self, database: impl FnOnce() -> i32) -> Now {
        let epoch = match self.swapped_epochs.is_empty() {
            _ if self.is_replica => 0,
            true => self.epoch,
            false => self.swapped_epochs.get(&database()).copied().unwrap_or(self.epoch),
        };
        Now { time: self.clock.wall(), epoch, clock_lost: self.clock.lost() }
    }

    #[inline]
    pub fn has_deferred(&self) -> bool {
        self.deferred.is_some()
    }

    pub fn take_deferred(&mut self) -> Option<DeferredEffects> {
        self.deferred.take()
    }

    /// The one effect that can be done at any time.
    pub fn take_log(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.deferred().log)
    }

    /// Defers nothing but to set the alarm.
    fn ask_for_alarm(&mut self) {
        self.deferred();
    }

    fn deferred(&mut self) -> &mut DeferredEffects {
        self.deferred.get_or_insert_default()
    }

    fn log(&mut self, line: LogLine) {
        self.deferred().log.push(line);
    }

    /// What only time changes. It runs several times a second.
    pub fn tick(&mut self) {
        self.trim_tags();
        self.evicted_leases.drop_ended(self.clock.steady());
        for LevelChange { prefix, from, to } in self.policies.advance(self.clock.steady()) {
            let line =
                format!("policy {}: defence level {to}, was {from}", quoted(prefix.as_bytes()));
            self.log(if to > from { LogLine::Warning(line) } else { LogLine::Notice(line) });
        }
    }

    /// The server has evicted a key with this lease. Its holder is still loading.
    pub fn lease_evicted(&mut self, key: &[u8], lease: Lease) {
        let now = self.clock.wall();
        if let Some(end) = lease.at(now).and_then(|lease| lease.held_until) {
            self.evicted_leases.insert(key, end - now, self.clock.steady());
        }
    }

    /// The primary has stored this lease, and this node may take its place.
    pub fn lease_replicated(&mut self, lease: Lease) {
        if let Some(holder) = lease.released {
            self.released_leases.insert(Token { holder, ..lease.token() });
        }
    }
}
