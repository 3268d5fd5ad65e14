//! One call of `get` or `get_many`. It leads the keys that nobody in this process is reading, then
//! follows the others. It never waits while it holds a lease, so batches cannot deadlock.

use super::flights::{Freshness, Leader, Role};
use super::loader::Loader;
use super::loads::{Failure, Loaded, Loads, Turn};
use super::nesting;
use super::reader::{View, check_staleness};
use crate::commands::{Answer, Lease, NO_PROOF, Proof, Row};
use crate::connection::Deadline;
use crate::error::Result;
use crate::outcome::{Outcome, Refusal};
use futures_util::future::join_all;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::timeout;

const BUSY: Outcome = Outcome::Refused(Refusal::Busy);

struct Led<'a> {
    id: String,
    leader: Leader<'a>,
    /// Whether an undecodable value may still be removed.
    may_remove: bool,
    /// What its barrier gave, and when.
    after: Option<(Proof, Instant)>,
    /// The last to be asked was the local filter.
    is_rejected_locally: bool,
}

impl Led<'_> {
    fn proof(&self) -> Option<&Proof> {
        self.after.as_ref().map(|(proof, _)| proof)
    }

    async fn ask(&mut self, view: &View) -> Result<Answer> {
        let (id, key) = (&self.id, self.leader.key());
        let (proof, begun) = match &self.after {
            Some((proof, at)) => (Some(proof), *at),
            None => (None, self.leader.begun()),
        };
        if proof.is_none_or(|proof| self.is_rejected_locally && **proof != *NO_PROOF)
            && let Some(answer) = view.ask_copy(id, key, begun, proof.map(|it| &**it)).await
        {
            self.is_rejected_locally = true;
            return Ok(answer);
        }
        self.is_rejected_locally = false;
        view.ask(id, key, proof, &mut self.may_remove).await
    }
}

