//! Infrastructure that knows nothing of tensors: errors, allocation, vector instructions and threads.

pub(crate) mod address_space;
#[cfg(feature = "cli")]
pub(crate) mod arguments;
pub(crate) mod buffer_pool;
#[cfg(target_os = "linux")]
mod cgroup;
pub(crate) mod error;
pub(crate) mod file_error;
pub(crate) mod fork_join;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod parallel;
pub(crate) mod simd;
