//! The commands that go to all the shards of a filter.

use crate::filter_info::FilterInfo;
use crate::nodes::{Keyed, Router, accepted, is_refusal, keyed};
use anyhow::Result;
use redis::{ToRedisArgs, Value};

fn to_each(name: &str, shards: &[String], rest: impl ToRedisArgs) -> Vec<Keyed> {
    let command = |shard: &String| {
        let mut command = keyed(name, shard.as_bytes());
        command.1.arg(&rest);
        command
    };
    shards.iter().map(command).collect()
}

/// `None` for a shard that is missing, or is no filter.
pub fn read(redis: &mut Router, shards: &[String]) -> Result<Vec<Option<FilterInfo>>> {
    let parse = |reply| match is_refusal(&reply, "ERR") || is_refusal(&reply, "WRONGTYPE") {
        true => Ok(None),
        false => FilterInfo::parse(accepted(reply)?).map(Some),
    };
    redis.route(&to_each("GUARD.BFINFO", shards, None::<&str>))?.into_iter().map(parse).collect()
}

/// Opens the gate until the next build.
pub fn suspend(redis: &mut Router, shards: &[String]) -> Result<()> {
    redis.route_all::<u64>(&to_each("GUARD.BFSUSPEND", shards, None::<&str>)).map(drop)
}

/// Frees the builds of the session with that token.
pub fn abort(redis: &mut Router, shards: &[String], token: &str) -> Result<()> {
    redis.route_all::<Value>(&to_each("GUARD.BFABORT", shards, token)).map(drop)
}

/// Opens the gate until the next mark, by repeating the last with no trust. That also adopts an
/// inherited filter, so a copy that replaces it from now on is told from it.
pub fn lapse(redis: &mut Router, shards: &[String], found: &[Option<FilterInfo>]) -> Result<()> {
    let times = redis.times()?;
    let mark = |(shard, info): (&String, &Option<FilterInfo>)| {
        let (info, mut mark) = (info.as_ref()?, keyed("GUARD.BFMARK", shard.as_bytes()));
        // Another node's clock may have been ahead.
        let time = info.mark_time?.min(times[redis.layout.owner(mark.0)]);
        mark.1.arg((time, "TRUST", "1ms", "GENERATION", info.generation));
        Some(mark)
    };
    let marks = Vec::from_iter(shards.iter().zip(found).filter_map(mark));
    redis.route_all::<u64>(&marks).map(drop)
}
