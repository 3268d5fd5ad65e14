//! Replies that both a command and a blocked client's callback send.

use crate::engine::answer::{Answer, Rule};
use crate::engine::token::Token;
use crate::engine::{FOREVER, Millis};
use crate::host::Context;
use std::ffi::CStr;

#[inline]
pub fn answer(ctx: &Context, answer: Answer, value: Option<&[u8]>, is_brief: bool) {
    if let (true, Rule::Fresh, None, Some(value)) = (is_brief, answer.rule, answer.token, value) {
        return ctx.reply_bytes(value);
    }
    four_parts(ctx, answer.status().name(), value, answer.token, answer.ms);
}

#[inline]
pub fn four_parts(
    ctx: &Context,
    status: &CStr,
    value: Option<&[u8]>,
    token: Option<Token>,
    ms: Millis,
) {
    ctx.reply_array(4);
    ctx.reply_status(status);
    ctx.reply_bytes_or_nil(value);
    ctx.reply_bytes_or_nil(token.map(Token::text));
    time(ctx, ms);
}

#[inline]
pub fn time(ctx: &Context, ms: Millis) {
    ctx.reply_integer(if ms == FOREVER { -1 } else { ms as i64 });
}
