//! Calls from the server that no client asked for: events, the alarm and INFO.

use super::panic_guard::{conjure, contain};
use super::{Context, Global, OK, Str, c_string, must, server, succeeded};
use redis_module::raw;
use std::ffi::{c_char, c_int, c_void};

const FIRST_VALKEY_THAT_STRAYS: c_int = 0x08_01_00;

#[derive(Clone, Copy)]
#[repr(u64)]
pub enum ServerEvent {
    RoleChanged = raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
    ReplicaChanged = raw::REDISMODULE_EVENT_REPLICA_CHANGE,
    /// When a snapshot, an AOF or a full sync begins to load, and when it ends.
    Loading = raw::REDISMODULE_EVENT_LOADING,
    /// After CONFIG SET.
    ConfigChanged = raw::REDISMODULE_EVENT_CONFIG,
    /// `hz` times a second.
    Tick = raw::REDISMODULE_EVENT_CRON_LOOP,
    /// Before and after the server sleeps.
    Sleep = raw::REDISMODULE_EVENT_EVENTLOOP,
}

pub fn on_server_event<F: Fn(&mut Context) + Copy>(
    ctx: &Context,
    event: ServerEvent,
    _handler: F,
) -> Result<(), String> {
    unsafe extern "C" fn call<F: Fn(&mut Context) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _event: raw::RedisModuleEvent,
        _subevent: u64,
        _data: *mut c_void,
    ) {
        // SAFETY: the server passes this callback's context, and an `F` was given at registration.
        contain(|| unsafe { conjure::<F>()(&mut Context::from_raw(ctx)) });
    }
    subscribe(ctx, event as u64, Some(call::<F>))
}

/// `handler` is told the database, unless the flush is of them all.
pub fn on_flush<F: Fn(&mut Context, Option<i32>) + Copy>(
    ctx: &Context,
    _handler: F,
) -> Result<(), String> {
    unsafe extern "C" fn call<F: Fn(&mut Context, Option<i32>) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _event: raw::RedisModuleEvent,
        _subevent: u64,
        data: *mut c_void,
    ) {
        // SAFETY: the server passes this callback's context and the flush's details, and an `F` was
        // given at registration.
        contain(|| unsafe {
            let database = (*data.cast::<raw::RedisModuleFlushInfoV1>()).dbnum;
            conjure::<F>()(&mut Context::from_raw(ctx), (database >= 0).then_some(database))
        });
    }
    subscribe(ctx, raw::REDISMODULE_EVENT_FLUSHDB, Some(call::<F>))
}

/// `handler` is told the two databases of a SWAPDB.
pub fn on_swap<F: Fn(&mut Context, [i32; 2]) + Copy>(
    ctx: &Context,
    _handler: F,
) -> Result<(), String> {
    unsafe extern "C" fn call<F: Fn(&mut Context, [i32; 2]) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _event: raw::RedisModuleEvent,
        _subevent: u64,
        data: *mut c_void,
    ) {
        // SAFETY: the server passes this callback's context and the swap's details, and an `F` was
        // given at registration.
        contain(|| unsafe {
            let swap = &*data.cast::<raw::RedisModuleSwapDbInfoV1>();
            conjure::<F>()(&mut Context::from_raw(ctx), [swap.dbnum_first, swap.dbnum_second])
        });
    }
    subscribe(ctx, raw::REDISMODULE_EVENT_SWAPDB, Some(call::<F>))
}

fn subscribe(
    ctx: &Context,
    id: u64,
    callback: raw::RedisModuleEventCallback,
) -> Result<(), String> {
    let event = raw::RedisModuleEvent { id, dataver: 1 };
    // SAFETY: the context is live.
    let status = unsafe { api!(RedisModule_SubscribeToServerEvent)(ctx.raw(), event, callback) };
    succeeded(status, "report its events")
}

/// Calls `handler` whenever any key changes. It must not touch the keyspace.
///
/// Returns false where that is not safe: once a module listens, some versions of Valkey leave the
/// sender of a MOVE or a COPY in the target database.
pub fn on_key_change<F: Fn(&Context, &Str) + Copy>(ctx: &Context, handler: F) -> bool {
    server::valkey_version().is_none_or(|version| version < FIRST_VALKEY_THAT_STRAYS)
        && listen(ctx, raw::REDISMODULE_NOTIFY_ALL, handler)
}

