//! Process-wide data, touched only under the server's lock.

use std::cell::RefCell;

pub struct Global<T>(RefCell<T>);

// SAFETY: the server runs one callback at a time, on its main thread or under its global lock. The
// exception, a data type's `free`, uses no `Global`.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// `action` must not call into the server, which may call back. That would panic, not hang.
    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.0.borrow_mut())
    }
}
