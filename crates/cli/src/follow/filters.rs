//! The commands that go to all the shards of a filter, and the key that says whose it is.

use super::decisions::record::Record;
use super::ledger::first_key;
use crate::filter_info::FilterInfo;
use crate::keyspace::{FILTER_TYPE, POSITION_PREFIX};
use crate::nodes::{Keyed, Router, accepted, is_refusal, keyed, slot_of};
use crate::text::printable;
use anyhow::Result;
use redis::{ToRedisArgs, Value, cmd};

/// Takes the key if it holds what is expected. Returns its holder.
const CLAIM: &str = "#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or '') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
return redis.call('GET', KEYS[1])";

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

pub fn owner_key(filter: &str) -> String {
    format!("{POSITION_PREFIX}owner-of:{filter}")
}

fn get(redis: &mut Router, key: &str) -> Result<Vec<u8>> {
    Ok(redis.route_all::<Vec<u8>>(&[keyed("GET", key.as_bytes())])?.concat())
}

/// The other follower whose filter it is, if there is one. Otherwise it may claim it for `name`.
pub fn other_owner(
    redis: &mut Router,
    filter: &str,
    name: &str,
    claims: bool,
) -> Result<Option<String>> {
    let key = owner_key(filter);
    let mut owner = String::from_utf8_lossy(&get(redis, &key)?).into_owned();
    if owner == name {
        return Ok(None);
    }
    let has_given_it_up =
        |record: Record| record.caches.iter().all(|it| it.filter.as_deref() != Some(filter));
    if owner.is_empty()
        || Record::parse(&get(redis, &first_key(&owner))?).is_some_and(has_given_it_up)
    {
        if !claims {
            return Ok(None);
        }
        let claim = cmd("EVAL").arg((CLAIM, 1, &key, &owner, name)).clone();
        owner = redis.route_all::<String>(&[(slot_of(key.as_bytes()), claim)])?.concat();
    }
    Ok(Some(owner).filter(|owner| owner != name))
}

/// Why a shard's key cannot be a filter, if that is so.
pub fn wrong_type(redis: &mut Router, shards: &[String]) -> Result<Option<String>> {
    let kinds = redis.route_all::<String>(&to_each("TYPE", shards, None::<&str>))?;
    let wrong =
        shards.iter().zip(kinds).find(|(_, kind)| !["none", FILTER_TYPE].contains(&&**kind));
    Ok(wrong.map(|(shard, kind)| format!("{} holds a {kind}, not a filter", printable(shard))))
}
