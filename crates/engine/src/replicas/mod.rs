//! The replicas that could take this primary's place, and how far each has followed it.
//!
//! A replica whose link is cut can still be promoted, so it is awaited until whoever would promote
//! it has given up on it. Redis's WAIT counts only those that are connected, and blocks.
//!
//! A round asks every replica to report its offset. Whatever was written before it began has
//! reached a replica that reports the round's offset.

pub mod sentinel;
#[cfg(test)]
mod tests;

use super::Millis;
use super::duration::{HOUR, SECOND};
use std::collections::VecDeque;

pub type Round = u64;

const MOST_REPLICAS: usize = 256;
const MOST_OPEN_ROUNDS: usize = 256;
/// Longer than Sentinel or a cluster would go on trusting a replica, under any usual setting.
const FORGOTTEN_AFTER: Millis = HOUR;
/// A replica reports once a second unasked, and the server rounds that time to seconds.
const SILENCE: Millis = 3 * SECOND;

/// A replica's connection, as the server describes it.
pub struct Link {
    pub address: String,
    pub offset: u64,
    pub silent_for: Millis,
}

impl Link {
    /// From a `slave0` field of INFO. `None` until the replica has its first copy.
    pub fn parse(text: &str) -> Option<Self> {
        let field = |name| field(text, ',', name);
        (field("state")? == "online").then_some(Self {
            address: format!("{}:{}", field("ip")?, field("port")?),
            offset: field("offset")?.parse().ok()?,
            silent_for: field("lag")?.parse::<Millis>().unwrap_or(0).saturating_mul(SECOND),
        })
    }
}

fn field<'a>(record: &'a str, separator: char, name: &str) -> Option<&'a str> {
    record.split(separator).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// A replica of this node, as Sentinel or the cluster sees it.
#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub address: String,
    pub can_be_promoted: bool,
}

/// What one Sentinel knows.
pub struct View {
    pub candidates: Vec<Candidate>,
    /// No Sentinel promotes a replica that this primary has not heard for longer.
    pub longest_silence: Millis,
}

struct Replica {
    address: String,
    offset: u64,
    answered: Round,
    /// On the steady clock.
    heard_at: Millis,
    is_linked: bool,
    is_given_up: bool,
}

impl Replica {
    fn among<'a>(&self, candidates: &'a [Candidate]) -> Option<&'a Candidate> {
        candidates.iter().find(|candidate| candidate.address == self.address)
    }

    fn is_silent(&self, now: Millis) -> bool {
        !self.is_linked || now >= self.heard_at + SILENCE
    }
}

pub struct Replicas {
    known: Vec<Replica>,
    /// One has come or gone since the last survey.
    is_outdated: bool,
    /// The server keeps its stream, for replicas that are there or may come back.
    pub has_backlog: bool,
    next_round: Round,
    is_round_wanted: bool,
    /// With their offsets, oldest first. The latest stays, for a replica that comes later.
    open_rounds: VecDeque<(Round, u64)>,
    /// The first round since a replica connected. Its snapshot said nothing of which keys are locks.
    first_with_all: Round,
}

impl Default for Replicas {
    fn default() -> Self {
        Self {
            known: Vec::new(),
            is_outdated: true,
            has_backlog: false,
            next_round: 1,
            is_round_wanted: false,
            open_rounds: VecDeque::new(),
            first_with_all: 0,
        }
    }
}

impl Replicas {
    pub fn role_changed(&mut self) {
        *self = Self { next_round: self.next_round, ..Self::default() };
    }

    pub fn links_changed(&mut self) {
        self.is_outdated = true;
    }

    #[inline]
    pub fn may_be_listening(&self) -> bool {
        self.has_backlog || self.is_outdated
    }

    /// The round that will cover a write made now.
    #[inline]
    pub fn next_round(&self) -> Round {
        self.next_round
    }

    /// Whether every replica was connected when the writes of that round were made.
    pub fn all_heard(&self, round: Round) -> bool {
        round >= self.first_with_all
    }

    /// Returns true if it has yet to begin, and nobody had asked for it.
    pub fn want(&mut self, round: Round) -> bool {
        let has_begun = self.open_rounds.back().is_some_and(|(latest, _)| round <= *latest);
        !has_begun && !std::mem::replace(&mut self.is_round_wanted, true)
    }

    pub fn is_round_wanted(&self) -> bool {
        self.is_round_wanted
    }

    /// `offset` is the primary's, with no write on its way into the stream.
    pub fn begin_round(&mut self, offset: u64) {
        // A later round answers for an earlier one.
        self.open_rounds.truncate(MOST_OPEN_ROUNDS - 1);
        self.open_rounds.push_back((self.next_round, offset));
        self.next_round += 1;
        self.is_round_wanted = false;
    }

