//! Commands for operators.

use super::args::{leading, options, positional, whole};
use crate::host::{Context, Str};
use crate::ops::stats;
use guard_engine::Error;

const USUAL_HOT_KEYS: u64 = 10;

pub(super) fn policy(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([key], _) = leading(args)?;
    ctx.reply_bytes(stats::policy(key.bytes()).as_bytes());
    Ok(())
}

pub(super) fn stats(ctx: &mut Context, _: &[&Str]) -> Result<(), Error> {
    ctx.reply_bytes(stats::stats(ctx).as_bytes());
    Ok(())
}

pub(super) fn reset(ctx: &mut Context, _: &[&Str]) -> Result<(), Error> {
    stats::reset();
    ctx.reply_status(c"OK");
    Ok(())
}

pub(super) fn hot_keys(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([count], rest) = positional(args, &[]);
    options(rest, &[])?;
    let count =
        count.map_or(Ok(USUAL_HOT_KEYS), |count| whole("count", count, 0..=u32::MAX.into()))?;
    let hottest = stats::hot_keys(count as usize);
    ctx.reply_array(hottest.len());
    for (key, rate) in hottest {
        ctx.reply_array(2);
        ctx.reply_bytes(&key);
        ctx.reply_count(rate);
    }
    Ok(())
}
