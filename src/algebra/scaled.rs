//! The operations of [`TAlgebra`](super::TAlgebra) on run-time shapes. Each is compiled once for a
//! scalar type and a type of transformed values.

use std::borrow::Cow;

use super::deferred::DeferredResult;
use super::least_squares::{compute_pseudo_inverse, solve_least_squares};
use super::triplets::{SpectrumSvd, count_values_above, resolve_tolerance};
use super::{TEigen, TLu, TQr, TSvd};
use crate::linalg::range::{shift_result, shift_value};
use crate::linalg::{Factorization, NoiseFloor, Sketch, SliceFunction, ensure_square};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{DynTensor, compute_max_abs_part};
use crate::transform::{DynSpectrum, Scaling, Transform};
use crate::{Error, Real, Result, Scalar};

/// The spectrum of an operand times a power of two, which is 1 for ordinary magnitudes. Its methods
/// are those of [`TAlgebra`](super::TAlgebra), and return the results for the unscaled operand.
#[doc(hidden)]
pub struct ScaledSpectrum<'a, T: Scalar, V: Scalar> {
    spectrum: Cow<'a, DynSpectrum<T, V>>,
    /// The divisor with which to scale the right-hand side of a solve.
    pub(crate) scaling: Scaling,
}

impl<'a, T: Scalar, V: Scalar<Real = T::Real>> ScaledSpectrum<'a, T, V> {
    /// Transforms the row-major `values` of `shape`, scaled so that they, and their quotient by the
    /// operand that was scaled by `divisor`, are within the floating-point range.
    pub(crate) fn new(
        shape: &[usize],
        values: &[T],
        transform: &impl Transform<T, Value = V>,
        divisor: Scaling,
    ) -> Result<Self> {
        let (spectrum, scaling) =
            DynSpectrum::new_scaled(shape, values, transform, divisor.exponent)?;
        Ok(Self { spectrum: Cow::Owned(spectrum), scaling })
    }

    /// Borrows `spectrum`, with a factor of 1.
    pub(super) fn from_spectrum(spectrum: &'a DynSpectrum<T, V>) -> Self {
        Self { spectrum: Cow::Borrowed(spectrum), scaling: Scaling::default() }
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.spectrum.shape()
    }

    pub(crate) fn t_transpose(self) -> DeferredResult<T, V> {
        DeferredResult::new(self.spectrum.t_transpose(), -self.scaling.shift)
    }

    /// Computes `u * self * transpose(v)`.
    pub(super) fn multiply_between(
        self,
        u: &DynSpectrum<T, V>,
        v: &DynSpectrum<T, V>,
    ) -> Result<DeferredResult<T, V>> {
        let product = u.t_product(&self.spectrum)?.t_product(&v.t_transpose())?;
        Ok(DeferredResult::new(product, -self.scaling.shift))
    }

    pub(crate) fn t_svd(self) -> Result<TSvd<DeferredResult<T, V>>> {
        Ok(SpectrumSvd::new(&self.spectrum, Factorization::Svd)?.into_t_svd(-self.scaling.shift))
    }

    pub(crate) fn t_svd_truncated(self, rank: usize) -> Result<TSvd<DeferredResult<T, V>>> {
        let shift = self.scaling.shift;
        Ok(self.into_truncatable_svd(Factorization::Svd)?.truncate_rank(rank)?.into_t_svd(-shift))
    }

    #[allow(clippy::type_complexity)]
    pub(crate) fn t_svd_retaining(
        self,
        energy: f64,
    ) -> Result<(TSvd<DeferredResult<T, V>>, DynTensor<usize>)> {
        let is_valid = (0.0..=1.0).contains(&energy);
        ensure!(is_valid, Error::invalid_parameter("energy", energy, "must be from 0 to 1"));
        let shift = self.scaling.shift;
        let (truncated, ranks) =
            self.into_truncatable_svd(Factorization::Svd)?.retain_energy(energy)?;
        Ok((truncated.into_t_svd(-shift), ranks))
    }

