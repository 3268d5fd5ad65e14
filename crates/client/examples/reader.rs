//! The Rust reader of the test that five languages share. tests/languages/README.md describes its
//! input and output.

use redis_guard_client::{BoxError, Cache, Guard, Outcome};
use std::fmt::Display;
use std::time::Duration;
use std::{env, io};
use tokio::task::spawn_blocking;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [topology, address] = &arguments[..] else {
        return Err("usage: reader single|cluster HOST:PORT".into());
    };
    let url = format!("redis://{address}");
    let builder = if topology == "cluster" { Guard::cluster([url]) } else { Guard::builder(&url) };
    let guard = builder.timeout(MINUTE).connect().await?;
    let orders =
        guard.cache("order:").filter("orders").shards(64).max_wait(MINUTE).lease(MINUTE).build()?;
    while let Some(line) = next_line().await? {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [verb, "int", id] => answer(&orders, verb, id.parse::<i64>()?).await?,
            [verb, "text", id] => answer(&orders, verb, id).await?,
            _ => return Err(format!("cannot read the line {line:?}").into()),
        }
    }
    Ok(())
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
