//! What a flood of distinct bogus ids costs Redis, without and with a copy.

use super::flood::{self, TASKS};
use super::reads::{self, COPY, NO_COPY, Options};
use crate::{Scale, table};
use futures_util::stream;
use redis_guard_client::{Cache, FilterSize, Rebuild};
use std::convert::Infallible;
use std::time::{Duration, Instant};
use testkit::{Connection, Server};
use tokio::runtime::Runtime;

const ROUNDS: u32 = 3;
/// The first is the baseline, and the only one with no copy.
const SET_UPS: [(&str, Options); 4] = [
    ("no copy", NO_COPY),
    ("a copy", COPY),
    ("a copy, 16 shards", |cache| cache.local_filter().shards(16)),
    ("a copy, max age 1 s", |cache| cache.local_filter_max_age(Duration::from_secs(1))),
];

#[derive(Default)]
struct Cost {
    reads: f64,
    seconds: f64,
    commands: f64,
    cpu_seconds: f64,
}

pub fn run(scale: Scale) {
    let length = Duration::from_micros(2 * scale.keys);
    let title = format!(
        "Distinct bogus ids from {TASKS} tasks, {ROUNDS} rounds of {length:?}; a 1% filter of {}",
        scale.keys
    );
    table(
        &title,
        &["Client", "Commands per read", "Times fewer", "Redis CPU per read, ns", "Reads a second"],
    );
    let costs = Runtime::new().expect("a runtime").block_on(measure(scale.keys, length));
    let baseline = costs[0].commands / costs[0].reads;
    for ((name, _), cost) in SET_UPS.iter().zip(costs) {
        let commands = cost.commands / cost.reads;
        println!(
            "| {name} | {commands:.3} | {:.1} | {:.0} | {:.0} |",
            baseline / commands,
            cost.cpu_seconds * 1e9 / cost.reads,
            cost.reads / cost.seconds
        );
    }
}

async fn measure(ids: u64, length: Duration) -> [Cost; SET_UPS.len()] {
    let mut sides = Vec::new();
    for (index, (_, options)) in SET_UPS.into_iter().enumerate() {
        let server = Server::start();
        let orders = reads::open(&server, options).await;
        let scan = async || Ok(stream::iter((0..ids).map(Ok::<_, Infallible>)));
        let rebuild = orders.rebuild_filter(FilterSize::for_capacity(ids), scan).await;
        assert_eq!(rebuild.expect("a filter"), Rebuild::Committed);
        if index > 0 {
            flood::until_every_shard_is_copied(&orders).await;
        }
        sides.push((orders, server));
    }
    let mut costs = SET_UPS.map(|_| Cost::default());
    for _ in 0..ROUNDS {
        for ((orders, server), cost) in sides.iter().zip(&mut costs) {
            add_round(cost, orders, &mut server.connect(), length).await;
        }
    }
    costs
}

async fn add_round(cost: &mut Cost, orders: &Cache, redis: &mut Connection, length: Duration) {
    let (commands_before, cpu_before, begun) =
        (commands(redis), redis.cpu_seconds(), Instant::now());
    cost.reads += flood::run(orders, length).await.len() as f64;
    cost.seconds += begun.elapsed().as_secs_f64();
    cost.cpu_seconds += redis.cpu_seconds() - cpu_before;
    cost.commands += commands(redis) - commands_before;
}

/// Calls of every command but INFO, which is the benchmark's own.
fn commands(redis: &mut Connection) -> f64 {
    let stats = redis.call("INFO commandstats").to_string();
    let rows = stats.lines().filter_map(|line| line.split_once(":calls="));
    let calls = rows
        .filter(|(name, _)| *name != "cmdstat_info")
        .filter_map(|(_, rest)| rest.split(',').next());
    calls.map(|calls| calls.parse::<f64>().expect("a count")).sum()
}
