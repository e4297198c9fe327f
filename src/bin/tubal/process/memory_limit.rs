//! A global allocator that exits with an error message before the OOM killer ends the process.
//!
//! The library returns an error for a single array that exceeds the available memory. But Linux
//! accounts for pages only once they are written, so only an allocator detects in time that several
//! arrays exceed it together.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::failure::print_error;

/// Blocks of fewer bytes are not counted, so that threads do not contend for `ALLOCATED_BYTES`.
const MIN_TRACKED_SIZE: usize = 4096;

#[global_allocator]
static ALLOCATOR: LimitedAllocator = LimitedAllocator;
static LIMIT_BYTES: AtomicU64 = AtomicU64::new(u64::MAX);
static ALLOCATED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Sets the allocation limit to the memory that is currently available.
pub fn limit_to_available_memory() {
    LIMIT_BYTES.store(tubal::available_memory().unwrap_or(u64::MAX), Relaxed);
}

struct LimitedAllocator;

/// Returns the bytes that a block of `size` bytes adds to `ALLOCATED_BYTES`.
fn get_tracked_size(size: usize) -> u64 {
    if size < MIN_TRACKED_SIZE { 0 } else { size as u64 }
}

/// Accounts for a block that changes from `old_size` to `new_size` bytes, and calls `allocate`.
/// Exits if the total exceeds `LIMIT_BYTES` or if `allocate` returns null.
fn track_allocation(
    old_size: usize,
    new_size: usize,
    allocate: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let delta = get_tracked_size(new_size).wrapping_sub(get_tracked_size(old_size));
    let total_bytes =
        if delta == 0 { 0 } else { ALLOCATED_BYTES.fetch_add(delta, Relaxed).wrapping_add(delta) };
    let block =
        if total_bytes <= LIMIT_BYTES.load(Relaxed) { allocate() } else { std::ptr::null_mut() };
    if block.is_null() {
        exit_out_of_memory();
    }
    block
}

#[cold]
fn exit_out_of_memory() -> ! {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    // The lock is reentrant: other threads block here, and this thread re-enters if the cleanup
    // itself runs out of memory.
    let _stderr = std::io::stderr().lock();
    let _guard = (!IS_EXITING.swap(true, Relaxed)).then(|| {
        print_error(format_args!(
            "the command needs {:.2} GB or more, which is more memory than is available: \
             give it a smaller input, or --precision f32 if it computes in f64",
            ALLOCATED_BYTES.load(Relaxed) as f64 / 1e9
        ));
        LIMIT_BYTES.store(u64::MAX, Relaxed);
        tubal::io::remove_temporary_files()
    });
    std::process::exit(1)
}

// SAFETY: each call goes to the system's allocator with the same arguments, and nothing unwinds.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for LimitedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        track_allocation(0, layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        track_allocation(0, layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        track_allocation(layout.size(), size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let size @ 1.. = get_tracked_size(layout.size()) {
            ALLOCATED_BYTES.fetch_sub(size, Relaxed);
        }
        unsafe { System.dealloc(block, layout) }
    }
}
