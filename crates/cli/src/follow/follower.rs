//! The follower's settings and state, which outlive a session.

use super::config::Config;
use super::inspector::Passes;
use super::status::Status;
use crate::target::Target;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub struct Follower {
    pub config: Config,
    pub target: Target,
    pub status: Arc<Status>,
    pub passes: Passes,
    pub is_stopping: Arc<AtomicBool>,
}

impl Follower {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// Ends early when it is told to stop.
    pub fn pause(&self, length: Duration) {
        let start = Instant::now();
        while start.elapsed() < length && !self.is_stopping() {
            thread::sleep(Duration::from_millis(20));
        }
    }
}
