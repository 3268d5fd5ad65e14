//! One build, under one token, on every shard of a filter.

use crate::filter_info::FilterInfo;
use crate::shards::shard_of;
use crate::target::{Target, plain};
use crate::text::{milliseconds, printable};
use anyhow::{Context, Result, bail, ensure};
use redis::{
    Cmd, ConnectionLike, ErrorKind, RedisResult, ServerErrorKind, Value, cmd, from_redis_value,
};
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
    connection: Box<dyn ConnectionLike + Send>,
    keys: Vec<String>,
    token: String,
    /// The keys that may hold this build, uncommitted.
    open: std::ops::Range<usize>,
    new_ids: u64,
}

impl<'a> Build<'a> {
    pub fn new(target: &'a Target, keys: Vec<String>) -> Result<Self> {
        let token = format!("{:032x}", rand::random::<u128>());
        Ok(Self {
            target,
            connection: target.connect_routed()?,
            keys,
            token,
            open: 0..0,
            new_ids: 0,
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The shards that exist.
    pub fn describe(&mut self) -> Result<Vec<FilterInfo>> {
        let mut found = Vec::new();
        for key in self.keys.clone() {
            match self.send(cmd("GUARD.BFINFO").arg(&key)) {
                Ok(reply) => found.push(FilterInfo::parse(reply)?),
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::ResponseError) => {
                }
                Err(error) => bail!("cannot use {}: {}", printable(key), plain(error)),
            }
        }
        Ok(found)
    }

    /// In shard order, so that of two loads that start together one gets every shard.
    pub fn reserve(&mut self, recipe: &Recipe) -> Result<()> {
        let capacity = recipe.capacity.div_ceil(self.keys.len() as u64);
        for key in self.keys.clone() {
            let name = printable(&key);
            let mut reserve = cmd("GUARD.BFRESERVE");
            reserve.arg(key).arg(recipe.error_rate.to_string()).arg(capacity);
            reserve.arg(recipe.is_compact.then_some("COMPACT")).arg("TOKEN").arg(&self.token);
            self.open.end += 1;
            let reply = self.send(&reserve).map_err(plain);
            ensure!(
                reply.with_context(|| format!("cannot reserve {name}"))? != Value::Nil,
                "another load of {name} is under way, or was killed less than a minute ago"
            );
        }
        Ok(())
    }

    pub fn load(&mut self, batch: &Cmd) -> Result<()> {
        let reply = self.send(batch).map_err(plain).context("sending ids failed")?;
        self.new_ids += from_redis_value::<u64>(reply)?;
        Ok(())
    }

    /// How many of the ids sent were not in the build already.
    pub fn new_ids(&self) -> u64 {
        self.new_ids
    }

    /// How many of these ids the generation that still gates has.
    pub fn count_in_live(&mut self, ids: &[Vec<u8>]) -> Result<u64> {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        ids.iter()
            .for_each(|id| by_shard.entry(shard_of(id, self.keys.len())).or_default().push(id));
        let mut count = 0;
        for (shard, ids) in by_shard {
            let mut exists = cmd("GUARD.BFMEXISTS");
            exists.arg(&self.keys[shard]).arg(ids);
            let answers: Vec<u64> = from_redis_value(self.send(&exists).map_err(plain)?)?;
            count += answers.iter().sum::<u64>();
        }
        Ok(count)
    }

    pub fn commit(&mut self, trust: Option<Duration>) -> Result<()> {
        for (done, key) in self.keys.clone().into_iter().enumerate() {
            let mut commit = cmd("GUARD.BFCOMMIT");
            commit.arg(&key).arg(&self.token);
            if let Some(trust) = trust {
                commit.arg("TRUST").arg(milliseconds(trust));
            }
            if let Err(error) = self.send(&commit) {
                self.abort();
                let others = match done {
                    0 => String::new(),
                    _ => format!(" The {done} shards before it were committed, each complete."),
                };
                bail!("cannot commit {}: {}.{others} Load again.", printable(key), plain(error));
            }
            self.open.start += 1;
        }
        Ok(())
    }

    /// Frees the build's memory and its claim. Where that fails, the next load replaces it.
    pub fn abort(&mut self) {
        for index in self.open.clone() {
            let mut abort = cmd("GUARD.BFABORT");
            abort.arg(&self.keys[index]).arg(&self.token);
            if self.send(&abort).is_err_and(|error| error.is_io_error()) {
                return;
            }
        }
    }

    /// Reconnects once: a server may close an idle connection, and a signal breaks off a read.
    /// The token makes that safe: a server that lost the build refuses its ids and its commit.
    fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        let reply = command.query(self.connection.as_mut());
        if reply.as_ref().is_err_and(|error| error.is_io_error() && !error.is_timeout())
            && let Ok(connection) = self.target.connect_routed()
        {
            self.connection = connection;
            return command.query(self.connection.as_mut());
        }
        reply
    }
}
