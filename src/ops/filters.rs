//! The filter commands.

use super::cpu::ThisCpu;
use super::filter_key::{FilterKey, filter_in};
use super::types::FilterType;
use super::{journals, state};
use crate::host::{Access, Context, Key, Str};
use guard_engine::duration::SECOND;
use guard_engine::feeds::session_text;
use guard_engine::filter::{
    Claim, Filter, Gate, Generation, Marking, NoBuild, Now, Opening, Recipe, Role,
};
use guard_engine::journal::{NoCopy, SyncRequest};
use guard_engine::token::Token;
use guard_engine::{Error, FOREVER, Millis};
use guard_filter::update::Update;
use rand::Rng;
use std::sync::atomic::Ordering;

/// Lends the filter, or `None` for a missing key.
#[inline]
pub fn view<R>(
    ctx: &mut Context,
    name: &Str,
    look: impl FnOnce(&Context, Option<&Filter>) -> R,
) -> Result<R, Error> {
    let mut key = Key::new(ctx, name);
    let open = &*key.open(Access::Consult);
    filter_in(open).map(|filter| look(open.ctx(), filter))
}

#[inline]
pub fn gate(ctx: &mut Context, name: &Str, id: &[u8], now: Now) -> Result<Gate, Error> {
    view(ctx, name, |_, filter| filter.map_or(Gate::Open, |filter| filter.gate(id, now, ThisCpu)))
}

#[inline]
pub fn now(ctx: &Context) -> Now {
    state::with(|cache| cache.now(|| ctx.database()))
}

pub fn confirms_absent(ctx: &Context, name: &Str, mark_age: Millis, proof: &[u8]) -> bool {
    let (place, now) = ((ctx.database(), name.bytes()), now(ctx));
    state::with(|cache| cache.feeds.confirms_absent(place, mark_age, proof, now))
}

/// The key to await, and what the proof must then contain. That is empty if none can do.
pub fn barrier(ctx: &Context, name: &Str) -> (Vec<u8>, String) {
    let now = now(ctx);
    let (key, session) =
        state::with(|cache| cache.feeds.barrier_of_filter(ctx.database(), name.bytes(), now));
    (key, session.map(session_text).unwrap_or_default())
}

pub fn promotion_wait() -> Millis {
    let wait = state::PROMOTION_WAIT_SECONDS.load(Ordering::Relaxed).saturating_mul(SECOND);
    state::with(|cache| cache.promotion_wait(wait))
}

/// Lends the update to `reply`. Starting a journal is no change to the key.
pub fn sync(
    ctx: &mut Context,
    name: &Str,
    request: SyncRequest,
    reply: impl FnOnce(&Context, Result<Update<&[u8]>, NoCopy>),
) -> Result<(), Error> {
    let now = now(ctx);
    let mut key = Key::new(ctx, name);
    let open = key.open(Access::Consult);
    filter_in(open)?;
    match open.edit::<FilterType, _>() {
        Some((ctx, filter)) => {
            reply(
                ctx,
                state::with(|cache| journals::with(|all| all.sync(filter, request, cache, now))),
            );
        }
        None => reply(key.ctx(), Err(NoCopy::NotGating)),
    }
    Ok(())
}

fn new_generation(key: &mut FilterKey, recipe: Recipe) -> Result<Generation, Error> {
    let shape = recipe.first_layer();
    key.ensure_room(shape.bytes, shape.bytes)?;
    Ok(Generation::new(recipe, state::with(|cache| cache.rng.next_u64()), shape))
}

/// Returns how many ids were new to the generation that BFEXISTS reads.
pub fn add(ctx: &mut Context, name: &Str, ids: &[&Str]) -> Result<u64, Error> {
    let mut key = FilterKey::open(ctx, name)?;
    if key.filter().is_none() {
        let live = new_generation(&mut key, Recipe::DEFAULT)?;
        key.step(|filter| *filter = Filter::ungated(live));
    }
    let new = feed_both(key, ids);
    if new == 0 {
        ctx.replicate_for_wait();
    }
    Ok(new)
}

pub fn add_if_present(ctx: &mut Context, name: &Str, id: &Str) -> Result<(), Error> {
    feed_both(FilterKey::open(ctx, name)?, &[id]);
    Ok(())
}

fn feed_both(mut key: FilterKey, ids: &[&Str]) -> u64 {
    let has_live = key.filter().is_some_and(|filter| filter.generation(Role::Live).is_some());
    let live = key.add(Role::Live, ids, 0);
    let building = key.add(Role::Building, ids, 0);
    key.close(c"guard.bfadd");
    if has_live { live } else { building }
}

/// The caller's own, or else a new one.
pub fn build_token(given: Option<&[u8]>) -> Vec<u8> {
    let made = || state::with(|cache| Token::random(&mut cache.rng)).text().to_vec();
    given.map_or_else(made, <[u8]>::to_vec)
}

