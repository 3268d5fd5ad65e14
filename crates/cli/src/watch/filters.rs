//! Finds a node's filters without scanning its keyspace over and over.
//!
//! The module reports the bytes that all filters hold. A scan runs, a little at each poll, only
//! while the known filters do not account for them.

use crate::filter_info::FilterInfo;
use crate::target::plain;
use anyhow::Result;
use redis::{Connection, Value, cmd, pipe};
use std::collections::{BTreeMap, BTreeSet};

const FILTER_TYPE: &str = "guard-flt";
const KEYS_PER_STEP: usize = 1000;
const STEPS_PER_POLL: usize = 50;

#[derive(Default)]
pub struct FilterFinder {
    known: BTreeSet<Vec<u8>>,
    /// Present while a scan is under way.
    cursor: Option<u64>,
    /// The missing bytes that the last scan looked for in vain: those of another database, say.
    searched_for: Option<i128>,
}

impl FilterFinder {
    pub fn read(
        &mut self,
        connection: &mut Connection,
        total_bytes: u64,
    ) -> Result<BTreeMap<Vec<u8>, FilterInfo>> {
        let filters = self.describe(connection)?;
        let known_bytes: u64 = filters.values().map(|filter| filter.bytes).sum();
        let missing = i128::from(total_bytes) - i128::from(known_bytes);
        if missing == 0 {
            (self.cursor, self.searched_for) = (None, None);
        } else if self.cursor.is_none() && self.searched_for != Some(missing) {
            (self.cursor, self.searched_for) = (Some(0), Some(missing));
        }
        let known_before = self.known.len();
        self.scan(connection)?;
        if self.known.len() == known_before {
            return Ok(filters);
        }
        let filters = self.describe(connection)?;
        if self.known.len() > known_before {
            self.searched_for = None;
        }
        Ok(filters)
    }

    fn scan(&mut self, connection: &mut Connection) -> Result<()> {
        for _ in 0..STEPS_PER_POLL {
            let Some(cursor) = self.cursor else { break };
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("COUNT").arg(KEYS_PER_STEP).arg("TYPE").arg(FILTER_TYPE);
            let (next, keys): (u64, Vec<Vec<u8>>) = scan.query(connection).map_err(plain)?;
            self.known.extend(keys);
            self.cursor = (next != 0).then_some(next);
        }
        Ok(())
    }

    /// Forgets the keys that were deleted, have moved, or are hidden from this user.
    fn describe(&mut self, connection: &mut Connection) -> Result<BTreeMap<Vec<u8>, FilterInfo>> {
        let mut filters = BTreeMap::new();
        if self.known.is_empty() {
            return Ok(filters);
        }
        let mut questions = pipe();
        for key in &self.known {
            questions.cmd("GUARD.BFINFO").arg(key);
        }
        let replies: Vec<Value> = questions.ignore_errors().query(connection).map_err(plain)?;
        for (key, reply) in self.known.iter().zip(replies) {
            if !matches!(reply, Value::ServerError(_)) {
                filters.insert(key.clone(), FilterInfo::parse(reply)?);
            }
        }
        self.known.retain(|key| filters.contains_key(key));
        Ok(filters)
    }
}
