//! One build, under one token, on every shard of a filter.

use crate::filter_info::FilterInfo;
use crate::nodes::{Keyed, Router, accepted, is_refusal, keyed, slot_of};
use crate::shards::{Batch, shard_of};
use crate::target::Target;
use crate::text::{milliseconds, printable};
use anyhow::{Context, Result, bail, ensure};
use redis::{FromRedisValue, Value};
use std::collections::BTreeMap;
use std::time::Duration;

pub struct Recipe {
    /// Over all shards.
    pub capacity: u64,
    pub error_rate: f64,
    pub is_compact: bool,
}

pub struct Build<'a> {
    target: &'a Target,
    router: Router,
    keys: Vec<String>,
    token: String,
    /// The keys that may hold this build, uncommitted.
    open: std::ops::Range<usize>,
    new_ids: u64,
}

impl<'a> Build<'a> {
    pub fn new(target: &'a Target, keys: Vec<String>) -> Result<Self> {
        let token = format!("{:032x}", rand::random::<u128>());
        Ok(Self { target, router: Router::new(target)?, keys, token, open: 0..0, new_ids: 0 })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The shards that exist.
    pub fn describe(&mut self) -> Result<Vec<FilterInfo>> {
        let mut found = Vec::new();
        for key in self.keys.clone() {
            let cannot_use = || format!("cannot use {}", printable(&key));
            let reply =
                self.send(&keyed("GUARD.BFINFO", key.as_bytes())).with_context(cannot_use)?;
            if !is_refusal(&reply, "ERR") {
                found.push(FilterInfo::parse(accepted(reply).with_context(cannot_use)?)?);
            }
        }
        Ok(found)
    }

    /// In shard order, so that of two loads that start together one gets every shard.
    pub fn reserve(&mut self, recipe: &Recipe) -> Result<()> {
        let capacity = recipe.capacity.div_ceil(self.keys.len() as u64);
        for key in self.keys.clone() {
            let name = printable(&key);
            let mut reserve = keyed("GUARD.BFRESERVE", key.as_bytes());
            reserve.1.arg(recipe.error_rate.to_string()).arg(capacity);
            reserve.1.arg(recipe.is_compact.then_some("COMPACT")).arg("TOKEN").arg(&self.token);
            self.open.end += 1;
            let reply = self.call::<Value>(&reserve);
            ensure!(
                reply.with_context(|| format!("cannot reserve {name}"))? != Value::Nil,
                "another load of {name} is under way, or was killed less than a minute ago. If it \
                 hangs, GUARD.BFSUSPEND {name} LOST ends it, and opens the gate"
            );
        }
        Ok(())
    }

    pub fn load(&mut self, batch: Batch) -> Result<()> {
        let command = (slot_of(self.keys[batch.shard].as_bytes()), batch.command);
        self.new_ids += self.call::<u64>(&command).context("sending ids failed")?;
        Ok(())
    }

    /// How many of the ids sent were not in the build already.
    pub fn new_ids(&self) -> u64 {
        self.new_ids
    }

    /// How many of these ids the live generation has.
    pub fn count_in_live(&mut self, ids: &[Vec<u8>]) -> Result<u64> {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        ids.iter()
            .for_each(|id| by_shard.entry(shard_of(id, self.keys.len())).or_default().push(id));
        let mut count = 0;
        for (shard, ids) in by_shard {
            let mut exists = keyed("GUARD.BFMEXISTS", self.keys[shard].as_bytes());
            exists.1.arg(ids);
            let answers: Vec<u64> = self.call(&exists)?;
            count += answers.iter().sum::<u64>();
        }
        Ok(count)
    }

    pub fn commit(&mut self, trust: Option<Duration>) -> Result<()> {
        for (done, key) in self.keys.clone().into_iter().enumerate() {
            let mut commit = keyed("GUARD.BFCOMMIT", key.as_bytes());
            commit.1.arg(&self.token);
            if let Some(trust) = trust {
                commit.1.arg("TRUST").arg(milliseconds(trust));
            }
            if let Err(error) = self.call::<()>(&commit) {
                self.abort();
                let others = match done {
                    0 => String::new(),
                    _ => format!(" The {done} shards before it were committed, each complete."),
                };
                bail!("cannot commit {}: {error:#}.{others} Load again.", printable(key));
            }
            self.open.start += 1;
        }
        Ok(())
    }

    /// Frees the build's memory and its claim. Where that fails, the next load replaces it.
    pub fn abort(&mut self) {
        for index in self.open.clone() {
            let mut abort = keyed("GUARD.BFABORT", self.keys[index].as_bytes());
            abort.1.arg(&self.token);
            if self.send(&abort).is_err() {
                return;
            }
        }
    }

    fn call<T: FromRedisValue>(&mut self, command: &Keyed) -> Result<T> {
        accepted(self.send(command)?)
    }

    /// Reconnects once: a server may close an idle connection, and a signal breaks off a read.
    /// The token makes that safe: a server that lost the build refuses its ids and its commit.
    fn send(&mut self, command: &Keyed) -> Result<Value> {
        let mut reply = self.router.ask(command);
        if reply.is_err()
            && self.router.has_closed_connection()
            && let Ok(router) = Router::new(self.target)
        {
            self.router = router;
            reply = self.router.ask(command);
        }
        Ok(reply?.0)
    }
}
