//! The flood again, while rows are created, under three ways of turning its ids away. The instances
//! share this process, so that one can read a row as soon as another has announced it.

mod instance;
mod table;
mod timed_filter;
mod traffic;

use crate::events::local_filter::REFRESH_EVERY;
use crate::events::{Event, PROCESSES};
use crate::orders;
use crate::postgres::Postgres;
use crate::stage::Stage;
use crate::strategies::Strategy;
use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use instance::Instance;
use std::sync::Arc;
use std::time::{Duration, Instant};
use testkit::Server;
use traffic::Answers;

/// Time to lay out the traffic.
const LEAD_IN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum SetUp {
    NoCopy,
    Copy,
    Timer,
}

impl SetUp {
    fn title(self) -> &'static str {
        ["redis-guard", "redis-guard, with a copy", "a filter on a timer"][self as usize]
    }
}

pub struct Figures {
    pub set_up: SetUp,
    pub answers: Answers,
    /// Reads that Redis answered ABSENT, and every sync.
    pub commands_to_reject: u64,
    redis_commands: u64,
    redis_cpu_seconds: f64,
    queries: u64,
    scans: u64,
}

pub async fn run(postgres: &Postgres) -> Result<Vec<Figures>> {
    let mut all = Vec::new();
    for set_up in [SetUp::NoCopy, SetUp::Copy, SetUp::Timer] {
        eprintln!("{}: {}", Event::LocalFilter.title(), set_up.title());
        all.push(measure(postgres, set_up).await?);
        orders::delete_new_rows(&postgres.admin).await?;
    }
    table::print(&all);
    Ok(all)
}

async fn measure(postgres: &Postgres, set_up: SetUp) -> Result<Figures> {
    let redis = Server::start();
    let redis_url = redis.url();
    Stage::set(Event::Flood, Strategy::Guard, &postgres.admin, &redis_url).await?;
    let start_one = |_| Instance::start(set_up, &redis_url, &postgres.url);
    let instances: Arc<[Instance]> = try_join_all((0..PROCESSES).map(start_one)).await?.into();

    let mut admin = redis.connect();
    postgres.reset_counts().await?;
    admin.pipeline(["GUARD.RESETSTAT", "CONFIG RESETSTAT"]);
    let (cpu_before, start) = (admin.cpu_seconds(), Instant::now() + LEAD_IN);
    let end = start + Duration::from_millis(Event::LocalFilter.length());
    // The timers are spread over the period, as those of instances that started at different times.
    let refreshes = instances.iter().zip(1..).map(|(instance, turn)| {
        instance.keep_refreshing(start + REFRESH_EVERY * turn / PROCESSES as u32..end)
    });
    let (answers, scans) =
        tokio::try_join!(traffic::send(instances.clone(), start), try_join_all(refreshes))?;

    let redis_commands = admin.info_int("total_commands_processed").try_into()?;
    let redis_cpu_seconds = admin.cpu_seconds() - cpu_before;
    let absent = admin.call("GUARD.STATS").json()["total"]["absent"].as_u64();
    Ok(Figures {
        set_up,
        answers,
        commands_to_reject: absent.context("no absent counter")? + admin.calls("guard.bfsync"),
        redis_commands,
        redis_cpu_seconds,
        queries: postgres.loads().await?.queries,
        scans: scans.iter().sum(),
    })
}
