//! The last invalidation of each tag, oldest first. Times are on the steady clock.

use super::Standing;
use crate::Millis;
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};

/// A map pauses the server while it grows, so each is kept small.
const SHARDS: usize = 256;
/// About what a tag takes in the maps, and what its windows add to that.
pub const ROW_BYTES: u64 = 120;
const WINDOWS_BYTES: u64 = 104;

struct Row {
    /// The sequence number of the last invalidation, which was hard unless there is a soft window.
    last: u64,
    windows: Option<Box<Windows>>,
}

#[derive(Clone, Copy, Default)]
struct Windows {
    soft: Option<Soft>,
    settle: Option<Settle>,
}

#[derive(Clone, Copy)]
struct Soft {
    /// The sequence number of the last hard invalidation before it.
    hard: u64,
    since: Millis,
    until: Millis,
}

/// A second invalidation that is due at `end`.
#[derive(Clone, Copy)]
pub struct Settle {
    pub end: Millis,
    /// Zero for a hard one.
    pub soft: Millis,
}

/// What leaves the table with a row.
pub struct Dropped {
    pub sequence: u64,
    pub at: Millis,
    pub settle_end: Option<Millis>,
}

pub struct Table {
    shards: Vec<HashMap<u64, Row>>,
    /// A tag's hash and the time, by the sequence number of its last invalidation.
    by_age: BTreeMap<u64, (u64, Millis)>,
    /// The end of each settle window, with its tag's hash.
    settling: BTreeSet<(Millis, u64)>,
    rows_with_windows: u64,
}

impl Default for Table {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| HashMap::default()).collect();
        Self { shards, by_age: BTreeMap::new(), settling: BTreeSet::new(), rows_with_windows: 0 }
    }
}

fn soft_standing(since: Millis, until: Millis, now: Millis) -> Standing {
    match now < until {
        true => Standing::Outdated { age: now.saturating_sub(since), time_left: until - now },
        false => Standing::Invalidated,
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.by_age.len()
    }

    pub fn bytes(&self) -> u64 {
        self.len() as u64 * ROW_BYTES + self.rows_with_windows * WINDOWS_BYTES
    }

    #[inline]
    fn row(&self, tag: u64) -> Option<&Row> {
        self.shards[tag as usize % SHARDS].get(&tag)
    }

    #[inline]
    pub fn standing(&self, tag: u64, sequence: u64, now: Millis) -> Standing {
        let Some(row) = self.row(tag) else { return Standing::Valid };
        let Windows { soft, settle } = row.windows.as_deref().copied().unwrap_or_default();
        let first = match soft {
            _ if row.last <= sequence => Standing::Valid,
            Some(soft) if soft.hard <= sequence => soft_standing(soft.since, soft.until, now),
            _ => Standing::Invalidated,
        };
        // Until its second invalidation is made, a window that has ended holds against any stamp.
        let due = settle.filter(|settle| settle.end <= now);
        due.map_or(first, |Settle { end, soft }| first.and(soft_standing(end, end + soft, now)))
    }

    /// `soft` is zero for a hard invalidation. A `settle` window joins one that is open.
    pub fn invalidate(
        &mut self,
        tag: u64,
        sequence: u64,
        at: Millis,
        soft: Millis,
        settle: Option<Settle>,
    ) {
        let row =
            self.shards[tag as usize % SHARDS].entry(tag).or_insert(Row { last: 0, windows: None });
        let old = row.windows.as_deref().copied().unwrap_or_default();
        let soft = (soft > 0).then(|| match old.soft.filter(|open| at < open.until) {
            Some(open) => Soft { hard: open.hard, since: at, until: open.until.min(at + soft) },
            None => Soft { hard: row.last, since: at, until: at + soft },
        });
        let settle = match (old.settle, settle) {
            (Some(old), Some(new)) => {
                self.settling.remove(&(old.end, tag));
                Some(Settle { end: old.end.max(new.end), soft: old.soft.min(new.soft) })
            }
            (old, new) => old.or(new),
        };
        self.settling.extend(settle.map(|settle| (settle.end, tag)));
        self.by_age.remove(&row.last);
        self.by_age.insert(sequence, (tag, at));
        row.last = sequence;
        self.rows_with_windows -= u64::from(row.windows.is_some());
        row.windows =
            (soft.is_some() || settle.is_some()).then(|| Box::new(Windows { soft, settle }));
        self.rows_with_windows += u64::from(row.windows.is_some());
    }

    /// The tag whose settle window ends first, if it has ended.
    #[inline]
    pub fn due_settle(&self, now: Millis) -> Option<u64> {
        self.settling.first().filter(|(end, _)| *end <= now).map(|(_, tag)| *tag)
    }

    /// Only if it ends by then.
    pub fn close_settle(&mut self, tag: u64, by: Millis) -> Option<Settle> {
        let row = self.shards[tag as usize % SHARDS].get_mut(&tag)?;
        let settle = row.windows.as_mut()?.settle.take_if(|settle| settle.end <= by)?;
        self.settling.remove(&(settle.end, tag));
        Some(settle)
    }

    /// When the first and the last settle window end.
    pub fn settle_ends(&self) -> Option<(Millis, Millis)> {
        Some((self.settling.first()?.0, self.settling.last()?.0))
    }

    pub fn drop_oldest(&mut self) -> Option<Dropped> {
        let (sequence, (tag, at)) = self.by_age.pop_first()?;
        let settle_end = self.close_settle(tag, Millis::MAX).map(|settle| settle.end);
        let shard = &mut self.shards[tag as usize % SHARDS];
        self.rows_with_windows -=
            u64::from(shard.remove(&tag).is_some_and(|it| it.windows.is_some()));
        if shard.len() < shard.capacity() / 8 {
            shard.shrink_to_fit();
        }
        Some(Dropped { sequence, at, settle_end })
    }
}
