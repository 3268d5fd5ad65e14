//! What the server says that keys hold, for reports and dry runs.

use crate::keyspace::{FILTER_TYPE, is_position};
use crate::nodes::{Fields, Keyed, accepted, field, keyed};
use anyhow::Result;
use redis::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Nothing,
    /// A value, a marker, a lease or a back-off.
    Cached,
    /// Left alone, with what the report calls it.
    Spared(&'static str),
}

const OTHER: Contents = Contents::Spared("non-cache key");

/// `route` sends commands to their keys' nodes.
pub fn of(
    keys: &[&[u8]],
    mut route: impl FnMut(&[Keyed]) -> Result<Vec<Value>>,
) -> Result<Vec<Contents>> {
    let replies = route(&Vec::from_iter(keys.iter().map(|key| keyed("GUARD.EXPLAIN", key))))?;
    let read = |(key, reply): (&&[u8], Value)| Ok(explained(key, &accepted(reply)?));
    let mut contents = keys.iter().zip(replies).map(read).collect::<Result<Vec<_>>>()?;

    let others = Vec::from_iter((0..keys.len()).filter(|index| contents[*index] == OTHER));
    let types = route(&Vec::from_iter(others.iter().map(|index| keyed("TYPE", keys[*index]))))?;
    for (index, reply) in others.into_iter().zip(types) {
        if accepted::<String>(reply)? == FILTER_TYPE {
            contents[index] = Contents::Spared("filter");
        }
    }
    Ok(contents)
}

fn explained(key: &[u8], facts: &Fields) -> Contents {
    let is_empty = field::<String>(facts, "holds").is_some_and(|holds| holds == "nothing")
        && !facts.contains_key("lease_ms")
        && !facts.contains_key("backoff_ms");
    match field::<String>(facts, "spared").as_deref() {
        _ if is_position(key) => Contents::Spared("follower's position"),
        Some("lock") => Contents::Spared("lock"),
        Some(_) => OTHER,
        None if is_empty => Contents::Nothing,
        None => Contents::Cached,
    }
}
