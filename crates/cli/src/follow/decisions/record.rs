//! What a follower keeps in Redis, as JSON.

use super::retention::Retention;
use dblog::{Identity, Position};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Deserialize, Serialize)]
pub struct Record {
    /// The token of the session's filter builds.
    pub session: String,
    /// Drawn afresh after a gap, so that positions from either side of one are never compared.
    pub history: String,
    pub position: Position,
    /// Empty in the first format, as is the next.
    #[serde(default)]
    pub identity: Identity,
    #[serde(default)]
    pub caches: Vec<CacheRecord>,
    /// Only in the first format: the signatures of the caches that needed no repair.
    #[serde(default, skip_serializing)]
    pub whole: BTreeSet<String>,
    /// All that was committed before this time, on this node's clock, is applied.
    pub current_at: Option<u64>,
    /// The position has moved on since the filters were marked with that time.
    #[serde(default)]
    pub is_past_mark: bool,
    #[serde(default)]
    pub kept: Retention,
    /// The other anchors' keys. Only the first anchor, whose key is fixed, lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<String>,
    pub trust_ms: u64,
    #[serde(flatten)]
    pub condition: Condition,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct CacheRecord {
    /// Its prefix or, with none, its table.
    pub name: String,
    pub filter: Option<String>,
    /// With no `id` in the settings: the primary key that readers go by.
    pub id_column: Option<String>,
    /// Any string under the prefix is known to be the cache's, unless it is spared.
    pub has_text_ids: bool,
    /// Digests: of what decides its keys, and of the definition of its tables.
    pub settings: String,
    pub definition: String,
    /// Nothing that it holds is older than the position.
    pub is_whole: bool,
    /// A digest of the filter's generations, if those hold every row up to the position.
    pub fed: Option<String>,
}

/// For those who watch.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Condition {
    /// How many caches are under repair.
    pub repairing: usize,
    /// What each cache that cannot be followed lacks.
    pub troubles: Vec<String>,
    /// Why the inspector cannot check a filter.
    pub uninspected: Vec<String>,
    /// The inspector's last finding, and its time in Unix milliseconds.
    pub last_miss: Option<(String, u64)>,
}

pub fn digest(value: &impl Serialize) -> String {
    format!("{:016x}", xxh3_64(&serde_json::to_vec(value).unwrap_or_default()))
}

impl Record {
    pub fn new(position: Position, history: String) -> Self {
        Self {
            session: String::new(),
            history,
            position,
            identity: Identity::default(),
            caches: Vec::new(),
            whole: BTreeSet::new(),
            current_at: None,
            is_past_mark: false,
            kept: Retention::default(),
            anchors: Vec::new(),
            trust_ms: 0,
            condition: Condition::default(),
        }
    }

    pub fn parse(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok()
    }

    pub fn cache(&self, settings: &str) -> Option<&CacheRecord> {
        self.caches.iter().find(|cache| cache.settings == settings)
    }

    pub fn named(&self, name: &str) -> Option<&CacheRecord> {
        self.caches.iter().find(|cache| cache.name == name)
    }

    /// The earliest position, and only what holds in them all.
    pub fn common_ground(records: Vec<Self>) -> Option<Self> {
        let mut records = records.into_iter();
        let mut common = records.next()?;
        for record in records {
            if record.history != common.history {
                return None;
            }
            common.whole.retain(|signature| record.whole.contains(signature));
            common.caches.retain_mut(|ours| {
                let theirs =
                    record.cache(&ours.settings).filter(|it| it.definition == ours.definition);
                ours.is_whole &= theirs.is_some_and(|theirs| theirs.is_whole);
                ours.fed
                    .take_if(|fed| theirs.is_none_or(|theirs| theirs.fed.as_ref() != Some(fed)));
                theirs.is_some()
            });
            if record.position.offset < common.position.offset {
                (common.position, common.kept) = (record.position, record.kept);
            }
        }
        Some(common)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(history: &str, offset: u64, change: impl FnOnce(&mut CacheRecord)) -> Record {
        let mut cache = CacheRecord { is_whole: true, fed: Some("1".into()), ..Default::default() };
        change(&mut cache);
        let position = Position { offset, log: format!("log {offset}"), witness: None };
        Record { caches: vec![cache], ..Record::new(position, history.into()) }
    }

    #[test]
    fn only_what_every_anchor_has_counts() {
        let with = |other| Record::common_ground(vec![record("h", 9, |_| {}), other]);
        let common = with(record("h", 3, |it| it.is_whole = false)).unwrap();
        assert_eq!((common.position.offset, &*common.position.log), (3, "log 3"));
        assert!(!common.caches[0].is_whole && common.caches[0].fed.is_some());

        let common = with(record("h", 9, |it| it.fed = Some("2".into()))).unwrap();
        assert!(common.caches[0].is_whole && common.caches[0].fed.is_none());
        assert_eq!(with(record("h", 9, |it| it.definition = "other".into())).unwrap().caches, []);
        assert!(with(record("other", 9, |_| {})).is_none());
    }
}
