//! GUARD.AWAIT, and the commands of the follower that it waits for.

use super::args::{Arg, duration, leading, one, options, parsed, whole};
use crate::host::{Context, Str};
use crate::ops::{feeds, operation};
use guard_engine::duration::Bounds;
use guard_engine::feeds::{Report, Standing};
use guard_engine::{Error, FOREVER};

fn number(name: &str, arg: impl Arg) -> Result<u64, Error> {
    whole(name, arg, 0..=u64::MAX)
}

pub(super) fn await_feed(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, timeout], _) = leading(args)?;
    feeds::begin_barrier(ctx, key, duration("timeout", timeout, Bounds::TIMEOUT)?)
}

pub(super) fn set(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, declaration], _) = leading(args)?;
    feeds::store(ctx, key, declaration.bytes())?;
    ctx.reply_status(c"OK");
    Ok(())
}

pub(super) fn open(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([declaration], rest) = leading(args)?;
    let [session] = options(rest, &[("SESSION", 1)])?;
    let session = one(session).map(|it| number("SESSION", it)).transpose()?;
    feeds::open(ctx, declaration.bytes(), session)?;
    ctx.reply_status(c"OK");
    Ok(())
}

pub(super) fn wait(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, name, session, after, timeout], _) = leading(args)?;
    let (session, after) = (number("session", session)?, number("after", after)?);
    let timeout = duration("timeout", timeout, Bounds::TIMEOUT)?;
    feeds::listen(ctx, key, (name.bytes(), session), after, timeout)
}

/// The feed's name, and the rest of the call.
pub fn parse_report<A: Arg>(args: &[A]) -> Result<(A, Report), Error> {
    let ([name, session, standings], rest) = leading(args)?;
    let [mark, round] = options(rest, &[("MARK", 2), ("ROUND", 1)])?;
    let standings = parsed("standings", standings, |digits| {
        let standings = digits.iter().copied().map(Standing::from_digit);
        standings.collect::<Option<_>>().ok_or("must be made of the digits 0, 1 and 2")
    })?;
    let mark = match mark {
        Some([time, trust]) => {
            Some((whole("time", *time, 0..=FOREVER)?, duration("trust", *trust, Bounds::ANY)?))
        }
        _ => None,
    };
    let round = one(round).map(|it| number("ROUND", it)).transpose()?;
    Ok((name, Report { session: number("session", session)?, standings, mark, round }))
}

pub(super) fn mark(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ((name, report), database) = (parse_report(args)?, ctx.database());
    let is_taken =
        operation::on_cache(ctx, |cache| cache.take_report(database, name.bytes(), report))?;
    ctx.reply_integer(is_taken);
    Ok(())
}

pub(super) fn delete(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], _) = leading(args)?;
    let was_known = feeds::remove(ctx, name);
    ctx.reply_integer(was_known);
    Ok(())
}
