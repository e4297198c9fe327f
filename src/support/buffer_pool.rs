//! Reusable workspaces for threads, so that iterations do not allocate.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;

/// Buffers of one type, shared by any threads. A new one is created only when all are in use.
pub(crate) struct BufferPool<S>(Mutex<Vec<S>>);

impl<S> BufferPool<S> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Runs `operation` on an idle buffer, or on a new one from `create`.
    pub(crate) fn with_buffer<R>(
        &self,
        create: impl FnOnce() -> Result<S>,
        operation: impl FnOnce(&mut S) -> Result<R>,
    ) -> Result<R> {
        let idle = lock(&self.0).pop();
        let mut buffer = idle.map_or_else(create, Ok)?;
        let result = operation(&mut buffer);
        lock(&self.0).push(buffer);
        result
    }
}

/// One buffer for each thread of the current rayon pool, allocated in advance. It stays in that thread's
/// cache, and borrowing it cannot fail.
pub(crate) struct PerThread<S>(Vec<Mutex<S>>);

impl<S> PerThread<S> {
    pub(crate) fn new(create: impl Fn() -> Result<S>) -> Result<Self> {
        (0..rayon::current_num_threads())
            .map(|_| create().map(Mutex::new))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Runs `operation` on this thread's buffer. It must not wait for rayon: the thread would steal
    /// another job meanwhile, and deadlock on the same buffer.
    pub(crate) fn with<R>(&self, operation: impl FnOnce(&mut S) -> R) -> R {
        operation(&mut lock(&self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()]))
    }
}

/// Ignores poisoning, because a workspace has no invariant that a panic could break.
fn lock<S>(buffer: &Mutex<S>) -> MutexGuard<'_, S> {
    buffer.lock().unwrap_or_else(PoisonError::into_inner)
}
