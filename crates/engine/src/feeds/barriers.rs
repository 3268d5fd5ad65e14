//! GUARD.AWAIT, and the follower's side of it.
//!
//! Barriers are numbered as they arrive. The follower is told the last number, then asks the database
//! where its log ends, applies it up to there, and reports that number back. That is a *round*.

use super::feed::{Feed, Session};
use super::proof::{Standing, add_part};
use super::{Feeds, MOST_REMOVED};
use crate::clock::Clock;
use crate::filter::{Filter, Mark, Now};
use crate::queue::Ticket;
use crate::{Error, Millis};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ffi::CStr;

pub const MOST_WAITERS: usize = 10_000;
/// Keeps these tickets apart from those of readers and lockers.
const FIRST_TICKET: Ticket = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Passed,
    /// The log is applied, and what was cached before a gap may still be there.
    Repairing,
    Unfollowed,
    Lapsed,
    TimedOut,
    Full,
}

impl Ending {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Passed => c"OK",
            Self::Repairing => c"REPAIRING",
            Self::Unfollowed => c"UNFOLLOWED",
            Self::Lapsed => c"LAPSED",
            Self::TimedOut => c"TIMEOUT",
            Self::Full => c"FULL",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Passage {
    pub ending: Ending,
    pub proof: Option<String>,
}

/// The reply of a client that has been blocked.
#[derive(Debug, PartialEq)]
pub enum Unblocked {
    Barrier(Passage),
    /// The number of the last barrier. `None` if the session has ended.
    Listener(Option<u64>),
}

pub enum Awaiting {
    Over(Unblocked),
    Blocked(Ticket),
}

/// A GUARD.FEEDMARK.
pub struct Report {
    pub session: u64,
    /// By cache.
    pub standings: Vec<Standing>,
    /// A time and its trust, as for a filter.
    pub mark: Option<(Millis, Millis)>,
    pub round: Option<u64>,
}

enum Source {
    /// By name, with the number of its cache.
    Feed(String, usize),
    /// A marked filter that no feed has.
    Filter(Box<[u8]>),
}

struct Waiter {
    database: i32,
    arrived: Clock,
    missing: SmallVec<[Source; 1]>,
    proof: String,
    is_repairing: bool,
}

#[derive(Default)]
pub(super) struct Barriers {
    last_number: u64,
    waiters: BTreeMap<Ticket, Waiter>,
    replies: BTreeMap<Ticket, Unblocked>,
    to_unblock: Vec<Ticket>,
}

impl Barriers {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn unblock(&mut self, ticket: Ticket, reply: Unblocked) {
        self.replies.insert(ticket, reply);
        self.to_unblock.push(ticket);
    }

    fn wake_listener(&mut self, feed: &mut Feed, wanted: Option<u64>) {
        if let Some(ticket) = feed.listener.take() {
            self.unblock(ticket, Unblocked::Listener(wanted));
        }
    }

    /// Ends each wait for which `change` gives an ending.
    fn update(&mut self, last: u64, mut change: impl FnMut(&mut Waiter) -> Option<Ending>) {
        let due = self.waiters.range_mut(..=FIRST_TICKET.saturating_add(last));
        let ended = Vec::from_iter(due.filter_map(|(ticket, it)| Some((*ticket, change(it)?))));
        for (ticket, ending) in ended {
            let has_proof = matches!(ending, Ending::Passed | Ending::Repairing);
            let proof = self.waiters.remove(&ticket).filter(|_| has_proof).map(|it| it.proof);
            self.unblock(ticket, Unblocked::Barrier(Passage { ending, proof }));
        }
    }
}

impl Source {
    fn is(&self, feed: &str) -> bool {
        matches!(self, Self::Feed(name, _) if name == feed)
    }
}

fn failed(ending: Ending) -> Unblocked {
    Unblocked::Barrier(Passage { ending, proof: None })
}

impl Feeds {
    pub fn waiters(&self) -> usize {
        self.barriers.waiters.len()
    }

    /// `filter` is what the key holds, if that is one.
    pub fn begin_barrier(
        &mut self,
        (database, key): (i32, &[u8]),
        filter: Option<&Filter>,
        timeout: Millis,
        (clock, now): (Clock, Now),
    ) -> Awaiting {
        let own_marks = filter.filter(|filter| filter.mark_time().is_some());
        let places = match self.feeder_of(database, key) {
            Some((place, _)) => [place][..].into(),
            None if own_marks.is_some() => SmallVec::new(),
            None => match self.cover(database, key) {
                Some(cover) => cover.places,
                None => return Awaiting::Over(failed(Ending::Unfollowed)),
            },
        };
        let (number, mut missing) = (self.barriers.next_number(), SmallVec::new());
        let mut failure = (self.waiters() >= MOST_WAITERS).then_some(Ending::Full);
        if let Some(filter) = own_marks.filter(|_| places.is_empty()) {
            missing.push(Source::Filter(key.into()));
            failure = failure.or((!filter.is_gating(now)).then_some(Ending::Lapsed));
        }
        for (feed, cache) in &places {
            let feed = &mut self.all[*feed];
            missing.push(Source::Feed(feed.declaration.name.clone(), *cache));
            if feed.has_lapsed(now) {
                failure = Some(Ending::Lapsed);
                continue;
            }
            // It asks even if it will not wait, so that the follower can show when it is back.
            let is_stalled = feed.ask_for_round(number, clock.steady()) >= timeout;
            failure = failure.or(is_stalled.then_some(Ending::TimedOut));
            self.barriers.wake_listener(feed, Some(number));
        }
        if let Some(ending) = failure {
            places.iter().for_each(|(feed, _)| self.all[*feed].barriers.failed += 1);
            return Awaiting::Over(failed(ending));
        }
        let waiter =
            Waiter { database, arrived: clock, missing, proof: String::new(), is_repairing: false };
        self.barriers.waiters.insert(FIRST_TICKET + number, waiter);
        Awaiting::Blocked(FIRST_TICKET + number)
    }

