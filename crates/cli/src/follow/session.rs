//! One unbroken stretch of following: the same connections, the same primaries, the same tables.

use super::effects::Effects;
use super::follower::Follower;
use super::heartbeat::{Beat, Heartbeat, Sending};
use super::ledger::{Ledger, Marks, Record};
use super::plan::{Cache, Plan};
use super::repairs::Repairs;
use super::upkeep::{Outdated, Upkeep};
use super::worker::Worker;
use super::{filter_build, setup};
use crate::nodes::{Directory, Router, keyed};
use crate::text::one_line;
use anyhow::{Context, Result};
use dblog::{Database, Event, Log};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

const TICK: Duration = Duration::from_millis(50);
const TRY_LEAD_EVERY: Duration = Duration::from_millis(250);
/// While it catches up, and no beat comes back.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const FIRST_VISIBILITY_WAIT: Duration = Duration::from_micros(100);

struct Session<'a> {
    follower: &'a Follower,
    plan: &'a Plan,
    /// By cache.
    signatures: Vec<String>,
    log: Box<dyn Log>,
    redis: Router,
    ledger: Ledger,
    record: Record,
    repairs: Repairs,
    saved_at: Instant,
    /// When the cluster's primaries were last compared; `None` once a tag has been sent since.
    compared_at: Option<Instant>,
}

/// Returns `Ok` only when it has been told to stop.
pub fn run(follower: &Follower, directory: &mut Directory) -> Result<()> {
    let (config, timeout) = (&follower.config, follower.target.timeout());
    let mut database = config.database.connect(timeout)?;
    if !lead(follower, &mut *database)? {
        return Ok(());
    }
    let plan = Arc::new(Plan::bind(config, &mut *database)?);
    setup::refuse(&database.lacks(&plan.feed)?)?;
    let fingerprints = database.fingerprints(&plan.feed)?;
    let layout = directory.layout()?;
    let redis = Router::pinned(layout.clone())?;
    let mut session = Session::resume(follower, &plan, &fingerprints, &mut *database, redis)?;

    let (name, status) = (session.record.session.clone(), &follower.status);
    let sending = Sending {
        database,
        redis: Router::pinned(layout.clone())?,
        plan: Arc::clone(&plan),
        fingerprints,
        status: Arc::clone(status),
    };
    let heartbeat = Heartbeat::start(&name, config.heartbeat, &follower.target, sending);
    let upkeep = Upkeep::start(Worker {
        config: config.clone(),
        plan: Arc::clone(&plan),
        layout,
        session: name.clone(),
        timeout,
        status: Arc::clone(status),
        is_over: Arc::default(),
    });
    eprintln!("following {}", config.database);
    while !follower.is_stopping() {
        session.step(&heartbeat, &upkeep)?;
    }
    drop(upkeep);
    filter_build::abort(&mut session.redis, plan.caches.iter().flat_map(Cache::filters), &name)
}

/// Stands by until the lock is free. False if it is told to stop first.
fn lead(follower: &Follower, database: &mut dyn Database) -> Result<bool> {
    // The lock of this process's last session takes a moment to end.
    const TRIES_BEFORE_STANDING_BY: u32 = 4;
    for tries in 0.. {
        if follower.is_stopping() {
            break;
        }
        if database.try_lead(&follower.config.name)? {
            follower.status.set_leading(true);
            return Ok(true);
        }
        if tries == TRIES_BEFORE_STANDING_BY {
            eprintln!("standing by: another follower named {} is at work", follower.config.name);
            follower.status.set_leading(false);
        }
        follower.pause(TRY_LEAD_EVERY);
    }
    Ok(false)
}

