//! The thread pools that run calls.
//!
//! rayon's global pool is never started, because its threads do not exist in a forked child. Each
//! call has a pool to itself, as each calling thread has its own team in OpenMP. In a shared pool,
//! calls with one thread would run in sequence, and a short call could wait for a long one that its
//! worker stole.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::runtime::lock;

/// The limit of the CLI's `--threads`.
const MAX_THREAD_COUNT: usize = 1024;

/// Beyond this many threads for each core in idle pools, the least recently used pool stops.
const MAX_IDLE_THREADS_PER_CORE: usize = 4;

/// The address space of a thread: its 2 MiB stack, and the 64 MiB that glibc reserves for its arena.
const THREAD_BYTES: u64 = 66 << 20;

/// The address space without which no thread is started: its stack, and space for small allocations.
const MIN_AVAILABLE_BYTES: u64 = 16 << 20;

thread_local!(static DEFAULT_THREAD_COUNT: Cell<Option<usize>> = const { Cell::new(None) });

/// Sets the thread count of the calling thread's calls without `n_jobs`, and returns the previous one.
#[pyfunction]
pub fn replace_default_thread_count(count: Option<usize>) -> Option<usize> {
    DEFAULT_THREAD_COUNT.replace(count)
}

pub struct Pool {
    pub workers: ThreadPool,
    /// Under `ulimit -v`, it can exceed the number of workers.
    requested_count: usize,
}

struct Pools {
    process_id: u32,
    core_count: usize,
    /// The pools that no call is using, the most recently used first.
    idle: Vec<Pool>,
}

/// Returns the pools of this process. They are locked only with the GIL held, so never during `fork`.
fn lock_pools(_py: Python<'_>) -> MutexGuard<'static, Pools> {
    static POOLS: Mutex<Pools> =
        Mutex::new(Pools { process_id: 0, core_count: 1, idle: Vec::new() });
    let mut pools = lock(&POOLS);
    if pools.process_id != std::process::id() {
        // Dropping a parent's pool would signal threads that do not exist here.
        std::mem::forget(std::mem::take(&mut pools.idle));
        pools.process_id = std::process::id();
        pools.core_count = std::thread::available_parallelism().map_or(1, usize::from);
    }
    pools
}

/// Returns an idle or new pool with the thread count that `n_jobs` selects.
pub fn acquire_pool(py: Python<'_>, n_jobs: Option<isize>) -> PyResult<Pool> {
    let mut pools = lock_pools(py);
    let requested_count = match n_jobs {
        None => {
            DEFAULT_THREAD_COUNT.get().or_else(read_omp_thread_count).unwrap_or(pools.core_count)
        }
        Some(0) => {
            return Err(PyValueError::new_err("`n_jobs` is 0, but must be positive or negative"));
        }
        Some(count @ 1..) => count.unsigned_abs(),
        Some(count) => (pools.core_count + 1).saturating_add_signed(count),
    }
    .clamp(1, MAX_THREAD_COUNT);
    if let Some(index) = pools.idle.iter().position(|pool| pool.requested_count == requested_count)
    {
        return Ok(pools.idle.remove(index));
    }
    Ok(Pool { workers: start_workers(requested_count)?, requested_count })
}

/// Starts `requested_count` threads, or as many as fit in half of what `ulimit -v` leaves.
fn start_workers(requested_count: usize) -> PyResult<ThreadPool> {
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("tubal-{index}"));
    let Some(available_bytes) = tubal::available_address_space() else {
        return builder.num_threads(requested_count).build().map_err(convert_pool_error);
    };
    if available_bytes < MIN_AVAILABLE_BYTES {
        let message = "starting a thread needs more memory than is available";
        return Err(PyMemoryError::new_err(message));
    }
    let thread_count = (available_bytes / 2 / THREAD_BYTES).clamp(1, requested_count as u64);
    let workers = builder.num_threads(thread_count as usize).build().map_err(convert_pool_error)?;
    // Each thread reserves its arena as it starts, which must precede the job's memory checks.
    workers.broadcast(|_| ());
    Ok(workers)
}

/// Keeps `pool` for later calls, and stops the least recently used pools beyond the limit.
pub fn release_pool(py: Python<'_>, pool: Pool) {
    let mut pools = lock_pools(py);
    let max_thread_count =
        (MAX_IDLE_THREADS_PER_CORE * pools.core_count).max(pool.workers.current_num_threads());
    pools.idle.insert(0, pool);
    let mut thread_count = 0;
    pools.idle.retain(|pool| {
        thread_count += pool.workers.current_num_threads();
        thread_count <= max_thread_count
    });
}

/// The variable is a list with one count for each level of nesting. joblib and Dask set it in workers.
fn read_omp_thread_count() -> Option<usize> {
    std::env::var("OMP_NUM_THREADS")
        .ok()?
        .split(',')
        .next()?
        .trim()
        .parse()
        .ok()
        .filter(|&count| count > 0)
}

pub fn convert_pool_error(error: ThreadPoolBuildError) -> PyErr {
    PyOSError::new_err(format!("cannot start threads: {error}"))
}
