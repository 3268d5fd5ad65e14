//! Checks a history against the promises.
//!
//! It argues from order, not speed: a call that ended before another began took effect first, and
//! calls that overlap get the benefit of the doubt. Only `hangs` reads a length of time.

use super::history::{
    Effect, Fill, History, Invalidation, Locking, MS, Micros, Outcome, Read, Seen, Span,
};
use super::timeline::Timeline;
use std::collections::BTreeMap;

/// The server's clock counts whole milliseconds, and is not ours.
const ROUNDING: Micros = 3 * MS;
/// Leases and locks are so short here that any queue is served well within this.
const LONGEST_QUEUE: Micros = 1000 * MS;
/// What a busy machine may add to a call.
const SLACK: Micros = 7000 * MS;
const GRACE: Micros = 30_000 * MS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    Fill,
    SlowLoad,
    Gate,
    Wait,
    Lock,
    Tag,
}

pub type Breach = (Promise, String);

#[derive(Default)]
struct Row<'a> {
    reads: Vec<&'a Read>,
    fills: Vec<&'a Fill>,
    invalidations: Vec<&'a Invalidation>,
}

struct Checker {
    interruptions: Timeline,
    flushes: Timeline,
    /// A lease or a value may have gone.
    drops: Timeline,
    /// A lock that was confirmed may have gone.
    lock_drops: Timeline,
    /// A fill or a release may have been undone.
    rollbacks: Timeline,
    losses: Timeline,
    breaches: Vec<Breach>,
}

pub fn check(history: &History) -> Vec<Breach> {
    use Effect::*;
    let faults = |effects: &[Effect]| {
        let matching = history.faults.iter().filter(|(effect, _)| effects.contains(effect));
        matching.map(|(_, span)| *span).collect()
    };
    let mut lock_drops = vec![DropsKeys, Empties, LosesWrites];
    lock_drops.extend(history.faults.iter().any(|it| it.0 == Evicts).then_some(HandsOver));
    let mut checker = Checker {
        interruptions: faults(&[Interrupts, HandsOver, LosesUnconfirmed, LosesWrites]),
        flushes: faults(&[Empties]),
        drops: faults(&[DropsKeys, Evicts, Empties, LosesUnconfirmed, LosesWrites]),
        lock_drops: faults(&lock_drops),
        rollbacks: faults(&[LosesUnconfirmed, LosesWrites]),
        losses: faults(&[LosesWrites]),
        breaches: Vec::new(),
    };
    let mut rows = BTreeMap::<usize, Row>::new();
    history.reads.iter().for_each(|it| rows.entry(it.row).or_default().reads.push(it));
    history.fills.iter().for_each(|it| rows.entry(it.row).or_default().fills.push(it));
    for it in &history.invalidations {
        rows.entry(it.row).or_default().invalidations.push(it);
    }
    for row in rows.values() {
        checker.fills(row);
        checker.versions(row);
        checker.waiting_readers(row);
    }
    let mut locks = BTreeMap::<usize, Vec<&Locking>>::new();
    history.lockings.iter().for_each(|it| locks.entry(it.lock).or_default().push(it));
    for lockings in locks.values() {
        checker.holders(lockings);
        checker.waiting_lockers(lockings);
    }
    checker.breaches
}

impl Row<'_> {
    fn fills_that(&self, outcomes: &[Outcome]) -> Timeline {
        self.fills.iter().filter(|it| outcomes.contains(&it.outcome)).map(|it| it.span).collect()
    }

    fn invalidations_that(&self, outcomes: &[Outcome]) -> Timeline {
        let matching = self.invalidations.iter().filter(|it| outcomes.contains(&it.outcome));
        matching.map(|it| it.span).collect()
    }
}

const SURELY: &[Outcome] = &[Outcome::Done];
const MAYBE: &[Outcome] = &[Outcome::Done, Outcome::Unknown];

impl Checker {
    fn breach(&mut self, promise: Promise, what: &str, call: impl std::fmt::Debug) {
        self.breaches.push((promise, format!("{what}: {call:?}")));
    }

