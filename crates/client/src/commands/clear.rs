//! Removes one cache's values, and nothing else that shares their prefix.

use super::lock::TOKEN_PREFIX;
use super::table::Table;
use crate::connection::{Arguments, command};
use crate::error::Result;
use futures_util::future::try_join_all;

const KEYS_A_SCAN: usize = 1000;
/// Past the end of the longest token.
const LAST_BYTE_READ: usize = 63;

impl Table {
    /// `known` has the prefixes of all the client's caches.
    pub async fn clear(&self, known: &[String]) -> Result<()> {
        let primaries = &self.link.primaries;
        let servers = primaries.list().await?;
        // While one primary is down, each retry would otherwise empty the others again.
        primaries.call_all(&redis::cmd("PING")).await?;
        for prefix in self.keys.prefixes() {
            let is_anothers = |key: &str| {
                known.iter().any(|other| other.len() > prefix.len() && key.starts_with(other))
            };
            for server in &servers {
                let mut cursor = 0_u64;
                loop {
                    let scan = redis::cmd("SCAN").and(cursor).and((
                        "MATCH",
                        pattern(prefix),
                        "COUNT",
                        KEYS_A_SCAN,
                    ));
                    let keys: Vec<Vec<u8>>;
                    (cursor, keys) = primaries.call(server, &scan).await?;
                    // No client makes a key that is not UTF-8.
                    let keys = keys.into_iter().filter_map(|key| String::from_utf8(key).ok());
                    let ours: Vec<String> = keys.filter(|key| !is_anothers(key)).collect();
                    try_join_all(ours.iter().map(|key| self.remove_if_cached(key))).await?;
                    if cursor == 0 {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    async fn remove_if_cached(&self, key: &str) -> Result<()> {
        let read_start = command("GETRANGE", key).and((0, LAST_BYTE_READ));
        let is_cached = match self.link.call::<String>(&command("TYPE", key)).await?.as_str() {
            "guard-ent" => true,
            "string" => match self.link.call::<Vec<u8>>(&read_start).await {
                // It has just become an entry.
                Err(error) if error.code() == Some("WRONGTYPE") => true,
                start => !is_lock(key, &start?),
            },
            _ => false,
        };
        if is_cached { self.remove(key).await } else { Ok(()) }
    }
}

fn pattern(prefix: &str) -> String {
    let escaped = |it| r"*?[]\".contains(it).then_some('\\').into_iter().chain([it]);
    prefix.chars().flat_map(escaped).chain(['*']).collect()
}

/// Older clients' tokens have no prefix. Such a string may as well be a value, so the key decides.
fn is_lock(key: &str, value: &[u8]) -> bool {
    match value.strip_prefix(TOKEN_PREFIX.as_bytes()) {
        Some(token) => is_hex_or_uuid(token),
        None => is_hex_or_uuid(value) && key.split(':').any(|segment| segment == "lock"),
    }
}

fn is_hex_or_uuid(token: &[u8]) -> bool {
    let lengths: Vec<usize> = token.split(|byte| *byte == b'-').map(<[u8]>::len).collect();
    matches!(lengths[..], [32] | [8, 4, 4, 4, 12])
        && token.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}