    /// GUARD.FEEDOPEN. Those who wait go on waiting, for the new session's first round.
    pub fn open_session(&mut self, index: usize, number: u64, now: Now) {
        let feed = &mut self.all[index];
        feed.session =
            Some(Session { number, epoch: now.epoch, mark: None, standings: Vec::new() });
        self.barriers.wake_listener(feed, None);
    }

    fn in_session(&self, database: i32, name: &[u8], session: u64, now: Now) -> Option<usize> {
        let is_it = |it: &usize| self.all[*it].session(now).is_some_and(|it| it.number == session);
        self.find(database, name).filter(is_it)
    }

    /// GUARD.FEEDWAIT: it is over once a barrier with a number above `after` has come.
    pub fn listen(
        &mut self,
        (database, name): (i32, &[u8]),
        session: u64,
        after: u64,
        now: Now,
    ) -> Awaiting {
        let Some(index) = self.in_session(database, name, session, now) else {
            return Awaiting::Over(Unblocked::Listener(None));
        };
        let feed = &mut self.all[index];
        if feed.wanted > after {
            return Awaiting::Over(Unblocked::Listener(Some(feed.wanted)));
        }
        self.barriers.wake_listener(feed, Some(feed.wanted));
        Awaiting::Blocked(*feed.listener.insert(FIRST_TICKET + self.barriers.next_number()))
    }

    /// GUARD.FEEDMARK. False if that session has ended here.
    pub fn take_report(
        &mut self,
        (database, name): (i32, &[u8]),
        report: Report,
        (clock, now): (Clock, Now),
    ) -> Result<bool, Error> {
        let Some(index) = self.in_session(database, name, report.session, now) else {
            return Ok(false);
        };
        let feed = &mut self.all[index];
        if report.standings.len() != feed.declaration.caches.len() {
            return Err(Error::Refused("standings must have a digit for each cache".to_owned()));
        }
        if let Some(last) = report.round {
            feed.note_round(last, clock.steady());
            let Feed { declaration, barriers: counts, .. } = feed;
            self.barriers.update(last, |waiter| {
                let is_ours =
                    |it: &mut Source| waiter.database == database && it.is(&declaration.name);
                let served = Vec::from_iter(waiter.missing.drain_filter(is_ours));
                for source in &served {
                    let Source::Feed(_, cache) = *source else { continue };
                    let standing = report.standings.get(cache).copied().unwrap_or_default();
                    add_part(&mut waiter.proof, report.session, cache, standing);
                    waiter.is_repairing |= standing != Standing::Current;
                }
                if !served.is_empty() {
                    let waited = clock.steady() - waiter.arrived.steady();
                    counts.passed += 1;
                    counts.total_ms += waited;
                    counts.longest_ms = counts.longest_ms.max(waited);
                }
                let ending = if waiter.is_repairing { Ending::Repairing } else { Ending::Passed };
                waiter.missing.is_empty().then_some(ending)
            });
        }
        if let Some(session) = &mut feed.session {
            session.standings = report.standings;
            let timeline = Some(now.timeline());
            // A time ahead of the clock was read before a step back.
            let mark = report.mark.filter(|(time, _)| *time <= now.time);
            let mark = mark.map(|(time, trust)| Mark { time, until: time + trust, timeline });
            session.mark = mark.or(session.mark);
        }
        Ok(true)
    }

    /// After a GUARD.BFMARK of this filter.
    pub fn filter_marked(
        &mut self,
        (database, name): (i32, &[u8]),
        filter: &Filter,
        (clock, now): (Clock, Now),
    ) {
        self.barriers.update(u64::MAX, |waiter| {
            let [Source::Filter(awaited)] = &waiter.missing[..] else { return None };
            if (waiter.database, &**awaited) != (database, name) {
                return None;
            }
            if !filter.is_gating(now) || waiter.arrived.lost() != clock.lost() {
                return Some(Ending::Lapsed);
            }
            // Both are rounded down, so an equal time may be the earlier.
            filter.mark_time().filter(|time| *time > waiter.arrived.wall())?;
            add_part(&mut waiter.proof, now.timeline(), 0, Standing::Current);
            Some(Ending::Passed)
        });
    }

