//! What the module does when time passes or the server changes.

use super::state::{self, IS_REPLICA};
use super::{operation, stats};
use crate::engine::Error;
use crate::engine::cache::Cache;
use crate::host::Context;
use crate::host::events::{ServerEvent, on_info, on_server_event};
use std::sync::atomic::Ordering;

pub fn subscribe(ctx: &Context) -> Result<(), String> {
    note_role(ctx);
    on_server_event(ctx, ServerEvent::Tick, |ctx| {
        operation::on_cache(ctx, |cache| {
            state::count_lapses(cache);
            cache.tick();
        });
        operation::replace_late_alarm(ctx);
    })?;
    let all_changed = |ctx: &mut Context| operation::on_cache(ctx, Cache::any_key_changed);
    on_server_event(ctx, ServerEvent::Flush, all_changed)?;
    on_server_event(ctx, ServerEvent::SwapDatabases, all_changed)?;
    on_server_event(ctx, ServerEvent::RoleChanged, |ctx| {
        note_role(ctx);
        state::with(Cache::begin_epoch);
        operation::on_cache(ctx, Cache::any_key_changed);
    })?;
    on_info(ctx, || state::with(stats::totals))
}

fn note_role(ctx: &Context) {
    IS_REPLICA.store(ctx.flags().is_replica(), Ordering::Relaxed);
}

/// With `replica-read-only no`, the server would let a replica grant leases and locks of its own.
#[inline]
pub fn refuse_on_a_replica(ctx: &Context) -> Result<(), Error> {
    match IS_REPLICA.load(Ordering::Relaxed) && !ctx.flags().is_replay() {
        true => Err(Error::Replica),
        false => Ok(()),
    }
}
