//! Removes one cache's values, and nothing else that shares their prefix.

use super::table::Table;
use crate::connection::{Arguments, command};
use crate::error::Result;
use futures_util::future::try_join_all;

const KEYS_A_SCAN: usize = 1000;

impl Table {
    /// `known` has the prefixes of all the client's caches.
    pub async fn clear(&self, known: &[String]) -> Result<()> {
        let primaries = &self.link.primaries;
        // While one primary is down, each retry would otherwise empty the others again.
        primaries.call_all(&redis::cmd("PING")).await?;
        let before = primaries.own_slots().await?;
        self.sweep(known).await?;
        // A key may have moved to a primary that had been scanned.
        let after = primaries.own_slots().await?;
        if after != before || after.iter().any(|slots| slots.contains('[')) {
            self.sweep(known).await?;
        }
        Ok(())
    }

    async fn sweep(&self, known: &[String]) -> Result<()> {
        let primaries = &self.link.primaries;
        let servers = primaries.list().await?;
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
                    let removals = ours.iter().map(|key| self.remove_if_cached(key));
                    let removed = try_join_all(removals).await.map(drop);
                    if *prefix == self.keys.prefix { removed } else { self.of_neighbour(removed) }?;
                    if cursor == 0 {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    async fn remove_if_cached(&self, key: &str) -> Result<()> {
        self.link.call(&command("GUARD.INVALIDATE", key).and("CACHED")).await
    }
}

fn pattern(prefix: &str) -> String {
    let escaped = |it| r"*?[]\".contains(it).then_some('\\').into_iter().chain([it]);
    prefix.chars().flat_map(escaped).chain(['*']).collect()
}
