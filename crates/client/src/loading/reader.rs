//! One cache's reads of single keys: what Redis answers, less what this process must not serve.

use super::counts::Counters;
use super::flights::Asker;
use super::local_filter::LocalFilter;
use super::nesting;
use super::probe::Probe;
use super::shared::Shared;
use crate::commands::{Answer, Question, Table};
use crate::connection::Deadline;
use crate::error::{Error, Result};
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

impl Rules {
    pub(super) fn is_own(&self, error: &Error) -> bool {
        matches!((&self.own_errors, error), (Some(is_own), Error::Load(cause)) if is_own(&**cause))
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
    /// A kept Absent is older than the read, which a local filter promises that none is.
    pub(super) fn may_keep(&self, outcome: &Outcome) -> bool {
        self.local_filter.is_none() || *outcome != Outcome::Absent
    }

    /// The gate's answer as of now, from the local filter if that can give it.
    pub(super) async fn mark_age_if_absent(&self, id: &str) -> Option<Duration> {
        if let Some(copy) = self.local_filter.as_ref().filter(|copy| copy.max_age().is_zero())
            && let Some(mark_age) = copy.mark_age_if_absent(id, Instant::now()).await
        {
            return Some(mark_age);
        }
        self.table.mark_age_if_absent(id).await
    }
}

/// A cache with one caller's options.
#[derive(Clone)]
pub(crate) struct View {
    pub reader: Arc<Reader>,
    pub is_fresh: bool,
    pub caller: Option<Arc<str>>,
}

impl View {
    /// From the local cache.
    pub fn kept(&self, id: &str) -> Option<Outcome> {
        let Reader { shared, table, .. } = &*self.reader;
        if self.is_fresh || !shared.local.is_on() {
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

    /// The local filter's ABSENT, for a read that began at `begun`. `None` leaves it to `ask`.
    pub(super) async fn ask_copy(&self, id: &str, key: &str, begun: Instant) -> Option<Answer> {
        let Reader { shared, table, local_filter, .. } = &*self.reader;
        let copy = local_filter.as_ref().filter(|_| self.caller.is_none())?;
        let is_bypassed = || shared.pending.covers(table, key) || nesting::holds_key(key);
        if !copy.may_reject(id, begun) || is_bypassed() {
            return None;
        }
        // Boxed, so that a hit does not carry it.
        let mark_age = Box::pin(copy.mark_age_if_absent(id, begun)).await?;
        let stands = mark_age.is_zero() || !shared.confirming.is_on();
        Some(if stands { Answer::ABSENT } else { Answer::Unconfirmed })
    }

    /// `may_remove` is spent on the one removal of an undecodable value that a read may make.
    pub(super) async fn ask(
        &self,
        id: &str,
        key: &str,
        is_admitted: bool,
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
            let (view, id) = (self.clone(), id.to_owned());
            // Even if the caller is cancelled, a lease in the reply must be given back.
            let ask = async move { view.question(is_admitted).ask(&id).await };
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
        is_admitted: bool,
        deadline: Deadline,
    ) -> Result<Answer> {
        let shuns_tagged = self.reader.shared.pending.has_tags();
        let answer = self.question(is_admitted).await_fill(id, deadline).await?;
        let is_unfit =
            (shuns_tagged && is_tagged(&answer)) || self.reader.rules.cannot_decode(&answer);
        Ok(if is_unfit { Answer::Busy } else { answer })
    }

    /// A read `is_admitted` after an ABSENT that was not confirmed. Its caller has been counted once.
    fn question(&self, is_admitted: bool) -> Question<'_> {
        let reader = &self.reader;
        Question {
            table: &reader.table,
            is_fresh: self.is_fresh,
            caller: self.caller.as_deref().filter(|_| !is_admitted),
            uses_filter: !is_admitted,
            confirms: reader.shared.confirming.is_on(),
            is_brief: !reader.shared.local.is_on(),
        }
    }
}

fn is_tagged(answer: &Answer) -> bool {
    matches!(answer, Answer::Ready { is_tagged: true, .. })
}
