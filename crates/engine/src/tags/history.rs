//! What one node knows of tag invalidations, and where its knowledge ends.

use super::table::{Settle, Table};
use super::{Change, Stamp, Standing, TagRecord};
use crate::Millis;
use crate::clock::Clock;
use crate::token::{POSITION_MASK, Token};

/// So many promotions in a row leave a value warm.
const MOST_ANCESTORS: usize = 8;
/// A token from further back than so many invalidations is not recognised. That keeps another
/// node's from passing for one of ours, but for a chance of one in four million.
const TOKEN_REACH: u64 = 1 << 26;

/// How much a history may hold.
#[derive(Clone, Copy)]
pub struct Limit {
    pub tags: usize,
    pub bytes: u64,
}

pub struct History {
    present: Stamp,
    /// Where each earlier epoch ended on this node, oldest first. The numbering runs on across them.
    ancestors: Vec<Stamp>,
    /// Invalidations up to this number may have been forgotten or missed.
    floor: u64,
    /// On the steady clock, when that was.
    floor_at: Millis,
    /// When the first and the last settle window end whose tags are not known.
    unknown_settles: Option<(Millis, Millis)>,
    /// Its primary sends the second invalidations.
    is_replica: bool,
    table: Table,
}

fn spanning(
    one: Option<(Millis, Millis)>,
    other: Option<(Millis, Millis)>,
) -> Option<(Millis, Millis)> {
    one.into_iter().chain(other).reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
}

impl History {
    pub fn new(epoch: u64, clock: Clock) -> Self {
        Self {
            present: Stamp { epoch, sequence: 0 },
            ancestors: Vec::new(),
            floor: 0,
            floor_at: clock.steady(),
            unknown_settles: None,
            is_replica: false,
            table: Table::default(),
        }
    }

    /// For a dataset that this history knows nothing about.
    pub fn restart(&mut self, epoch: u64, clock: Clock) {
        *self = Self { is_replica: self.is_replica, ..Self::new(epoch, clock) };
    }

    /// A promotion forks the history, since the old primary may have gone further than this node.
    pub fn set_role(&mut self, is_replica: bool, new_epoch: u64) {
        if self.is_replica && !is_replica {
            self.fork(new_epoch);
        }
        self.is_replica = is_replica;
    }

    fn fork(&mut self, epoch: u64) {
        if self.ancestors.len() == MOST_ANCESTORS {
            self.ancestors.remove(0);
        }
        self.ancestors.push(self.present);
        self.present.epoch = epoch;
    }

    pub fn present(&self) -> Stamp {
        self.present
    }

    pub fn tags(&self) -> usize {
        self.table.len()
    }

    pub fn bytes(&self) -> u64 {
        self.table.bytes()
    }

    /// How far back it reaches.
    pub fn reach(&self, clock: Clock) -> Millis {
        clock.steady().saturating_sub(self.floor_at)
    }

    /// The present, in the bits that a token has for it.
    #[inline]
    pub fn position(&self) -> u64 {
        self.present.epoch.wrapping_add(self.present.sequence) & POSITION_MASK
    }

    /// When a token was granted, if that is in this history.
    pub fn stamp_of(&self, token: Token) -> Option<Stamp> {
        self.ancestors.iter().chain([&self.present]).find_map(|end| {
            let back =
                end.epoch.wrapping_add(end.sequence).wrapping_sub(token.position()) & POSITION_MASK;
            let sequence = end.sequence.checked_sub(back).filter(|_| back <= TOKEN_REACH)?;
            Some(Stamp { epoch: self.present.epoch, sequence })
        })
    }

    #[inline]
    pub fn standing(&self, stamp: Stamp, hashes: &[u8], clock: Clock) -> Standing {
        let now = clock.steady();
        let reaches = |end: &Stamp| end.epoch == stamp.epoch && stamp.sequence <= end.sequence;
        let is_known = self.floor <= stamp.sequence
            && (reaches(&self.present) || self.ancestors.iter().any(reaches));
        if !is_known
            || (!self.is_replica && self.unknown_settles.is_some_and(|(first, _)| first <= now))
        {
            return Standing::Unknown;
        }
        if stamp.sequence == self.present.sequence && self.table.due_settle(now).is_none() {
            return Standing::Valid;
        }
        super::each(hashes).fold(Standing::Valid, |so_far, tag| {
            so_far.and(self.table.standing(tag, stamp.sequence, now))
        })
    }

