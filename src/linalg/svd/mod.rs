//! The singular value decomposition `A = U diag(σ) Vᴴ` of one matrix, and the
//! operations built on it: Hermitian eigendecomposition and singular value thresholding.
//!
//! `decompose` combines three stages:
//!
//! 1. `bidiagonalization` reduces `A` to a bidiagonal matrix with Householder reflections.
//! 2. `bidiagonal_qr` diagonalizes that matrix in f64 and records its Givens rotations.
//! 3. `givens` and `householder` apply the rotations and reflections to form the singular vectors.
//!
//! `divide_and_conquer` replaces them for large real f64 matrices.

mod bidiagonal_qr;
mod bidiagonalization;
mod decompose;
mod divide_and_conquer;
mod eigen;
mod factors;
mod givens;
mod gram;
mod householder;
mod leading;
mod split_complex;
mod threshold;

pub(super) use decompose::{compute_randomized_svd, compute_singular_values, compute_svd};
pub(super) use eigen::{compute_row_ratios, decompose_hermitian, is_graded};
pub(super) use factors::SvdFactors;
pub(super) use householder::{Householder, make_householder};
pub(crate) use leading::{compute_leading_vectors, estimate_svd_bytes};
pub(crate) use threshold::{Shrinkage, Subspace, threshold, uses_subspace_iteration};
pub(super) use threshold::{shrink_singular_value, threshold_exactly};
