//! A steady flood of bogus ids through the Rust client, against a marked filter.

use crate::{Scale, filters, table};
use redis_guard_client::{Cache, Guard, Outcome};
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};
use testkit::{Connection, PATIENCE, Server};
use tokio::runtime::Runtime;
use tokio::time::sleep_until;

const BETWEEN_MARKS: Duration = Duration::from_millis(100);
/// Reads a second: the first fits in the client's default permits, and the second does not.
const RATES: [u64; 2] = [500, 5000];

pub fn run(scale: Scale) {
    let length = Duration::from_micros(10 * scale.keys);
    let title = format!(
        "Bogus ids for {length:?}; a 1% filter of {}, marked every {BETWEEN_MARKS:?}",
        scale.keys
    );
    table(
        &title,
        &["Reads a second", "Confirming", "Database loads", "Unconfirmed", "Median, ms", "p99, ms"],
    );
    let server = Server::start();
    filters::build(&server, "orders", &format!("0.01 {}", scale.keys), scale.keys);
    let (mut redis, (stop, stopped)) = (server.connect(), channel());
    mark(&mut redis);
    let marker = thread::spawn(move || keep_marking(redis, &stopped));
    let runtime = Runtime::new().expect("a runtime");
    for rate in RATES {
        let reads = (rate as f64 * length.as_secs_f64()).ceil() as u64;
        for is_on in [false, true] {
            let builder = Guard::builder(&server.url()).timeout(PATIENCE);
            let builder = if is_on { builder } else { builder.confirmations(0) };
            let guard = runtime.block_on(builder.connect()).expect("a client");
            // Every row reads the same ids, and finds no null marker of another's.
            let orders = guard.cache(&format!("{rate}:{is_on}:")).filter("orders");
            let orders = runtime.block_on(async { orders.build() }).expect("a cache");
            let mut times = runtime.block_on(flood(&orders, scale.keys, reads, rate));
            times.sort();
            let [median, p99] =
                [50, 99].map(|at| times[times.len() * at / 100].as_secs_f64() * 1e3);
            let counts = orders.counts();
            println!(
                "| {rate} | {} | {} | {} of {reads} | {median:.1} | {p99:.1} |",
                if is_on { "on" } else { "off" },
                counts.loads,
                counts.unconfirmed
            );
        }
    }
    drop(stop);
    marker.join().expect("every mark was taken");
}

/// How long each read took. One starts when it is due, whether or not the others have ended.
async fn flood(orders: &Cache, first_id: u64, reads: u64, rate: u64) -> Vec<Duration> {
    let (start, mut tasks) = (Instant::now(), Vec::new());
    for index in 0..reads {
        sleep_until((start + Duration::from_micros(index * 1_000_000 / rate)).into()).await;
        let orders = orders.clone();
        tasks.push(tokio::spawn(async move {
            let begun = Instant::now();
            let no_row = async || Ok::<Option<String>, Infallible>(None);
            let outcome = orders.get(first_id + index, no_row).await;
            assert!(matches!(outcome, Ok(Outcome::Absent | Outcome::Null)), "{outcome:?}");
            begun.elapsed()
        }));
    }
    let mut times = Vec::new();
    for task in tasks {
        times.push(task.await.expect("the read ends"));
    }
    times
}

fn keep_marking(mut redis: Connection, stopped: &Receiver<()>) {
    while stopped.recv_timeout(BETWEEN_MARKS) == Err(RecvTimeoutError::Timeout) {
        mark(&mut redis);
    }
}

fn mark(redis: &mut Connection) {
    let now = redis.call("TIME");
    let time = now.at(0).int() * 1000 + now.at(1).int() / 1000;
    assert_eq!(redis.call(format!("GUARD.BFMARK orders {time} TRUST 5s")), "1");
}
