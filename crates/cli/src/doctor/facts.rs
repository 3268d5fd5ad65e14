//! What was read from one node, for the checks to judge.

use crate::filter_info::FilterInfo;
use crate::follow::decisions::record::Record;
use crate::nodes::{Connection, Info};
use crate::policy::Document;
use anyhow::Result;
use redis::cmd;
use serde_json::Value;
use std::collections::BTreeMap;

pub const JOURNAL_MAX_BYTES: &str = "guard.journal-max-bytes";
pub const TAGS_MAX: &str = "guard.tags-max";
pub const MEMORY_PERCENT: &str = "guard.memory-percent";
/// Those that a replica needs on the day it is promoted.
pub const SHARED_SETTINGS: [&str; 5] =
    ["guard.filter-max-bytes", JOURNAL_MAX_BYTES, TAGS_MAX, MEMORY_PERCENT, "maxmemory-policy"];

pub struct Filter {
    pub key: Vec<u8>,
    pub info: FilterInfo,
}

pub struct Follower {
    pub name: String,
    pub record: Record,
    /// By the node's own clock. None until its first heartbeat has come back.
    pub lag_ms: Option<u64>,
}

/// What could not be read is `None` or empty.
#[derive(Default)]
pub struct Facts {
    pub address: String,
    pub is_primary: bool,
    /// Of the server and the module together.
    pub versions: Option<String>,
    pub info: Info,
    pub settings: BTreeMap<String, String>,
    pub policies: Option<Document>,
    /// The reply of GUARD.STATS.
    pub stats: Value,
    /// Only a primary's are read. They include those of its own that were named.
    pub filters: Option<Vec<Filter>>,
    pub followers: Option<Vec<Follower>>,
}

impl Facts {
    pub fn total(&self, counter: &str) -> Option<u64> {
        self.stats["total"][counter].as_u64()
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// By prefix.
    pub fn each_policy(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.policies.iter().flat_map(|document| &document.policies)
    }
}

pub fn stats(connection: &mut Connection) -> Result<Value> {
    Ok(serde_json::from_slice(&connection.call::<Vec<u8>>(&cmd("GUARD.STATS"))?)?)
}
