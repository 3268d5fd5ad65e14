//! One unbroken stretch of following: the same connections, and the same primaries.

use super::caches::Caches;
use super::context::{Context, Notice, View};
use super::decisions::record::Record;
use super::effects::Effects;
use super::feed::{self, Feed};
use super::follower::Follower;
use super::heartbeat::{Beat, Heartbeat};
use super::ledger::{Ledger, Marks};
use super::plan::Plan;
use super::rounds::{Round, Rounds};
use super::status::unix_ms;
use super::{filters, inspector, leader, migration, readiness, upkeep};
use crate::nodes::{Directory, Router};
use anyhow::{Context as _, Result};
use dblog::{Database, Doubt, Event, Identity, Log};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
/// While it catches up, and no beat comes back.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const FIRST_VISIBILITY_WAIT: Duration = Duration::from_micros(100);
const MOST_SETTLED_A_STEP: usize = 10_000;

struct Session<'a> {
    follower: &'a Follower,
    notices: Receiver<Notice>,
    log: Box<dyn Log>,
    redis: Router,
    ledger: Ledger,
    feed: Feed,
    rounds: Rounds,
    record: Record,
    caches: Caches,
    /// The last of a beat or a round that is known to fit the plan.
    fingerprint: String,
    is_outdated: bool,
    saved_at: Instant,
    /// When the cluster's primaries were last compared; `None` once a tag has been sent since.
    compared_at: Option<Instant>,
}

/// Returns `Ok` only when it has been told to stop.
pub fn run(follower: &Follower, directory: &mut Directory) -> Result<()> {
    let (config, timeout) = (&follower.config, follower.target.timeout());
    let mut database = config.database.connect(timeout)?;
    if !leader::lead(follower, &mut *database, directory)? {
        return Ok(());
    }
    let plan = readiness::survey(config, &mut *database, None)?;
    let layout = directory.layout()?;
    let mut redis = Router::pinned(layout.clone())?;
    let identity = database.identity()?;
    leader::ensure_no_rival(config, &mut redis, &identity)?;
    let plan = Arc::new(readiness::accept(config, plan, &mut redis)?);
    let (sender, notices) = channel();
    let context = Arc::new(Context {
        config: config.clone(),
        layout,
        session: random_name(),
        timeout,
        status: Arc::clone(&follower.status),
        view: Mutex::new(View { fed: vec![None; plan.caches.len()], plan }),
        notices: sender,
    });
    let mut session =
        Session::resume(follower, &context, notices, (redis, &mut *database), identity)?;

    let heartbeat = Heartbeat::start(&context, &follower.target, database)?;
    let _upkeep = upkeep::start(&context);
    let _inspector =
        (config.inspect_rate > 0).then(|| inspector::start(&context, follower.passes.clone()));
    eprintln!("following {}", config.database);
    while !follower.is_stopping() {
        session.step(&heartbeat)?;
    }
    let Session { caches, mut redis, feed, .. } = session;
    let plan = Arc::clone(&caches.plan);
    feed.close(&mut redis, plan.caches.len())?;
    drop(caches);
    abort_builds(&mut redis, &plan, &context.session)
}

fn abort_builds(redis: &mut Router, plan: &Plan, session: &str) -> Result<()> {
    plan.caches.iter().try_for_each(|cache| filters::abort(redis, &cache.filters, session))
}

