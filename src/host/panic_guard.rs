//! A panic must not unwind into the server, which would abort.

use super::server;
use std::panic::{self, AssertUnwindSafe};

pub fn log_panics() {
    panic::set_hook(Box::new(|panic| server::warn(&format!("internal error: {panic}"))));
}

/// Every callback from the server runs inside this. `None` after a panic.
#[inline]
pub fn contain<T>(callback: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(callback)).ok()
}

/// The function whose type is `F`. This lets a C callback be generic over a plain Rust function.
///
/// # Safety
/// A value of `F` must have been passed in when the callback was registered.
pub unsafe fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "a callback must not capture anything") };
    // SAFETY: the type has no bytes, is `Copy`, and is known to have a value.
    unsafe { std::mem::zeroed() }
}
