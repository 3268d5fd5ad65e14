//! `--remove`.

use super::config::Config;
use super::{access, feed, filters, leader, ledger};
use crate::nodes::{Layout, Router};
use crate::target::Target;
use crate::text::printable;
use anyhow::{Context, Result, ensure};
use std::thread;
use std::time::Duration;

/// The filters go too: their marks would keep them from gating under any other care.
pub fn run(config: &Config, target: &Target) -> Result<()> {
    let (name, mut database) = (&config.name, config.database.connect(target.timeout())?);
    // A follower that has just exited may hold the lock a moment longer.
    let mut tries = 0..8;
    while !database.try_lead(name)? {
        tries
            .next()
            .with_context(|| format!("a follower named {name} is running: stop it first"))?;
        thread::sleep(Duration::from_millis(250));
    }
    let feeds = database.feeds()?;
    let was_set_up = feeds.contains(name);
    if was_set_up {
        database.remove(name)?;
        println!("The database has nothing left of the follower {name}.");
    }
    let mut redis = Router::pinned(Layout::read(target)?)?;
    ensure!(
        was_set_up || feeds.is_empty() || ledger::first_record(&mut redis, name)?.is_some(),
        "there is no follower named {name}, so nothing was removed. The database has {}: give one as --name",
        printable(feeds.join(", "))
    );
    let identity = database.identity()?;
    leader::ensure_no_rival(config, &mut redis, &identity).context("Redis was left as it is")?;
    let mut keys = Vec::new();
    for cache in &config.caches {
        let (Some(filter), shards) = (&cache.filter, cache.filters()?) else { continue };
        if let Some(owner) = access::other_owner(&mut redis, filter, name, false)? {
            println!(
                "{} is the filter of the follower {}, and stays.",
                printable(filter),
                printable(owner)
            );
            continue;
        }
        keys.push(access::owner_key(filter));
        for (shard, info) in shards.iter().zip(filters::read(&mut redis, &shards)?) {
            // A follower marks a filter as it commits it, so any other key is not its own.
            match info.map(|info| info.mark_time) {
                Some(Some(_)) => keys.push(shard.clone()),
                Some(None) => println!("{} is no follower's filter, and stays.", printable(shard)),
                None => {}
            }
        }
    }
    ledger::unlink(&mut redis, keys)?;
    ledger::forget(&mut redis, name)?;
    feed::remove(&mut redis, config)?;
    println!("Its position and its filters are gone from Redis.");
    Ok(())
}
