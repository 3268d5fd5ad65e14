//! Settings for redis.conf and CONFIG SET.

use super::panic_guard::{conjure, contain};
use super::{Context, ERR, Global, OK, OwnedStr, Str, succeeded};
use redis_module::raw;
use std::ffi::{CStr, c_char, c_int, c_longlong, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// The server borrows a setting's text at each CONFIG GET, so it has to be kept.
type KeptText = Global<OwnedStr>;

/// `set` takes the new bytes, and returns the text that CONFIG GET then shows, or why it refuses.
pub fn register_text<F>(ctx: &Context, name: &CStr, _set: F) -> Result<(), String>
where
    F: Fn(&[u8]) -> Result<String, String> + Copy,
{
    let kept: *mut KeptText = Box::leak(Box::new(Global::new(OwnedStr::new(b""))));
    // SAFETY: the context is live, the server copies the names, and `kept` is never freed.
    let status = unsafe {
        let register = api!(RedisModule_RegisterStringConfig);
        register(
            ctx.raw(),
            name.as_ptr(),
            c"".as_ptr(),
            0,
            Some(get_text),
            Some(set_text::<F>),
            None,
            kept.cast(),
        )
    };
    succeeded(status, "register a setting")
}

pub enum Number {
    /// A size such as `512mb`.
    Bytes {
        least: u32,
    },
    Count {
        least: u32,
    },
    Percent,
}

/// Its default is what `value` holds now.
pub fn register_number(
    ctx: &Context,
    name: &CStr,
    kind: Number,
    value: &'static AtomicU64,
) -> Result<(), String> {
    let (flags, least, most) = match kind {
        Number::Bytes { least } => (raw::REDISMODULE_CONFIG_MEMORY, least.into(), i64::MAX),
        Number::Count { least } => (0, least.into(), i64::MAX),
        Number::Percent => (0, 1, 100),
    };
    let default = value.load(Ordering::Relaxed) as i64;
    // SAFETY: the context is live, the server copies the name, and `value` lives for ever.
    let status = unsafe {
        api!(RedisModule_RegisterNumericConfig)(
            ctx.raw(),
            name.as_ptr(),
            default,
            flags,
            least,
            most,
            Some(get_number),
            Some(set_number),
            None,
            ptr::from_ref(value).cast_mut().cast(),
        )
    };
    succeeded(status, "register a setting")
}

/// Applies redis.conf and the command line. The server logs what it refuses.
pub fn load(ctx: &Context) -> Result<(), String> {
    // SAFETY: the context is that of the module's load.
    succeeded(unsafe { api!(RedisModule_LoadConfigs)(ctx.raw()) }, "apply the settings")
}

unsafe extern "C" fn get_text(
    _name: *const c_char,
    kept: *mut c_void,
) -> *mut raw::RedisModuleString {
    // SAFETY: the server passes back the pointer that was registered.
    unsafe { &*kept.cast::<KeptText>() }.with(|text| text.raw())
}

unsafe extern "C" fn set_text<F: Fn(&[u8]) -> Result<String, String> + Copy>(
    _name: *const c_char,
    value: *mut raw::RedisModuleString,
    kept: *mut c_void,
    error: *mut *mut raw::RedisModuleString,
) -> c_int {
    // SAFETY: the server passes a live string, the registered pointer, and a place for an error,
    // which it frees.
    unsafe {
        match contain(|| conjure::<F>()(Str::from_raw(value).bytes())) {
            Some(Ok(text)) => {
                let text = OwnedStr::new(text.as_bytes());
                (*kept.cast::<KeptText>()).with(|kept| *kept = text);
                return OK;
            }
            Some(Err(why)) => *error = OwnedStr::new(why.as_bytes()).into_raw(),
            None => {}
        }
    }
    ERR
}

unsafe extern "C" fn get_number(_name: *const c_char, number: *mut c_void) -> c_longlong {
    // SAFETY: the server passes back the pointer that was registered.
    unsafe { &*number.cast::<AtomicU64>() }.load(Ordering::Relaxed) as c_longlong
}

unsafe extern "C" fn set_number(
    _name: *const c_char,
    value: c_longlong,
    number: *mut c_void,
    _error: *mut *mut raw::RedisModuleString,
) -> c_int {
    // SAFETY: the server passes back the pointer that was registered.
    unsafe { &*number.cast::<AtomicU64>() }.store(value as u64, Ordering::Relaxed);
    OK
}
