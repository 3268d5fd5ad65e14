//! The follower's own metrics and health check.

use super::config::Config;
use super::decisions::record::{Condition, Record};
use crate::report::lasting;
use crate::serve::http::{Listener, PLAIN, reply};
use crate::serve::metrics::{CONTENT_TYPE, family, label};
use anyhow::Result;
use hyper::StatusCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// For so long, health and `doctor` tell of a row that the inspector has found missing.
pub const MISS_SHOWN_MS: u64 = 3_600_000;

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
    condition: Condition,
    /// Every row that was committed before it has been compared with its filter.
    inspected_at: Option<Instant>,
    inspected: u64,
    misses: u64,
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

    /// While it stands by, with what is wrong if the leader does not do its work.
    pub fn set_standing_by(&self, standing_by: Option<Option<String>>) {
        let mut figures = self.figures();
        if standing_by.is_none() && figures.is_standing_by {
            (figures.current_at, figures.condition.troubles) = (Some(Instant::now()), Vec::new());
        }
        figures.is_standing_by = standing_by.is_some();
        if let Some(trouble) = standing_by {
            figures.condition =
                Condition { troubles: Vec::from_iter(trouble), ..Condition::default() };
        }
    }

    /// Takes over what an earlier follower has found.
    pub fn recall(&self, stored: &Condition) {
        let last = &mut self.figures().condition.last_miss;
        *last = last.take().or_else(|| stored.last_miss.clone());
    }

    /// Adds what the inspector has found.
    pub fn describe(&self, condition: &mut Condition) {
        let ours = &self.figures().condition;
        (condition.uninspected, condition.last_miss) =
            (ours.uninspected.clone(), ours.last_miss.clone());
    }

    pub fn set_inspection(&self, inspected_at: Option<Instant>, problems: Vec<String>) {
        let mut figures = self.figures();
        for problem in problems.iter().filter(|it| !figures.condition.uninspected.contains(it)) {
            eprintln!("warning: the inspector cannot check {problem}");
        }
        (figures.inspected_at, figures.condition.uninspected) = (inspected_at, problems);
    }

    pub fn inspected(&self, rows: usize) {
        self.figures().inspected += rows as u64;
    }

    pub fn missed(&self, finding: String) {
        let mut figures = self.figures();
        figures.misses += 1;
        figures.condition.last_miss = Some((finding, unix_ms()));
    }

    /// Whether all that was committed by then is applied.
    pub fn has_applied(&self, time: Instant) -> bool {
        let figures = self.figures();
        figures.is_following && figures.current_at.is_some_and(|at| at > time)
    }

    pub fn saved(&self, record: &Record, beat_sent_at: Option<Instant>) {
        let mut figures = self.figures();
        figures.position = Some(record.position.offset);
        figures.condition.repairing = record.condition.repairing;
        figures.condition.troubles.clone_from(&record.condition.troubles);
        if beat_sent_at.is_some() {
            (figures.current_at, figures.is_following) = (beat_sent_at, true);
            figures.beats += 1;
        }
    }

    /// A session has ended.
    pub fn failed(&self) {
        self.set_standing_by(None);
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

    /// A word or two, and then a line for each thing that is amiss.
    fn health(&self) -> (StatusCode, String) {
        let figures = self.figures();
        let Condition { repairing, troubles, uninspected, last_miss } = &figures.condition;
        let (is_well, state) = match *figures {
            Figures { is_standing_by: true, .. } if troubles.is_empty() => (true, "standing by"),
            Figures { is_standing_by: true, .. } => (false, "in trouble"),
            Figures { is_following: false, .. } => (false, "connecting"),
            _ if self.lag(&figures) > self.trust => (false, "behind"),
            _ if !troubles.is_empty() => (false, "in trouble"),
            _ if *repairing > 0 => (true, "repairing"),
            _ => (true, "following"),
        };
        let miss = last_miss.as_ref().map(|(finding, at)| (finding, unix_ms().saturating_sub(*at)));
        let miss = miss.filter(|(_, age)| *age < MISS_SHOWN_MS);
        let miss = miss.map(|(finding, age)| {
            format!("{} ago, the inspector found that {finding}", lasting(age))
        });
        let uninspected = uninspected.iter().map(|it| format!("the inspector cannot check {it}"));
        let lines =
            [state.to_owned()].into_iter().chain(troubles.clone()).chain(miss).chain(uninspected);
        let code = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, lines.map(|line| line + "\n").collect())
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
                if_leading(count(it.condition.repairing as u64)),
            ),
            (
                "troubles",
                "Caches that cannot be followed, for something that they lack.",
                count(it.condition.troubles.len() as u64),
            ),
            (
                "uninspected",
                "Filters that the inspector cannot check.",
                if_leading(count(it.condition.uninspected.len() as u64)),
            ),
            (
                "pass_age_seconds",
                "Every row that was committed this long ago has been checked against its filter.",
                if_leading(it.inspected_at.map(|at| at.elapsed().as_secs_f64())),
            ),
            (
                "missed_rows_total",
                "Times that the inspector has found a row that its filter lacked.",
                count(it.misses),
            ),
            ("inspected_rows_total", "Rows that the inspector has checked.", count(it.inspected)),
            ("changes_total", "Changed rows applied, once for each cache.", count(it.changes)),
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

pub fn unix_ms() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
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
