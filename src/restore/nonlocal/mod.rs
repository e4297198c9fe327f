//! Nonlocal filters on groups of similar patches, for planes `[channels, extent...]` of any order.
//!
//! A group is the patches nearest to a reference patch within a search window. Each round matches
//! the groups of a shifted grid of references, filters them, and averages the overlapping
//! *corrections*, so that a value keeps its precision and a group that overflows changes nothing.
//!
//! The work is divided three times. A block runs all rounds on its own, which bounds the memory. A
//! tile is one thread's job in one round. A batch has one group in each vector lane.

mod blocks;
mod completion;
mod correlated;
mod geometry;
mod kernels;
mod roughness;
mod smooth_fill;
#[cfg(test)]
mod tests;
mod tiles;
mod white;
mod white_kernel;

pub(crate) use completion::{FillControl, fill_missing, fill_missing_with};
pub(crate) use correlated::{Autocovariance, remove_correlated_noise};
pub(crate) use geometry::Layout;
pub(crate) use roughness::sample_offsets;
pub(crate) use smooth_fill::fill_smoothly;
pub(crate) use white::{FilterOptions, remove_white_noise};
