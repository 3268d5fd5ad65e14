//! This node's journals of filters. They are apart from the cache, which is in use while
//! GUARD.INVALIDATE adds an id.

use super::cpu::ThisCpu;
use super::state::{JOURNAL_MAX_BYTES, MEMORY_SHARE};
use crate::host::{Global, Str};
use guard_engine::filter::{Generation, Progress};
use guard_engine::journal::Journals;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

static JOURNALS: LazyLock<Global<Journals>> = LazyLock::new(|| Global::new(Journals::default()));

pub fn with<R>(action: impl FnOnce(&mut Journals) -> R) -> R {
    JOURNALS.with(|journals| {
        let share = MEMORY_SHARE.load(Ordering::Relaxed);
        journals.set_limit(JOURNAL_MAX_BYTES.load(Ordering::Relaxed).min(share));
        action(journals)
    })
}

/// A generation that nobody copies pays for nothing.
#[inline]
pub fn add(generation: &mut Generation, ids: &[&Str], may_grow: bool) -> Progress {
    match generation.journal_epoch() {
        Some(_) => with(|journals| journals.add(generation, ids, may_grow, ThisCpu)),
        None => generation.add(ids, may_grow, ThisCpu),
    }
}
