//! An open key. While one is open for writing, no other handle to the same key may exist.

use super::data_type::{DataType, Value, hand_over, take_back};
use super::memory::prefetch_following;
use super::storage::Storage;
use super::{Context, Str};
use redis_module::raw;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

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
    /// Null for an absent key that was opened for reading.
    handle: *mut raw::RedisModuleKey,
    kind: Kind,
    context: PhantomData<&'a Context>,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn open(ctx: &'a Context, name: &'a Str, access: Access) -> Self {
        let quiet = raw::REDISMODULE_OPEN_KEY_NOSTATS | raw::REDISMODULE_OPEN_KEY_NONOTIFY;
        let mode = match access {
            Access::Read => raw::REDISMODULE_READ,
            Access::Consult => raw::REDISMODULE_READ | quiet,
            Access::Write => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
        };
        // SAFETY: the context and the name outlive the handle.
        let handle = unsafe { api!(RedisModule_OpenKey)(ctx.raw(), name.raw(), mode as c_int) };
        // SAFETY: the handle is open or null, and the server accepts both.
        let kind = match unsafe { api!(RedisModule_KeyType)(handle) } as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => Kind::Absent,
            raw::REDISMODULE_KEYTYPE_STRING => Kind::String,
            _ => Kind::Other,
        };
        Self { handle, kind, context: PhantomData }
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
        if self.kind != Kind::Other {
            return None;
        }
        // SAFETY: the handle is open, and the key exists.
        unsafe {
            let is_ours = api!(RedisModule_ModuleTypeGetType)(self.handle) == T::handle().raw();
            let pointer = is_ours.then(|| api!(RedisModule_ModuleTypeGetValue)(self.handle));
            pointer.inspect(|pointer| prefetch_following(*pointer))
        }
    }

    /// `None` unless the key holds a `T`.
    #[inline]
    pub fn get<T: DataType>(&self) -> Option<&Value<T>> {
        // SAFETY: the pointer is a `T`'s, and stays put until `self` is borrowed mutably.
        self.pointer::<T>().map(|pointer| unsafe { T::Storage::borrow(pointer) })
    }

    pub fn get_mut<T: DataType<Storage = Box<V>>, V>(&mut self) -> Option<&mut V> {
        // SAFETY: the pointer is a `Box<V>`'s, and this is the key's only handle.
        self.pointer::<T>().map(|pointer| unsafe { &mut *pointer.cast() })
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
        assert!(!self.handle.is_null(), "a key that was opened for reading is being written");
        self.handle
    }

    pub fn set_expiry(&mut self, expiry: Option<u64>) {
        // SAFETY: the handle is open. -1 means no expiry.
        unsafe {
            api!(RedisModule_SetAbsExpire)(self.writable(), expiry.map_or(-1, |at| at as i64))
        };
    }

    /// Replaces whatever the key holds, and its expiry.
    pub fn set_string(&mut self, value: &Str, expiry: u64) {
        if !self.overwrite_in_place(value.bytes()) {
            // SAFETY: the handle is open, and the server takes its own reference to the value.
            unsafe { api!(RedisModule_StringSet)(self.writable(), value.raw()) };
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
                api!(RedisModule_ModuleTypeReplaceValue)(
                    handle,
                    T::handle().raw(),
                    new,
                    std::ptr::null_mut(),
                );
                take_back::<T>(old);
            } else {
                api!(RedisModule_ModuleTypeSetValue)(handle, T::handle().raw(), new);
            }
        }
        self.kind = Kind::Other;
        self.set_expiry(expiry);
    }

    pub fn delete(&mut self) {
        // SAFETY: the handle is open.
        unsafe { api!(RedisModule_DeleteKey)(self.writable()) };
        self.kind = Kind::Absent;
    }
}

impl Drop for Key<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is open or null, and is closed once.
        unsafe { api!(RedisModule_CloseKey)(self.handle) }
    }
}
