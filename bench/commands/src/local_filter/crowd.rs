//! Many clients fetch their first copies together: what that does to the server and its other users.

use super::Filled;
use super::pinning::Pinned;
use super::reads::{self, COPY};
use super::times::Times;
use crate::{Scale, table};
use futures_util::future::{join_all, try_join_all};
use redis_guard_client::Cache;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};
use testkit::{Connection, Server};
use tokio::runtime::Runtime;

const CLIENTS: usize = 50;
const BETWEEN_GETS: Duration = Duration::from_micros(500);
const SLOW: Duration = Duration::from_millis(1);
const LOG_LENGTH: usize = 10_000_000;

pub fn run(Filled { server, ids }: &Filled, scale: Scale) {
    let pinned = Pinned::apart_from(server);
    let cores = if pinned.is_some() { "the server has its own core" } else { "nothing is pinned" };
    let title = format!("{CLIENTS} clients start together on a 1% filter of {ids}; {cores}");
    table(&title, &["Figure", "Measured"]);

    let runtime = Runtime::new().expect("a runtime");
    let clients = runtime.block_on(join_all((0..CLIENTS).map(|_| reads::open(server, COPY))));
    let mut redis = server.connect();
    // With every command in the log, the syncs' quantiles are exact.
    let log_all = format!("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len {LOG_LENGTH}");
    for line in ["SET plain value", &log_all, "SLOWLOG RESET"] {
        assert_eq!(redis.call(line), "OK");
    }
    let (mut before, ()) =
        gets_during(server, || thread::sleep(Duration::from_micros(5 * scale.keys)));
    let (mut meanwhile, time) = gets_during(server, || runtime.block_on(copy_all(&clients)));
    let mut syncs = logged_syncs(&mut redis);

    let count = syncs.0.len();
    let bytes: u64 = clients.iter().map(|orders| orders.counts().copy_bytes).sum();
    let mean = syncs.0.iter().sum::<Duration>().as_secs_f64() * 1e3 / count as f64;
    let slow = syncs.0.iter().filter(|time| **time > SLOW).count();
    println!("| Seconds until all have a copy | {:.1} |", time.as_secs_f64());
    println!("| All copies, MB | {:.0} |", bytes as f64 / 1e6);
    println!(
        "| A sync on the server: mean / p99.9 / slowest, ms | {mean:.3} / {:.3} / {:.3} |",
        syncs.ms(0.999),
        syncs.ms(1.0)
    );
    println!("| Syncs over {SLOW:?} | {slow} of {count} |");
    for (when, gets) in [("before", &mut before), ("meanwhile", &mut meanwhile)] {
        println!(
            "| GET {when}: median / p99.9, ms | {:.3} / {:.3} |",
            gets.ms(0.5),
            gets.ms(0.999)
        );
    }
}

async fn copy_all(clients: &[Cache]) -> Duration {
    let begun = Instant::now();
    let copy = |orders: Cache| tokio::spawn(async move { reads::until_copied(&orders).await });
    try_join_all(clients.iter().cloned().map(copy)).await.expect("every client gets a copy");
    begun.elapsed()
}

/// The round trips of a plain GET, on a connection and a thread of its own.
fn gets_during<T>(server: &Server, action: impl FnOnce() -> T) -> (Times, T) {
    let (mut redis, (stop, stopped)) = (server.connect(), channel::<()>());
    let getter = thread::spawn(move || {
        let mut times = Times::default();
        loop {
            let sent = Instant::now();
            assert_eq!(redis.call("GET plain"), "value");
            times.0.push(sent.elapsed());
            if stopped.recv_timeout(BETWEEN_GETS) != Err(RecvTimeoutError::Timeout) {
                return times;
            }
        }
    });
    let result = action();
    drop(stop);
    (getter.join().expect("the server answers GET"), result)
}

fn logged_syncs(redis: &mut Connection) -> Times {
    let entries = redis.call(format!("SLOWLOG GET {LOG_LENGTH}")).items();
    let syncs = entries.iter().filter(|entry| entry.at(3).at(0) == "GUARD.BFSYNC");
    Times(syncs.map(|entry| Duration::from_micros(entry.at(2).int() as u64)).collect())
}
