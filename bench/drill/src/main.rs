//! Runs caching strategies in front of a real PostgreSQL, and measures what reaches it.

mod app;
mod bank;
mod chart;
mod events;
mod lists;
mod local_filter;
mod orders;
mod payment;
mod postgres;
mod repair;
mod report;
mod run;
mod schedule;
mod stage;
mod strategies;
mod targets;
mod unannounced;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use events::Event;
use postgres::Postgres;
use std::path::PathBuf;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
struct Arguments {
    /// The events to run. All by default
    events: Vec<Event>,
    /// Where the charts go
    #[arg(long, default_value = "target/drill")]
    charts: PathBuf,
    /// Be one of the application processes
    #[arg(long, hide = true)]
    app: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.app {
        return app::serve().await;
    }
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the drill stops its servers and removes their files.
    tokio::select! {
        result = drill(&arguments) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn drill(Arguments { events, charts, .. }: &Arguments) -> Result<()> {
    std::fs::create_dir_all(charts).with_context(|| format!("creating {}", charts.display()))?;
    eprintln!("Starting PostgreSQL and writing {} orders", orders::ROWS);
    let postgres = Postgres::start().await?;
    orders::create_table(&postgres.admin).await?;
    report::print_versions(&postgres).await?;

    let (mut all, mut local_filters) = (Vec::new(), Vec::new());
    for &event in Event::value_variants() {
        if !events.is_empty() && !events.contains(&event) {
            continue;
        }
        // These have a table and traffic of their own.
        let whole: Option<fn() -> Result<()>> = match event {
            Event::Unannounced => Some(unannounced::run),
            Event::Repair => Some(repair::run),
            Event::Payment => Some(payment::run),
            Event::Bank => Some(bank::run),
            _ => None,
        };
        if let Some(run) = whole {
            tokio::task::spawn_blocking(run).await??;
            continue;
        }
        if event == Event::LocalFilter {
            local_filters = local_filter::run(&postgres).await?;
            continue;
        }
        let mut runs = Vec::new();
        for &strategy in event.strategies() {
            eprintln!("{}: {}", event.title(), strategy.title());
            runs.push(run::measure(&postgres, event, strategy).await?);
        }
        report::print_event(event, &runs);
        if event.is_charted() {
            chart::draw(
                &charts.join(format!("drill-{}.svg", event.name())),
                &[Vec::from_iter(&runs)],
            )?;
        }
        all.extend(runs);
    }
    if events.is_empty() {
        chart::draw_overview(&charts.join("drill.svg"), &all)?;
    }
    if !all.is_empty() || !local_filters.is_empty() {
        targets::print(&all, &local_filters);
    }
    eprintln!("The charts are in {}", charts.display());
    Ok(())
}
