//! Prints each event's figures as a Markdown table.

use crate::events::{Event, flood, lists, outage, race};
use crate::postgres::Postgres;
use crate::run::Run;
use anyhow::Result;
use std::time::Duration;

type Row = (&'static str, fn(&Run) -> String);

const EVERY_EVENT: [Row; 6] = [
    ("Queries", |run| grouped(run.total().queries)),
    ("Queries in the busiest second", |run| grouped(run.peak())),
    ("Latency p50 / p99 / p99.9, ms", |run| {
        [0.5, 0.99, 0.999].map(|quantile| milliseconds(run.latency_ms(quantile))).join(" / ")
    }),
    ("Redis commands", |run| grouped(run.redis_commands.unsigned_abs())),
    ("Redis memory before → after, MB", |run| {
        format!("{:.1} → {:.1}", run.memory_before as f64 / 1e6, run.memory_after as f64 / 1e6)
    }),
    ("Failed or wrong answers", |run| grouped(bad_answers(run))),
];

pub async fn print_versions(postgres: &Postgres) -> Result<()> {
    let version: String = postgres.admin.query_one("SHOW server_version", &[]).await?.get(0);
    let redis = testkit::Server::start().connect().info("redis_version");
    println!(
        "PostgreSQL {version}, Redis {redis}, {} cores",
        std::thread::available_parallelism()?
    );
    Ok(())
}

pub fn print_event(event: Event, runs: &[Run]) {
    let particular: &[Row] = match event {
        Event::Flood => &[
            ("Queries for bogus ids", |run| grouped(bogus_queries(run))),
            ("Queries during the flood", |run| grouped(run.queries_during(flood::DURING))),
        ],
        Event::Outage => &[
            ("Reads kept off the database while down", |run| percent(share_kept_off(run))),
            ("Queries after the restart", |run| {
                grouped(run.queries_during(outage::DURING.end..u64::MAX))
            }),
        ],
        Event::Race => &[("Stale values left", |run| grouped(run.stale_values as u64))],
        Event::Lists => &[
            ("Stale lists left", |run| grouped(run.stale_values as u64)),
            ("Queries after the tax rise", |run| grouped(run.queries_during(0..lists::RACE_AT))),
            ("Reads over 10 ms, outside the race", |run| grouped(slow_list_reads(run))),
        ],
        Event::HotKey
        | Event::MassExpiry
        | Event::Unannounced
        | Event::Payment
        | Event::LocalFilter
        | Event::Bank
        | Event::Repair => &[],
    };
    let print_row = |(name, cell): &Row| {
        println!("| {name} | {} |", runs.iter().map(cell).collect::<Vec<_>>().join(" | "));
    };
    println!("\n## {}\n", event.title());
    print_row(&("", |run| run.strategy.title().to_owned()));
    println!("|---|{}", "--:|".repeat(runs.len()));
    particular.iter().chain(&EVERY_EVENT).for_each(print_row);
    for run in runs {
        if let Some(failure) = run.report.failures.first() {
            println!("\nThe first failure under {}: {failure}", run.strategy.title());
        }
    }
}

pub fn bad_answers(run: &Run) -> u64 {
    run.report.failures.len() as u64 + run.report.wrong_answers
}

/// Each read in the race is a miss, and so takes a query's 20 ms.
fn slow_list_reads(run: &Run) -> u64 {
    let slow = run.report.latencies.iter().filter(|time| time.as_secs_f64() > 0.010).count();
    (slow as u64).saturating_sub(race::ROWS.unsigned_abs())
}

/// A load of a real id always finds one row.
pub fn bogus_queries(run: &Run) -> u64 {
    run.total().queries - run.total().rows
}

/// The share of the outage's reads that were answered, and without a query.
pub fn share_kept_off(run: &Run) -> f64 {
    let reads = outage::READS_PER_SECOND * (outage::DURING.end - outage::DURING.start) / 1000;
    let kept_off = reads.saturating_sub(run.queries_during(outage::DURING) + bad_answers(run));
    kept_off as f64 / reads as f64
}

/// Of latencies that are sorted.
pub fn quantile_ms(latencies: &[Duration], quantile: f64) -> f64 {
    let rank = (latencies.len() as f64 * quantile).ceil() as usize;
    latencies.get(rank.saturating_sub(1)).map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn milliseconds(time: f64) -> String {
    if time < 10.0 { format!("{time:.1}") } else { grouped(time.round() as u64) }
}

pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
