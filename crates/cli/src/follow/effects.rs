//! The commands that a batch of changes calls for. Sending them twice does no harm.

use super::config;
use super::plan::Cache;
use crate::nodes::{Keyed, Router, accepted, is_refusal, keyed};
use crate::text::milliseconds;
use anyhow::Result;
use dblog::{Row, Spelling};
use guard_engine::tags::LONGEST_TAG;
use redis::{Cmd, Value, cmd};
use std::collections::HashMap;
use std::time::Duration;

#[derive(Default)]
pub struct Effects<'a> {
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

/// A row that is gone is not served as stale, whatever `soft` says.
pub fn invalidation(key: &[u8], settings: &config::Cache, is_gone: bool) -> Keyed {
    let mut command = keyed("GUARD.INVALIDATE", key);
    add_options(&mut command.1, settings.soft.filter(|_| !is_gone), settings.settle);
    command
}

/// A key of another type holds nothing of the cache's, and must not hold up the log.
fn invalidate(redis: &mut Router, commands: &[Keyed]) -> Result<()> {
    let mut replies = redis.route(commands)?.into_iter().filter(|it| !is_refusal(it, "WRONGTYPE"));
    replies.try_for_each(|reply| accepted::<Value>(reply).map(drop))
}

impl<'a> Effects<'a> {
    pub fn add(&mut self, cache: &'a Cache, old: Option<&Row>, new: Option<&Row>) {
        let spell = |spelling: &Spelling| [old, new].map(|row| spelling.of(row?));
        let settings = &cache.settings;
        if let Some(keys) = &cache.keys {
            let [old, new] = spell(&keys.id);
            let is_same = old == new;
            for (id, is_gone) in [(old.filter(|_| !is_same), true), (new, false)] {
                let Some(id) = id else { continue };
                self.invalidations
                    .extend(keys.of(&id).map(|key| invalidation(&key, settings, is_gone)));
                if let Some(filter) = keys.filter_of(&id).filter(|_| !is_same && !is_gone) {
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
