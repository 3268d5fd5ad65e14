//! How long a granted lock is sure to last, and the watch that keeps that up to date.

use crate::connection::{Arguments, Deadline, Link, command};
use crate::error::{Error, Result};
use redis::{Cmd, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::time::{sleep, sleep_until};

const WATCH_PERIOD: Duration = Duration::from_millis(250);
/// In milliseconds, between polls for the replicas. The last repeats.
const PAUSES: [u64; 11] = [0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128];
/// By this poll a replica is late enough to ask Sentinel about it.
const LATE: usize = 8;

pub(super) struct Hold {
    pub link: Arc<Link>,
    pub key: String,
    pub token: String,
    pub length: Duration,
    /// Once that has passed, it never changes.
    until: watch::Sender<Instant>,
}

impl Hold {
    pub fn new(link: Arc<Link>, key: String, token: String, length: Duration) -> Self {
        Self { link, key, token, length, until: watch::Sender::new(Instant::now()) }
    }

    /// The grant lasts `until` on the primary, and so many replicas do not yet have it.
    pub async fn begin(&self, until: Instant, missing_replicas: u64) -> Result<()> {
        let is_sure = missing_replicas == 0 || self.link.replica_wait.is_zero();
        let until = if is_sure { until } else { self.replicated(None).await? };
        self.until.send_replace(until);
        self.is_held()
            .then_some(())
            .ok_or_else(|| self.unavailable("it ended before it could be used"))
    }

    fn time_left(&self) -> Duration {
        self.until.borrow().saturating_duration_since(Instant::now())
    }

    pub fn is_held(&self) -> bool {
        !self.time_left().is_zero()
    }

    fn set_end(&self, end: Instant) {
        self.until.send_modify(|until| *until = if Instant::now() < *until { end } else { *until });
    }

    pub async fn lost(&self) {
        let mut changes = self.until.subscribe();
        while self.is_held() {
            let until = *changes.borrow_and_update();
            tokio::select! {
                () = sleep_until(until.into()) => {}
                _ = changes.changed() => {}
            }
        }
    }

    pub async fn verify(&self) -> Result<bool> {
        if self.is_held() && self.link.call::<(u64, u64)>(&self.ask()).await?.0 == 0 {
            self.set_end(Instant::now());
        }
        Ok(self.is_held())
    }

    /// Renews the lock once a third of it is gone. Meanwhile it looks for a loss.
    pub async fn watch(&self) {
        loop {
            sleep(WATCH_PERIOD.min(self.length / 3).min(self.time_left() / 2)).await;
            if !self.is_held() {
                return;
            }
            let renewal = (self.time_left() <= self.length * 2 / 3).then_some(self.length);
            // A failure is not final: the next try may be in time.
            if let Ok(until) = self.replicated(renewal).await {
                self.set_end(until);
            }
        }
    }

    /// The lock's end on every replica that could be promoted. It has passed if the lock is lost.
    async fn replicated(&self, mut renewal: Option<Duration>) -> Result<Instant> {
        let deadline = Deadline::after(self.link.replica_wait);
        let (mut poll, mut trouble) = (0, String::new());
        loop {
            let is_last = deadline.has_passed();
            let mut view = self.link.has_sentinel().then(String::new);
            if view.is_some() && poll > 0 && (poll >= LATE || is_last) {
                match self.link.sentinel_view().await {
                    Ok(text) => view = Some(text),
                    Err(error) => trouble = format!(", and Sentinel cannot be asked: {error}"),
                }
            }
            let (asked, ask) = (Instant::now(), self.ask().timed("RENEW", renewal.take()));
            let (left, missing): (u64, u64) = self.link.call(&ask.option("SENTINEL", view)).await?;
            if missing == 0 || self.link.replica_wait.is_zero() {
                return Ok(asked + Duration::from_millis(left));
            }
            if is_last && poll > 0 {
                let why =
                    format!("{missing} of the replicas that could be promoted lack it{trouble}");
                return Err(self.unavailable(&why));
            }
            let pause = Duration::from_millis(PAUSES[poll.min(PAUSES.len() - 1)]);
            if !pause.is_zero() {
                sleep(pause.min(deadline.left())).await;
            }
            poll += 1;
        }
    }

    fn ask(&self) -> Cmd {
        command("GUARD.VERIFY", &self.key).and(&self.token)
    }

    fn unavailable(&self, why: &str) -> Error {
        let cause = (ErrorKind::Client, "the lock was given back", why.to_owned()).into();
        Error::Unavailable { action: format!("GUARD.LOCK {}", self.key), cause }
    }
}
