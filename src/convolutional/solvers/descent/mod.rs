//! The default solver: coordinate descent on a working set of codes.
//!
//! Typical codes are nearly all zero, so only those that may be non-zero are stored and updated,
//! each against the residual in the signal domain. The FFT is used only to search for new
//! candidates. The signal is partitioned into cache-sized blocks, which are also the unit of
//! parallelism. `docs/architecture.md` gives the rationale. All shapes are run-time values.

mod layout;
mod partition;

mod indexing;
mod kernel;

mod block;
mod search;
mod signal_state;

mod filters;
mod geometry;
mod groups;

mod encode;
mod filter_update;
mod promotion;
mod reseed;

mod learn;

pub(in crate::convolutional) use encode::{decode, encode, refit};
#[cfg(feature = "io")]
pub use filter_update::distributed::{FilterStatistics, LearningState, LocalCodes};
pub(in crate::convolutional) use learn::{ensure_filters_fit, learn};
pub(super) use reseed::reseed_filters;
