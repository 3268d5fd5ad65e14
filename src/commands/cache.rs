//! Reading, filling and invalidating.

use super::args::{
    Arg, Keyword, duration, leading, one, options, parsed, positional, some_duration, two,
};
use crate::engine::Millis;
use crate::engine::duration::Bounds;
use crate::engine::ttl::{Jitter, Lifetime, parse_stale};
use crate::host::command::{KeyUse, Keys};
use crate::host::{Context, Str};
use crate::ops::reads::{self, Read};
use crate::ops::writes::{self, Fill, Finding, Invalidation};
use crate::ops::{Error, second_key};

const GET: [Keyword; 5] = [("FILTER", 2), ("WAIT", 1), ("LEASE", 1), ("FRESH", 0), ("CALLER", 1)];
const INVALIDATE: [Keyword; 3] = [("FILTER", 2), ("SOFT", 1), ("SETTLE", 1)];
const SET_JITTER: [Keyword; 3] = [("STALE", 1), ("EARLY", 1), ("TOKEN", 1)];
const SET_NULL: [Keyword; 2] = [("DELETED", 0), ("TOKEN", 1)];

pub(super) const GET_KEYS: Keys = Keys::FirstAndAfter(KeyUse::ReadWrite, c"FILTER", KeyUse::Read);
pub(super) const INVALIDATE_KEYS: Keys =
    Keys::FirstAndAfter(KeyUse::Write, c"FILTER", KeyUse::Write);

#[inline]
pub fn parse_get<A: Arg>(args: &[A]) -> Result<Read<A>, Error> {
    let ([key], rest) = leading(args)?;
    let [filter, wait, lease, fresh, caller] = options(rest, &GET)?;
    Ok(Read {
        key,
        filter: two(filter),
        wait: some_duration("WAIT", one(wait), Bounds::WAIT)?.unwrap_or(0),
        lease: some_duration("LEASE", one(lease), Bounds::LEASE)?,
        fresh_only: fresh.is_some(),
        caller: one(caller),
    })
}

pub(super) fn get(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let read = parse_get(args)?;
    if let Some((filter, _)) = read.filter {
        second_key::check_access(ctx, c"GUARD.GET", read.key, filter, read.caller)?;
    }
    reads::read(ctx, &read)
}

pub(super) fn get_read_only(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let ([key], _) = leading(args)?;
    reads::read_only(ctx, key)
}

fn parse_jitter(arg: Option<impl Arg>) -> Result<Option<Jitter>, Error> {
    arg.map(|arg| parsed("jitter", arg, Jitter::parse)).transpose()
}

pub fn parse_set_jitter<A: Arg>(args: &[A]) -> Result<Fill<A>, Error> {
    let ([key, value], rest) = leading(args)?;
    let ([ttl, jitter], rest) = positional(rest, &SET_JITTER);
    let (ttl, jitter) = (some_duration("ttl", ttl, Bounds::TTL)?, parse_jitter(jitter)?);
    let [stale, early, token] = options(rest, &SET_JITTER)?;
    let stale = one(stale).map(|arg| parsed("STALE", arg, parse_stale)).transpose()?;
    let early = some_duration("EARLY", one(early), Bounds::ANY)?;
    Ok(Fill {
        key,
        finding: Finding::Value(value, Lifetime { ttl, jitter, stale, early }),
        token: one(token),
    })
}

pub fn parse_set_null<A: Arg>(args: &[A]) -> Result<Fill<A>, Error> {
    let ([key], rest) = leading(args)?;
    let ([ttl], rest) = positional(rest, &SET_NULL);
    let [deleted, token] = options(rest, &SET_NULL)?;
    let ttl = match deleted {
        Some(_) => some_duration("ttl", ttl, Bounds::TTL)?,
        None => some_duration("ttl, without DELETED,", ttl, Bounds::NULL_TTL)?,
    };
    Ok(Fill {
        key,
        finding: Finding::Nothing { ttl, deleted: deleted.is_some() },
        token: one(token),
    })
}

fn fill(ctx: &Context, fill: &Fill<&Str>) -> Result<(), Error> {
    if writes::fill(ctx, fill)? {
        ctx.reply_status(c"OK")
    } else {
        ctx.reply_nil()
    }
    Ok(())
}

pub(super) fn set_jitter(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    fill(ctx, &parse_set_jitter(args)?)
}

pub(super) fn set_null(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    fill(ctx, &parse_set_null(args)?)
}

pub fn parse_expire_jitter<A: Arg>(args: &[A]) -> Result<(A, Millis, Option<Jitter>), Error> {
    let ([key, ttl], rest) = leading(args)?;
    let ([jitter], rest) = positional(rest, &[]);
    options(rest, &[])?;
    Ok((key, duration("ttl", ttl, Bounds::TTL)?, parse_jitter(jitter)?))
}

pub(super) fn expire_jitter(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let (key, ttl, jitter) = parse_expire_jitter(args)?;
    ctx.reply_integer(writes::expire(ctx, key, ttl, jitter)?);
    Ok(())
}

pub fn parse_invalidate<A: Arg>(args: &[A]) -> Result<Invalidation<A>, Error> {
    let ([key], rest) = leading(args)?;
    let [filter, soft, settle] = options(rest, &INVALIDATE)?;
    Ok(Invalidation {
        key,
        filter: two(filter),
        soft: some_duration("SOFT", one(soft), Bounds::ANY)?.unwrap_or(0),
        settle: some_duration("SETTLE", one(settle), Bounds::ANY)?.unwrap_or(0),
    })
}

pub(super) fn invalidate(ctx: &Context, args: &[&Str]) -> Result<(), Error> {
    let call = parse_invalidate(args)?;
    if let Some((filter, _)) = call.filter {
        second_key::check_slot(call.key, filter)?;
        second_key::check_not_moving(ctx, call.key, filter)?;
    }
    ctx.reply_integer(writes::invalidate(ctx, &call)?);
    Ok(())
}
