//! GUARD.INVALIDATETAG, judging a fill by its tags, and keeping replicas told.

use super::{Cache, Invalidation};
use crate::Millis;
use crate::duration::SECOND;
use crate::tags::{self, Change, Stamp, Standing, TagRecord};
use crate::token::Token;
use rand::Rng;

/// A replica of a replica joins unannounced, so fills repeat where the history stands.
const TELL_EVERY: Millis = SECOND;
/// After the limit is lowered, so many tags are forgotten each tick.
const TRIM_AT_ONCE: usize = 10_000;
/// A new tag with its windows takes the room of two without.
const TRIM_EACH_CHANGE: usize = 3;
/// After a write pause any number of settle windows may be due. A command ends so many, and a tick
/// so many. Those that are left are judged as if they had ended.
const SETTLES_A_COMMAND: usize = 32;
const SETTLES_A_TICK: usize = 4000;

impl Cache {
    /// How a fill with these tags stands, and what to stamp it with.
    pub(super) fn judge_fill(&mut self, token: Option<Token>, hashes: &[u8]) -> (Standing, Stamp) {
        self.end_tag_settles();
        tags::each(hashes).for_each(|tag| self.end_settle_of(tag));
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
        let tag = tags::hash(tag);
        self.end_tag_settles();
        self.end_settle_of(tag);
        let change = Change { tag, at: self.clock.wall(), soft, settle, ends_settle: false };
        let record = self.tag_history.invalidate(change, self.clock);
        self.deferred().replicate.push(record);
        self.trim_tags_by(TRIM_EACH_CHANGE);
        self.tag_invalidations += 1;
    }

    #[inline]
    pub(super) fn end_tag_settles(&mut self) {
        self.end_some_settles(SETTLES_A_COMMAND);
    }

    #[inline]
    fn end_some_settles(&mut self, most: usize) {
        for _ in 0..most {
            let Some(record) = self.tag_history.end_a_settle(self.clock) else { return };
            self.deferred().replicate.push(record);
        }
    }

    /// Out of turn, since nothing with this tag can be stored until then.
    fn end_settle_of(&mut self, tag: u64) {
        if let Some(record) = self.tag_history.end_settle_of(tag, self.clock) {
            self.deferred().replicate.push(record);
        }
    }

    fn tell_replicas(&mut self) {
        let record = self.tag_history.record(self.clock);
        self.deferred().replicate.push(record);
        self.tell_replicas_at = self.clock.steady() + TELL_EVERY;
        self.has_untold_replica = false;
    }

    /// For a primary that may write. Until tags are used it sends nothing.
    pub fn tick_as_primary(&mut self, has_tagged_entries: bool) {
        self.end_some_settles(SETTLES_A_TICK);
        let is_needed =
            has_tagged_entries || self.tag_history.record(self.clock).settle_ends.is_some();
        if self.has_untold_replica && is_needed {
            self.tell_replicas();
        }
    }

    pub(super) fn trim_tags(&mut self) {
        self.trim_tags_by(TRIM_AT_ONCE);
    }

    fn trim_tags_by(&mut self, most: usize) {
        self.tags_forgotten += self.tag_history.trim(self.tag_limit, most);
    }

    pub fn follow_tags(&mut self, record: TagRecord) {
        self.tag_history.follow(record, self.clock);
        self.trim_tags_by(TRIM_EACH_CHANGE);
    }

    /// A replica may not know where the history stands.
    pub fn replicas_changed(&mut self) {
        self.has_untold_replica = true;
        self.tell_replicas_at = 0;
    }

    /// The keys have been loaded or flushed.
    pub fn dataset_replaced(&mut self) {
        self.end_sessions();
        self.tag_history.restart(self.rng.next_u64(), self.clock);
        self.replicas_changed();
    }
}
