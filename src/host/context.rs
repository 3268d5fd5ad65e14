//! The context of one callback: who is calling, and where writes are announced.

use super::{Str, must};
use redis_module::raw;
use std::ffi::{CStr, c_int};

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

    /// The command comes from the primary, the AOF, or the node that a slot is moving from.
    pub fn is_replay(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_replica(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    pub fn is_cluster(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn is_over_maxmemory(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_OOM)
    }

    /// Over three quarters of `maxmemory`.
    pub fn is_near_maxmemory(self) -> bool {
        self.any(raw::REDISMODULE_CTX_FLAGS_OOM_WARNING)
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
    pub fn select(&mut self, database: i32) {
        // SAFETY: the context is live, and the server checks the number.
        must(unsafe { api!(RedisModule_SelectDb)(self.0, database) }, "select a database");
    }

    /// Tells WATCH, CLIENT TRACKING and subscribers.
    pub fn announce(&mut self, key: &Str, events: &[KeyEvent]) {
        // SAFETY: the context and the strings are live. Neither call fails with a context.
        unsafe {
            api!(RedisModule_SignalModifiedKey)(self.0, key.raw());
            for KeyEvent(class, name) in events {
                api!(RedisModule_NotifyKeyspaceEvent)(self.0, *class, name.as_ptr(), key.raw());
            }
        }
    }
}
