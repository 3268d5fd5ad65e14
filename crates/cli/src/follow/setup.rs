//! `--check`, `--setup` and `--remove`.

use super::config::Config;
use super::ledger;
use super::plan::{self, Plan};
use crate::filter_info::FilterInfo;
use crate::keyspace::FILTER_TYPE;
use crate::nodes::{Layout, Router, accepted, is_refusal, keyed};
use crate::target::Target;
use crate::text::printable;
use anyhow::{Context, Result, bail, ensure};
use dblog::{Database, Lack, Remedy};
use redis::{Value, cmd};
use std::thread;
use std::time::Duration;

/// An error if there is any.
pub fn refuse(lacks: &[Lack]) -> Result<()> {
    let is_ours = |lack: &&Lack| matches!(lack.remedy, Remedy::Setup(_));
    match (lacks.iter().find(|lack| !is_ours(lack)), lacks.first()) {
        (Some(lack), _) => {
            bail!("{}. Run the same command with --check for all that is lacking", lack.problem)
        }
        (_, Some(lack)) => {
            bail!("{}. Run the same command with --setup, or --check for the SQL", lack.problem)
        }
        _ => Ok(()),
    }
}

fn survey(config: &Config, target: &Target) -> Result<(Box<dyn Database>, Vec<Lack>)> {
    let mut database = config.database.connect(target.timeout())?;
    let plan = Plan::bind(config, &mut *database)?;
    let lacks = database.lacks(&plan.feed)?;
    Ok((database, lacks))
}

pub fn ensure_ready(config: &Config, target: &Target) -> Result<()> {
    refuse(&survey(config, target)?.1)?;
    check_redis(config, target)
}

fn check_redis(config: &Config, target: &Target) -> Result<()> {
    let mut redis = Router::pinned(Layout::read(target)?)?;
    redis.times()?;
    ledger::stored_keys(&mut redis, &config.name)?;
    for node in redis.all() {
        let address = redis.address(node);
        let script = "#!lua flags=allow-oom\nreturn 1";
        let ran = redis.call::<Value>(node, cmd("EVAL").arg((script, 0)));
        ran.with_context(|| {
            format!("{address} must be a primary that runs the follower's scripts")
        })?;
    }
    for filter in all_filters(config)? {
        let kind = redis.route_all::<String>(&[keyed("TYPE", filter.as_bytes())])?.concat();
        ensure!(
            ["none", FILTER_TYPE].contains(&&*kind),
            "{} holds a {kind}, not a filter",
            printable(filter)
        );
    }
    Ok(())
}

fn all_filters(config: &Config) -> Result<Vec<String>> {
    Ok(config.caches.iter().map(plan::filters).collect::<Result<Vec<_>>>()?.concat())
}

/// As a script: each problem is a comment above its SQL.
fn print(lack: &Lack) {
    println!("-- {}", lack.problem.replace(char::is_control, " "));
    match &lack.remedy {
        Remedy::Setup(statements) => statements.iter().for_each(|sql| println!("{sql};")),
        Remedy::Administer(sql) => println!("{sql};"),
        Remedy::Other => {}
    }
}

pub fn check(config: &Config, target: &Target) -> Result<()> {
    let (_, lacks) = survey(config, target)?;
    lacks.iter().for_each(print);
    ensure!(lacks.is_empty(), "the database is not ready: see above");
    check_redis(config, target)?;
    println!("-- The database and Redis are ready.");
    Ok(())
}

/// It makes nothing while anything else is lacking: a slot that nobody reads fills the disk.
pub fn create(config: &Config, target: &Target) -> Result<()> {
    let (mut database, lacks) = survey(config, target)?;
    let (ours, others): (Vec<_>, Vec<_>) =
        lacks.into_iter().partition(|lack| matches!(lack.remedy, Remedy::Setup(_)));
    others.iter().for_each(print);
    ensure!(
        others.is_empty(),
        "nothing was created: what is above is for an administrator to do first"
    );
    for lack in &ours {
        print(lack);
        if let Remedy::Setup(statements) = &lack.remedy {
            let done = statements.iter().try_for_each(|sql| database.execute(sql));
            done.context("the last statement above failed; it is safe to run --setup again")?;
        }
    }
    println!("-- The database is ready.");
    Ok(())
}

/// The filters go too: their marks would keep them from gating under any other care.
pub fn remove(config: &Config, target: &Target) -> Result<()> {
    let mut database = config.database.connect(target.timeout())?;
    // A follower that has just exited may hold the lock a moment longer.
    let mut tries = 0..8;
    while !database.try_lead(&config.name)? {
        tries.next().with_context(|| {
            format!("a follower named {} is running: stop it first", config.name)
        })?;
        thread::sleep(Duration::from_millis(250));
    }
    database.remove(&config.name)?;
    println!("The database has nothing left of the follower {}.", config.name);
    let mut redis = Router::pinned(Layout::read(target)?)?;
    let mut keys = ledger::stored_keys(&mut redis, &config.name)?;
    for filter in all_filters(config)? {
        let reply = redis.route(&[keyed("GUARD.BFINFO", filter.as_bytes())])?.remove(0);
        if is_refusal(&reply, "ERR") {
            continue;
        }
        // A follower marks a filter as it commits it, so any other key is not its own.
        if !is_refusal(&reply, "WRONGTYPE")
            && FilterInfo::parse(accepted(reply)?)?.mark_age_ms.is_some()
        {
            keys.push(filter);
        } else {
            println!("{} is no follower's filter, and stays.", printable(filter));
        }
    }
    redis.route_all::<u64>(&Vec::from_iter(
        keys.iter().map(|key| keyed("UNLINK", key.as_bytes())),
    ))?;
    println!("Its position and its filters are gone from Redis.");
    Ok(())
}
