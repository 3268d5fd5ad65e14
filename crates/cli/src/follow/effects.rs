//! The commands that a batch of changes calls for. Sending them twice does no harm.

use super::decisions::settling::Settling;
use super::plan::Cache;
use crate::nodes::{Keyed, Router, accepted, is_refusal, keyed};
use crate::text::milliseconds;
use anyhow::Result;
use dblog::{Row, Spelling};
use guard_engine::tags::LONGEST_TAG;
use redis::{Cmd, Value, cmd};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::time::{Duration, Instant};

pub struct Effects<'a> {
    now: Instant,
    /// By filter.
    adds: HashMap<&'a str, Keyed>,
    invalidations: Vec<Keyed>,
    /// By a tag and its cache's SOFT and SETTLE, since many rows share one.
    tags: HashMap<(Vec<u8>, [Option<Duration>; 2]), Cmd>,
}

fn add_options(command: &mut Cmd, soft: Option<Duration>, settle: Option<Duration>) {
    command.arg(soft.map(|soft| ("SOFT", milliseconds(soft))));
    command.arg(settle.map(|settle| ("SETTLE", milliseconds(settle))));
}

/// A key of another type holds nothing of the cache's, and must not hold up the log.
fn invalidate(redis: &mut Router, commands: &[Keyed]) -> Result<()> {
    let mut replies = redis.route(commands)?.into_iter().filter(|it| !is_refusal(it, "WRONGTYPE"));
    replies.try_for_each(|reply| accepted::<Value>(reply).map(drop))
}

impl<'a> Effects<'a> {
    pub fn new(now: Instant) -> Self {
        Self { now, adds: HashMap::new(), invalidations: Vec::new(), tags: HashMap::new() }
    }

    /// A row that is gone is not served as stale, whatever `soft` says.
    pub fn invalidate(
        &mut self,
        cache: &Cache,
        key: &[u8],
        is_gone: bool,
        settle: Option<Duration>,
    ) {
        let mut command = keyed("GUARD.INVALIDATE", key);
        add_options(&mut command.1, cache.settings.soft.filter(|_| !is_gone), settle);
        self.invalidations.push(command);
    }

    /// `rows` are as it was, and as it is.
    pub fn add(&mut self, cache: &'a Cache, settling: &mut Settling, rows: [Option<&Row>; 2]) {
        let spell = |spelling: &Spelling| rows.map(|row| spelling.of(row?));
        let settings = &cache.settings;
        if cache.is_denied {
            return;
        }
        if let Some(keys) = &cache.keys {
            let [old, new] = rows.map(|row| {
                SmallVec::<[_; 2]>::from_iter(row.into_iter().flat_map(|row| keys.id.ids_of(row)))
            });
            let gone = old.iter().filter(|id| !new.contains(id)).map(|id| (id, true));
            for (id, is_gone) in gone.chain(new.iter().map(|id| (id, false))) {
                for key in keys.of(id) {
                    let settle =
                        settings.settle.filter(|it| settling.admit(&key, is_gone, *it, self.now));
                    self.invalidate(cache, &key, is_gone, settle);
                }
                let is_added = !is_gone && (!old.contains(id) || cache.has_moving_rows);
                if let Some(filter) = cache.filter_of(id).filter(|_| is_added) {
                    let add = || keyed("GUARD.BFADD", filter.as_bytes());
                    self.adds.entry(filter).or_insert_with(add).1.arg(id);
                }
            }
        }
        let tags = cache.tags.iter().flat_map(spell).flatten();
        for tag in tags.filter(|tag| tag.len() <= LONGEST_TAG) {
            self.tags.entry((tag, [settings.soft, settings.settle])).or_insert_with_key(
                |(tag, _)| {
                    let mut command = cmd("GUARD.INVALIDATETAG");
                    add_options(command.arg(tag), settings.soft, settings.settle);
                    command
                },
            );
        }
    }

    pub fn has_tags(&self) -> bool {
        !self.tags.is_empty()
    }

    pub fn send(self, redis: &mut Router) -> Result<()> {
        let (filters, adds): (Vec<_>, Vec<_>) = self.adds.into_iter().unzip();
        for (filter, reply) in filters.iter().zip(redis.route(&adds)?) {
            // There may be no room to make a missing filter, but that turns nothing away.
            if let Err(error) = accepted::<Value>(reply)
                && redis.route_all::<String>(&[keyed("TYPE", filter.as_bytes())])? != ["none"]
            {
                return Err(error);
            }
        }
        invalidate(redis, &self.invalidations)?;
        let nodes = redis.all();
        let everywhere = nodes.flat_map(|node| self.tags.values().map(move |tag| (node, tag)));
        let replies = redis.exchange(everywhere)?;
        replies.into_iter().try_for_each(|reply| accepted::<Value>(reply).map(drop))
    }
}