    /// GUARD.FEEDDEL. Returns whether there was such a feed.
    pub fn remove(&mut self, database: i32, name: &[u8]) -> bool {
        let Some(index) = self.find(database, name) else { return false };
        let mut feed = self.all.remove(index);
        self.barriers.wake_listener(&mut feed, None);
        self.barriers.update(u64::MAX, |waiter| {
            let is_ours = waiter.missing.iter().any(|it| it.is(&feed.declaration.name));
            (waiter.database == database && is_ours).then_some(Ending::Unfollowed)
        });
        self.removed.drain(..self.removed.len().saturating_sub(MOST_REMOVED - 1));
        self.removed.push_back((database, feed.declaration));
        true
    }

    /// For when the node may have lost what its followers did.
    pub fn end_sessions(&mut self) {
        for feed in &mut self.all {
            feed.session = None;
            self.barriers.wake_listener(feed, None);
        }
        self.barriers.update(u64::MAX, |_| Some(Ending::Lapsed));
    }

    /// The clients whose replies are ready.
    pub fn take_unblocked(&mut self) -> Vec<Ticket> {
        std::mem::take(&mut self.barriers.to_unblock)
    }

    /// Ends a wait, in time or not. `None` if the client has had its reply.
    pub fn end_wait(&mut self, ticket: Ticket) -> Option<Unblocked> {
        if let Some(reply) = self.barriers.replies.remove(&ticket) {
            return Some(reply);
        }
        if let Some(feed) = self.all.iter_mut().find(|feed| feed.listener == Some(ticket)) {
            feed.listener = None;
            return Some(Unblocked::Listener(Some(feed.wanted)));
        }
        let waiter = self.barriers.waiters.remove(&ticket)?;
        for feed in self.all.iter_mut().filter(|feed| feed.database == waiter.database) {
            let is_late = waiter.missing.iter().any(|it| it.is(&feed.declaration.name));
            feed.barriers.failed += u64::from(is_late);
        }
        Some(failed(Ending::TimedOut))
    }

    /// The keys of the suspects that every feed of theirs has been marked past.
    pub(crate) fn take_proved_suspects(&mut self, database: i32, now: Now) -> Vec<Box<[u8]>> {
        let mut suspects = std::mem::take(&mut self.suspects);
        let proved = suspects.take(database, |key, found_at| {
            let is_past =
                |(feed, _): (&Feed, _)| feed.age(now).is_some_and(|age| now.time - age > found_at);
            self.cover(database, key).is_none_or(|cover| self.members(&cover).all(is_past))
        });
        self.suspects = suspects;
        proved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a follower that is alive, and serves no round.
    fn stalled() -> (Feeds, Now) {
        let (mut feeds, now) = (Feeds::default(), Now { time: 0, epoch: 1, clock_lost: 0 });
        let declaration = br#"{"name": "f", "caches": [{"prefixes": ["k"]}]}"#;
        let index = feeds.declare(0, declaration, false).unwrap();
        feeds.open_session(index, 1, now);
        report(&mut feeds, None, (Clock::default(), now));
        (feeds, now)
    }

    fn report(feeds: &mut Feeds, round: Option<u64>, present: (Clock, Now)) {
        let report =
            Report { session: 1, standings: vec![Standing::Current], mark: Some((0, 5000)), round };
        assert_eq!(feeds.take_report((0, b"f"), report, present), Ok(true));
    }

    /// `None` if it waits.
    fn ending(feeds: &mut Feeds, timeout: Millis, present: (Clock, Now)) -> Option<Ending> {
        match feeds.begin_barrier((0, b"k"), None, timeout, present) {
            Awaiting::Over(Unblocked::Barrier(passage)) => Some(passage.ending),
            _ => None,
        }
    }

    #[test]
    fn waiters_are_bounded() {
        let (mut feeds, now) = stalled();
        let mut begin = || ending(&mut feeds, 1000, (Clock::default(), now));
        assert!((0..MOST_WAITERS).all(|_| begin().is_none()));
        assert_eq!(begin(), Some(Ending::Full));
    }

    #[test]
    fn nobody_waits_for_a_follower_that_has_owed_a_round_for_longer() {
        let ((mut feeds, now), mut clock) = (stalled(), Clock::default());
        assert_eq!(ending(&mut feeds, 300, (clock, now)), None);
        clock.set(300);
        assert_eq!(ending(&mut feeds, 300, (clock, now)), Some(Ending::TimedOut));
        assert_eq!(ending(&mut feeds, 301, (clock, now)), None);
        // A slow follower has served only the first, and has owed the others for as long by now.
        clock.set(600);
        report(&mut feeds, Some(1), (clock, now));
        assert_eq!(ending(&mut feeds, 300, (clock, now)), Some(Ending::TimedOut));
        report(&mut feeds, Some(4), (clock, now));
        assert_eq!(ending(&mut feeds, 300, (clock, now)), None);
    }
}
