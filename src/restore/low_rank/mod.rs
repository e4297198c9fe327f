//! Recovery of tensors of low tubal rank by nuclear norm minimization, and the transform-domain
//! storage that completion and compression also use.

mod entries;
pub(super) mod samples;

pub(super) mod bit_set;
pub(super) mod domain;
pub(super) mod window;

pub(super) mod transformed;

mod shrink;

pub(super) mod connectivity;
pub(super) mod nuclear;

mod refine;

pub(super) mod conditioning;
pub(super) mod recover;

mod robust;

pub use robust::{RobustPca, RobustPcaOptions, Separated};
#[cfg(feature = "io")]
pub(crate) use {
    bit_set::AtomicBitSet,
    domain::TransformDomain,
    robust::run_robust_pca,
    samples::make_slice_reader,
    window::{OutputSink, Window},
};
