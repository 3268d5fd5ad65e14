//! The follower's position, kept in Redis beside and behind its effects.
//!
//! Whatever undoes the effects, such as a failover or a restore, then rewinds the position too. So a
//! cluster has a copy, called an anchor, in each filter's slot and on each primary.

use super::retention::Retention;
use crate::keyspace::POSITION_PREFIX;
use crate::nodes::{Layout, Router, SLOTS, accepted, keyed, slot_of};
use crate::text::milliseconds;
use anyhow::{Result, ensure};
use dblog::Position;
use redis::{Cmd, cmd};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

/// Moves the position and marks the filters in one step, unless the record is not the one expected.
const ADVANCE: &str = "#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
for i = 2, #KEYS do redis.call('GUARD.BFMARK', KEYS[i], ARGV[3], 'TRUST', unpack(ARGV, 4)) end
return 1";

/// Stored as JSON.
#[derive(Clone, Deserialize, Serialize)]
pub struct Record {
    /// The token of the session's filter builds.
    pub session: String,
    /// Drawn afresh after a gap, so that positions from either side of one are never compared.
    pub history: String,
    pub position: Position,
    /// The signatures of the caches that need no repair.
    pub whole: BTreeSet<String>,
    /// For those who watch: how many caches do need one.
    pub repairing: usize,
    /// For those who watch: all that was committed before this time, on this node's clock, is applied.
    pub current_at: Option<u64>,
    pub trust_ms: u64,
    #[serde(default)]
    pub kept: Retention,
    /// The other anchors' keys. Only the first anchor, whose key is fixed, lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<String>,
}

struct Anchor {
    key: String,
    node: usize,
    /// Each with the index of its cache.
    filters: Vec<(usize, String)>,
    /// What the key holds; empty for nothing.
    stored: Vec<u8>,
}

pub struct Ledger {
    /// The one with the fixed key is first.
    anchors: Vec<Anchor>,
    /// Those of an earlier layout.
    retired: Vec<String>,
    /// A filter that is inherited after that has been replaced, and its position has not.
    has_marked: bool,
}

/// Which caches' filters to mark, and with what.
pub struct Marks<'a> {
    /// By primary.
    pub times: &'a [u64],
    pub is_whole: &'a dyn Fn(usize) -> bool,
}

pub fn first_key(name: &str) -> String {
    format!("{POSITION_PREFIX}{name}")
}

fn read(redis: &mut Router, keys: &[String]) -> Result<Vec<Vec<u8>>> {
    redis.route_all(&Vec::from_iter(keys.iter().map(|key| keyed("GET", key.as_bytes()))))
}

fn parse(stored: &[u8]) -> Option<Record> {
    serde_json::from_slice(stored).ok()
}

/// Every key that the follower's last session wrote its position to, the fixed one first.
pub fn stored_keys(redis: &mut Router, name: &str) -> Result<Vec<String>> {
    let mut keys = vec![first_key(name)];
    keys.extend(read(redis, &keys)?.iter().flat_map(|it| parse(it)).flat_map(|it| it.anchors));
    Ok(keys)
}

impl Ledger {
    /// Also returns what all anchors agree on: nothing, if one of them has lost its record.
    pub fn open(
        redis: &mut Router,
        name: &str,
        filters: impl Iterator<Item = (usize, String)>,
    ) -> Result<(Self, Option<Record>)> {
        let old_keys = stored_keys(redis, name)?;
        let mut anchors = anchors(&redis.layout, name, filters);
        let keys = Vec::from_iter(anchors.iter().map(|it| &it.key).chain(&old_keys).cloned());
        let stored: HashMap<&String, Vec<u8>> = keys.iter().zip(read(redis, &keys)?).collect();
        anchors.iter_mut().for_each(|anchor| anchor.stored = stored[&anchor.key].clone());

        let records: Option<Vec<Record>> = old_keys.iter().map(|key| parse(&stored[key])).collect();
        let is_retired = |key: &String| anchors.iter().all(|anchor| anchor.key != *key);
        let retired = old_keys.into_iter().filter(is_retired).collect();
        Ok((Self { anchors, retired, has_marked: false }, records.and_then(common_ground)))
    }

    /// The first write of a session. No list may name an anchor that does not exist yet.
    pub fn take_over(&mut self, redis: &mut Router, record: &Record) -> Result<()> {
        self.advance(redis, 1..self.anchors.len(), record, None)?;
        self.advance(redis, 0..1, record, None)?;
        let retired = self.retired.drain(..).map(|key| keyed("UNLINK", key.as_bytes()));
        redis.route_all::<u64>(&Vec::from_iter(retired)).map(drop)
    }

    pub fn write(
        &mut self,
        redis: &mut Router,
        record: &Record,
        marks: Option<Marks>,
    ) -> Result<()> {
        self.advance(redis, 0..self.anchors.len(), record, marks)
    }

