//! The follower's position, kept in Redis beside and behind its effects.
//!
//! Whatever undoes the effects, such as a failover or a restore, then rewinds the position too. So a
//! cluster has a copy, called an anchor, in each filter's slot and on each primary.

use super::config::Config;
use super::decisions::record::Record;
use super::feed;
use crate::keyspace::POSITION_PREFIX;
use crate::nodes::{Layout, Router, SLOTS, accepted, keyed, slot_of};
use crate::text::milliseconds;
use anyhow::{Context, Result};
use dblog::definition::Definition;
use redis::{Cmd, cmd};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

/// Moves the position and marks the filters in one step, unless the record is not the one expected.
/// Returns the places of the filters that refused.
///
/// Three more keys have the record's hash. Eviction takes one key here and one there, while a flush, a
/// swap or a restore takes them all. So any one of them shows that the data is still the follower's.
const ADVANCE: &str = "#!lua flags=allow-oom
local held, is_ours = redis.call('GET', KEYS[1]), ARGV[1] == ''
for i = 2, 4 do is_ours = is_ours or (not held and redis.call('GET', KEYS[i]) == redis.sha1hex(ARGV[1])) end
if held ~= ARGV[1] and (held or not is_ours) then return false end
redis.call('SET', KEYS[1], ARGV[2])
for i = 2, 4 do redis.call('SET', KEYS[i], redis.sha1hex(ARGV[2])) end
local refused = {}
for i = 5, #KEYS do
  if redis.call('GUARD.BFMARK', KEYS[i], ARGV[3], 'TRUST', ARGV[4], 'UNBROKEN', 'GENERATION', ARGV[i]) == 0 then
    table.insert(refused, i - 5)
  end
end
return refused";
const SET: &str = "#!lua flags=allow-oom\nreturn redis.call('SET', KEYS[1], ARGV[1])";

/// The index of a cache, that of a shard of its filter, and the shard's key.
type Shard = (usize, usize, String);

struct Anchor {
    key: String,
    node: usize,
    filters: Vec<Shard>,
    /// What the key holds; empty for nothing.
    stored: Vec<u8>,
}

pub struct Ledger {
    /// The one with the fixed key is first.
    anchors: Vec<Anchor>,
    /// Those of an earlier layout.
    retired: Vec<String>,
}

/// Which filters to mark, and with what.
pub struct Marks<'a> {
    /// By primary.
    pub times: &'a [u64],
    /// By the indexes of a cache and a shard. `None` for one that is not to be marked.
    pub generation: &'a dyn Fn(usize, usize) -> Option<u64>,
    /// By primary: the feed's own mark, which goes in the same pipeline.
    pub reports: Vec<Cmd>,
}

pub fn first_key(name: &str) -> String {
    format!("{POSITION_PREFIX}{name}")
}

/// A key in the anchor's slot.
fn beside(anchor: &str, ending: &str) -> String {
    match anchor.contains('{') {
        true => format!("{anchor}:{ending}"),
        false => format!("{anchor}:{{{anchor}}}:{ending}"),
    }
}

fn with_hashes(anchor: &str) -> [String; 4] {
    [anchor.to_owned(), beside(anchor, "1"), beside(anchor, "2"), beside(anchor, "3")]
}

fn feed_key(anchor: &str) -> String {
    beside(anchor, "feed")
}

fn with_all_beside(anchor: &str) -> impl Iterator<Item = String> + use<> {
    with_hashes(anchor).into_iter().chain([feed_key(anchor)])
}

fn read(redis: &mut Router, keys: &[String]) -> Result<Vec<Vec<u8>>> {
    redis.route_all(&Vec::from_iter(keys.iter().map(|key| keyed("GET", key.as_bytes()))))
}

pub fn unlink(redis: &mut Router, keys: impl IntoIterator<Item = String>) -> Result<()> {
    let unlink = |key: String| keyed("UNLINK", key.as_bytes());
    redis.route_all::<u64>(&Vec::from_iter(keys.into_iter().map(unlink))).map(drop)
}

pub fn first_record(redis: &mut Router, name: &str) -> Result<Option<Record>> {
    Ok(Record::parse(&read(redis, &[first_key(name)])?.concat()))
}

/// Every key that the follower's last session wrote its position to, the fixed one first.
fn stored_anchors(redis: &mut Router, name: &str) -> Result<Vec<String>> {
    let others = first_record(redis, name)?.into_iter().flat_map(|record| record.anchors);
    Ok([first_key(name)].into_iter().chain(others).collect())
}

/// The next session starts with no position.
pub fn forget(redis: &mut Router, name: &str) -> Result<()> {
    let anchors = stored_anchors(redis, name)?;
    unlink(
        redis,
        anchors.iter().flat_map(|it| with_all_beside(it)).chain([beside(&anchors[0], "tables")]),
    )
}

impl Ledger {
    /// Also returns what all anchors agree on: nothing, if one of them has lost its record.
    pub fn open(redis: &mut Router, config: &Config) -> Result<(Self, Option<Record>)> {
        let mut filters = Vec::new();
        for (cache, settings) in config.caches.iter().enumerate() {
            filters.extend(
                settings.filters()?.into_iter().enumerate().map(|(shard, key)| (cache, shard, key)),
            );
        }
        let old_keys = stored_anchors(redis, &config.name)?;
        let mut anchors = anchors(&redis.layout, &config.name, filters);
        let keys = Vec::from_iter(anchors.iter().map(|it| &it.key).chain(&old_keys).cloned());
        let stored: HashMap<&String, Vec<u8>> = keys.iter().zip(read(redis, &keys)?).collect();
        anchors.iter_mut().for_each(|anchor| anchor.stored = stored[&anchor.key].clone());

        let records: Option<Vec<Record>> =
            old_keys.iter().map(|key| Record::parse(&stored[key])).collect();
        let is_retired = |key: &String| anchors.iter().all(|anchor| anchor.key != *key);
        let retired = old_keys.into_iter().filter(is_retired).collect();
        Ok((Self { anchors, retired }, records.and_then(Record::common_ground)))
    }

