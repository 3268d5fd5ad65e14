//! Blocked readers and lockers.
//!
//! `serve` repeats the oldest waiter's command for it. It runs at the end of our own writes, and
//! from the alarm after anything else: a lapse, another command's write, a MULTI or a script.
//! - A lease or a lock is written there and then, so nobody can slip in before the reply.
//! - A value is not copied for each waiter. The key is signalled, and each reads it in its own
//!   callback, the only place where its CLIENT TRACKING can be renewed.

use super::locks::{self, Locking};
use super::slot::Slot;
use super::{Error, reads, state};
use crate::engine::Millis;
use crate::engine::queue::{Lane, Spot, Ticket, Waiter};
use crate::engine::read::{Answer, Request, Status};
use crate::host::blocking::{self, Waiting};
use crate::host::{Access, Context, Key, Kind, OwnedStr, Str, events, server};
use std::rc::Rc;

/// The end of a write pause is not announced, so it is looked for this often.
const PAUSE_CHECK: Millis = 10;
/// The server's own timeout is coarse. It is only a backstop behind the alarm.
const BACKSTOP: Millis = 100;
/// Where changes to keys are not reported, they are looked for this often, or less so in a crowd.
const POLL: Millis = 5;
const POLLS_PER_MS: Millis = 50;

#[derive(Clone)]
pub enum Wish {
    Read(Request),
    Lock { token: Rc<[u8]>, length: Millis },
}

pub enum Verdict {
    Read(Answer),
    Lock(Option<Rc<[u8]>>),
    Failed(Error),
}

enum Attempt {
    Done(Verdict),
    /// Neither it nor the rest of its lane can be served before then.
    NotBefore(Millis),
}

fn spot_of(ctx: &Context, key: &Str) -> Spot {
    Spot { database: ctx.database(), key: key.bytes().into() }
}

/// `None` if nobody waits on the key, which is quick to see when nobody waits at all.
#[inline]
fn line_at(ctx: &Context, key: &Str) -> Option<Spot> {
    if state::with(|state| state.queue.is_empty()) {
        return None;
    }
    Some(spot_of(ctx, key)).filter(|spot| state::with(|state| state.queue.has_line(spot)))
}

pub fn has_lock_waiters(ctx: &Context, key: &Str) -> bool {
    line_at(ctx, key)
        .is_some_and(|spot| state::with(|state| state.queue.oldest(&spot, &[Lane::Lock]).is_some()))
}

pub fn named(ctx: &Context, key: &Str, name: &[u8]) -> Option<Ticket> {
    line_at(ctx, key).and_then(|spot| state::with(|state| state.queue.named(&spot, name)))
}

/// Blocks the client for `length` at most. The key is looked at again by `check_at`.
pub fn wait(
    ctx: &Context,
    key: &Str,
    wish: Wish,
    name: Option<&[u8]>,
    length: Millis,
    check_at: Millis,
) {
    // Listening costs every write on the server a little, so it starts with the first waiter.
    if state::with(|state| state.watches_keys.is_none()) {
        let watches_keys = events::on_key_change(ctx, check_soon);
        state::with(|state| state.watches_keys = Some(watches_keys));
    }
    let lane = match wish {
        Wish::Read(request) if request.fresh_only => Lane::FreshRead,
        Wish::Read(_) => Lane::Read,
        Wish::Lock { .. } => Lane::Lock,
    };
    // The clock is rounded down, and a wait must not end early.
    let (spot, deadline) = (spot_of(ctx, key), server::now() + length + 1);
    let ticket = state::with(|state| {
        let ticket = state.queue.join(Waiter {
            spot: spot.clone(),
            lane,
            deadline,
            name: name.map(Rc::from),
            wish,
        });
        state.queue.check_by(&spot, check_at);
        poll_if_unwatched(state, &spot);
        ticket
    });
    if !blocking::block::<Waiters>(ctx, key, ticket, length + BACKSTOP) {
        Waiters::ended(ctx, ticket);
        Waiters::forget(ticket);
    }
    set_alarm(ctx);
}