    /// It follows no redirect: a mark's time is from the clock of the node that had the slot.
    fn advance(
        &mut self,
        redis: &mut Router,
        which: std::ops::Range<usize>,
        record: &Record,
        marks: Option<Marks>,
    ) -> Result<()> {
        let others = Vec::from_iter(self.anchors[1..].iter().map(|anchor| anchor.key.clone()));
        let mut scripts: Vec<(usize, Cmd)> = Vec::new();
        for index in which {
            let anchor = &mut self.anchors[index];
            let time = marks.as_ref().map(|marks| marks.times[anchor.node]);
            let current_at = time.or_else(|| parse(&anchor.stored)?.current_at);
            let anchors = if index == 0 { others.clone() } else { Vec::new() };
            let text = serde_json::to_vec(&Record { current_at, anchors, ..record.clone() })?;

            let is_marked = |cache: usize| marks.as_ref().is_some_and(|it| (it.is_whole)(cache));
            let marked = anchor.filters.iter().filter(|(cache, _)| is_marked(*cache));
            let keys = Vec::from_iter([&anchor.key].into_iter().chain(marked.map(|(_, key)| key)));
            let mut script = cmd("EVAL");
            script.arg(ADVANCE).arg(keys.len()).arg(keys).arg(&anchor.stored).arg(&text);
            script.arg(time.unwrap_or(0)).arg(milliseconds(Duration::from_millis(record.trust_ms)));
            script.arg(self.has_marked.then_some("UNBROKEN"));
            scripts.push((anchor.node, script));
            anchor.stored = text;
        }
        self.has_marked |= marks.is_some();
        for reply in redis.exchange(scripts.iter().map(|(node, script)| (*node, script)))? {
            ensure!(
                accepted::<bool>(reply)?,
                "the position in Redis has changed: it was flushed, evicted or restored, or \
                 another follower has taken over"
            );
        }
        Ok(())
    }
}

/// The earliest position, and the caches that are whole everywhere.
fn common_ground(records: Vec<Record>) -> Option<Record> {
    let mut records = records.into_iter();
    let mut common = records.next()?;
    for record in records {
        if record.history != common.history {
            return None;
        }
        common.whole.retain(|signature| record.whole.contains(signature));
        if record.position.offset < common.position.offset {
            common.position = record.position;
        }
    }
    Some(common)
}

fn anchors(
    layout: &Layout,
    name: &str,
    filters: impl Iterator<Item = (usize, String)>,
) -> Vec<Anchor> {
    let key = first_key(name);
    let first_slot = slot_of(key.as_bytes());
    let mut by_slot = BTreeMap::from([(first_slot, Vec::new())]);
    for (cache, filter) in filters {
        let slot = if layout.is_cluster { slot_of(filter.as_bytes()) } else { first_slot };
        by_slot.entry(slot).or_default().push((cache, filter));
    }
    let mut anchored = BTreeSet::from_iter(by_slot.keys().map(|slot| layout.owner(*slot)));
    for slot in (0..SLOTS).filter(|slot| anchored.insert(layout.owner(*slot))) {
        by_slot.insert(slot, Vec::new());
    }
    let mut take = |slot: u16, key: &dyn Fn() -> String| {
        let filters = by_slot.remove(&slot)?;
        Some(Anchor { key: key(), node: layout.owner(slot), filters, stored: Vec::new() })
    };
    let mut anchors = Vec::from_iter(take(first_slot, &|| key.clone()));
    if layout.is_cluster {
        // Every slot is the hash of some number below this.
        for tag in 0..110_000_u32 {
            anchors
                .extend(take(slot_of(tag.to_string().as_bytes()), &|| format!("{key}:{{{tag}}}")));
        }
    }
    anchors
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(history: &str, offset: u64, whole: &[&str]) -> Record {
        Record {
            session: String::new(),
            history: history.into(),
            position: Position { offset, log: format!("log {offset}") },
            whole: whole.iter().map(|it| it.to_string()).collect(),
            repairing: 0,
            current_at: None,
            trust_ms: 1,
            kept: Retention::default(),
            anchors: Vec::new(),
        }
    }

    #[test]
    fn only_what_every_anchor_has_counts() {
        let records =
            vec![record("h", 9, &["a", "b"]), record("h", 3, &["a", "b"]), record("h", 5, &["b"])];
        let common = common_ground(records).unwrap();
        assert_eq!(common.position, Position { offset: 3, log: "log 3".into() });
        assert_eq!(Vec::from_iter(common.whole), ["b"]);
        assert!(common_ground(vec![record("new", 3, &[]), record("old", 9, &[])]).is_none());
    }

    #[test]
    fn every_slot_has_a_tag() {
        let slots =
            BTreeSet::from_iter((0..110_000).map(|tag| slot_of(tag.to_string().as_bytes())));
        assert_eq!(slots.len(), usize::from(SLOTS));
    }
}
