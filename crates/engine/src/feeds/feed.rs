//! One follower, as one node knows it.

use super::declaration::Declaration;
use super::proof::Standing;
use crate::Millis;
use crate::filter::{Mark, Now};
use crate::queue::Ticket;
use std::collections::VecDeque;

/// The times of requests for a round are kept this far apart, for as long as the longest wait.
const REQUESTS_APART: Millis = 50;
const MOST_REQUESTS: usize = 1201;

pub struct Feed {
    pub database: i32,
    pub declaration: Declaration,
    pub(super) text: Box<[u8]>,
    /// Never stored or replicated, so a restart or a promotion leaves it followed, and not current.
    pub(super) session: Option<Session>,
    /// The number of the last barrier that has asked for a round.
    pub(super) wanted: u64,
    /// Some that no round has served yet, with their times on the steady clock. Oldest first.
    unserved: VecDeque<(u64, Millis)>,
    /// The follower's GUARD.FEEDWAIT.
    pub(super) listener: Option<Ticket>,
    /// By cache: the reads that found no value under its prefixes.
    pub misses: Vec<u64>,
    pub barriers: BarrierCounts,
}

pub(super) struct Session {
    pub number: u64,
    pub epoch: u64,
    pub mark: Option<Mark>,
    /// By cache.
    pub standings: Vec<Standing>,
}

#[derive(Clone, Copy, Default)]
pub struct BarrierCounts {
    pub passed: u64,
    pub failed: u64,
    /// Of those that passed.
    pub total_ms: Millis,
    pub longest_ms: Millis,
}

impl Feed {
    pub(super) fn new(database: i32, declaration: Declaration, text: &[u8]) -> Self {
        Self {
            database,
            misses: vec![0; declaration.caches.len()],
            declaration,
            text: text.into(),
            session: None,
            wanted: 0,
            unserved: VecDeque::new(),
            listener: None,
            barriers: BarrierCounts::default(),
        }
    }

    pub(super) fn redeclare(&mut self, declaration: Declaration, text: &[u8]) {
        self.misses = vec![0; declaration.caches.len()];
        self.session.iter_mut().for_each(|session| session.standings.clear());
        (self.declaration, self.text) = (declaration, text.into());
    }

    /// Unless this node may have lost something since it began.
    pub(super) fn session(&self, now: Now) -> Option<&Session> {
        self.session.as_ref().filter(|session| session.epoch == now.epoch && !now.is_replica())
    }

    fn mark(&self, now: Now) -> Option<Mark> {
        self.session(now)?.mark.filter(|mark| mark.is_honoured(now))
    }

    /// All that was committed so long ago has been applied.
    pub fn age(&self, now: Now) -> Option<Millis> {
        self.mark(now).map(|mark| now.time - mark.time)
    }

    pub fn has_lapsed(&self, now: Now) -> bool {
        self.mark(now).is_none_or(|mark| mark.until <= now.time)
    }

    pub fn standing(&self, cache: usize, now: Now) -> Standing {
        self.session(now).and_then(|it| it.standings.get(cache).copied()).unwrap_or_default()
    }

    /// Of one cache, as GUARD.EXPLAIN and GUARD.STATS say it.
    pub fn state(&self, cache: usize, now: Now) -> &'static str {
        match self.standing(cache, now) {
            _ if now.is_replica() => "replica",
            _ if self.has_lapsed(now) => "lapsed",
            Standing::Current => "current",
            Standing::Doubtful | Standing::MarkersCurrent => "repairing",
        }
    }

    /// Returns for how long the follower has owed a round.
    pub(super) fn ask_for_round(&mut self, number: u64, steady: Millis) -> Millis {
        self.wanted = number;
        let is_apart = self.unserved.back().is_none_or(|(_, at)| steady - at >= REQUESTS_APART);
        if is_apart && self.unserved.len() < MOST_REQUESTS {
            self.unserved.push_back((number, steady));
        }
        self.unserved.front().map_or(0, |(_, at)| steady - at)
    }

    pub(super) fn note_round(&mut self, last_served: u64, steady: Millis) {
        self.unserved.retain(|(number, _)| *number > last_served);
        if self.unserved.is_empty() && self.wanted > last_served {
            self.unserved.push_back((self.wanted, steady));
        }
    }
}
