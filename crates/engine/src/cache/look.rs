//! Reads what a key holds, less what time and its tags have taken away.

use super::Cache;
use crate::entry::{Content, Entry};
use crate::keyspace::{Keyspace, Kind};
use crate::tags::Standing;
use crate::{Error, FOREVER, Millis};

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
}
