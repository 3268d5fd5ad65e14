//! Exact counts of what happened under one policy.

use super::answer::Status;

#[derive(Clone, Copy)]
pub enum Event {
    Read,
    Load,
    Fill,
    FillRefused,
    LeaseLapsed,
    Wait,
    GateOpen,
    FalsePositive,
    FalseAbsent,
    BreakerTrip,
    TagMiss,
}

/// In the order of `Event`'s variants.
const EVENT_NAMES: [&str; 11] = [
    "reads",
    "loads",
    "fills",
    "fills_refused",
    "leases_lapsed",
    "waits",
    "gate_open",
    "false_positives",
    "false_absent",
    "breaker_trips",
    "tag_misses",
];

#[derive(Clone, Default)]
pub struct Counters {
    events: [u64; EVENT_NAMES.len()],
    statuses: [u64; Status::NAMES.len()],
}

impl Counters {
    #[inline]
    pub fn count(&mut self, event: Event) {
        self.events[event as usize] += 1;
    }

    /// A read that was answered at once.
    #[inline]
    pub fn count_read(&mut self, status: Status) {
        self.count(Event::Read);
        self.count_answer(status);
    }

    /// A read that blocks. `count_answer` follows when it ends.
    pub fn count_wait(&mut self) {
        self.count(Event::Read);
        self.count(Event::Wait);
    }

    pub fn count_answer(&mut self, status: Status) {
        self.statuses[status as usize] += 1;
    }

    pub fn reads(&self) -> u64 {
        self.events[Event::Read as usize]
    }

    pub fn add(&mut self, other: &Self) {
        let ours = self.events.iter_mut().chain(&mut self.statuses);
        for (ours, theirs) in ours.zip(other.events.iter().chain(&other.statuses)) {
            *ours += theirs;
        }
    }

    pub fn named(&self) -> Vec<(String, u64)> {
        let events = EVENT_NAMES.map(str::to_owned).into_iter().zip(self.events);
        let statuses = Status::NAMES.map(|name| name.to_string_lossy().to_lowercase());
        events.chain(statuses.into_iter().zip(self.statuses)).collect()
    }
}
