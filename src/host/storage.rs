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

/// A length, a gap's size, the gap, then the bytes. A `Box<Vec<u8>>` would cost a second allocation
/// and 40 bytes a key.
pub struct Blob(NonNull<Header>);

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Header {
    length: u32,
    gap: u8,
}

/// A blob of this length has a gap, so that its start can grow without a copy.
const LONG: usize = 4096;
const GAP: u8 = 64;

impl Header {
    fn start(self) -> usize {
        size_of::<Self>() + usize::from(self.gap)
    }

    fn layout(self) -> Option<Layout> {
        Layout::array::<u8>(self.start().checked_add(self.length as usize)?).ok()
    }
}

fn gap_for(length: usize) -> u8 {
    if length >= LONG { GAP } else { 0 }
}

impl Blob {
    /// About what is allocated for so many bytes.
    pub fn size_with(length: usize) -> usize {
        size_of::<Header>() + usize::from(gap_for(length)) + length
    }

    /// `None` if the parts come to 4 GiB or more.
    pub fn concat(parts: &[&[u8]]) -> Option<Self> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let header = Header { length: u32::try_from(length).ok()?, gap: gap_for(length) };
        // SAFETY: the allocation has room for the header, the gap and the parts.
        unsafe {
            let blob = NonNull::new(alloc::alloc(header.layout()?))?;
            blob.cast().write(header);
            let mut end = blob.add(header.start()).as_ptr();
            for part in parts {
                end.copy_from_nonoverlapping(part.as_ptr(), part.len());
                end = end.add(part.len());
            }
            Some(Self(blob.cast()))
        }
    }

    /// False, with nothing changed, if the gap cannot make up the difference.
    ///
    /// # Safety
    /// `blob` must come from `into_raw`, and nothing may borrow it.
    pub(super) unsafe fn replace_start(blob: *mut c_void, length: usize, start: &[u8]) -> bool {
        // SAFETY: the caller vouches that it is a live blob.
        let old = unsafe { blob.cast::<Header>().read() };
        let resized = || {
            let kept = (old.length as usize).checked_sub(length)?;
            let gap = (usize::from(old.gap) + length).checked_sub(start.len())?;
            Some(Header {
                length: (kept + start.len()).try_into().ok()?,
                gap: gap.try_into().ok()?,
            })
        };
        let Some(new) = resized() else { return false };
        // SAFETY: the gap and the bytes still add up to the same allocation.
        unsafe {
            blob.cast::<Header>().write(new);
            blob.cast::<u8>()
                .add(new.start())
                .copy_from_nonoverlapping(start.as_ptr(), start.len());
        }
        true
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
        // SAFETY: the caller vouches that it is a live blob, whose header says where its bytes are.
        unsafe {
            let header = pointer.cast::<Header>().read();
            let start = pointer.cast::<u8>().add(header.start());
            std::slice::from_raw_parts(start, header.length as usize)
        }
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        // SAFETY: this owns the allocation, which was made with its header's layout.
        unsafe {
            if let Some(layout) = self.0.read().layout() {
                alloc::dealloc(self.0.as_ptr().cast(), layout)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_grows_into_the_gap_and_no_further() {
        let tail = vec![7; LONG];
        let blob = Blob::concat(&[b"head", &tail]).unwrap();
        // SAFETY: the blob is live, and is not borrowed during the call.
        let replace = |length, start: &[u8]| unsafe {
            Blob::replace_start(blob.0.as_ptr().cast(), length, start)
        };
        assert!(!replace(4, &[1; 69]) && !replace(LONG + 5, b""));
        assert!(replace(4, &[1; 68]));
        assert_eq!(blob.value(), [&[1; 68], &tail[..]].concat());
        assert!(replace(68, b"h"));
        assert_eq!(blob.value(), [b"h", &tail[..]].concat());
    }
}
