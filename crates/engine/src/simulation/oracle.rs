//! What the promises allow, worked out from a list of all callers and never from the keys.

use super::tags::TagOracle;
use super::world::{LONGEST, ROWS, Reader};
use crate::Millis;
use crate::answer::{Answer, Rule};
use crate::duration::SECOND;
use crate::lease::{CLOCK_SKEW, GRACE};
use crate::token::Token;

pub const BUDGET: usize = 3;
pub const FAILURES: usize = 3;
pub const BREAKER_OPEN: Millis = 5000;

#[derive(Clone, Copy)]
pub struct Loader {
    pub token: Token,
    /// The row as the database had it when the lease was granted.
    pub version: u64,
    pub granted_at: Millis,
    pub held_until: Millis,
    pub fate: Fate,
    pub tag_fate: TagFate,
}

/// The worst that has happened to a loader's tags since its grant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TagFate {
    Untouched,
    Outdated,
    Invalidated,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Live,
    /// By a fill or an invalidation.
    Void,
    /// Its settle window has ended.
    Outlasted,
    Released,
    /// The clock was set back. Its fill may land, and it holds no lease that counts.
    InDoubt,
}

#[derive(Default)]
pub struct Row {
    pub version: u64,
    /// Nothing older may be served, even as stale.
    pub oldest_stale: u64,
    /// The version behind a null marker, which has no bytes to say it.
    pub marker_version: u64,
    pub loaders: Vec<Loader>,
    pub settle_until: Option<Millis>,
    pub backoff_until: Millis,
    /// On the steady clock.
    pub evicted_lease_until: Millis,
    /// A lease from before a step back may come into force again.
    pub is_in_doubt: bool,
}

#[derive(Default)]
pub struct Oracle {
    pub wall: Millis,
    pub steady: Millis,
    pub rows: [Row; ROWS.len()],
    /// The token, and the last millisecond in which it holds.
    pub lock: Option<(Vec<u8>, Millis)>,
    pub tags: TagOracle,
    pub has_room: bool,
    has_limits: bool,
    /// When each lease was granted, on the steady clock.
    grants: Vec<Millis>,
    /// Since the breaker last closed.
    failures: usize,
    /// `Some` while the breaker is not closed.
    open_until: Option<Millis>,
    trial: Option<Token>,
}

impl Row {
    pub fn void_tokens(&mut self) {
        self.loaders.iter_mut().for_each(|loader| loader.fate = Fate::Void);
        self.backoff_until = 0;
        self.is_in_doubt = false;
    }

    /// The key is gone or replaced, with all that it held.
    pub fn clear(&mut self) {
        self.void_tokens();
        self.settle_until = None;
    }
}

impl Oracle {
    pub fn new(wall: Millis, has_limits: bool) -> Self {
        Self { wall, has_limits, has_room: true, ..Self::default() }
    }

    pub fn advance(&mut self, step: Millis) {
        self.wall += step;
        self.steady += step;
        self.advance_tags();
        for row in &mut self.rows {
            if row.settle_until.take_if(|end| *end <= self.wall).is_some() {
                let live = row.loaders.iter_mut().filter(|loader| loader.fate == Fate::Live);
                live.for_each(|loader| loader.fate = Fate::Outlasted);
            }
        }
    }

    pub fn holds(&self, loader: &Loader) -> bool {
        loader.fate == Fate::Live && self.wall < loader.held_until
    }

    pub fn holder(&self, row: usize) -> Option<Loader> {
        self.rows[row].loaders.iter().copied().find(|loader| self.holds(loader))
    }

    pub fn may_be_busy(&self, index: usize) -> bool {
        let row = &self.rows[index];
        self.holder(index).is_some() || row.is_in_doubt || self.steady < row.evicted_lease_until
    }

    pub fn is_locked(&self) -> bool {
        self.lock.as_ref().is_some_and(|(_, end)| self.wall <= *end)
    }

    fn grants_within(&self, span: Millis) -> usize {
        self.grants.iter().rev().take_while(|at| **at + span >= self.steady).count()
    }

