//! Allocation through the server, so that `used_memory` and `maxmemory` count ours.

use redis_module::raw;
use std::alloc::{GlobalAlloc, Layout, System};

/// What malloc promises, for sizes that are a multiple of it.
const SERVER_ALIGNMENT: usize = 16;

struct ServerAllocator;

#[global_allocator]
static ALLOCATOR: ServerAllocator = ServerAllocator;

/// False for over-aligned types, and in programs that link the engine with no server.
#[inline]
fn is_servers(layout: Layout) -> bool {
    // SAFETY: the pointer is written once, before the module's first allocation.
    layout.align() <= SERVER_ALIGNMENT && unsafe { raw::RedisModule_Alloc }.is_some()
}

// SAFETY: a layout always goes to the same allocator, and both keep malloc's contract.
unsafe impl GlobalAlloc for ServerAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a layout of nonzero size.
        unsafe {
            match is_servers(layout) {
                true => api!(RedisModule_Alloc)(layout.pad_to_align().size()).cast(),
                false => System.alloc(layout),
            }
        }
    }

    /// Calloc maps a large filter without touching its pages.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a layout of nonzero size.
        unsafe {
            match is_servers(layout) {
                true => api!(RedisModule_Calloc)(1, layout.pad_to_align().size()).cast(),
                false => System.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the layout with which the pointer was allocated.
        unsafe {
            match is_servers(layout) {
                true => api!(RedisModule_Free)(pointer.cast()),
                false => System.dealloc(pointer, layout),
            }
        }
    }
}

/// Used memory over `maxmemory`; zero without one.
pub fn used_ratio() -> f32 {
    // SAFETY: it takes no arguments.
    unsafe { api!(RedisModule_GetUsedMemoryRatio)() }
}

/// Tries an allocation out, since a real one that fails kills the server. Returns what
/// `used_ratio` would be with it, or `None` if it cannot be had.
pub fn ratio_with(bytes: u64) -> Option<f32> {
    // With overcommit the allocator hands out more than the machine has.
    let bytes = usize::try_from(bytes).ok().filter(|_| bytes <= physical_bytes())?;
    // SAFETY: the pointer is checked, never used, and freed once.
    unsafe {
        let trial = std::ptr::NonNull::new(api!(RedisModule_TryAlloc)(bytes.max(1)))?;
        let ratio = used_ratio();
        api!(RedisModule_Free)(trial.as_ptr());
        Some(ratio)
    }
}

fn physical_bytes() -> u64 {
    // SAFETY: sysconf has no preconditions. On failure it returns -1, read here as no limit.
    let (pages, size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    (pages as u64).saturating_mul(size as u64)
}

/// Asks the processor to fetch the cache line where `data` starts.
#[inline]
pub fn prefetch<T>(data: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address has no visible effect.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(data.cast(), _MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch of any address has no visible effect.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) data, options(nostack, preserves_flags));
    }
    let _ = data;
}

/// A short value spans up to three cache lines. This makes their misses overlap.
#[inline]
pub(super) fn prefetch_following<T>(start: *const T) {
    prefetch(start.wrapping_byte_add(64));
    prefetch(start.wrapping_byte_add(128));
}
