//! Blocked readers and lockers: who is served next, and when to look again.
//!
//! `serve_waiters` repeats the oldest waiter's command for it. It runs at the end of our own
//! writes, and from the alarm after anything else: a lapse, another command's write, a MULTI or a
//! script.
//! - A lease or a lock is written there and then, so nobody can slip in before the reply.
//! - A value is not copied for each waiter. They are woken, and each reads it in `answer_woken`.

use super::requests::{Holder, LeaseRequest, LockRequest, Wait, WaitRequest};
use super::{Cache, Grant};
use crate::answer::{Answer, Rule, Status};
use crate::keyspace::{Access, Keyspace, Writes};
use crate::queue::{DbKey, Lane, Ticket, Waiter};
use crate::{Error, Millis};
use std::sync::Arc;

/// The end of a write pause is not announced, so it is looked for this often.
const PAUSE_CHECK: Millis = 10;
/// Where changes to keys are not reported, they are looked for this often, or less so in a crowd.
const POLL: Millis = 5;
const POLLS_PER_MS: Millis = 50;

pub enum WaitResult {
    /// It has no value.
    Read(Answer),
    Lock(Option<(Arc<[u8]>, Grant)>),
    Failed(Error),
}

enum Attempt {
    Done(WaitResult),
    /// Neither it nor the rest of its lane can be served for so long.
    NotFor(Millis),
}

fn db_key(keys: &impl Keyspace) -> DbKey {
    DbKey { database: keys.database(), name: keys.name().into() }
}

impl Cache {
    pub fn waiters(&self) -> usize {
        self.queue.len()
    }

    /// `None` if nobody waits on the key, which is quick to see when nobody waits at all.
    #[inline]
    pub(super) fn line_at(&self, keys: &impl Keyspace) -> Option<DbKey> {
        (!self.queue.is_empty()).then(|| db_key(keys)).filter(|key| self.queue.waiters_on(key) > 0)
    }

    /// Waits for `length` at most. The key is looked at again within `check_in`.
    pub(super) fn join(
        &mut self,
        keys: &impl Keyspace,
        request: WaitRequest,
        name: Option<&[u8]>,
        length: Millis,
        check_in: Millis,
    ) -> Wait {
        let lane = match request {
            WaitRequest::Read { request, .. } if request.fresh_only => Lane::FreshRead,
            WaitRequest::Read { .. } => Lane::Read,
            WaitRequest::Lock { .. } => Lane::Lock,
        };
        let key = db_key(keys);
        // The clock is rounded down, and a wait must not end early.
        let deadline = self.clock.steady() + length + 1;
        let name = name.map(Arc::from);
        let ticket = self.queue.join(Waiter { key: key.clone(), lane, deadline, name, request });
        self.check_within(&key, check_in);
        Wait { ticket, length }
    }

    fn check_within(&mut self, key: &DbKey, delay: Millis) {
        let poll = POLL.max(self.queue.len() as Millis / POLLS_PER_MS);
        let delay = if self.polls { delay.min(poll) } else { delay };
        self.queue.check_by(key, self.clock.steady() + delay);
        self.ask_for_alarm();
    }

    /// Returns whether anyone waits on it.
    pub fn key_changed(&mut self, database: i32, name: &[u8]) -> bool {
        let key = DbKey { database, name: name.into() };
        self.queue.check_by(&key, self.clock.steady());
        self.queue.waiters_on(&key) > 0
    }

    pub fn any_key_changed(&mut self) {
        self.queue.check_all_by(self.clock.steady());
        self.ask_for_alarm();
    }

    /// For a server on which `key_changed` will not be called.
    pub fn start_polling(&mut self) {
        self.polls = true;
        self.any_key_changed();
    }

    /// On the steady clock.
    pub fn next_alarm(&self) -> Option<Millis> {
        self.queue.next_alarm()
    }

    /// When the alarm rings, each of these needs `serve_waiters`...
    pub fn due_keys(&self) -> Vec<DbKey> {
        self.queue.due_keys(self.clock.steady())
    }

    /// ...and then each of these needs `give_up`.
    pub fn overdue_waiters(&self) -> Vec<(DbKey, Ticket)> {
        let overdue = self.queue.overdue(self.clock.steady()).into_iter();
        overdue.filter_map(|ticket| Some((self.key_of(ticket)?, ticket))).collect()
    }

    /// `None` once the waiter has been served.
    pub fn key_of(&self, ticket: Ticket) -> Option<DbKey> {
        self.queue.get(ticket).map(|waiter| waiter.key.clone())
    }

    /// Unless that would come between the steps of a MULTI or a script.
    #[inline]
    pub(super) fn serve_waiters_now<K: Keyspace>(&mut self, keys: &mut K) {
        match self.line_at(keys) {
            Some(key) if keys.is_atomic() => self.check_within(&key, 0),
            Some(_) => self.serve_waiters(keys),
            None => {}
        }
    }

