//! The CLI, run as a process.

pub mod coding;
pub mod common;
pub mod complete;
pub mod compression;
pub mod fixture;
pub mod inputs;
#[cfg(target_os = "linux")]
pub mod limits;
pub mod low_rank;
pub mod metadata;
#[cfg(target_os = "linux")]
pub mod process;
pub mod tables;
