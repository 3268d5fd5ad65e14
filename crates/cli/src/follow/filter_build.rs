//! Builds a cache's filter from a scan of its table.
//!
//! The scan begins after the reserve. A row is then either in the scan, or is added to the new
//! generation when its change arrives.

use super::plan::{Cache, Keys};
use super::worker::Worker;
use crate::filter_info::{DEFAULT_ERROR_RATE, FilterInfo, LEAST_DEFAULT_CAPACITY};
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

/// In one step: a gate with no mark would give an ABSENT that no client can confirm.
const COMMIT: &str = "#!lua flags=allow-oom
redis.call('GUARD.BFCOMMIT', KEYS[1], ARGV[1], 'TRUST', ARGV[3])
return redis.call('GUARD.BFMARK', KEYS[1], ARGV[2], 'TRUST', ARGV[3])";

pub struct FilterBuild<'a> {
    pub worker: &'a Worker,
    pub cache: &'a Cache,
    /// A shard of the filter that it replaces, whose error rate and layout it keeps.
    pub old: Option<FilterInfo>,
}

/// Frees the builds of the session with that token.
pub fn abort<'a>(
    redis: &mut Router,
    filters: impl Iterator<Item = &'a String>,
    token: &str,
) -> Result<()> {
    let abort = |filter: &String| {
        let mut abort = keyed("GUARD.BFABORT", filter.as_bytes());
        abort.1.arg(token);
        abort
    };
    redis.route_all::<Value>(&Vec::from_iter(filters.map(abort))).map(drop)
}

impl FilterBuild<'_> {
    pub fn run(&self, database: &mut dyn Database, cause: &str) -> Result<()> {
        let (Some(keys), Some(filter)) = (&self.cache.keys, &self.cache.settings.filter) else {
            return Ok(());
        };
        let (start, name) = (Instant::now(), printable(filter));
        let rows = database.count(&self.worker.plan.feed.tables[self.cache.table])?;
        eprintln!("{name}: building from {} rows, {cause}", grouped(rows));
        // Only now, since the server may close a connection that idles through a long count.
        let mut redis = Router::pinned(self.worker.layout.clone())?;
        let built = self.reserve(&mut redis, keys, rows).and_then(|()| {
            let times = redis.times()?;
            let ids = self.load(&mut redis, database, (keys, filter), rows)?;
            self.commit(&mut redis, keys, &times).map(|()| ids)
        });
        if built.is_err() {
            abort(&mut redis, keys.filters.iter(), &self.worker.session).ok();
        }
        let ids = built.with_context(|| format!("cannot build {name}"))?;
        self.worker.status.built();
        eprintln!(
            "{name}: built with {} ids in {:.1} s",
            grouped(ids),
            start.elapsed().as_secs_f64()
        );
        Ok(())
    }

    fn reserve(&self, redis: &mut Router, keys: &Keys, rows: u64) -> Result<()> {
        self.worker.ensure_wanted()?;
        let (settings, old) = (&self.cache.settings, self.old.as_ref());
        let capacity =
            settings.capacity.unwrap_or(LEAST_DEFAULT_CAPACITY).max(rows.saturating_mul(2));
        let capacity = capacity.div_ceil(keys.filters.len() as u64).max(LEAST_SHARD_CAPACITY);
        let error_rate =
            settings.error_rate.or(old.map(|old| old.error_rate)).unwrap_or(DEFAULT_ERROR_RATE);
        let reserve = |filter: &String| {
            let mut reserve = keyed("GUARD.BFRESERVE", filter.as_bytes());
            reserve
                .1
                .arg(error_rate.to_string())
                .arg(capacity)
                .arg(("TOKEN", &self.worker.session));
            reserve.1.arg(old.filter(|old| old.is_compact).map(|_| "COMPACT"));
            reserve
        };
        let tokens: Vec<Value> =
            redis.route_all(&Vec::from_iter(keys.filters.iter().map(reserve)))?;
        ensure!(!tokens.contains(&Value::Nil), "another build of it is under way");
        Ok(())
    }

    fn load(
        &self,
        redis: &mut Router,
        database: &mut dyn Database,
        (keys, filter): (&Keys, &str),
        rows: u64,
    ) -> Result<u64> {
        let shards = Shards::new(filter, self.cache.settings.shards)?;
        let mut batcher = Batcher::new(shards, &self.worker.session);
        let (mut ids, mut reported_at) = (0, Instant::now());
        let mut send = |batch: Batch| {
            self.worker.ensure_wanted()?;
            let command: Keyed = (slot_of(keys.filters[batch.shard].as_bytes()), batch.command);
            redis.route_all::<u64>(&[command])?;
            ids += batch.ids;
            if reported_at.elapsed() >= REPORT_EVERY {
                eprintln!("{}: {} of {} ids", printable(filter), grouped(ids), grouped(rows));
                reported_at = Instant::now();
            }
            anyhow::Ok(())
        };
        database.scan(&self.worker.plan.feed.tables[self.cache.table], &mut |row| {
            keys.id.of(&row).and_then(|id| batcher.push(&id)).map_or(Ok(()), &mut send)
        })?;
        batcher.finish().try_for_each(send)?;
        Ok(ids)
    }

    /// `times` are from before the scan, so the filter has every row committed by then. A slot that
    /// has moved since has voided its build, so they are from the right clocks.
    fn commit(&self, redis: &mut Router, keys: &Keys, times: &[u64]) -> Result<()> {
        self.worker.ensure_wanted()?;
        let commit = |filter: &String| {
            let node = redis.layout.owner(slot_of(filter.as_bytes()));
            let mut script = cmd("EVAL");
            script.arg((COMMIT, 1, filter, &self.worker.session, times[node]));
            script.arg(milliseconds(self.worker.config.trust));
            (node, script)
        };
        let scripts = Vec::from_iter(keys.filters.iter().map(commit));
        let replies = redis.exchange(scripts.iter().map(|(node, script)| (*node, script)))?;
        replies.into_iter().try_for_each(|reply| accepted::<Value>(reply).map(drop))
    }
}
