//! Handlers with no logic. Each makes only the calls that the module API needs for one of the real
//! commands, with its flags, key specs and reply, and ignores its options.

use crate::command;
use crate::host::command::{self, Command, Handler, KeyUse, Keys};
use crate::host::data_type::{self, Aof, DataType, Dump, TypeHandle};
use crate::host::{Access, Blob, Context, Key, KeyEvent, OpenKey, Str, server};
use std::ffi::CStr;

const READ: &str = "write readonly fast";
const WRITE: &str = "write fast";
const GATED: Keys = Keys::FirstAndAfter(KeyUse::ReadWrite, c"FILTER", KeyUse::Read);
const ONE: Keys = Keys::First(KeyUse::ReadWrite);
const TOKEN: &[u8] = b"0123456789abcdef0123456789abcdef";
/// As long as the head of a value, and as the record of a lease.
const HEAD: &[u8] = &[0; 20];
const RECORD: &[u8] = &[0; 49];
const DAY: u64 = 86_400_000;

type Outcome = Result<(), &'static str>;

const TABLE: &[Command] = &[
    command("floor.hit", READ, GATED, Handler::new(hit)),
    command("floor.brief", READ, GATED, Handler::new(brief)),
    command("floor.entry", READ, GATED, Handler::new(entry)),
    command("floor.absent", READ, GATED, Handler::new(absent)),
    command("floor.miss", READ, GATED, Handler::new(miss)),
    command("floor.bfmexists", "readonly fast", ONE, Handler::new(exists_each)),
    command("floor.bfadd", WRITE, ONE, Handler::new(add)),
    command("floor.store", WRITE, ONE, Handler::new(store)),
    command("floor.set", WRITE, ONE, Handler::new(set)),
    command("floor.throttle", WRITE, ONE, Handler::new(throttle)),
    command("floor.lock", WRITE, ONE, Handler::new(lock)),
    command("floor.unlock", WRITE, ONE, Handler::new(unlock)),
];

pub fn register(ctx: &Context) -> Result<(), String> {
    data_type::register::<Bytes, 1>(ctx)?;
    command::register(ctx, "floor", TABLE)
}

fn four_parts(ctx: &Context, status: &CStr, value: Option<&[u8]>, token: Option<&[u8]>, ms: u64) {
    ctx.reply_array(4);
    ctx.reply_status(status);
    ctx.reply_bytes_or_nil(value);
    ctx.reply_bytes_or_nil(token);
    ctx.reply_count(ms);
}

fn time_left(key: &OpenKey) -> u64 {
    key.expiry().unwrap_or(0).saturating_sub(server::now())
}

fn hit(ctx: &mut Context, args: &[&Str]) -> Outcome {
    let mut key = Key::new(ctx, args[0]);
    let key = &*key.open(Access::Read);
    four_parts(key.ctx(), c"HIT", key.string(), None, time_left(key));
    Ok(())
}

fn brief(ctx: &mut Context, args: &[&Str]) -> Outcome {
    let mut key = Key::new(ctx, args[0]);
    let key = &*key.open(Access::Read);
    key.ctx().reply_bytes_or_nil(key.string());
    Ok(())
}

/// A stored head alone stands for a null marker.
fn entry(ctx: &mut Context, args: &[&Str]) -> Outcome {
    let mut key = Key::new(ctx, args[0]);
    let key = &*key.open(Access::Read);
    let value =
        key.get::<Bytes>().and_then(|bytes| bytes.get(HEAD.len()..)).filter(|it| !it.is_empty());
    four_parts(
        key.ctx(),
        if value.is_some() { c"HIT" } else { c"NULL" },
        value,
        None,
        time_left(key),
    );
    Ok(())
}

/// It finds the filter, and reads none of its bits.
fn absent(ctx: &mut Context, args: &[&Str]) -> Outcome {
    Key::new(ctx, args[0]).open(Access::Read);
    Key::new(ctx, args.get(2).ok_or("ERR no filter")?).open(Access::Consult).get::<Bytes>();
    four_parts(ctx, c"ABSENT", None, None, 0);
    Ok(())
}

