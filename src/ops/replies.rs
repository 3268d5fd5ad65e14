//! Replies that both a command and a blocked client's callback send.

use crate::engine::answer::{Answer, Rule};
use crate::engine::token::Token;
use crate::engine::{FOREVER, Millis};
use crate::host::Context;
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
    ctx.reply_array(if answer.tags > 0 { 5 } else { 4 });
    ctx.reply_status(status);
    ctx.reply_bytes_or_nil(value);
    ctx.reply_bytes_or_nil(answer.token.map(Token::text));
    time(ctx, answer.ms);
    if answer.tags > 0 {
        ctx.reply_integer(answer.tags);
    }
}

#[inline]
pub fn time(ctx: &Context, ms: Millis) {
    ctx.reply_integer(if ms == FOREVER { -1 } else { ms as i64 });
}
