//! Filters.

use super::args::{Arg, duration, leading, number, one, options, parsed, some_duration, whole};
use crate::engine::duration::Bounds;
use crate::engine::filter::{Filter, Gate, Layout, Recipe};
use crate::engine::filter::{
    LARGEST_CAPACITY, LARGEST_EXPANSION, LONGEST_TOKEN, LOWEST_ERROR_RATE,
};
use crate::engine::{Error, FOREVER, Millis};
use crate::host::{Context, Str};
use crate::ops::cpu::ThisCpu;
use crate::ops::filters;

pub(super) fn add(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], ids) = leading(args)?;
    let outcome = filters::add(ctx, name, ids)?;
    ctx.reply_count(outcome);
    Ok(())
}

pub(super) fn exists(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, id], _) = leading(args)?;
    filters::view(ctx, name, |ctx, filter| {
        ctx.reply_integer(
            filter.and_then(Filter::current).is_some_and(|it| it.contains(id.bytes(), ThisCpu)),
        );
    })
}

pub(super) fn exists_each(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], ids) = leading(args)?;
    filters::view(ctx, name, |ctx, filter| {
        ctx.reply_array(ids.len());
        match filter.and_then(Filter::current) {
            Some(generation) => {
                generation.contains_each(ids, ThisCpu, |found| ctx.reply_integer(found))
            }
            None => ids.iter().for_each(|_| ctx.reply_integer(false)),
        }
    })
}

pub(super) fn check(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name, id], rest) = leading(args)?;
    let [as_word, with_age] = options(rest, &[("GATE", 0), ("AGE", 0)])?;
    let gate = filters::gate(ctx, name, id.bytes(), filters::present())?;
    if with_age.is_some() {
        ctx.reply_array(2);
        ctx.reply_status(gate.name());
        ctx.reply_count(if let Gate::Absent(mark_age) = gate { mark_age } else { 0 });
    } else if as_word.is_some() {
        ctx.reply_status(gate.name());
    } else {
        ctx.reply_integer(!gate.is_absent());
    }
    Ok(())
}

/// The filter's name, its recipe and the caller's token.
pub fn parse_reserve<A: Arg>(args: &[A]) -> Result<(A, Recipe, Option<A>), Error> {
    let ([name, error_rate, capacity], rest) = leading(args)?;
    let error_rate = parsed("error-rate", error_rate, |text| {
        let rate = number(text).filter(|rate| (LOWEST_ERROR_RATE..1.0).contains(rate));
        rate.ok_or_else(|| {
            format!("must be a number from {LOWEST_ERROR_RATE} up to 1, such as 0.01")
        })
    })?;
    let capacity = whole("capacity", capacity, 1..=LARGEST_CAPACITY)?;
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
    if one(token).is_some_and(|token| token.as_ref().len() > LONGEST_TOKEN) {
        return Err(Error::Refused(format!("TOKEN must be at most {LONGEST_TOKEN} bytes")));
    }
    let layout = if compact.is_some() { Layout::Compact } else { Layout::Blocked };
    Ok((name, Recipe { layout, error_rate, capacity, expansion }, one(token)))
}

pub(super) fn reserve(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, recipe, token) = parse_reserve(args)?;
    let outcome = filters::reserve(ctx, name, recipe, token.map(Str::bytes))?;
    ctx.reply_bytes_or_nil(outcome);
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

/// The filter's name, the mark's time and its TRUST.
pub fn parse_mark<A: Arg>(args: &[A]) -> Result<(A, Millis, Millis), Error> {
    let ([name, time], rest) = leading(args)?;
    let time = whole("time", time, 0..=FOREVER)?;
    let [trust] = options(rest, &[("TRUST", 1)])?;
    let trust = one(trust).ok_or_else(|| Error::Refused("a mark needs TRUST".to_owned()))?;
    Ok((name, time, duration("TRUST", trust, Bounds::POSITIVE)?))
}

pub(super) fn mark(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, time, trust) = parse_mark(args)?;
    let outcome = filters::mark(ctx, name, time, trust)?;
    ctx.reply_integer(outcome);
    Ok(())
}

pub(super) fn suspend(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], _) = leading(args)?;
    let outcome = filters::suspend(ctx, name)?;
    ctx.reply_integer(outcome);
    Ok(())
}

pub(super) fn info(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], _) = leading(args)?;
    let described = filters::view(ctx, name, |ctx, filter| describe(ctx, filter?))?;
    described.ok_or_else(|| Error::Refused("no such filter".to_owned()))
}

fn describe(ctx: &Context, filter: &Filter) -> Option<()> {
    let current = filter.current()?;
    let (is_building, is_inherited) = filters::standing(ctx, filter);
    let present = filters::present();
    let counts = [
        ("gating", filter.is_gating(present).into()),
        ("building", is_building.into()),
        ("saturated", current.is_saturated().into()),
        ("inherited", is_inherited.into()),
        ("capacity", current.capacity()),
        ("items", current.items()),
        ("bytes", filter.bytes()),
        ("layers", current.layer_count() as u64),
    ];
    let rates = [
        ("error_rate", current.recipe().error_rate),
        ("estimated_error_rate", current.estimated_error_rate()),
        ("fill_ratio", current.fill_ratio()),
    ];
    ctx.reply_map(counts.len() + 1 + rates.len() + 2);
    for (name, count) in counts {
        ctx.reply_bytes(name.as_bytes());
        ctx.reply_count(count);
    }
    ctx.reply_bytes(b"layout");
    ctx.reply_bytes(if current.recipe().layout == Layout::Compact {
        b"compact"
    } else {
        b"blocked"
    });
    for (name, rate) in rates {
        ctx.reply_bytes(name.as_bytes());
        ctx.reply_double(rate);
    }
    ctx.reply_bytes(b"state");
    ctx.reply_bytes(filter.state(present).as_bytes());
    ctx.reply_bytes(b"mark_age");
    ctx.reply_integer(filter.mark_age(present.now).map_or(-1, |age| age as i64));
    Some(())
}
