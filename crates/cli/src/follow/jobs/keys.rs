//! Finds a cache's keys in Redis, and those of them that have no row.

use crate::follow::plan::Cache;
use crate::keyspace::{self, ENTRY_TYPE, is_position};
use crate::nodes::{Placement, Router, keyed};
use anyhow::{Result, ensure};
use dblog::Database;
use redis::ToRedisArgs;
use xxhash_rust::xxh3::xxh3_64;

/// Keys are compared with rows by their hashes, so many at a time.
const MOST_HASHES: usize = 3_000_000;

pub type Page<'a> = &'a mut dyn FnMut(&mut Router, &[Vec<u8>]) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    /// Those that go on as a row's would, after the prefix.
    Rows,
    /// The same, if they are plain strings.
    PlainRows,
    /// Those under the tagged prefixes. A value with tags is never a plain string.
    Tagged,
}

/// Some pages are empty.
pub fn for_each(redis: &mut Router, cache: &Cache, which: Which, each: Page) -> Result<()> {
    let (prefixes, rest, kind) = match (which, &cache.keys) {
        (Which::Tagged, _) => (&cache.settings.tagged_prefixes, None, Some(ENTRY_TYPE)),
        (_, None) => return Ok(()),
        (_, Some(keys)) => {
            let Some(rest) = keys.rest_pattern()? else { return Ok(()) };
            (&keys.prefixes, Some(rest), (which == Which::PlainRows).then_some("string"))
        }
    };
    let is_spared = |key: &[u8]| {
        is_position(key) || cache.settings.spare.iter().any(|it| key.starts_with(it.as_bytes()))
    };
    let before = Placement::read(redis)?;
    for (prefix, node) in
        prefixes.iter().flat_map(|it| before.primaries.iter().map(move |node| (it, *node)))
    {
        let mut cursor = 0_u64;
        loop {
            let mut scan = keyspace::scan(prefix.as_bytes(), cursor);
            let mut keys: Vec<Vec<u8>>;
            (cursor, keys) = redis.call(node, scan.arg(kind.map(|kind| ("TYPE", kind))))?;
            let fits = |key: &[u8]| {
                rest.as_ref()
                    .is_none_or(|rest| key.get(prefix.len()..).is_some_and(|it| rest.is_match(it)))
            };
            keys.retain(|key| fits(key) && !is_spared(key));
            each(redis, &keys)?;
            if cursor == 0 {
                break;
            }
        }
    }
    ensure!(before.still_holds(redis)?, "keys moved, perhaps past the scan");
    Ok(())
}

/// The server spares locks, and keys of other types. Returns how many held something.
pub fn invalidate(redis: &mut Router, keys: &[Vec<u8>], options: impl ToRedisArgs) -> Result<u64> {
    let command = |key: &Vec<u8>| {
        let mut command = keyed("GUARD.INVALIDATE", key);
        command.1.arg("CACHED").arg(&options);
        command
    };
    Ok(redis.route_all::<u64>(&Vec::from_iter(keys.iter().map(command)))?.iter().sum())
}

/// `go_on` can end it early.
pub fn for_each_without_row(
    (redis, database): (&mut Router, &mut dyn Database),
    (cache, which): (&Cache, Which),
    go_on: &dyn Fn() -> Result<()>,
    each: Page,
) -> Result<()> {
    let Some(spelling) = &cache.keys else { return Ok(()) };
    let mut lowest = Some(0);
    while let Some(low) = lowest {
        let (mut hashes, mut high) = (Vec::new(), u64::MAX);
        for_each(redis, cache, which, &mut |_, keys| {
            hashes
                .extend(keys.iter().map(|key| xxh3_64(key)).filter(|it| (low..=high).contains(it)));
            if hashes.len() > MOST_HASHES {
                // The greater ones are left for another round.
                high = *hashes.select_nth_unstable(MOST_HASHES * 3 / 4).1;
                hashes.retain(|hash| *hash <= high);
            }
            go_on()
        })?;
        lowest = high.checked_add(1);
        hashes.sort_unstable();
        hashes.dedup();
        let mut has_row = vec![false; hashes.len()];
        for table in cache.tables.iter().filter(|_| !hashes.is_empty()) {
            database.scan_in_pages(table, &mut |row| {
                for key in
                    Vec::from_iter(spelling.id.ids_of(&row)).iter().flat_map(|id| spelling.of(id))
                {
                    hashes
                        .binary_search(&xxh3_64(&key))
                        .into_iter()
                        .for_each(|at| has_row[at] = true);
                }
                go_on()
            })?;
        }
        // The server may have closed a connection that idled through the scans.
        *redis = Router::pinned(redis.layout.clone())?;
        if has_row.contains(&false) {
            let has_none =
                |key: &&Vec<u8>| hashes.binary_search(&xxh3_64(key)).is_ok_and(|at| !has_row[at]);
            for_each(redis, cache, which, &mut |redis, keys| {
                go_on()?;
                each(redis, &Vec::from_iter(keys.iter().filter(has_none).cloned()))
            })?;
        }
    }
    Ok(())
}
