//! Runs one of the engine's operations on a key, then the effects that it defers. The alarm is
//! one of those, and runs operations in its turn.

use super::cache_key::CacheKey;
use super::replicas;
use super::state::{self, MEMORY_SHARE, TAGS_MAX};
use crate::host::{Context, OwnedStr, Str, blocking, events, server};
use guard_engine::cache::{Cache, LogLine};
use guard_engine::queue::DbKey;
use std::sync::atomic::Ordering;

#[inline]
pub fn run<R>(
    ctx: &mut Context,
    name: &Str,
    operation: impl FnOnce(&mut Cache, &mut CacheKey) -> R,
) -> R {
    run_then(ctx, name, operation, |outcome, _| outcome)
}

/// `reply` has the key as the operation left it.
#[inline(always)]
pub fn run_then<T, R>(
    ctx: &mut Context,
    name: &Str,
    operation: impl FnOnce(&mut Cache, &mut CacheKey) -> T,
    reply: impl FnOnce(T, &mut CacheKey) -> R,
) -> R {
    let mut key = CacheKey::new(ctx, name);
    let (outcome, has_deferred) = state::with(|cache| {
        let outcome = operation(cache, &mut key);
        key.finish_deleting();
        (outcome, cache.has_deferred())
    });
    let replied = reply(outcome, &mut key);
    key.close();
    drop(key);
    if has_deferred {
        run_deferred(ctx);
    }
    replied
}

/// For a change that is not to one key.
pub fn on_cache<R>(ctx: &Context, change: impl FnOnce(&mut Cache) -> R) -> R {
    let outcome = state::with(|cache| {
        cache.tag_limit.tags = TAGS_MAX.load(Ordering::Relaxed) as usize;
        cache.tag_limit.bytes = MEMORY_SHARE.load(Ordering::Relaxed);
        cache.locks.max_bytes = cache.tag_limit.bytes;
        change(cache)
    });
    run_deferred(ctx);
    outcome
}

#[inline(never)]
fn run_deferred(ctx: &Context) {
    let Some(deferred) = state::with(Cache::take_deferred) else { return };
    deferred.log.iter().for_each(log);
    for record in deferred.replicate {
        ctx.tell_replicas(c"GUARD.APPLYTAG", &record.encode());
    }
    if deferred.begins_round {
        replicas::begin_round_soon(ctx);
    }
    deferred.unblock.into_iter().for_each(blocking::unblock);
    set_alarm(ctx);
}

pub fn set_alarm(ctx: &Context) {
    if let (Some(at), now) = state::with(|cache| (cache.next_alarm(), cache.clock.steady())) {
        events::ring_by(ctx, at, now, alarm);
    }
}

pub fn log(line: &LogLine) {
    match line {
        LogLine::Warning(text) => server::warn(text),
        LogLine::Notice(text) => server::notice(text),
    }
}

fn alarm(ctx: &mut Context) {
    blocking::unblock_after_timers(ctx);
    for key in state::with(|cache| cache.due_keys()) {
        run_in_its_database(ctx, &key, |cache, key| cache.serve_waiters(key));
    }
    for (key, ticket) in state::with(|cache| cache.overdue_waiters()) {
        run_in_its_database(ctx, &key, |cache, key| cache.give_up(key, ticket));
    }
    set_alarm(ctx);
}

pub fn run_in_its_database<R>(
    ctx: &mut Context,
    key: &DbKey,
    operation: impl FnOnce(&mut Cache, &mut CacheKey) -> R,
) -> R {
    ctx.select(key.database);
    run(ctx, &OwnedStr::new(&key.name), operation)
}

/// For a write that no command has asked for.
pub fn may_write(ctx: &Context) -> bool {
    !ctx.flags().is_replica() && !ctx.flags().is_replay() && !server::writes_are_paused()
}

/// The server's timers are on the wall clock. When that is set back, one can be very late.
pub fn replace_late_alarm(ctx: &Context) {
    if state::with(|cache| cache.next_alarm().is_some_and(|at| at < cache.clock.steady())) {
        events::stop_alarm(ctx);
        set_alarm(ctx);
    }
}
