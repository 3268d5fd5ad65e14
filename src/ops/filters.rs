//! The filter commands.

use super::cpu::ThisCpu;
use super::filter_key::{FilterKey, filter_in};
use super::types::FilterType;
use super::{journals, memory_limits, state};
use crate::engine::filter::{Build, Filter, Gate, Generation, Opening, Present, Recipe, Role};
use crate::engine::journal::{NoCopy, SyncRequest};
use crate::engine::token::Token;
use crate::engine::{Error, FOREVER, Millis};
use crate::host::{Access, Context, Key, Str, server};
use guard_filter::update::Update;
use rand::Rng;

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
pub fn gate(ctx: &mut Context, name: &Str, id: &[u8], present: Present) -> Result<Gate, Error> {
    view(ctx, name, |_, filter| {
        filter.map_or(Gate::Open, |filter| filter.gate(id, present, ThisCpu))
    })
}

#[inline]
pub fn present() -> Present {
    state::with(|cache| cache.present())
}

/// Lends the update to `reply`. Starting a journal is no change to the key.
pub fn sync(
    ctx: &mut Context,
    name: &Str,
    request: SyncRequest,
    reply: impl FnOnce(&Context, Result<Update<&[u8]>, NoCopy>),
) -> Result<(), Error> {
    let mut key = Key::new(ctx, name);
    let open = key.open(Access::Consult);
    filter_in(open)?;
    match open.edit::<FilterType, _>() {
        Some((ctx, filter)) => {
            reply(ctx, state::with(|cache| journals::with(|all| all.sync(filter, request, cache))));
        }
        None => reply(key.ctx(), Err(NoCopy::NotGating)),
    }
    Ok(())
}

/// Whether a build is under way, and whether the live generation is inherited.
pub fn standing(ctx: &Context, filter: &Filter) -> (bool, bool) {
    // A replica does not know its primary's epoch, and has lost nothing until it is promoted.
    if ctx.flags().is_replica() {
        return (filter.generation(Role::Building).is_some(), false);
    }
    (filter.build(epoch()).is_some(), filter.is_inherited(epoch()))
}

fn epoch() -> u64 {
    state::with(|cache| cache.epoch)
}

fn new_generation(ctx: &Context, recipe: Recipe) -> Result<Generation, Error> {
    let shape = recipe.first_layer();
    memory_limits::ensure_for_filter(ctx, shape.bytes, shape.bytes)?;
    Ok(Generation::new(recipe, state::with(|cache| cache.rng.next_u64()), shape))
}

/// Returns how many ids were new to the generation that BFEXISTS reads.
pub fn add(ctx: &mut Context, name: &Str, ids: &[&Str]) -> Result<u64, Error> {
    let mut key = FilterKey::open(ctx, name)?;
    if key.filter().is_none() {
        let live = new_generation(key.ctx(), Recipe::DEFAULT)?;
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

/// The build's token, or `None` while another build is active.
pub fn reserve(
    ctx: &mut Context,
    name: &Str,
    recipe: Recipe,
    token: Option<&[u8]>,
) -> Result<Option<Vec<u8>>, Error> {
    let mut key = FilterKey::open(ctx, name)?;
    let made = || state::with(|cache| Token::random(&mut cache.rng)).text().to_vec();
    let token = token.map_or_else(made, <[u8]>::to_vec);
    let now = server::now();
    let build = Build { token: token.clone(), epoch: epoch(), active_at: now };
    match key.filter().map_or(Opening::Free, |filter| filter.opening(&build, &recipe)) {
        Opening::Taken => return Ok(None),
        Opening::Retry => key.step(|filter| filter.touch_build(now)),
        Opening::Free => {
            let generation = new_generation(key.ctx(), recipe)?;
            key.step(|filter| filter.reserve(build, generation));
        }
    }
    key.close(c"guard.bfreserve");
    Ok(Some(token))
}

fn open_build<'a>(
    ctx: &'a mut Context,
    name: &'a Str,
    token: &[u8],
) -> Result<Option<FilterKey<'a>>, Error> {
    let mut key = FilterKey::open(ctx, name)?;
    Ok(key.filter().is_some_and(|filter| filter.is_built_by(token, epoch())).then_some(key))
}

fn build_is_gone() -> Error {
    let why = "that token's build is gone: it ended, was replaced, or the server restarted or failed over";
    Error::Refused(format!("{why}; start again with GUARD.BFRESERVE"))
}

pub fn load(ctx: &mut Context, name: &Str, token: &[u8], ids: &[&Str]) -> Result<u64, Error> {
    let mut key = open_build(ctx, name, token)?.ok_or_else(build_is_gone)?;
    let now = server::now();
    key.edit(|_, filter| filter.touch_build(now));
    let new = key.add(Role::Building, ids, now);
    key.close(c"guard.bfload");
    Ok(new)
}

pub fn commit(
    ctx: &mut Context,
    name: &Str,
    token: &[u8],
    trust: Option<Millis>,
) -> Result<(), Error> {
    let mut key = open_build(ctx, name, token)?.ok_or_else(build_is_gone)?;
    key.step(|filter| filter.commit(trust.map_or(FOREVER, |trust| server::now() + trust)));
    key.close(c"guard.bfcommit");
    Ok(())
}

pub fn abort(ctx: &mut Context, name: &Str, token: &[u8]) -> Result<bool, Error> {
    let Some(mut key) = open_build(ctx, name, token)? else { return Ok(false) };
    key.step(Filter::abort);
    key.close(c"guard.bfabort");
    Ok(true)
}

/// False if the filter has no committed generation.
pub fn mark(ctx: &mut Context, name: &Str, time: Millis, trust: Millis) -> Result<bool, Error> {
    let present = present();
    if time > present.now {
        return Err(Error::Refused(format!(
            "time must not be in the future; it is {} ms ahead of this server's clock",
            time - present.now
        )));
    }
    let mut key = FilterKey::open(ctx, name)?;
    let is_committed = key.filter().is_some_and(Filter::is_committed);
    if key.filter().is_some_and(|filter| filter.takes_mark(time, present)) {
        key.step(|filter| filter.mark(time, trust, present));
    }
    key.close(c"guard.bfmark");
    Ok(is_committed)
}

/// Returns whether the gate was on.
pub fn suspend(ctx: &mut Context, name: &Str) -> Result<bool, Error> {
    let mut key = FilterKey::open(ctx, name)?;
    let was_gating = key.filter().is_some_and(|filter| filter.is_gating(present()));
    if key.filter().is_some_and(Filter::can_be_suspended) {
        key.step(Filter::suspend);
    }
    key.close(c"guard.bfsuspend");
    Ok(was_gating)
}
