//! The follower's own metrics and health check.

use super::config::Config;
use super::ledger::Record;
use crate::serve::http::{Listener, PLAIN, reply};
use crate::serve::metrics::{CONTENT_TYPE, family, label};
use anyhow::Result;
use hyper::StatusCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub struct Status {
    name: String,
    trust: Duration,
    started_at: Instant,
    figures: Mutex<Figures>,
}

#[derive(Default)]
struct Figures {
    is_standing_by: bool,
    /// A session has had a beat back, and has not failed since.
    is_following: bool,
    /// All that was committed before it is applied.
    current_at: Option<Instant>,
    position: Option<u64>,
    retained: Option<u64>,
    repairing: usize,
    beats: u64,
    changes: u64,
    repairs: u64,
    builds: u64,
    errors: u64,
}

impl Status {
    pub fn new(config: &Config) -> Self {
        let (name, trust) = (config.name.clone(), config.trust);
        Self { name, trust, started_at: Instant::now(), figures: Mutex::default() }
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_leading(&self, is_leading: bool) {
        let mut figures = self.figures();
        if is_leading && figures.is_standing_by {
            figures.current_at = Some(Instant::now());
        }
        figures.is_standing_by = !is_leading;
    }

    pub fn saved(&self, record: &Record, beat_sent_at: Option<Instant>) {
        let mut figures = self.figures();
        (figures.position, figures.repairing) = (Some(record.position.offset), record.repairing);
        if beat_sent_at.is_some() {
            (figures.current_at, figures.is_following) = (beat_sent_at, true);
            figures.beats += 1;
        }
    }

    /// A session has ended.
    pub fn failed(&self) {
        self.set_leading(true);
        self.count_error();
        self.figures().is_following = false;
    }

    pub fn count_error(&self) {
        self.figures().errors += 1;
    }

    pub fn set_retained(&self, bytes: Option<u64>) {
        self.figures().retained = bytes;
    }

    pub fn applied(&self, changes: u64) {
        self.figures().changes += changes;
    }

    pub fn began_repair(&self) {
        self.figures().repairs += 1;
    }

    pub fn built(&self) {
        self.figures().builds += 1;
    }

    pub fn beats(&self) -> u64 {
        self.figures().beats
    }

    fn lag(&self, figures: &Figures) -> Duration {
        figures.current_at.unwrap_or(self.started_at).elapsed()
    }

    fn health(&self) -> (StatusCode, &'static str) {
        let figures = self.figures();
        match *figures {
            Figures { is_standing_by: true, .. } => (StatusCode::OK, "standing by\n"),
            Figures { is_following: false, .. } => {
                (StatusCode::SERVICE_UNAVAILABLE, "connecting\n")
            }
            _ if self.lag(&figures) > self.trust => (StatusCode::SERVICE_UNAVAILABLE, "behind\n"),
            Figures { repairing: 1.., .. } => (StatusCode::OK, "repairing\n"),
            _ => (StatusCode::OK, "following\n"),
        }
    }

    fn metrics(&self) -> String {
        let it = self.figures();
        let count = |count: u64| Some(count as f64);
        let if_leading = |value: Option<f64>| value.filter(|_| !it.is_standing_by);
        let lag = Some(self.lag(&it).as_secs_f64());
        let metrics = [
            ("active", "1 while it applies the log.", count(it.is_following.into())),
            ("lag_seconds", "All that was committed this long ago is applied.", if_leading(lag)),
            ("position", "Its place in the log.", if_leading(it.position.and_then(count))),
            (
                "retained_wal_bytes",
                "WAL that its slot keeps.",
                if_leading(it.retained.and_then(count)),
            ),
            (
                "repairing",
                "Caches that are being repaired.",
                if_leading(count(it.repairing as u64)),
            ),
            ("changes_total", "Changed rows applied.", count(it.changes)),
            ("repairs_total", "Repairs begun, one for each cache.", count(it.repairs)),
            ("filter_builds_total", "Filters built.", count(it.builds)),
            ("errors_total", "Failures after which it tried again.", count(it.errors)),
        ];
        let mut page = String::new();
        for (name, help, value) in metrics {
            let samples = value.map(|value| (label("follower", &self.name), value));
            family(&mut page, &format!("follow_{name}"), help, samples.into_iter());
        }
        page
    }
}

pub fn serve(status: Arc<Status>, address: &str) -> Result<()> {
    let listener = Listener::bind(address)?;
    let address = listener.address;
    listener.serve(move |request| match request.uri.path() {
        "/metrics" => reply(StatusCode::OK, CONTENT_TYPE, status.metrics()),
        "/health" => {
            let (code, text) = status.health();
            reply(code, PLAIN, text)
        }
        _ => reply(StatusCode::NOT_FOUND, PLAIN, "There is only /metrics and /health.\n"),
    })?;
    eprintln!("serving http://{address}/metrics and /health");
    Ok(())
}
