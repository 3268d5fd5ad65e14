//! The server's strings: borrowed, as arguments are, or owned.

use redis_module::raw::RedisModuleString;
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::marker::{PhantomData, PhantomPinned};
use std::ops::Deref;
use std::ptr::{self, NonNull};

/// Only ever behind a reference, which is the server's own pointer. It is opaque and claims no
/// bytes, since the server changes the reference count behind it.
#[repr(C)]
pub struct Str(UnsafeCell<[u8; 0]>, PhantomData<(*mut RedisModuleString, PhantomPinned)>);

impl Str {
    /// # Safety
    /// `string` must stay alive and unchanged for `'a`.
    pub(super) unsafe fn from_raw<'a>(string: *const RedisModuleString) -> &'a Self {
        // SAFETY: `Str` has no size or alignment, and the caller vouches for the lifetime.
        unsafe { &*string.cast() }
    }

    /// # Safety
    /// `argv` must point at `argc` strings that stay alive for `'a`.
    pub(super) unsafe fn slice<'a>(
        argv: *mut *mut RedisModuleString,
        argc: c_int,
    ) -> &'a [&'a Self] {
        // SAFETY: `&Str` has the layout of a string pointer, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts(argv.cast(), argc as usize) }
    }

    pub(super) fn raw(&self) -> *mut RedisModuleString {
        ptr::from_ref(self).cast_mut().cast()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let mut length = 0;
        // SAFETY: the string is alive, and its bytes live as long as it does.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.raw(), &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

pub struct OwnedStr(NonNull<RedisModuleString>);

// SAFETY: the string belongs to no context, and is used only under the server's lock.
unsafe impl Send for OwnedStr {}

impl OwnedStr {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies the bytes, needs no context, and never returns null.
        Self(unsafe {
            let string =
                api!(RedisModule_CreateString)(ptr::null_mut(), bytes.as_ptr().cast(), bytes.len());
            NonNull::new_unchecked(string)
        })
    }

    /// Hands the string to the server, which frees it.
    pub(super) fn into_raw(self) -> *mut RedisModuleString {
        std::mem::ManuallyDrop::new(self).raw()
    }
}

impl Deref for OwnedStr {
    type Target = Str;

    fn deref(&self) -> &Str {
        // SAFETY: this holds a reference count until it is dropped.
        unsafe { Str::from_raw(self.0.as_ptr()) }
    }
}

impl Drop for OwnedStr {
    fn drop(&mut self) {
        // SAFETY: it releases the one reference count that this holds.
        unsafe { api!(RedisModule_FreeString)(ptr::null_mut(), self.0.as_ptr()) }
    }
}