    /// By primary, of those that have slots: the key for the feed's declaration.
    pub fn feed_keys(&self) -> BTreeMap<usize, String> {
        self.anchors.iter().rev().map(|it| (it.node, feed_key(&it.key))).collect()
    }

    /// The time of the mark that the shard got together with the position in its slot.
    pub fn marked_at(&self, shard: &str) -> Option<u64> {
        let anchor =
            self.anchors.iter().find(|it| it.filters.iter().any(|(.., key)| key == shard))?;
        Record::parse(&anchor.stored).filter(|record| !record.is_past_mark)?.current_at
    }

    /// By their digests. They are large, and so are kept apart. To lose them costs a repair only if
    /// a table changes while no follower runs.
    pub fn definitions(&self, redis: &mut Router) -> Result<BTreeMap<String, Definition>> {
        let stored = read(redis, &[beside(&self.anchors[0].key, "tables")])?.concat();
        Ok(serde_json::from_slice(&stored).unwrap_or_default())
    }

    pub fn store_definitions(
        &self,
        redis: &mut Router,
        definitions: &BTreeMap<String, &Definition>,
    ) -> Result<()> {
        let key = beside(&self.anchors[0].key, "tables");
        let set = cmd("EVAL").arg((SET, 1, &key, serde_json::to_vec(definitions)?)).clone();
        redis.route_all::<String>(&[(slot_of(key.as_bytes()), set)]).map(drop)
    }

    /// The first write of a session. No list may name an anchor that does not exist yet.
    pub fn take_over(&mut self, redis: &mut Router, record: &Record) -> Result<()> {
        self.advance(redis, 1..self.anchors.len(), record, None)?;
        self.advance(redis, 0..1, record, None)?;
        unlink(redis, self.retired.drain(..).flat_map(|anchor| with_all_beside(&anchor)))
    }

    /// Returns the caches whose filters are not those that were to be marked.
    pub fn write(
        &mut self,
        redis: &mut Router,
        record: &Record,
        marks: Option<Marks>,
    ) -> Result<BTreeSet<usize>> {
        self.advance(redis, 0..self.anchors.len(), record, marks)
    }

    /// It follows no redirect: a mark's time is from the clock of the node that had the slot.
    fn advance(
        &mut self,
        redis: &mut Router,
        which: std::ops::Range<usize>,
        record: &Record,
        marks: Option<Marks>,
    ) -> Result<BTreeSet<usize>> {
        let others = Vec::from_iter(self.anchors[1..].iter().map(|anchor| anchor.key.clone()));
        let mut scripts: Vec<(usize, Cmd, Vec<usize>)> = Vec::new();
        for index in which {
            let anchor = &mut self.anchors[index];
            let time = marks.as_ref().map(|marks| marks.times[anchor.node]);
            let (current_at, is_past_mark) = match time {
                Some(_) => (time, false),
                None => Record::parse(&anchor.stored).map_or((None, true), |last| {
                    (
                        last.current_at,
                        last.is_past_mark || last.position.offset < record.position.offset,
                    )
                }),
            };
            let anchors = if index == 0 { others.clone() } else { Vec::new() };
            let text = serde_json::to_vec(&Record {
                current_at,
                is_past_mark,
                anchors,
                ..record.clone()
            })?;

            let marked = |(cache, shard, key): &Shard| {
                Some((*cache, key.clone(), (marks.as_ref()?.generation)(*cache, *shard)?))
            };
            let (caches, keys, generations): (Vec<_>, Vec<_>, Vec<_>) =
                anchor.filters.iter().filter_map(marked).collect();
            let mut script = cmd("EVAL");
            script.arg((
                ADVANCE,
                4 + keys.len(),
                &with_hashes(&anchor.key),
                keys,
                &anchor.stored,
                &text,
            ));
            script.arg((
                time.unwrap_or(0),
                milliseconds(Duration::from_millis(record.trust_ms)),
                generations,
            ));
            scripts.push((anchor.node, script, caches));
            anchor.stored = text;
        }
        let reports = marks.iter().flat_map(|marks| marks.reports.iter().enumerate());
        let mut replies = redis.exchange(scripts.iter().map(|it| (it.0, &it.1)).chain(reports))?;
        let (reported, mut refused) = (replies.split_off(scripts.len()), BTreeSet::new());
        for (reply, (.., caches)) in replies.into_iter().zip(&scripts) {
            let places = accepted::<Option<Vec<usize>>>(reply)?.context(feed::ENDED)?;
            refused.extend(places.into_iter().filter_map(|place| caches.get(place)));
        }
        reported.into_iter().try_for_each(feed::ensure_taken).map(|()| refused)
    }
}

fn anchors(layout: &Layout, name: &str, filters: Vec<Shard>) -> Vec<Anchor> {
    let key = first_key(name);
    let first_slot = slot_of(key.as_bytes());
    let mut by_slot = BTreeMap::from([(first_slot, Vec::new())]);
    for shard in filters {
        let slot = if layout.is_cluster { slot_of(shard.2.as_bytes()) } else { first_slot };
        by_slot.entry(slot).or_default().push(shard);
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

    #[test]
    fn every_slot_has_a_tag() {
        let slots =
            BTreeSet::from_iter((0..110_000).map(|tag| slot_of(tag.to_string().as_bytes())));
        assert_eq!(slots.len(), usize::from(SLOTS));
    }
}