/// The reads of one round that need the loader.
#[derive(Default)]
struct Work<'a> {
    leased: Vec<(Led<'a>, Lease)>,
    /// With whether the row may be kept for the outage.
    unguarded: Vec<(Led<'a>, bool)>,
    turn: Turn,
    refreshes: Vec<(String, Lease)>,
}

pub(crate) struct Read<'a> {
    view: &'a View,
    loader: Loader,
    asked_at: Instant,
    deadline: Deadline,
    /// Led, and being loaded by another process.
    busy: Vec<Led<'a>>,
    /// Led, and in need of a barrier on that key.
    unconfirmed: Vec<(Led<'a>, String)>,
    outcomes: HashMap<String, Outcome>,
}

impl<'a> Read<'a> {
    pub fn new(view: &'a View, loader: Loader) -> Self {
        Self {
            view,
            loader,
            asked_at: Instant::now(),
            deadline: Deadline::after(view.reader.rules.max_wait),
            busy: Vec::new(),
            unconfirmed: Vec::new(),
            outcomes: HashMap::new(),
        }
    }

    /// The ids must differ. Each gets an outcome.
    pub async fn run(mut self, mut open: Vec<String>) -> Result<HashMap<String, Outcome>> {
        check_staleness(self.view.max_staleness, &self.view.reader.rules)?;
        let asker = self.view.asker();
        while !open.is_empty() {
            let (mut led, mut followed) = (Vec::new(), Vec::new());
            for id in open.drain(..) {
                match self.join_flight(&id) {
                    Role::Leader(leader) => led.push(Led {
                        id,
                        leader,
                        may_remove: true,
                        after: None,
                        is_rejected_locally: false,
                    }),
                    Role::Follower(follower) => followed.push((id, follower)),
                }
            }
            if !led.is_empty() {
                // Boxed, so that each of a hot key's followers stays small.
                Box::pin(self.lead(led)).await?;
            }
            // The leader may need a whole timeout to find that Redis is down.
            let slack = self.view.reader.shared.link.timeout;
            let patience = Deadline::after(self.deadline.left().saturating_add(slack));
            for (id, follower) in followed {
                let landing = timeout(patience.left(), follower.follow(asker, self.asked_at));
                match landing.await.unwrap_or(Some(Ok(BUSY))) {
                    Some(outcome) => drop(self.outcomes.insert(id, outcome?)),
                    None => open.push(id),
                }
            }
        }
        Ok(self.outcomes)
    }

    fn join_flight(&self, id: &str) -> Role<'a> {
        let (reader, fresh) = (&self.view.reader, self.view.freshness());
        let (flights, key) = (&reader.shared.flights, reader.table.keys.key(id));
        // The flight's leader may be waiting for the loader that we are in, or for its turn.
        if nesting::holds_key(&key) || nesting::holds_outage_turn() {
            Role::Leader(flights.alone(key, fresh, self.view.asker()))
        } else {
            flights.join(key, fresh, self.view.asker(), reader.table.times.load_limit())
        }
    }

    async fn lead(&mut self, led: Vec<Led<'a>>) -> Result<()> {
        if self.view.max_staleness == Some(Duration::ZERO) {
            let prefix = &self.view.reader.table.keys.prefix;
            self.unconfirmed.extend(led.into_iter().map(|led| (led, prefix.clone())));
        } else {
            self.ask_and_settle(led).await?;
        }
        loop {
            let next = if !self.unconfirmed.is_empty() {
                self.confirm().await
            } else if !self.deadline.has_passed()
                && let Some(first) = self.busy.pop()
            {
                let answer = self.view.await_fill(&first.id, first.proof(), self.deadline).await?;
                self.settle(vec![(first, answer)]).await?;
                std::mem::take(&mut self.busy)
            } else {
                break;
            };
            self.ask_and_settle(next).await?;
        }
        for led in std::mem::take(&mut self.busy) {
            self.finish(led, BUSY, false);
        }
        Ok(())
    }

    /// Returns the reads that needed a barrier, each with its proof or with none.
    async fn confirm(&mut self) -> Vec<Led<'a>> {
        let reader = &self.view.reader;
        let doubted = std::mem::take(&mut self.unconfirmed);
        let proofs = reader.shared.barriers.pass(doubted.iter().map(|(_, key)| &**key)).await;
        let now = Instant::now();
        let with_proof = |(led, key): (Led<'a>, String)| {
            let proof = proofs.get(&key).cloned().unwrap_or_else(|| {
                reader.counters.unconfirmed.fetch_add(1, Relaxed);
                NO_PROOF.into()
            });
            Led { after: Some((proof, now)), ..led }
        };
        doubted.into_iter().map(with_proof).collect()
    }

    /// Sends every read before it waits for any reply.
    async fn ask_and_settle(&mut self, mut led: Vec<Led<'a>>) -> Result<()> {
        let view = self.view;
        let questions = led.iter_mut().map(|it| it.ask(view));
        let answers = join_all(questions).await.into_iter().collect::<Result<Vec<_>>>()?;
        self.settle(led.into_iter().zip(answers).collect()).await
    }

    /// Finishes every read that need not wait, loading where it must.
    async fn settle(&mut self, answers: Vec<(Led<'a>, Answer)>) -> Result<()> {
        let reader = &self.view.reader;
        let mut work = self.sort(answers);
        if !reader.rules.refresh_inline && !work.refreshes.is_empty() {
            reader.refresh_in_background(&self.loader, std::mem::take(&mut work.refreshes));
        }
        if work.leased.is_empty() && work.unguarded.is_empty() && work.refreshes.is_empty() {
            return Ok(());
        }
        let leased = work.leased.iter().map(|(led, _)| led);
        let unfinished = leased
            .chain(work.unguarded.iter().map(|(led, _)| led))
            .chain(&self.busy)
            .chain(self.unconfirmed.iter().map(|(led, _)| led));
        let keys = unfinished.map(|led| led.leader.key().to_owned()).collect();
        // Boxed, so that a hit does not carry it.
        Box::pin(nesting::holding_keys(keys, self.load(work))).await
    }

    fn sort(&mut self, answers: Vec<(Led<'a>, Answer)>) -> Work<'a> {
        let reader = &self.view.reader;
        let mut work = Work::default();
        for (led, answer) in answers {
            match answer {
                Answer::Busy => self.busy.push(led),
                Answer::Unconfirmed(barrier) => self.unconfirmed.push((led, barrier)),
                Answer::Ready { outcome, refresh, .. } => {
                    work.refreshes.extend(refresh.map(|lease| (led.id.clone(), lease)));
                    self.finish(led, outcome, false);
                }
                Answer::Miss(lease) => work.leased.push((led, lease)),
                Answer::Bypassed => work.unguarded.push((led, false)),
                Answer::Unguarded => match reader.shared.local.get_in_outage(led.leader.key()) {
                    Some(kept)
                        if self.view.freshness() == Freshness::Any && reader.may_keep(&kept) =>
                    {
                        self.finish(led, kept, false)
                    }
                    _ => work.unguarded.push((led, true)),
                },
            }
        }
        work.turn = work
            .unguarded
            .iter()
            .map(|(led, may_keep)| self.turn_for(led, *may_keep))
            .max()
            .unwrap_or_default();
        work
    }

    /// A bypassed id is one that this process has written, so it is no part of a flood.
    fn turn_for(&self, led: &Led, is_outage: bool) -> Turn {
        match &self.view.reader.local_filter {
            _ if nesting::holds_key(led.leader.key()) => Turn::Held,
            Some(copy) if is_outage && copy.lacked(&led.id) => Turn::Spare,
            _ => Turn::Awaited,
        }
    }

    async fn load(&mut self, work: Work<'a>) -> Result<()> {
        if !work.leased.is_empty() {
            self.load_leased(work.leased).await?;
        }
        if !work.refreshes.is_empty() {
            self.refresh_inline(work.refreshes).await;
        }
        if !work.unguarded.is_empty() {
            self.load_unguarded(work.unguarded, work.turn).await?;
        }
        Ok(())
    }

    async fn load_leased(&mut self, leased: Vec<(Led<'a>, Lease)>) -> Result<()> {
        let reader = &self.view.reader;
        let ids = leased.iter().map(|(led, _)| led.id.clone()).collect();
        let verdicts = reader.probe(&self.loader, ids).await;
        let (mut missing, mut markers) = (Vec::new(), Vec::new());
        let (mut wanted, mut leases) = (Vec::new(), Vec::new());
        for ((led, lease), has_no_row) in leased.into_iter().zip(verdicts) {
            if has_no_row {
                markers.push((lease, Row::untagged(None)));
                missing.push(led);
            } else {
                leases.push((led.id.clone(), lease));
                wanted.push(led);
            }
        }
        self.finish_loaded(missing, reader.store_all(markers).await)?;
        if wanted.is_empty() {
            return Ok(());
        }
        let loads = reader.load_and_fill(&self.loader, leases).await;
        self.finish_loaded(wanted, loads)
    }

    /// Followers already have the old values, and so does this caller if the refresh fails.
    async fn refresh_inline(&mut self, leases: Vec<(String, Lease)>) {
        let ids: Vec<String> = leases.iter().map(|(id, _)| id.clone()).collect();
        let loaded = self.view.reader.refresh(&self.loader, leases).await.unwrap_or_default();
        self.outcomes
            .extend(ids.into_iter().zip(loaded.into_iter().map(|it| Outcome::loaded(it.row))));
    }

    async fn load_unguarded(&mut self, unguarded: Vec<(Led<'a>, bool)>, turn: Turn) -> Result<()> {
        let ids = unguarded.iter().map(|(led, may_keep)| (led.id.clone(), *may_keep)).collect();
        let led: Vec<_> = unguarded.into_iter().map(|(led, _)| led).collect();
        match self.view.reader.load_unguarded(&self.loader, ids, turn, self.deadline.left()).await {
            Some(loads) => self.finish_loaded(led, loads)?,
            None => {
                let limited = Refusal::Limited { retry_after: Duration::ZERO };
                led.into_iter().for_each(|led| self.finish(led, Outcome::Refused(limited), false));
            }
        }
        Ok(())
    }

    fn finish_loaded(&mut self, led: Vec<Led<'a>>, loads: Loads) -> Result<()> {
        match loads {
            Ok(loaded) => {
                for (led, Loaded { row, is_outdated }) in led.into_iter().zip(loaded) {
                    self.finish(led, Outcome::loaded(row), is_outdated);
                }
                Ok(())
            }
            Err(Failure { error, is_outdated }) => {
                // An own error, such as "not found", is a fact about the row.
                let is_outdated =
                    is_outdated || (self.view.reader.rules.is_own(&error) && self.is_dated(true));
                led.into_iter().for_each(|led| led.leader.land(Err(error.clone()), is_outdated));
                Err(error)
            }
        }
    }

    /// Whether what a read has found is of no use to a caller who began after it.
    fn is_dated(&self, has_no_row: bool) -> bool {
        self.view.max_staleness.is_some() || (has_no_row && self.view.reader.doubts_absence())
    }

    fn finish(&mut self, led: Led<'a>, outcome: Outcome, is_outdated: bool) {
        if led.is_rejected_locally && outcome == Outcome::Absent {
            self.view.reader.counters.local_rejections.fetch_add(1, Relaxed);
        }
        let is_dated = match outcome {
            Outcome::Refused(_) | Outcome::Invalid => false,
            _ => self.is_dated(matches!(outcome, Outcome::Null | Outcome::Absent)),
        };
        led.leader.land(Ok(outcome.clone()), is_outdated || is_dated);
        self.outcomes.insert(led.id, outcome);
    }
}
