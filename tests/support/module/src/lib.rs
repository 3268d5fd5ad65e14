//! A second module on redis-guard's own `host`, for what the shipped library must not hold.

mod floor;
#[allow(dead_code, unsafe_code, unused_imports)]
#[path = "../../../../src/host/mod.rs"]
mod host;
mod unsavable;

use host::command::{Command, Handler, Keys};

host::export_module!(c"test", load);

fn load(ctx: &host::Context) -> Result<(), String> {
    floor::register(ctx)?;
    unsavable::register(ctx)
}

const fn command(name: &'static str, flags: &'static str, keys: Keys, handler: Handler) -> Command {
    let syntax = match keys {
        Keys::FirstAndAfter(..) => "key [FILTER filter id]",
        _ => "key [argument]",
    };
    Command { name, syntax, summary: "For tests.", flags, categories: "", keys, handler }
}
