//! A key, which is opened when it is first needed. It borrows the context, so it has no rival.

use super::data_type::{DataType, Value, hand_over, take_back};
use super::memory::prefetch_following;
use super::storage::{Blob, Storage};
use super::{Context, Str, must};
use redis_module::raw;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// A read that is no cache lookup, and so stays out of `keyspace_hits` (from Redis 7.2).
    Consult,
    Write,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Absent,
    String,
    Other,
}

pub struct Key<'a> {
    ctx: &'a mut Context,
    name: &'a Str,
    open: Option<OpenKey>,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(ctx: &'a mut Context, name: &'a Str) -> Self {
        Self { ctx, name, open: None }
    }

    #[inline]
    pub fn name(&self) -> &'a Str {
        self.name
    }

    #[inline]
    pub fn ctx(&self) -> &Context {
        self.ctx
    }

    /// Keeps the handle that it has, unless that cannot write and must.
    #[inline(always)]
    pub fn open(&mut self, access: Access) -> &mut OpenKey {
        if access == Access::Write && self.open.as_ref().is_some_and(|open| !open.is_writable) {
            self.open = None;
        }
        match &mut self.open {
            Some(open) => open,
            closed => closed.insert(OpenKey::new(self.ctx, self.name, access)),
        }
    }

    /// Gives the context back, for other keys and commands. The key can be opened again.
    #[inline]
    pub fn close(&mut self) -> &mut Context {
        self.open = None;
        self.ctx
    }
}

pub struct OpenKey {
    /// For replying with bytes that are borrowed from the key.
    ctx: Context,
    /// Null for an absent key that was opened for reading.
    handle: *mut raw::RedisModuleKey,
    kind: Kind,
    is_writable: bool,
    /// Of a module's value: its type and itself. Otherwise null.
    module_type: *mut raw::RedisModuleType,
    value: *mut c_void,
}

