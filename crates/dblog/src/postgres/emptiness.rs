//! Which partitions are known to be empty, so that to truncate or drop one is no gap.

use super::Postgres;
use super::catalog::Member;
use crate::definition::Part;
use anyhow::Result;
use pgwire_replication::Lsn;
use std::collections::HashMap;

#[derive(Default)]
pub struct EmptyParts {
    /// By oid: an offset in the log at which it was empty, and what it was then.
    since: HashMap<u32, (u64, Part)>,
}

/// Those of them that have no page, and an offset in the log by which that was so.
pub fn measure(database: &mut Postgres, oids: &[u32]) -> Result<(Vec<u32>, u64)> {
    // The size takes a lock, so one that is being altered is passed over.
    let sql = "SELECT ARRAY(SELECT oid FROM pg_class WHERE oid = ANY ($1) AND CASE
            WHEN relkind <> 'r' OR relpages > 0 OR oid IN (SELECT relation FROM pg_locks
                WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL) THEN false
            ELSE pg_relation_size(oid) = 0 END), pg_current_wal_insert_lsn()::text";
    let row = database.one(sql, &[&oids])?;
    Ok((row.try_get(0)?, row.try_get::<_, &str>(1)?.parse::<Lsn>()?.0))
}

impl EmptyParts {
    pub fn update(&mut self, database: &mut Postgres, members: &[&Member]) -> Result<()> {
        // The log must show that it has got rows, even if it has been detached by then. A table
        // that stays published would by then be taken for another's.
        let is_watched =
            |it: &&&Member| it.is_logged && !it.listed.is_empty() && !it.listed.contains(&it.name);
        let watched = members.iter().filter(is_watched);
        let parts = HashMap::<_, _>::from_iter(watched.map(|it| (it.oid, &it.part)));
        self.since.retain(|oid, (_, part)| parts.get(oid) == Some(&&*part));
        let (empty, offset) = measure(database, &Vec::from_iter(parts.keys().copied()))?;
        for oid in empty {
            self.since.entry(oid).or_insert_with(|| (offset, parts[&oid].clone()));
        }
        Ok(())
    }

    pub fn note_change(&mut self, oid: u32) {
        self.since.remove(&oid);
    }

    pub fn was_empty_at(&self, oid: u32, offset: u64) -> bool {
        self.since.get(&oid).is_some_and(|(since, _)| *since <= offset)
    }
}
