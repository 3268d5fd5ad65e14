//! What needs no context: the clock, the log and the server's condition.

use super::{Context, Flags, OK, c_string};
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, OnceLock};

/// Kept only so that log lines carry the module's name.
static LOG_CONTEXT: AtomicPtr<raw::RedisModuleCtx> = AtomicPtr::new(std::ptr::null_mut());

/// Unix time in milliseconds. From Redis 7.2 it is the server's own reading for this command.
#[inline]
pub fn now() -> u64 {
    // SAFETY: neither takes arguments, and the pointer is written only at load.
    unsafe {
        match raw::RedisModule_CachedMicroseconds {
            Some(microseconds) => microseconds() as u64 / 1000,
            None => api!(RedisModule_Milliseconds)() as u64,
        }
    }
}

pub fn flags() -> Flags {
    Flags::of(None)
}

/// This cannot change while the server runs.
#[inline]
pub fn is_cluster() -> bool {
    static IS_CLUSTER: LazyLock<bool> = LazyLock::new(|| flags().is_cluster());
    *IS_CLUSTER
}

/// 7.2.4 is 0x07_02_04.
pub(super) fn version() -> c_int {
    // SAFETY: it takes no arguments. Servers before 6.0.9 lack it.
    unsafe { raw::RedisModule_GetServerVersion.map_or(0, |version| version()) }
}

/// Valkey's own number, spelt as `version` is. `None` for Redis.
pub(super) fn valkey_version() -> Option<c_int> {
    let mut function = std::ptr::null_mut::<c_void>();
    // SAFETY: the name is a C string, and the server writes at most one pointer.
    let status = unsafe {
        api!(RedisModule_GetApi)(c"ValkeyModule_Alloc".as_ptr(), (&raw mut function).cast())
    };
    (status == OK).then(version)
}

/// The main thread is the first to ask, while the module loads.
pub(super) fn is_main_thread() -> bool {
    static MAIN: OnceLock<libc::pthread_t> = OnceLock::new();
    // SAFETY: it has no preconditions.
    let this = unsafe { libc::pthread_self() };
    *MAIN.get_or_init(|| this) == this
}

/// Replicating anything while this holds crashes the server.
pub fn writes_are_paused() -> bool {
    // SAFETY: it takes no arguments.
    unsafe { api!(RedisModule_AvoidReplicaTraffic)() != 0 }
}

pub(super) fn name_the_log(ctx: &Context) {
    // SAFETY: the context is live, and the detached one is never freed.
    let detached = unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(ctx.raw()) };
    LOG_CONTEXT.store(detached, Ordering::Relaxed);
}

pub fn warn(message: &str) {
    log(c"warning", message);
}

pub fn notice(message: &str) {
    log(c"notice", message);
}

fn log(level: &CStr, message: &str) {
    let (ctx, line) =
        (LOG_CONTEXT.load(Ordering::Relaxed), c_string(&message.replace(['\r', '\n'], " ")));
    // SAFETY: the context is live or null, and the argument matches the format.
    unsafe { api!(RedisModule_Log)(ctx, level.as_ptr(), c"%s".as_ptr(), line.as_ptr()) }
}
