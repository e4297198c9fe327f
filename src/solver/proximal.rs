//! Proximal maps, and the terms of an objective that are defined by them.

use std::fmt;

use crate::Real;

/// A regularizer `g` of the codes, for [`Coder`](crate::convolutional::Coder::custom_penalty) and
/// [`Tcsc`](crate::convolutional::Tcsc::custom_penalty).
///
/// `codes` are row-major, and `shape` is `[filters, signals, extent...]`. Complex codes are passed as
/// their moduli and keep their phases, so `g` must then not depend on signs. ADMM finds the optimum
/// if `g` is convex.
///
/// ```
/// use tubal::prelude::*;
/// use tubal::solver::Penalty;
///
/// /// The ℓ1 norm of codes that are constrained to the interval from 0 to 1.
/// struct UnitInterval;
///
/// impl Penalty for UnitInterval {
///     fn evaluate(&self, _: &[usize], codes: &[f64]) -> f64 {
///         codes.iter().sum()
///     }
///     fn apply_prox(&self, _: &[usize], codes: &mut [f64], step: f64) {
///         codes.iter_mut().for_each(|code| *code = (*code - step).clamp(0.0, 1.0));
///     }
/// }
///
/// let model = TcscModel::new(Tensor::from_vec([1, 1, 2], vec![0.6, -0.8])?)?;
/// let signal = Tensor::from_vec([1, 1, 5], vec![0.0, 0.0, 3.0, -4.0, 0.0])?;
/// let encoded = model.coder().lambda(1.0).custom_penalty(&UnitInterval).encode(&signal)?;
/// assert_eq!(encoded.codes.sparse.to_dense()?[[0, 0, 2]], 1.0);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "regularizer", alias = "prox")]
pub trait Penalty: Send + Sync {
    /// Returns `g(codes)`. The codes are a result of [`apply_prox`](Self::apply_prox), so a
    /// constraint contributes 0.
    fn evaluate(&self, shape: &[usize], codes: &[f64]) -> f64;

    /// Replaces `codes` by the `x` that minimizes `step * g(x) + ½ ‖x − codes‖²`.
    fn apply_prox(&self, shape: &[usize], codes: &mut [f64], step: f64);
}

/// A data term `f`, summed over the observed samples, for
/// [`Coder`](crate::convolutional::Coder::custom_loss) and
/// [`Tcsc`](crate::convolutional::Tcsc::custom_loss).
///
/// `residual` is the preprocessed `sample` minus its reconstruction. Complex values are passed as
/// their moduli. ADMM finds the optimum if `f` is convex in `residual`.
///
/// ```
/// use tubal::prelude::*;
/// use tubal::solver::Loss;
///
/// /// The squared distance of the residual from the interval ±0.5, for quantized samples.
/// struct Quantized;
///
/// impl Loss for Quantized {
///     fn evaluate(&self, residual: f64, _: f64) -> f64 {
///         (residual - residual.clamp(-0.5, 0.5)).powi(2) / 2.0
///     }
///     fn apply_prox(&self, residual: f64, _: f64, step: f64) -> f64 {
///         (residual + step * residual.clamp(-0.5, 0.5)) / (1.0 + step)
///     }
/// }
///
/// let model = TcscModel::new(Tensor::from_vec([1, 1], vec![1.0f64])?)?;
/// let coder = model.coder().lambda(1.0).custom_loss(&Quantized).tolerance(1e-9);
/// let codes = coder.encode(&Tensor::from_vec([1, 1], vec![4.0])?)?.codes.sparse;
/// assert!((codes.values()[0] - 2.5).abs() < 1e-3);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "fidelity")]
pub trait Loss: Send + Sync {
    /// Returns `f(residual)`, which must be finite.
    fn evaluate(&self, residual: f64, sample: f64) -> f64;

    /// Returns the `r` that minimizes `step * f(r) + ½ (r − residual)²`.
    fn apply_prox(&self, residual: f64, sample: f64, step: f64) -> f64;
}

impl fmt::Debug for dyn Penalty + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Penalty")
    }
}

impl fmt::Debug for dyn Loss + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Loss")
    }
}

/// The modulus of a real or a complex number, given as its one or two `parts`.
#[inline(always)]
pub(crate) fn compute_modulus<T: Real, const PARTS: usize>(parts: [T; PARTS]) -> T {
    match parts[..] {
        [real, imaginary] => (real * real + imaginary * imaginary).sqrt(),
        _ => parts[0].abs(),
    }
}

/// The proximal map of `threshold * |value|`: `value` moved towards zero, but not past it.
/// With `non_negative`, every negative value maps to zero.
#[inline(always)]
pub(crate) fn soft_threshold<T: Real>(value: T, threshold: T, non_negative: bool) -> T {
    let lower_bound = if non_negative { T::neg_infinity() } else { -threshold };
    value - num_traits::clamp(value, lower_bound, threshold)
}
