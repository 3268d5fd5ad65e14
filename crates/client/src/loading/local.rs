//! Answers kept in this process. One is served while every connection that could bring its
//! invalidation has stayed up. After that it is only good for an outage. Nothing reports a tag's
//! invalidation, so a tagged answer lasts `absent_ttl` at most, in an outage too.

use crate::commands::Answer;
use crate::connection::Listener;
use crate::outcome::Outcome;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A span of time in which no connection was lost. It holds its end.
type Epoch = Arc<OnceLock<Instant>>;

#[derive(Clone)]
struct Entry {
    outcome: Outcome,
    /// How often the cache had been cleared when this was kept.
    clearings: u64,
    /// For a tagged answer, how many tags this process had invalidated when it was asked for.
    tag_invalidations: Option<u64>,
    epoch: Epoch,
    asked_at: Instant,
    recheck_after: Duration,
    expires_after: Duration,
}

#[derive(Default)]
struct Reads {
    /// An invalidation removes the ticket, so the reply that it overtook is not kept.
    tickets: HashMap<String, u64>,
    issued: u64,
    epoch: Epoch,
}

pub(crate) struct LocalCache {
    entries: Option<moka::sync::Cache<String, Entry>>,
    clearings: AtomicU64,
    tag_invalidations: AtomicU64,
    reads: Mutex<Reads>,
    absent_ttl: Duration,
    outage_serving: Duration,
}

impl LocalCache {
    pub fn new(capacity: u64, absent_ttl: Duration, outage_serving: Duration) -> Self {
        Self {
            entries: (capacity > 0).then(|| moka::sync::Cache::new(capacity)),
            clearings: AtomicU64::new(0),
            tag_invalidations: AtomicU64::new(0),
            reads: Mutex::default(),
            absent_ttl,
            outage_serving,
        }
    }

    pub fn is_on(&self) -> bool {
        self.entries.is_some()
    }

    fn entry(&self, key: &str) -> Option<Entry> {
        self.entries.as_ref()?.get(key).filter(|entry| self.is_visible(entry))
    }

    fn is_visible(&self, entry: &Entry) -> bool {
        entry.clearings == self.clearings.load(Ordering::SeqCst)
            && entry.tag_invalidations.is_none_or(|count| {
                count == self.tag_invalidations.load(Ordering::SeqCst)
                    && entry.asked_at.elapsed() < self.absent_ttl
            })
    }

    pub fn get(&self, key: &str) -> Option<Outcome> {
        let entry = self.entry(key)?;
        let is_coherent =
            entry.epoch.get().is_none() && entry.asked_at.elapsed() < entry.recheck_after;
        is_coherent.then_some(entry.outcome)
    }

    /// An answer that was known to be right recently enough.
    pub fn get_in_outage(&self, key: &str) -> Option<Outcome> {
        let entry = self.entry(key)?;
        let grace =
            if entry.outcome == Outcome::Absent { Duration::ZERO } else { self.outage_serving };
        if entry.asked_at.elapsed() >= entry.expires_after.saturating_add(grace)
            || entry.epoch.get().is_some_and(|lost| lost.elapsed() >= self.outage_serving)
        {
            return None;
        }
        Some(match entry.outcome {
            Outcome::Hit(value) => Outcome::Stale(value),
            other => other,
        })
    }

    /// Call before asking Redis or the database. `None` without a local cache.
    pub fn begin<'a>(&'a self, key: &'a str) -> Option<Ticket<'a>> {
        self.entries.as_ref()?;
        let mut reads = self.reads.lock();
        reads.issued += 1;
        let (number, epoch) = (reads.issued, reads.epoch.clone());
        reads.tickets.insert(key.to_owned(), number);
        let tag_invalidations = self.tag_invalidations.load(Ordering::SeqCst);
        Some(Ticket {
            local: self,
            key,
            number,
            tag_invalidations,
            epoch,
            asked_at: Instant::now(),
        })
    }

    /// Hides every tagged answer, those still on their way too.
    pub fn forget_tagged(&self) {
        self.tag_invalidations.fetch_add(1, Ordering::SeqCst);
    }

