//! Shares GUARD.AWAIT: one is in flight for each key that is awaited, and a read takes the next.
//!
//! The one in flight was sent before the read asked, and so may not cover a commit that it must see.

use crate::commands::{Passage, Proof, await_feed};
use crate::connection::Link;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

#[derive(Clone, Copy)]
pub(crate) struct ConfirmSettings {
    pub permits: u16,
    pub wait: Duration,
    pub interval: Duration,
}

pub(crate) struct Barriers {
    settings: ConfirmSettings,
    link: Arc<Link>,
    permits: Semaphore,
    /// For each key that has a task, the barrier that it will send next.
    next: Mutex<HashMap<String, watch::Sender<Option<Proof>>>>,
    warned: Mutex<HashSet<String>>,
}

impl Barriers {
    pub fn new(settings: ConfirmSettings, link: Arc<Link>) -> Arc<Self> {
        // With confirming off, `max_staleness` still needs its barriers.
        let permits =
            Semaphore::new(if settings.permits == 0 { u16::MAX } else { settings.permits }.into());
        Arc::new(Self { settings, link, permits, next: Mutex::default(), warned: Mutex::default() })
    }

    pub fn confirms(&self) -> bool {
        self.settings.permits > 0
    }

    /// For each key, the proof of a barrier that was sent after this call. A batch takes one permit.
    pub async fn pass<'a>(
        self: &Arc<Self>,
        keys: impl Iterator<Item = &'a str>,
    ) -> HashMap<String, Proof> {
        let Some(_permit) = self.permits.try_acquire().ok().filter(|_| !self.link.is_down()) else {
            return HashMap::new();
        };
        let passes = HashSet::<&str>::from_iter(keys).into_iter().map(|key| {
            let mut barrier = self.join_next(key);
            async move {
                barrier.changed().await.ok()?;
                Some((key.to_owned(), barrier.borrow().clone()?))
            }
        });
        join_all(Vec::from_iter(passes)).await.into_iter().flatten().collect()
    }

    fn join_next(self: &Arc<Self>, key: &str) -> watch::Receiver<Option<Proof>> {
        let mut next = self.next.lock();
        if let Some(barrier) = next.get(key) {
            return barrier.subscribe();
        }
        let barrier = next.entry(key.to_owned()).or_default().subscribe();
        drop(next);
        // A runtime that shuts down drops the task, and must leave no read waiting for it.
        let task = scopeguard::guard((self.clone(), key.to_owned()), |(barriers, key)| {
            barriers.next.lock().remove(&key);
        });
        self.link.spawn(async move {
            while let Some(barrier) = task.0.take_next(&task.1) {
                let sent_at = Instant::now();
                barrier.send_replace(task.0.send(&task.1).await);
                if let Some(rest) = task.0.settings.interval.checked_sub(sent_at.elapsed()) {
                    sleep(rest).await;
                }
            }
            scopeguard::ScopeGuard::into_inner(task);
        });
        barrier
    }

    /// `None` if nobody has joined it, which ends the key's task.
    fn take_next(&self, key: &str) -> Option<watch::Sender<Option<Proof>>> {
        let mut next = self.next.lock();
        let barrier = next.get_mut(key).filter(|it| it.receiver_count() > 0).map(std::mem::take);
        if barrier.is_none() {
            next.remove(key);
        }
        barrier
    }

    async fn send(&self, key: &str) -> Option<Proof> {
        let cause = match await_feed(&self.link, key, self.settings.wait).await {
            Ok(Passage::Passed(proof)) => return Some(proof),
            Ok(Passage::Failed) => return None,
            Ok(Passage::Unfollowed) => "no follower has that prefix".to_owned(),
            Err(error) => error.to_string(),
        };
        if self.warned.lock().insert(key.to_owned()) {
            log::warn!("reads under {key:?} cannot be confirmed, so they load: {cause}");
        }
        None
    }
}