impl OpenKey {
    #[inline]
    fn new(ctx: &Context, name: &Str, access: Access) -> Self {
        let quiet = raw::REDISMODULE_OPEN_KEY_NOSTATS | raw::REDISMODULE_OPEN_KEY_NONOTIFY;
        let mode = match access {
            Access::Read => raw::REDISMODULE_READ,
            Access::Consult => raw::REDISMODULE_READ | quiet,
            Access::Write => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
        };
        // SAFETY: the `Key` that owns this borrows the context and the name. The server accepts a
        // null handle.
        let (ctx, handle, kind) = unsafe {
            let handle = api!(RedisModule_OpenKey)(ctx.raw(), name.raw(), mode as c_int);
            (Context::from_raw(ctx.raw()), handle, api!(RedisModule_KeyType)(handle))
        };
        let kind = match kind as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => Kind::Absent,
            raw::REDISMODULE_KEYTYPE_STRING => Kind::String,
            _ => Kind::Other,
        };
        let (mut module_type, mut value) = (null_mut(), null_mut());
        if kind == Kind::Other {
            // SAFETY: the handle is open. For a native type, the server gives null for both.
            unsafe {
                module_type = api!(RedisModule_ModuleTypeGetType)(handle);
                value = api!(RedisModule_ModuleTypeGetValue)(handle);
            }
            prefetch_following(value);
        }
        Self { ctx, handle, kind, is_writable: access == Access::Write, module_type, value }
    }

    #[inline]
    pub fn ctx(&self) -> &Context {
        &self.ctx
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// `None` unless the key holds a string.
    #[inline]
    pub fn string(&self) -> Option<&[u8]> {
        let mut length = 0;
        // SAFETY: the key holds a string, which stays put until `self` is borrowed mutably.
        (self.kind() == Kind::String).then(|| unsafe {
            let start = api!(RedisModule_StringDMA)(
                self.handle,
                &mut length,
                raw::REDISMODULE_READ as c_int,
            );
            prefetch_following(start);
            std::slice::from_raw_parts(start.cast(), length)
        })
    }

    #[inline]
    fn pointer<T: DataType>(&self) -> Option<*mut c_void> {
        (self.kind == Kind::Other && self.module_type == T::handle().raw()).then_some(self.value)
    }

    /// `None` unless the key holds a `T`.
    #[inline]
    pub fn get<T: DataType>(&self) -> Option<&Value<T>> {
        // SAFETY: the pointer is a `T`'s, and stays put until `self` is borrowed mutably.
        self.pointer::<T>().map(|pointer| unsafe { T::Storage::borrow(pointer) })
    }

    pub fn get_mut<T: DataType<Storage = Box<V>>, V>(&mut self) -> Option<&mut V> {
        self.edit::<T, V>().map(|(_, value)| value)
    }

    /// As `get_mut`, for a change that needs the context meanwhile.
    pub fn edit<T: DataType<Storage = Box<V>>, V>(&mut self) -> Option<(&Context, &mut V)> {
        // SAFETY: the pointer is a `Box<V>`'s, and this is the key's only handle.
        self.pointer::<T>().map(|pointer| (&self.ctx, unsafe { &mut *pointer.cast() }))
    }

    /// In Unix milliseconds.
    #[inline]
    pub fn expiry(&self) -> Option<u64> {
        // SAFETY: the handle is open, and the key exists: Redis 8.8 crashes on an absent one.
        let expiry = (self.kind != Kind::Absent)
            .then(|| unsafe { api!(RedisModule_GetAbsExpire)(self.handle) });
        u64::try_from(expiry?).ok()
    }

    fn writable(&mut self) -> *mut raw::RedisModuleKey {
        assert!(self.is_writable, "a key that was opened for reading is being written");
        self.handle
    }

    pub fn set_expiry(&mut self, expiry: Option<u64>) {
        // SAFETY: the handle is open. -1 means no expiry.
        let status = unsafe {
            api!(RedisModule_SetAbsExpire)(self.writable(), expiry.map_or(-1, |at| at as i64))
        };
        must(status, "set an expiry");
    }

    /// Replaces whatever the key holds, and its expiry.
    pub fn set_string(&mut self, value: &Str, expiry: u64) {
        if !self.overwrite_in_place(value.bytes()) {
            // SAFETY: the handle is open, and the server takes its own reference to the value.
            must(
                unsafe { api!(RedisModule_StringSet)(self.writable(), value.raw()) },
                "set a string",
            );
            self.kind = Kind::String;
        }
        self.set_expiry(Some(expiry));
    }

    /// StringSet deletes the key and adds it again, which a string of the same length can be spared.
    fn overwrite_in_place(&mut self, bytes: &[u8]) -> bool {
        let (handle, mut length) = (self.writable(), 0);
        // SAFETY: the handle is open. For writing, the server lends a string that nothing else
        // shares, so it is not `bytes`; and it has as many.
        unsafe {
            if self.kind != Kind::String || api!(RedisModule_ValueLength)(handle) != bytes.len() {
                return false;
            }
            let mode = raw::REDISMODULE_WRITE as c_int;
            let start = api!(RedisModule_StringDMA)(handle, &mut length, mode);
            std::slice::from_raw_parts_mut(start.cast(), length).copy_from_slice(bytes);
        }
        true
    }

    /// Replaces whatever the key holds, and its expiry. A `T` is swapped without being unlinked.
    pub fn set<T: DataType>(&mut self, value: T::Storage, expiry: Option<u64>) {
        let (handle, old, new) = (self.writable(), self.pointer::<T>(), hand_over::<T>(value));
        // SAFETY: the handle is open. The server owns the new value from here, and we the old one.
        unsafe {
            if let Some(old) = old {
                let replace = api!(RedisModule_ModuleTypeReplaceValue);
                must(replace(handle, T::handle().raw(), new, null_mut()), "swap a value");
                take_back::<T>(old);
            } else {
                must(
                    api!(RedisModule_ModuleTypeSetValue)(handle, T::handle().raw(), new),
                    "set a value",
                );
            }
        }
        self.kind = Kind::Other;
        self.module_type = T::handle().raw();
        self.value = new;
        self.set_expiry(expiry);
    }

    /// Replaces the first `length` bytes of a `T` and moves none of the rest. False if `start` does
    /// not fit.
    pub fn replace_start<T: DataType<Storage = Blob>>(
        &mut self,
        length: usize,
        start: &[u8],
    ) -> bool {
        self.writable();
        // SAFETY: the pointer is a blob's, and this is the key's only handle.
        self.pointer::<T>().is_some_and(|blob| unsafe { Blob::replace_start(blob, length, start) })
    }

    pub fn delete(&mut self) {
        // SAFETY: the handle is open.
        must(unsafe { api!(RedisModule_DeleteKey)(self.writable()) }, "delete a key");
        self.kind = Kind::Absent;
    }
}

impl Drop for OpenKey {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is open or null, and is closed once.
        unsafe { api!(RedisModule_CloseKey)(self.handle) }
    }
}