    pub fn len(&self) -> u64 {
        self.entries.as_ref().map_or(0, |entries| {
            entries.run_pending_tasks();
            entries.iter().filter(|(_, entry)| self.is_visible(entry)).count() as u64
        })
    }
}

impl Listener for LocalCache {
    fn invalidate(&self, key: &str) {
        if let Some(entries) = &self.entries {
            self.reads.lock().tickets.remove(key);
            entries.invalidate(key);
        }
    }

    /// The old entries stay, unseen, until new ones displace them. Freeing them all at once would
    /// stall the reads.
    fn clear(&self) {
        let mut reads = self.reads.lock();
        reads.tickets.clear();
        self.clearings.fetch_add(1, Ordering::SeqCst);
    }

    fn distrust(&self) {
        std::mem::take(&mut self.reads.lock().epoch).get_or_init(Instant::now);
    }
}

/// The right to keep what one read brings back.
pub(crate) struct Ticket<'a> {
    local: &'a LocalCache,
    key: &'a str,
    number: u64,
    tag_invalidations: u64,
    epoch: Epoch,
    asked_at: Instant,
}

impl Ticket<'_> {
    /// Only for replies on the shared connection: no other is tracked.
    pub fn keep(self, answer: &Answer) {
        match answer {
            // Asking again half-way lets a read land in the server's early-refresh window.
            Answer::Ready { outcome: hit @ Outcome::Hit(_), time_left, is_tagged, .. } => {
                self.put(hit.clone(), *time_left / 2, *time_left, *is_tagged);
            }
            Answer::Ready { outcome: Outcome::Null, time_left, is_tagged, .. } => {
                self.put(Outcome::Null, *time_left, *time_left, *is_tagged);
            }
            Answer::Ready { outcome: Outcome::Absent, .. } => {
                self.put(Outcome::Absent, self.local.absent_ttl, self.local.absent_ttl, false);
            }
            Answer::Unguarded => {}
            _ => self.local.invalidate(self.key),
        }
    }

    /// Keeps a row that Redis never saw, for the outage alone.
    pub fn keep_for_outage(self, row: Option<Bytes>, is_tagged: bool) {
        let outcome = row.map_or(Outcome::Null, Outcome::Stale);
        self.put(outcome, Duration::ZERO, Duration::ZERO, is_tagged);
    }

    fn put(
        &self,
        outcome: Outcome,
        recheck_after: Duration,
        expires_after: Duration,
        is_tagged: bool,
    ) {
        let tag_invalidations = is_tagged.then_some(self.tag_invalidations);
        let (epoch, asked_at) = (self.epoch.clone(), self.asked_at);
        // Held over the insert, so that an invalidation comes wholly before or after it.
        let reads = self.local.reads.lock();
        let clearings = self.local.clearings.load(Ordering::SeqCst);
        let entry = Entry {
            outcome,
            clearings,
            tag_invalidations,
            epoch,
            asked_at,
            recheck_after,
            expires_after,
        };
        if let Some(entries) = &self.local.entries
            && reads.tickets.get(self.key) == Some(&self.number)
        {
            entries.insert(self.key.to_owned(), entry);
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut reads = self.local.reads.lock();
        if reads.tickets.get(self.key) == Some(&self.number) {
            reads.tickets.remove(self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tagged_hit() -> Answer {
        let outcome = Outcome::Hit("v".into());
        Answer::Ready { outcome, time_left: Duration::MAX, is_tagged: true, refresh: None }
    }

    #[test]
    fn a_reply_is_not_served_if_anything_overtook_it() {
        type Event = fn(&LocalCache);
        let events: [(Event, bool); 6] = [
            (|_| {}, true),
            (|local| local.invalidate("other"), true),
            (|local| local.invalidate("k"), false),
            (LocalCache::clear, false),
            (LocalCache::forget_tagged, false),
            (LocalCache::distrust, false),
        ];
        for (index, (event, is_served)) in events.into_iter().enumerate() {
            let local = LocalCache::new(10, Duration::MAX, Duration::MAX);
            let ticket = local.begin("k").unwrap();
            event(&local);
            ticket.keep(&tagged_hit());
            assert_eq!(local.get("k").is_some(), is_served, "event {index}");
            assert!(local.reads.lock().tickets.is_empty());
        }
    }
}
