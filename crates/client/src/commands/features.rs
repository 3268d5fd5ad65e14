//! The options of GUARD.GET that an older module lacks.

use crate::connection::Deadline;
use parking_lot::RwLock;
use std::time::Duration;

/// How long a module that lacked an option is taken to lack it. It may be upgraded meanwhile.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Features {
    pub(super) gate: Feature,
    pub(super) brief: Feature,
}

#[derive(Default)]
pub(super) struct Feature {
    missing_until: RwLock<Option<Deadline>>,
}

impl Feature {
    pub fn is_usable(&self) -> bool {
        self.missing_until.read().is_none_or(Deadline::has_passed)
    }

    pub fn note_missing(&self) {
        *self.missing_until.write() = Some(Deadline::after(RETRY));
    }
}
