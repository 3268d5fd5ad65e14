//! GUARD.THROTTLE.

use super::types::WindowType;
use super::{APPLY, memory_limits};
use crate::host::{Access, Context, Key, KeyEvent, Kind, Str, server};
use guard_engine::record::Record;
use guard_engine::window::{Verdict, Window};
use guard_engine::{Error, Millis};
use std::borrow::Cow;

pub const EVENT: KeyEvent = KeyEvent::module(c"guard.throttle");

/// `A` is an argument.
pub struct Throttle<A> {
    pub key: A,
    pub limit: u64,
    pub span: Millis,
    pub cost: u64,
}

pub fn throttle(ctx: &mut Context, call: &Throttle<&Str>) -> Result<Verdict, Error> {
    let now = server::now();
    let mut key = Key::new(ctx, call.key);
    let open = key.open(Access::Write);
    let is_absent = open.kind() == Kind::Absent;
    let mut new = None;
    let window = match open.get_mut::<WindowType, _>() {
        Some(window) => window,
        None if is_absent => new.insert(Box::<Window>::default()),
        None => return Err(Error::WrongType("key")),
    };
    let has_moved = window.follow_clock(now);
    let verdict = window.take(now, call.limit, call.span, call.cost);
    if !has_moved && (!verdict.allowed || call.cost == 0) {
        return Ok(verdict);
    }
    let expiry = window.expiry();
    let record = Record::Window(Cow::Borrowed(window)).encode();
    if let Some(window) = new {
        memory_limits::read(&mut key).ensure_room()?;
        key.open(Access::Write).set::<WindowType>(window, Some(expiry));
    } else if open.expiry() != Some(expiry) {
        open.set_expiry(Some(expiry));
    }
    key.ctx().replicate_record(APPLY, call.key, &record, &[]);
    key.close().announce(call.key, &[EVENT]);
    Ok(verdict)
}
