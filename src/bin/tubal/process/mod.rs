//! Process-wide state: the global allocator and the signal handlers.

pub mod memory_limit;
pub mod signals;
