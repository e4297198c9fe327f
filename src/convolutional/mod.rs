//! Tensor convolutional sparse coding (TCSC; Bibi and Ghanem, ICCV 2017), for any order.
//!
//! Signals `[channels, signals, extent...]` are approximated by a few small filters
//! `[channels, filters, support...]`, convolved with sparse codes
//! `[filters, signals, extent...]`. With `*` the t-product, learning minimizes
//!
//! ```text
//! ½ ‖signals − filters * codes‖² + λ ‖codes‖₁,   each filter of norm at most 1,
//! ```
//!
//! and encoding does so for fixed filters. Order 3 holds recordings, order 4 images and order 5
//! video. Order 2 is ordinary dictionary learning. Values may be real or complex.
//!
//! ```
//! use tubal::prelude::*;
//!
//! let photos = Tensor::<f32, 4>::random([3, 4, 32, 32], 0);
//! let model = Tcsc::new([3, 16, 5, 5]).iterations(5).fit(&photos)?.model;
//!
//! let photo = Tensor::random([3, 1, 40, 24], 1);
//! let codes = model.encode(&photo)?.codes;
//! let again = model.decode(&codes)?;
//! assert!((again - &photo).norm() < 0.9 * photo.norm());
//! # Ok::<(), tubal::Error>(())
//! ```
#![doc = ""]
#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/convolutional.md")]

mod low_rank;

mod matching;
mod solvers;

mod array;
mod batch;
mod impulses;
mod lambda;
mod objective;
mod options;
mod validation;

mod model;

mod encode;
mod events;
mod learn;

pub use batch::Boundary;
pub use encode::{Coder, Encoded};
pub use events::Event;
pub use learn::Tcsc;
pub use model::{Calibration, Codes, ModelSettings, TcscModel};
pub use options::{EncodeOptions, LearnOptions, LossKind, Solver, SolverOptions};

/// The pipelines for run-time shapes, which the dynamic layer calls.
#[cfg(feature = "io")]
pub(crate) mod runtime {
    pub(crate) use super::array::CowArray;
    pub(crate) use super::batch::SignalBatch;
    pub(crate) use super::encode::{EncodeInput, EncodeOutput};
    pub(crate) use super::learn::{DistributedLearner, LearnInput};
    pub(crate) use super::model::{CodeParts, ModelParts};
    pub(crate) use super::objective::CustomTerms;
    pub(crate) use super::solvers::complex::has_nan_part;
    pub use super::solvers::descent::{FilterStatistics, LearningState, LocalCodes};
    pub(crate) use super::solvers::prior::GroupPenalty;
}
