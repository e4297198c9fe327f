//! What an objective has beyond real least squares with an ℓ1 penalty: its validation, and the
//! defaults that depend on it.

use super::lambda::Lambda;
use super::options::{LossKind, Solver};
use super::solvers::complex::count_parts;
use super::solvers::loss::{DataTerm, RobustLoss};
use super::solvers::prior::Prior;
use super::solvers::problem::ArrayRef;
use crate::signal::recording::estimate_deviation;
use crate::signal::{Preprocess, Psf};
use crate::solver::{Loss, Penalty};
use crate::support::error::ensure;
use crate::{Error, Real, Result};

/// The default slope of a robust loss, as a multiple of λ over a filter's norm. A filter `d` has no
/// codes below `1 / ‖d‖₁`, and codes single outliers above `1 / ‖d‖∞`. On images, recordings and random filters
/// with 2 to 20% outliers, the error at 0.7 was up to 12% lower, and at 1 up to 1.6 times as high. But
/// from 0.58, a surplus filter can learn three outliers that happen to share a window.
const SLOPE_RATIO: f64 = 0.5;

/// For short filters it is this multiple of the lower of those bounds.
const MIN_SLOPE_MARGIN: f64 = 2.0;

/// The default Huber threshold without a λ, in standard deviations of the signals. It has 95%
/// efficiency under Gaussian noise (Huber, 1964).
const HUBER_DEVIATIONS: f64 = 1.345;

/// The parts of an objective that the caller supplies by reference.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CustomTerms<'a> {
    pub(crate) penalty: Option<&'a dyn Penalty>,
    pub(crate) loss: Option<&'a dyn Loss>,
    pub(crate) psf: Option<&'a Psf>,
}

#[derive(Clone, Copy)]
pub(super) struct Objective<'a> {
    /// It is `Squared` under a custom loss.
    pub(super) loss: LossKind,
    pub(super) huber_threshold: Option<f64>,
    pub(super) terms: CustomTerms<'a>,
    pub(super) is_complex: bool,
}

/// The size of the solver's filters, on which the balance of a robust loss and λ depends.
#[derive(Clone, Copy)]
pub(super) struct FilterSize {
    pub(super) norm: f64,
    /// The number of real or complex values in one filter.
    pub(super) len: usize,
}

impl FilterSize {
    /// Returns the size of filters of `norm`, whose real form has `shape`.
    pub(super) fn new(norm: f64, shape: &[usize], is_complex: bool) -> Self {
        Self {
            norm,
            len: shape[0] / count_parts(is_complex) * shape[2..].iter().product::<usize>(),
        }
    }

    /// Returns the default ratio of λ to the slope of a robust loss.
    fn compute_lambda_per_slope(self) -> f64 {
        self.norm / SLOPE_RATIO.max(MIN_SLOPE_MARGIN / (self.len as f64).sqrt())
    }
}

impl<'a> Objective<'a> {
    /// Returns `prior` for the codes of this objective.
    pub(super) fn adapt_prior<T>(&self, prior: Prior<'a, T>) -> Prior<'a, T> {
        Prior { custom: self.terms.penalty, is_complex: self.is_complex, ..prior }
    }

    pub(super) fn is_robust(&self) -> bool {
        self.loss != LossKind::Squared
    }

    /// Names what makes this objective differ from the plain one, if anything does.
    pub(super) fn describe_extension(&self) -> Option<&'static str> {
        [
            (self.is_complex, "complex values"),
            (self.terms.psf.is_some(), "a `psf`"),
            (self.is_robust() || self.terms.loss.is_some(), "a `loss` other than the squared one"),
            (self.terms.penalty.is_some(), "a custom penalty"),
        ]
        .into_iter()
        .find_map(|(applies, description)| applies.then_some(description))
    }

    /// Returns `requested`, or ADMM if descent cannot minimize this objective.
    pub(super) fn select_solver(&self, requested: Solver, has_groups: bool) -> Solver {
        let is_custom = self.terms.penalty.is_some() || self.terms.loss.is_some();
        let has_mixed_groups = has_groups && (self.is_complex || self.is_robust());
        if is_custom || has_mixed_groups { Solver::Admm } else { requested }
    }

    /// Complex values and a blur need preprocessing that is a convolution.
    pub(super) fn validate_preprocess(&self, preprocess: Preprocess) -> Result<()> {
        let is_linear = matches!(preprocess, Preprocess::None | Preprocess::HighPass);
        if let Some(extension) = self.describe_extension() {
            ensure!(
                is_linear || !(self.is_complex || self.terms.psf.is_some()),
                Error::invalid_parameter(
                    "preprocess",
                    preprocess.name(),
                    format_args!("must be highpass or none with {extension}")
                )
            );
        }
        Ok(())
    }

    /// Returns `filter_shape` after the convolution with any PSF, if that fits signals of
    /// `signal_shape`.
    pub(super) fn compute_blurred_shape(
        &self,
        filter_shape: &[usize],
        signal_shape: &[usize],
    ) -> Result<Vec<usize>> {
        let Some(psf) = self.terms.psf else { return Ok(filter_shape.to_vec()) };
        let extent = &signal_shape[2..];
        psf.ensure_fits(extent)?;
        let shape = psf.extend_shape(filter_shape);
        ensure!(
            shape[2..].iter().zip(extent).all(|(support, length)| support <= length),
            Error::shape_mismatch(
                ("psf", &psf.shape),
                ("extent", extent),
                format_args!(
                    "the blurred filters, of support {:?}, must not be larger than the input",
                    &shape[2..]
                )
            )
        );
        Ok(shape)
    }

    /// Returns λ under the ℓ1 loss, or `None` under another. The gradient of that loss is a sign for
    /// each sample, so λ does not depend on the signals.
    pub(super) fn resolve_l1_lambda(
        &self,
        lambda: Option<Lambda>,
        size: FilterSize,
    ) -> Option<f64> {
        (self.loss == LossKind::L1).then(|| match lambda {
            Some(Lambda::Absolute(lambda)) => lambda,
            Some(Lambda::Ratio(ratio)) => ratio * (size.len as f64).sqrt(),
            None => size.compute_lambda_per_slope(),
        })
    }

    /// Lowers a default `lambda` that would leave few codes under a given Huber threshold.
    pub(super) fn limit_default_lambda(&self, lambda: f64, size: FilterSize) -> f64 {
        self.huber_threshold
            .map_or(lambda, |threshold| lambda.min(threshold * size.compute_lambda_per_slope()))
    }

    /// Returns the data term for preprocessed `signals`.
    pub(super) fn build_data_term<T: Real>(
        &self,
        lambda: f64,
        size: FilterSize,
        signals: ArrayRef<'_, T>,
    ) -> DataTerm<'a> {
        let (threshold, slope, follows_lambda) = match self.loss {
            LossKind::Squared => {
                return self.terms.loss.map_or(DataTerm::Squared, DataTerm::Custom);
            }
            LossKind::L1 => (0.0, 1.0, false),
            LossKind::Huber => {
                let from_lambda = lambda / size.compute_lambda_per_slope();
                let from_signals = || HUBER_DEVIATIONS * estimate_deviation(signals.values);
                let threshold = (self.huber_threshold)
                    .or(from_lambda.is_normal().then_some(from_lambda))
                    .or_else(|| Some(from_signals()).filter(|threshold| threshold.is_normal()))
                    .unwrap_or(1.0);
                (threshold, threshold, self.huber_threshold.is_none() && from_lambda.is_normal())
            }
        };
        DataTerm::Robust(RobustLoss { threshold, slope, follows_lambda })
    }
}
