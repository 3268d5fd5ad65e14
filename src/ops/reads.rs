//! GUARD.GET and GUARD.GET_RO. They reply here, while the value can still be borrowed from its key.

use super::slot::Slot;
use super::state::{self, State};
use super::waiters::{self, Wish};
use super::{Error, filters, room};
use crate::engine::callers::Callers;
use crate::engine::entry::Entry;
use crate::engine::read::{Answer, Request, Status};
use crate::engine::token::{Passage, Token};
use crate::engine::zone::{Gate, Zone};
use crate::engine::{FOREVER, Millis};
use crate::host::{Access, Context, Flags, Str, server};

/// `A` is an argument.
pub struct Read<A> {
    pub key: A,
    pub filter: Option<(A, A)>,
    pub wait: Millis,
    pub lease: Option<Millis>,
    pub fresh_only: bool,
    pub caller: Option<A>,
}

#[inline]
pub fn reply(ctx: &Context, answer: Answer, value: &[u8]) {
    ctx.reply_array(4);
    ctx.reply_status(answer.status.name());
    ctx.reply_bytes_or_nil(answer.status.has_value().then_some(value));
    ctx.reply_bytes_or_nil(answer.token.map(Token::text));
    ctx.reply_integer(if answer.ms == FOREVER { -1 } else { answer.ms as i64 });
}

#[inline]
pub fn read(ctx: &Context, read: &Read<&Str>) -> Result<(), Error> {
    let now = server::now();
    let slot = Slot::open(ctx, read.key, Access::Read);
    let (entry, value) = slot.read(now)?;
    let Some(cached) = entry.cached(now, read.fresh_only) else {
        drop(slot);
        return read_uncached(ctx, read, now);
    };
    let (key, caller) = (read.key.bytes(), read.caller.map(Str::bytes));
    let wants_refresh = state::with(|State { zones, hot_keys, callers, .. }| {
        hot_keys.observe(key, now);
        let zone = zones.of(key);
        let caller = fingerprint(zone, callers, caller);
        zone.served(cached.status, caller.map(|caller| callers.record(caller, now)));
        entry.wants_refresh(cached, now, || {
            let rule = zone.policy.hot.as_ref().filter(|rule| cached.ms <= rule.early);
            rule.is_some_and(|rule| hot_keys.rate(key, now) > rule.reads_per_second)
        })
    });
    // A plain string cannot hold a lease, and other code may be reading it with GET.
    if wants_refresh && slot.key.string().is_none() {
        drop(slot);
        return refresh(ctx, read, cached, now);
    }
    reply(ctx, cached, value);
    Ok(())
}

pub fn read_only(ctx: &Context, key: &Str) -> Result<(), Error> {
    let now = server::now();
    let slot = Slot::open(ctx, key, Access::Read);
    let (entry, value) = slot.read(now)?;
    let (answer, key) = (entry.peek(now), key.bytes());
    state::with(|state| {
        state.hot_keys.observe(key, now);
        state.zones.of(key).served(answer.status, None);
    });
    reply(ctx, answer, value);
    Ok(())
}

#[inline]
fn fingerprint(zone: &Zone, callers: &Callers, name: Option<&[u8]>) -> Option<u64> {
    let name = name.filter(|_| zone.policy.defence.is_some())?;
    Some(callers.fingerprint(&zone.prefix, name))
}

/// Serves a value, with a token if one can be had.
#[inline(never)]
fn refresh(ctx: &Context, read: &Read<&Str>, cached: Answer, now: Millis) -> Result<(), Error> {
    waiters::serve_now(ctx, read.key);
    let request =
        Request { fresh_only: false, lease: read.lease, passage: Passage::Ungated, caller: None };
    let slot = Slot::open(ctx, read.key, Access::Write);
    let (mut entry, value) = slot.read(now)?;
    let token = decide(read.key, &mut entry, &request, ctx.flags(), now).token;
    reply(ctx, Answer { token, ..cached }, value);
    if token.is_some() { slot.save(entry, None) } else { Ok(()) }
}

#[inline(never)]
fn read_uncached(ctx: &Context, read: &Read<&Str>, now: Millis) -> Result<(), Error> {
    let gate = match read.filter {
        Some((filter, id)) => filters::gate(ctx, filter, id.bytes(), now)?,
        None => Gate::NoFilter,
    };
    if let (Gate::Open, Some((filter, _))) = (gate, read.filter) {
        super::second_key::check_not_moving(ctx, read.key, filter)?;
    }
    let (key, caller) = (read.key.bytes(), read.caller.map(Str::bytes));
    let admitted = state::with(|State { zones, hot_keys, callers, rng, .. }| {
        hot_keys.observe(key, now);
        let zone = zones.of(key);
        let caller = fingerprint(zone, callers, caller);
        let passage = zone.admit(key, gate, caller.map(|it| callers.record(it, now)), now, rng)?;
        Ok(Request { fresh_only: read.fresh_only, lease: read.lease, passage, caller })
    });
    let request = match admitted {
        Ok(request) => request,
        Err(refusal) => {
            reply(ctx, refusal, &[]);
            return Ok(());
        }
    };
    // If the lease has only just lapsed, those already waiting come first.
    waiters::serve_now(ctx, read.key);
    let (slot, flags) = (Slot::open(ctx, read.key, Access::Write), ctx.flags());
    let entry = slot.entry(now)?;
    let answer = lease(slot, entry, &request, flags, now)?;
    if answer.status == Status::Busy && read.wait > 0 && !flags.is_atomic() {
        state::with(|state| state.zones.of(key).counters.count_wait());
        waiters::wait(ctx, read.key, Wish::Read(request), None, read.wait, now + answer.ms);
    } else {
        state::with(|state| state.zones.of(key).counters.count_read(answer.status));
        reply(ctx, answer, &[]);
    }
    Ok(())
}

/// Grants and stores a lease on a key with nothing to serve, or says what stands in the way.
pub fn lease(
    slot: Slot,
    mut entry: Entry,
    request: &Request,
    flags: Flags,
    now: Millis,
) -> Result<Answer, Error> {
    let answer = decide(slot.name, &mut entry, request, flags, now);
    if answer.token.is_some() {
        slot.save(entry, None)?;
    }
    Ok(answer)
}

fn decide(key: &Str, entry: &mut Entry, request: &Request, flags: Flags, now: Millis) -> Answer {
    let (key, has_memory) = (key.bytes(), room::has_some(flags));
    state::with(|State { zones, callers, rng, .. }| {
        let answer = zones.of(key).lease(entry, request, has_memory, now, rng);
        if let (Some(token), Some(caller)) = (answer.token, request.caller) {
            callers.granted(token, caller);
        }
        answer
    })
}
