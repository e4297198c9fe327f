//! The public builder for encoding, a typed shell over the pipeline.

use super::pipeline::{EncodeInput, EncodeOutput};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::model::{Codes, TcscModel};
use crate::convolutional::objective::CustomTerms;
use crate::convolutional::options::{EncodeOptions, Solver, impl_solver_setters};
use crate::convolutional::solvers::prior::GroupPenalty;
use crate::solver::{Observer, PenaltySchedule, Report};
use crate::tensor::{SparseTensor, Storage, Tensor, TensorView};
use crate::{Result, Scalar};

/// Settings for encoding with a model. It can be shared between threads.
///
/// ```
/// # use tubal::prelude::*;
/// let model = TcscModel::new(Tensor::<f64, 3>::random([2, 8, 9], 0))?;
/// let recording = Tensor::random([2, 1, 500], 1);
/// let encoded = model.coder().lambda(8.0).tolerance(1e-6).encode(&recording)?;
/// assert_eq!(encoded.report.stop, Stop::Converged);
/// assert!(encoded.codes.sparse.sparsity() > 0.9);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Coder<'a, T: Scalar, const N: usize> {
    model: &'a TcscModel<T, N>,
    pub(super) options: EncodeOptions,
    weights: Option<TensorView<'a, T::Real, N>>,
    pub(super) terms: CustomTerms<'a>,
    groups: Option<GroupPenalty<'a>>,
    pub(super) missing: Option<TensorView<'a, bool, N>>,
    start: Option<&'a SparseTensor<T, N>>,
    schedule: Option<PenaltySchedule>,
    observer: Option<&'a dyn Observer>,
}

/// The result of encoding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Encoded<T: Scalar, const N: usize> {
    /// The codes.
    pub codes: Codes<T, N>,
    /// The λ that was used.
    pub lambda: f64,
    /// The threshold that was used, if the loss is Huber's.
    pub huber_threshold: Option<f64>,
    /// The norm of the residual divided by the norm of the preprocessed signals.
    pub relative_error: f64,
    /// The objective, and why the solver stopped.
    pub report: Report,
}

impl<T: Scalar, const N: usize> Encoded<T, N> {
    pub(super) fn from_output(output: EncodeOutput<T>) -> Self {
        let EncodeOutput { codes, lambda, huber_threshold, relative_error, report } = output;
        Self { codes: Codes::from_parts(codes), lambda, huber_threshold, relative_error, report }
    }
}

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Encodes `signals`, `[channels, signals, extent...]`, to within 0.1% of the optimal
    /// objective. Use [`coder`](Self::coder) to change the settings.
    ///
    /// # Errors
    ///
    /// The same as [`Coder::encode`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::from_vec([1, 1, 2], vec![0.6, -0.8])?)?.with_lambda(1.0)?;
    /// let signal = Tensor::from_vec([1, 1, 5], vec![0.0, 0.0, 3.0, -4.0, 0.0])?;
    /// let codes = model.encode(&signal)?.codes.sparse;
    /// assert!(codes.iter().map(|(index, _)| index).eq([[0, 0, 2]]));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "transform", alias = "sparse_encode")]
    pub fn encode(&self, signals: &Tensor<T, N, impl Storage<T>>) -> Result<Encoded<T, N>> {
        self.coder().encode(signals)
    }

    /// Returns a builder with the default settings for encoding.
    pub fn coder(&self) -> Coder<'_, T, N> {
        Coder {
            model: self,
            options: EncodeOptions::default(),
            weights: None,
            terms: CustomTerms::default(),
            groups: None,
            missing: None,
            start: None,
            schedule: None,
            observer: None,
        }
    }
}

