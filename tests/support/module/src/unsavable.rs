//! A type that panics half-way through being saved, as a bug in a real one would.

use crate::command;
use crate::host::command::{self, Handler, KeyUse, Keys};
use crate::host::data_type::{self, Aof, DataType, Dump, TypeHandle};
use crate::host::{Access, Context, Key, Str};
use std::ffi::CStr;

pub fn register(ctx: &Context) -> Result<(), String> {
    data_type::register::<Unsavable, 1>(ctx)?;
    let make = command("test.unsavable", "write", Keys::First(KeyUse::Write), Handler::new(make));
    command::register(ctx, "unsavable", &[make])
}

fn make(ctx: &mut Context, args: &[&Str]) -> Result<(), &'static str> {
    Key::new(ctx, args[0]).open(Access::Write).set::<Unsavable>(Box::new(0), None);
    ctx.reply_status(c"OK");
    Ok(())
}

struct Unsavable;

/// Without the hook, whose line in the log would fail the test.
fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

impl DataType for Unsavable {
    type Storage = Box<u64>;
    const NAME: &CStr = c"unsavable";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(_: &u64, mut piece: impl FnMut(&[u8])) {
        piece(b"first half");
        panic_quietly()
    }

    fn load(_: &mut Dump) -> Result<Box<u64>, String> {
        Err("it is never saved".to_owned())
    }

    fn rewrite(_: &u64, _: &Aof) {
        panic_quietly()
    }

    fn bytes(_: &u64) -> usize {
        size_of::<u64>()
    }

    fn copy(_: &u64) -> Option<Box<u64>> {
        None
    }
}
