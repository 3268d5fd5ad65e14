//! Locks, and the commands that they share with leases.

use super::slot::Slot;
use super::waiters::{self, Wish};
use super::{Error, state};
use crate::engine::duration::Bounds;
use crate::engine::entry::Entry;
use crate::engine::token::Token;
use crate::engine::zone::Zone;
use crate::engine::{FOREVER, Millis};
use crate::host::{Access, Context, KeyEvent, Kind, OwnedStr, Str, server};

/// `A` is an argument.
pub struct Lock<A> {
    pub key: A,
    pub length: Millis,
    pub wait: Millis,
    pub token: Option<A>,
}

pub enum Locking {
    Mine,
    /// Until then, unless it is released.
    Held(Millis),
}

/// Replies, or blocks.
pub fn lock(ctx: &Context, lock: &Lock<&Str>) -> Result<(), Error> {
    let now = server::now();
    let made;
    let token = match lock.token {
        Some(token) => token,
        None => {
            made = OwnedStr::new(&state::with(|state| Token::random(&mut state.rng)).text());
            &made
        }
    };
    waiters::serve_now(ctx, lock.key);
    let is_next = !waiters::has_lock_waiters(ctx, lock.key);
    let locking = take(Slot::open(ctx, lock.key, Access::Write), token, lock.length, is_next, now)?;
    let earlier = lock.token.and_then(|token| waiters::named(ctx, lock.key, token.bytes()));
    match locking {
        Locking::Mine => ctx.reply_bytes(token.bytes()),
        Locking::Held(until) if lock.wait > 0 && !ctx.flags().is_atomic() => {
            let wish = Wish::Lock { token: token.bytes().into(), length: lock.length };
            waiters::wait(ctx, lock.key, wish, lock.token.map(Str::bytes), lock.wait, until);
        }
        Locking::Held(_) => ctx.reply_nil(),
    }
    if let Some(ticket) = earlier {
        waiters::give_up(ctx, ticket);
    }
    Ok(())
}

/// `is_next` is false while others have waited longer.
pub fn take(
    slot: Slot,
    token: &Str,
    length: Millis,
    is_next: bool,
    now: Millis,
) -> Result<Locking, Error> {
    Ok(match slot.key.kind() {
        Kind::Absent if is_next => {
            slot.save_string(token, now + length);
            Locking::Mine
        }
        Kind::Absent => Locking::Held(now),
        Kind::String if slot.key.string() == Some(token.bytes()) => {
            slot.ctx.replicate_for_wait();
            Locking::Mine
        }
        // A key outlives the millisecond of its expiry.
        Kind::String => Locking::Held(slot.key.expiry().map_or(FOREVER, |expiry| expiry + 1)),
        Kind::Other => return Err(Error::WrongType("key")),
    })
}

pub fn unlock(
    ctx: &Context,
    key: &Str,
    token: &[u8],
    backoff: Option<Millis>,
) -> Result<bool, Error> {
    let slot = Slot::open(ctx, key, Access::Write);
    let released = match slot.key.string().map(|holder| holder == token) {
        Some(true) if backoff.is_some() => {
            return Err(Error::Refused("BACKOFF is for leases, and the key is a lock".to_owned()));
        }
        Some(true) => {
            slot.delete();
            true
        }
        Some(false) => return Ok(false),
        None => change_lease(slot, token, |zone, entry, token, now| {
            zone.release(entry, token, backoff, now)
        })?,
    };
    if released {
        waiters::serve_now(ctx, key);
    }
    Ok(released)
}

pub fn renew(ctx: &Context, key: &Str, token: &[u8], length: Millis) -> Result<bool, Error> {
    let mut slot = Slot::open(ctx, key, Access::Write);
    match slot.key.string().map(|holder| holder == token) {
        Some(true) => {
            let until = server::now() + length;
            slot.key.set_expiry(Some(until));
            ctx.replicate_expiry(key, until);
            slot.close(&[KeyEvent::EXPIRE]);
            Ok(true)
        }
        Some(false) => Ok(false),
        None => {
            let too_long = Bounds::LEASE.check(length).err();
            let is_holder = |entry: Entry| {
                entry
                    .lease
                    .zip(Token::parse(token))
                    .is_some_and(|(lease, token)| lease.is_held_by(token))
            };
            if let Some(why) = too_long
                && is_holder(slot.entry(server::now())?)
            {
                return Err(Error::Refused(format!("a lease's duration {why}")));
            }
            change_lease(slot, token, |zone, entry, token, now| {
                zone.renew(entry, token, now + length)
            })
        }
    }
}

/// Saves the entry if `change` returns true.
fn change_lease(
    slot: Slot,
    token: &[u8],
    change: impl FnOnce(&mut Zone, &mut Entry, Token, Millis) -> bool,
) -> Result<bool, Error> {
    let (now, key) = (server::now(), slot.name.bytes());
    let mut entry = slot.entry(now)?;
    let change = |token| state::with(|state| change(state.zones.of(key), &mut entry, token, now));
    let changed = Token::parse(token).is_some_and(change);
    if changed {
        slot.save(entry, None)?;
    }
    Ok(changed)
}
