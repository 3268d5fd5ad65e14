//! One cache's reads of single keys: what Redis answers, less what this process must not serve.

use super::counts::Counters;
use super::flights::{Asker, Freshness};
use super::local_filter::{Absence, LocalFilter};
use super::nesting;
use super::probe::Probe;
use super::shared::Shared;
use crate::commands::{Answer, Proof, Question, Table};
use crate::connection::Deadline;
use crate::error::{Error, Result, require, require_at_most_100_years};
use crate::outcome::Outcome;
use std::sync::Arc;
use std::time::{Duration, Instant};

type Cause = dyn std::error::Error + Send + Sync;
type Predicate<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

pub(crate) struct Rules {
    pub max_wait: Duration,
    pub backoff: Duration,
    pub refresh_inline: bool,
    pub own_errors: Option<Predicate<Cause>>,
    pub decodable: Option<Predicate<[u8]>>,
    pub probe: Option<Probe>,
}

/// An error shows no type at run time, so a database's cannot be told from the application's. Only
/// a name such as `RowNotFound` or `QueryReturnedNoRows` is known to be an answer.
fn says_not_found(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source()).any(|error| {
        let name: String =
            format!("{error:?}").chars().take_while(|it| it.is_alphabetic()).collect();
        name.ends_with("NotFound") || name.ends_with("NoRows")
    })
}

impl Rules {
    pub(super) fn is_own(&self, error: &Error) -> bool {
        let Error::Load(cause) = error else { return false };
        self.own_errors.as_ref().map_or_else(|| says_not_found(&**cause), |is_own| is_own(&**cause))
    }

    fn cannot_decode(&self, answer: &Answer) -> bool {
        let Answer::Ready { outcome: Outcome::Hit(value) | Outcome::Stale(value), .. } = answer
        else {
            return false;
        };
        self.decodable.as_ref().is_some_and(|is_decodable| !is_decodable(value))
    }
}

pub(crate) struct Reader {
    pub shared: Arc<Shared>,
    pub table: Arc<Table>,
    pub rules: Rules,
    pub counters: Counters,
    pub local_filter: Option<Arc<LocalFilter>>,
}

impl Reader {
    /// Whether "no such row" is good only for a read that began before it was found.
    pub(super) fn doubts_absence(&self) -> bool {
        self.shared.barriers.confirms() && self.table.followed.is_possible()
    }

    /// What is kept is older than the read. A local filter promises that no Absent is.
    pub(super) fn may_keep(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Absent if self.local_filter.is_some() => false,
            Outcome::Absent | Outcome::Null => !self.doubts_absence(),
            _ => true,
        }
    }
}

/// A cache with one caller's options.
#[derive(Clone)]
pub(crate) struct View {
    pub reader: Arc<Reader>,
    pub is_fresh: bool,
    pub max_staleness: Option<Duration>,
    pub caller: Option<Arc<str>>,
}

impl View {
    pub(super) fn freshness(&self) -> Freshness {
        match self.max_staleness {
            Some(most) => Freshness::Within(most),
            None if self.is_fresh => Freshness::Fresh,
            None => Freshness::Any,
        }
    }

    /// From the local cache.
    pub fn kept(&self, id: &str) -> Option<Outcome> {
        let Reader { shared, table, .. } = &*self.reader;
        if self.freshness() != Freshness::Any || !shared.local.is_on() {
            return None;
        }
        let key = table.keys.key(id);
        let kept = shared.local.get(&key).filter(|kept| self.reader.may_keep(kept));
        kept.filter(|_| !shared.pending.covers(table, &key))
    }

    pub(super) fn asker(&self) -> Asker<&str> {
        let copy_max_age = self.reader.local_filter.as_ref().map(|copy| copy.max_age());
        Asker { caller: self.caller.as_deref(), copy_max_age }
    }

