//! Serves the barriers. A *round* asks the database where its log ends, and releases the barriers that
//! had come by then once the log is applied up to there. One runs at a time, and only while any wait.

use super::context::Context;
use super::feed::{self, Feed};
use super::ledger::Ledger;
use crate::nodes::Connection;
use crate::text::milliseconds;
use anyhow::{Context as _, Result};
use dblog::{Bell, Log};
use redis::cmd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

/// The finest wait that a read of the log can keep.
const SHORTEST_READ: Duration = Duration::from_millis(1);
const LONGEST_LISTEN: Duration = Duration::from_secs(30);

/// For each node that has any, the number of the last barrier to release.
pub type Barriers = Vec<(usize, u64)>;

pub struct Round {
    pub barriers: Barriers,
    /// Of the catalog, if that may have changed since the last round.
    pub fingerprint: Option<String>,
}

/// Its threads end when it is dropped.
pub struct Rounds {
    pub bell: Arc<Bell>,
    /// By node: the last barrier that has come, and the last that a round has taken.
    arrived: Arc<[AtomicU64]>,
    taken: Vec<u64>,
    current: Option<Round>,
    interval: Duration,
    next_at: Instant,
    _listeners: Vec<Sender<()>>,
}

impl Rounds {
    pub fn start(context: &Arc<Context>, feed: &Feed, ledger: &Ledger) -> Result<Self> {
        let (nodes, bell) = (context.layout.primaries.len(), Arc::new(Bell::default()));
        let arrived: Arc<[AtomicU64]> = (0..nodes).map(|_| AtomicU64::new(0)).collect();
        let interval = Duration::from_secs(1) / context.config.round_rate;
        let mut listeners = Vec::new();
        for (node, key) in ledger.feed_keys() {
            let mut redis = Connection::to_module(&context.layout.primaries[node])?;
            let (arrived, bell, name, session) =
                (arrived.clone(), bell.clone(), feed.name.clone(), feed.session);
            let timeout = milliseconds((context.timeout / 2).clamp(SHORTEST_READ, LONGEST_LISTEN));
            listeners.push(context.repeat(move |_| {
                let after = arrived[node].load(SeqCst);
                let wait =
                    cmd("GUARD.FEEDWAIT").arg((&key, &name, session, after, &timeout)).clone();
                let mut reply = redis.call::<Option<u64>>(&wait);
                // As when this process has been stopped and continued. The node knows if the session is over.
                if redis.was_closed() {
                    redis = Connection::to_module(&redis.target)?;
                    reply = redis.call(&wait);
                }
                let last = reply?.context(feed::ENDED)?;
                if last <= after {
                    return Ok(Duration::ZERO);
                }
                arrived[node].store(last, SeqCst);
                bell.ring();
                // Those that come meanwhile are all taken by the next round.
                Ok(interval)
            }));
        }
        let (taken, next_at) = (vec![0; nodes], Instant::now());
        Ok(Self { bell, arrived, taken, current: None, interval, next_at, _listeners: listeners })
    }

    fn waiting(&self) -> Barriers {
        let last = self.arrived.iter().map(|last| last.load(SeqCst)).enumerate();
        last.filter(|(node, last)| *last > self.taken[*node]).collect()
    }

    /// How long the next read of the log may wait, if a round limits that.
    pub fn patience(&self) -> Option<Duration> {
        match self.current {
            Some(_) => Some(SHORTEST_READ),
            None if self.waiting().is_empty() => None,
            None => Some(self.next_at.saturating_duration_since(Instant::now() + SHORTEST_READ)),
        }
    }

    /// Begins a round if one is due. Returns one whose part of the log has all been read.
    pub fn advance(&mut self, log: &mut dyn Log) -> Result<Option<Round>> {
        let pause = self.next_at.saturating_duration_since(Instant::now());
        if self.current.is_none() && pause <= SHORTEST_READ && !self.waiting().is_empty() {
            thread::sleep(pause);
            self.next_at = Instant::now() + self.interval;
            // First, so that the answer is later than each of them.
            let barriers = self.waiting();
            barriers.iter().for_each(|(node, last)| self.taken[*node] = *last);
            let fingerprint = log.find_end().context("cannot find the end of the log")?;
            self.current = Some(Round { barriers, fingerprint });
        }
        let is_over = self.current.is_some() && log.has_read_to_end()?;
        Ok(self.current.take_if(|_| is_over))
    }
}
