//! Replies, written straight to the client's buffer.

use super::{Context, c_string};
use std::ffi::{CStr, c_long};

impl Context {
    #[inline]
    pub fn reply_status(&self, status: &CStr) {
        // SAFETY: the context is live, and the server copies the text.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.raw(), status.as_ptr()) };
    }

    /// `message` starts with its code, such as `ERR`.
    pub fn reply_error(&self, message: &str) {
        // SAFETY: the context is live, and the server copies the text.
        unsafe { api!(RedisModule_ReplyWithError)(self.raw(), c_string(message).as_ptr()) };
    }

    #[inline]
    pub fn reply_integer(&self, number: impl Into<i64>) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.raw(), number.into()) };
    }

    #[inline]
    pub fn reply_count(&self, count: u64) {
        self.reply_integer(i64::try_from(count).unwrap_or(i64::MAX));
    }

    pub fn reply_double(&self, number: f64) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithDouble)(self.raw(), number) };
    }

    #[inline]
    pub fn reply_bytes(&self, bytes: &[u8]) {
        // SAFETY: the context is live, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(self.raw(), bytes.as_ptr().cast(), bytes.len())
        };
    }

    #[inline]
    pub fn reply_nil(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithNull)(self.raw()) };
    }

    #[inline]
    pub fn reply_bytes_or_nil(&self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.reply_bytes(bytes.as_ref()),
            None => self.reply_nil(),
        }
    }

    /// So many replies must follow.
    #[inline]
    pub fn reply_array(&self, length: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithArray)(self.raw(), length as c_long) };
    }

    /// So many pairs of replies must follow.
    pub fn reply_map(&self, length: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithMap)(self.raw(), length as c_long) };
    }
}
