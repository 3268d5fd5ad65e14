//! One event under one strategy, on a Redis server of its own.

use crate::app::{Plan, Report, instant_of};
use crate::events::{self, Event, PROCESSES, outage, race};
use crate::lists;
use crate::orders::{self, Orders};
use crate::postgres::{Loads, Postgres};
use crate::report::quantile_ms;
use crate::stage::Stage;
use crate::strategies::{Service, Strategy};
use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::ops::Range;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};
use testkit::Server;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::sleep_until;

pub const SAMPLE_MS: u64 = 100;
/// Time to cache the rows that expire, and for the processes to hear the start time.
const LEAD_IN: Duration = Duration::from_secs(1);

pub struct Run {
    pub event: Event,
    pub strategy: Strategy,
    /// The database's running totals, every `SAMPLE_MS` from the start until all reads are done.
    pub samples: Vec<Loads>,
    /// With the latencies sorted.
    pub report: Report,
    pub redis_commands: i64,
    pub memory_before: i64,
    pub memory_after: i64,
    /// Reads that the module did not answer with a cached value at once.
    pub reads_kept_waiting: u64,
    pub ids_missing_from_filter: usize,
    pub stale_values: usize,
}

impl Run {
    pub fn total(&self) -> Loads {
        self.samples.last().copied().unwrap_or_default()
    }

    pub fn queries_during(&self, ms: Range<u64>) -> u64 {
        let at = |ms| self.samples.get((ms / SAMPLE_MS) as usize).copied().unwrap_or(self.total());
        at(ms.end).queries - at(ms.start).queries
    }

    pub fn length(&self) -> u64 {
        self.samples.len().saturating_sub(1) as u64 * SAMPLE_MS
    }

    /// The queries in the busiest second.
    pub fn peak(&self) -> u64 {
        let starts = (0..self.length()).step_by(SAMPLE_MS as usize);
        starts.map(|start| self.queries_during(start..start + 1000)).max().unwrap_or(0)
    }

    pub fn latency_ms(&self, quantile: f64) -> f64 {
        quantile_ms(&self.report.latencies, quantile)
    }
}

pub async fn measure(postgres: &Postgres, event: Event, strategy: Strategy) -> Result<Run> {
    let mut redis =
        if strategy.uses_module() { Server::start() } else { Server::without_module(&[]) };
    let redis_url = redis.url();
    let mut stage = Stage::set(event, strategy, &postgres.admin, &redis_url).await?;
    let plan = |process| {
        let (redis_url, postgres_url) = (redis_url.clone(), postgres.url.clone());
        Plan { event, strategy, process, redis_url, postgres_url }
    };
    let mut apps = try_join_all((0..PROCESSES).map(|process| App::start(plan(process)))).await?;

    let start_time = SystemTime::now() + LEAD_IN;
    let start = instant_of(start_time)?;
    stage.time_expiries(start).await?;
    postgres.reset_counts().await?;
    let memory_before = redis.connect().info_int("used_memory");
    redis.connect().call("CONFIG RESETSTAT");
    try_join_all(apps.iter_mut().map(|app| app.send(&start_time))).await?;

    let is_over = Cell::new(false);
    let reports = async {
        let reports = try_join_all(apps.iter_mut().map(App::receive::<Report>)).await;
        is_over.set(true);
        reports
    };
    let (reports, samples, commands_before_kill) = tokio::try_join!(
        reports,
        sample(postgres, start, &is_over),
        kill_and_restart(&mut redis, event, start)
    )?;

    let mut admin = redis.connect();
    let mut run = Run {
        event,
        strategy,
        samples,
        report: merge(reports),
        redis_commands: commands_before_kill + admin.info_int("total_commands_processed"),
        memory_before,
        memory_after: admin.info_int("used_memory"),
        reads_kept_waiting: 0,
        ids_missing_from_filter: 0,
        stale_values: 0,
    };
    if strategy.uses_module() {
        let stats = admin.call("GUARD.STATS").json();
        let count =
            |name| stats["total"][name].as_u64().with_context(|| format!("no {name} counter"));
        run.reads_kept_waiting = count("miss")? + count("busy")? + count("waits")?;
        if event == Event::Flood {
            run.ids_missing_from_filter = stage.ids_missing_from_filter().await?;
        }
    }
    run.stale_values = count_stale(postgres, event, strategy, &redis_url).await?;
    Ok(run)
}

