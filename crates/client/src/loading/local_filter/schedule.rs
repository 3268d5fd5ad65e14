//! When one shard's next sync is sent, if at all.

use std::time::{Duration, Instant};

/// What a sync leaves to do.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// The copy is current. The next sync is for whoever asks, after this pause.
    OnDemand(Duration),
    /// More is to come, whether or not anyone asks.
    Chunk(Duration),
    /// There is no current copy, and no use in asking before this pause is over.
    Rest(Duration),
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Whether a task is sending the syncs.
    pub is_running: bool,
    pub is_copying: bool,
    /// The start of the latest read that needs a sync, until one is sent after it.
    wanted_after: Option<Instant>,
    last_sent: Option<Instant>,
    not_before: Option<Instant>,
}

impl Schedule {
    /// Returns whether the caller must start the task.
    pub fn ask(&mut self, begun: Instant) -> bool {
        self.wanted_after = self.wanted_after.max(Some(begun));
        !std::mem::replace(&mut self.is_running, true)
    }

    /// The same, for a read that does not wait. It leaves nothing to be sent later.
    pub fn ask_if_due(&mut self, now: Instant) -> bool {
        !self.is_running && self.not_before.is_none_or(|time| time <= now) && self.ask(now)
    }

    /// `None` ends the task.
    pub fn pause(&mut self, now: Instant) -> Option<Duration> {
        let is_wanted = self.wanted_after.is_some() && self.wanted_after >= self.last_sent;
        self.is_running = self.is_copying || is_wanted;
        let pause = self.not_before.map_or(Duration::ZERO, |time| time.duration_since(now));
        self.is_running.then_some(pause)
    }

    pub fn ended(&mut self, sent_at: Instant, next: Next) {
        let (Next::OnDemand(pause) | Next::Chunk(pause) | Next::Rest(pause)) = next;
        self.last_sent = Some(sent_at);
        self.not_before = Some(sent_at + pause);
        self.is_copying = matches!(next, Next::Chunk(_));
        if !matches!(next, Next::OnDemand(_)) {
            // Those reads have gone to the server.
            self.wanted_after = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_read_during_a_sync_gets_another_and_one_from_before_it_does_not() {
        let (start, mut schedule) = (Instant::now(), Schedule::default());
        assert!(schedule.ask(start));
        assert_eq!(schedule.pause(start), Some(Duration::ZERO));
        assert!(!schedule.ask(start + 2 * MS));
        schedule.ended(start + MS, Next::OnDemand(5 * MS));
        assert_eq!(schedule.pause(start + 3 * MS), Some(3 * MS));
        assert!(!schedule.ask(start + 2 * MS));
        schedule.ended(start + 6 * MS, Next::OnDemand(5 * MS));
        assert_eq!(schedule.pause(start + 7 * MS), None);
    }

    #[test]
    fn a_copy_is_finished_unasked_and_a_rest_is_kept() {
        let (start, mut schedule) = (Instant::now(), Schedule::default());
        assert!(schedule.ask_if_due(start));
        schedule.ended(start + MS, Next::Chunk(5 * MS));
        assert_eq!(schedule.pause(start + MS), Some(5 * MS));
        schedule.ask(start + 7 * MS);
        schedule.ended(start + 6 * MS, Next::Rest(1000 * MS));
        assert_eq!(schedule.pause(start + 8 * MS), None);
        assert!(!schedule.ask_if_due(start + 1005 * MS));
        assert!(schedule.ask_if_due(start + 1006 * MS));
    }
}
