//! GUARD.BFSYNC.

use super::args::{Arg, leading, one, options, parsed, whole};
use crate::host::{Context, Str};
use crate::ops::filters;
use guard_engine::Error;
use guard_engine::journal::{Cursor, NoCopy, SyncRequest};
use guard_filter::update::{START, Update};

pub struct SyncCall<A> {
    pub filter: A,
    pub cursor: Option<Cursor>,
    pub most_bytes: u64,
    pub prefix: Option<A>,
}

pub fn parse_sync<A: Arg>(args: &[A]) -> Result<SyncCall<A>, Error> {
    let ([filter, cursor], rest) = leading(args)?;
    let cursor = parsed("cursor", cursor, |text| match Cursor::parse(text) {
        None if text != START.as_bytes() => Err("must be 0, or the cursor of an earlier reply"),
        cursor => Ok(cursor),
    })?;
    let [most_bytes, prefix] = options(rest, &[("MAXBYTES", 1), ("PREFIX", 1)])?;
    let most_bytes =
        one(most_bytes).map_or(Ok(u64::MAX), |it| whole("MAXBYTES", it, 0..=u64::MAX))?;
    Ok(SyncCall { filter, cursor, most_bytes, prefix: one(prefix) })
}

pub(super) fn sync(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let SyncCall { filter, cursor, most_bytes, prefix } = parse_sync(args)?;
    let request = SyncRequest { cursor, most_bytes, prefix: prefix.map_or(b"", Str::bytes) };
    filters::sync(ctx, filter, request, |ctx, outcome| reply(ctx, filter, outcome))
}

fn reply(ctx: &Context, filter: &Str, outcome: Result<Update<&[u8]>, NoCopy>) {
    let update = match outcome {
        Ok(update) => update,
        Err(why) => {
            ctx.reply_map(2);
            let words = ["state", "none", "reason", why.reason()];
            return words.iter().for_each(|word| ctx.reply_bytes(word.as_bytes()));
        }
    };
    let (barrier, feed) = filters::barrier(ctx, filter);
    let strings = [
        ("state", update.state.name().as_bytes()),
        ("cursor", update.cursor.as_bytes()),
        ("layers", &update.layers),
        ("adds", &update.adds),
        ("bits", update.bits),
        ("barrier", &barrier),
        ("feed", feed.as_bytes()),
    ];
    let numbers = [
        ("layer", update.layer as i64),
        ("offset", update.offset as i64),
        ("seed", update.seed as i64),
        ("gating_ms", update.gate.gating_for.as_millis().try_into().unwrap_or(-1)),
        ("mark_age", update.gate.mark_age.as_millis() as i64),
        ("dry_run", update.gate.is_dry_run.into()),
    ];
    ctx.reply_map(strings.len() + numbers.len());
    for (name, bytes) in strings {
        ctx.reply_bytes(name.as_bytes());
        ctx.reply_bytes(bytes);
    }
    for (name, number) in numbers {
        ctx.reply_bytes(name.as_bytes());
        ctx.reply_integer(number);
    }
}
