//! All that the module keeps outside the keyspace. None of it is saved or replicated.

use super::waiters::{Verdict, Wish};
use crate::engine::Millis;
use crate::engine::callers::Callers;
use crate::engine::hot_keys::HotKeys;
use crate::engine::queue::{Queue, Ticket};
use crate::engine::zones::Zones;
use crate::host::Global;
use lazy_static::lazy_static;
use rand::Rng;
use rand::rngs::StdRng;
use std::collections::BTreeMap;

pub struct State {
    pub zones: Zones,
    pub hot_keys: HotKeys,
    pub callers: Callers,
    pub queue: Queue<Wish>,
    /// For waiters that have been unblocked and not yet called back.
    pub verdicts: BTreeMap<Ticket, Verdict>,
    /// Whether the server reports changes to keys. `None` until the first waiter.
    pub watches_keys: Option<bool>,
    /// See `engine::filter`.
    pub epoch: u64,
    /// When the log may next say that a filter lacks an id.
    pub next_audit_warning: Millis,
    pub rng: StdRng,
}

impl State {
    fn new() -> Self {
        let mut rng: StdRng = rand::make_rng();
        let mut state = Self {
            zones: Zones::default(),
            hot_keys: HotKeys::new(rng.next_u64()),
            callers: Callers::new(rng.next_u64()),
            queue: Queue::default(),
            verdicts: BTreeMap::new(),
            watches_keys: None,
            epoch: 0,
            next_audit_warning: 0,
            rng,
        };
        state.begin_epoch();
        state
    }

    pub fn begin_epoch(&mut self) {
        self.epoch = self.rng.next_u64().max(1);
    }
}

lazy_static! {
    static ref STATE: Global<State> = Global::new(State::new());
}

/// `action` must not call into the server.
#[inline]
pub fn with<R>(action: impl FnOnce(&mut State) -> R) -> R {
    STATE.with(action)
}