    pub fn serve_waiters<K: Keyspace>(&mut self, keys: &mut K) {
        let key = db_key(keys);
        self.queue.check_at(&key, None);
        let mut lanes = vec![Lane::Read, Lane::FreshRead, Lane::Lock];
        while let Some(ticket) = self.queue.oldest(&key, &lanes)
            && let Some(waiter) = self.queue.get(ticket)
        {
            let lane = waiter.lane;
            let attempt = match waiter.request.clone() {
                WaitRequest::Read { request, .. } => self.attempt_read(keys, &request),
                WaitRequest::Lock { token, request } => self.attempt_lock(keys, token, request),
            };
            match attempt.unwrap_or_else(|error| Attempt::Done(WaitResult::Failed(error))) {
                Attempt::Done(result) => self.finish(ticket, result),
                Attempt::NotFor(delay) => {
                    lanes.retain(|other| *other != lane);
                    self.check_within(&key, delay);
                }
            }
        }
    }

    fn attempt_read<K: Keyspace>(
        &mut self,
        keys: &mut K,
        request: &LeaseRequest,
    ) -> Result<Attempt, Error> {
        let now = self.clock.wall();
        let memory = keys.memory();
        let kind = keys.open(Access::Consult);
        let entry = self.entry(keys, kind)?;
        if entry.cached(now, request.fresh_only).is_some() {
            keys.wake_waiters();
            // By then they have left, unless the value went again before their callbacks.
            return Ok(Attempt::NotFor(1));
        }
        let answer = match self.obstacle(keys.name(), &entry, memory) {
            Some(obstacle) => obstacle,
            None => match keys.writes() {
                Writes::Allowed => self.lease(keys, request)?,
                Writes::Paused => return Ok(Attempt::NotFor(PAUSE_CHECK)),
                Writes::Refused => return Ok(Attempt::Done(self.busy(keys))),
            },
        };
        Ok(match answer.status() {
            Status::Busy => Attempt::NotFor(answer.ms.min(self.life_left(keys))),
            _ => Attempt::Done(WaitResult::Read(answer)),
        })
    }

    fn attempt_lock<K: Keyspace>(
        &mut self,
        keys: &mut K,
        token: Arc<[u8]>,
        request: LockRequest,
    ) -> Result<Attempt, Error> {
        let holder = self.holder(keys, &token)?;
        if let Holder::Another(time_left) = holder {
            return Ok(Attempt::NotFor(time_left));
        }
        match keys.writes() {
            Writes::Allowed => {}
            Writes::Paused => return Ok(Attempt::NotFor(PAUSE_CHECK)),
            Writes::Refused => return Ok(Attempt::Done(WaitResult::Lock(None))),
        }
        // Asking the server closed the key, which may since have expired.
        let holder = self.holder(keys, &token)?;
        let grant = self.grant(keys, &K::new_arg(&token), holder, request)?;
        Ok(Attempt::Done(WaitResult::Lock(Some((token, grant)))))
    }

    /// What a read would have been answered without WAIT.
    fn busy<K: Keyspace>(&self, keys: &mut K) -> WaitResult {
        let now = self.clock.wall();
        let kind = keys.open(Access::Consult);
        let held_until = self.entry(keys, kind).ok().and_then(|entry| entry.held_until());
        WaitResult::Read(Answer::new(Rule::Leased, held_until.map_or(0, |until| until - now)))
    }

    /// Ends a wait on this key, and has its client unblocked.
    pub fn give_up<K: Keyspace>(&mut self, keys: &mut K, ticket: Ticket) {
        if let Some(result) = self.leave_unserved(keys, ticket) {
            self.finish(ticket, result);
        }
    }

    /// For a wait on this key that the server has ended.
    pub fn leave_unserved<K: Keyspace>(
        &mut self,
        keys: &mut K,
        ticket: Ticket,
    ) -> Option<WaitResult> {
        let result = match self.queue.get(ticket)?.lane {
            Lane::Lock => WaitResult::Lock(None),
            Lane::Read | Lane::FreshRead => self.busy(keys),
        };
        self.leave(ticket, Status::Busy);
        Some(result)
    }

    fn finish(&mut self, ticket: Ticket, result: WaitResult) {
        let status =
            if let WaitResult::Read(answer) = result { answer.status() } else { Status::Busy };
        self.leave(ticket, status);
        self.results.insert(ticket, result);
        self.deferred().unblock.push(ticket);
    }

    /// Every wait ends here once, so a blocked read is counted under one status.
    fn leave(&mut self, ticket: Ticket, status: Status) {
        if let Some(Waiter { key, request: WaitRequest::Read { .. }, .. }) =
            self.queue.leave(ticket)
        {
            self.policies.of(&key.name).counters.count_answer(status);
        }
    }

    /// Ends a woken reader's wait, if the key has something for it. Also says whether it is BRIEF.
    pub fn answer_woken<K: Keyspace>(
        &mut self,
        keys: &mut K,
        ticket: Ticket,
    ) -> Option<(Answer, bool)> {
        let WaitRequest::Read { request, is_brief } = self.queue.get(ticket)?.request else {
            return None;
        };
        let kind = keys.open(Access::Consult);
        let entry = self.entry(keys, kind).ok()?;
        let answer = entry.cached(self.clock.wall(), request.fresh_only)?;
        self.leave(ticket, answer.status());
        Some((answer, is_brief))
    }

    /// `None` if the waiter has not been served, or already has its reply.
    pub fn take_result(&mut self, ticket: Ticket) -> Option<WaitResult> {
        self.results.remove(&ticket)
    }

    /// The client is gone, or has its reply.
    pub fn forget(&mut self, ticket: Ticket) {
        self.leave(ticket, Status::Busy);
        self.results.remove(&ticket);
    }
}
