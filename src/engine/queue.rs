//! Who waits on which key, in what order, and when each key must be looked at again.
//!
//! Waiters on a key stand in lanes. Those in one lane want the same thing, so when the oldest
//! cannot be served neither can the rest, and serving a key never scans them.

use super::Millis;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub type Ticket = u64;

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Spot {
    pub database: i32,
    pub key: Rc<[u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Read,
    FreshRead,
    Lock,
}

pub struct Waiter<W> {
    pub spot: Spot,
    pub lane: Lane,
    pub deadline: Millis,
    /// A lock waiter's own token, by which a retry finds it.
    pub name: Option<Rc<[u8]>>,
    pub wish: W,
}

#[derive(Default)]
struct Line {
    /// By place: the ticket with which the place was first taken.
    lanes: [BTreeMap<Ticket, Ticket>; 3],
    named: HashMap<Rc<[u8]>, Ticket>,
    check_at: Option<Millis>,
}

pub struct Queue<W> {
    last_ticket: Ticket,
    /// Each with its place.
    waiters: BTreeMap<Ticket, (Ticket, Waiter<W>)>,
    lines: HashMap<Spot, Line>,
    deadlines: BTreeSet<(Millis, Ticket)>,
    checks: BTreeSet<(Millis, Spot)>,
}

impl<W> Default for Queue<W> {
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

impl<W> Queue<W> {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn has_line(&self, spot: &Spot) -> bool {
        self.lines.contains_key(spot)
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Waiter<W>> {
        self.waiters.get(&ticket).map(|(_, waiter)| waiter)
    }

    pub fn named(&self, spot: &Spot, name: &[u8]) -> Option<Ticket> {
        self.lines.get(spot)?.named.get(name).copied()
    }

    /// Joins at the back, or in the place of a waiter with the same name, who should then leave.
    pub fn join(&mut self, waiter: Waiter<W>) -> Ticket {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let line = self.lines.entry(waiter.spot.clone()).or_default();
        let twin = waiter.name.clone().and_then(|name| line.named.insert(name, ticket));
        let place = twin.and_then(|twin| self.waiters.get(&twin)).map_or(ticket, |twin| twin.0);
        line.lanes[waiter.lane as usize].insert(place, ticket);
        self.deadlines.insert((waiter.deadline, ticket));
        self.waiters.insert(ticket, (place, waiter));
        ticket
    }

    pub fn leave(&mut self, ticket: Ticket) -> Option<Waiter<W>> {
        let (place, waiter) = self.waiters.remove(&ticket)?;
        self.deadlines.remove(&(waiter.deadline, ticket));
        if let Some(line) = self.lines.get_mut(&waiter.spot)
            && line.lanes[waiter.lane as usize].get(&place) == Some(&ticket)
        {
            line.lanes[waiter.lane as usize].remove(&place);
            waiter.name.as_ref().and_then(|name| line.named.remove(name));
            if line.lanes.iter().all(BTreeMap::is_empty) {
                self.check_at(&waiter.spot, None);
                self.lines.remove(&waiter.spot);
            }
        }
        Some(waiter)
    }

    /// The oldest waiter in any of `lanes`.
    pub fn oldest(&self, spot: &Spot, lanes: &[Lane]) -> Option<Ticket> {
        let line = self.lines.get(spot)?;
        let heads = lanes.iter().filter_map(|lane| line.lanes[*lane as usize].first_key_value());
        heads.min().map(|(_, ticket)| *ticket)
    }

    /// Replaces the time at which the key is next looked at. Does nothing if nobody waits on it.
    pub fn check_at(&mut self, spot: &Spot, at: Option<Millis>) {
        let Some(line) = self.lines.get_mut(spot) else { return };
        if let Some(old) = std::mem::replace(&mut line.check_at, at) {
            self.checks.remove(&(old, spot.clone()));
        }
        if let Some(at) = at {
            self.checks.insert((at, spot.clone()));
        }
    }

    pub fn check_by(&mut self, spot: &Spot, at: Millis) {
        let planned = self.lines.get(spot).and_then(|line| line.check_at);
        if planned.is_none_or(|planned| at < planned) {
            self.check_at(spot, Some(at));
        }
    }

    pub fn check_all_by(&mut self, at: Millis) {
        let spots: Vec<Spot> = self.lines.keys().cloned().collect();
        spots.iter().for_each(|spot| self.check_by(spot, at));
    }

    pub fn due_spots(&self, now: Millis) -> Vec<Spot> {
        self.checks.iter().take_while(|(at, _)| *at <= now).map(|(_, spot)| spot.clone()).collect()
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
