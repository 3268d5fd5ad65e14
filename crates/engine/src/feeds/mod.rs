//! The followers that keep this node's keys current, and the barriers that wait for them.
//!
//! A node learns of a feed from a command or from a stored key. It forgets one only when it is told
//! to, so an eviction, a flush or a slot's move cannot make a followed key look unfollowed.

mod barriers;
mod declaration;
mod feed;
mod proof;
mod suspects;

pub use barriers::{Awaiting, Ending, MOST_WAITERS, Passage, Report, Unblocked};
pub use declaration::{Declaration, FedCache};
pub use feed::{BarrierCounts, Feed};
pub use proof::{Standing, session_text};

use crate::filter::Now;
use crate::{Error, Millis};
use barriers::Barriers;
use smallvec::SmallVec;
use std::collections::VecDeque;
use suspects::Suspects;

const MOST_FEEDS: usize = 1024;
const MOST_REMOVED: usize = 64;

#[derive(Default)]
pub struct Feeds {
    all: Vec<Feed>,
    /// With their databases, oldest first. Clients remember a feed, and must be told of its end.
    removed: VecDeque<(i32, Declaration)>,
    barriers: Barriers,
    pub(crate) suspects: Suspects,
}

/// The indexes of a feed and of one of its caches.
type Place = (usize, usize);

/// The caches that have a key's longest followed prefix. Each of them can invalidate it.
pub struct Cover<'a> {
    pub prefix: &'a str,
    places: SmallVec<[Place; 2]>,
}

/// What a node can vouch for under one key.
#[derive(Clone, Copy, Default)]
pub struct Vouched {
    pub untagged_markers: bool,
    pub tagged_markers: bool,
    pub values: bool,
}

impl Feeds {
    pub fn all(&self) -> &[Feed] {
        &self.all
    }

    fn find(&self, database: i32, name: &[u8]) -> Option<usize> {
        let is_it = |it: &Feed| it.database == database && it.declaration.name.as_bytes() == name;
        self.all.iter().position(is_it)
    }

    /// Returns its index. With `is_stored`, it comes from a key, which may be an old copy.
    pub fn declare(&mut self, database: i32, text: &[u8], is_stored: bool) -> Result<usize, Error> {
        let is_same = |feed: &Feed| feed.database == database && *feed.text == *text;
        if let Some(index) = self.all.iter().position(is_same) {
            return Ok(index);
        }
        let declaration = Declaration::parse(text)
            .map_err(|why| Error::Refused(format!("the declaration {why}")))?;
        match self.find(database, declaration.name.as_bytes()) {
            Some(index) if is_stored && self.all[index].session.is_some() => Ok(index),
            Some(index) => {
                self.all[index].redeclare(declaration, text);
                Ok(index)
            }
            None if self.all.len() >= MOST_FEEDS => {
                Err(Error::Refused(format!("a node has at most {MOST_FEEDS} feeds")))
            }
            None => {
                self.all.push(Feed::new(database, declaration, text));
                Ok(self.all.len() - 1)
            }
        }
    }

    pub fn reset_counters(&mut self) {
        self.all.iter_mut().for_each(|feed| feed.barriers = BarrierCounts::default());
    }

    fn caches(&self, database: i32) -> impl Iterator<Item = (Place, &FedCache)> {
        let feeds = self.all.iter().enumerate().filter(move |(_, feed)| feed.database == database);
        feeds.flat_map(|(feed, it)| {
            it.declaration.caches.iter().enumerate().map(move |(cache, it)| ((feed, cache), it))
        })
    }

    /// `None` for a key that nobody follows.
    pub fn cover(&self, database: i32, key: &[u8]) -> Option<Cover<'_>> {
        let mut cover: Option<Cover> = None;
        for (place, cache) in self.caches(database) {
            match (cache.prefix_of(key), &mut cover) {
                (None, _) => {}
                (Some(prefix), Some(it)) if prefix.len() < it.prefix.len() => {}
                (Some(prefix), Some(it)) if prefix == it.prefix => it.places.push(place),
                (Some(prefix), _) => cover = Some(Cover { prefix, places: [place][..].into() }),
            }
        }
        cover
    }

    /// Each feed of the cover, with the number of its cache.
    pub fn members<'a>(&'a self, cover: &'a Cover) -> impl Iterator<Item = (&'a Feed, usize)> {
        cover.places.iter().map(|(feed, cache)| (&self.all[*feed], *cache))
    }

    /// For a read that has no value: the key to await, before it says that there is no row. It is empty
    /// where the follower has been removed.
    #[inline]
    pub fn barrier_after_miss(
        &mut self,
        database: impl FnOnce() -> i32,
        key: &[u8],
    ) -> Option<String> {
        if self.all.is_empty() && self.removed.is_empty() {
            return None;
        }
        let database = database();
        let Some(Cover { prefix, places }) = self.cover(database, key) else {
            let removed = self.removed.iter().filter(|(of, _)| *of == database);
            let mut caches = removed.flat_map(|(_, declaration)| &declaration.caches);
            return caches.any(|cache| cache.prefix_of(key).is_some()).then(String::new);
        };
        let prefix = prefix.to_owned();
        places.into_iter().for_each(|(feed, cache)| self.all[feed].misses[cache] += 1);
        Some(prefix)
    }

    fn feeder_of(&self, database: i32, filter: &[u8]) -> Option<(Place, &FedCache)> {
        self.caches(database).find(|(_, cache)| cache.feeds_filter(filter))
    }

    /// Markers need a proof. Values may have, in its place, a feed that is younger than `max_age`.
    pub fn vouch(
        &self,
        (database, key): (i32, &[u8]),
        proof: &[u8],
        max_age: Millis,
        now: Now,
    ) -> Vouched {
        let Some(cover) = self.cover(database, key) else { return Vouched::default() };
        let mut all = Vouched { untagged_markers: true, tagged_markers: true, values: true };
        for (feed, cache) in self.members(&cover) {
            let session = feed.session(now).map(|session| session.number);
            let proved = session.map(|it| proof::standing_in(proof, it, cache)).unwrap_or_default();
            // Both times are rounded down, so an equal age may be a little more.
            let is_young = feed.age(now).is_some_and(|age| age < max_age)
                && feed.standing(cache, now) == Standing::Current;
            all.untagged_markers &= proved >= Standing::MarkersCurrent;
            all.tagged_markers &= proved == Standing::Current;
            all.values &= (proved == Standing::Current || is_young)
                && feed.declaration.caches[cache].could_invalidate(cover.prefix, key);
        }
        all
    }

    /// The key to await for a marked filter, and the session that the proof must then have. One that
    /// something else marks counts as a feed of its own, for as long as its marks are honoured.
    pub fn barrier_of_filter(
        &self,
        database: i32,
        name: &[u8],
        now: Now,
    ) -> (Vec<u8>, Option<u64>) {
        match self.feeder_of(database, name) {
            Some(((feed, _), cache)) => (
                cache.first_shard().unwrap_or_default().into(),
                self.all[feed].session(now).map(|session| session.number),
            ),
            None => (name.to_vec(), Some(now.timeline())),
        }
    }

    /// Whether the ABSENT of a filter whose mark has that age is true as of the proof's barrier.
    pub fn confirms_absent(
        &self,
        (database, filter): (i32, &[u8]),
        mark_age: Millis,
        proof: &[u8],
        now: Now,
    ) -> bool {
        let session = self.barrier_of_filter(database, filter, now).1;
        mark_age > 0 && session.is_some_and(|session| proof::has_session(proof, session))
    }
}
