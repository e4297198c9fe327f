//! Least squares and pseudo-inverses: by QR for large slices that provably have full rank, and
//! otherwise by the SVD.

use super::triplets::{SpectrumSvd, resolve_tolerance};
use crate::linalg::{Factorization, ensure_rhs_shape};
use crate::scalar::{compute_power_of_two_scale, to_complex_f64};
use crate::tensor::{Tensor, compute_max_abs_part};
use crate::transform::DynSpectrum;
use crate::{Result, Scalar};

/// The minimum of `min(rows, columns)` for which QR is tried. On smaller slices it saves less time
/// than it wastes when a slice is rank-deficient.
const MIN_QR_SIZE: usize = 96;

pub(super) fn compute_pseudo_inverse<T: Scalar, V: Scalar<Real = T::Real>>(
    spectrum: &DynSpectrum<T, V>,
    tolerance: Option<f64>,
) -> Result<DynSpectrum<T, V>> {
    let tolerance = resolve_tolerance::<T::Real>(spectrum.shape(), tolerance)?;
    match FullRankQr::new(spectrum, tolerance).map(|factors| factors.compute_pseudo_inverse()) {
        Some(Ok(result)) => Ok(result),
        _ => SpectrumSvd::new(spectrum, Factorization::Svd)?
            .into_pseudo_inverse(tolerance)?
            .multiply_factors(),
    }
}

pub(super) fn solve_least_squares<T: Scalar, V: Scalar<Real = T::Real>>(
    spectrum: &DynSpectrum<T, V>,
    rhs: &DynSpectrum<T, V>,
    tolerance: Option<f64>,
) -> Result<DynSpectrum<T, V>> {
    ensure_rhs_shape(spectrum.shape(), rhs.shape())?;
    let tolerance = resolve_tolerance::<T::Real>(spectrum.shape(), tolerance)?;
    match FullRankQr::new(spectrum, tolerance).map(|factors| factors.solve(rhs)) {
        Some(Ok(solution)) => Ok(solution),
        _ => SpectrumSvd::new(spectrum, Factorization::Svd)?
            .into_pseudo_inverse(tolerance)?
            .multiply_by(rhs),
    }
}

/// The QR factors of a full-rank spectrum, or of its transpose if `is_wide`.
struct FullRankQr<T: Scalar, V: Scalar<Real = T::Real>> {
    q: DynSpectrum<T, V>,
    r: DynSpectrum<T, V>,
    r_inverse: DynSpectrum<T, V>,
    is_wide: bool,
}

impl<T: Scalar, V: Scalar<Real = T::Real>> FullRankQr<T, V> {
    /// Returns `None` for small slices, or if a singular value might be at most `tolerance` times
    /// the largest.
    fn new(spectrum: &DynSpectrum<T, V>, tolerance: f64) -> Option<Self> {
        let [rows, columns, _] = spectrum.slices().shape();
        if rows.min(columns) < MIN_QR_SIZE {
            return None;
        }
        let is_wide = rows < columns;
        let transposed = is_wide.then(|| spectrum.t_transpose());
        let tall = transposed.as_ref().unwrap_or(spectrum);
        let [q, r] = tall.factorize(Factorization::Qr).ok()?;
        let r_inverse = r.invert_slices().ok()?;
        // The Frobenius norms of `r` and `r_inverse` bound the largest singular value and the
        // reciprocal of the smallest, so their product bounds the condition number.
        let condition_bound =
            compute_max_slice_norm(r.slices()) * compute_max_slice_norm(r_inverse.slices());
        (condition_bound * tolerance < 1.0).then_some(Self { q, r, r_inverse, is_wide })
    }

    fn compute_pseudo_inverse(&self) -> Result<DynSpectrum<T, V>> {
        match self.is_wide {
            true => self.q.t_product(&self.r_inverse.t_transpose()),
            false => self.r_inverse.t_product(&self.q.t_transpose()),
        }
    }

    /// Solves by substitution, which leaves a residual at rounding level. Multiplying by
    /// `r_inverse` would not.
    fn solve(&self, rhs: &DynSpectrum<T, V>) -> Result<DynSpectrum<T, V>> {
        match self.is_wide {
            true => self.q.t_product(&self.r.t_transpose().t_solve(rhs)?),
            false => self.r.t_solve(&self.q.t_transpose().t_product(rhs)?),
        }
    }
}

/// The largest Frobenius norm of any slice.
fn compute_max_slice_norm<V: Scalar>(slices: &Tensor<V, 3>) -> f64 {
    let scale = compute_power_of_two_scale::<f64>(compute_max_abs_part(slices.as_slice()));
    let mut sums = vec![0.0; slices.shape()[2]];
    for tube in slices.as_slice().chunks(sums.len().max(1)) {
        sums.iter_mut()
            .zip(tube)
            .for_each(|(sum, &value)| *sum += (to_complex_f64(value) * scale).norm_sqr());
    }
    sums.into_iter().fold(0.0, f64::max).sqrt() / scale
}
