//! Allocation that returns an error instead of exhausting memory, and avoids small-page faults.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use super::address_space;
use super::error::ensure;
use crate::{Error, Result};

/// The number of elements in `shape`, unless that many `T` overflow the address space.
pub(crate) fn count_elements<T>(shape: &[usize]) -> Result<usize> {
    // Empty axes count as 1, so that strides and partial products cannot overflow either.
    shape
        .iter()
        .try_fold(size_of::<T>().max(1), |bytes, &length| bytes.checked_mul(length.max(1)))
        .filter(|&bytes| bytes <= isize::MAX as usize)
        .map(|_| shape.iter().product())
        .ok_or_else(|| make_too_large_error::<T>(shape))
}

/// The bytes that this process can still fill: what the machine has available, swap included, or
/// what its container, its job or `ulimit -v` leaves, if that is less. Sibling cgroups and files
/// on tmpfs count against a cgroup's limit, and the page cache does not.
///
/// It is known only on Linux, which overcommits memory and then kills the process.
///
/// ```
/// assert_eq!(tubal::available_memory().is_some(), cfg!(target_os = "linux"));
/// ```
pub fn available_memory() -> Option<u64> {
    #[cfg(target_os = "linux")]
    {
        let mut system = sysinfo::System::new().ok()?;
        system.refresh_memory();
        let cgroup_bytes =
            crate::support::cgroup::read_available_bytes("/proc/self".as_ref()).unwrap_or(u64::MAX);
        let address_space_bytes = address_space::available_address_space().unwrap_or(u64::MAX);
        Some(
            cgroup_bytes
                .min(address_space_bytes)
                .min(system.available_memory() + system.free_swap()),
        )
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// The number of elements in `shape`, unless that many `T` are more than is available.
pub(crate) fn ensure_array_fits<T>(shape: &[usize]) -> Result<usize> {
    let count = count_elements::<T>(shape)?;
    ensure_memory_available(shape, (count * size_of::<T>()) as f64).map(|()| count)
}

/// Returns an error unless `copies` arrays of `shape` fit in the available memory.
pub(crate) fn ensure_copies_fit<T>(shape: &[usize], copies: f64) -> Result<()> {
    ensure_memory_available(shape, copies * (count_elements::<T>(shape)? * size_of::<T>()) as f64)
}

/// Returns an error that names `shape` unless `bytes` are available.
pub(crate) fn ensure_memory_available(shape: &[usize], bytes: f64) -> Result<()> {
    /// Filling this many bytes takes far longer than querying the available memory.
    const MIN_CHECKED_BYTES: f64 = 64e6;
    let fits = bytes < MIN_CHECKED_BYTES
        || available_memory().is_none_or(|available| bytes <= available as f64);
    ensure!(fits, Error::TooLarge { shape: shape.to_vec(), bytes });
    ensure_address_space(shape, bytes)
}

/// Returns an error that names `shape` unless `ulimit -v` leaves `bytes` and their headroom. Unlike
/// [`ensure_memory_available`], it is suitable for an estimate that includes unwritten pages.
pub(crate) fn ensure_address_space(shape: &[usize], bytes: f64) -> Result<()> {
    ensure!(address_space::has_capacity(bytes), Error::TooLarge { shape: shape.to_vec(), bytes });
    Ok(())
}

/// Precedes an infallible allocation of `count` values. Panics unless they fit in the address
/// space, because a front end can recover from a panic, but not from the allocator's abort.
#[inline]
pub(crate) fn assert_address_space<T>(count: usize) {
    let bytes = count as f64 * size_of::<T>() as f64;
    // The failing allocation lets a global allocator that handles exhaustion do so.
    let fits = address_space::has_capacity(bytes)
        || address_space::can_allocate(address_space::add_headroom(bytes));
    assert!(fits, "{}", make_too_large_error::<T>(&[count]));
}

/// Zeros for an array of `shape`. Use it wherever the caller's request decides the size.
pub(crate) fn zeroed<T: Zeroable>(shape: &[usize]) -> Result<Vec<T>> {
    let mut values = bytemuck::allocation::try_zeroed_vec(ensure_array_fits::<T>(shape)?)
        .map_err(|()| make_too_large_error::<T>(shape))?;
    request_huge_pages(&mut values);
    Ok(values)
}

/// An empty vector with capacity for an array of `shape`, where [`zeroed`] would be overwritten.
pub(crate) fn try_with_capacity<T>(shape: &[usize]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(ensure_array_fits::<T>(shape)?)
        .map_err(|_| make_too_large_error::<T>(shape))?;
    request_huge_pages(values.spare_capacity_mut());
    Ok(values)
}

/// An empty vector with capacity for `count` values, for results no larger than their input.
pub(crate) fn with_capacity<T>(count: usize) -> Vec<T> {
    assert_address_space::<T>(count);
    let mut values = Vec::with_capacity(count);
    request_huge_pages(values.spare_capacity_mut());
    values
}

/// `vec![value; count]`, for large buffers of functions that return no `Result`.
pub(crate) fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    assert_address_space::<T>(count);
    vec![value; count]
}

/// `values.to_vec()`, for large buffers of functions that return no `Result`.
pub(crate) fn copy_to_vec<T: Clone>(values: &[T]) -> Vec<T> {
    assert_address_space::<T>(values.len());
    values.to_vec()
}

/// Records that small allocations of this thread grew by `bytes`, and panics as
/// [`assert_address_space`] does before they exhaust its headroom.
pub(crate) fn record_growth(bytes: usize) {
    const CHECK_INTERVAL_BYTES: usize = 256 << 10;
    thread_local!(static UNCHECKED_BYTES: Cell<usize> = const { Cell::new(0) });
    let unchecked_bytes = UNCHECKED_BYTES.get() + bytes;
    UNCHECKED_BYTES.set(unchecked_bytes % CHECK_INTERVAL_BYTES);
    if unchecked_bytes >= CHECK_INTERVAL_BYTES {
        assert_address_space::<u8>(unchecked_bytes);
    }
}

fn make_too_large_error<T>(shape: &[usize]) -> Error {
    let count: f64 = shape.iter().map(|&length| length.max(1) as f64).product();
    Error::TooLarge { shape: shape.to_vec(), bytes: count * size_of::<T>() as f64 }
}

/// Faulting in small pages costs several times as much as filling them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn request_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let alignment_offset = start.align_offset(HUGE_PAGE);
    let length = size_of_val(values).saturating_sub(alignment_offset) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies inside `values`, and this advice never changes their contents.
        unsafe { libc::madvise(start.add(alignment_offset).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn request_huge_pages<T>(_: &mut [T]) {}

/// Bytes in a cache line, which is also the widest vector.
pub(crate) const CACHE_LINE: usize = 64;

/// A buffer that starts on a cache line, so that no whole vector in it straddles two.
pub(crate) struct Aligned<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Pod> Aligned<T> {
    /// Zeros for an array of `shape`.
    pub(crate) fn zeroed(shape: &[usize]) -> Result<Self> {
        let count = count_elements::<T>(shape)?;
        let padding = CACHE_LINE / size_of::<T>();
        let mut values: Vec<T> =
            zeroed(&[count + padding]).map_err(|_| make_too_large_error::<T>(shape))?;
        let start = values.as_ptr().align_offset(CACHE_LINE).min(padding);
        values.truncate(start + count);
        Ok(Self { values, start })
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }
}