    /// Returns the record for replicas.
    pub fn invalidate(&mut self, change: Change, clock: Clock) -> TagRecord {
        // A replica hears of it late, and must not start its windows late.
        let at = clock.steady().saturating_sub(clock.wall().saturating_sub(change.at));
        if change.ends_settle {
            self.table.close_settle(change.tag, Millis::MAX);
        }
        let settle =
            (change.settle > 0).then_some(Settle { end: at + change.settle, soft: change.soft });
        self.present.sequence += 1;
        self.table.invalidate(change.tag, self.present.sequence, at, change.soft, settle);
        TagRecord { change: Some(change), ..self.record(clock) }
    }

    /// Makes the second invalidation of one settle window that has ended.
    #[inline]
    pub fn end_a_settle(&mut self, clock: Clock) -> Option<TagRecord> {
        let now = clock.steady();
        if self.unknown_settles.take_if(|(_, last)| *last <= now).is_some() {
            // To replicas this is a gap, so they forget too.
            self.present.sequence += 1;
            self.raise_floor(self.present.sequence, now);
            return Some(self.record(clock));
        }
        self.end_settle_of(self.table.due_settle(now)?, clock)
    }

    /// The same for one tag, if its window has ended.
    pub fn end_settle_of(&mut self, tag: u64, clock: Clock) -> Option<TagRecord> {
        // Most often none is due, and that takes no lookup.
        self.table.due_settle(clock.steady())?;
        let Settle { end, soft } = self.table.close_settle(tag, clock.steady())?;
        let at = clock.to_wall(end);
        Some(self.invalidate(Change { tag, at, soft, settle: 0, ends_settle: true }, clock))
    }

    /// Where the history stands, with no change.
    pub fn record(&self, clock: Clock) -> TagRecord {
        let settle_ends = spanning(self.table.settle_ends(), self.unknown_settles);
        TagRecord {
            stamp: self.present,
            parent: self.ancestors.last().copied(),
            settle_ends: settle_ends
                .map(|(first, last)| (clock.to_wall(first), clock.to_wall(last))),
            change: None,
        }
    }

    /// On a replica. After a gap, its history begins at this record.
    pub fn follow(&mut self, record: TagRecord, clock: Clock) {
        let sequence = record.stamp.sequence - u64::from(record.change.is_some());
        let before = Stamp { sequence, ..record.stamp };
        if record.parent == Some(self.present) && self.present.sequence == sequence {
            self.fork(before.epoch);
        }
        if self.present != before {
            self.restart(before.epoch, clock);
            self.present = before;
            self.floor = sequence;
            self.ancestors.extend(record.parent);
            self.unknown_settles = record
                .settle_ends
                .map(|(first, last)| (clock.to_steady(first), clock.to_steady(last)));
        }
        if let Some(change) = record.change {
            self.invalidate(change, clock);
        }
        // The primary has ended every window before its first.
        let first_open = record.settle_ends.map(|(first, _)| clock.to_steady(first));
        self.unknown_settles.take_if(|(_, last)| first_open.is_none_or(|first| *last < first));
    }

    /// Forgets the oldest tags beyond the limit, but no more than `at_once`. Returns how many.
    pub fn trim(&mut self, limit: Limit, at_once: usize) -> u64 {
        let mut forgotten = 0;
        while forgotten < at_once as u64
            && (self.table.len() > limit.tags || self.table.bytes() > limit.bytes)
            && let Some(dropped) = self.table.drop_oldest()
        {
            self.raise_floor(dropped.sequence, dropped.at);
            self.unknown_settles =
                spanning(self.unknown_settles, dropped.settle_end.map(|end| (end, end)));
            forgotten += 1;
        }
        forgotten
    }

    fn raise_floor(&mut self, sequence: u64, at: Millis) {
        self.floor = self.floor.max(sequence);
        self.floor_at = self.floor_at.max(at);
    }
}
