//! Builds a cache's filter from a scan of its tables.
//!
//! The scan begins after the reserve. A row is then either in the scan, or is added to the new
//! generation when its change arrives.

use super::Worker;
use crate::filter_info::{DEFAULT_ERROR_RATE, FilterInfo, LEAST_DEFAULT_CAPACITY};
use crate::follow::context::Fed;
use crate::follow::decisions::repairs::Build;
use crate::follow::filters;
use crate::follow::plan::Keys;
use crate::nodes::{Keyed, Router, accepted, keyed, slot_of};
use crate::shards::{Batch, Batcher, Shards};
use crate::text::{grouped, milliseconds, printable};
use anyhow::{Context, Result, ensure};
use dblog::Database;
use redis::{Value, cmd};
use std::time::{Duration, Instant};

const REPORT_EVERY: Duration = Duration::from_secs(2);
/// So that chance alone does not take a small shard past 70%.
const LEAST_SHARD_CAPACITY: u64 = 1000;

/// In one step: a gate with no mark would give an ABSENT that no proof covers.
const COMMIT: &str = "#!lua flags=allow-oom
redis.call('GUARD.BFCOMMIT', KEYS[1], ARGV[1], 'TRUST', ARGV[3])
redis.call('GUARD.BFMARK', KEYS[1], ARGV[2], 'TRUST', ARGV[3])
return redis.call('GUARD.BFINFO', KEYS[1])";

pub fn run(worker: &Worker, reason: Build) -> Result<Option<Fed>> {
    let Worker { cache, context, .. } = worker;
    let (Some(keys), Some(filter)) = (&cache.keys, &cache.settings.filter) else { return Ok(None) };
    let (start, name) = (Instant::now(), printable(filter));
    let mut database = context.database()?;
    let old = filters::read(&mut context.redis()?, &cache.filters)?;
    let held =
        old.iter().map(|shard| Some(shard.as_ref().filter(|it| it.mark_time.is_some())?.items));
    let rows = match held.sum::<Option<u64>>() {
        // A crowded filter may be full of ids that have gone. Otherwise a count is not worth a scan.
        Some(held) if reason != Build::Crowded => held,
        _ => count(worker, &mut *database)?,
    };
    let cause = match reason {
        Build::Crowded => "since it is over 70% full",
        Build::Shrunk => "since rows have gone",
        Build::Untrusted => "since it may lack some",
    };
    eprintln!("{name}: building from about {} rows, {cause}", grouped(rows));
    // Only now, since the server may close a connection that idles through a long count.
    let mut redis = context.redis()?;
    let built = reserve(worker, &mut redis, old.iter().flatten().next(), rows).and_then(|()| {
        let times = redis.times()?;
        let ids = load(worker, (&mut redis, &mut *database), (keys, filter), rows)?;
        Ok((ids, commit(worker, &mut redis, &times)?))
    });
    if built.is_err() {
        filters::abort(&mut redis, &cache.filters, &context.session).ok();
    }
    let (ids, fed) = built.with_context(|| format!("cannot build {name}"))?;
    context.status.built();
    eprintln!("{name}: built with {} ids in {:.1} s", grouped(ids), start.elapsed().as_secs_f64());
    Ok(Some(fed))
}

fn count(worker: &Worker, database: &mut dyn Database) -> Result<u64> {
    let mut rows = 0;
    for table in &worker.cache.tables {
        database.scan_in_pages(table, &mut |_| {
            rows += 1;
            worker.ensure_wanted()
        })?;
    }
    Ok(rows)
}

/// `old` is a shard of the filter that it replaces, whose error rate and layout it keeps.
fn reserve(worker: &Worker, redis: &mut Router, old: Option<&FilterInfo>, rows: u64) -> Result<()> {
    worker.ensure_wanted()?;
    let (settings, filters) = (&worker.cache.settings, &worker.cache.filters);
    let capacity = settings.capacity.unwrap_or(LEAST_DEFAULT_CAPACITY).max(rows.saturating_mul(2));
    let capacity = capacity.div_ceil(filters.len().max(1) as u64).max(LEAST_SHARD_CAPACITY);
    let error_rate =
        settings.error_rate.or(old.map(|old| old.error_rate)).unwrap_or(DEFAULT_ERROR_RATE);
    let reserve = |filter: &String| {
        let mut reserve = keyed("GUARD.BFRESERVE", filter.as_bytes());
        reserve.1.arg((error_rate.to_string(), capacity, "TOKEN", &worker.context.session));
        reserve.1.arg(old.filter(|old| old.is_compact).map(|_| "COMPACT"));
        reserve
    };
    let tokens: Vec<Value> = redis.route_all(&Vec::from_iter(filters.iter().map(reserve)))?;
    ensure!(!tokens.contains(&Value::Nil), "another build of it is under way");
    Ok(())
}

fn load(
    worker: &Worker,
    (redis, database): (&mut Router, &mut dyn Database),
    (keys, filter): (&Keys, &str),
    rows: u64,
) -> Result<u64> {
    let cache = &worker.cache;
    let mut batcher =
        Batcher::new(Shards::new(filter, cache.settings.shards)?, &worker.context.session);
    let (mut ids, mut reported_at) = (0, Instant::now());
    let mut send = |batch: Batch| {
        worker.ensure_wanted()?;
        let command: Keyed = (slot_of(cache.filters[batch.shard].as_bytes()), batch.command);
        redis.route_all::<u64>(&[command])?;
        ids += batch.ids;
        if reported_at.elapsed() >= REPORT_EVERY {
            eprintln!("{}: {} of about {} ids", printable(filter), grouped(ids), grouped(rows));
            reported_at = Instant::now();
        }
        anyhow::Ok(())
    };
    for table in &cache.tables {
        database.scan_in_pages(table, &mut |row| {
            keys.id.ids_of(&row).filter_map(|id| batcher.push(&id)).try_for_each(&mut send)
        })?;
    }
    batcher.finish().try_for_each(send)?;
    Ok(ids)
}

/// `times` are from before the scan, so the filter has every row committed by then. A slot that has
/// moved since has voided its build, so they are from the right clocks.
fn commit(worker: &Worker, redis: &mut Router, times: &[u64]) -> Result<Fed> {
    worker.ensure_wanted()?;
    let commit = |filter: &String| {
        let node = redis.layout.owner(slot_of(filter.as_bytes()));
        let mut script = cmd("EVAL");
        script.arg((COMMIT, 1, filter, &worker.context.session, times[node]));
        script.arg(milliseconds(worker.context.config.trust));
        (node, script)
    };
    let scripts = Vec::from_iter(worker.cache.filters.iter().map(commit));
    let replies = redis.exchange(scripts.iter().map(|(node, script)| (*node, script)))?;
    replies.into_iter().map(|reply| Ok(FilterInfo::parse(accepted(reply)?)?.generation)).collect()
}
