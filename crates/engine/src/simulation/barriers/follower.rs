//! The follower's part, one small step at a time.

use super::{FILTER, Plant, ROWS, World, key};
use crate::FOREVER;
use crate::Millis;
use crate::cache::Invalidation;
use crate::feeds::{Awaiting, Report, Standing, Unblocked};
use crate::filter::{Generation, Portable, Recipe, Role};
use rand::RngExt;

const DECLARATION: &[u8] =
    br#"{"name": "f", "caches": [{"prefixes": ["row:"], "filter": "rows"}]}"#;
const TRUST: Millis = 100;

#[derive(Default)]
pub struct Follower {
    /// `None` once the node has ended it.
    session: Option<u64>,
    pub position: usize,
    stalled_for: u32,
    /// The last barrier that it has heard of.
    heard: u64,
    /// Those are released once the position reaches the end that goes with them.
    round: Option<(u64, usize)>,
    beat: Option<(Millis, usize)>,
    /// A repair has 3 steps left before the filter is built, 2 before the markers go, and 1 before the values do.
    repair: u8,
}

impl Follower {
    pub fn is_repairing(&self) -> bool {
        self.repair > 0
    }

    pub fn stall(&mut self, steps: u32) {
        self.stalled_for = steps;
    }

    pub fn rewind(&mut self, position: usize, is_repairing: bool) {
        *self = Self { position, repair: if is_repairing { 3 } else { 0 }, ..Self::default() };
    }
}

impl World {
    pub(super) fn open_session(&mut self) {
        let session = if self.plant == Plant::IgnoresTheSession { 1 } else { self.rng.random() };
        self.cache.with_feeds(0, |feeds, (_, now)| {
            let index = feeds.declare(0, DECLARATION, false).unwrap();
            feeds.open_session(index, session, now);
        });
        self.follower =
            Follower { session: Some(session), heard: 0, round: None, beat: None, ..self.follower };
    }

    pub(super) fn follow(&mut self) {
        if self.follower.stalled_for > 0 {
            self.follower.stalled_for -= 1;
            return;
        }
        let Some(session) = self.follower.session else { return self.open_session() };
        let (position, end) = (self.follower.position, self.log.len());
        match (self.rng.random_range(0..20), self.follower.round, self.follower.beat) {
            (0..4, ..) if position < end => self.apply(self.log[position]),
            (4, ..) => self.repair(),
            (5..8, _, None) => self.follower.beat = Some((self.server.now, end)),
            (5..8, _, Some((time, end))) if position >= end => {
                self.follower.beat = None;
                let (now, is_built) = (self.cache.now(|| 0), self.follower.repair < 3);
                let filter = self.server.filters.get_mut(FILTER);
                filter
                    .filter(|it| is_built && it.takes_mark(time, now))
                    .into_iter()
                    .for_each(|it| it.mark(time, TRUST, now));
                self.report(session, Some((time, TRUST)), None);
            }
            (8.., None, _) => self.begin_round(session),
            (8.., Some((last, end)), _)
                if position >= end || self.plant == Plant::ReleasesEarly =>
            {
                self.follower.round = None;
                self.report(session, None, Some(last));
            }
            _ => {}
        }
    }

    fn begin_round(&mut self, session: u64) {
        let heard = self.follower.heard;
        let reply = self.cache.with_feeds(0, |feeds, (_, now)| {
            match feeds.listen((0, b"f"), session, heard, now) {
                Awaiting::Over(reply) => Some(reply),
                Awaiting::Blocked(ticket) => feeds.end_wait(ticket),
            }
        });
        if let Some(Unblocked::Listener(Some(last))) = reply
            && last > heard
        {
            (self.follower.heard, self.follower.round) = (last, Some((last, self.log.len())));
        }
    }

    fn report(&mut self, session: u64, mark: Option<(Millis, Millis)>, round: Option<u64>) {
        let standing = match self.follower.repair {
            0 => Standing::Current,
            1 => Standing::MarkersCurrent,
            _ => Standing::Doubtful,
        };
        let report = Report { session, standings: vec![standing], mark, round };
        assert_eq!(self.cache.take_report(0, b"f", report), Ok(true));
    }

    fn apply(&mut self, change: Option<usize>) {
        self.follower.position += 1;
        let filter = self.server.filters.get_mut(FILTER);
        let Some(row) = change else {
            filter.into_iter().for_each(|filter| filter.suspend());
            self.follower.repair = 3;
            return self.note("repair");
        };
        if let Some(live) = filter.and_then(|filter| filter.generation_mut(Role::Live)) {
            live.add(&[row.to_string()], false, Portable);
        }
        self.invalidate(row);
    }

    fn invalidate(&mut self, row: usize) {
        let soft = if self.present(row).is_some() && self.rng.random() { 50 } else { 0 };
        self.cache
            .invalidate(&mut self.server.key(&key(row)), Invalidation { soft, settle: 0 })
            .unwrap();
    }

    fn repair(&mut self) {
        match self.follower.repair {
            0 => return self.build(),
            3 => self.build(),
            2 => (0..ROWS).for_each(|row| {
                self.cache.invalidate_all_but_value(&mut self.server.key(&key(row))).unwrap();
            }),
            _ => (0..ROWS).for_each(|row| self.invalidate(row)),
        }
        self.follower.repair -= 1;
    }

    /// It also drops the ids that have gone, so that they can be ABSENT again.
    fn build(&mut self) {
        let ids = Vec::from_iter(
            (0..ROWS).filter(|row| self.present(*row).is_some()).map(|row| row.to_string()),
        );
        let (recipe, now) = (Recipe { capacity: 100, ..Recipe::DEFAULT }, self.cache.now(|| 0));
        let filter = self.server.filters.entry(FILTER.into()).or_default();
        filter.reserve(b"", Generation::new(recipe, self.rng.random(), recipe.first_layer()), now);
        filter.generation_mut(Role::Building).unwrap().add(&ids, false, Portable);
        filter.commit(FOREVER, now.time);
        filter.mark(now.time, TRUST, now);
    }
}
