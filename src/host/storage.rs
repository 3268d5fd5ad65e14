//! The one pointer that the server keeps for a value of a module type.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr::NonNull;

/// An owner that is a single pointer to a single allocation, which defragmentation may move.
pub trait Storage: Sized {
    type Value: ?Sized;

    fn value(&self) -> &Self::Value;

    fn into_raw(self) -> *mut c_void;

    /// # Safety
    /// `pointer` must come from `into_raw`, and this takes its ownership back.
    unsafe fn from_raw(pointer: *mut c_void) -> Self;

    /// # Safety
    /// `pointer` must come from `into_raw`, and stay owned and unchanged for `'a`.
    unsafe fn borrow<'a>(pointer: *const c_void) -> &'a Self::Value;
}

impl<T> Storage for Box<T> {
    type Value = T;

    fn value(&self) -> &T {
        self
    }

    fn into_raw(self) -> *mut c_void {
        Box::into_raw(self).cast()
    }

    unsafe fn from_raw(pointer: *mut c_void) -> Self {
        // SAFETY: the caller vouches that it was a box.
        unsafe { Box::from_raw(pointer.cast()) }
    }

    unsafe fn borrow<'a>(pointer: *const c_void) -> &'a T {
        // SAFETY: the caller vouches that it is a live box.
        unsafe { &*pointer.cast() }
    }
}

/// Bytes behind their length. A `Box<Vec<u8>>` would cost a second allocation and 40 bytes a key.
pub struct Blob(NonNull<u32>);

impl Blob {
    fn layout(length: u32) -> Option<Layout> {
        Layout::from_size_align(size_of::<u32>().checked_add(length as usize)?, align_of::<u32>())
            .ok()
    }

    /// `None` if the two come to 4 GiB or more.
    pub fn concat(head: &[u8], tail: &[u8]) -> Option<Self> {
        let length = u32::try_from(head.len() + tail.len()).ok()?;
        // SAFETY: the allocation has room for the length and both parts, and all of it is written.
        unsafe {
            let start = NonNull::new(alloc::alloc(Self::layout(length)?))?.cast::<u32>();
            start.write(length);
            let bytes = start.add(1).cast::<u8>().as_ptr();
            bytes.copy_from_nonoverlapping(head.as_ptr(), head.len());
            bytes.add(head.len()).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
            Some(Self(start))
        }
    }
}

impl Storage for Blob {
    type Value = [u8];

    fn value(&self) -> &[u8] {
        // SAFETY: this owns the allocation.
        unsafe { Self::borrow(self.0.as_ptr().cast()) }
    }

    fn into_raw(self) -> *mut c_void {
        std::mem::ManuallyDrop::new(self).0.as_ptr().cast()
    }

    unsafe fn from_raw(pointer: *mut c_void) -> Self {
        // SAFETY: the caller vouches that it was a blob, which is never null.
        Self(unsafe { NonNull::new_unchecked(pointer.cast()) })
    }

    #[inline]
    unsafe fn borrow<'a>(pointer: *const c_void) -> &'a [u8] {
        let start = pointer.cast::<u32>();
        // SAFETY: the caller vouches that it is a live blob: a length, then so many bytes.
        unsafe { std::slice::from_raw_parts(start.add(1).cast(), start.read() as usize) }
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.value().len() as u32) {
            // SAFETY: this owns the allocation, which was made with that layout.
            unsafe { alloc::dealloc(self.0.as_ptr().cast(), layout) }
        }
    }
}
