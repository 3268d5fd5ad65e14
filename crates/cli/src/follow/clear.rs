//! Removes what a cache holds, for a repair. The server spares locks and keys of other types.

use super::effects;
use super::plan::Cache;
use super::worker::Worker;
use crate::keyspace::{self, ENTRY_TYPE, is_position};
use crate::nodes::Router;
use crate::text::grouped;
use anyhow::{Result, ensure};
use regex::bytes::Regex;
use std::thread;
use std::time::{Duration, Instant};

enum Wanted<'a> {
    /// Keys that go on as a row's would, after the prefix.
    Rows(&'a Regex),
    /// A value with tags is never a plain string.
    Tagged,
}

pub fn run(worker: &Worker, cache: &Cache, redis: &mut Router) -> Result<()> {
    let rest = cache.keys.as_ref().map(|keys| keys.rest_pattern()).transpose()?;
    let own = cache.keys.iter().flat_map(|keys| &keys.prefixes);
    let own = own.filter_map(|prefix| Some((prefix, Wanted::Rows(rest.as_ref()?))));
    let tagged = cache.settings.tagged_prefixes.iter().map(|prefix| (prefix, Wanted::Tagged));
    let invalidation = |key: &Vec<u8>| {
        let mut command = effects::invalidation(key, &cache.settings, false);
        command.1.arg("CACHED");
        command
    };
    let (start, mut count) = (Instant::now(), 0);
    let before = redis.read_layout()?;
    for (prefix, wanted) in own.chain(tagged) {
        for_each_page(redis, prefix, &wanted, |redis, keys| {
            worker.ensure_wanted()?;
            let commands = Vec::from_iter(keys.iter().map(invalidation));
            count += redis.route_all::<u64>(&commands)?.iter().sum::<u64>();
            // Paced, so that the reloads do not reach the database all at once.
            let due = Duration::from_secs(count) / worker.config.clear_rate;
            thread::sleep(due.saturating_sub(start.elapsed()));
            Ok(())
        })?;
    }
    ensure!(redis.read_layout()?.has_same_slots(&before), "a slot moved, perhaps past the scan");
    eprintln!("{}: removed {} cached keys", cache.name(), grouped(count));
    Ok(())
}

/// Some pages are empty.
fn for_each_page(
    redis: &mut Router,
    prefix: &str,
    wanted: &Wanted,
    mut each: impl FnMut(&mut Router, &[Vec<u8>]) -> Result<()>,
) -> Result<()> {
    for node in redis.all() {
        let mut cursor = 0_u64;
        loop {
            let mut scan = keyspace::scan(prefix.as_bytes(), cursor);
            scan.arg(matches!(wanted, Wanted::Tagged).then_some(("TYPE", ENTRY_TYPE)));
            let mut keys: Vec<Vec<u8>>;
            (cursor, keys) = redis.call(node, &scan)?;
            if let Wanted::Rows(rest) = wanted {
                let is_row =
                    |key: &[u8]| key.get(prefix.len()..).is_some_and(|it| rest.is_match(it));
                keys.retain(|key| is_row(key) && !is_position(key));
            }
            each(redis, &keys)?;
            if cursor == 0 {
                break;
            }
        }
    }
    Ok(())
}
