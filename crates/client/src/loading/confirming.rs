//! Waits until a marked filter has caught up with the start of a read.

use crate::connection::Deadline;
use futures_util::future::join_all;
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;
use tokio::time::sleep;

#[derive(Clone, Copy)]
pub(crate) struct ConfirmSettings {
    pub permits: u16,
    pub wait: Duration,
    pub interval: Duration,
}

pub(crate) struct Confirming {
    settings: ConfirmSettings,
    permits: Semaphore,
}

impl Confirming {
    pub fn new(settings: ConfirmSettings) -> Self {
        Self { settings, permits: Semaphore::new(settings.permits.into()) }
    }

    pub fn is_on(&self) -> bool {
        self.settings.permits > 0
    }

    /// For each id, whether it had no row when its read began. `None` if no permit is free.
    pub async fn confirm<'a, Ask: Future<Output = Option<Duration>>>(
        &self,
        reads: &[(&'a str, Instant)],
        mark_age_if_absent: &impl Fn(&'a str) -> Ask,
    ) -> Option<Vec<bool>> {
        let _permit = self.permits.try_acquire().ok()?;
        let deadline = Deadline::after(self.settings.wait);
        let mut confirmed = vec![false; reads.len()];
        let mut open: Vec<_> = reads.iter().zip(&mut confirmed).collect();
        while !open.is_empty() && !deadline.has_passed() {
            sleep(self.settings.interval.min(deadline.left())).await;
            let checks = open.into_iter().map(|(read @ (id, begun), is_confirmed)| async move {
                // Before the request, so that its time on the way counts against the mark.
                let waited = begun.elapsed();
                *is_confirmed = mark_age_if_absent(id).await?.as_millis() < waited.as_millis();
                (!*is_confirmed).then_some((read, is_confirmed))
            });
            open = join_all(checks).await.into_iter().flatten().collect();
        }
        Some(confirmed)
    }
}
