//! Replies that both a command and a blocked client's callback send.

use crate::host::Context;
use guard_engine::answer::{Answer, Rule};
use guard_engine::cache::{Detail, Grant};
use guard_engine::token::Token;
use guard_engine::{FOREVER, Millis};
use std::ffi::CStr;

#[inline(always)]
pub fn answer(ctx: &Context, answer: Answer, value: Option<&[u8]>, is_brief: bool) {
    match value {
        Some(value)
            if is_brief
                && answer.rule == Rule::Fresh
                && answer.token.is_none()
                && answer.tags == 0 =>
        {
            ctx.reply_bytes(value);
        }
        _ => array(ctx, answer.status().name(), value, answer),
    }
}

/// `status` stands in for the answer's own.
#[inline(always)]
pub fn array(ctx: &Context, status: &CStr, value: Option<&[u8]>, answer: Answer) {
    if answer.tags > 0 || answer.refresh_lease > 0 {
        return long_array(ctx, status, value, answer);
    }
    ctx.reply_array(4);
    first_four(ctx, status, value, answer);
}

/// For a followed key with no value to serve.
pub fn with_barrier(ctx: &Context, status: &CStr, answer: Answer, barrier: &str) {
    ctx.reply_array(7);
    first_four(ctx, status, None, answer);
    ctx.reply_integer(answer.tags);
    ctx.reply_count(if answer.token.is_some() { answer.ms } else { 0 });
    ctx.reply_bytes(barrier.as_bytes());
}

#[inline(always)]
fn long_array(ctx: &Context, status: &CStr, value: Option<&[u8]>, answer: Answer) {
    ctx.reply_array(if answer.refresh_lease > 0 { 6 } else { 5 });
    first_four(ctx, status, value, answer);
    ctx.reply_integer(answer.tags);
    if answer.refresh_lease > 0 {
        ctx.reply_integer(answer.refresh_lease);
    }
}

#[inline(always)]
fn first_four(ctx: &Context, status: &CStr, value: Option<&[u8]>, answer: Answer) {
    ctx.reply_status(status);
    ctx.reply_bytes_or_nil(value);
    ctx.reply_bytes_or_nil(answer.token.map(Token::text));
    time(ctx, answer.ms);
}

#[inline]
pub fn time(ctx: &Context, ms: Millis) {
    ctx.reply_integer(if ms == FOREVER { -1 } else { ms as i64 });
}

#[inline]
pub fn grant(ctx: &Context, token: &[u8], grant: Grant) {
    match grant.detail {
        Detail::None => return ctx.reply_bytes(token),
        Detail::Fence => ctx.reply_array(2),
        Detail::All => ctx.reply_array(4),
    }
    ctx.reply_bytes(token);
    ctx.reply_count(grant.fence);
    if grant.detail == Detail::All {
        ctx.reply_count(grant.lasts);
        ctx.reply_count(grant.missing_replicas as u64);
    }
}
