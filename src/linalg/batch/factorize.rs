//! The factorization of every frontal slice of a tensor: allocation of the factors, and dispatch to
//! the interleaved or per-slice kernels.

use super::hermitian::NoiseFloor;
use super::job::FactorizationJob;
use super::kinds::{Factorization, Sketch};
use super::packing::{MAX_LANES, SliceBatch, get_pack_width};
use super::solve::LinearSolver;
use super::{interleaved, jacobi};
use crate::linalg::dense::{Field, cholesky_solve};
use crate::linalg::operands::{SliceLocation, SliceLocator, with_matrix_shape};
use crate::scalar::precompiled;
use crate::support::memory;
use crate::tensor::{Storage, Tensor, compute_max_abs_part, ensure_finite, indices};
use crate::{Error, Result, Scalar};

/// A factorization takes about `COST_FACTOR * rows * columns * min(rows, columns)` multiplications.
const COST_FACTOR: usize = 20;

/// The estimated overhead for each slice, in multiplications.
const SLICE_OVERHEAD: usize = 20_000;

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Returns the factors of each slice. A real slice of a complex tensor gets real factors.
    /// `slice_locator` locates a slice for errors.
    pub(crate) fn factorize<const COUNT: usize>(
        &self,
        kind: Factorization,
        slice_locator: SliceLocator,
    ) -> Result<[Tensor<T, N>; COUNT]> {
        const { assert!(N >= 2, "a frontal slice needs rows and columns") };
        let tensor_shape = self.shape();
        let matrices = &*self.to_contiguous();
        // Count all factors, plus one pack (a slice and its factors) and one working copy of a
        // slice.
        let factor_shapes = kind.get_factor_shapes(tensor_shape[0], tensor_shape[1]);
        let output_len: f64 =
            factor_shapes.iter().map(|&[rows, columns]| rows as f64 * columns as f64).sum();
        let slice_count: f64 = tensor_shape[2..].iter().map(|&length| length as f64).product();
        let element_count = output_len * slice_count
            + (output_len + 2.0 * (tensor_shape[0] * tensor_shape[1]) as f64)
                * slice_count.min(1.0);
        memory::ensure_memory_available(&tensor_shape, element_count * size_of::<T>() as f64)?;
        let mut factors = std::array::from_fn(|_| Tensor::zeros([0; N]));
        for (factor, factor_shape) in factors.iter_mut().zip(factor_shapes) {
            *factor = Tensor::try_zeros(with_matrix_shape(tensor_shape, factor_shape))?;
        }
        let shape = &tensor_shape;
        let outputs = factors.iter_mut().map(Tensor::as_mut_slice).collect();
        precompiled!(T: Scalar, factorize_slices(
            kind: Factorization,
            shape: &[usize],
            matrices: &[T],
            outputs: Vec<&mut [T]>,
            slice_locator: SliceLocator,
        ) -> Result<()>)?;
        Ok(factors)
    }
}

fn factorize_slices<T: Field>(
    kind: Factorization,
    shape: &[usize],
    matrices: &[T],
    outputs: Vec<&mut [T]>,
    slice_locator: SliceLocator,
) -> Result<()> {
    ensure_finite("a tensor to factorize", shape, matrices)?;
    if outputs.iter().all(|output| output.is_empty()) {
        return Ok(());
    }
    let matrix_shape @ [rows, columns] = [shape[0], shape[1]];
    let slice_count = shape[2..].iter().product();
    let rank = kind.get_factor_shapes(rows, columns)[0][1];
    let output_len = outputs.iter().map(|output| output.len() / slice_count).sum::<usize>();
    // The test matrix is real and shared by all slices, so that real slices get real factors and
    // the result does not depend on the thread count.
    let test_matrix = &match kind {
        Factorization::Sketched(Sketch { oversampling, seed, .. }) => {
            let sketch_width = rank.saturating_add(oversampling).min(rows).min(columns);
            Tensor::random([columns, sketch_width], seed)
        }
        _ => Tensor::zeros([0, 0]),
    };
    let job = &FactorizationJob { kind, matrix_shape, rank, test_matrix };
    let cost = (rows * columns)
        .saturating_mul(COST_FACTOR * rows.min(columns))
        .saturating_add(SLICE_OVERHEAD);
    let outputs = outputs.into_iter().map(|output| &mut *output).collect();
    let is_interleaved = match kind {
        Factorization::Qr | Factorization::Cholesky => {
            interleaved::should_interleave::<T>(matrix_shape, slice_count)
        }
        Factorization::Sketched(_) => false,
        _ => jacobi::should_interleave_svd::<T>(matrix_shape, slice_count),
    };
    let lane_count = if is_interleaved { get_pack_width::<T, true>() } else { 1 };
    let factorize_pack = &|first_slice: usize, pack: &mut [T]| {
        let (matrix, target) = pack.split_at_mut(rows * columns * lane_count);
        let active_lane_count = lane_count.min(slice_count - first_slice);
        let make_convergence_error = |lane: usize| {
            let method =
                if matches!(kind, Factorization::Eigen) { "eigendecomposition" } else { "SVD" };
            let SliceLocation { what, shape, slice_index } = slice_locator(first_slice + lane);
            Error::no_convergence(method, what, &shape, &slice_index)
        };
        let target = &mut target[..output_len * lane_count];
        match kind {
            Factorization::Qr if is_interleaved => {
                interleaved::factorize_qr(matrix, matrix_shape, target)?
            }
            Factorization::Cholesky => {
                let failed = match is_interleaved {
                    true => interleaved::cholesky_solve(matrix, &mut [], [rows, 0])?,
                    false => [!cholesky_solve(matrix, &mut [], [rows, 0]); MAX_LANES],
                };
                LinearSolver::Cholesky(NoiseFloor::Diagonal).ensure_none_failed(
                    &failed[..active_lane_count],
                    first_slice,
                    slice_locator,
                )?;
                for ([row, column], entry) in
                    indices(matrix_shape).zip(target.chunks_exact_mut(lane_count))
                {
                    let upper = &matrix[(column * rows + row) * lane_count..];
                    for (value, upper) in entry.iter_mut().zip(upper) {
                        *value = if column <= row { upper.conjugate() } else { T::zero() };
                    }
                }
            }
            _ if is_interleaved => job
                .factorize_interleaved(matrix, active_lane_count, target)?
                .map(make_convergence_error)
                .map_or(Ok(()), Err)?,
            _ => job.factorize_slice(matrix, target).ok_or_else(|| make_convergence_error(0))?,
        }
        // Inactive lanes hold arbitrary values, so check each lane only if the pack is not finite.
        let has_overflowed = |&lane: &usize| {
            target[lane..]
                .iter()
                .step_by(lane_count)
                .any(|value| !compute_max_abs_part(&[*value]).is_finite())
        };
        let checked_lane_count =
            if compute_max_abs_part(target).is_finite() { 0 } else { active_lane_count };
        let Some(lane) = (0..checked_lane_count).find(has_overflowed) else { return Ok(()) };
        Err(Error::overflow::<<T as Scalar>::Real>(
            "the factorization",
            &slice_locator(first_slice + lane).shape,
        ))
    };
    let batch = SliceBatch { slice_count, inputs: &[matrices], outputs, cost };
    if is_interleaved {
        batch.for_each_pack::<true>(factorize_pack)
    } else {
        batch.for_each_pack::<false>(factorize_pack)
    }
}
