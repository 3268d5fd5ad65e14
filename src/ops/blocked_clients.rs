//! Blocking a waiter's client, and the server's callbacks for it.

use super::{operation, replies, state};
use crate::host::blocking::{self, Waiting};
use crate::host::{Context, OwnedStr, Str, events};
use guard_engine::Millis;
use guard_engine::cache::{Cache, Wait, WaitResult};
use guard_engine::queue::Ticket;
use std::sync::atomic::{AtomicBool, Ordering};

/// The server's own timeout is coarse. It is only a backstop behind the alarm.
const BACKSTOP: Millis = 100;

pub fn block(ctx: &mut Context, key: &Str, wait: Wait) {
    static HAS_WAITED: AtomicBool = AtomicBool::new(false);
    // Listening costs every write on the server a little, so it starts with the first waiter.
    if !HAS_WAITED.swap(true, Ordering::Relaxed) && !events::on_key_change(ctx, key_changed) {
        operation::on_cache(ctx, Cache::start_polling);
    }
    // Another module that heard of this command's writes may have had the waiter served already.
    let is_waiting = state::with(|cache| cache.key_of(wait.ticket).is_some());
    if !is_waiting || !blocking::block::<Waiters>(ctx, key, wait.ticket, wait.length + BACKSTOP) {
        Waiters::ended(ctx, wait.ticket);
    }
}

/// During an operation this can only be an expiry, for which the key's waiters have their alarm.
fn key_changed(ctx: &Context, key: &Str) {
    let has_waiters = state::try_with(|cache| {
        cache.waiters() > 0 && cache.key_changed(ctx.database(), key.bytes())
    });
    if has_waiters == Some(true) {
        operation::set_alarm(ctx);
    }
}

struct Waiters;

impl Waiting for Waiters {
    /// Each reads the value in its own callback, the only place to renew its CLIENT TRACKING.
    fn signalled(ctx: &mut Context, ticket: Ticket, name: &Str) -> bool {
        let has_replied = operation::run_then(
            ctx,
            name,
            |cache, key| cache.answer_woken(key, ticket),
            |woken, key| {
                woken.is_some_and(|(answer, is_brief)| key.reply(answer, is_brief).is_ok())
            },
        );
        if has_replied {
            ctx.track(name);
        }
        has_replied
    }

    fn ended(ctx: &mut Context, ticket: Ticket) {
        let (result, key) = state::with(|cache| (cache.take_result(ticket), cache.key_of(ticket)));
        let result = result.or_else(|| {
            let name = OwnedStr::new(&key?.name);
            operation::run(ctx, &name, |cache, key| cache.leave_unserved(key, ticket))
        });
        match result {
            Some(WaitResult::Read(answer)) => replies::answer(ctx, answer, None, false),
            Some(WaitResult::Lock(Some((token, grant)))) => replies::grant(ctx, &token, grant),
            Some(WaitResult::Lock(None)) => ctx.reply_nil(),
            Some(WaitResult::Failed(error)) => ctx.reply_error(&error.to_string()),
            // The server has called back twice, and the client already has its reply.
            None => {}
        }
    }

    fn forget(ticket: Ticket) {
        state::with(|cache| cache.forget(ticket));
    }
}
