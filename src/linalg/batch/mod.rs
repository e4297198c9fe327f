//! Operations on all frontal slices `A[:, :, k]` of a tensor: packing, dispatch and interleaved
//! kernels.
//!
//! The entries of one slice are a tube apart in memory, so slices are first copied into *packs*. A
//! pack holds either one slice, for the kernels of `dense` and `svd`, or several *interleaved*
//! slices: each matrix entry is then a cache line, with one slice in each SIMD lane.

mod factorize;
mod hermitian;
mod interleaved;
mod jacobi;
mod job;
mod kinds;
mod map;
mod packing;
mod pipeline;
mod product;
mod solve;
mod streamed;
mod weighted_sum;

pub(crate) use hermitian::{NoiseFloor, ensure_hermitian};
pub(crate) use kinds::Factorization;
pub use kinds::Sketch;
pub(crate) use map::{SliceMap, map_slices};
pub(crate) use pipeline::{ProductPipeline, TubeRequirements, TubeTransformFn};
pub(super) use product::multiply_slices;
pub(crate) use solve::LinearSolver;
pub(super) use solve::solve_slices;
