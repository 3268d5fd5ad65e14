//! Building a filter's next generation.

use super::args::{Arg, duration, leading, number, one, options, parsed, some_duration, whole};
use crate::host::{Context, Str};
use crate::ops::filters;
use guard_engine::Error;
use guard_engine::duration::Bounds;
use guard_engine::filter::{ABANDONED_AFTER, Claim, Layout, Recipe};
use guard_engine::filter::{LARGEST_CAPACITY, LARGEST_EXPANSION, LONGEST_TOKEN, LOWEST_ERROR_RATE};

/// The filter's name, the default recipe at the given size, and the options.
fn parse_size<A: Arg>(args: &[A]) -> Result<(A, Recipe, &[A]), Error> {
    let ([name, error_rate, capacity], rest) = leading(args)?;
    let error_rate = parsed("error-rate", error_rate, |text| {
        let rate = number(text).filter(|rate| (LOWEST_ERROR_RATE..1.0).contains(rate));
        rate.ok_or_else(|| {
            format!("must be a number from {LOWEST_ERROR_RATE} up to 1, such as 0.01")
        })
    })?;
    let capacity = whole("capacity", capacity, 1..=LARGEST_CAPACITY)?;
    Ok((name, Recipe { error_rate, capacity, ..Recipe::DEFAULT }, rest))
}

fn parse_token<A: Arg>(values: Option<&[A]>) -> Result<Option<A>, Error> {
    if one(values).is_some_and(|token| token.as_ref().len() > LONGEST_TOKEN) {
        return Err(Error::Refused(format!("TOKEN must be at most {LONGEST_TOKEN} bytes")));
    }
    Ok(one(values))
}

/// The filter's name, its recipe and the caller's token.
pub fn parse_reserve<A: Arg>(args: &[A]) -> Result<(A, Recipe, Option<A>), Error> {
    let (name, recipe, rest) = parse_size(args)?;
    let keywords = [("EXPANSION", 1), ("NONSCALING", 0), ("COMPACT", 0), ("TOKEN", 1)];
    let [expansion, nonscaling, compact, token] = options(rest, &keywords)?;
    let expansion = match (one(expansion), nonscaling) {
        (Some(_), Some(_)) => {
            return Err(Error::Refused(
                "options EXPANSION and NONSCALING exclude each other".to_owned(),
            ));
        }
        (Some(factor), None) => whole("EXPANSION", factor, 1..=LARGEST_EXPANSION.into())? as u16,
        (None, Some(_)) => 0,
        (None, None) => Recipe::DEFAULT.expansion,
    };
    let layout = if compact.is_some() { Layout::Compact } else { Layout::Blocked };
    Ok((name, Recipe { layout, expansion, ..recipe }, parse_token(token)?))
}

pub(super) fn reserve(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, recipe, token) = parse_reserve(args)?;
    let token = filters::build_token(token.map(Str::bytes));
    let is_reserved = filters::reserve(ctx, name, recipe, &token)?;
    ctx.reply_bytes_or_nil(is_reserved.then_some(token));
    Ok(())
}

/// The filter's name, the claim and the caller's token.
pub fn parse_claim<A: Arg>(args: &[A]) -> Result<(A, Claim, Option<A>), Error> {
    let (name, recipe, rest) = parse_size(args)?;
    let [every, force, token] = options(rest, &[("EVERY", 1), ("FORCE", 0), ("TOKEN", 1)])?;
    let every = one(every).ok_or_else(|| Error::Refused("a claim needs EVERY".to_owned()))?;
    let every = duration("EVERY", every, Bounds::POSITIVE)?;
    Ok((name, Claim { recipe, every, is_forced: force.is_some() }, parse_token(token)?))
}

pub(super) fn claim(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, claim, token) = parse_claim(args)?;
    let token = filters::build_token(token.map(Str::bytes));
    let (status, token, ms) = match filters::claim(ctx, name, &claim, &token)? {
        None => (c"BUILD", Some(token), ABANDONED_AFTER),
        Some((why, ask_again_in)) => (why.name(), None, ask_again_in),
    };
    ctx.reply_array(3);
    ctx.reply_status(status);
    ctx.reply_bytes_or_nil(token);
    ctx.reply_count(ms);
    Ok(())
}

pub(super) fn load(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token], ids) = leading(args)?;
    let outcome = filters::load(ctx, name, token.bytes(), ids)?;
    ctx.reply_count(outcome);
    Ok(())
}

pub(super) fn commit(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token], rest) = leading(args)?;
    let [trust] = options(rest, &[("TRUST", 1)])?;
    filters::commit(
        ctx,
        name,
        token.bytes(),
        some_duration("TRUST", one(trust), Bounds::POSITIVE)?,
    )?;
    ctx.reply_status(c"OK");
    Ok(())
}

pub(super) fn abort(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, token], _) = leading(args)?;
    let outcome = filters::abort(ctx, name, token.bytes())?;
    ctx.reply_integer(outcome);
    Ok(())
}
