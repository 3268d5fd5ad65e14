//! Filling, invalidating and expiring.

use super::args::{
    Arg, Keyword, duration, leading, one, options, parsed, positional, some_duration, two,
};
use super::tags::{TAGS, parse_invalidation, parse_tags};
use crate::host::{Context, Str};
use crate::ops::{filters, operation, second_key};
use guard_engine::cache::{Cache, Fill, Finding, Invalidation};
use guard_engine::duration::Bounds;
use guard_engine::ttl::{Jitter, Lifetime, parse_stale};
use guard_engine::{Error, Millis};

const INVALIDATE: [Keyword; 5] =
    [("FILTER", 2), ("SOFT", 1), ("SETTLE", 1), ("CACHED", 0), ("KEEPVALUE", 0)];
const SET_JITTER: [Keyword; 5] = [("STALE", 1), ("EARLY", 1), ("TOKEN", 1), ("SINCE", 1), TAGS];
const SET_NULL: [Keyword; 4] = [("DELETED", 0), ("TOKEN", 1), ("SINCE", 1), TAGS];

#[inline]
fn parse_jitter(arg: Option<impl Arg>) -> Result<Option<Jitter>, Error> {
    arg.map(|arg| parsed("jitter", arg, Jitter::parse)).transpose()
}

/// The key, and the rest of the call.
pub fn parse_set_jitter<A: Arg>(args: &[A]) -> Result<(A, Fill<A>), Error> {
    let ([key, value], rest) = leading(args)?;
    let ([ttl, jitter], rest) = positional(rest, &SET_JITTER);
    let (ttl, jitter) = (some_duration("ttl", ttl, Bounds::TTL)?, parse_jitter(jitter)?);
    let [stale, early, token, since, tags] = options(rest, &SET_JITTER)?;
    let stale = one(stale).map(|arg| parsed("STALE", arg, parse_stale)).transpose()?;
    let early = some_duration("EARLY", one(early), Bounds::ANY)?;
    Ok((
        key,
        Fill {
            finding: Finding::Value(value, Lifetime { ttl, jitter, stale, early }),
            token: one(token),
            since: one(since),
            tag_hashes: parse_tags(tags)?,
        },
    ))
}

pub fn parse_set_null<A: Arg>(args: &[A]) -> Result<(A, Fill<A>), Error> {
    let ([key], rest) = leading(args)?;
    let ([ttl], rest) = positional(rest, &SET_NULL);
    let [deleted, token, since, tags] = options(rest, &SET_NULL)?;
    let ttl = match deleted {
        Some(_) => some_duration("ttl", ttl, Bounds::TTL)?,
        None => some_duration("ttl, without DELETED,", ttl, Bounds::NULL_TTL)?,
    };
    Ok((
        key,
        Fill {
            finding: Finding::Nothing { ttl, deleted: deleted.is_some() },
            token: one(token),
            since: one(since),
            tag_hashes: parse_tags(tags)?,
        },
    ))
}

#[inline]
fn fill(ctx: &mut Context, (name, fill): (&Str, Fill<&Str>)) -> Result<(), Error> {
    if operation::run(ctx, name, |cache, key| cache.fill(key, &fill))? {
        ctx.reply_status(c"OK")
    } else {
        ctx.reply_nil()
    }
    Ok(())
}

pub(super) fn set_jitter(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    fill(ctx, parse_set_jitter(args)?)
}

pub(super) fn set_null(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    fill(ctx, parse_set_null(args)?)
}

pub(super) fn checkpoint(ctx: &mut Context, _: &[&Str]) -> Result<(), Error> {
    ctx.reply_bytes(&operation::on_cache(ctx, Cache::checkpoint).text());
    Ok(())
}

pub fn parse_expire_jitter<A: Arg>(args: &[A]) -> Result<(A, Millis, Option<Jitter>), Error> {
    let ([key, ttl], rest) = leading(args)?;
    let ([jitter], rest) = positional(rest, &[]);
    options(rest, &[])?;
    Ok((key, duration("ttl", ttl, Bounds::TTL)?, parse_jitter(jitter)?))
}

pub(super) fn expire_jitter(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, ttl, jitter) = parse_expire_jitter(args)?;
    let exists = operation::run(ctx, name, |cache, key| cache.expire(key, ttl, jitter))?;
    ctx.reply_integer(exists);
    Ok(())
}

pub struct Invalidate<A> {
    pub key: A,
    /// Its name, and the id.
    pub filter: Option<(A, A)>,
    pub invalidation: Invalidation,
    pub is_only_if_cached: bool,
    pub keeps_value: bool,
}

pub fn parse_invalidate<A: Arg>(args: &[A]) -> Result<Invalidate<A>, Error> {
    let ([key], rest) = leading(args)?;
    let [filter, soft, settle, cached, keep] = options(rest, &INVALIDATE)?;
    if keep.is_some() && (soft.is_some() || settle.is_some()) {
        return Err(Error::Refused("KEEPVALUE goes with neither SOFT nor SETTLE".to_owned()));
    }
    let invalidation = parse_invalidation(soft, settle)?;
    Ok(Invalidate {
        key,
        filter: two(filter),
        invalidation,
        is_only_if_cached: cached.is_some(),
        keeps_value: keep.is_some(),
    })
}

pub(super) fn invalidate(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let call = parse_invalidate(args)?;
    // Every other value is a duration, so the server's ACL check has found this filter.
    if let Some((filter, _)) = call.filter {
        second_key::check_slot(call.key, filter)?;
        second_key::check_not_moving(ctx, call.key, filter)?;
    }
    let held_anything = operation::run(ctx, call.key, |cache, key| match call.is_only_if_cached {
        _ if call.keeps_value => cache.invalidate_all_but_value(key),
        true => cache.invalidate_cached(key, call.invalidation),
        false => cache.invalidate(key, call.invalidation),
    })?;
    if let Some((filter, id)) = call.filter {
        filters::add_if_present(ctx, filter, id)?;
    }
    ctx.reply_integer(held_anything);
    Ok(())
}
