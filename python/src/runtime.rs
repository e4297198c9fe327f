//! Running library calls inside a Python process: without the GIL, interruptibly, and after `fork`.

use std::any::Any;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use tubal::io::Array;
use tubal::solver::{Observer, Step};

use crate::errors::{ParameterNames, convert_error};
use crate::pools::{acquire_pool, convert_pool_error, release_pool};

/// How often the calling thread checks for signals and reports progress.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Up to this many input elements, a direct operation is faster on the calling thread than the tens
/// of microseconds that it takes to wake a pool.
const MAX_INLINE_ELEMENTS: usize = 8192;

/// How to run a call.
#[derive(Default)]
pub struct Call<'py> {
    /// The thread count, as in joblib: -1 is all cores. The default is `OMP_NUM_THREADS`, or all.
    pub n_jobs: Option<isize>,
    /// Called on the calling thread with the iteration, the iteration limit and the objective.
    pub progress: Option<Bound<'py, PyAny>>,
    pub names: ParameterNames,
}

impl Call<'_> {
    /// Runs `job` on a thread pool, and waits without the GIL.
    ///
    /// A signal's exception is raised at once. The job is then cancelled at its next iteration, or
    /// finishes in the background if it has none, which is why it owns its inputs.
    pub fn run<R: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&dyn Observer) -> tubal::Result<R> + Send + 'static,
    ) -> PyResult<R> {
        let monitor = Arc::new(Monitor::default());
        let (sender, mut receiver) = mpsc::sync_channel(1);
        let job_monitor = Arc::clone(&monitor);
        let pool = acquire_pool(py, self.n_jobs)?;
        pool.workers.spawn(move || {
            // The receiver is gone after an interrupt.
            _ = sender.send(catch_unwind(AssertUnwindSafe(|| job(&*job_monitor))));
        });
        loop {
            let receiver = &mut receiver;
            let outcome = py.detach(move || receiver.recv_timeout(POLL_INTERVAL).ok());
            if let Err(error) = py.check_signals().and_then(|()| self.report_progress(&monitor)) {
                monitor.is_cancelled.store(true, Relaxed);
                // The pool is dropped, and its threads exit after the abandoned job.
                return Err(error);
            }
            if let Some(outcome) = outcome {
                release_pool(py, pool);
                return convert_outcome(py, outcome, self.names);
            }
        }
    }

    fn report_progress(&self, monitor: &Monitor) -> PyResult<()> {
        let step = lock(&monitor.latest_step).take();
        if let (Some(progress), Some(step)) = (&self.progress, step) {
            progress.call1((step.iteration, step.limit, step.objective))?;
        }
        Ok(())
    }
}

/// Runs a `job` without iterations on inputs of `element_count` elements in all.
pub fn run_direct<R: Send + 'static>(
    py: Python<'_>,
    element_count: usize,
    names: ParameterNames,
    job: impl FnOnce() -> tubal::Result<R> + Send + 'static,
) -> PyResult<R> {
    if element_count > MAX_INLINE_ELEMENTS {
        return Call { names, ..Call::default() }.run(py, |_| job());
    }
    convert_outcome(py, py.detach(|| run_on_calling_thread(job))?, names)
}

/// Runs `job` with the caller as the only worker of a temporary pool, which then runs its parallel
/// loops. rayon's `use_current_thread` would leak 7 KB for each thread that ever made a call.
fn run_on_calling_thread<R: Send + 'static>(
    job: impl FnOnce() -> R + Send + 'static,
) -> PyResult<std::thread::Result<R>> {
    let mut worker = None;
    let builder = ThreadPoolBuilder::new().num_threads(1).spawn_handler(|thread| {
        worker = Some(thread);
        Ok(())
    });
    let outcome = Arc::new(Mutex::new(None));
    let job_outcome = Arc::clone(&outcome);
    // The pool is dropped at once, so its worker returns after this job.
    builder.build().map_err(convert_pool_error)?.spawn(move || {
        *lock(&job_outcome) = Some(catch_unwind(AssertUnwindSafe(job)));
    });
    worker.expect("the pool has one worker").run();
    Ok(lock(&outcome).take().expect("the worker has run the job"))
}

/// Returns a clone of `array`, or a `MemoryError`.
pub fn try_clone(py: Python<'_>, array: &Array) -> PyResult<Array> {
    convert_outcome(py, catch_unwind(AssertUnwindSafe(|| Ok(array.clone()))), &[])
}

/// A panic becomes a `MemoryError` or a `RuntimeError`: PyO3's own exception is not an `Exception`,
/// and so would end most programs.
fn convert_outcome<R>(
    py: Python<'_>,
    outcome: std::thread::Result<tubal::Result<R>>,
    names: ParameterNames,
) -> PyResult<R> {
    let result = outcome.map_err(|payload| match get_panic_message(&*payload) {
        message if is_allocation_failure(message) => {
            PyMemoryError::new_err("the operation needs more memory than is available")
        }
        message => PyRuntimeError::new_err(format!("internal error in tubal: {message}")),
    })?;
    result.map_err(|error| convert_error(py, error, names))
}

fn get_panic_message(payload: &dyn Any) -> &str {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    message.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// Returns whether `message` is that of a panic in which the library or faer reports that a buffer
/// does not fit in memory.
fn is_allocation_failure(message: &str) -> bool {
    message.ends_with("more memory than is available") || message.contains("AllocError")
}

/// Prints nothing for the panics that become a `MemoryError`: capturing a backtrace without memory
/// can deadlock. The hook belongs to this extension module's copy of the standard library.
pub fn install_panic_hook() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if !is_allocation_failure(get_panic_message(info.payload())) {
            default_hook(info);
        }
    }));
}

/// The state that a job shares with the calling thread.
#[derive(Default)]
struct Monitor {
    is_cancelled: AtomicBool,
    latest_step: Mutex<Option<Step>>,
}

impl Observer for Monitor {
    fn observe(&self, step: Step) -> ControlFlow<()> {
        *lock(&self.latest_step) = Some(step);
        if self.is_cancelled.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
