//! Module data types. In a dump, a value is a sequence of byte strings.

use super::panic_guard::contain;
use super::storage::Storage;
use super::{Context, Str, server};
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

pub type Value<T> = <<T as DataType>::Storage as Storage>::Value;

pub trait DataType: Sized {
    type Storage: Storage;

    /// Nine characters, stored in dumps.
    const NAME: &CStr;

    fn handle() -> &'static TypeHandle;

    /// The value as the byte strings that `load` reads back. DEBUG DIGEST hashes the same.
    fn save(value: &Value<Self>, piece: impl FnMut(&[u8]));

    fn load(dump: &mut Dump) -> Result<Self::Storage, String>;

    /// The argument lists of the commands that rebuild the value.
    fn rewrite(value: &Value<Self>, aof: &Aof);

    fn bytes(value: &Value<Self>) -> usize;

    /// `None` if there is no memory for it.
    fn copy(value: &Value<Self>) -> Option<Self::Storage>;

    /// The server has taken the value (true) or freed it (false), the latter on any thread.
    fn count(_value: &Value<Self>, _is_added: bool) {}

    /// The value is being deleted, overwritten, expired, evicted, renamed or moved.
    fn unlinked(_key: &[u8], _value: &Value<Self>) {}
}

#[derive(Default)]
pub struct TypeHandle(AtomicPtr<raw::RedisModuleType>);

impl TypeHandle {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub(super) fn raw(&self) -> *mut raw::RedisModuleType {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Dump(*mut raw::RedisModuleIO);

impl Dump {
    /// That of the key which is being loaded.
    pub fn database(&self) -> i32 {
        // SAFETY: the dump is being read.
        unsafe { api!(RedisModule_GetDbIdFromIO)(self.0) }
    }

    /// Lends the next byte string to `read`.
    pub fn next<R, E: ToString>(
        &mut self,
        read: impl FnOnce(&[u8]) -> Result<R, E>,
    ) -> Result<R, String> {
        let mut length = 0;
        // SAFETY: the dump is being read. The buffer is ours, of that length, and is freed once.
        unsafe {
            let start = api!(RedisModule_LoadStringBuffer)(self.0, &mut length);
            if start.is_null() {
                return Err("it ends too soon".to_owned());
            }
            let outcome = read(std::slice::from_raw_parts(start.cast(), length));
            api!(RedisModule_Free)(start.cast());
            outcome.map_err(|why| why.to_string())
        }
    }
}

pub struct Aof<'a>(*mut raw::RedisModuleIO, &'a Str);

impl Aof<'_> {
    /// Writes `command key record data...`, with at most two of the last.
    pub fn emit(&self, command: &CStr, record: &[u8], data: &[&[u8]]) {
        let format = [c"sb", c"sbb", c"sbbb"][data.len()];
        let [first, second] = [0, 1].map(|index| data.get(index).copied().unwrap_or_default());
        // SAFETY: the arguments match the format, and the server ignores any beyond it.
        unsafe {
            let (emit, key) = (api!(RedisModule_EmitAOF), self.1.raw());
            emit(
                self.0,
                command.as_ptr(),
                format.as_ptr(),
                key,
                record.as_ptr(),
                record.len(),
                first.as_ptr(),
                first.len(),
                second.as_ptr(),
                second.len(),
            );
        }
    }
}

/// Dumps are written as `VERSION`, and any other is refused.
pub fn register<T: DataType, const VERSION: u8>(ctx: &Context) -> Result<(), String> {
    let mut methods = raw::RedisModuleTypeMethods {
        version: 3,
        rdb_load: Some(load::<T, VERSION>),
        rdb_save: Some(save::<T>),
        aof_rewrite: Some(rewrite::<T>),
        mem_usage: Some(memory_usage::<T>),
        digest: Some(digest::<T>),
        free: Some(take_back::<T>),
        free_effort: Some(free_effort::<T>),
        unlink: Some(unlink::<T>),
        copy: Some(copy::<T>),
        defrag: Some(defrag),
        // SAFETY: the rest are optional callbacks and integers, for which zero is valid.
        ..unsafe { std::mem::zeroed() }
    };
    // SAFETY: the context is live, and the server copies the name and the methods.
    let handle = unsafe {
        api!(RedisModule_CreateDataType)(ctx.raw(), T::NAME.as_ptr(), VERSION.into(), &mut methods)
    };
    T::handle().0.store(handle, Ordering::Relaxed);
    super::succeeded(c_int::from(handle.is_null()), "create a data type")
}

pub(super) fn hand_over<T: DataType>(value: T::Storage) -> *mut c_void {
    T::count(value.value(), true);
    value.into_raw()
}