    pub(crate) fn t_svd_randomized(self, sketch: Sketch) -> Result<TSvd<DeferredResult<T, V>>> {
        let shift = self.scaling.shift;
        Ok(self.into_truncatable_svd(Factorization::Sketched(sketch))?.into_t_svd(-shift))
    }

    /// Returns the SVD of the scaled spectrum, or an error unless the transform is orthogonal,
    /// because only then is a truncated SVD the best approximation.
    fn into_truncatable_svd(self, kind: Factorization) -> Result<SpectrumSvd<T, V>> {
        self.spectrum.require_gain("truncation")?;
        SpectrumSvd::new(&self.spectrum, kind)
    }

    /// The singular values of the scaled spectrum, for every frequency.
    fn compute_scaled_singular_values(&self) -> Result<DynTensor<T::Real>> {
        let [values] = self.spectrum.factorize(Factorization::SingularValues)?;
        values.expand_real_parts()
    }

    pub(crate) fn t_singular_values(self) -> Result<DynTensor<T::Real>> {
        let mut column = self.compute_scaled_singular_values()?;
        shift_result(&mut column.values, &column.shape, -self.scaling.shift)?;
        Ok(column)
    }

    pub(crate) fn t_spectral_norm(self) -> Result<T::Real> {
        Ok(T::Real::from_double(compute_max_abs_part(&self.t_singular_values()?.values)))
    }

    pub(crate) fn t_nuclear_norm(self) -> Result<T::Real> {
        let gain = self.spectrum.require_gain("the nuclear norm")?;
        let values = self.compute_scaled_singular_values()?.values;
        let sum: f64 = values.iter().map(|value| value.to_double() / gain).sum();
        let norm = T::Real::from_double(shift_value(sum, -self.scaling.shift));
        ensure!(
            norm.to_double().is_finite(),
            Error::overflow::<T::Real>("the nuclear norm of the tensor", self.shape())
        );
        Ok(norm)
    }

    pub(crate) fn multi_rank(self, tolerance: Option<f64>) -> Result<DynTensor<usize>> {
        let tolerance = resolve_tolerance::<T::Real>(self.shape(), tolerance)?;
        let column = self.compute_scaled_singular_values()?;
        count_values_above(&column, tolerance * compute_max_abs_part(&column.values))
    }

    pub(crate) fn tubal_rank(self, tolerance: Option<f64>) -> Result<usize> {
        Ok(self.multi_rank(tolerance)?.values.into_iter().max().unwrap_or(0))
    }

    pub(crate) fn t_threshold(self, threshold: f64) -> Result<DeferredResult<T, V>> {
        ensure!(
            threshold >= 0.0,
            Error::invalid_parameter("threshold", threshold, "must be 0 or more")
        );
        self.spectrum.require_gain("thresholding")?;
        let shift = self.scaling.shift;
        let kind = Factorization::Thresholded(shift_value(threshold, shift));
        let [result] = self.spectrum.factorize(kind)?;
        Ok(DeferredResult::new(result, -shift))
    }

    pub(crate) fn t_qr(self) -> Result<TQr<DeferredResult<T, V>>> {
        let [q, r] = self.spectrum.factorize(Factorization::Qr)?;
        Ok(TQr { q: DeferredResult::new(q, 0), r: DeferredResult::new(r, -self.scaling.shift) })
    }

    pub(crate) fn t_cholesky(self) -> Result<DeferredResult<T, V>> {
        self.spectrum.ensure_symmetric("t-Cholesky", NoiseFloor::Diagonal)?;
        let [lower] = self.spectrum.factorize(Factorization::Cholesky)?;
        Ok(DeferredResult::new(lower, -self.scaling.shift / 2))
    }

