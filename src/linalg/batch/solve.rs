//! The solution `X` of `A X = B` for each pair of frontal slices, by LU or Cholesky factorization.

use num_traits::Float;

use super::hermitian::{NoiseFloor, ensure_hermitian};
use super::interleaved;
use super::packing::{MAX_LANES, SliceBatch, get_pack_width};
use crate::linalg::dense::{cholesky_solve, lu_solve};
use crate::linalg::operands::{
    Operands, SliceLocation, SliceLocator, ensure_no_overflow, ensure_rhs_shape, ensure_square,
};
use crate::tensor::{compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// faer's overhead for each call, in multiplications.
const CALL_OVERHEAD: usize = 2000;

/// The rounding error of LU is about one epsilon for each row, up to this many.
const MAX_NOISE_EPSILONS: usize = 8;

/// The factorization that solves a square system.
#[derive(Clone, Copy)]
pub(crate) enum LinearSolver {
    /// LU with partial pivoting. The pivot tolerance is relative to `magnitude`, or if that is
    /// `None`, to the largest value of each slice.
    Lu { magnitude: Option<f64> },
    /// Cholesky, after a check that the slices are Hermitian to within this noise floor.
    Cholesky(NoiseFloor),
}

impl LinearSolver {
    /// Returns an error for the first lane that is set in `failed`. Lane 0 holds `first_slice`.
    pub(super) fn ensure_none_failed(
        self,
        failed: &[bool],
        first_slice: usize,
        slice_locator: SliceLocator,
    ) -> Result<()> {
        let Some(lane) = failed.iter().position(|&failed| failed) else { return Ok(()) };
        let SliceLocation { what, shape, slice_index } = slice_locator(first_slice + lane);
        Err(match self {
            Self::Lu { .. } => {
                Error::singular(what, &shape, &slice_index, "a pivot is zero to working precision")
            }
            Self::Cholesky(_) => Error::not_positive_definite(what, &shape, &slice_index),
        })
    }
}

/// Validates `operands` (the matrices and the right-hand sides) and writes the solutions to `target`.
pub(crate) fn solve_slices<T: Scalar>(
    solver: LinearSolver,
    operands: Operands<T>,
    target: &mut [T],
    slice_locator: SliceLocator,
) -> Result<()> {
    let [(lhs_shape, matrices), (rhs_shape, rhs)] = operands;
    ensure_square("tensor", lhs_shape, "a solve")?;
    ensure_rhs_shape(lhs_shape, rhs_shape)?;
    ensure_finite("the matrix of a solve", lhs_shape, matrices)?;
    ensure_finite("the right side of a solve", rhs_shape, rhs)?;
    let shape @ [size, columns] = [rhs_shape[0], rhs_shape[1]];
    let slice_count = lhs_shape[2..].iter().product();
    if let LinearSolver::Cholesky(floor) = solver {
        let requirement = "a Cholesky solve requires Hermitian positive definite slices";
        ensure_hermitian(matrices, size, floor, requirement, slice_locator)?;
    }
    let cost = (size * size).saturating_mul(size + columns).saturating_add(CALL_OVERHEAD);
    let batch = SliceBatch { slice_count, inputs: &[matrices, rhs], outputs: vec![target], cost };
    let is_interleaved =
        interleaved::should_interleave::<T>([size, size.max(columns)], slice_count);
    let lane_count = if is_interleaved { get_pack_width::<T, true>() } else { 1 };
    let solve_pack = &|first_slice: usize, pack: &mut [T]| {
        let (matrix, rest) = pack.split_at_mut(size * size * lane_count);
        let (rhs, rest) = rest.split_at_mut(size * columns * lane_count);
        let solution = &mut rest[..rhs.len()];
        solution.copy_from_slice(rhs);
        let mut failed = match (solver, is_interleaved) {
            (LinearSolver::Lu { magnitude }, true) => {
                interleaved::lu_solve(matrix, solution, shape, magnitude)?
            }
            (LinearSolver::Cholesky(_), true) => {
                interleaved::cholesky_solve(matrix, solution, shape)?
            }
            (LinearSolver::Lu { magnitude }, false) => {
                let magnitude = magnitude.unwrap_or_else(|| compute_max_abs_part(matrix));
                [!lu_solve(matrix, solution, shape, magnitude); MAX_LANES]
            }
            (LinearSolver::Cholesky(_), false) => {
                [!cholesky_solve(matrix, solution, shape); MAX_LANES]
            }
        };
        let active_lane_count = lane_count.min(slice_count - first_slice);
        if let LinearSolver::Lu { magnitude: Some(magnitude) } = solver {
            // Rounding can leave a singular matrix with valid pivots, but then its solution is so
            // large that it proves a condition number of about 1 / ε.
            let [rhs_maxima, solution_maxima] =
                [&*rhs, &*solution].map(|values| match is_interleaved {
                    true => interleaved::compute_lane_maxima(values),
                    false => [compute_max_abs_part(values); MAX_LANES],
                });
            let noise =
                size.min(MAX_NOISE_EPSILONS) as f64 * T::Real::epsilon().to_double() * magnitude;
            for lane in 0..active_lane_count {
                failed[lane] |= solution_maxima[lane].is_finite()
                    && noise * solution_maxima[lane] > rhs_maxima[lane]
                    && !is_triangular(&matrices[first_slice + lane..], size, slice_count);
            }
        }
        solver.ensure_none_failed(&failed[..active_lane_count], first_slice, slice_locator)
    };
    if is_interleaved {
        batch.for_each_pack::<true>(solve_pack)?
    } else {
        batch.for_each_pack::<false>(solve_pack)?
    };
    ensure_no_overflow(target, rhs_shape, operands)
}

/// Returns true if the matrix whose entries are `stride` apart is triangular. Its pivots are then
/// exact.
fn is_triangular<T: Scalar>(entries: &[T], size: usize, stride: usize) -> bool {
    [[size, 1], [1, size]].into_iter().any(|[row_stride, column_stride]| {
        let is_zero = |row: usize, column: usize| {
            entries[(row * row_stride + column * column_stride) * stride].is_zero()
        };
        (0..size).all(|row| (0..row).all(|column| is_zero(row, column)))
    })
}