fn random_name() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl<'a> Session<'a> {
    fn resume(
        follower: &'a Follower,
        plan: &'a Plan,
        fingerprints: &[String],
        database: &mut dyn Database,
        mut redis: Router,
    ) -> Result<Self> {
        let filters = plan.caches.iter().enumerate().flat_map(|(index, cache)| {
            cache.filters().iter().map(move |filter| (index, filter.clone()))
        });
        let (ledger, stored) = Ledger::open(&mut redis, &plan.feed.name, filters)?;
        let resumed = match &stored {
            Some(stored) => database.open(&plan.feed, Some(&stored.position))?,
            None => None,
        };
        if let Some(stored) = &stored {
            filter_build::abort(
                &mut redis,
                plan.caches.iter().flat_map(Cache::filters),
                &stored.session,
            )?;
        }
        let cause = match (&stored, &resumed) {
            (None, _) => "Redis has no position for this follower",
            (_, None) => "the log no longer has the position that is in Redis",
            _ => "its settings or its table have changed, or a repair was cut short",
        };
        let (log, history, whole, kept) = match stored.zip(resumed) {
            Some((stored, log)) => (log, stored.history, stored.whole, stored.kept),
            None => {
                let log =
                    database.open(&plan.feed, None)?.context("the log moved as it was opened")?;
                (log, random_name(), BTreeSet::new(), Default::default())
            }
        };
        let now = Instant::now();
        let mut session = Self {
            record: Record {
                session: random_name(),
                history,
                position: log.position(),
                whole,
                kept,
                repairing: 0,
                current_at: None,
                trust_ms: follower.config.trust.as_millis().try_into()?,
                anchors: Vec::new(),
            },
            follower,
            plan,
            signatures: plan.signatures(fingerprints),
            log,
            redis,
            ledger,
            repairs: Repairs::new(plan.caches.len(), now),
            saved_at: now,
            compared_at: Some(now),
        };
        for cache in 0..plan.caches.len() {
            if !session.record.whole.contains(&session.signatures[cache]) {
                session.note_gap(cache, cause)?;
            }
        }
        session.update_record();
        session.ledger.take_over(&mut session.redis, &session.record)?;
        Ok(session)
    }

    /// Applies what has arrived, and then says so in Redis.
    fn step(&mut self, heartbeat: &Heartbeat, upkeep: &Upkeep) -> Result<()> {
        heartbeat.ensure_alive()?;
        let events = self.log.read(TICK).context("reading the log failed")?;
        if !self.await_visible(heartbeat)? {
            return Ok(());
        }
        let beat = self.apply(events, heartbeat)?;
        if let Some(outcome) = upkeep.finished() {
            self.finish_task(outcome)?;
        }
        if beat.is_some() || self.saved_at.elapsed() >= SAVE_EVERY {
            self.save(beat.as_ref())?;
        }
        // Only after a beat: a scan then sees all that lies before the position.
        if let Some(task) = beat.and_then(|_| self.repairs.start(Instant::now())) {
            upkeep.begin(task);
        }
        Ok(())
    }

    /// An early invalidation would let a reader cache the old row again. False if told to stop.
    fn await_visible(&mut self, heartbeat: &Heartbeat) -> Result<bool> {
        let mut wait = FIRST_VISIBILITY_WAIT;
        while !self.log.is_visible()? {
            heartbeat.ensure_alive()?;
            if self.follower.is_stopping() {
                return Ok(false);
            }
            thread::sleep(wait);
            wait = TICK.min(wait * 2);
        }
        Ok(true)
    }

    /// Returns the last of its own beats among them.
    fn apply(&mut self, events: Vec<Event>, heartbeat: &Heartbeat) -> Result<Option<Beat>> {
        let plan = self.plan;
        let caches_of =
            |table| plan.caches.iter().enumerate().filter(move |(_, it)| it.table == table);
        let (mut effects, mut gaps) = (Effects::default(), BTreeSet::new());
        let (mut beat, mut changes) = (None, 0);
        for event in events {
            match event {
                Event::Change { table, old, new } => {
                    caches_of(table)
                        .for_each(|(_, cache)| effects.add(cache, old.as_ref(), new.as_ref()));
                    changes += 1;
                }
                Event::Gap { table, cause } => {
                    gaps.extend(caches_of(table).map(|(it, _)| (it, cause)))
                }
                Event::Beat(text) => beat = heartbeat.returned(&text).or(beat),
            }
        }
        gaps.into_iter().try_for_each(|(cache, cause)| self.note_gap(cache, cause))?;
        if effects.has_tags() {
            self.compared_at = None;
        }
        effects.send(&mut self.redis)?;
        self.follower.status.applied(changes);
        Ok(beat)
    }

    fn note_gap(&mut self, index: usize, cause: &str) -> Result<()> {
        let cache = &self.plan.caches[index];
        if self.repairs.note_gap(index, Instant::now()) {
            eprintln!("{}: repairing: {cause}", cache.name());
            self.follower.status.began_repair();
        }
        let suspend = |filter: &String| keyed("GUARD.BFSUSPEND", filter.as_bytes());
        self.redis.route_all::<u64>(&Vec::from_iter(cache.filters().iter().map(suspend))).map(drop)
    }

    fn finish_task(&mut self, outcome: Result<()>) -> Result<()> {
        if let Some(cache) = self.repairs.finish(outcome.is_ok(), Instant::now()) {
            eprintln!("{}: up to date", self.plan.caches[cache].name());
        }
        match outcome {
            Err(error) if error.is::<Outdated>() => return Err(error),
            Err(error) => {
                eprintln!("warning: {}; trying again", one_line(&error));
                self.follower.status.count_error();
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn update_record(&mut self) {
        let (whole, broken): (Vec<_>, Vec<_>) = self
            .signatures
            .iter()
            .enumerate()
            .partition(|(cache, _)| self.repairs.is_whole(*cache));
        self.record.whole = whole.into_iter().map(|(_, signature)| signature.clone()).collect();
        self.record.repairing = broken.len();
        self.record.position = self.log.position();
    }

    fn save(&mut self, beat: Option<&Beat>) -> Result<()> {
        // Nothing redirects a tag, so only this finds a primary that has missed one.
        if self.compared_at.is_none_or(|at| at.elapsed() >= SAVE_EVERY) {
            self.redis.ensure_same_primaries()?;
            self.compared_at = Some(Instant::now());
        }
        self.update_record();
        let now = UNIX_EPOCH.elapsed()?.as_millis().try_into()?;
        let keep = self.follower.config.keep_log.as_millis().try_into()?;
        let release = self.record.kept.note(self.record.position.offset, now, keep);
        let is_whole = &|cache| self.repairs.is_whole(cache);
        let marks = beat.map(|beat| Marks { times: &beat.times, is_whole });
        self.ledger.write(&mut self.redis, &self.record, marks)?;
        self.saved_at = Instant::now();
        self.follower.status.saved(&self.record, beat.map(|beat| beat.sent_at));

        release.inspect(|offset| self.log.release(*offset));
        Ok(())
    }
}
