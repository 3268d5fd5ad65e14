//! Locks and leases.

use super::args::{Arg, duration, leading, one, options, some_duration};
use crate::engine::duration::Bounds;
use crate::host::{Context, Str};
use crate::ops::Error;
use crate::ops::locks::{self, Lock};

pub fn parse_lock<A: Arg>(args: &[A]) -> Result<Lock<A>, Error> {
    let ([key, length], rest) = leading(args)?;
    let length = duration("duration", length, Bounds::POSITIVE)?;
    let [wait, token] = options(rest, &[("WAIT", 1), ("TOKEN", 1)])?;
    let wait = some_duration("WAIT", one(wait), Bounds::WAIT)?.unwrap_or(0);
    Ok(Lock { key, length, wait, token: one(token) })
}

pub(super) fn lock(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    locks::lock(ctx, &parse_lock(args)?)
}

pub(super) fn unlock(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, token], rest) = leading(args)?;
    let [backoff] = options(rest, &[("BACKOFF", 1)])?;
    let backoff = some_duration("BACKOFF", one(backoff), Bounds::BACKOFF)?;
    ctx.reply_integer(locks::unlock(ctx, key, token.bytes(), backoff)?);
    Ok(())
}

pub(super) fn renew(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, token, length], _) = leading(args)?;
    let length = duration("duration", length, Bounds::POSITIVE)?;
    ctx.reply_integer(locks::renew(ctx, key, token.bytes(), length)?);
    Ok(())
}
