//! The Rust reader of the test that five languages share. tests/languages/README.md describes its
//! input and output.

use redis_guard_client::{BoxError, Cache, Error, Guard, Lock, Outcome};
use std::fmt::Display;
use std::time::Duration;
use std::{env, io};
use tokio::task::spawn_blocking;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [topology, address, relaxed @ ..] = &arguments[..] else {
        return Err("usage: reader single|sentinel|cluster HOST:PORT [relaxed]".into());
    };
    let url = format!("redis://{address}");
    let mut builder = match topology.as_str() {
        "cluster" => Guard::cluster([url]),
        "sentinel" => Guard::sentinel([url], "redis://guard"),
        _ => Guard::builder(&url),
    };
    if !relaxed.is_empty() {
        builder = builder.replica_wait(Duration::ZERO);
    }
    let guard = builder.timeout(MINUTE).connect().await?;
    let orders =
        guard.cache("order:").filter("orders").shards(64).max_wait(MINUTE).lease(MINUTE).build()?;
    let mut lock = None;
    while let Some(line) = next_line().await? {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [verb, "int", id] => answer(&orders, verb, id.parse::<i64>()?).await?,
            [verb, "text", id] => answer(&orders, verb, id).await?,
            ["clear"] => orders.clear().await.map(|()| println!("OK"))?,
            _ => println!("{}", use_lock(&guard, &mut lock, &line).await?),
        }
    }
    Ok(())
}

async fn use_lock(guard: &Guard, lock: &mut Option<Lock>, line: &str) -> Result<String, BoxError> {
    let time = |word: &str| word.parse().map(Duration::from_millis);
    let outcome = match line.split(' ').collect::<Vec<_>>()[..] {
        ["lock", key, length, wait] => match guard.lock(key, time(length)?, time(wait)?).await {
            Ok(Some(held)) => return Ok(format!("HELD {}", lock.insert(held).fence())),
            Ok(None) => return Ok("TAKEN".to_owned()),
            Err(error) => Err(error),
        },
        ["verify"] => lock.as_ref().ok_or("there is no lock")?.verify().await,
        ["unlock"] => lock.take().ok_or("there is no lock")?.release().await,
        _ => return Err(format!("cannot read the line {line:?}").into()),
    };
    let word = match outcome {
        Ok(()) => "OK",
        Err(Error::LockLost(_)) => "LOST",
        Err(_) => "UNAVAILABLE",
    };
    Ok(word.to_owned())
}

async fn answer(orders: &Cache, verb: &str, id: impl Display) -> Result<(), BoxError> {
    if verb == "created" {
        orders.created(id).await?;
        println!("OK");
        return Ok(());
    }
    let load = async || {
        println!("LOADING");
        next_line().await
    };
    match orders.get(id, load).await? {
        Outcome::Hit(row) => println!("HIT {}", String::from_utf8_lossy(&row)),
        Outcome::Loaded(row) => println!("LOADED {}", String::from_utf8_lossy(&row)),
        other => println!("{} null", format!("{other:?}").to_uppercase()),
    }
    Ok(())
}

async fn next_line() -> Result<Option<String>, BoxError> {
    Ok(spawn_blocking(|| io::stdin().lines().next().transpose()).await??)
}
