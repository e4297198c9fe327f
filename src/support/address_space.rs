//! The limit of `ulimit -v`. Under it an allocation can fail, which aborts the process unless that
//! allocation is fallible. So each large one must leave headroom for the small ones that follow.

/// Smaller requests are part of the headroom. Filling this many bytes takes far longer than
/// querying the limit.
const MIN_CHECKED_BYTES: f64 = (256 << 10) as f64;

/// The headroom for scratch buffers, such as the 4 MiB in which a thread packs matrix operands.
const SCRATCH_BYTES: f64 = (16 << 20) as f64;

/// glibc reserves address space for a thread's arena in heaps of this size.
const HEAP_BYTES: f64 = (64 << 20) as f64;

/// The bytes of address space that `ulimit -v` leaves to this process, or `None` without a limit.
/// It is known only on Linux. Unlike [`available_memory`](crate::available_memory), it also bounds
/// memory that is reserved but never written, such as thread stacks.
///
/// ```
/// assert!(tubal::available_address_space().is_none() || cfg!(target_os = "linux"));
/// ```
#[allow(unsafe_code)]
pub fn available_address_space() -> Option<u64> {
    #[cfg(target_os = "linux")]
    {
        let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: it writes only to `limit`.
        unsafe { libc::getrlimit64(libc::RLIMIT_AS, &mut limit) };
        if limit.rlim_cur == u64::MAX {
            return None;
        }
        let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
        let page_count: u64 = sizes.split(' ').next()?.parse().ok()?;
        // SAFETY: it has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        Some(limit.rlim_cur.saturating_sub(page_count * page_size))
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Returns `bytes` plus the headroom for scratch buffers and for a partly used heap.
pub(super) fn add_headroom(bytes: f64) -> f64 {
    bytes + bytes.min(HEAP_BYTES) + SCRATCH_BYTES
}

/// Returns whether `bytes` and their headroom fit in the address space.
#[inline]
pub(super) fn has_capacity(bytes: f64) -> bool {
    bytes < MIN_CHECKED_BYTES
        || available_address_space().is_none_or(|available| {
            let required = add_headroom(bytes);
            // The free part of this thread's heap counts as used, so only the allocator knows it.
            required <= available as f64 || required < HEAP_BYTES && can_allocate(required)
        })
}

/// Allocates and frees `bytes`, and returns whether that succeeded.
pub(super) fn can_allocate(bytes: f64) -> bool {
    let mut block = Vec::<u8>::new();
    let result = block.try_reserve_exact(bytes as usize);
    std::hint::black_box(&mut block);
    result.is_ok()
}
