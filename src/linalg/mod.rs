//! Matrix algebra on each frontal slice of a tensor: `C[:, :, k] = f(A[:, :, k], B[:, :, k])` for
//! every tube index `k`.
//!
//! The `batched_` methods of [`Tensor`](crate::tensor::Tensor) treat `[rows, columns, tubes...]` as
//! one matrix for each tube index. At order 2 they are the plain matrix operations.
//!
//! ```
//! use tubal::prelude::*;
//!
//! let (a, x) = (Tensor::<f64, 3>::random([4, 4, 10], 0), Tensor::random([4, 2, 10], 1));
//! let solved = a.batched_solve(&a.batched_product(&x)?)?;
//! assert!((solved - x).norm() < 1e-10);
//! # Ok::<(), tubal::Error>(())
//! ```

// `operations` imports from `batch`, `batch` from `svd`, and `svd` from `dense`.
mod batch;
mod dense;
mod equilibration;
mod general;
mod mode_basis;
mod operands;
mod operations;
pub(crate) mod range;
mod svd;
#[cfg(test)]
pub(crate) mod test_support;

pub use batch::Sketch;
pub(crate) use batch::{
    Factorization, LinearSolver, NoiseFloor, ProductPipeline, TubeRequirements, TubeTransformFn,
    ensure_hermitian,
};
pub(crate) use batch::{SliceMap, map_slices};
pub(crate) use dense::{
    MULTIPLICATIONS_PER_TASK, Matrix, MatrixMut, cholesky_solve, multiply, multiply_in_parallel,
};
pub(crate) use equilibration::{Equilibration, compute_tube_magnitudes};
pub(crate) use general::{FunctionJob, SliceFunction};
pub(crate) use mode_basis::{compute_mode_basis, normalize_phase};
pub(crate) use operands::{
    Operands, SliceLocation, compute_product_shape, ensure_no_overflow, ensure_rhs_shape,
    ensure_same_tube_shape, ensure_square, with_matrix_shape,
};
pub use operations::Svd;
pub(crate) use operations::compute_batched_product;
pub(crate) use svd::{
    Shrinkage, Subspace, compute_leading_vectors, estimate_svd_bytes, threshold,
    uses_subspace_iteration,
};
