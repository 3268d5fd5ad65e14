//! Sends beats through the log. When one comes back, all that was committed before it has too.

use super::context::Context;
use crate::target::Target;
use anyhow::{Context as _, Result, bail};
use dblog::Database;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

const ASK_SENTINEL_EVERY: Duration = Duration::from_millis(500);

pub struct Beat {
    number: u64,
    pub sent_at: Instant,
    /// Each primary's clock, read before it was sent.
    pub times: Vec<u64>,
    /// Of the catalog, read after the clocks. So a mark covers what the log is silent on, too.
    pub fingerprint: String,
}

/// Its threads end when it is dropped.
pub struct Heartbeat {
    session: String,
    sent: Receiver<Beat>,
    _running: Vec<Sender<()>>,
}

impl Heartbeat {
    /// `database` is the connection that holds the lock.
    pub fn start(
        context: &Arc<Context>,
        target: &Target,
        mut database: Box<dyn Database>,
    ) -> Result<Self> {
        let mut running = Vec::new();
        if target.has_sentinels() {
            // A primary that Sentinel has replaced may go on taking writes for a while.
            let target = target.clone();
            running.push(context.repeat(move |context| match target.resolve() {
                Ok(primary) if !context.layout.addresses().contains(&primary.address()) => {
                    bail!("Sentinel has failed over")
                }
                _ => Ok(ASK_SENTINEL_EVERY),
            }));
        }
        let ((sender, sent), mut redis) = (channel(), context.redis()?);
        let (names, mut number) = (context.config.table_names(), 0);
        running.push(context.repeat(move |Context { config, session, status, .. }| {
            number += 1;
            let (sent_at, times) = (Instant::now(), redis.times()?);
            let fingerprint = database.fingerprint(&names).context("the heartbeat failed")?;
            sender.send(Beat { number, sent_at, times, fingerprint }).ok();
            let kept = database.beat(&config.name, &format!("{session} {number}"));
            status.set_retained(kept.context("the heartbeat failed")?);
            Ok(config.heartbeat.saturating_sub(sent_at.elapsed()))
        }));
        Ok(Self { session: context.session.clone(), sent, _running: running })
    }

    /// `None` for a beat of another session or follower.
    pub fn returned(&self, text: &str) -> Option<Beat> {
        let number: u64 = text.strip_prefix(&self.session)?.trim().parse().ok()?;
        self.sent.try_iter().find(|beat| beat.number == number)
    }
}
