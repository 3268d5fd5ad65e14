//! What barriers cost on the database that `DATABASE_SERVER` names, as a Markdown table.
//!
//! The arguments pick some of `latency`, `workers`, `flood` and `consistent`. One with `=` in it is a
//! setting of the database.

mod shop;
mod workers;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use shop::{ROWS, Shop, Way};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};
use test_databases::{Follower, Programs};
use tokio::runtime::Runtime;
use tokio::time::sleep_until;

const LENGTH: Duration = Duration::from_secs(5);
const BOGUS: u64 = 1 << 40;
const TASKS: u64 = 200;
const HOT_ROWS: u64 = 10_000;

fn main() -> Result<()> {
    let args = Vec::from_iter(env::args().skip(1));
    let (settings, parts): (Vec<&str>, Vec<&str>) =
        args.iter().map(String::as_str).partition(|it| it.contains('='));
    let is_picked = |part| parts.is_empty() || parts.contains(&part);
    println!("\n{}\n\n| | |\n|---|---|", Programs::current().version);
    let runtime = Runtime::new()?;
    let shop = runtime.block_on(Shop::open(&settings))?;
    let mut follower = Some(Follower::start(&shop.database, &shop.redis));
    if is_picked("latency") {
        println!("| a barrier, at 1,000 changes a second | {} |", barriers(&shop)?);
        println!("| a bogus id from one thread | {} |", runtime.block_on(bogus_ids(&shop))?);
    }
    // With no cache, there is no follower either.
    let mut prepare = |way| match way {
        Way::NoCache => follower = None,
        _ => drop(follower.get_or_insert_with(|| Follower::start(&shop.database, &shop.redis))),
    };
    for way in [Way::Plain, Way::Consistent, Way::NoCache] {
        prepare(way);
        if is_picked("workers") && way != Way::Consistent {
            let (usual, kept) =
                (workers::rate(&shop, way, false)?, workers::rate(&shop, way, true)?);
            println!(
                "| four synchronous workers in a flood, {way} | {usual:.0} requests a second; {kept:.0} if they keep their connections |"
            );
        }
        if is_picked("flood") && way != Way::Consistent {
            println!(
                "| 10,000 bogus ids and 100 INSERTs a second, {way} | {} |",
                runtime.block_on(flood(&shop, way))?
            );
        }
        if is_picked("consistent") {
            println!(
                "| cached rows from {TASKS} tasks, {way} | {} |",
                runtime.block_on(crowd(&shop, way))?
            );
        }
    }
    Ok(())
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let [median, p99] = [50, 99].map(|at| times[times.len() * at / 100].as_secs_f64() * 1e3);
    format!("median {median:.2} ms, p99 {p99:.2} ms")
}

/// They come at random, about 200 a second, so that few of them wait for a round's turn.
fn barriers(shop: &Shop) -> Result<String> {
    let (is_over, start, mut redis) =
        (AtomicBool::new(false), Instant::now(), shop.redis.connect());
    let (times, changes) = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut sql = shop.database.connect();
            let change = |ms: &u64| {
                thread::sleep(Duration::from_millis(*ms).saturating_sub(start.elapsed()));
                sql.run(format!(
                    "UPDATE orders SET version = version + 1 WHERE id = {}",
                    ms % ROWS
                ));
            };
            (0..).take_while(|_| !is_over.load(Relaxed)).inspect(change).count()
        });
        let times = Vec::from_iter((0..1000).map(|_| {
            thread::sleep(Duration::from_micros(rand::random_range(0..8000)));
            let sent_at = Instant::now();
            (redis.call("GUARD.AWAIT order: 1s").at(0) == "OK").then(|| sent_at.elapsed())
        }));
        is_over.store(true, Relaxed);
        (times, writer.join().unwrap_or(0))
    });
    let rate = changes as f64 / start.elapsed().as_secs_f64();
    ensure!(
        rate > 950.0 && !times.contains(&None),
        "the machine is too busy: it wrote {rate:.0} changes a second"
    );
    Ok(percentiles(times.into_iter().flatten().collect()))
}

async fn bogus_ids(shop: &Shop) -> Result<String> {
    let mut times = Vec::new();
    for id in 0..1000 {
        let start = Instant::now();
        ensure!(
            !shop.reader.clone().finds(Way::Plain, 2 * BOGUS + id).await?,
            "a bogus id has a row"
        );
        times.push(start.elapsed());
    }
    Ok(percentiles(times))
}

/// Each new row is read straight after its commit.
async fn flood(shop: &Shop, way: Way) -> Result<String> {
    let (rounds, cpu, start) = (Follower::rounds(&shop.redis), shop.cpu_seconds(), Instant::now());
    let (first_new, mut tasks) = (ROWS * (2 + way as u64), Vec::new());
    for ms in 0..LENGTH.as_millis() as u64 {
        sleep_until((start + Duration::from_millis(ms)).into()).await;
        for id in ms * 10..ms * 10 + 10 {
            let read = shop.reader.clone().finds(way, 3 * BOGUS + id);
            tasks.push(tokio::spawn(async { read.await.map(|_| 0) }));
        }
        if ms % 10 == 0 {
            let (reader, id) = (shop.reader.clone(), first_new + ms);
            tasks.push(tokio::spawn(async move {
                reader.clone().query(format!("INSERT INTO orders VALUES ({id}, 0)")).await?;
                reader.finds(way, id).await.map(|is_found| u64::from(!is_found))
            }));
        }
    }
    let hidden = try_join_all(tasks).await?.into_iter().sum::<Result<u64>>()?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(format!(
        "{hidden} new rows hidden; {:.0} barrier queries a second; {:.2} s of the database's CPU in {seconds:.1} s",
        Follower::rounds(&shop.redis).saturating_sub(rounds) as f64 / seconds,
        shop.cpu_seconds() - cpu
    ))
}

async fn crowd(shop: &Shop, way: Way) -> Result<String> {
    try_join_all((0..HOT_ROWS).map(|id| shop.reader.clone().finds(way, id))).await?;
    let (cpu, start) = (shop.cpu_seconds(), Instant::now());
    let task = |_| {
        let reader = shop.reader.clone();
        tokio::spawn(async move {
            let mut reads = 0_u64;
            while start.elapsed() < LENGTH {
                ensure!(
                    reader.clone().finds(way, rand::random_range(0..HOT_ROWS)).await?,
                    "a row is not found"
                );
                reads += 1;
            }
            Ok(reads)
        })
    };
    let reads = try_join_all((0..TASKS).map(task)).await?.into_iter().sum::<Result<u64>>()? as f64;
    let micros = (shop.cpu_seconds() - cpu) * 1e6 / reads;
    Ok(format!(
        "{:.0} reads a second; {micros:.2} µs of the database's CPU for each",
        reads / start.elapsed().as_secs_f64()
    ))
}