/// False while another build is active.
pub fn reserve(ctx: &mut Context, name: &Str, recipe: Recipe, token: &[u8]) -> Result<bool, Error> {
    let now = now(ctx);
    let mut key = FilterKey::open(ctx, name)?;
    match key.filter().map_or(Opening::Free, |filter| filter.opening(token, &recipe, now)) {
        Opening::Taken => return Ok(false),
        Opening::Retry => key.step(|filter| filter.touch_build(now.time)),
        Opening::Free => {
            let generation = new_generation(&mut key, recipe)?;
            key.step(|filter| filter.reserve(token, generation, now));
        }
    }
    key.close(c"guard.bfreserve");
    Ok(true)
}

/// Reserves a build if one is due. Otherwise says why not, and when to ask again.
pub fn claim(
    ctx: &mut Context,
    name: &Str,
    claim: &Claim,
    token: &[u8],
) -> Result<Option<(NoBuild, Millis)>, Error> {
    let now = now(ctx);
    match view(ctx, name, |_, filter| claim.judge(filter, token, now, promotion_wait()))? {
        Ok(recipe) => reserve(ctx, name, recipe, token).map(|_| None),
        Err(refusal) => Ok(Some(refusal)),
    }
}

fn open_build<'a>(
    ctx: &'a mut Context,
    name: &'a Str,
    token: &[u8],
) -> Result<Option<(FilterKey<'a>, Millis)>, Error> {
    let now = now(ctx);
    let mut key = FilterKey::open(ctx, name)?;
    Ok(key.filter().is_some_and(|filter| filter.is_built_by(token, now)).then_some((key, now.time)))
}

fn build_is_gone() -> Error {
    let why = "that token's build is gone: it ended, was replaced, or may have missed adds, as in a restart or a failover";
    Error::Refused(format!("{why}; start again with GUARD.BFRESERVE"))
}

pub fn load(ctx: &mut Context, name: &Str, token: &[u8], ids: &[&Str]) -> Result<u64, Error> {
    let (mut key, now) = open_build(ctx, name, token)?.ok_or_else(build_is_gone)?;
    let is_alive = key.edit(|filter| filter.note_load(!ids.is_empty(), now));
    let new = if is_alive { key.add(Role::Building, ids, now) } else { 0 };
    key.close(c"guard.bfload");
    Ok(new)
}

pub fn commit(
    ctx: &mut Context,
    name: &Str,
    token: &[u8],
    trust: Option<Millis>,
) -> Result<(), Error> {
    let (mut key, now) = open_build(ctx, name, token)?.ok_or_else(build_is_gone)?;
    key.step(|filter| filter.commit(trust.map_or(FOREVER, |trust| now + trust), now));
    key.close(c"guard.bfcommit");
    Ok(())
}

pub fn abort(ctx: &mut Context, name: &Str, token: &[u8]) -> Result<bool, Error> {
    let Some((mut key, _)) = open_build(ctx, name, token)? else { return Ok(false) };
    key.step(Filter::abort);
    key.close(c"guard.bfabort");
    Ok(true)
}

/// False if the filter has no committed generation, or is not the one that the caller has fed.
pub fn mark(ctx: &mut Context, name: &Str, marking: Marking) -> Result<bool, Error> {
    let Marking { time, trust, .. } = marking;
    let now = now(ctx);
    if time > now.time {
        return Err(Error::Refused(format!(
            "time must not be in the future; it is {} ms ahead of this server's clock",
            time - now.time
        )));
    }
    let mut key = FilterKey::open(ctx, name)?;
    if key.filter().is_some_and(|filter| !marking.is_for(filter, now)) {
        return Ok(false);
    }
    let is_committed = key.filter().is_some_and(Filter::is_committed);
    if key.filter().is_some_and(|filter| filter.takes_mark(time, now)) {
        key.step(|filter| filter.mark(time, trust, now));
    }
    key.close(c"guard.bfmark");
    Ok(is_committed)
}

/// Returns whether the gate was on. `has_lost_adds` is a writer's report, not an operator's wish.
pub fn suspend(ctx: &mut Context, name: &Str, has_lost_adds: bool) -> Result<bool, Error> {
    let now = now(ctx);
    let mut key = FilterKey::open(ctx, name)?;
    let Some(filter) = key.filter() else { return Ok(false) };
    let was_gating = filter.is_gating(now);
    if has_lost_adds && !filter.report_lost_adds() {
        return Ok(false);
    }
    if filter.can_be_suspended() {
        key.step(Filter::suspend);
    }
    key.close(c"guard.bfsuspend");
    Ok(was_gating)
}

pub fn trust(ctx: &mut Context, name: &Str) -> Result<(), Error> {
    let now = now(ctx);
    let mut key = FilterKey::open(ctx, name)?;
    let outcome = key.in_memory().map_or(Err("no such filter"), |filter| filter.trust(now));
    outcome.map_err(|why| Error::Refused(why.to_owned()))
}
