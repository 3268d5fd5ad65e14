//! GUARD.INVALIDATETAG, judging a key by its tags, and keeping replicas told.

use super::{Cache, Invalidation};
use crate::engine::duration::SECOND;
use crate::engine::entry::{Content, Entry};
use crate::engine::keyspace::{Keyspace, Kind};
use crate::engine::tags::{self, Change, Stamp, Standing, TagRecord};
use crate::engine::token::Token;
use crate::engine::{Error, FOREVER, Millis};
use rand::Rng;

/// A replica of a replica joins unannounced, so fills repeat where the history stands.
const TELL_EVERY: Millis = SECOND;
/// After the limit is lowered, so many tags are forgotten each tick.
const TRIM_AT_ONCE: usize = 10_000;

/// What is in force in a key.
pub(super) struct Look {
    pub entry: Entry,
    /// Of a tagged value or marker, even one that its tags have removed: their number and verdict.
    pub tags: Option<(u16, Standing)>,
}

impl Look {
    #[inline]
    pub fn is_lost_to_a_tag(&self) -> bool {
        self.tags.is_some() && self.entry.content == Content::Nothing
    }
}

impl Content {
    /// What is left of it, given the standing of its tags.
    pub(super) fn judged(self, standing: Standing, now: Millis) -> Self {
        match standing {
            Standing::Valid => self,
            Standing::Outdated { age, time_left } => {
                self.outdated(now.saturating_sub(age), now + time_left)
            }
            Standing::Invalidated | Standing::Unknown => Self::Nothing,
        }
    }
}

impl Cache {
    /// The one place where a stored entry is read. The key is open, and of this `kind`.
    #[inline(always)]
    pub(super) fn look<K: Keyspace>(&self, keys: &mut K, kind: Kind) -> Result<Look, Error> {
        let now = self.clock.wall();
        let expiry = keys.expiry().map_or(FOREVER, |expiry| expiry.min(FOREVER));
        let (entry, body) = match kind {
            Kind::String if now < expiry => {
                return Ok(Look { entry: Entry::plain(expiry), tags: None });
            }
            Kind::String | Kind::Absent => return Ok(Look { entry: Entry::default(), tags: None }),
            Kind::Entry => Entry::decode(keys.bytes())?,
            Kind::Other => return Err(Error::WrongType("key")),
        };
        let mut entry = entry.at(now, expiry);
        let Some(tags) = entry.tags else { return Ok(Look { entry, tags: None }) };
        let standing = self.tag_history.standing(tags.stamp, body.hashes, self.clock);
        entry.set_content(entry.content.judged(standing, now));
        Ok(Look { entry, tags: Some((tags.count, standing)) })
    }

    #[inline]
    pub(super) fn entry<K: Keyspace>(&self, keys: &mut K, kind: Kind) -> Result<Entry, Error> {
        self.look(keys, kind).map(|look| look.entry)
    }

    /// How a fill with these tags stands, and what to stamp it with.
    pub(super) fn judge_fill(&mut self, token: Option<Token>, hashes: &[u8]) -> (Standing, Stamp) {
        self.end_tag_settles();
        if self.tell_replicas_at <= self.clock.steady() {
            self.tell_replicas();
        }
        let present = self.tag_history.present();
        let Some(token) = token else { return (Standing::Valid, present) };
        let Some(granted) = self.tag_history.stamp_of(token) else {
            return (Standing::Unknown, present);
        };
        match self.tag_history.standing(granted, hashes, self.clock) {
            Standing::Valid => (Standing::Valid, present),
            standing => (standing, granted),
        }
    }

    pub fn invalidate_tag(&mut self, tag: &[u8], Invalidation { soft, settle }: Invalidation) {
        self.end_tag_settles();
        let change = Change {
            tag: tags::hash(tag),
            at: self.clock.wall(),
            soft,
            settle,
            ends_settle: false,
        };
        let record = self.tag_history.invalidate(change, self.clock);
        self.errands().replicate.push(record);
        self.tag_history.trim(self.most_tags, 1);
        self.tag_invalidations += 1;
    }

    #[inline]
    pub(super) fn end_tag_settles(&mut self) {
        while let Some(record) = self.tag_history.end_a_settle(self.clock) {
            self.errands().replicate.push(record);
        }
    }

    fn tell_replicas(&mut self) {
        let record = self.tag_history.record(self.clock);
        self.errands().replicate.push(record);
        self.tell_replicas_at = self.clock.steady() + TELL_EVERY;
        self.has_untold_replica = false;
    }

    /// For a primary that may write. Until tags are used it sends nothing, so that replicas with the
    /// first release can follow.
    pub fn tick_as_primary(&mut self, has_tagged_entries: bool) {
        self.end_tag_settles();
        let is_needed =
            has_tagged_entries || self.tag_history.record(self.clock).settle_ends.is_some();
        if self.has_untold_replica && is_needed {
            self.tell_replicas();
        }
    }

    pub(super) fn trim_tags(&mut self) {
        self.tag_history.trim(self.most_tags, TRIM_AT_ONCE);
    }

    pub fn follow_tags(&mut self, record: TagRecord) {
        self.tag_history.follow(record, self.clock);
        self.tag_history.trim(self.most_tags, 1);
    }

    /// A replica may not know where the history stands.
    pub fn replicas_changed(&mut self) {
        self.has_untold_replica = true;
        self.tell_replicas_at = 0;
    }

    /// The keys have been loaded or flushed.
    pub fn dataset_replaced(&mut self) {
        self.tag_history.restart(self.rng.next_u64(), self.clock);
        self.replicas_changed();
    }
}
