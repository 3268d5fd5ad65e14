//! Hears of evictions, and audits the table of locks.

use super::{operation, state};
use crate::host::{Context, events};
use std::sync::Once;

/// Listening costs every write on the server a little, so it starts with the first lock.
#[inline]
pub fn watch_evictions(ctx: &Context) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        events::on_eviction(ctx, |ctx, key| {
            state::try_with(|cache| cache.key_evicted(ctx.database(), key.bytes()));
        });
    });
}

pub fn tick(ctx: &Context) {
    if state::with(|cache| cache.locks.begin_audit()) {
        // GUARD.RENEW can bring the first.
        watch_evictions(ctx);
        events::soon(ctx, audit);
    }
}

/// Each write has a callback to itself, or the server would put keys of different slots in one MULTI.
fn audit(ctx: &mut Context) {
    let may_write = operation::may_write(ctx);
    while let Some(key) = state::with(|cache| cache.locks.next_to_audit(cache.clock.wall())) {
        if may_write
            && operation::run_in_its_database(ctx, &key, |cache, key| cache.audit_lock(key))
        {
            return events::soon(ctx, audit);
        }
    }
}
