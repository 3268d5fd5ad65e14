//! Whether a cache's keys and its filter are the follower's to write.

use super::decisions::record::Record;
use super::ledger::first_key;
use super::plan::Cache;
use crate::keyspace::{FILTER_TYPE, POSITION_PREFIX};
use crate::nodes::{Router, accepted, is_refusal, keyed, slot_of};
use crate::text::printable;
use anyhow::Result;
use redis::cmd;

/// It is no integer's spelling, and no row is likely to have it as text.
const NOBODYS_ID: &str = "000000000000000000000000000000000";
/// Takes the key if it holds what is expected. Returns its holder.
const CLAIM: &str = "#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or '') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
return redis.call('GET', KEYS[1])";

/// What is wrong, if anything is. The probes change nothing.
pub fn to_keys(redis: &mut Router, cache: &Cache) -> Result<Option<String>> {
    let info = cmd("INFO").arg("cluster").clone();
    if redis.layout.is_cluster && is_refusal(&redis.ask(&(0, info))?.0, "NOPERM") {
        return Ok(Some("Redis's ACL does not let the user run INFO, as a repair must".to_owned()));
    }
    let own = cache.keys.iter().flat_map(|keys| &keys.prefixes);
    let prefixes = Vec::from_iter(own.chain(&cache.settings.tagged_prefixes));
    let shard = if cache.settings.shards.is_some() { "{0}:" } else { "" };
    let probe = |prefix: &&String| {
        let mut probe =
            keyed("GUARD.INVALIDATE", format!("{prefix}{shard}{NOBODYS_ID}").as_bytes());
        probe.1.arg("KEEPVALUE");
        probe
    };
    let replies = redis.route(&Vec::from_iter(prefixes.iter().map(probe)))?;
    let denied = prefixes.iter().zip(replies).find(|(_, reply)| is_refusal(reply, "NOPERM"));
    Ok(denied.map(|(prefix, _)| {
        format!("Redis's ACL does not let the user invalidate keys under {}", printable(prefix))
    }))
}

/// What is wrong, if anything is. With `claims`, it takes a filter that is nobody's.
pub fn to_filter(
    redis: &mut Router,
    cache: &Cache,
    follower: &str,
    claims: bool,
) -> Result<Option<String>> {
    let Some(filter) = &cache.settings.filter else { return Ok(None) };
    let kinds = redis
        .route(&Vec::from_iter(cache.filters.iter().map(|it| keyed("TYPE", it.as_bytes()))))?;
    for (shard, reply) in cache.filters.iter().map(printable).zip(kinds) {
        if is_refusal(&reply, "NOPERM") {
            return Ok(Some(format!("Redis's ACL does not let the user use the key {shard}")));
        }
        let kind = accepted::<String>(reply)?;
        if !["none", FILTER_TYPE].contains(&&*kind) {
            return Ok(Some(format!("{shard} holds a {kind}, not a filter")));
        }
    }
    Ok(other_owner(redis, filter, follower, claims)?.map(|owner| {
        format!(
            "the filter {} is fed by the follower {}, and can have only one. Give this cache \
             another, or run that follower's command with --remove",
            printable(filter),
            printable(owner)
        )
    }))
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
