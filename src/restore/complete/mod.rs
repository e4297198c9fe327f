//! Completion of missing values.
//!
//! [`Completion`] solves the published nuclear norm problem. [`Imputation`] hides some known
//! values, lets each [`FillMethod`] that suits the axes predict them, and applies the best.

mod region;
mod standardization;

mod factors;
pub(crate) mod nuclear_norm;
mod windows;

pub(crate) mod structure;

mod autoregression;
mod bounds;
mod interpolation;
mod outliers;

mod method;

mod candidates;
mod selection;

pub(crate) mod imputation;

pub use imputation::{FillStep, Imputation, Imputed};
pub use method::FillMethod;
pub use nuclear_norm::{Completed, Completion, CompletionOptions};