/// Serves the key's waiters, unless that would come between the steps of a MULTI or a script.
#[inline]
pub fn serve_now(ctx: &Context, key: &Str) {
    if let Some(spot) = line_at(ctx, key)
        && !ctx.flags().is_atomic()
    {
        serve(ctx, key, &spot);
        set_alarm(ctx);
    }
}

fn check_soon(ctx: &Context, key: &Str) {
    if let Some(spot) = line_at(ctx, key) {
        state::with(|state| state.queue.check_by(&spot, 0));
        set_alarm(ctx);
    }
}

pub fn check_all(ctx: &Context) {
    state::with(|state| state.queue.check_all_by(0));
    set_alarm(ctx);
}

fn set_alarm(ctx: &Context) {
    if let Some(at) = state::with(|state| state.queue.next_alarm()) {
        events::ring_by(ctx, at, alarm);
    }
}

fn alarm(ctx: &Context) {
    blocking::unblock_after_timers(ctx);
    let now = server::now();
    for spot in state::with(|state| state.queue.due_spots(now)) {
        ctx.select(spot.database);
        serve(ctx, &OwnedStr::new(&spot.key), &spot);
    }
    for ticket in state::with(|state| state.queue.overdue(now)) {
        if let Some(database) =
            state::with(|state| state.queue.get(ticket).map(|it| it.spot.database))
        {
            ctx.select(database);
            give_up(ctx, ticket);
        }
    }
    set_alarm(ctx);
}

fn serve(ctx: &Context, key: &Str, spot: &Spot) {
    let (mut lanes, mut check_at) = (vec![Lane::Read, Lane::FreshRead, Lane::Lock], None);
    while let Some((ticket, lane, wish)) = state::with(|state| {
        let ticket = state.queue.oldest(spot, &lanes)?;
        state.queue.get(ticket).map(|waiter| (ticket, waiter.lane, waiter.wish.clone()))
    }) {
        match attempt(ctx, key, &wish).unwrap_or_else(|error| Attempt::Done(Verdict::Failed(error)))
        {
            Attempt::Done(verdict) => finish(ticket, verdict),
            Attempt::NotBefore(at) => {
                lanes.retain(|other| *other != lane);
                check_at = Some(check_at.map_or(at, |planned: Millis| planned.min(at)));
            }
        }
    }
    state::with(|state| {
        state.queue.check_at(spot, check_at);
        poll_if_unwatched(state, spot);
    });
}

fn poll_if_unwatched(state: &mut state::State, spot: &Spot) {
    if state.watches_keys == Some(false) {
        let interval = POLL.max(state.queue.len() as Millis / POLLS_PER_MS);
        state.queue.check_by(spot, server::now() + interval);
    }
}

fn attempt(ctx: &Context, key: &Str, wish: &Wish) -> Result<Attempt, Error> {
    let (now, flags) = (server::now(), ctx.flags());
    if let Wish::Read(request) = wish
        && Slot::open(ctx, key, Access::Consult)
            .entry(now)?
            .cached(now, request.fresh_only)
            .is_some()
    {
        blocking::signal(ctx, key);
        // By then they have left, unless the value went again before their callbacks.
        return Ok(Attempt::NotBefore(now + 1));
    }
    if server::writes_are_paused() {
        return Ok(Attempt::NotBefore(now + PAUSE_CHECK));
    }
    // A key that has just migrated is absent here. Making it anew would grant it on two nodes.
    let is_absent = || Key::open(ctx, key, Access::Consult).kind() == Kind::Absent;
    if flags.is_read_only() || (flags.is_cluster() && is_absent() && ctx.is_redirected(&[key])) {
        return Ok(Attempt::Done(unserved(ctx, key, wish)));
    }
    let slot = Slot::open(ctx, key, Access::Write);
    Ok(match wish {
        Wish::Read(request) => {
            let (entry, key_ends) =
                (slot.entry(now)?, slot.key.expiry().map_or(Millis::MAX, |at| at + 1));
            match reads::lease(slot, entry, request, flags, now)? {
                Answer { status: Status::Busy, ms, .. } => {
                    Attempt::NotBefore(key_ends.min(now + ms))
                }
                answer => Attempt::Done(Verdict::Read(answer)),
            }
        }
        Wish::Lock { token, length } => {
            match locks::take(slot, &OwnedStr::new(token), *length, true, now)? {
                Locking::Mine => Attempt::Done(Verdict::Lock(Some(token.clone()))),
                Locking::Held(until) => Attempt::NotBefore(until),
            }
        }
    })
}