    /// The local filter's ABSENT, for a read that began at `begun`. `None` leaves it to `ask`. With
    /// `after`, that time is the end of its barrier.
    pub(super) async fn ask_copy(
        &self,
        id: &str,
        key: &str,
        begun: Instant,
        after: Option<&str>,
    ) -> Option<Answer> {
        let Reader { shared, table, local_filter, .. } = &*self.reader;
        let copy = local_filter
            .as_ref()
            .filter(|_| self.caller.is_none() && self.max_staleness.is_none())?;
        let is_bypassed = || shared.pending.covers(table, key) || nesting::holds_key(key);
        if (after.is_none() && !copy.may_reject(id, begun)) || is_bypassed() {
            return None;
        }
        // Boxed, so that a hit does not carry it.
        match (Box::pin(copy.absence(id, begun)).await?, after) {
            _ if !shared.barriers.confirms() || !copy.max_age().is_zero() => Some(Answer::ABSENT),
            // Under a followed prefix, no barrier covers a filter that the follower does not feed.
            (Absence::Unmarked, _) => (!self.reader.doubts_absence()).then_some(Answer::ABSENT),
            (Absence::Marked(feed), None) => {
                table.followed.note(true);
                Some(Answer::Unconfirmed(feed.barrier.clone()))
            }
            (Absence::Marked(feed), Some(proof)) => (!feed.session.is_empty()
                && proof.contains(&feed.session))
            .then_some(Answer::ABSENT),
        }
    }

    /// `may_remove` is spent on the one removal of an undecodable value that a read may make.
    pub(super) async fn ask(
        &self,
        id: &str,
        key: &str,
        after: Option<&Proof>,
        may_remove: &mut bool,
    ) -> Result<Answer> {
        let Reader { shared, table, rules, .. } = &*self.reader;
        loop {
            // Before the look at pending writes: one that is kept later voids the ticket.
            let ticket = shared.local.begin(key);
            if shared.pending.covers(table, key) || nesting::holds_key(key) {
                return Ok(Answer::Bypassed);
            }
            let shuns_tagged = shared.pending.has_tags();
            let (view, id, after) = (self.clone(), id.to_owned(), after.cloned());
            // Even if the caller is cancelled, a lease in the reply must be given back.
            let ask = async move { view.question(after.as_ref()).ask(&id).await };
            let answer = shared.link.run_to_end(ask).await?;
            if shuns_tagged && is_tagged(&answer) {
                return Ok(Answer::Bypassed);
            }
            if !rules.cannot_decode(&answer) {
                let is_barred = matches!(&answer, Answer::Ready { outcome, .. } if !self.reader.may_keep(outcome));
                if let Some(ticket) = ticket.filter(|_| !is_barred) {
                    ticket.keep(&answer);
                }
                return Ok(answer);
            }
            log::debug!("the value of {key} cannot be decoded");
            if !std::mem::take(may_remove) || table.remove(key).await.is_err() {
                return Ok(Answer::Bypassed);
            }
        }
    }

    /// [`Answer::Busy`] means "ask again". Nothing is kept: waiting connections are not tracked.
    pub(super) async fn await_fill(
        &self,
        id: &str,
        after: Option<&Proof>,
        deadline: Deadline,
    ) -> Result<Answer> {
        let shuns_tagged = self.reader.shared.pending.has_tags();
        let answer = self.question(after).await_fill(id, deadline).await?;
        let is_unfit =
            (shuns_tagged && is_tagged(&answer)) || self.reader.rules.cannot_decode(&answer);
        Ok(if is_unfit { Answer::Busy } else { answer })
    }

    fn question<'a>(&'a self, after: Option<&'a Proof>) -> Question<'a> {
        let reader = &self.reader;
        // Its caller has been checked and counted once.
        let is_repeat = after.is_some() && self.max_staleness.is_none();
        Question {
            table: &reader.table,
            is_fresh: self.is_fresh,
            caller: self.caller.as_deref().filter(|_| !is_repeat),
            max_staleness: self.max_staleness,
            after: after.map(|proof| &**proof),
            confirms: reader.shared.barriers.confirms(),
            is_brief: !reader.shared.local.is_on(),
        }
    }
}

fn is_tagged(answer: &Answer) -> bool {
    matches!(answer, Answer::Ready { is_tagged: true, .. })
}

pub(crate) fn check_staleness(max_staleness: Option<Duration>, rules: &Rules) -> Result<()> {
    require_at_most_100_years("max_staleness", max_staleness)?;
    let has_both = max_staleness.is_some() && rules.probe.is_some();
    require(!has_both, "max_staleness cannot hold beside a probe: a replica can lag")
}
