//! Locks and leases.

use super::args::{Arg, duration, leading, one, options, some_duration};
use crate::host::{Context, Str};
use crate::ops::{blocked_clients, locks, operation, replicas, replies};
use guard_engine::Error;
use guard_engine::cache::{Detail, Lock, Locking, Release, Renewal};
use guard_engine::duration::Bounds;

/// The key, and the rest of the call.
pub fn parse_lock<A: Arg>(args: &[A]) -> Result<(A, Lock<A>), Error> {
    let ([key, length], rest) = leading(args)?;
    let length = duration("duration", length, Bounds::POSITIVE)?;
    let [wait, token, fence, details] =
        options(rest, &[("WAIT", 1), ("TOKEN", 1), ("FENCE", 0), ("DETAILS", 0)])?;
    let wait = some_duration("WAIT", one(wait), Bounds::WAIT)?.unwrap_or(0);
    let detail = match (details, fence) {
        (Some(_), _) => Detail::All,
        (None, Some(_)) => Detail::Fence,
        (None, None) => Detail::None,
    };
    Ok((key, Lock { length, wait, token: one(token), detail }))
}

pub(super) fn lock(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, lock) = parse_lock(args)?;
    locks::watch_evictions(ctx);
    match operation::run(ctx, name, |cache, key| cache.lock(key, &lock))? {
        Locking::Taken(Some(token), grant) => replies::grant(ctx, &token.text(), grant),
        Locking::Taken(None, grant) => {
            replies::grant(ctx, lock.token.map_or(&[], Str::bytes), grant)
        }
        Locking::Refused => ctx.reply_nil(),
        Locking::Waiting(wait) => blocked_clients::block(ctx, name, wait),
    }
    Ok(())
}

pub(super) fn verify(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token], rest) = leading(args)?;
    let [renew, view] = options(rest, &[("RENEW", 1), ("SENTINEL", 1)])?;
    let renewal = some_duration("RENEW", one(renew), Bounds::POSITIVE)?;
    locks::watch_evictions(ctx);
    let held = operation::run(ctx, name, |cache, key| cache.verify(key, token, renewal))?;
    let (time_left, missing) = held.map_or((0, 0), |held| {
        (held.time_left, replicas::missing(ctx, held.round, one(view).map(Str::bytes)))
    });
    ctx.reply_array(2);
    ctx.reply_count(time_left);
    ctx.reply_count(missing as u64);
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