fn random_name() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl<'a> Session<'a> {
    fn resume(
        follower: &'a Follower,
        context: &Arc<Context>,
        notices: Receiver<Notice>,
        (mut redis, database): (Router, &mut dyn Database),
        identity: Identity,
    ) -> Result<Self> {
        let plan = context.view().plan.clone();
        let mut feed = Feed::open(&mut redis, &plan)?;
        let (mut ledger, mut stored) = Ledger::open(&mut redis, &context.config)?;
        if let Some(stored) = &mut stored {
            abort_builds(&mut redis, &plan, &stored.session)?;
            migration::migrate(stored, &plan, &mut redis, database)?;
            follower.status.recall(&stored.condition);
        }
        let mut log = database.open(&plan.feed, stored.as_ref().map(|stored| &stored.position))?;
        let mut caches = Caches::new(context, plan);
        caches.resume(stored.as_ref(), &ledger, &mut redis, &mut *log)?;
        // Nothing is saved over a position until the log has proved to go on from it.
        let mut record = Record {
            session: context.session.clone(),
            identity,
            trust_ms: context.config.trust.as_millis().try_into()?,
            ..stored.unwrap_or_else(|| Record::new(log.position(), random_name()))
        };
        caches.describe(&mut record);
        ledger.take_over(&mut redis, &record)?;
        feed.store_if_due(&mut redis, || ledger.feed_keys())?;
        let rounds = Rounds::start(context, &feed, &ledger)?;
        let (fingerprint, now) = (caches.plan.fingerprint.clone(), Instant::now());
        let (is_outdated, saved_at, compared_at) = (false, now, Some(now));
        Ok(Self {
            follower,
            notices,
            log,
            redis,
            ledger,
            feed,
            rounds,
            record,
            caches,
            fingerprint,
            is_outdated,
            saved_at,
            compared_at,
        })
    }

    /// Applies what has arrived, and then says so in Redis.
    fn step(&mut self, heartbeat: &Heartbeat) -> Result<()> {
        let events = self
            .log
            .read(self.rounds.patience().map_or(TICK, |it| it.min(TICK)), &self.rounds.bell)
            .context("reading the log failed")?;
        if !self.await_visible()? {
            return Ok(());
        }
        let beat = self.apply(events, heartbeat)?;
        self.take_notices()?;
        let round = self.rounds.advance(&mut *self.log)?;
        let of_round = round.as_ref().and_then(|round| round.fingerprint.as_ref());
        for fingerprint in beat.iter().map(|beat| &beat.fingerprint).chain(of_round) {
            if *fingerprint != self.fingerprint {
                self.fingerprint.clone_from(fingerprint);
                self.is_outdated |= *fingerprint != self.caches.plan.fingerprint;
            }
        }
        if std::mem::take(&mut self.is_outdated) {
            self.survey()?;
        }
        if let Some(round) = round {
            self.release(&round)?;
        }
        if beat.is_some() || self.saved_at.elapsed() >= SAVE_EVERY + self.follower.config.heartbeat
        {
            self.save(beat.as_ref())?;
        }
        // Only after a beat: a scan then sees all that lies before the position.
        if beat.is_some() {
            self.caches.start_jobs();
        }
        Ok(())
    }

    /// An early invalidation would let a reader cache the old row again. False if told to stop.
    fn await_visible(&mut self) -> Result<bool> {
        let mut wait = FIRST_VISIBILITY_WAIT;
        while !self.log.is_visible()? {
            self.take_notices()?;
            if self.follower.is_stopping() {
                return Ok(false);
            }
            thread::sleep(wait);
            wait = TICK.min(wait * 2);
        }
        Ok(true)
    }

    fn take_notices(&mut self) -> Result<()> {
        for notice in self.notices.try_iter() {
            match notice {
                Notice::Failed(error) => return Err(error),
                Notice::Outdated => self.is_outdated = true,
                notice => self.caches.take(&mut self.redis, notice)?,
            }
        }
        Ok(())
    }

    /// Returns the last of its own beats among them.
    fn apply(&mut self, events: Vec<Event>, heartbeat: &Heartbeat) -> Result<Option<Beat>> {
        let (plan, now) = (Arc::clone(&self.caches.plan), Instant::now());
        let (mut effects, mut beat, mut changes) = (Effects::new(now), None, 0);
        for event in events {
            match event {
                Event::Change { source, old, new } => {
                    let settling = &mut self.caches.states[source].settling;
                    effects.add(&plan.caches[source], settling, [old.as_ref(), new.as_ref()]);
                    changes += 1;
                }
                Event::Gap { source, gap } => {
                    self.caches.note_gap(&mut self.redis, source, &gap)?
                }
                Event::Redefined => self.is_outdated = true,
                Event::Lost(cause) => {
                    (self.record.history, self.record.kept, beat) =
                        (random_name(), Default::default(), None);
                    let gap = Doubt::Anything.because(cause);
                    (0..plan.caches.len())
                        .try_for_each(|it| self.caches.note_gap(&mut self.redis, it, &gap))?;
                    self.is_outdated = true;
                }
                Event::Beat(text) => beat = heartbeat.returned(&text).or(beat),
            }
        }
        for (cache, state) in plan.caches.iter().zip(&mut self.caches.states) {
            let due =
                state.settling.take_due(now, if cache.is_denied { 0 } else { MOST_SETTLED_A_STEP });
            due.iter().for_each(|(key, is_gone)| effects.invalidate(cache, key, *is_gone, None));
        }
        self.caches.note_overflows();
        if effects.has_tags() {
            self.compared_at = None;
        }
        effects.send(&mut self.redis)?;
        self.follower.status.applied(changes);
        Ok(beat)
    }

    fn survey(&mut self) -> Result<()> {
        let config = &self.follower.config;
        let plan = readiness::survey(config, self.log.database(), Some(&self.caches.plan))?;
        let plan = readiness::accept(config, plan, &mut self.redis)?;
        self.caches.adopt(plan, &self.ledger, &mut self.redis, &mut *self.log)?;
        self.feed.adopt(&mut self.redis, &self.caches.plan)
    }

    fn release(&mut self, round: &Round) -> Result<()> {
        let standings = self.caches.standings();
        let release = |(node, last): &(usize, u64)| (*node, self.feed.release(&standings, *last));
        let releases = Vec::from_iter(round.barriers.iter().map(release));
        let replies = self.redis.exchange(releases.iter().map(|(node, it)| (*node, it)))?;
        replies.into_iter().try_for_each(feed::ensure_taken)
    }

    fn save(&mut self, beat: Option<&Beat>) -> Result<()> {
        // Nothing redirects a tag, so only this finds a primary that has missed one.
        if self.compared_at.is_none_or(|at| at.elapsed() >= SAVE_EVERY) {
            self.redis.ensure_same_primaries()?;
            self.compared_at = Some(Instant::now());
        }
        self.feed.store_if_due(&mut self.redis, || self.ledger.feed_keys())?;
        let Self { record, caches, follower, feed, .. } = self;
        record.position = self.log.position();
        follower.status.describe(&mut record.condition);
        caches.describe(record);
        let keep = follower.config.keep_log.as_millis().try_into()?;
        let release = record.kept.note(record.position.offset, unix_ms(), keep);
        let generation = &|cache, shard| caches.to_mark(cache, shard);
        let marks = beat.map(|Beat { times, .. }| {
            let reports = feed.marks(&caches.standings(), times, follower.config.trust);
            Marks { times, generation, reports }
        });
        for cache in self.ledger.write(&mut self.redis, record, marks)? {
            caches.note_refusal(&mut self.redis, cache)?;
            caches.describe(record);
        }
        self.saved_at = Instant::now();
        follower.status.saved(record, beat.map(|beat| beat.sent_at));
        release.inspect(|offset| self.log.release(*offset));
        Ok(())
    }
}
