//! A parallel loop for jobs so short that the latency of rayon's pool would dominate them.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// About twice what it takes to wake a thread.
const SPIN_TIMEOUT: Duration = Duration::from_micros(100);

/// Runs `operation` on each job. A parallel iterator would block a caller from outside the pool. Here
/// the caller takes jobs from the front while workers take them from the back, so a repeated call
/// also finds each core's data in that core's cache.
pub(crate) fn for_each_parallel<Jobs>(jobs: Jobs, operation: impl Fn(Jobs::Item) + Sync)
where
    Jobs: DoubleEndedIterator + ExactSizeIterator + Send,
{
    if jobs.len() < 2 {
        return jobs.for_each(operation);
    }
    let worker_count = jobs.len().min(rayon::current_num_threads()) - 1;
    let jobs = Mutex::new(jobs);
    let active_count = AtomicUsize::new(worker_count);
    let run_jobs = |next: fn(&mut Jobs) -> Option<Jobs::Item>| {
        std::iter::from_fn(|| next(&mut *jobs.lock().ok()?)).for_each(&operation);
    };
    rayon::in_place_scope(|scope| {
        for _ in 0..worker_count {
            scope.spawn(|_| {
                run_jobs(Jobs::next_back);
                active_count.fetch_sub(1, Relaxed);
            });
        }
        run_jobs(Jobs::next);
        let start = Instant::now();
        let is_outside_pool = rayon::current_thread_index().is_none();
        while is_outside_pool && active_count.load(Relaxed) > 0 && start.elapsed() < SPIN_TIMEOUT {
            std::thread::yield_now();
        }
    });
}
