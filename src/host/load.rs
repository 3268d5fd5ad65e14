//! The entry point that the server calls at `loadmodule`.

use super::panic_guard::{contain, log_panics};
use super::{Context, ERR, OK, options, replication, server};
use redis_module::raw;
use std::ffi::{CStr, c_int};

/// The first that lets a module read and set an absolute expiry.
const OLDEST_SERVER: c_int = 0x07_00_05;

macro_rules! export_module {
    ($name:expr, $load:path) => {
        #[allow(unsafe_code)]
        #[unsafe(export_name = "RedisModule_OnLoad")]
        unsafe extern "C" fn on_load(
            ctx: *mut redis_module::raw::RedisModuleCtx,
            _argv: *mut *mut redis_module::raw::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: the server passes the context of this load.
            unsafe { $crate::host::load::run(ctx, $name, argc, $load) }
        }
    };
}
pub(crate) use export_module;

/// # Safety
/// `ctx` must be the context that the server passed to `RedisModule_OnLoad`.
pub unsafe fn run(
    ctx: *mut raw::RedisModuleCtx,
    name: &CStr,
    argc: c_int,
    load: fn(&Context) -> Result<(), String>,
) -> c_int {
    // SAFETY: the caller vouches for the context. Nothing is allocated before this fills in the API.
    let mut ctx = unsafe {
        if raw::Export_RedisModule_Init(ctx, name.as_ptr(), version(), 1) != OK {
            return ERR;
        }
        Context::from_raw(ctx)
    };
    let loaded = contain(|| {
        prepare(&mut ctx, argc)
            .and_then(|()| load(&ctx))
            .inspect_err(|why| server::warn(&format!("cannot load redis-guard: {why}")))
    });
    if loaded == Some(Ok(())) { OK } else { ERR }
}

/// 1.2.3 is 10203, as MODULE LIST shows it.
fn version() -> c_int {
    let parts = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    parts.iter().fold(0, |version, part| version * 100 + part.parse().unwrap_or(0))
}

fn prepare(ctx: &mut Context, argc: c_int) -> Result<(), String> {
    if server::version() < OLDEST_SERVER {
        return Err("it needs Redis 7.0.5 or later, or Valkey".to_owned());
    }
    if argc > 0 {
        return Err(
            "loadmodule takes no arguments; settings are lines such as guard.policies".to_owned()
        );
    }
    server::name_the_log(ctx);
    log_panics();
    replication::check_commands(ctx)?;
    options::declare(ctx);
    Ok(())
}