/// The reply that the command would have given without WAIT.
fn unserved(ctx: &Context, key: &Str, wish: &Wish) -> Verdict {
    let Wish::Read(_) = wish else { return Verdict::Lock(None) };
    let now = server::now();
    let held_until =
        Slot::open(ctx, key, Access::Consult).entry(now).ok().and_then(|entry| entry.held_until());
    Verdict::Read(Answer::new(Status::Busy, held_until.map_or(0, |until| until - now)))
}

fn unserved_ticket(ctx: &Context, ticket: Ticket) -> Option<Verdict> {
    let (key, wish) = state::with(|state| {
        state.queue.get(ticket).map(|it| (it.spot.key.clone(), it.wish.clone()))
    })?;
    Some(unserved(ctx, &OwnedStr::new(&key), &wish))
}

/// The context's database must be the waiter's.
pub fn give_up(ctx: &Context, ticket: Ticket) {
    if let Some(verdict) = unserved_ticket(ctx, ticket) {
        finish(ticket, verdict);
    }
}

fn finish(ticket: Ticket, verdict: Verdict) {
    leave(ticket, if let Verdict::Read(answer) = verdict { answer.status } else { Status::Busy });
    state::with(|state| state.verdicts.insert(ticket, verdict));
    blocking::unblock(ticket);
}

/// Every wait ends here once, so a blocked read is counted under one status.
fn leave(ticket: Ticket, status: Status) {
    state::with(|state| {
        if let Some(Waiter { spot, wish: Wish::Read(_), .. }) = state.queue.leave(ticket) {
            state.zones.of(&spot.key).counters.count_answer(status);
        }
    });
}

struct Waiters;

impl Waiting for Waiters {
    fn signalled(ctx: &Context, ticket: Ticket, key: &Str) -> bool {
        let lane = state::with(|state| state.queue.get(ticket).map(|waiter| waiter.lane));
        let Some(lane @ (Lane::Read | Lane::FreshRead)) = lane else { return false };
        let (now, slot) = (server::now(), Slot::open(ctx, key, Access::Consult));
        let Ok((entry, value)) = slot.read(now) else { return false };
        let Some(answer) = entry.cached(now, lane == Lane::FreshRead) else { return false };
        leave(ticket, answer.status);
        reads::reply(ctx, answer, value);
        drop(slot);
        ctx.track(key);
        true
    }

    fn ended(ctx: &Context, ticket: Ticket) {
        let verdict = state::with(|state| state.verdicts.remove(&ticket));
        match verdict.or_else(|| unserved_ticket(ctx, ticket)) {
            Some(Verdict::Read(answer)) => reads::reply(ctx, answer, &[]),
            Some(Verdict::Lock(token)) => ctx.reply_bytes_or_nil(token),
            Some(Verdict::Failed(error)) => ctx.reply_error(&error.to_string()),
            // The server has called back twice, and the client already has its reply.
            None => {}
        }
    }

    fn forget(ticket: Ticket) {
        leave(ticket, Status::Busy);
        state::with(|state| state.verdicts.remove(&ticket));
    }
}
