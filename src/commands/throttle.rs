//! The rate limit.

use super::args::{Arg, duration, leading, one, options, whole};
use crate::host::{Context, Str};
use crate::ops::throttle::{self, Throttle};
use guard_engine::Error;
use guard_engine::duration::Bounds;
use guard_engine::window::LARGEST_LIMIT;

pub fn parse_throttle<A: Arg>(args: &[A]) -> Result<Throttle<A>, Error> {
    let ([key, limit, span], rest) = leading(args)?;
    let [cost] = options(rest, &[("COST", 1)])?;
    Ok(Throttle {
        key,
        limit: whole("limit", limit, 0..=LARGEST_LIMIT)?,
        span: duration("window", span, Bounds::POSITIVE)?,
        cost: one(cost).map_or(Ok(1), |cost| whole("COST", cost, 0..=LARGEST_LIMIT))?,
    })
}

pub(super) fn throttle(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let verdict = throttle::throttle(ctx, &parse_throttle(args)?)?;
    ctx.reply_array(3);
    ctx.reply_integer(verdict.allowed);
    ctx.reply_count(verdict.remaining);
    ctx.reply_count(verdict.retry_after);
    Ok(())
}
