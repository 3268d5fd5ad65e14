//! Who waits on which key, in what order, and when each key must be looked at again.
//!
//! Waiters on a key stand in lanes. Those in one lane want the same thing, so when the oldest
//! cannot be served neither can the rest, and serving a key never scans them. Times are on the
//! steady clock.

use super::Millis;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub type Ticket = u64;

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct DbKey {
    pub database: i32,
    pub name: Arc<[u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Read,
    FreshRead,
    Lock,
}

pub struct Waiter<R> {
    pub key: DbKey,
    pub lane: Lane,
    pub deadline: Millis,
    /// A lock waiter's own token, by which a retry finds it.
    pub name: Option<Arc<[u8]>>,
    pub request: R,
}

#[derive(Default)]
struct Line {
    /// By place: the ticket with which the place was first taken.
    lanes: [BTreeMap<Ticket, Ticket>; 3],
    named: HashMap<Arc<[u8]>, Ticket>,
    check_at: Option<Millis>,
}

pub struct Queue<R> {
    last_ticket: Ticket,
    /// Each with its place.
    waiters: BTreeMap<Ticket, (Ticket, Waiter<R>)>,
    lines: HashMap<DbKey, Line>,
    deadlines: BTreeSet<(Millis, Ticket)>,
    checks: BTreeSet<(Millis, DbKey)>,
}

impl<R> Default for Queue<R> {
    fn default() -> Self {
        Self {
            last_ticket: 0,
            waiters: BTreeMap::new(),
            lines: HashMap::new(),
            deadlines: BTreeSet::new(),
            checks: BTreeSet::new(),
        }
    }
}

impl<R> Queue<R> {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn waiters_on(&self, key: &DbKey) -> usize {
        self.lines.get(key).map_or(0, |line| line.lanes.iter().map(BTreeMap::len).sum())
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Waiter<R>> {
        self.waiters.get(&ticket).map(|(_, waiter)| waiter)
    }

    pub fn named(&self, key: &DbKey, name: &[u8]) -> Option<Ticket> {
        self.lines.get(key)?.named.get(name).copied()
    }

    /// Joins at the back, or in the place of a waiter with the same name, who should then leave.
    pub fn join(&mut self, waiter: Waiter<R>) -> Ticket {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let line = self.lines.entry(waiter.key.clone()).or_default();
        let twin = waiter.name.clone().and_then(|name| line.named.insert(name, ticket));
        let place = twin.and_then(|twin| self.waiters.get(&twin)).map_or(ticket, |twin| twin.0);
        line.lanes[waiter.lane as usize].insert(place, ticket);
        self.deadlines.insert((waiter.deadline, ticket));
        self.waiters.insert(ticket, (place, waiter));
        ticket
    }

    pub fn leave(&mut self, ticket: Ticket) -> Option<Waiter<R>> {
        let (place, waiter) = self.waiters.remove(&ticket)?;
        self.deadlines.remove(&(waiter.deadline, ticket));
        if let Some(line) = self.lines.get_mut(&waiter.key)
            && line.lanes[waiter.lane as usize].get(&place) == Some(&ticket)
        {
            line.lanes[waiter.lane as usize].remove(&place);
            waiter.name.as_ref().and_then(|name| line.named.remove(name));
            if line.lanes.iter().all(BTreeMap::is_empty) {
                self.check_at(&waiter.key, None);
                self.lines.remove(&waiter.key);
            }
        }
        Some(waiter)
    }

    /// The oldest waiter in any of `lanes`.
    pub fn oldest(&self, key: &DbKey, lanes: &[Lane]) -> Option<Ticket> {
        let line = self.lines.get(key)?;
        let heads = lanes.iter().filter_map(|lane| line.lanes[*lane as usize].first_key_value());
        heads.min().map(|(_, ticket)| *ticket)
    }

    /// Replaces the time at which the key is next looked at. Does nothing if nobody waits on it.
    pub fn check_at(&mut self, key: &DbKey, at: Option<Millis>) {
        let Some(line) = self.lines.get_mut(key) else { return };
        if let Some(old) = std::mem::replace(&mut line.check_at, at) {
            self.checks.remove(&(old, key.clone()));
        }
        if let Some(at) = at {
            self.checks.insert((at, key.clone()));
        }
    }

    pub fn check_by(&mut self, key: &DbKey, at: Millis) {
        let planned = self.lines.get(key).and_then(|line| line.check_at);
        if planned.is_none_or(|planned| at < planned) {
            self.check_at(key, Some(at));
        }
    }

    pub fn check_all_by(&mut self, at: Millis) {
        let keys: Vec<DbKey> = self.lines.keys().cloned().collect();
        keys.iter().for_each(|key| self.check_by(key, at));
    }

    pub fn due_keys(&self, now: Millis) -> Vec<DbKey> {
        self.checks.iter().take_while(|(at, _)| *at <= now).map(|(_, key)| key.clone()).collect()
    }

    pub fn overdue(&self, now: Millis) -> Vec<Ticket> {
        self.deadlines.range(..=(now, Ticket::MAX)).map(|(_, ticket)| *ticket).collect()
    }

    /// The earliest check or deadline.
    pub fn next_alarm(&self) -> Option<Millis> {
        let deadline = self.deadlines.first()?.0;
        Some(self.checks.first().map_or(deadline, |(at, _)| deadline.min(*at)))
    }
}
