//! One row is cached with tags. They are invalidated, overflow the history, and are followed by a
//! replica that is at times promoted or has to start again.

use super::oracle::{Oracle, TagFate};
use super::world::{ROWS, World};
use crate::Millis;
use crate::cache::{Invalidation, Read};
use crate::keyspace::Writes;
use crate::tags::{self, TagRecord};
use rand::RngExt;

pub const TAGGED_ROW: usize = 1;
const TAGS: [&[u8]; 2] = [b"user", b"shop"];

pub fn hashes_for(row: usize) -> Vec<u8> {
    let tags = if row == TAGGED_ROW { &TAGS[..] } else { &[] };
    tags.iter().flat_map(|tag| tags::hash(tag).to_le_bytes()).collect()
}

/// Times are on the steady clock.
#[derive(Default)]
pub struct TagOracle {
    /// When each soft window ends, and the oldest version that may be served from then on.
    soft_ends: Vec<(Millis, u64)>,
    /// For each tag, when its settle window ends, and how softly.
    settles: [Option<(Millis, Millis)>; TAGS.len()],
    /// Nothing has been invalidated since the load of what the key holds.
    pub is_untouched: bool,
}

impl Oracle {
    /// Promise 6. The row has changed.
    fn tag_invalidated(&mut self, at: Millis, soft: Millis) {
        let row = &mut self.rows[TAGGED_ROW];
        row.version += 1;
        self.tags.soft_ends.push((at + soft, row.version));
        self.tags.is_untouched = false;
        let fate = if soft > 0 { TagFate::Outdated } else { TagFate::Invalidated };
        row.loaders.iter_mut().for_each(|loader| loader.tag_fate = loader.tag_fate.max(fate));
    }

    /// A lagging database shows its change only at the end of a settle window.
    pub fn advance_tags(&mut self) {
        for tag in 0..TAGS.len() {
            if let Some((end, soft)) =
                self.tags.settles[tag].take_if(|(end, _)| *end <= self.steady)
            {
                self.tag_invalidated(end, soft);
            }
        }
        let row = &mut self.rows[TAGGED_ROW];
        for (_, version) in self.tags.soft_ends.extract_if(.., |(end, _)| *end <= self.steady) {
            row.oldest_stale = row.oldest_stale.max(version);
        }
    }
}

impl World {
    pub fn invalidate_a_tag(&mut self) {
        let invalidation =
            Invalidation { soft: self.length_or_zero(), settle: self.length_or_zero() };
        if self.rng.random_bool(0.5) {
            let other: u8 = self.rng.random();
            return self.cache.invalidate_tag(&[other], invalidation);
        }
        let tag = self.rng.random_range(0..TAGS.len());
        self.cache.invalidate_tag(TAGS[tag], invalidation);
        let now = self.oracle.steady;
        self.oracle.tag_invalidated(now, invalidation.soft);
        if invalidation.settle > 0 {
            let (end, soft) = self.oracle.tags.settles[tag].unwrap_or((0, invalidation.soft));
            self.oracle.tags.settles[tag] =
                Some((end.max(now + invalidation.settle), soft.min(invalidation.soft)));
        }
        self.oracle.advance_tags();
    }

    pub fn replicate(&mut self, records: Vec<TagRecord>) {
        assert!(records.is_empty() || self.server.writes != Writes::Paused, "a write in a pause");
        self.replica.clock = self.cache.clock;
        for record in records {
            self.replica.follow_tags(TagRecord::decode(&record.encode()).unwrap());
        }
    }

    pub fn tag_fault(&mut self) {
        match self.rng.random_range(0..4) {
            0 if self.loses_history => {
                self.cache.dataset_replaced();
                self.oracle.tags.settles = Default::default();
            }
            1 if self.loses_history => {
                self.replica.dataset_replaced();
                self.cache.replicas_changed();
            }
            _ => {
                // The keys are the same on both, so swapping their histories is a failover.
                std::mem::swap(&mut self.cache.tag_history, &mut self.replica.tag_history);
                self.cache.set_role(false);
                self.replica.set_role(true);
                self.note("promotion");
            }
        }
        // The filter has stayed where it was, and so has lost nothing.
        self.server.filters.values_mut().for_each(|it| it.trust(self.cache.now(|| 0)).unwrap());
        self.cache.tick_as_primary(true);
    }

    /// A tag takes a value away only for a reason.
    pub fn check_tags(&mut self) {
        let facts =
            self.run(ROWS[TAGGED_ROW], |cache, key| cache.explain(key, &Read::default())).unwrap();
        let Some(state) = facts.text("tag_state") else { return };
        assert!(state != "unknown" || self.loses_history, "a value went cold");
        assert!(
            ["valid", "unknown"].contains(&state) || !self.oracle.tags.is_untouched,
            "{state} for no reason"
        );
        self.note(format!("tags {state}"));
    }

    /// A holder whose fill a tag has refused holds nothing any more.
    pub fn check_lease_has_ended(&mut self) {
        let facts =
            self.run(ROWS[TAGGED_ROW], |cache, key| cache.explain(key, &Read::default())).unwrap();
        let has_new_holder = self.oracle.holder(TAGGED_ROW).is_some();
        assert!(has_new_holder || facts.number("lease_ms").is_none(), "a spoilt lease stays");
        self.note("fill refused by a tag");
    }
}
