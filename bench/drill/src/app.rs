//! One application process. It reads a plan, says "ready", reads the start time, sends its traffic
//! on schedule however slow the answers are, and prints a report. Each is one line of JSON.

use crate::events::{Action, Event, PROCESSES};
use crate::orders::{Orders, is_real};
use crate::schedule;
use crate::strategies::{Service, Strategy};
use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::mpsc;

const WARM_UP_CONCURRENCY: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub event: Event,
    pub strategy: Strategy,
    pub process: u64,
    pub redis_url: String,
    pub postgres_url: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// From when each read was due, not from when it was sent.
    pub latencies: Vec<Duration>,
    /// Errors and refusals.
    pub failures: Vec<String>,
    /// Real ids that were not found, and bogus ones that were.
    pub wrong_answers: u64,
}

pub async fn serve() -> Result<()> {
    let Plan { event, strategy, process, redis_url, postgres_url } = receive()?;
    let orders = Orders::connect(&postgres_url, event.query_delay(), event == Event::Lists).await?;
    let service = Arc::new(Service::connect(strategy, event, &redis_url, orders).await?);
    let reads = stream::iter(event.warm_up(strategy, process)).map(|id| service.read(id));
    reads.buffer_unordered(WARM_UP_CONCURRENCY).try_for_each(async |_| Ok(())).await?;
    let traffic = event.traffic(process);
    let mut report = Report { latencies: Vec::with_capacity(traffic.len()), ..Report::default() };
    println!("\"ready\"");
    // The processes tick at different points of each millisecond.
    let stagger = Duration::from_micros(1000 * process / PROCESSES);
    let start = instant_of(tokio::task::spawn_blocking(receive).await??)? + stagger;

    let (finished, mut results) = mpsc::unbounded_channel();
    let mut batches = schedule::play(traffic, start);
    tokio::spawn(async move {
        while let Some((due, batch)) = batches.recv().await {
            for (_, action) in batch {
                let (service, finished) = (service.clone(), finished.clone());
                tokio::spawn(async move {
                    let is_right = perform(&service, action).await;
                    finished.send((action, is_right, due.elapsed())).ok();
                });
            }
        }
    });
    while let Some((action, is_right, latency)) = results.recv().await {
        if matches!(action, Action::Read(_)) {
            report.latencies.push(latency);
        }
        match is_right {
            Ok(is_right) => report.wrong_answers += u64::from(!is_right),
            Err(error) => report.failures.push(format!("{error:#}")),
        }
    }
    // Printing sooner would take the processor from processes that are still reading.
    tokio::time::sleep(Duration::from_millis(200)).await;
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}

async fn perform(service: &Service, action: Action) -> Result<bool> {
    match action {
        Action::Read(id) => Ok(service.read(id).await?.is_some() == is_real(id)),
        Action::Update(id) => service.update(id).await.map(|()| true),
        Action::RaiseTax => service.raise_tax().await.map(|()| true),
    }
}

fn receive<T: DeserializeOwned>() -> Result<T> {
    let line = std::io::stdin().lines().next().context("the drill has ended")??;
    Ok(serde_json::from_str(&line)?)
}

pub fn instant_of(time: SystemTime) -> Result<Instant> {
    let left = time.duration_since(SystemTime::now());
    Ok(Instant::now() + left.context("the machine is too busy: the start time has passed")?)
}
