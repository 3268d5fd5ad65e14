//! Which of the followers that share a name is at work, and whether they should share it at all.

use super::config::Config;
use super::decisions::resumption;
use super::follower::Follower;
use super::ledger;
use crate::nodes::{Directory, Router};
use anyhow::{Result, bail};
use dblog::{Database, Identity, LEAD_SECONDS};
use std::thread;
use std::time::{Duration, Instant};

const TRY_EVERY: Duration = Duration::from_millis(250);
/// The lock of this process's last session takes a moment to end.
const TRIES_A_CHECK: u32 = 4;
/// A leader that is silent for so long in Redis, and still has the lock, works for another Redis.
const LONGEST_SILENCE: Duration = Duration::from_secs(LEAD_SECONDS as u64 + 5);

/// Stands by until the lock is free. False if it is told to stop first.
pub fn lead(
    follower: &Follower,
    database: &mut dyn Database,
    directory: &mut Directory,
) -> Result<bool> {
    let (config, mut redis) = (&follower.config, None);
    let (mut last, mut changed_at, mut was_covered) = (None, Instant::now(), None);
    for tries in 1.. {
        if follower.is_stopping() {
            break;
        }
        if database.try_lead(&config.name)? {
            follower.status.set_standing_by(None);
            return Ok(true);
        }
        if tries % TRIES_A_CHECK == 0 {
            let redis = match &mut redis {
                Some(redis) => redis,
                None => redis.insert(Router::pinned(directory.layout()?)?),
            };
            let record = ledger::first_record(redis, &config.name)?;
            let state = record.as_ref().map(|it| (it.position.offset, it.current_at));
            if state != last {
                (last, changed_at) = (state, Instant::now());
            }
            let has_ours = record.is_some_and(|it| {
                it.caches.is_empty()
                    || config.caches.iter().all(|ours| it.cache(&ours.record().settings).is_some())
            });
            let is_covered = has_ours && changed_at.elapsed() < LONGEST_SILENCE;
            let trouble = (!is_covered).then(|| {
                format!(
                    "another follower named {} has the database's lock, and does not keep this \
                     one's caches in this Redis. Unless it is about to stop, give this one a name of its own",
                    config.name
                )
            });
            match &trouble {
                _ if was_covered.replace(is_covered) == Some(is_covered) => {}
                Some(trouble) => eprintln!("warning: {trouble}"),
                None => eprintln!("standing by: another follower named {} is at work", config.name),
            }
            follower.status.set_standing_by(Some(trouble));
        }
        follower.pause(TRY_EVERY);
    }
    Ok(false)
}

/// An error if the position of this name in Redis is another follower's.
pub fn ensure_no_rival(config: &Config, redis: &mut Router, identity: &Identity) -> Result<()> {
    let Some(stored) = ledger::first_record(redis, &config.name)? else { return Ok(()) };
    let caches = Vec::from_iter(config.caches.iter().map(|cache| cache.name()));
    let rival = resumption::rival(&stored, (identity, &caches), || {
        thread::sleep(Duration::from_secs(1) + config.heartbeat);
        let now = ledger::first_record(redis, &config.name)?;
        anyhow::Ok(now.is_some_and(|now| now.position != stored.position))
    });
    match rival? {
        Some(rival) => bail!("another follower named {} {rival}", config.name),
        None => Ok(()),
    }
}
