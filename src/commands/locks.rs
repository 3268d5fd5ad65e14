//! Locks and leases.

use super::args::{Arg, duration, leading, one, options, some_duration};
use crate::host::{Context, Str};
use crate::ops::{blocked_clients, operation};
use guard_engine::Error;
use guard_engine::cache::{Lock, Locking, Release, Renewal};
use guard_engine::duration::Bounds;

/// The key, and the rest of the call.
pub fn parse_lock<A: Arg>(args: &[A]) -> Result<(A, Lock<A>), Error> {
    let ([key, length], rest) = leading(args)?;
    let length = duration("duration", length, Bounds::POSITIVE)?;
    let [wait, token] = options(rest, &[("WAIT", 1), ("TOKEN", 1)])?;
    let wait = some_duration("WAIT", one(wait), Bounds::WAIT)?.unwrap_or(0);
    Ok((key, Lock { length, wait, token: one(token) }))
}

pub(super) fn lock(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, lock) = parse_lock(args)?;
    match operation::run(ctx, name, |cache, key| cache.lock(key, &lock))? {
        Locking::Taken(Some(token)) => ctx.reply_bytes(&token.text()),
        Locking::Taken(None) => ctx.reply_bytes_or_nil(lock.token),
        Locking::Refused => ctx.reply_nil(),
        Locking::Waiting(wait) => blocked_clients::block(ctx, name, wait),
    }
    Ok(())
}

pub(super) fn unlock(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token], rest) = leading(args)?;
    let [backoff, batch] = options(rest, &[("BACKOFF", 1), ("BATCH", 1)])?;
    let backoff = some_duration("BACKOFF", one(backoff), Bounds::BACKOFF)?;
    if batch.is_some() && backoff.is_none() {
        return Err(Error::Refused("option BATCH needs BACKOFF".to_owned()));
    }
    let release = Release { token, backoff, batch: one(batch) };
    let was_held = operation::run(ctx, name, |cache, key| cache.unlock(key, &release))?;
    ctx.reply_integer(was_held);
    Ok(())
}

pub(super) fn renew(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token, length], rest) = leading(args)?;
    let length = duration("duration", length, Bounds::POSITIVE)?;
    let [limit] = options(rest, &[("LIMIT", 1)])?;
    let limit = some_duration("LIMIT", one(limit), Bounds::POSITIVE)?;
    let renewal = Renewal { token, length, limit };
    let is_held = operation::run(ctx, name, |cache, key| cache.renew(key, &renewal))?;
    ctx.reply_integer(is_held);
    Ok(())
}
