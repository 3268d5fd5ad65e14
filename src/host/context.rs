//! The context of one callback: who is calling, and where writes are announced.

use super::Str;
use redis_module::raw;
use std::ffi::{CStr, c_int, c_longlong};

pub struct Context(*mut raw::RedisModuleCtx);

/// One reading of the context's flags.
#[derive(Clone, Copy)]
pub struct Flags(u32);

impl Flags {
    fn any(self, mask: u32) -> bool {
        self.0 & mask != 0
    }

    /// Inside MULTI, a script or another module's call: nothing may block or come between.
    pub fn is_atomic(self) -> bool {
        use raw::{REDISMODULE_CTX_FLAGS_LUA as LUA, REDISMODULE_CTX_FLAGS_MULTI as MULTI};
        self.any(raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING | MULTI | LUA)
    }

    /// The command comes from the primary or from the AOF.
    pub fn is_replay(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_replica(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    pub fn is_read_only(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_READONLY)
    }

    pub fn is_cluster(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn is_over_maxmemory(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_OOM)
    }

    pub fn evicts(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_EVICT)
    }

    /// `ctx` may be null, for the flags that describe the server alone.
    pub(super) fn of(ctx: Option<&Context>) -> Self {
        // SAFETY: the context is live or null, and the server accepts both.
        Self(unsafe {
            api!(RedisModule_GetContextFlags)(ctx.map_or(std::ptr::null_mut(), Context::raw))
        } as u32)
    }
}

/// A keyspace event, and the class that `notify-keyspace-events` knows it by.
#[derive(Clone, Copy)]
pub struct KeyEvent(c_int, &'static CStr);

impl KeyEvent {
    pub const SET: Self = Self(raw::REDISMODULE_NOTIFY_STRING, c"set");
    pub const EXPIRE: Self = Self(raw::REDISMODULE_NOTIFY_GENERIC, c"expire");
    pub const DEL: Self = Self(raw::REDISMODULE_NOTIFY_GENERIC, c"del");

    pub const fn module(name: &'static CStr) -> Self {
        Self(raw::REDISMODULE_NOTIFY_MODULE, name)
    }
}

impl Context {
    /// # Safety
    /// `ctx` must be the context of the running callback, which the result must not outlive.
    pub(super) unsafe fn from_raw(ctx: *mut raw::RedisModuleCtx) -> Self {
        Self(ctx)
    }

    pub(super) fn raw(&self) -> *mut raw::RedisModuleCtx {
        self.0
    }

    pub fn flags(&self) -> Flags {
        Flags::of(Some(self))
    }

    pub fn database(&self) -> i32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb)(self.0) }
    }

    /// For timers. In a command it would change the client's database.
    pub fn select(&self, database: i32) {
        // SAFETY: the context is live, and the server checks the number.
        unsafe { api!(RedisModule_SelectDb)(self.0, database) };
    }

    /// Tells WATCH, CLIENT TRACKING and subscribers. Close the key first: other modules may use it.
    pub fn announce(&self, key: &Str, events: &[KeyEvent]) {
        // SAFETY: the context and the strings are live.
        unsafe {
            api!(RedisModule_SignalModifiedKey)(self.0, key.raw());
            for KeyEvent(class, name) in events {
                api!(RedisModule_NotifyKeyspaceEvent)(self.0, *class, name.as_ptr(), key.raw());
            }
        }
    }

    /// Sends `command key bytes rest...` to replicas and the AOF.
    pub fn replicate_record(&self, command: &CStr, key: &Str, bytes: &[u8], rest: &[&Str]) {
        // Even an empty vector costs the server a reallocation.
        let format = if rest.is_empty() { c"sb" } else { c"sbv" }.as_ptr();
        // SAFETY: the arguments match the format: a string, a buffer and perhaps a vector of strings.
        unsafe {
            let replicate = api!(RedisModule_Replicate);
            replicate(
                self.0,
                command.as_ptr(),
                format,
                key.raw(),
                bytes.as_ptr(),
                bytes.len(),
                rest.as_ptr(),
                rest.len(),
            );
        }
    }

    pub fn replicate_set(&self, key: &Str, value: &Str, expiry: u64) {
        // SAFETY: the arguments match the format: two strings, a C string and a long long.
        unsafe {
            let (replicate, format) = (api!(RedisModule_Replicate), c"sscl".as_ptr());
            replicate(
                self.0,
                c"SET".as_ptr(),
                format,
                key.raw(),
                value.raw(),
                c"PXAT".as_ptr(),
                expiry as c_longlong,
            );
        }
    }

    pub fn replicate_expiry(&self, key: &Str, expiry: u64) {
        // SAFETY: the arguments match the format: a string and a long long.
        unsafe {
            api!(RedisModule_Replicate)(
                self.0,
                c"PEXPIREAT".as_ptr(),
                c"sl".as_ptr(),
                key.raw(),
                expiry as c_longlong,
            );
        }
    }

    pub fn replicate_delete(&self, key: &Str) {
        // SAFETY: the argument matches the format: a string.
        unsafe { api!(RedisModule_Replicate)(self.0, c"DEL".as_ptr(), c"s".as_ptr(), key.raw()) };
    }

    /// For a write that found its work done. From Redis 7.2, WAIT ignores a command that replicated
    /// nothing, and would confirm a retry whose first attempt has reached no replica.
    pub fn replicate_for_wait(&self) {
        // SAFETY: the format is empty, and so are the arguments.
        unsafe { api!(RedisModule_Replicate)(self.0, c"PING".as_ptr(), c"".as_ptr()) };
    }

    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.0) };
    }
}