    pub(crate) fn t_eigen(self) -> Result<TEigen<DeferredResult<T, V>>> {
        self.spectrum.ensure_symmetric("an eigendecomposition", NoiseFloor::Global)?;
        let [vectors, values] = self.spectrum.factorize(Factorization::Eigen)?;
        let values = DeferredResult::from_diagonal(values, -self.scaling.shift);
        Ok(TEigen { vectors: DeferredResult::new(vectors, 0), values })
    }

    /// Evaluates `function`, and multiplies each of its results by 2 to the power in `shifts`.
    fn evaluate_function<const COUNT: usize>(
        &self,
        function: SliceFunction,
        shifts: [i32; COUNT],
    ) -> Result<[DeferredResult<T, V>; COUNT]> {
        let tolerance = resolve_tolerance::<T::Real>(self.shape(), None)?;
        let mut results =
            self.spectrum.evaluate_function(function, tolerance, self.scaling.shift)?;
        Ok(shifts.map(|shift| DeferredResult::new(results.remove(0), shift)))
    }

    pub(crate) fn t_exp(self) -> Result<DeferredResult<T, V>> {
        self.evaluate_function(SliceFunction::Exponential, [0]).map(|[result]| result)
    }

    pub(crate) fn t_log(self) -> Result<DeferredResult<T, V>> {
        self.evaluate_function(SliceFunction::Logarithm, [0]).map(|[result]| result)
    }

    pub(crate) fn t_sqrt(self) -> Result<DeferredResult<T, V>> {
        let shift = -self.scaling.shift / 2;
        self.evaluate_function(SliceFunction::SquareRoot, [shift]).map(|[result]| result)
    }

    pub(crate) fn t_determinant(self) -> Result<DeferredResult<T, V>> {
        self.evaluate_function(SliceFunction::Determinant, [0]).map(|[result]| result)
    }

    pub(crate) fn t_lu(self) -> Result<TLu<DeferredResult<T, V>>> {
        let [p, l, u] = self.evaluate_function(SliceFunction::Lu, [0, 0, -self.scaling.shift])?;
        Ok(TLu { p, l, u })
    }

    pub(crate) fn t_eigen_general(self) -> Result<TEigen<DeferredResult<T, V>>> {
        let [vectors, values] =
            self.evaluate_function(SliceFunction::Eigen, [0, -self.scaling.shift])?;
        Ok(TEigen { vectors, values: values.into_diagonal() })
    }

    pub(crate) fn t_inverse(self) -> Result<DeferredResult<T, V>> {
        Ok(DeferredResult::new(self.spectrum.invert_slices()?, self.scaling.shift))
    }

    pub(crate) fn t_pseudo_inverse(self, tolerance: Option<f64>) -> Result<DeferredResult<T, V>> {
        Ok(DeferredResult::new(
            compute_pseudo_inverse(&self.spectrum, tolerance)?,
            self.scaling.shift,
        ))
    }

    pub(crate) fn t_solve(self, rhs: Self) -> Result<DeferredResult<T, V>> {
        let solution = self.spectrum.t_solve(&rhs.spectrum)?;
        Ok(DeferredResult::new(solution, self.scaling.shift - rhs.scaling.shift))
    }

    pub(crate) fn t_least_squares(
        self,
        rhs: Self,
        tolerance: Option<f64>,
    ) -> Result<DeferredResult<T, V>> {
        let solution = solve_least_squares(&self.spectrum, &rhs.spectrum, tolerance)?;
        Ok(DeferredResult::new(solution, self.scaling.shift - rhs.scaling.shift))
    }
}

/// [`Under::identity`](super::Under::identity) on a run-time `shape`.
pub(crate) fn build_identity_under<T: Scalar>(
    shape: &[usize],
    transform: &impl Transform<T>,
) -> Result<DynTensor<T>> {
    ensure_square("shape", shape, "the identity")?;
    DynSpectrum::new(shape, &memory::zeroed(shape)?, transform)?.identity()?.to_tensor()
}
