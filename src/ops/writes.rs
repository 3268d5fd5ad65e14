//! Fills, invalidation and expiry.

use super::slot::Slot;
use super::state::{self, State};
use super::types::EntryType;
use super::{Error, filters, quoted, waiters};
use crate::engine::Millis;
use crate::engine::duration::SECOND;
use crate::engine::entry::{Content, Entry};
use crate::engine::token::Token;
use crate::engine::ttl::{Jitter, Lifetime};
use crate::host::{Access, Context, KeyEvent, Kind, Str, server};

/// What a loader found. `A` is an argument.
pub enum Finding<A> {
    Value(A, Lifetime),
    Nothing { ttl: Option<Millis>, deleted: bool },
}

pub struct Fill<A> {
    pub key: A,
    pub finding: Finding<A>,
    pub token: Option<A>,
}

pub struct Invalidation<A> {
    pub key: A,
    pub filter: Option<(A, A)>,
    pub soft: Millis,
    pub settle: Millis,
}

/// False if the token no longer holds.
pub fn fill(ctx: &Context, fill: &Fill<&Str>) -> Result<bool, Error> {
    let now = server::now();
    let slot = Slot::open(ctx, fill.key, Access::Write);
    // Whatever else the key holds is overwritten, as by SET, and holds no lease.
    let is_entry = slot.key.get::<EntryType>().is_some();
    let mut entry = if is_entry { slot.entry(now)? } else { Entry::default() };
    let (key, token) = (fill.key.bytes(), fill.token.map(|text| Token::parse(text.bytes())));
    let accepted = state::with(|State { zones, callers, rng, .. }| {
        let zone = zones.of(key);
        if token.is_some_and(|token| !zone.accepts_fill(&entry, token)) {
            return None;
        }
        let content = match fill.finding {
            Finding::Value(_, lifetime) => zone.value_content(lifetime, now, rng),
            Finding::Nothing { ttl, deleted } => zone.null_content(ttl, deleted, now),
        };
        entry.fill(content);
        let learn = |token| zone.learn(token, content.is_value(), callers, now);
        Some((token.flatten().is_some_and(learn), zone.policy.hot.is_some()))
    });
    let Some((filter_lacks_id, may_get_hot)) = accepted else { return Ok(false) };
    match fill.finding {
        Finding::Value(value, _) if entry.is_plain() && !may_get_hot => {
            slot.save_string(value, entry.expiry())
        }
        Finding::Value(value, _) => slot.save(entry, Some(value))?,
        Finding::Nothing { .. } => slot.save(entry, None)?,
    }
    if filter_lacks_id {
        warn_of_false_absent(key, now);
    }
    waiters::serve_now(ctx, fill.key);
    Ok(true)
}

/// Once a second at most: a dry run on an empty filter would otherwise log every load.
fn warn_of_false_absent(key: &[u8], now: Millis) {
    let is_due = state::with(|state| {
        let is_due = now >= state.next_audit_warning;
        if is_due {
            state.next_audit_warning = now + SECOND;
        }
        is_due
    });
    if is_due {
        server::warn(&format!(
            "false_absent: {} exists, but its filter lacks the id; rebuild it",
            quoted(key)
        ));
    }
}

/// Returns whether the key held anything.
pub fn invalidate(ctx: &Context, call: &Invalidation<&Str>) -> Result<bool, Error> {
    let now = server::now();
    let slot = Slot::open(ctx, call.key, Access::Write);
    let mut entry = slot.entry(now)?;
    let held_anything = entry.invalidate(now, call.soft, call.settle);
    slot.save(entry, None)?;
    if !held_anything {
        ctx.replicate_for_wait();
    }
    let added = call.filter.map_or(Ok(()), |(filter, id)| filters::add_if_present(ctx, filter, id));
    waiters::serve_now(ctx, call.key);
    added.map(|()| held_anything)
}

/// False if there is no such key.
pub fn expire(
    ctx: &Context,
    name: &Str,
    ttl: Millis,
    jitter: Option<Jitter>,
) -> Result<bool, Error> {
    let (now, key) = (server::now(), name.bytes());
    let mut slot = Slot::open(ctx, name, Access::Write);
    if slot.key.kind() == Kind::Absent {
        return Ok(false);
    }
    let spread = |state: &mut State| {
        jitter.unwrap_or(state.zones.of(key).policy.jitter).spread(ttl, &mut state.rng)
    };
    let end = now + state::with(spread);
    if slot.key.get::<EntryType>().is_some() {
        let mut entry = slot.entry(now)?;
        if entry.content != Content::Nothing {
            entry.expire_at(end);
            slot.save(entry, None)?;
            slot = Slot::open(ctx, name, Access::Write);
        }
    }
    slot.key.set_expiry(Some(end));
    ctx.replicate_expiry(name, end);
    slot.close(&[KeyEvent::EXPIRE]);
    Ok(true)
}
