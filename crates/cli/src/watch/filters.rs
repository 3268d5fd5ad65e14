//! Finds a node's filters without scanning its keyspace over and over.
//!
//! The module reports the bytes that all filters hold. A scan runs, a little at each poll, only
//! while the known filters do not account for them.

use super::stats::Stats;
use crate::filter_info::FilterInfo;
use crate::keyspace::FILTER_TYPE;
use crate::nodes::Reconnecting;
use crate::target::Target;
use anyhow::{Result, bail};
use redis::{Value, cmd};
use std::collections::{BTreeMap, BTreeSet};

const KEYS_PER_STEP: usize = 1000;
const STEPS_PER_POLL: usize = 50;

type Filters = BTreeMap<Vec<u8>, FilterInfo>;

#[derive(Default)]
pub struct Listing {
    pub filters: Filters,
    /// There may be more.
    pub is_searching: bool,
    /// Held by filters that no scan found: in another database, or hidden from this user.
    pub unlisted_bytes: u64,
}

pub struct FilterFinder {
    connection: Reconnecting,
    known: BTreeSet<Vec<u8>>,
    /// Present while a scan is under way.
    cursor: Option<u64>,
    /// The missing bytes that the last scan looked for in vain.
    searched_for: Option<i128>,
}

impl FilterFinder {
    pub fn new(target: Target) -> Self {
        Self {
            connection: Reconnecting::new(target),
            known: BTreeSet::new(),
            cursor: None,
            searched_for: None,
        }
    }

    pub fn read(&mut self) -> Result<Listing> {
        // The node may come back with other keys, and a cursor does not outlive a restart.
        self.list().inspect_err(|_| (self.cursor, self.searched_for) = (None, None))
    }

    fn list(&mut self) -> Result<Listing> {
        let json: Vec<u8> = self.connection.call(&cmd("GUARD.STATS"))?;
        let total_bytes = serde_json::from_slice::<Stats>(&json)?.total.get("filter_bytes");
        let missing_from = |filters: &Filters| {
            i128::from(total_bytes) - filters.values().map(|it| i128::from(it.bytes)).sum::<i128>()
        };
        let mut filters = self.describe()?;
        let missing = missing_from(&filters);
        if missing != 0 && self.cursor.is_none() && self.searched_for != Some(missing) {
            (self.cursor, self.searched_for) = (Some(0), Some(missing));
        }
        if missing != 0 && self.scan()? {
            filters = self.describe()?;
        }
        let still_missing = missing_from(&filters);
        if still_missing == 0 {
            self.known.retain(|key| filters.contains_key(key));
            self.cursor = None;
        }
        if still_missing == 0 || still_missing != missing {
            self.searched_for = None;
        }
        let is_searching = self.cursor.is_some();
        let unlisted = u64::try_from(still_missing).ok().filter(|_| !is_searching);
        Ok(Listing { filters, is_searching, unlisted_bytes: unlisted.unwrap_or(0) })
    }

    /// Whether it found a new key.
    fn scan(&mut self) -> Result<bool> {
        let known_before = self.known.len();
        for _ in 0..STEPS_PER_POLL {
            let Some(cursor) = self.cursor else { break };
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("COUNT").arg(KEYS_PER_STEP).arg("TYPE").arg(FILTER_TYPE);
            let (next, keys): (u64, Vec<Vec<u8>>) = self.connection.call(&scan)?;
            self.known.extend(keys);
            self.cursor = (next != 0).then_some(next);
        }
        Ok(self.known.len() > known_before)
    }

    fn describe(&mut self) -> Result<Filters> {
        let mut filters = Filters::new();
        if self.known.is_empty() {
            return Ok(filters);
        }
        let questions =
            Vec::from_iter(self.known.iter().map(|key| cmd("GUARD.BFINFO").arg(key).clone()));
        let replies = self.connection.exchange(&Vec::from_iter(&questions))?;
        for (key, reply) in self.known.clone().into_iter().zip(replies) {
            let Value::ServerError(error) = &reply else {
                filters.insert(key, FilterInfo::parse(reply)?);
                continue;
            };
            match error.code() {
                // It was deleted or replaced, or is hidden from this user.
                "ERR" | "WRONGTYPE" | "NOPERM" => drop(self.known.remove(&key)),
                // Its slot is moving, perhaps to this node.
                "MOVED" | "ASK" | "TRYAGAIN" => {}
                // Such as CLUSTERDOWN or LOADING, which say nothing about the key.
                code => {
                    let address = self.connection.target.address();
                    bail!("cannot read {address}: {code} {}", error.details().unwrap_or(""))
                }
            }
        }
        Ok(filters)
    }
}
