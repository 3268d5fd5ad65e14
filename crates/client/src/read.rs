//! One call of `get` or `get_many`. It leads the keys that nobody in this process is reading, then
//! follows the others. It never waits while it holds a lease, so batches cannot deadlock.

use crate::answer::Answer;
use crate::cache::Cache;
use crate::error::Result;
use crate::flights::{Leader, Seat};
use crate::link::Deadline;
use crate::loads::{Loaded, Loader};
use crate::outcome::{Outcome, Refusal};
use futures_util::future::join_all;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::time::timeout;

const BUSY: Outcome = Outcome::Refused(Refusal::Busy);

struct Led<'a> {
    id: String,
    leader: Leader<'a>,
}

pub(crate) struct Read<'a> {
    cache: &'a Cache,
    loader: Loader,
    asked_at: Instant,
    deadline: Deadline,
    outcomes: HashMap<String, Outcome>,
}

impl<'a> Read<'a> {
    pub fn new(cache: &'a Cache, loader: Loader) -> Self {
        let deadline = Deadline::after(cache.options.max_wait);
        Self { cache, loader, asked_at: Instant::now(), deadline, outcomes: HashMap::new() }
    }

    /// The ids must differ. Each gets an outcome.
    pub async fn run(mut self, mut open: Vec<String>) -> Result<HashMap<String, Outcome>> {
        let cache = self.cache;
        let caller = cache.caller.as_deref();
        while !open.is_empty() {
            let (mut led, mut followed) = (Vec::new(), Vec::new());
            for id in open.drain(..) {
                let key = cache.options.keys.key(&id);
                match cache.guard.flights.join(key, cache.is_fresh, caller) {
                    Seat::Leader(leader) => led.push(Led { id, leader }),
                    Seat::Follower(follower) => followed.push((id, follower)),
                }
            }
            if !led.is_empty() {
                // Boxed, so that each of a hot key's followers stays small.
                Box::pin(self.lead(led)).await?;
            }
            // The leader may need a whole timeout to find that Redis is down.
            let patience =
                Deadline::after(self.deadline.left().saturating_add(cache.link().timeout));
            for (id, follower) in followed {
                let landing = timeout(patience.left(), follower.follow(caller, self.asked_at));
                match landing.await.unwrap_or(Some(Ok(BUSY))) {
                    Some(outcome) => drop(self.outcomes.insert(id, outcome?)),
                    None => open.push(id),
                }
            }
        }
        Ok(self.outcomes)
    }

    async fn lead(&mut self, led: Vec<Led<'a>>) -> Result<()> {
        let mut busy = self.ask_and_settle(led).await?;
        while !self.deadline.has_passed()
            && let Some(first) = busy.pop()
        {
            // Not kept locally: waiting connections are not tracked.
            let answer = self.cache.await_fill(&first.id, self.deadline).await?;
            busy.extend(self.settle(vec![(first, answer)]).await?);
            busy = self.ask_and_settle(busy).await?;
        }
        for led in busy {
            self.finish(led, BUSY, false);
        }
        Ok(())
    }

    /// Sends every read before it waits for any reply.
    async fn ask_and_settle(&mut self, led: Vec<Led<'a>>) -> Result<Vec<Led<'a>>> {
        let cache = self.cache;
        let questions = led.iter().map(|led| async {
            let ticket = cache.guard.local.begin(led.leader.key());
            let (asker, id) = (cache.clone(), led.id.clone());
            // Even if the caller is cancelled, a lease in the reply must be given back.
            let answer = cache.link().run_to_end(async move { asker.ask(&id).await }).await?;
            if let Some(ticket) = ticket {
                ticket.keep(&answer);
            }
            Ok(answer)
        });
        let answers = join_all(questions).await.into_iter().collect::<Result<Vec<_>>>()?;
        self.settle(led.into_iter().zip(answers).collect()).await
    }

    /// Finishes every read that it can, loading where it must. Returns those that must wait.
    async fn settle(&mut self, answers: Vec<(Led<'a>, Answer)>) -> Result<Vec<Led<'a>>> {
        let cache = self.cache;
        let (mut busy, mut leased, mut unguarded) = (Vec::new(), Vec::new(), Vec::new());
        let (mut leases, mut refreshes) = (Vec::new(), Vec::new());
        for (led, answer) in answers {
            match answer {
                Answer::Busy => busy.push(led),
                Answer::Ready { outcome, refresh, .. } => {
                    refreshes.extend(refresh.map(|lease| (led.id.clone(), lease)));
                    self.finish(led, outcome, false);
                }
                Answer::Miss { mut lease, length } => {
                    lease.keep_alive(length);
                    leases.push((led.id.clone(), lease));
                    leased.push(led);
                }
                Answer::Unguarded if cache.is_fresh => unguarded.push(led),
                Answer::Unguarded => match cache.guard.local.get_in_outage(led.leader.key()) {
                    Some(kept) => self.finish(led, kept, false),
                    None => unguarded.push(led),
                },
            }
        }
        if !refreshes.is_empty() {
            cache.refresh_in_background(&self.loader, refreshes);
        }
        if !leased.is_empty() {
            let loaded = cache.load_and_fill(&self.loader, leases).await;
            self.finish_loaded(leased, loaded)?;
        }
        if !unguarded.is_empty() {
            self.load_unguarded(unguarded).await?;
        }
        Ok(busy)
    }

    async fn load_unguarded(&mut self, led: Vec<Led<'a>>) -> Result<()> {
        let ids = led.iter().map(|led| led.id.clone()).collect();
        match self.cache.load_unguarded(&self.loader, ids, self.deadline.left()).await.transpose() {
            Some(loaded) => self.finish_loaded(led, loaded)?,
            None => {
                let limited = Refusal::Limited { retry_after: Duration::ZERO };
                led.into_iter().for_each(|led| self.finish(led, Outcome::Refused(limited), false));
            }
        }
        Ok(())
    }

    fn finish_loaded(&mut self, led: Vec<Led<'a>>, loaded: Result<Vec<Loaded>>) -> Result<()> {
        match loaded {
            Ok(loaded) => {
                for (led, Loaded { row, is_outdated }) in led.into_iter().zip(loaded) {
                    self.finish(led, Outcome::loaded(row), is_outdated);
                }
                Ok(())
            }
            Err(error) => {
                led.into_iter().for_each(|led| led.leader.fail(error.clone()));
                Err(error)
            }
        }
    }

    fn finish(&mut self, led: Led<'a>, outcome: Outcome, is_outdated: bool) {
        led.leader.land(outcome.clone(), is_outdated);
        self.outcomes.insert(led.id, outcome);
    }
}