/// The answers that still differ from the database when all is quiet.
async fn count_stale(
    postgres: &Postgres,
    event: Event,
    strategy: Strategy,
    redis_url: &str,
) -> Result<usize> {
    let truth = match event {
        Event::Race => orders::fetch(&postgres.admin, 0..race::ROWS).await?,
        Event::Lists => lists::fetch(&postgres.admin, events::lists::CACHED + race::ROWS).await?,
        _ => return Ok(0),
    };
    let orders = Orders::connect(&postgres.url, Duration::ZERO, event == Event::Lists).await?;
    let service = Service::connect(strategy, event, redis_url, orders).await?;
    let mut stale = 0;
    for (id, row) in truth {
        stale += usize::from(service.read(id).await? != Some(row.into()));
    }
    Ok(stale)
}

async fn sample(postgres: &Postgres, start: Instant, is_over: &Cell<bool>) -> Result<Vec<Loads>> {
    let (mut samples, mut due) = (vec![Loads::default()], start);
    loop {
        let is_last = is_over.get();
        due += Duration::from_millis(SAMPLE_MS);
        sleep_until(due.into()).await;
        samples.push(postgres.loads().await?);
        if is_last {
            return Ok(samples);
        }
    }
}

/// Returns the count of commands that dies with the server.
async fn kill_and_restart(redis: &mut Server, event: Event, start: Instant) -> Result<i64> {
    if event != Event::Outage {
        return Ok(0);
    }
    sleep_until((start + Duration::from_millis(outage::DURING.start)).into()).await;
    let commands = redis.connect().info_int("total_commands_processed");
    redis.kill();
    sleep_until((start + Duration::from_millis(outage::DURING.end)).into()).await;
    redis.restart();
    Ok(commands)
}

fn merge(reports: Vec<Report>) -> Report {
    let mut all = Report::default();
    for report in reports {
        all.latencies.extend(report.latencies);
        all.failures.extend(report.failures);
        all.wrong_answers += report.wrong_answers;
    }
    all.latencies.sort_unstable();
    all
}

/// The drill's end of an application process.
struct App {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _process: Child,
}

impl App {
    async fn start(plan: Plan) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--app").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn()?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let mut app = Self { input, output: BufReader::new(output), _process: process };
        app.send(&plan).await?;
        app.receive::<String>().await?;
        Ok(app)
    }

    async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.input.write_all(line.as_bytes()).await?)
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.output.read_line(&mut line).await?;
        serde_json::from_str(&line).context("an application process ended early")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_is_the_busiest_second_wherever_it_starts() {
        // One query in each sample, and 100 more on each side of the end of the first second.
        let queries = (0..=30).map(|n| n + 100 * u64::from(n >= 10) + 100 * u64::from(n >= 11));
        let latencies = (1..=1000).map(Duration::from_millis).collect();
        let run = Run {
            event: Event::Flood,
            strategy: Strategy::Plain,
            samples: queries.map(|queries| Loads { queries, rows: 0 }).collect(),
            report: Report { latencies, ..Report::default() },
            redis_commands: 0,
            memory_before: 0,
            memory_after: 0,
            reads_kept_waiting: 0,
            ids_missing_from_filter: 0,
            stale_values: 0,
        };
        assert_eq!((run.peak(), run.queries_during(0..1000), run.total().queries), (210, 110, 230));
        assert_eq!([0.5, 0.999].map(|quantile| run.latency_ms(quantile).round()), [500.0, 999.0]);
    }
}