    pub fn needs_surveys(&self) -> bool {
        self.is_outdated || !self.known.is_empty()
    }

    pub fn survey(&mut self, mut links: Vec<Link>, now: Millis) {
        self.is_outdated = false;
        // A replica that has connected again is listed twice until its old link times out.
        links.sort_by_key(|link| std::cmp::Reverse((link.offset, !link.silent_for)));
        let mut is_any_new = false;
        for replica in &mut self.known {
            let link = links.iter().find(|link| link.address == replica.address);
            if let Some(link) = link {
                replica.is_given_up &= link.offset == replica.offset;
                replica.offset = link.offset;
                replica.heard_at = now.saturating_sub(link.silent_for);
            }
            if !std::mem::replace(&mut replica.is_linked, link.is_some()) && link.is_some() {
                is_any_new = true;
            }
        }
        self.known
            .retain(|it| it.is_linked || !it.is_given_up && now < it.heard_at + FORGOTTEN_AFTER);
        for link in links {
            if self.known.iter().all(|replica| replica.address != link.address) {
                self.meet(link, now);
                is_any_new = true;
            }
        }
        if is_any_new {
            self.next_round += 1;
            self.first_with_all = self.next_round;
        }
        self.close_rounds();
    }

    fn meet(&mut self, Link { address, offset, silent_for }: Link, now: Millis) {
        if self.known.len() >= MOST_REPLICAS
            && let Some(gone) = self.known.iter().position(|replica| !replica.is_linked)
        {
            self.known.remove(gone);
        }
        let (heard_at, is_linked, is_given_up) = (now.saturating_sub(silent_for), true, false);
        self.known.push(Replica { address, offset, answered: 0, heard_at, is_linked, is_given_up });
    }

    fn close_rounds(&mut self) {
        for replica in &mut self.known {
            let reached = self.open_rounds.iter().rfind(|(_, offset)| *offset <= replica.offset);
            replica.answered = reached.map_or(replica.answered, |(round, _)| *round);
        }
        let following = self.known.iter().filter(|it| it.is_linked && !it.is_given_up);
        let slowest = following.map(|replica| replica.answered).min().unwrap_or(Round::MAX);
        while self.open_rounds.len() > 1 && self.open_rounds[0].0 <= slowest {
            self.open_rounds.pop_front();
        }
    }

    /// How many have yet to answer that round, less those that were last heard before `since`.
    #[inline]
    pub fn missing(&self, round: Round, since: Millis) -> usize {
        let is_missing =
            |it: &&Replica| !it.is_given_up && it.answered < round && it.heard_at >= since;
        self.known.iter().filter(is_missing).count().max(self.is_outdated.into())
    }

    /// Those that are awaited, though they are cut off or have stopped.
    pub fn silent(&self, now: Millis) -> usize {
        self.known.iter().filter(|it| !it.is_given_up && it.is_silent(now)).count()
    }

    pub fn is_anyone_behind(&self, now: Millis) -> bool {
        self.silent(now) > 0 || self.open_rounds.len() > 1
    }

    /// `candidates` is every replica that the cluster has down as this node's.
    pub fn review_by_cluster(&mut self, candidates: &[Candidate], now: Millis) {
        // Behind NAT, the two sides know a replica by different addresses. Then only numbers tell.
        let is_stranger =
            |it: &&Candidate| self.known.iter().all(|ours| ours.address != it.address);
        let strangers =
            candidates.iter().filter(is_stranger).filter(|it| it.can_be_promoted).count();
        let unlisted =
            self.known.iter().filter(|it| it.among(candidates).is_none() && !it.is_silent(now));
        let are_all_heard = strangers <= unlisted.count();
        self.review(candidates, |unlisted| are_all_heard && unlisted.is_silent(now));
    }

    /// A replica that this Sentinel does not list may be hidden, or known to the others alone.
    pub fn review_by_sentinel(&mut self, view: &View, now: Millis) {
        self.review(&view.candidates, |it| it.heard_at.saturating_add(view.longest_silence) < now);
    }

    /// Stops waiting for those that will not be promoted, until each reports progress.
    fn review(&mut self, candidates: &[Candidate], is_out_if_unlisted: impl Fn(&Replica) -> bool) {
        for replica in &mut self.known {
            replica.is_given_up |= match replica.among(candidates) {
                Some(candidate) => !candidate.can_be_promoted,
                None => is_out_if_unlisted(replica),
            };
        }
    }

    /// For an authority that promotes no replica whose data is older than that.
    pub fn give_up_unless_heard(&mut self, since: Millis) {
        self.known.iter_mut().for_each(|replica| replica.is_given_up |= replica.heard_at < since);
    }
}
