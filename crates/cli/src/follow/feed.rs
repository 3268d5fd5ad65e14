//! The follower as each node knows it: what it declares, and its reports within one session.

use super::config::{self, Config};
use super::plan::{Cache, Plan};
use crate::nodes::{Router, accepted};
use crate::text::milliseconds;
use anyhow::{Result, ensure};
use guard_engine::feeds::{Declaration, FedCache, Standing};
use redis::{Cmd, Value, cmd};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Only so that an evicted key is there for a restart. A running node does not forget.
const STORE_EVERY: Duration = Duration::from_secs(10);
/// The module takes no longer pattern.
const LONGEST_PATTERN: usize = 512;

pub const ENDED: &str = "the position in Redis has changed: it was flushed or restored, Redis has \
    failed over, or another follower has taken over";

pub struct Feed {
    pub name: String,
    pub session: u64,
    declaration: String,
    stored_at: Option<Instant>,
    /// By primary: the time of its last mark.
    times: Vec<u64>,
}

fn by_settings(cache: &config::Cache) -> FedCache {
    FedCache {
        prefixes: cache.prefixes(),
        tagged_prefixes: cache.tagged_prefixes.clone(),
        spare: cache.spare.clone(),
        shards: cache.shards,
        ..FedCache::default()
    }
}

fn describe(cache: &Cache) -> FedCache {
    let ids =
        cache.keys.as_ref().filter(|it| !it.id.has_free_text()).and_then(|it| it.rest_source());
    FedCache {
        ids: ids.filter(|it| it.is_ascii() && it.len() <= LONGEST_PATTERN).map(Into::into),
        filter: cache.settings.filter.clone().filter(|_| !cache.filters.is_empty()),
        ..by_settings(&cache.settings)
    }
}

fn declaration(plan: &Plan) -> Result<String> {
    let caches = plan.caches.iter().map(|cache| describe(cache)).collect();
    Ok(serde_json::to_string(&Declaration { name: plan.feed.name.clone(), caches })?)
}

/// A node that has forgotten the feed learns it first, so that it can tell the clients that remember.
pub fn remove(redis: &mut Router, config: &Config) -> Result<()> {
    let (name, caches) = (config.name.clone(), config.caches.iter().map(by_settings).collect());
    to_all(
        redis,
        cmd("GUARD.FEEDOPEN").arg(serde_json::to_string(&Declaration { name, caches })?),
    )?;
    to_all(redis, cmd("GUARD.FEEDDEL").arg(&config.name))
}

fn to_all(redis: &mut Router, command: &Cmd) -> Result<()> {
    let replies = redis.exchange(redis.all().map(|node| (node, command)))?;
    replies.into_iter().try_for_each(|reply| accepted::<Value>(reply).map(drop))
}

/// For the reply to a report.
pub fn ensure_taken(reply: Value) -> Result<()> {
    ensure!(accepted::<bool>(reply)?, ENDED);
    Ok(())
}

impl Feed {
    /// Before the position is read, so that whatever rewinds that from now on ends this session too.
    pub fn open(redis: &mut Router, plan: &Plan) -> Result<Self> {
        let (declaration, session) = (declaration(plan)?, rand::random());
        to_all(redis, cmd("GUARD.FEEDOPEN").arg((&declaration, "SESSION", session)))?;
        Ok(Self {
            name: plan.feed.name.clone(),
            session,
            declaration,
            stored_at: None,
            times: Vec::new(),
        })
    }

    pub fn adopt(&mut self, redis: &mut Router, plan: &Plan) -> Result<()> {
        let declaration = declaration(plan)?;
        if declaration != self.declaration {
            to_all(redis, cmd("GUARD.FEEDOPEN").arg(&declaration))?;
            (self.declaration, self.stored_at) = (declaration, None);
        }
        Ok(())
    }

    pub fn store_if_due(
        &mut self,
        redis: &mut Router,
        keys: impl FnOnce() -> BTreeMap<usize, String>,
    ) -> Result<()> {
        if self.stored_at.is_some_and(|at| at.elapsed() < STORE_EVERY) {
            return Ok(());
        }
        let set = |(node, key)| (node, cmd("GUARD.FEEDSET").arg((key, &self.declaration)).clone());
        let sets = Vec::from_iter(keys().into_iter().map(set));
        let replies = redis.exchange(sets.iter().map(|(node, set)| (*node, set)))?;
        self.stored_at = Some(Instant::now());
        replies.into_iter().try_for_each(|reply| accepted::<Value>(reply).map(drop))
    }

    fn report(&self, standings: &[Standing]) -> Cmd {
        let digits = Vec::from_iter(standings.iter().map(|it| it.digit()));
        cmd("GUARD.FEEDMARK").arg((&self.name, self.session, digits)).clone()
    }

    /// For each primary: all that was committed before its time, on its own clock, is applied.
    pub fn marks(&mut self, standings: &[Standing], times: &[u64], trust: Duration) -> Vec<Cmd> {
        times.clone_into(&mut self.times);
        let mark = |time| self.report(standings).arg(("MARK", time, milliseconds(trust))).clone();
        times.iter().map(mark).collect()
    }

    pub fn release(&self, standings: &[Standing], last_barrier: u64) -> Cmd {
        self.report(standings).arg(("ROUND", last_barrier)).clone()
    }

    /// So that no reader waits for a follower that has stopped.
    pub fn close(mut self, redis: &mut Router, caches: usize) -> Result<()> {
        let times = std::mem::take(&mut self.times);
        let marks = self.marks(&vec![Standing::Doubtful; caches], &times, Duration::ZERO);
        redis.exchange(marks.iter().enumerate()).map(drop)
    }
}
