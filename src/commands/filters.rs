//! Adding to a filter, asking it, and turning its gate on and off.

use super::args::{Arg, duration, leading, one, options, whole};
use crate::host::{Context, Str};
use crate::ops::cpu::ThisCpu;
use crate::ops::{feeds, filters};
use guard_engine::duration::Bounds;
use guard_engine::filter::{Filter, Gate, LAST_GENERATION, Layout, Marking};
use guard_engine::{Error, FOREVER};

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
    let [as_word, with_age, after] = options(rest, &[("GATE", 0), ("AGE", 0), ("AFTER", 1)])?;
    let now = filters::now(ctx);
    let mut gate = filters::gate(ctx, name, id.bytes(), now)?;
    if let (Gate::Absent(mark_age), Some(proof)) = (gate, one(after))
        && !filters::confirms_absent(ctx, name, mark_age, proof.bytes())
    {
        gate = Gate::Open;
    }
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

/// The filter's name, and the rest of the call.
pub fn parse_mark<A: Arg>(args: &[A]) -> Result<(A, Marking), Error> {
    let ([name, time], rest) = leading(args)?;
    let time = whole("time", time, 0..=FOREVER)?;
    let [trust, unbroken, generation] =
        options(rest, &[("TRUST", 1), ("UNBROKEN", 0), ("GENERATION", 1)])?;
    let trust = one(trust).ok_or_else(|| Error::Refused("a mark needs TRUST".to_owned()))?;
    let trust = duration("TRUST", trust, Bounds::POSITIVE)?;
    let generation =
        one(generation).map(|it| whole("GENERATION", it, 0..=LAST_GENERATION)).transpose()?;
    Ok((name, Marking { time, trust, is_unbroken: unbroken.is_some(), generation }))
}

pub(super) fn mark(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (name, marking) = parse_mark(args)?;
    let outcome = filters::mark(ctx, name, marking)?;
    feeds::filter_marked(ctx, name);
    ctx.reply_integer(outcome);
    Ok(())
}

pub(super) fn suspend(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], rest) = leading(args)?;
    let [lost] = options(rest, &[("LOST", 0)])?;
    let outcome = filters::suspend(ctx, name, lost.is_some())?;
    ctx.reply_integer(outcome);
    Ok(())
}

pub(super) fn trust(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], _) = leading(args)?;
    filters::trust(ctx, name)?;
    ctx.reply_status(c"OK");
    Ok(())
}

pub(super) fn info(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], _) = leading(args)?;
    let described = filters::view(ctx, name, |ctx, filter| describe(ctx, filter?))?;
    described.ok_or_else(|| Error::Refused("no such filter".to_owned()))
}

fn describe(ctx: &Context, filter: &Filter) -> Option<()> {
    let current = filter.current()?;
    let now = filters::now(ctx);
    let counts = [
        ("gating", filter.is_gating(now).into()),
        ("building", filter.build(now).is_some().into()),
        ("saturated", current.is_saturated().into()),
        ("inherited", filter.is_inherited(now).into()),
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
    ctx.reply_map(counts.len() + 1 + rates.len() + 5);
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
    ctx.reply_bytes(filter.state(now).name().as_bytes());
    ctx.reply_bytes(b"mark_age");
    ctx.reply_integer(filter.mark_age(now.time).map_or(-1, |age| age as i64));
    ctx.reply_bytes(b"promotion_wait");
    ctx.reply_count(filters::promotion_wait());
    ctx.reply_bytes(b"generation");
    ctx.reply_count(current.number());
    ctx.reply_bytes(b"mark_time");
    ctx.reply_integer(filter.mark_time().map_or(-1, |time| time as i64));
    Some(())
}
