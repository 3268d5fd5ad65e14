//! What the module tells the server that it can handle.

use super::{Context, server};
use redis_module::raw;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

/// Valkey's option that allows CLUSTER MIGRATESLOTS. The keys arrive as a replica's do.
const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;
/// Before it, an I/O thread may send a write ahead of its slot's snapshot, which then undoes it.
const FIRST_VALKEY_THAT_MOVES_IN_ORDER: c_int = 0x09_02_00;
const FIRST_VALKEY_THAT_MOVES_SLOTS: c_int = 0x09_00_00;

/// At load, and again after each CONFIG SET.
pub fn declare(ctx: &mut Context) {
    let at_risk = FIRST_VALKEY_THAT_MOVES_SLOTS..FIRST_VALKEY_THAT_MOVES_IN_ORDER;
    let version = server::valkey_version();
    if server::is_cluster() && version.is_some_and(|version| at_risk.contains(&version)) {
        follow_io_threads(ctx);
    } else {
        set(ctx, version.is_some());
    }
}

/// A lost add would turn a real row away, so the move is refused instead.
fn follow_io_threads(ctx: &mut Context) {
    static WAS_SAFE: AtomicBool = AtomicBool::new(true);
    let is_safe = ctx.setting(b"io-threads").is_some_and(|count| count == b"1");
    if WAS_SAFE.swap(is_safe, Ordering::Relaxed) && !is_safe {
        server::notice(
            "CLUSTER MIGRATESLOTS is refused unless io-threads is 1: \
             with more, this version of Valkey can lose writes during the move",
        );
    }
    set(ctx, is_safe);
}

fn set(ctx: &Context, may_move_slots: bool) {
    let options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
        | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
        | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
        | if may_move_slots { HANDLE_ATOMIC_SLOT_MIGRATION } else { 0 };
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_SetModuleOptions)(ctx.raw(), options as c_int) };
}
