//! One node over time: whether it answers, and which of its readings make an honest rate.

use super::background::BackgroundJob;
use super::filters::{FilterFinder, Listing};
use super::probe::{Probe, Reading};
use super::recent::WINDOW;
use super::roster::Member;
use crate::nodes::{Info, OldModule, Role};
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After a stall, the reads that piled up arrive in a burst, which is no rate.
const BURST: Duration = Duration::from_millis(500);

/// By node address.
pub type Snapshot = BTreeMap<String, NodeState>;

/// A node at one poll.
#[derive(Clone)]
pub struct NodeState {
    pub target: Target,
    pub role: Role,
    /// Or why it gave none.
    pub reading: Result<Arc<Reading>, String>,
    /// That is because its module is too old.
    pub has_old_module: bool,
    /// The reading before, if a rate can be taken from it.
    pub earlier: Option<Arc<Reading>>,
    pub down_since: Option<Instant>,
    /// As last seen. Empty on a replica, whose filters are its primary's.
    pub listing: Arc<Listing>,
    listing_status: ListingStatus,
    /// The error that many reads got, and when.
    failing: Option<(String, Instant)>,
}

#[derive(Clone)]
enum ListingStatus {
    Awaited,
    Current,
    Failed(String),
}

impl NodeState {
    /// How much that count has grown in a second, between its last two readings.
    pub(super) fn rate(&self, count: impl Fn(&Reading) -> u64) -> Option<f64> {
        let (earlier, reading) = (self.earlier.as_ref()?, self.reading.as_ref().ok()?);
        Some(count(reading).saturating_sub(count(earlier)) as f64 / reading.seconds_since(earlier))
    }

    pub fn info(&self) -> Option<&Info> {
        self.reading.as_ref().ok()?.info.as_ref().ok()
    }

    /// `role` is the one that it was named in, which it may have lost.
    pub fn actual_role(&self) -> Role {
        if self.info().is_some_and(Info::is_replica) { Role::Replica } else { self.role }
    }

    /// The error with which a primary refuses every GUARD.GET.
    pub fn refusal(&self) -> Option<&'static str> {
        self.info().filter(|_| self.actual_role() == Role::Primary)?.refusal(None)
    }

    /// The error that many reads have had in the last few seconds.
    pub fn failing(&self) -> Option<&str> {
        self.failing.as_ref().filter(|(_, at)| at.elapsed() < WINDOW).map(|(code, _)| &**code)
    }

    pub fn is_down(&self) -> bool {
        self.reading.is_err() && !self.has_old_module
    }

    pub fn current_listing(&self) -> Option<&Listing> {
        let is_current = matches!(self.listing_status, ListingStatus::Current);
        (is_current && self.reading.is_ok()).then_some(&self.listing)
    }

    /// Why a node that answers does not show its filters.
    pub fn listing_error(&self) -> Option<&str> {
        match (&self.reading, &self.listing_status) {
            (Ok(_), ListingStatus::Failed(error)) => Some(error),
            _ => None,
        }
    }
}

pub struct NodeWatch {
    pub state: NodeState,
    probe: BackgroundJob<Result<Reading>>,
    finder: Option<BackgroundJob<Result<Listing>>>,
    /// Readings asked for before this are no base for a rate.
    steady_from: Instant,
}

impl NodeWatch {
    pub fn new(member: Member) -> Self {
        let mut probe = Probe::new(member.target.clone());
        let state = NodeState {
            reading: Err(silence_of(&member.target)),
            target: member.target,
            role: member.role,
            has_old_module: false,
            earlier: None,
            down_since: None,
            listing: Arc::default(),
            listing_status: ListingStatus::Awaited,
            failing: None,
        };
        let probe = BackgroundJob::new(move || probe.read());
        Self { state, probe, finder: None, steady_from: Instant::now() }
    }

    pub fn ask(&mut self) {
        if let Some(late) = self.probe.outcome(Duration::ZERO) {
            self.accept(late);
        }
        self.probe.start();
        if self.state.role == Role::Replica {
            (self.finder, self.state.listing) = (None, Arc::default());
            self.state.listing_status = ListingStatus::Awaited;
        } else if self.state.down_since.is_none() {
            self.collect_listing(Duration::ZERO);
            let start = || {
                let mut finder = FilterFinder::new(self.state.target.clone());
                BackgroundJob::new(move || finder.read())
            };
            self.finder.get_or_insert_with(start).start();
        }
    }

    /// A node that takes longer than `patience` is down until it answers.
    pub fn collect_reading(&mut self, patience: Duration) {
        match self.probe.outcome(patience) {
            Some(outcome) => self.accept(outcome),
            None if self.state.down_since.is_some() => {}
            None => self.accept(Err(anyhow!(silence_of(&self.state.target)))),
        }
    }

    /// Many filters take long to list, so until that is done the last listing stands.
    pub fn collect_listing(&mut self, patience: Duration) {
        match self.finder.as_mut().and_then(|finder| finder.outcome(patience)) {
            Some(Ok(listing)) => {
                self.state.listing = Arc::new(listing);
                self.state.listing_status = ListingStatus::Current;
            }
            Some(Err(error)) => self.state.listing_status = ListingStatus::Failed(one_line(&error)),
            None => {}
        }
        if self.state.down_since.is_some() {
            self.state.listing_status = ListingStatus::Awaited;
        }
    }

    fn accept(&mut self, outcome: Result<Reading>) {
        let state = &mut self.state;
        state.has_old_module = outcome.as_ref().is_err_and(|error| error.is::<OldModule>());
        let outcome = outcome.map_err(|error| one_line(&error));
        let previous = std::mem::replace(&mut state.reading, outcome.map(Arc::new)).ok();
        let Ok(reading) = &state.reading else {
            state.earlier = None;
            state.down_since.get_or_insert_with(Instant::now);
            return;
        };
        if state.down_since.take().is_some() {
            self.steady_from = reading.answered_at + BURST;
        }
        if let (Some(Ok(earlier)), Ok(info)) = (previous.as_ref().map(|it| &it.info), &reading.info)
            && let Some(code) = info.failing_since(earlier)
        {
            state.failing = Some((code, reading.answered_at));
        }
        state.earlier =
            previous.filter(|it| it.asked_at >= self.steady_from && reading.counts_on_from(it));
    }
}

fn silence_of(target: &Target) -> String {
    format!(
        "{} does not answer: it is stalled, paused or out of reach",
        printable(target.address())
    )
}