pub(super) unsafe extern "C" fn take_back<T: DataType>(pointer: *mut c_void) {
    // SAFETY: the server gives up a pointer that `hand_over` made.
    let value = unsafe { T::Storage::from_raw(pointer) };
    contain(|| T::count(value.value(), false));
}

/// Runs `callback` on the value, behind the panic guard.
///
/// # Safety
/// `pointer` must be one that the server holds for a `T`.
unsafe fn visit<T: DataType, R>(
    pointer: *const c_void,
    callback: impl FnOnce(&Value<T>) -> R,
) -> Option<R> {
    // SAFETY: the server keeps the value alive and unchanged during its callback.
    contain(|| callback(unsafe { T::Storage::borrow(pointer) }))
}

unsafe extern "C" fn load<T: DataType, const VERSION: u8>(
    io: *mut raw::RedisModuleIO,
    version: c_int,
) -> *mut c_void {
    let loaded = contain(|| {
        let outcome = match version == c_int::from(VERSION) {
            true => T::load(&mut Dump(io)),
            false => {
                Err(format!("its format is version {version}, and this module reads {VERSION}"))
            }
        };
        let refuse =
            |why: &String| server::warn(&format!("cannot load a {:?} value: {why}", T::NAME));
        outcome.inspect_err(refuse).map_or(null_mut(), hand_over::<T>)
    });
    loaded.unwrap_or(null_mut())
}

unsafe extern "C" fn save<T: DataType>(io: *mut raw::RedisModuleIO, pointer: *mut c_void) {
    // SAFETY: the server passes a dump that is being written, and a value of this type.
    unsafe {
        let piece = |bytes: &[u8]| {
            api!(RedisModule_SaveStringBuffer)(io, bytes.as_ptr().cast(), bytes.len())
        };
        if visit::<T, _>(pointer, |value| T::save(value, piece)).is_none() {
            fail(io);
        }
    }
}

unsafe extern "C" fn digest<T: DataType>(
    digest: *mut raw::RedisModuleDigest,
    pointer: *mut c_void,
) {
    // SAFETY: the server passes a live digest and a value of this type.
    unsafe {
        let piece = |bytes: &[u8]| {
            api!(RedisModule_DigestAddStringBuffer)(digest, bytes.as_ptr().cast(), bytes.len())
        };
        visit::<T, _>(pointer, |value| T::save(value, piece));
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

unsafe extern "C" fn rewrite<T: DataType>(
    io: *mut raw::RedisModuleIO,
    key: *mut raw::RedisModuleString,
    pointer: *mut c_void,
) {
    // SAFETY: the server passes an AOF that is being written, a key's name, and its value.
    unsafe {
        if visit::<T, _>(pointer, |value| T::rewrite(value, &Aof(io, Str::from_raw(key)))).is_none()
        {
            fail(io);
        }
    }
}

/// Makes the server discard a file in which a value is cut short. The API's one way to mark it as
/// failed, for a snapshot too, is to emit a command that does not exist.
///
/// # Safety
/// `io` must be a dump or an AOF that is being written.
unsafe fn fail(io: *mut raw::RedisModuleIO) {
    // SAFETY: the caller vouches for `io`, and the format is empty.
    unsafe { api!(RedisModule_EmitAOF)(io, c"(a value was cut short)".as_ptr(), c"".as_ptr()) };
}

unsafe extern "C" fn memory_usage<T: DataType>(pointer: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    unsafe { visit::<T, _>(pointer, T::bytes) }.unwrap_or(0)
}

/// One for each 64 KiB, so that UNLINK frees values of over 4 MiB in the background.
unsafe extern "C" fn free_effort<T: DataType>(
    _key: *mut raw::RedisModuleString,
    pointer: *const c_void,
) -> usize {
    // SAFETY: the server passes a value of this type.
    1 + (unsafe { memory_usage::<T>(pointer) } >> 16)
}

unsafe extern "C" fn unlink<T: DataType>(key: *mut raw::RedisModuleString, pointer: *const c_void) {
    // SAFETY: the server passes a key's name and its value.
    unsafe { visit::<T, _>(pointer, |value| T::unlinked(Str::from_raw(key).bytes(), value)) };
}

unsafe extern "C" fn copy<T: DataType>(
    _from: *mut raw::RedisModuleString,
    _to: *mut raw::RedisModuleString,
    pointer: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    let copied = unsafe { visit::<T, _>(pointer, |value| T::copy(value).map(hand_over::<T>)) };
    copied.flatten().unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn defrag(
    ctx: *mut raw::RedisModuleDefragCtx,
    _key: *mut raw::RedisModuleString,
    pointer: *mut *mut c_void,
) -> c_int {
    // SAFETY: a `Storage` is one allocation of the server's, and nothing else points at it.
    unsafe {
        let moved = api!(RedisModule_DefragAlloc)(ctx, *pointer);
        if !moved.is_null() {
            *pointer = moved;
        }
    }
    0
}
