//! The covariance of stationary noise within a patch.

use crate::restore::nonlocal::kernels::matrices::LaneMatrix;
use crate::signal::make_cosine_basis;
use crate::support::simd::dot;
use crate::tensor::Tensor;
use crate::tensor::strided::{compute_row_major_strides, unravel_index};
use crate::{Real, Result};

/// The variance of white noise that is added to the model, relative to the total. It keeps the
/// covariance of a flat group invertible.
const MIN_RELATIVE_VARIANCE: f64 = 1e-4;

/// The autocovariance of stationary noise.
#[derive(Clone, Debug)]
pub(crate) struct Autocovariance {
    /// An odd length for each axis of the extent. The covariance is zero at larger lags.
    pub(crate) shape: Vec<usize>,
    /// The covariances in row-major order, with lag zero at the centre. They need not be exactly
    /// positive definite.
    pub(crate) values: Vec<f64>,
}

impl Autocovariance {
    pub(super) fn variance(&self) -> f64 {
        self.values[self.values.len() / 2].max(0.0)
    }

    /// Returns the correlation matrix of a patch of `size`, whose axes are `axis_indices`.
    fn make_correlation_matrix(&self, axis_indices: &[usize], size: &[usize]) -> Tensor<f64, 2> {
        let len = size.iter().product();
        let strides = compute_row_major_strides(&self.shape);
        let indices: Vec<Vec<usize>> = (0..len).map(|sample| unravel_index(sample, size)).collect();
        Tensor::from_fn([len; 2], |[row, column]| {
            let mut offset = self.values.len() / 2;
            for ((&axis, &first), &second) in
                axis_indices.iter().zip(&indices[row]).zip(&indices[column])
            {
                if first.abs_diff(second) > self.shape[axis] / 2 {
                    return 0.0;
                }
                offset = offset + first * strides[axis] - second * strides[axis];
            }
            let covariance =
                self.values[offset].midpoint(self.values[self.values.len() - 1 - offset]);
            if self.variance() > 0.0 { covariance / self.variance() } else { 0.0 }
        })
    }
}

/// One channel's noise in a patch, scaled to unit variance.
pub(super) struct PatchNoise<T> {
    pub(super) covariance: LaneMatrix<T>,
    /// The DCT of a patch, with one basis patch in each row.
    pub(super) basis: LaneMatrix<T>,
    pub(super) transposed_basis: LaneMatrix<T>,
    /// The variance of each DCT coefficient.
    pub(super) variances: Vec<T>,
}

impl<T: Real> PatchNoise<T> {
    pub(super) fn new(
        autocovariance: &Autocovariance,
        axis_indices: &[usize],
        size: &[usize],
    ) -> Result<Self> {
        let len = size.iter().product();
        let covariance =
            clip_eigenvalues(&autocovariance.make_correlation_matrix(axis_indices, size))?;
        let basis = make_cosine_basis::<f64>(size)?;
        let compute_variance = |atom: &[f64]| {
            let rows = covariance.as_slice().chunks(len).zip(atom);
            T::from_double(rows.map(|(row, weight)| weight * dot(row, atom)).sum())
        };
        Ok(Self {
            covariance: LaneMatrix::from_fn(len, |i, j| T::from_double(covariance[[i, j]]))?,
            basis: LaneMatrix::from_fn(len, |i, j| T::from_double(basis[[i, j]]))?,
            transposed_basis: LaneMatrix::from_fn(len, |i, j| T::from_double(basis[[j, i]]))?,
            variances: basis.as_slice().chunks(len).map(compute_variance).collect(),
        })
    }
}

/// Returns the positive part of the symmetric `matrix`, plus [`MIN_RELATIVE_VARIANCE`] on the
/// diagonal. That is the mean of the matrix and its absolute value `V S Vᵀ`.
fn clip_eigenvalues(matrix: &Tensor<f64, 2>) -> Result<Tensor<f64, 2>> {
    let svd = matrix.batched_svd()?;
    let scaled = Tensor::from_fn(matrix.shape(), |[i, j]| svd.v[[j, i]] * svd.values[[i, 0]]);
    let absolute = svd.v.batched_product(&scaled)?;
    Ok(Tensor::from_fn(matrix.shape(), |[i, j]| {
        matrix[[i, j]].midpoint(absolute[[i, j]]) + MIN_RELATIVE_VARIANCE * f64::from(i == j)
    }))
}