    /// A token fills if, and only if, nothing voided it.
    fn fills(&mut self, row: &Row) {
        let done = |by_tag: bool| -> Timeline {
            // After a soft invalidation of its tag, a fill lands as stale.
            let voids = |it: &&&Invalidation| {
                it.outcome == Outcome::Done && it.by_tag == by_tag && !(by_tag && it.is_soft)
            };
            row.invalidations.iter().filter(voids).map(|it| it.span).collect()
        };
        let (invalidated, invalidated_by_tag) = (done(false), done(true));
        let filled = row.fills_that(SURELY);
        let may_void = [row.invalidations_that(MAYBE), row.fills_that(MAYBE)];
        for fill in &row.fills {
            let (granted, sent) = (fill.granted.end, fill.span.start);
            let (from, to) = (fill.granted.start, fill.span.end);
            if fill.outcome == Outcome::Done && !self.losses.maybe_between(from, to) {
                if [&invalidated, &self.flushes].iter().any(|it| it.surely_between(granted, sent)) {
                    self.breach(Promise::Fill, "landed after an invalidation", fill);
                }
                if invalidated_by_tag.surely_between(granted, sent) {
                    self.breach(Promise::Tag, "landed after an invalidation", fill);
                }
                if filled.surely_between(granted, sent) && !self.rollbacks.maybe_between(from, to) {
                    self.breach(Promise::SlowLoad, "landed after another fill had won", fill);
                }
            }
            let has_cause =
                may_void.iter().chain([&self.drops]).any(|it| it.maybe_between(from, to))
                    || (fill.is_tagged && self.interruptions.maybe_between(from, to));
            if fill.outcome == Outcome::Refused && to - from < GRACE && !has_cause {
                self.breach(Promise::SlowLoad, "refused though nothing voided it", fill);
            }
        }
    }

    /// What the promises are for: once the cache is told of a version, no reader sees an older one.
    fn versions(&mut self, row: &Row) {
        // A row has one writer, so these are in order of time and of version.
        let told: Vec<_> =
            row.invalidations.iter().filter(|it| it.outcome == Outcome::Done).collect();
        for read in &row.reads {
            let before = &told[..told.partition_point(|it| it.span.end < read.span.start)];
            let (promise, version, latest) = match read.seen {
                Seen::Fresh(version) => (Promise::Fill, version, before.last()),
                Seen::Stale(version) => {
                    (Promise::Fill, version, before.iter().rfind(|it| !it.is_soft))
                }
                Seen::Absent => (Promise::Gate, 0, before.last()),
                Seen::Busy | Seen::Other => continue,
            };
            if let Some(latest) = latest.filter(|latest| version < latest.version)
                && !self.losses.maybe_between(read.span.start, read.span.end)
            {
                let promise =
                    if latest.by_tag && promise == Promise::Fill { Promise::Tag } else { promise };
                self.breach(promise, "read from before an invalidation", (read, latest));
            }
        }
    }

    fn hangs(&self, span: Span, wait: Micros) -> bool {
        let calm_since = self.interruptions.last_end_by(span.end).unwrap_or(0).max(span.start);
        span.end > calm_since + wait.min(LONGEST_QUEUE) + SLACK
    }

    /// For a call that was not served. `free_since` is when it surely could have been.
    fn unserved(&self, span: Span, wait: Micros, free_since: Option<Micros>) -> Option<&str> {
        let deadline = (span.start + wait).saturating_sub(ROUNDING);
        let since = free_since.unwrap_or(span.start).min(span.start);
        if self.interruptions.maybe_between(since, span.end) {
            None
        } else if span.end < deadline {
            Some("gave up before its WAIT was over")
        } else {
            free_since.filter(|at| *at < deadline).map(|_| "was not served though it could be")
        }
    }