/// It looks at each id, and at no bits.
fn exists_each(ctx: &mut Context, args: &[&Str]) -> Outcome {
    Key::new(ctx, args[0]).open(Access::Consult);
    ctx.reply_array(args.len() - 1);
    args[1..].iter().for_each(|id| ctx.reply_integer(id.bytes().is_empty()));
    Ok(())
}

fn add(ctx: &mut Context, args: &[&Str]) -> Outcome {
    Key::new(ctx, args[0]).open(Access::Write);
    ctx.replicate_record(c"floor.store", args[0], RECORD, &args[1..]);
    ctx.announce(args[0], &[KeyEvent::module(c"floor")]);
    ctx.reply_count(args[1..].iter().filter(|id| !id.bytes().is_empty()).count() as u64);
    Ok(())
}

fn write_bytes(ctx: &mut Context, name: &Str, parts: &[&[u8]]) -> Outcome {
    let blob = Blob::concat(parts).ok_or("ERR too long")?;
    Key::new(ctx, name).open(Access::Write).set::<Bytes>(blob, Some(server::now() + DAY));
    publish(ctx, name);
    Ok(())
}

fn publish(ctx: &mut Context, name: &Str) {
    ctx.replicate_record(c"floor.store", name, RECORD, &[]);
    ctx.announce(name, &[KeyEvent::module(c"floor")]);
}

fn miss(ctx: &mut Context, args: &[&Str]) -> Outcome {
    Key::new(ctx, args[0]).open(Access::Read);
    write_bytes(ctx, args[0], &[RECORD])?;
    four_parts(ctx, c"MISS", None, Some(TOKEN), 3000);
    Ok(())
}

fn store(ctx: &mut Context, args: &[&Str]) -> Outcome {
    write_bytes(ctx, args[0], &[HEAD, args.get(1).map_or(&[], |value| value.bytes())])?;
    ctx.reply_status(c"OK");
    Ok(())
}

fn write_string(ctx: &mut Context, name: &Str, value: &Str) {
    let expiry = server::now() + DAY;
    Key::new(ctx, name).open(Access::Write).set_string(value, expiry);
    ctx.replicate_set(name, value, expiry);
    ctx.announce(name, &[KeyEvent::SET, KeyEvent::EXPIRE]);
}

fn set(ctx: &mut Context, args: &[&Str]) -> Outcome {
    write_string(ctx, args[0], args.get(1).ok_or("ERR no value")?);
    ctx.reply_status(c"OK");
    Ok(())
}

fn throttle(ctx: &mut Context, args: &[&Str]) -> Outcome {
    let mut key = Key::new(ctx, args[0]);
    let open = key.open(Access::Write);
    let numbers = [1, open.get::<Bytes>().map_or(0, <[u8]>::len) as u64, time_left(open).min(1)];
    let ctx = key.close();
    publish(ctx, args[0]);
    ctx.reply_array(numbers.len());
    numbers.into_iter().for_each(|number| ctx.reply_count(number));
    Ok(())
}

fn lock(ctx: &mut Context, args: &[&Str]) -> Outcome {
    write_string(ctx, args[0], &crate::host::OwnedStr::new(TOKEN));
    ctx.reply_bytes(TOKEN);
    Ok(())
}

fn unlock(ctx: &mut Context, args: &[&Str]) -> Outcome {
    Key::new(ctx, args[0]).open(Access::Write).delete();
    ctx.replicate_delete(args[0]);
    ctx.announce(args[0], &[KeyEvent::DEL]);
    ctx.reply_integer(true);
    Ok(())
}

/// Benchmarks save nothing.
struct Bytes;

impl DataType for Bytes {
    type Storage = Blob;
    const NAME: &CStr = c"floor-ent";

    fn handle() -> &'static TypeHandle {
        static HANDLE: TypeHandle = TypeHandle::new();
        &HANDLE
    }

    fn save(_: &[u8], _: impl FnMut(&[u8])) {}

    fn load(_: &mut Dump) -> Result<Blob, String> {
        Err("it is never saved".to_owned())
    }

    fn rewrite(_: &[u8], _: &Aof) {}

    fn bytes(bytes: &[u8]) -> usize {
        bytes.len()
    }

    fn copy(_: &[u8]) -> Option<Blob> {
        None
    }
}
