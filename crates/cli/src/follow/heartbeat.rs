//! Sends beats through the log. When one comes back, all that was committed before it has too.

use super::plan::Plan;
use super::status::Status;
use crate::nodes::Router;
use crate::target::Target;
use anyhow::{Context, Result, bail, ensure};
use dblog::Database;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

const ASK_SENTINEL_EVERY: Duration = Duration::from_millis(500);

pub struct Beat {
    number: u64,
    pub sent_at: Instant,
    /// Each primary's clock, read before it was sent.
    pub times: Vec<u64>,
}

/// Its threads end when it is dropped.
pub struct Heartbeat {
    session: String,
    sent: Receiver<Beat>,
    failures: Receiver<anyhow::Error>,
    _running: Vec<Sender<()>>,
}

/// What the beating thread owns.
pub struct Sending {
    /// The connection that holds the lock.
    pub database: Box<dyn Database>,
    pub redis: Router,
    pub plan: Arc<Plan>,
    pub fingerprints: Vec<String>,
    pub status: Arc<Status>,
}

impl Heartbeat {
    pub fn start(session: &str, interval: Duration, target: &Target, mut sending: Sending) -> Self {
        let ((sender, sent), (failure, failures)) = (channel(), channel());
        let mut running = Vec::new();
        if target.has_sentinels() {
            // A primary that Sentinel has replaced may go on taking writes for a while.
            let (target, ours) = (target.clone(), sending.redis.layout.addresses());
            running.push(repeat(ASK_SENTINEL_EVERY, failure.clone(), move || {
                match target.resolve() {
                    Ok(primary) if !ours.contains(&primary.address()) => {
                        bail!("Sentinel has failed over")
                    }
                    _ => Ok(()),
                }
            }));
        }
        let (name, mut number) = (session.to_owned(), 0);
        running.push(repeat(interval, failure, move || {
            number += 1;
            sending.beat(&name, number, &sender)
        }));
        Self { session: session.to_owned(), sent, failures, _running: running }
    }

    pub fn ensure_alive(&self) -> Result<()> {
        self.failures.try_recv().map_or(Ok(()), Err)
    }

    /// `None` for a beat of another session or follower.
    pub fn returned(&self, text: &str) -> Option<Beat> {
        let number: u64 = text.strip_prefix(&self.session)?.trim().parse().ok()?;
        self.sent.try_iter().find(|beat| beat.number == number)
    }
}

impl Sending {
    fn beat(&mut self, session: &str, number: u64, sent: &Sender<Beat>) -> Result<()> {
        let beat = Beat { number, sent_at: Instant::now(), times: self.redis.times()? };
        // After the clocks are read: a mark covers this check too.
        let feed = &self.plan.feed;
        let fingerprints = self.database.fingerprints(feed).context("the heartbeat failed")?;
        for ((table, now), before) in feed.tables.iter().zip(fingerprints).zip(&self.fingerprints) {
            ensure!(now == *before, "{table}, its partitions or its publication have changed");
        }
        sent.send(beat).ok();
        let kept = self.database.beat(feed, &format!("{session} {number}"));
        self.status.set_retained(kept.context("the heartbeat failed")?);
        Ok(())
    }
}

/// Runs `step` on a thread until it fails, or until what this returns is dropped.
fn repeat(
    interval: Duration,
    failure: Sender<anyhow::Error>,
    mut step: impl FnMut() -> Result<()> + Send + 'static,
) -> Sender<()> {
    let (running, stopped) = channel();
    thread::spawn(move || {
        loop {
            let start = Instant::now();
            if let Err(error) = step() {
                failure.send(error).ok();
                // What `step` owns, the lock above all, is kept until the session has ended.
                stopped.recv().ok();
                return;
            }
            let rest = interval.saturating_sub(start.elapsed());
            if stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    running
}
