//! A job on a thread of its own, so that a node that hangs holds up nothing else.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

/// The thread ends once this is dropped and its job has returned.
pub struct BackgroundJob<T> {
    starts: Sender<()>,
    outcomes: Receiver<T>,
    /// Present until the outcome has been taken.
    started_at: Option<Instant>,
}

impl<T: Send + 'static> BackgroundJob<T> {
    pub fn new(mut job: impl FnMut() -> T + Send + 'static) -> Self {
        let ((starts, started), (sender, outcomes)) = (channel(), channel());
        thread::spawn(move || started.iter().try_for_each(|()| sender.send(job())));
        Self { starts, outcomes, started_at: None }
    }

    /// Does nothing while the last run is still out.
    pub fn start(&mut self) {
        if self.started_at.is_none() {
            self.started_at = Some(Instant::now());
            self.starts.send(()).ok();
        }
    }

    /// Waits until the run is `patience` old, so an overdue one costs no more time.
    pub fn outcome(&mut self, patience: Duration) -> Option<T> {
        let left = patience.saturating_sub(self.started_at?.elapsed());
        let outcome = self.outcomes.recv_timeout(left).ok()?;
        self.started_at = None;
        Some(outcome)
    }
}
