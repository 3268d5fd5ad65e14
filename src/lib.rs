//! redis-guard: a Redis module that keeps a database alive behind its cache.
//!
//! Imports point one way: `commands` uses `ops`, which uses `host` and the `guard_engine` crate.

pub mod commands;
#[allow(unsafe_code)]
mod host;
mod ops;

host::export_module!(c"guard", load);

fn load(ctx: &host::Context) -> Result<(), String> {
    ops::types::register(ctx)?;
    commands::register(ctx)?;
    ops::settings::register(ctx)?;
    ops::events::subscribe(ctx)
}