    fn waiting_readers(&mut self, row: &Row) {
        let invalidated = row.invalidations_that(MAYBE);
        let mut lasting: Vec<Span> = (row.fills.iter())
            .filter(|fill| fill.lasts && fill.outcome == Outcome::Done)
            .map(|fill| fill.span)
            .collect();
        lasting.sort_by_key(|span| span.end);
        for read in &row.reads {
            if self.hangs(read.span, read.wait) {
                self.breach(Promise::Wait, "stayed blocked", read);
            }
            if read.seen != Seen::Busy {
                continue;
            }
            let in_time = lasting.partition_point(|fill| fill.end < read.span.start + read.wait);
            let standing = lasting[..in_time].last().filter(|fill| {
                let may_go = |it: &Timeline| it.maybe_between(fill.start, read.span.end);
                fill.end < read.span.end && !may_go(&invalidated) && !may_go(&self.drops)
            });
            if let Some(what) = self.unserved(read.span, read.wait, standing.map(|fill| fill.end)) {
                self.breaches.push((Promise::Wait, format!("{what}: {read:?}")));
            }
        }
    }

    fn holders(&mut self, lockings: &[&Locking]) {
        let mut held: Vec<_> = lockings.iter().filter(|it| it.outcome == Outcome::Done).collect();
        held.sort_by_key(|it| it.span.end);
        for (index, holder) in held.iter().enumerate() {
            let Some((release, outcome)) = holder.release else { continue };
            let lapses = holder.span.start + holder.length - ROUNDING;
            let (from, to) = (holder.span.start, release.end);
            if holder.was_stolen {
                self.breach(Promise::Lock, "released by another token", holder);
            }
            if self.lock_drops.maybe_between(from, to) {
                continue;
            }
            if outcome == Outcome::Refused && to < lapses {
                self.breach(Promise::Lock, "taken from its holder", holder);
            }
            // A release that succeeds shows that the lock was held until then.
            let until = release.start.min(if outcome == Outcome::Done { to } else { lapses });
            let mut overlapping = held[index + 1..].iter().take_while(|it| it.span.end < until);
            // Its reply may be late, so the other may have come and gone before this one.
            let lasted = |other: &Locking| {
                let lapses = other.span.start + other.length - ROUNDING;
                other.span.start > holder.span.end
                    || other.span.end < lapses
                    || other.release.is_some_and(|(_, outcome)| outcome == Outcome::Done)
            };
            if let Some(other) = overlapping.find(|other| lasted(other))
                && !self.lock_drops.maybe_between(other.span.start, to)
            {
                self.breach(Promise::Lock, "two holders", (holder, other));
            }
        }
    }

    fn waiting_lockers(&mut self, lockings: &[&Locking]) {
        let may_hold = |it: &&Locking| {
            let lapses = it.span.end + it.length + ROUNDING;
            let end = match it.release {
                Some((span, Outcome::Done))
                    if !self.rollbacks.maybe_between(span.start, lapses) =>
                {
                    span.end
                }
                Some((span, _)) => lapses.max(span.end),
                None => lapses,
            };
            (it.outcome != Outcome::Refused).then_some(Span { start: it.span.start, end })
        };
        let held: Timeline = lockings.iter().filter_map(may_hold).collect();
        // A lock is not given to a newcomer while another, who may yet give up, stands in line.
        let queued: Timeline = (lockings.iter())
            .filter(|it| it.outcome == Outcome::Refused && it.wait > 0)
            .map(|it| it.span)
            .collect();
        for locking in lockings {
            let (span, wait) = (locking.span, locking.wait);
            if self.hangs(span, wait) {
                self.breach(Promise::Wait, "stayed blocked", locking);
            }
            let is_first = wait > 0 || !queued.maybe_between(span.start, span.end);
            let free_since = Some(held.last_end_by(span.end).unwrap_or(0)).filter(|_| is_first);
            if locking.outcome == Outcome::Refused
                && let Some(what) = self.unserved(span, wait, free_since)
            {
                self.breaches.push((Promise::Wait, format!("{what}: {locking:?}")));
            }
        }
    }
}
