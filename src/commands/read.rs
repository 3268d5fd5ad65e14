//! Reading, and explaining a read.

use super::args::{Arg, Keyword, leading, one, options, parsed, some_duration, two};
use crate::host::{Context, Str};
use crate::ops::cache_key::CacheKey;
use crate::ops::{blocked_clients, filters, operation, replies, second_key};
use guard_engine::Error;
use guard_engine::answer::{Answer, Rule};
use guard_engine::cache::{GateSource, Read, Reading, Wait};
use guard_engine::duration::Bounds;
use guard_engine::filter::Gate;
use std::ffi::CStr;

const GET: [Keyword; 9] = [
    ("FILTER", 2),
    ("BRIEF", 0),
    ("WAIT", 1),
    ("LEASE", 1),
    ("FRESH", 0),
    ("CALLER", 1),
    ("GATE", 1),
    ("AFTER", 1),
    ("MAXSTALE", 1),
];
const GET_RO: [Keyword; 4] = [("FILTER", 2), ("BRIEF", 0), ("FRESH", 0), ("GATE", 1)];
const EXPLAIN: [Keyword; 3] = [("FILTER", 2), ("CALLER", 1), ("GATE", 1)];
/// What `GATE` takes before the filter has been asked, and the status that then tells the caller to.
const UNCHECKED: &CStr = c"UNCHECKED";

#[inline(always)]
fn parse_gate<A: Arg>(
    filter: Option<(A, A)>,
    answer: Option<A>,
) -> Result<Option<GateSource<A>>, Error> {
    let checked = |word: &[u8]| {
        let is = |name: &CStr| word.eq_ignore_ascii_case(name.to_bytes());
        let gate = Gate::ALL.into_iter().find(|gate| is(gate.name())).map(GateSource::Checked);
        gate.or(is(UNCHECKED).then_some(GateSource::Unchecked))
            .ok_or("must be UNCHECKED, or GUARD.BFCHECK's OPEN, MAYBE or ABSENT")
    };
    match (filter, answer) {
        (None, None) => Ok(None),
        (Some((name, id)), None) => Ok(Some(GateSource::Filter { name, id })),
        (None, Some(answer)) => parsed("GATE", answer, checked).map(Some),
        _ => Err(Error::Refused("options FILTER and GATE exclude each other".to_owned())),
    }
}

/// The key, and the rest of the call.
#[inline(always)]
pub fn parse_get<A: Arg>(args: &[A]) -> Result<(A, Read<A>), Error> {
    let ([key], rest) = leading(args)?;
    let [filter, brief, wait, lease, fresh, caller, gate, after, max_staleness] =
        options(rest, &GET)?;
    let read = Read {
        gate: parse_gate(two(filter), one(gate))?,
        wait: some_duration("WAIT", one(wait), Bounds::WAIT)?.unwrap_or(0),
        lease: some_duration("LEASE", one(lease), Bounds::LEASE)?,
        fresh_only: fresh.is_some(),
        caller: one(caller),
        is_brief: brief.is_some(),
        after: one(after),
        max_staleness: some_duration("MAXSTALE", one(max_staleness), Bounds::ANY)?,
    };
    Ok((key, read))
}

#[inline(always)]
fn check_filter(
    ctx: &mut Context,
    command: &CStr,
    key: &Str,
    read: &Read<&Str>,
) -> Result<(), Error> {
    match read.gate {
        Some(GateSource::Filter { name, .. }) => {
            second_key::check_access(ctx, command, key, name, [read.caller, read.after])
        }
        _ => Ok(()),
    }
}

/// Returns the wait, where there is no reply yet.
#[inline(always)]
fn reply(key: &mut CacheKey, reading: Reading, is_brief: bool) -> Result<Option<Wait>, Error> {
    match reading {
        Reading::Answered(answer) => key.reply(answer, is_brief).map(|()| None),
        Reading::Waiting(wait) => Ok(Some(wait)),
        Reading::NeedsGate => {
            replies::array(key.ctx(), UNCHECKED, None, Answer::new(Rule::Free, 0));
            Ok(None)
        }
        Reading::NeedsBarrier => {
            key.reply_without_value(c"UNCONFIRMED", Answer::new(Rule::Free, 0));
            Ok(None)
        }
    }
}

pub(super) fn get(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    match *args {
        [key, filter, name, id, brief]
            if filter.bytes() == b"FILTER" && brief.bytes() == b"BRIEF" =>
        {
            get_as_clients_do(ctx, key, name, id)
        }
        _ => answer(ctx, || parse_get(args)),
    }
}

/// A copy of `answer` in which the other options are compiled out.
#[inline(never)]
fn get_as_clients_do(ctx: &mut Context, key: &Str, name: &Str, id: &Str) -> Result<(), Error> {
    let gate = Some(GateSource::Filter { name, id });
    answer(ctx, || Ok((key, Read { gate, is_brief: true, ..Read::default() })))
}

#[inline(always)]
fn answer<'a>(
    ctx: &mut Context,
    parse: impl FnOnce() -> Result<(&'a Str, Read<&'a Str>), Error>,
) -> Result<(), Error> {
    let (name, read) = parse()?;
    check_filter(ctx, c"GUARD.GET", name, &read)?;
    let wait = operation::run_then(
        ctx,
        name,
        |cache, key| cache.read(key, &read),
        |reading, key| reply(key, reading?, read.is_brief),
    )?;
    if let Some(wait) = wait {
        blocked_clients::block(ctx, name, wait);
    }
    Ok(())
}

pub(super) fn get_read_only(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], rest) = leading(args)?;
    let [filter, brief, fresh, gate] = options(rest, &GET_RO)?;
    let gate = parse_gate(two(filter), one(gate))?;
    let read = Read { gate, fresh_only: fresh.is_some(), ..Read::default() };
    check_filter(ctx, c"GUARD.GET_RO", name, &read)?;
    operation::run_then(
        ctx,
        name,
        |cache, key| cache.read_only(key, &read),
        |reading, key| reply(key, reading?, brief.is_some()).map(drop),
    )
}

pub(super) fn explain(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([name], rest) = leading(args)?;
    let [filter, caller, gate] = options(rest, &EXPLAIN)?;
    let gate = parse_gate(two(filter), one(gate))?;
    let read = Read { gate, caller: one(caller), ..Read::default() };
    check_filter(ctx, c"GUARD.EXPLAIN", name, &read)?;
    let mut explanation = operation::run(ctx, name, |cache, key| cache.explain(key, &read))?;
    if let Some((filter, _)) = two(filter) {
        let now = filters::now(ctx);
        let seen = filters::view(ctx, filter, |_, it| explanation.describe_filter(Ok(it), now));
        seen.unwrap_or_else(|error| explanation.describe_filter(Err(error), now));
    }
    ctx.reply_map(explanation.texts.len() + explanation.numbers.len());
    for (name, text) in &explanation.texts {
        ctx.reply_bytes(name.as_bytes());
        ctx.reply_bytes(text.as_bytes());
    }
    for (name, number) in explanation.numbers {
        ctx.reply_bytes(name.as_bytes());
        replies::time(ctx, number);
    }
    Ok(())
}
