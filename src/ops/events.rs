//! What the module does when time passes or the server changes.

use super::state::{self, IS_REPLICA};
use super::types::TAGGED_ENTRIES;
use super::{journals, locks, memory_limits, operation, replicas, stats};
use crate::host::events::{ServerEvent, on_flush, on_info, on_server_event, on_swap};
use crate::host::{Context, options};
use guard_engine::Error;
use guard_engine::cache::Cache;
use std::sync::Once;
use std::sync::atomic::Ordering;

pub fn subscribe(ctx: &Context) -> Result<(), String> {
    operation::on_cache(ctx, Cache::dataset_replaced);
    role_changed(ctx);
    on_server_event(ctx, ServerEvent::Tick, tick)?;
    on_server_event(ctx, ServerEvent::RoleChanged, |ctx| role_changed(ctx))?;
    on_server_event(ctx, ServerEvent::ReplicaChanged, |ctx| {
        state::with(|cache| {
            cache.replicas_changed();
            cache.replicas.links_changed();
        });
        replicas::survey_soon(ctx);
    })?;
    on_server_event(ctx, ServerEvent::Loading, |ctx| {
        operation::on_cache(ctx, Cache::dataset_replaced)
    })?;
    on_server_event(ctx, ServerEvent::ConfigChanged, |ctx| {
        options::declare(ctx);
        memory_limits::follow_settings(ctx);
    })?;
    on_swap(ctx, |ctx, pair| operation::on_cache(ctx, |cache| cache.databases_swapped(pair)))?;
    on_flush(ctx, |ctx, database| {
        operation::on_cache(ctx, |cache| {
            // A node that is reset and joins a cluster anew must not answer for its old shard's values.
            if database.is_none() {
                cache.dataset_replaced();
            }
            cache.locks.flush(database);
            cache.any_key_changed();
        })
    })?;
    on_info(ctx, || state::with(stats::totals))
}

fn tick(ctx: &mut Context) {
    // While the module loads, the server is not yet ready to report on itself.
    static STARTED: Once = Once::new();
    STARTED.call_once(|| memory_limits::follow_settings(ctx));
    let may_write = operation::may_write(ctx);
    operation::on_cache(ctx, |cache| {
        state::count_lapses(cache);
        cache.tick();
        journals::with(|all| all.sweep(cache));
        if may_write {
            cache.tick_as_primary(TAGGED_ENTRIES.get() > 0);
        }
    });
    if may_write {
        replicas::tick(ctx);
    }
    locks::tick(ctx);
    operation::replace_late_alarm(ctx);
}

fn role_changed(ctx: &Context) {
    let is_replica = ctx.flags().is_replica();
    IS_REPLICA.store(is_replica, Ordering::Relaxed);
    operation::on_cache(ctx, |cache| cache.set_role(is_replica));
    // Until a new primary has seen a lock's key, it takes a DEL of that for an eviction.
    locks::tick(ctx);
}

/// With `replica-read-only no`, the server would let a replica grant leases and locks of its own.
#[inline]
pub fn refuse_on_a_replica(ctx: &Context) -> Result<(), Error> {
    match IS_REPLICA.load(Ordering::Relaxed) && !ctx.flags().is_replay() {
        true => Err(Error::Replica),
        false => Ok(()),
    }
}
