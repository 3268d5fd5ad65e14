//! GUARD.THROTTLE.

use super::slot::Slot;
use super::types::WindowType;
use super::{APPLY, Error, room};
use crate::engine::Millis;
use crate::engine::record::Record;
use crate::engine::window::{Verdict, Window};
use crate::host::{Access, Context, KeyEvent, Kind, Str, server};
use std::borrow::Cow;

pub const EVENT: KeyEvent = KeyEvent::module(c"guard.throttle");

/// `A` is an argument.
pub struct Throttle<A> {
    pub key: A,
    pub limit: u64,
    pub span: Millis,
    pub cost: u64,
}

pub fn throttle(ctx: &Context, call: &Throttle<&Str>) -> Result<Verdict, Error> {
    let now = server::now();
    let mut slot = Slot::open(ctx, call.key, Access::Write);
    let (mut new, is_absent) = (None, slot.key.kind() == Kind::Absent);
    let window = match slot.key.get_mut::<WindowType, _>() {
        Some(window) => window,
        None if is_absent => new.insert(Box::<Window>::default()),
        None => return Err(Error::WrongType("key")),
    };
    let verdict = window.take(now, call.limit, call.span, call.cost);
    if !verdict.allowed || call.cost == 0 {
        return Ok(verdict);
    }
    let (expiry, record) = (window.expiry(), Record::Window(Cow::Borrowed(window)).encode());
    if let Some(window) = new {
        room::ensure_some(ctx.flags())?;
        slot.key.set::<WindowType>(window, Some(expiry));
    } else if slot.key.expiry() != Some(expiry) {
        slot.key.set_expiry(Some(expiry));
    }
    ctx.replicate_record(APPLY, call.key, &record, &[]);
    slot.close(&[EVENT]);
    Ok(verdict)
}
