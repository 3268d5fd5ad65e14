//! The end of a wait.

use std::time::{Duration, Instant};
use tokio::time::sleep;

pub(crate) const LONGEST_SERVER_WAIT: Duration = Duration::from_secs(60);
pub(crate) const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    start: Instant,
    length: Duration,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { start: Instant::now(), length }
    }

    pub fn left(self) -> Duration {
        self.length.saturating_sub(self.start.elapsed())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    /// Keeps a caller that cannot block on the server from asking in a tight loop.
    pub async fn pause(self) {
        sleep(POLL.min(self.left())).await;
    }
}
