//! Process-wide data. A second user, on this thread or another, is refused and never waits.

use super::server;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Global<T> {
    is_in_use: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `is_in_use` lets one user at a time reach the value, as a mutex does.
unsafe impl<T: Send> Sync for Global<T> {}

/// Ends the use, after a panic too.
struct InUse<'a>(&'a AtomicBool);

impl Drop for InUse<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self { is_in_use: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// Panics if the value is in use.
    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.try_with(action).expect("the module was called back while it was busy")
    }

    /// `None` if the value is in use.
    #[inline]
    pub fn try_with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        // Not in a release, where another module's thread may rightly be calling.
        debug_assert!(server::is_main_thread(), "a callback is off the main thread");
        if self.is_in_use.swap(true, Ordering::Acquire) {
            return None;
        }
        let _in_use = InUse(&self.is_in_use);
        // SAFETY: nobody else gets past the flag until `_in_use` is dropped.
        Some(action(unsafe { &mut *self.value.get() }))
    }
}
