//! Dictionary learning: filters from training signals.

#[cfg(feature = "io")]
mod distributed;
mod learner;
mod pipeline;
mod search;
mod setup;

#[cfg(feature = "io")]
pub(crate) use distributed::DistributedLearner;
pub use learner::Tcsc;
#[cfg(feature = "io")]
pub(crate) use setup::LearnInput;
