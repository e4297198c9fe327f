//! The singular triplets of each slice of a spectrum, and the operations that modify the singular
//! values: truncation and pseudo-inversion.

use super::TSvd;
use super::deferred::DeferredResult;
use crate::linalg::{Factorization, with_matrix_shape};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{DynTensor, Storage, Tensor, compute_max_abs_part};
use crate::transform::DynSpectrum;
use crate::{Error, Real, Result, Scalar};

/// The thin SVD `u * diag(values) * adjoint(v)` of each slice of a spectrum.
pub(super) struct SpectrumSvd<T: Scalar, V: Scalar<Real = T::Real>> {
    u: DynSpectrum<T, V>,
    /// The singular values, as one column.
    values: DynSpectrum<T, V>,
    v: DynSpectrum<T, V>,
}

impl<T: Scalar, V: Scalar<Real = T::Real>> SpectrumSvd<T, V> {
    pub(super) fn new(spectrum: &DynSpectrum<T, V>, kind: Factorization) -> Result<Self> {
        let [u, values, v] = spectrum.factorize(kind)?;
        Ok(Self { u, values, v })
    }

    /// Returns the factors, with the singular values multiplied by `2^shift`.
    pub(super) fn into_t_svd(self, shift: i32) -> TSvd<DeferredResult<T, V>> {
        TSvd {
            u: DeferredResult::new(self.u, 0),
            s: DeferredResult::from_diagonal(self.values, shift),
            v: DeferredResult::new(self.v, 0),
        }
    }

    /// Keeps the first `rank` triplets of each slice.
    pub(super) fn truncate_rank(self, rank: usize) -> Result<Self> {
        if rank >= self.values.shape()[0] {
            return Ok(self);
        }
        let crop_factor = |factor: &DynSpectrum<T, V>, matrix_shape| {
            crop_slices(factor.slices(), matrix_shape).map(|slices| factor.with_slices(slices))
        };
        Ok(Self {
            u: crop_factor(&self.u, [usize::MAX, rank])?,
            values: crop_factor(&self.values, [rank, 1])?,
            v: crop_factor(&self.v, [usize::MAX, rank])?,
        })
    }

    /// Applies `function` to each singular value, and drops trailing triplets that are zero in
    /// every slice.
    fn map_values(mut self, function: &dyn Fn(f64) -> f64) -> Result<Self> {
        self.values = self.values.map_real(function);
        let values = self.values.slices();
        let last = values.as_slice().iter().rposition(|&value| value != Scalar::from_double(0.0));
        let rank = last.map_or(0, |last| last / values.shape()[2] + 1);
        self.truncate_rank(rank)
    }

    /// Keeps the largest singular values of all slices that hold `energy_fraction` of the squared
    /// norm. Also returns the resulting rank of each slice.
    pub(super) fn retain_energy(self, energy_fraction: f64) -> Result<(Self, DynTensor<usize>)> {
        let cutoff = find_energy_cutoff(
            self.values.expand_real_parts()?.values.into_iter().map(Real::to_double).collect(),
            energy_fraction,
        );
        let truncated = self.map_values(&|value| if value >= cutoff { value } else { 0.0 })?;
        let ranks = count_values_above(&truncated.values.expand_real_parts()?, 0.0)?;
        Ok((truncated, ranks))
    }

    /// The SVD of the pseudo-inverse. Singular values up to `tolerance` times the largest count as
    /// zero.
    pub(super) fn into_pseudo_inverse(self, tolerance: f64) -> Result<Self> {
        let shape =
            with_matrix_shape(self.u.shape().to_vec(), [self.v.shape()[0], self.u.shape()[0]]);
        let cutoff = tolerance * compute_max_abs_part(self.values.slices().as_slice());
        let Self { u, values, v } =
            self.map_values(&|value| if value > cutoff { value.recip() } else { 0.0 })?;
        let is_finite = compute_max_abs_part(values.slices().as_slice()).is_finite();
        ensure!(is_finite, Error::overflow::<T::Real>("the pseudo-inverse", &shape));
        Ok(Self { u: v, values, v: u })
    }

    pub(super) fn multiply_factors(&self) -> Result<DynSpectrum<T, V>> {
        self.u.scale_columns(&self.values)?.t_product(&self.v.t_transpose())
    }

    /// Computes `multiply_factors() * other` without forming the left operand.
    pub(super) fn multiply_by(&self, other: &DynSpectrum<T, V>) -> Result<DynSpectrum<T, V>> {
        self.u.scale_columns(&self.values)?.t_product(&self.v.t_transpose().t_product(other)?)
    }
}

/// Copies at most the first `rows` rows and `columns` columns of `tensor`.
pub(super) fn crop_slices<T: Scalar, const N: usize>(
    tensor: &Tensor<T, N, impl Storage<T>>,
    [rows, columns]: [usize; 2],
) -> Result<Tensor<T, N>> {
    let shape = tensor.shape();
    let top = tensor.view().slice(0, ..rows.min(shape[0]))?;
    Ok(top.slice(1, ..columns.min(shape[1]))?.to_tensor())
}

/// The smallest member of the smallest subset of `values` whose squares hold `energy_fraction` of
/// the sum of all squares. Infinity if that subset is empty.
fn find_energy_cutoff(mut values: Vec<f64>, energy_fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let largest = values.last().map_or(1.0, |largest| largest.max(f64::MIN_POSITIVE));
    let compute_energy = |value: &f64| (value / largest).powi(2);
    let mut discardable_energy =
        (1.0 - energy_fraction) * values.iter().map(compute_energy).sum::<f64>();
    let first_retained = values.iter().find(|value| {
        discardable_energy -= compute_energy(value);
        discardable_energy < 0.0
    });
    first_retained.copied().filter(|_| energy_fraction > 0.0).unwrap_or(f64::INFINITY)
}

/// Validates `tolerance`, or computes its default for `shape`. Singular values up to this fraction
/// of the largest count as zero.
pub(super) fn resolve_tolerance<R: Real>(shape: &[usize], tolerance: Option<f64>) -> Result<f64> {
    // Rounding errors grow like a random walk in the matrix dimensions, and linearly in the FFT
    // depth.
    let fft_depth = (shape[2..].iter().product::<usize>().max(1) as f64).log2() + 2.0;
    let rounding_bound =
        2.0 * ((shape[0] + shape[1]) as f64).sqrt() * fft_depth * R::epsilon().to_double();
    let tolerance = tolerance.unwrap_or(rounding_bound);
    ensure!(
        tolerance >= 0.0,
        Error::invalid_parameter("tolerance", tolerance, "must be 0 or more")
    );
    Ok(tolerance)
}

/// For each slice, counts the entries of its column of `values` that exceed `cutoff`.
pub(super) fn count_values_above<R: Real>(
    values: &DynTensor<R>,
    cutoff: f64,
) -> Result<DynTensor<usize>> {
    let shape = with_matrix_shape(values.shape.clone(), [1, 1]);
    let mut counts: Vec<usize> = memory::zeroed(&shape)?;
    for row in values.values.chunks(counts.len().max(1)) {
        for (count, value) in counts.iter_mut().zip(row) {
            *count += usize::from(value.to_double() > cutoff);
        }
    }
    Ok(DynTensor { shape, values: counts })
}
