//! The factorization of one pack: the SVD, eigendecomposition or QR of one slice, or the SVD or
//! eigendecomposition of interleaved slices. Singular value thresholding is built on the SVD.

use faer::Mat;
use num_traits::Zero;

use super::interleaved::{compute_lane_maxima, transpose_mapped};
use super::jacobi::{OneSidedJacobi, WORKING_MAGNITUDE};
use super::kinds::{Factorization, Sketch};
use super::packing::{MAX_LANES, PerLane, get_pack_width};
use super::product::multiply_interleaved;
use crate::linalg::dense::{
    Field, Qr, copy_from_real, load_scaled, store_scaled, store_scaled_values, try_to_real,
};
use crate::linalg::svd::{
    SvdFactors, compute_randomized_svd, compute_row_ratios, compute_singular_values, compute_svd,
    decompose_hermitian, is_graded, shrink_singular_value, threshold_exactly,
};
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::support::memory::Aligned;
use crate::tensor::{Tensor, indices};
use crate::{Real, Result, Scalar};

/// The parameters that all slices of one factorization share.
pub(super) struct FactorizationJob<'a> {
    pub(super) kind: Factorization,
    pub(super) matrix_shape: [usize; 2],
    pub(super) rank: usize,
    /// The random test matrix of a randomized SVD. It is empty for other kinds.
    pub(super) test_matrix: &'a Tensor<f64, 2>,
}