/// `handler` must not touch the keyspace. A listener for these alone leaves MOVE and COPY as they are.
pub fn on_eviction<F: Fn(&Context, &Str) + Copy>(ctx: &Context, handler: F) {
    assert!(listen(ctx, raw::REDISMODULE_NOTIFY_EVICTED, handler), "the server refused a listener");
}

fn listen<F: Fn(&Context, &Str) + Copy>(ctx: &Context, classes: c_int, _handler: F) -> bool {
    unsafe extern "C" fn call<F: Fn(&Context, &Str) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _class: c_int,
        _event: *const c_char,
        key: *mut raw::RedisModuleString,
    ) -> c_int {
        // SAFETY: the server passes a context and a key's name, and an `F` was given at registration.
        contain(|| unsafe { conjure::<F>()(&Context::from_raw(ctx), Str::from_raw(key)) });
        OK
    }
    // SAFETY: the context is live.
    unsafe {
        api!(RedisModule_SubscribeToKeyspaceEvents)(ctx.raw(), classes, Some(call::<F>)) == OK
    }
}

/// Calls `handler` once, by itself, when this callback's writes are in the replication stream.
pub fn soon<F: Fn(&mut Context) + Copy>(ctx: &Context, _handler: F) {
    unsafe extern "C" fn call<F: Fn(&mut Context) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _data: *mut c_void,
    ) {
        // SAFETY: the server passes this callback's context, and an `F` was given to `soon`.
        contain(|| unsafe { conjure::<F>()(&mut Context::from_raw(ctx)) });
    }
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_CreateTimer)(ctx.raw(), 0, Some(call::<F>), std::ptr::null_mut()) };
}

/// When the alarm is due, and its id.
static ALARM: Global<Option<(u64, raw::RedisModuleTimerID)>> = Global::new(None);

/// Makes the alarm ring once, at `at` or before. `at` and `now` are on a clock of the caller's.
pub fn ring_by<F: Fn(&mut Context) + Copy>(ctx: &Context, at: u64, now: u64, _handler: F) {
    unsafe extern "C" fn ring<F: Fn(&mut Context) + Copy>(
        ctx: *mut raw::RedisModuleCtx,
        _data: *mut c_void,
    ) {
        contain(|| {
            // Forgotten first: stopping a timer from inside its own callback frees it twice.
            ALARM.with(Option::take);
            // SAFETY: the server passes this callback's context, and an `F` was given to `ring_by`.
            unsafe { conjure::<F>()(&mut Context::from_raw(ctx)) }
        });
    }
    if ALARM.with(|alarm| alarm.is_some_and(|(due, _)| due <= at)) {
        return;
    }
    stop_alarm(ctx);
    let delay = at.saturating_sub(now) as i64;
    // SAFETY: the context is live.
    let id = unsafe {
        api!(RedisModule_CreateTimer)(ctx.raw(), delay, Some(ring::<F>), std::ptr::null_mut())
    };
    ALARM.with(|alarm| *alarm = Some((at, id)));
}

pub fn stop_alarm(ctx: &Context) {
    if let Some((_, id)) = ALARM.with(Option::take) {
        // SAFETY: the context is live, and the id is of a timer that has not fired.
        let status = unsafe { api!(RedisModule_StopTimer)(ctx.raw(), id, std::ptr::null_mut()) };
        must(status, "stop a timer");
    }
}

/// The fields of the module's INFO section. The server puts the module's name before each.
pub fn on_info<F: Fn() -> Vec<(String, u64)> + Copy>(
    ctx: &Context,
    _fields: F,
) -> Result<(), String> {
    unsafe extern "C" fn call<F: Fn() -> Vec<(String, u64)> + Copy>(
        info: *mut raw::RedisModuleInfoCtx,
        crashing: c_int,
    ) {
        // A crash report may interrupt us anywhere, and allocating there is not safe.
        // SAFETY: the server passes a live INFO context, and an `F` was given at registration.
        contain(|| unsafe {
            if crashing == 0 && api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) == OK {
                for (name, value) in conjure::<F>()() {
                    api!(RedisModule_InfoAddFieldULongLong)(info, c_string(&name).as_ptr(), value);
                }
            }
        });
    }
    // SAFETY: the context is live.
    succeeded(
        unsafe { api!(RedisModule_RegisterInfoFunc)(ctx.raw(), Some(call::<F>)) },
        "add to INFO",
    )
}
