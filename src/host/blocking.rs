//! Clients blocked on a key, known to the rest of the module by a ticket.
//!
//! They block on the key, not on a bare handle, so that the server redirects them when its slot
//! moves and frees them when they disconnect.

use super::command::INTERNAL_ERROR;
use super::events::{ServerEvent, on_server_event};
use super::panic_guard::contain;
use super::{Context, ERR, Global, OK, Str, must, server};
use redis_module::raw;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

pub trait Waiting {
    /// The key was signalled. Returns whether it replied. It must not write: that can hang the server.
    fn signalled(ctx: &mut Context, ticket: u64, key: &Str) -> bool;

    /// The wait is over, by `unblock`, the server's timeout or CLIENT UNBLOCK. It must reply.
    fn ended(ctx: &mut Context, ticket: u64);

    /// The client is gone, or has its reply. This may come more than once.
    fn forget(ticket: u64);
}

/// The clients that can still be unblocked.
static HANDLES: Global<BTreeMap<u64, Handle>> = Global::new(BTreeMap::new());

struct Handle(*mut raw::RedisModuleBlockedClient);

// SAFETY: it is only passed back to the server, under the server's lock.
unsafe impl Send for Handle {}

/// Now between `unblock_after_timers` and the server's next sleep.
static PUT_OFF: Global<Option<Vec<u64>>> = Global::new(None);

/// For a timer that may unblock clients. Redis 7.0 would reply at once but count them as blocked
/// until it sleeps, and a cluster's own timer may meanwhile add a redirection as a second reply.
pub fn unblock_after_timers(ctx: &Context) {
    if server::version() >= 0x07_02_00 || !ctx.flags().is_cluster() {
        return;
    }
    let before_sleep =
        |_: &mut Context| PUT_OFF.with(Option::take).into_iter().flatten().for_each(unblock);
    if on_server_event(ctx, ServerEvent::Sleep, before_sleep).is_ok() {
        PUT_OFF.with(|tickets| *tickets = tickets.take().or(Some(Vec::new())));
    }
}

/// The ticket is not zero, and the context is a command's that is not atomic. False if the server
/// will not block this client, as Valkey will not a subscriber; it has then sent no reply.
#[must_use]
pub fn block<W: Waiting>(ctx: &Context, key: &Str, ticket: u64, timeout_ms: u64) -> bool {
    // SAFETY: the context and the key are live. The private data is a number, never dereferenced.
    let handle = unsafe {
        let handle = api!(RedisModule_BlockClientOnKeys)(
            ctx.raw(),
            Some(signalled::<W>),
            Some(ended::<W>),
            Some(freed::<W>),
            timeout_ms as i64,
            &mut key.raw(),
            1,
            std::ptr::without_provenance_mut(ticket as usize),
        );
        if handle.is_null() {
            return false;
        }
        api!(RedisModule_SetDisconnectCallback)(handle, Some(disconnected::<W>));
        handle
    };
    HANDLES.with(|handles| handles.insert(ticket, Handle(handle)));
    true
}

/// Leads to `ended`: at once on some servers, and before the next sleep on others.
pub fn unblock(ticket: u64) {
    let is_put_off = PUT_OFF.with(|tickets| tickets.as_mut().map(|it| it.push(ticket)).is_some());
    if !is_put_off && let Some(Handle(handle)) = HANDLES.with(|handles| handles.remove(&ticket)) {
        // SAFETY: a handle leaves the table before the server frees it.
        let status = unsafe { api!(RedisModule_UnblockClient)(handle, std::ptr::null_mut()) };
        must(status, "unblock a client");
    }
}

/// Leads to `signalled` for all who wait on the key, after this command, if the key exists then.
pub fn signal(ctx: &Context, key: &Str) {
    // SAFETY: the context and the key are live.
    unsafe { api!(RedisModule_SignalKeyAsReady)(ctx.raw(), key.raw()) }
}

/// # Safety
/// `ctx` must be the context of a blocked client's callback.
unsafe fn ticket_of(ctx: *mut raw::RedisModuleCtx) -> u64 {
    // SAFETY: the caller vouches for the context.
    unsafe { api!(RedisModule_GetBlockedClientPrivateData)(ctx) }.addr() as u64
}

fn retire<W: Waiting>(ticket: u64) {
    contain(|| {
        HANDLES.with(|handles| handles.remove(&ticket));
        W::forget(ticket);
    });
}

unsafe extern "C" fn signalled<W: Waiting>(
    ctx: *mut raw::RedisModuleCtx,
    _: *mut *mut raw::RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the server passes a blocked client's context, which names the key that is ready.
    let (ticket, key, mut ctx) = unsafe {
        let key = api!(RedisModule_GetBlockedClientReadyKey)(ctx);
        if key.is_null() {
            return ERR;
        }
        (ticket_of(ctx), Str::from_raw(key), Context::from_raw(ctx))
    };
    if contain(|| W::signalled(&mut ctx, ticket, key)) != Some(true) {
        return ERR;
    }
    retire::<W>(ticket);
    OK
}

unsafe extern "C" fn ended<W: Waiting>(
    ctx: *mut raw::RedisModuleCtx,
    _: *mut *mut raw::RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the server passes a blocked client's context.
    let (ticket, mut ctx) = unsafe { (ticket_of(ctx), Context::from_raw(ctx)) };
    if contain(|| W::ended(&mut ctx, ticket)).is_none() {
        ctx.reply_error(INTERNAL_ERROR);
    }
    retire::<W>(ticket);
    OK
}

unsafe extern "C" fn disconnected<W: Waiting>(
    ctx: *mut raw::RedisModuleCtx,
    _: *mut raw::RedisModuleBlockedClient,
) {
    // SAFETY: the server passes a blocked client's context.
    retire::<W>(unsafe { ticket_of(ctx) });
}

unsafe extern "C" fn freed<W: Waiting>(_: *mut raw::RedisModuleCtx, ticket: *mut c_void) {
    retire::<W>(ticket.addr() as u64);
}
