//! Removes a cache's values at a steady pace, so that their reloads do not reach the database at once.

use super::Worker;
use super::keys::{self, Which};
use crate::follow::decisions::repairs::Refresh;
use crate::report::counted;
use crate::text::{grouped, milliseconds};
use anyhow::Result;
use std::thread;
use std::time::{Duration, Instant};

/// Keys a second, unless `clear_rate` is set.
const LEAST_RATE: u32 = 250;
/// The default TTL. A cache with that TTL reloads itself as fast in any case.
const LONGEST_SECONDS: u64 = 300;
const BATCHES_A_SECOND: u32 = 50;

pub fn run(worker: &Worker, what: Refresh) -> Result<()> {
    let (cache, mut redis) = (&*worker.cache, worker.context.redis()?);
    let kinds = match what {
        Refresh::Tagged => &[Which::Tagged][..],
        Refresh::Everything => &[Which::Tagged, Which::Rows],
    };
    let mut found = 0;
    for which in kinds {
        keys::for_each(&mut redis, cache, *which, &mut |_, keys| {
            found += keys.len() as u64;
            worker.ensure_wanted()
        })?;
    }
    if found == 0 {
        return Ok(());
    }
    let by_size = LEAST_RATE.max(found.div_ceil(LONGEST_SECONDS).try_into()?);
    let rate = worker.context.config.clear_rate.unwrap_or(by_size);
    eprintln!(
        "{}: removing {}, {} a second",
        cache.name(),
        counted(found, "cached key"),
        grouped(rate.into())
    );
    let soft = cache.settings.soft.map(|soft| ("SOFT", milliseconds(soft)));
    for which in kinds {
        keys::for_each(&mut redis, cache, *which, &mut |redis, keys| {
            for keys in keys.chunks(rate.div_ceil(BATCHES_A_SECOND) as usize) {
                let start = Instant::now();
                worker.ensure_wanted()?;
                let count = keys::invalidate(redis, keys, &soft)?;
                thread::sleep((Duration::from_secs(count) / rate).saturating_sub(start.elapsed()));
            }
            worker.ensure_wanted()
        })?;
    }
    Ok(())
}
