//! How long each kind of read takes, without and with a copy, in interleaved rounds.

use super::Filled;
use super::flood::{self, TASKS};
use super::reads::{self, COPY, NO_COPY};
use super::times::Times;
use crate::{Scale, table};
use redis_guard_client::Cache;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::time::sleep;

const ROUNDS: u32 = 6;
const CACHED_ROWS: u64 = 100;
const SHORT_GAP: Duration = Duration::from_millis(1);
/// Longer than the time between syncs, so that a read need not wait for its sync's turn.
const LONG_GAP: Duration = Duration::from_millis(10);
const ROWS: [&str; 5] = [
    "cached row, alone",
    "cached row, in the flood",
    "bogus id, alone",
    "bogus id, in the flood",
    "new row's first read, in the flood",
];

pub fn run(filled: &Filled, scale: Scale) {
    let length = Duration::from_micros(scale.keys);
    let title = format!(
        "Latency in ms, {ROUNDS} rounds of {length:?}; the flood is {TASKS} tasks on the same client; a 1% filter of {}",
        filled.ids
    );
    table(&title, &["Read", "No copy: median", "p99", "reads", "A copy: median", "p99", "reads"]);
    let [without, with] = Runtime::new().expect("a runtime").block_on(measure(filled, length));
    let cells = |mut times: Times| {
        format!("{:.3} | {:.3} | {}", times.ms(0.5), times.ms(0.99), times.0.len())
    };
    for (name, (without, with)) in ROWS.iter().zip(without.into_iter().zip(with)) {
        println!("| {name} | {} | {} |", cells(without), cells(with));
    }
}

async fn measure(Filled { server, .. }: &Filled, length: Duration) -> [[Times; ROWS.len()]; 2] {
    let readers = [reads::open(server, NO_COPY).await, reads::open(server, COPY).await];
    let writer = reads::open(server, NO_COPY).await;
    for id in 0..CACHED_ROWS {
        reads::real(&writer, id).await;
    }
    reads::until_copied(&readers[1]).await;
    let mut sides: [[Times; ROWS.len()]; 2] = Default::default();
    // Each side goes first in half of the rounds.
    for side in [0, 1, 1, 0].into_iter().cycle().take(2 * ROUNDS as usize) {
        let round = round(&readers[side], &writer, length).await;
        sides[side].iter_mut().zip(round).for_each(|(times, more)| times.0.extend(more));
    }
    sides
}

/// In the order of `ROWS`.
async fn round(orders: &Cache, writer: &Cache, length: Duration) -> [Vec<Duration>; ROWS.len()] {
    let cached = |orders: Cache| async move {
        reads::real(&orders, rand::random_range(0..CACHED_ROWS)).await
    };
    let bogus = |orders: Cache| async move { reads::bogus(&orders).await };
    let writer = writer.clone();
    let new_row = move |orders: Cache| {
        let (writer, id) = (writer.clone(), reads::unused_id());
        async move {
            writer.created(id).await.expect("the row is announced");
            reads::real(&orders, id).await
        }
    };
    let cached_alone = sample(orders, length, SHORT_GAP, cached).await;
    let bogus_alone = sample(orders, length, LONG_GAP, bogus).await;
    let (cached_in_flood, bogus_in_flood, new_in_flood) = futures_util::future::join3(
        sample(orders, length, SHORT_GAP, cached),
        flood::run(orders, length),
        sample(orders, length, SHORT_GAP, new_row),
    )
    .await;
    [cached_alone, cached_in_flood, bogus_alone, bogus_in_flood, new_in_flood]
}

/// Reads one at a time, and at least once. It does so in a task, as a service would.
async fn sample<Read: Future<Output = Duration> + Send>(
    orders: &Cache,
    length: Duration,
    gap: Duration,
    read: impl Fn(Cache) -> Read + Send + 'static,
) -> Vec<Duration> {
    let (orders, end) = (orders.clone(), Instant::now() + length);
    let task = tokio::spawn(async move {
        let mut times = Vec::new();
        while times.is_empty() || Instant::now() < end {
            times.push(read(orders.clone()).await);
            sleep(gap).await;
        }
        times
    });
    task.await.expect("the reads end")
}