impl<'a, T: Scalar, const N: usize> Coder<'a, T, N> {
    impl_solver_setters!('a, EncodeOptions);

    /// Searches for the λ at which at least `fraction` of the codes are zero, with at most 3% fewer
    /// non-zeros than that allows. A λ that is also set is the initial guess.
    pub fn sparsity(self, fraction: f64) -> Self {
        self.options(EncodeOptions { sparsity: Some(fraction), error: None, ..self.options })
    }

    /// Searches for the λ at which the [relative error](Encoded::relative_error) is at most
    /// `fraction`, and within 3% of it. A λ that is also set is the initial guess.
    pub fn error(self, fraction: f64) -> Self {
        self.options(EncodeOptions { sparsity: None, error: Some(fraction), ..self.options })
    }

    /// Multiplies λ by a weight for each code. Each axis has the codes' length or 1, so
    /// `[filters, 1, 1, 1]` weights each filter and `[1, 1, height, width]` each position.
    pub fn weights(self, weights: &'a Tensor<T::Real, N, impl Storage<T::Real>>) -> Self {
        Self { weights: Some(weights.view()), ..self }
    }

    /// Adds `weight` times the sum of the norms of groups of codes (ℓ2,1), where a group runs
    /// along `axes` of `[filters, signals, extent...]`. With a λ of 0, there is no ℓ1 penalty.
    pub fn groups(mut self, axes: &'a [usize], weight: f64) -> Self {
        self.groups = Some(GroupPenalty { axes, weight });
        self
    }

    /// Refits the non-zero codes under the loss alone, which undoes their shrinkage. The report keeps
    /// the objective from before that.
    pub fn debias(self) -> Self {
        self.options(EncodeOptions { debias: true, ..self.options })
    }

    /// Warm-starts from `codes` of the same shape, such as those for a nearby λ.
    pub fn start(self, codes: &'a Codes<T, N>) -> Self {
        Self { start: Some(&codes.sparse), ..self }
    }

    /// Ignores the signals, NaN included, where `mask` is true. Each of its axes has the signals'
    /// length or 1.
    pub fn missing(self, mask: &'a Tensor<bool, N, impl Storage<bool>>) -> Self {
        Self { missing: Some(mask.view()), ..self }
    }

    /// Selects [`Solver::Admm`] with a penalty ρ that begins at `start`, and that each iteration
    /// multiplies by `1 + growth` until it reaches `max`. The paper tests with 0.001, 0.1 and 100.
    ///
    /// This is for reproducing runs that stop before they converge.
    pub fn admm_schedule(self, start: f64, growth: f64, max: f64) -> Self {
        Self {
            schedule: Some(PenaltySchedule { value: start, growth, max }),
            ..self.solver(Solver::Admm)
        }
    }

    /// Encodes `signals`, `[channels, signals, extent...]`.
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `signals` has no signals.
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if `signals` has a different channel count
    ///   from the filters or is smaller than them, or if the mask, weights, PSF or starting codes do not
    ///   match.
    /// - [`NotFinite`](crate::Error::NotFinite) if an observed sample or a starting code is NaN or
    ///   infinite. In a recording, which has one extent, NaN is a missing sample.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if a setting or a group axis is out
    ///   of range, or conflicts with another or with complex values. The minimum sparsity is `1 - channels / filters`.
    /// - [`InvalidData`](crate::Error::InvalidData) if every sample is missing, a weight is
    ///   negative or not finite, or the model's λ is for signals of a very different
    ///   [scale](TcscModel::with_peak).
    /// - [`UnreachableTarget`](crate::Error::UnreachableTarget) if no λ meets a sparsity or error
    ///   target.
    /// - [`Overflow`](crate::Error::Overflow) if the local means or the codes overflow `T`.
    /// - [`TooLarge`](crate::Error::TooLarge) if the solver's arrays do not fit in memory.
    pub fn encode(&self, signals: &Tensor<T, N, impl Storage<T>>) -> Result<Encoded<T, N>> {
        self.run_pipeline(signals, |input, batch| input.encode(batch)).map(Encoded::from_output)
    }

    /// Computes the regularization path: encodes `signals` for each of `lambdas`, warm-starting
    /// each solve from the previous one. Decreasing values are the fastest. A sparsity or error
    /// target is ignored.
    ///
    /// # Errors
    ///
    /// The same as [`encode`](Self::encode).
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::<f32, 3>::random([1, 4, 9], 0))?;
    /// let path = model.coder().path(&Tensor::random([1, 1, 300], 1), &[8.0, 4.0, 2.0])?;
    /// assert!(path.is_sorted_by_key(|step| step.codes.sparse.non_zeros()));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "lasso_path")]
    pub fn path(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
        lambdas: &[f64],
    ) -> Result<Vec<Encoded<T, N>>> {
        let mut path: Vec<Encoded<T, N>> = Vec::new();
        for &lambda in lambdas {
            let start = path.last().map(|last| &last.codes.sparse).or(self.start);
            let options = self.options.with_fixed_lambda(lambda);
            path.push(Coder { start, options, ..*self }.encode(signals)?);
        }
        Ok(path)
    }

    /// Validates `signals`, and calls `run` with them and these settings as run-time shapes.
    pub(super) fn run_pipeline<R>(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
        run: impl FnOnce(&EncodeInput<'_, T>, SignalBatch<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let model = &self.model.as_parts();
        let weights = self.weights.as_ref().map(CowArray::from_tensor);
        let mask = self.missing.as_ref().map(CowArray::from_tensor);
        let start = self.start.map(|codes| (codes.shape(), codes.entries()));
        let input = EncodeInput {
            model,
            options: self.options,
            weights: weights.as_ref().map(CowArray::as_parts),
            terms: self.terms,
            groups: self.groups,
            start: start.as_ref().map(|(shape, entries)| (&shape[..], *entries)),
            schedule: self.schedule,
            observer: self.observer,
            is_inpainting: false,
        };
        let mask = mask.as_ref().map(CowArray::as_parts);
        run(&input, SignalBatch::new(&model.filters.shape, CowArray::from_tensor(signals), mask)?)
    }
}