impl FactorizationJob<'_> {
    /// Writes the factors of `matrix` consecutively to `target`. Returns `None` if the iteration
    /// does not converge.
    pub(super) fn factorize_slice<T: Field>(&self, matrix: &[T], target: &mut [T]) -> Option<()> {
        fn factorize_real<R: Real>(
            job: &FactorizationJob<'_>,
            matrix: &[R],
            target: &mut [R],
        ) -> Option<()> {
            precompiled!(R: Real, dispatch_factorization(job: &FactorizationJob<'_>, matrix: &[R], target: &mut [R]) -> Option<()>)
        }
        let Some(real_matrix) = try_to_real(matrix) else {
            return dispatch_factorization(self, matrix, target);
        };
        let mut factors = vec![Zero::zero(); target.len()];
        factorize_real(self, &real_matrix, &mut factors)?;
        copy_from_real(&factors, target);
        Some(())
    }

    /// [`factorize_slice`](Self::factorize_slice) on the first `active_lane_count` lanes of an
    /// interleaved pack, by one-sided Jacobi. Returns the first lane that did not converge, if any.
    pub(super) fn factorize_interleaved<T: Field>(
        &self,
        matrix: &[T],
        active_lane_count: usize,
        target: &mut [T],
    ) -> Result<Option<usize>> {
        if let Factorization::Thresholded(threshold) = self.kind {
            return self.threshold_interleaved(matrix, active_lane_count, threshold, target);
        }
        let [rows, columns] = self.matrix_shape;
        let rank = self.rank;
        let lane_count = get_pack_width::<T, true>();
        let scales =
            compute_lane_maxima(matrix).map(compute_power_of_two_scale::<<T as Scalar>::Real>);
        let (jacobi, shifts) =
            self.run_jacobi(matrix, active_lane_count, scales.map(Scalar::from_double))?;
        // The offset of the values in `target`, and `(offset, is_left)` for each matrix of vectors.
        // A wide matrix was transposed, which swaps its left and right vectors.
        let is_wide = rows < columns;
        let (values_offset, vector_outputs): (usize, &[_]) = match self.kind {
            Factorization::Svd => (rows * rank, &[(0, !is_wide), ((rows + 1) * rank, is_wide)]),
            Factorization::Eigen => (rows * rank, &[(0, true)]),
            _ => (0, &[]),
        };
        // The shift would destroy the small eigenvalues of a graded matrix.
        let needs_per_slice_method = match self.kind {
            Factorization::Eigen => compute_row_ratios::<T, MAX_LANES>(matrix, rows).map(is_graded),
            _ => [false; MAX_LANES],
        };
        let mut sorted_values = Vec::with_capacity(rank);
        for lane in 0..active_lane_count {
            if needs_per_slice_method[lane]
                || !jacobi.sort_singular_values(lane, &mut sorted_values)
            {
                let lane_matrix =
                    Vec::from_iter(matrix[lane..].iter().step_by(lane_count).copied());
                let mut factors = vec![T::zero(); target.len() / lane_count];
                let Some(()) = self.factorize_slice(&lane_matrix, &mut factors) else {
                    return Ok(Some(lane));
                };
                let lane_targets = target[lane..].iter_mut().step_by(lane_count);
                lane_targets.zip(factors).for_each(|(target, value)| *target = value);
                continue;
            }
            for (column, &singular_value) in sorted_values.iter().enumerate() {
                let value = (singular_value.value - shifts[lane].to_double())
                    / WORKING_MAGNITUDE
                    / scales[lane];
                target[(values_offset + column) * lane_count + lane] = T::from_double(value);
                for &(vectors_offset, is_left) in vector_outputs {
                    for (row, entry) in
                        jacobi.get_singular_vector(is_left, lane, singular_value).enumerate()
                    {
                        target[(vectors_offset + row * rank + column) * lane_count + lane] = entry;
                    }
                }
            }
        }
        Ok(None)
    }

    /// Writes `u * diag(max(values − threshold, 0)) * vᴴ` for each lane of `matrix` to `target`.
    /// Returns the first lane whose SVD did not converge, if any.
    fn threshold_interleaved<T: Field>(
        &self,
        matrix: &[T],
        active_lane_count: usize,
        threshold: f64,
        target: &mut [T],
    ) -> Result<Option<usize>> {
        let [rows, columns] = self.matrix_shape;
        let rank = rows.min(columns);
        let lane_count = get_pack_width::<T, true>();
        let mut factors = vec![T::zero(); (rows + 1 + columns) * rank * lane_count];
        let svd_job = Self { kind: Factorization::Svd, rank, ..*self };
        if let Some(lane) =
            svd_job.factorize_interleaved(matrix, active_lane_count, &mut factors)?
        {
            return Ok(Some(lane));
        }
        let (u, rest) = factors.split_at_mut(rows * rank * lane_count);
        let (values, v) = rest.split_at_mut(rank * lane_count);
        for value in values.iter_mut() {
            *value =
                T::from_double(shrink_singular_value(value.to_complex().re.to_double(), threshold));
        }
        let mut pack = Aligned::<T>::zeroed(&[(rows + columns) * rank, lane_count])?;
        let (left, right) = pack.split_at_mut(u.len());
        for (scaled_row, row) in
            left.chunks_exact_mut(values.len()).zip(u.chunks_exact(values.len()))
        {
            for (scaled, (entry, value)) in scaled_row.iter_mut().zip(row.iter().zip(&*values)) {
                *scaled = entry.scaled(value.to_complex().re);
            }
        }
        transpose_mapped(v, right, [columns, rank], |value, _| value.conjugate());
        multiply_interleaved(target, [left, right], [rows, rank, columns], false);
        Ok(None)
    }

    /// Runs one-sided Jacobi on `matrix * scales`. Also returns the shift that was added to the
    /// eigenvalues in each lane, which is zero for an SVD.
    fn run_jacobi<R: Real, T: Scalar<Real = R>>(
        &self,
        matrix: &[T],
        active_lane_count: usize,
        scales: PerLane<R>,
    ) -> Result<(OneSidedJacobi<T>, PerLane<R>)> {
        let [rows, columns] = self.matrix_shape;
        let lane_count = get_pack_width::<T, true>();
        let get_entry = |[row, column]: [usize; 2], lane: usize| {
            let value = matrix[(row * columns + column) * lane_count + lane].scaled(scales[lane]);
            if lane < active_lane_count {
                value.scaled(R::from_double(WORKING_MAGNITUDE))
            } else {
                T::zero()
            }
        };
        let get_adjoint_entry =
            |[row, column]: [usize; 2], lane| get_entry([column, row], lane).conjugate();
        let needs_right_vectors = matches!(self.kind, Factorization::Svd);
        let mut shifts = [R::zero(); MAX_LANES];
        let jacobi = match self.kind {
            // As in `decompose_by_shifted_svd`, a shift by the norm makes the eigenvalues equal to
            // the singular values.
            Factorization::Eigen => {
                for (lane, shift) in shifts.iter_mut().enumerate().take(active_lane_count) {
                    let squares = indices(self.matrix_shape)
                        .map(|index| get_entry(index, lane).modulus_squared());
                    *shift = squares.sum::<R>().sqrt();
                }
                OneSidedJacobi::new(self.matrix_shape, false, |index, lane| {
                    let mean = (get_entry(index, lane) + get_adjoint_entry(index, lane))
                        .scaled(R::from_double(0.5));
                    if index[0] == index[1] {
                        mean + T::from_complex(shifts[lane].into())
                    } else {
                        mean
                    }
                })
            }
            _ if rows < columns => {
                OneSidedJacobi::new([columns, rows], needs_right_vectors, get_adjoint_entry)
            }
            _ => OneSidedJacobi::new(self.matrix_shape, needs_right_vectors, get_entry),
        };
        Ok((jacobi?, shifts))
    }
}

fn dispatch_factorization<T: Field>(
    job: &FactorizationJob<'_>,
    matrix: &[T],
    target: &mut [T],
) -> Option<()> {
    if let Factorization::Thresholded(threshold) = job.kind {
        target.copy_from_slice(matrix);
        return threshold_exactly(target, job.matrix_shape, threshold);
    }
    if let Factorization::Eigen = job.kind {
        return decompose_hermitian(matrix, job.matrix_shape[0], target);
    }
    let &FactorizationJob { rank, test_matrix, .. } = job;
    let (matrix, scale_factor) = load_scaled(matrix, job.matrix_shape);
    match job.kind {
        Factorization::Svd => store_svd(&compute_svd(matrix)?, rank, scale_factor, target),
        Factorization::Sketched(Sketch { power_steps, .. }) => {
            let [rows, columns] = test_matrix.shape();
            let test_matrix =
                Mat::from_fn(rows, columns, |i, j| T::from_double(test_matrix[[i, j]]));
            store_svd(
                &compute_randomized_svd(&matrix, &test_matrix, power_steps)?,
                rank,
                scale_factor,
                target,
            );
        }
        Factorization::SingularValues => {
            _ = store_scaled_values(&compute_singular_values(matrix)?, scale_factor, target)
        }
        Factorization::Qr => {
            let [q, r] = Qr::new(matrix).to_factors();
            store_scaled(r.as_ref(), scale_factor, store_scaled(q.as_ref(), 1.0, target));
        }
        Factorization::Cholesky | Factorization::Eigen | Factorization::Thresholded(_) => {
            unreachable!("these are dispatched before the matrix is loaded")
        }
    }
    Some(())
}

/// Writes the first `rank` singular triplets of `svd` to `target`, as `[u, values, v]`.
fn store_svd<T: Field>(svd: &SvdFactors<T>, rank: usize, scale_factor: f64, target: &mut [T]) {
    let target = store_scaled(svd.u.subcols(0, rank), 1.0, target);
    let target = store_scaled_values(&svd.values[..rank], scale_factor, target);
    store_scaled(svd.v.subcols(0, rank), 1.0, target);
}

#[cfg(test)]
mod tests;