    /// `version` is that of the value that came with the answer.
    pub fn check_answer(&mut self, reader: Reader, answer: Answer, version: Option<u64>) {
        let row = &self.rows[reader.row];
        match answer.rule {
            Rule::Fresh => assert_eq!(version, Some(row.version), "an old row is served"),
            Rule::Marker => assert_eq!(row.marker_version, row.version, "an old marker is served"),
            Rule::Stale => assert!(
                !reader.fresh_only && version >= Some(row.oldest_stale),
                "a dropped row is served"
            ),
            Rule::Leased | Rule::LeaseEvicted => {
                assert!(self.may_be_busy(reader.row), "BUSY, and nobody is loading");
                assert!(answer.ms <= LONGEST + CLOCK_SKEW, "a lease outlasts its length");
            }
            Rule::Backoff => {
                assert!(self.wall < row.backoff_until, "FAILED, and nothing has failed")
            }
            Rule::Breaker => {
                assert!(self.open_until.is_some(), "FAILED, and too little has failed");
                assert!(
                    answer.ms <= LONGEST.max(row.backoff_until.saturating_sub(self.wall)),
                    "the breaker is stuck"
                );
            }
            Rule::Budget => assert!(
                self.grants_within(SECOND + SECOND / 10) >= BUDGET,
                "LIMITED, with budget left"
            ),
            Rule::NoMemory => assert!(!self.has_room, "LIMITED, with memory left"),
            Rule::Free => assert!(answer.token.is_some()),
            rule => panic!("a real row gets {rule:?}"),
        }
        if let Some(token) = answer.token {
            let length = if version.is_some() { answer.refresh_lease.into() } else { answer.ms };
            assert_eq!(length, reader.lease, "a token comes without its lease's length");
            self.grant(reader, token);
        }
    }

    fn grant(&mut self, reader: Reader, token: Token) {
        assert!(self.holder(reader.row).is_none(), "two hold the lease");
        assert!(self.has_room, "a lease on a full server");
        assert!(
            self.open_until.is_none_or(|end| end <= self.steady),
            "a lease past an open breaker"
        );
        assert!(!self.has_limits || self.grants_within(SECOND) < BUDGET, "a lease past the budget");
        self.grants.push(self.steady);
        self.trial = self.open_until.map(|_| token);
        let row = &mut self.rows[reader.row];
        assert!(self.wall >= row.backoff_until, "a lease during a back-off");
        row.is_in_doubt = false;
        row.backoff_until = 0;
        let held_until = self.wall + reader.lease;
        row.loaders.push(Loader {
            token,
            version: row.version,
            granted_at: self.wall,
            held_until,
            fate: Fate::Live,
            tag_fate: TagFate::Untouched,
        });
    }

    /// Promises 1, 2 and 6. `may_be_unknown` is for a tagged fill on a node that loses history.
    pub fn check_fill(&mut self, loader: Loader, has_landed: bool, may_be_unknown: bool) {
        assert!(
            !has_landed || loader.tag_fate < TagFate::Invalidated,
            "a fill lands after its tag was invalidated"
        );
        match loader.fate {
            Fate::Live if may_be_unknown || loader.tag_fate > TagFate::Untouched => {}
            Fate::Void => {
                assert!(!has_landed, "a fill lands after an invalidation or another fill")
            }
            Fate::Outlasted => assert!(!has_landed, "a fill lands after its settle window"),
            Fate::Released => assert!(!has_landed, "a fill lands after its lease was given back"),
            Fate::Live => {
                assert!(has_landed || self.wall >= loader.held_until + GRACE, "a slow load is lost")
            }
            Fate::InDoubt => {}
        }
        if self.trial.take_if(|trial| trial.series == loader.token.series).is_some() {
            self.open_until = None;
        }
    }

    pub fn load_failed(&mut self, token: Token) {
        let trips = match self.open_until {
            Some(_) => self.trial == Some(token),
            None => {
                self.failures += 1;
                self.has_limits && self.failures >= FAILURES
            }
        };
        if trips {
            self.open_until = Some(self.steady + BREAKER_OPEN);
            self.failures = 0;
            self.trial = None;
        }
    }
}
