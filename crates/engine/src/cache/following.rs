//! What a follower tells the cache, and what that sets off.

use super::{Cache, LogLine};
use crate::clock::Clock;
use crate::counters::Event;
use crate::duration::SECOND;
use crate::feeds::{Feeds, Report};
use crate::filter::Now;
use crate::{Error, quoted};

impl Cache {
    /// Lends the feeds with the time in that database, and has the waiters that it serves unblocked.
    pub fn with_feeds<R>(
        &mut self,
        database: i32,
        change: impl FnOnce(&mut Feeds, (Clock, Now)) -> R,
    ) -> R {
        let present = (self.clock, self.now(|| database));
        let outcome = change(&mut self.feeds, present);
        let served = self.feeds.take_unblocked();
        if !served.is_empty() {
            self.deferred().unblock.extend(served);
        }
        outcome
    }

    pub(super) fn end_sessions(&mut self) {
        self.with_feeds(0, |feeds, _| feeds.end_sessions());
    }

    /// False if the report's session has ended here.
    pub fn take_report(
        &mut self,
        database: i32,
        name: &[u8],
        report: Report,
    ) -> Result<bool, Error> {
        let has_mark = report.mark.is_some();
        let is_taken = self.with_feeds(database, |feeds, present| {
            feeds.take_report((database, name), report, present)
        })?;
        if has_mark {
            for key in self.feeds.take_proved_suspects(database, self.now(|| database)) {
                self.count_false_absent(&key);
            }
        }
        Ok(is_taken)
    }

    /// An audit has found a row that its filter lacks.
    pub(super) fn suspect_filter(&mut self, database: i32, key: &[u8]) {
        match self.feeds.cover(database, key) {
            Some(_) => self.feeds.suspects.add(database, key, self.clock.wall()),
            None => self.count_false_absent(key),
        }
    }

    fn count_false_absent(&mut self, key: &[u8]) {
        self.policies.of(key).counters.count(Event::FalseAbsent);
        // A dry run on an empty filter would otherwise log every load.
        if self.clock.steady() >= self.next_audit_warning {
            self.next_audit_warning = self.clock.steady() + SECOND;
            self.log(LogLine::Warning(format!(
                "false_absent: {} exists, but its filter lacks the id; rebuild it",
                quoted(key)
            )));
        }
    }
}
