//! The encoding pipeline for run-time shapes: validation, preprocessing, the choice of λ, the solve
//! and debiasing.

use std::borrow::Cow;

use super::artifacts::{NoiseSurvey, mask_artifacts};
use super::blur::{CodeLayout, align_signals};
use super::clipping::solve_clipped;
use super::conditioning::{ConditionedProblem, condition_problem};
use super::target::{Target, search_lambda};
use super::weights::{extend_weights, multiply_by_levels, multiply_weights};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::lambda::{Lambda, estimate_noise_lambda};
use crate::convolutional::model::{CodeParts, ModelParts};
use crate::convolutional::objective::{CustomTerms, FilterSize, Objective};
use crate::convolutional::options::{EncodeOptions, LossKind, Solver};
use crate::convolutional::solvers::complex::{merge_codes, merge_parts, split_codes};
use crate::convolutional::solvers::prior::{GroupPenalty, Prior};
use crate::convolutional::solvers::problem::{EncodeFn, EncodeProblem, Solution};
use crate::convolutional::solvers::{admm, descent};
use crate::scalar::precompiled;
use crate::signal::Preprocess;
use crate::solver::{Observer, PenaltySchedule, Report};
use crate::support::error::ensure;
use crate::tensor::{Entries, TensorView, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result, Scalar};

const DEFAULT_ITERATION_LIMIT: usize = 1000;
const DEFAULT_TOLERANCE: f64 = 1e-3;

/// The maximum ratio of the signals' peak to the training data's peak under the model's λ. 16-bit
/// images have 257 times the peak of 8-bit ones.
const MAX_SCALE_RATIO: f64 = 50.0;
/// The maximum ratio of the training data's peak to the signals' peak.
const MAX_INVERSE_SCALE_RATIO: f64 = 200.0;
/// The same maximum if every code is zero, which the scale then probably caused.
const MAX_INVERSE_SCALE_RATIO_WITHOUT_CODES: f64 = 8.0;

/// Everything that encoding takes except the signals.
#[derive(Clone, Copy)]
pub(crate) struct EncodeInput<'a, T: Scalar> {
    pub(crate) model: &'a ModelParts<'a, T>,
    pub(crate) options: EncodeOptions,
    /// A shape with the codes' order, and its values.
    pub(crate) weights: Option<(&'a [usize], &'a [T::Real])>,
    pub(crate) terms: CustomTerms<'a>,
    pub(crate) groups: Option<GroupPenalty<'a>>,
    pub(crate) start: Option<(&'a [usize], &'a Entries<T>)>,
    /// The penalty schedule, which only [`Solver::Admm`] uses.
    pub(crate) schedule: Option<PenaltySchedule>,
    pub(crate) observer: Option<&'a dyn Observer>,
    /// True if the codes are for filling missing samples. Inpainting sets it itself.
    pub(crate) is_inpainting: bool,
}

/// [`Encoded`](super::Encoded) of any order.
pub(crate) struct EncodeOutput<T: Scalar> {
    pub(crate) codes: CodeParts<'static, T>,
    pub(crate) lambda: f64,
    pub(crate) huber_threshold: Option<f64>,
    pub(crate) relative_error: f64,
    pub(crate) report: Report,
}

impl<'a, T: Scalar> EncodeInput<'a, T> {
    /// See [`Coder::encode`](super::Coder::encode).
    pub(crate) fn encode(&self, batch: SignalBatch<'_, T>) -> Result<EncodeOutput<T>> {
        let input = self;
        precompiled!(T: Scalar,
            encode_batch(input: &EncodeInput<'_, T>, batch: SignalBatch<'_, T>) -> Result<EncodeOutput<T>>)
    }

    /// Returns the objective, or an error if it conflicts with the model or the options.
    pub(super) fn build_objective(&self) -> Result<Objective<'a>> {
        let settings = &self.model.settings;
        let objective =
            settings.build_objective(&self.options.solver_options, self.terms, T::IS_COMPLEX)?;
        if let Some(extension) = settings.calibration.as_ref().and(objective.describe_extension()) {
            let reason = format_args!(
                "a model with a noise calibration ignores artifacts itself, and does not take {extension}. \
                 Encode with its plain filters"
            );
            return Err(Error::invalid_data("calibration", reason));
        }
        objective.validate_preprocess(settings.preprocess)?;
        ensure!(
            !self.options.debias || self.terms.loss.is_none(),
            Error::invalid_parameter(
                "debias",
                true,
                "it requires a built-in loss, as inpainting does"
            )
        );
        Ok(objective)
    }

    fn select_target(&self) -> Result<Option<Target>> {
        let EncodeOptions { sparsity, error, .. } = self.options;
        if let (Some(_), Some(error)) = (sparsity, error) {
            let requirement = "must not be set together with `sparsity`";
            return Err(Error::invalid_parameter("error", error, requirement));
        }
        Ok(sparsity.map(Target::Sparsity).or(error.map(Target::Error)))
    }

    /// Returns the model's λ, and checks that signals with `peak` are at most `max_inverse_ratio`
    /// times smaller than its training data, and not far larger.
    fn select_model_lambda(
        &self,
        loss: LossKind,
        peak: f64,
        max_inverse_ratio: f64,
    ) -> Result<Option<f64>> {
        let settings = &self.model.settings;
        let lambda = settings.select_lambda(loss);
        let is_scale_free = settings.preprocess == Preprocess::Contrast || loss == LossKind::L1;
        let learned_peak = settings.peak.filter(|_| !is_scale_free);
        if let Some((lambda, learned_peak)) = lambda.zip(learned_peak) {
            ensure!(
                peak == 0.0
                    || (learned_peak / max_inverse_ratio..learned_peak * MAX_SCALE_RATIO)
                        .contains(&peak),
                Error::invalid_data(
                    "signals",
                    format_args!(
                        "their typical peak is {peak:.4e}, but the model's lambda {lambda:.4e} is for a peak of \
                         {learned_peak:.4e}, so their scale differs by a factor of {:.3e}. Rescale them, \
                         or set lambda or the lambda ratio",
                        peak / learned_peak
                    )
                )
            );
        }
        Ok(lambda)
    }

    /// Masks the artifacts of a calibrated model's `problem`, and returns the λ to solve it with,
    /// and the [`levels`](NoiseSurvey::levels) that multiply it. `requested` is that of the options.
    fn resolve_lambda(
        &self,
        requested: Option<Lambda>,
        problem: &mut ConditionedProblem<'_, T::Real>,
        objective: &Objective<'_>,
        non_negative: bool,
    ) -> Result<(f64, Option<Vec<f32>>)> {
        let settings = &self.model.settings;
        let model_lambda = match requested {
            None => {
                self.select_model_lambda(objective.loss, problem.peak, MAX_INVERSE_SCALE_RATIO)?
            }
            Some(_) => None,
        };
        let filter_size = measure_filters(&problem.filters, T::IS_COMPLEX);
        let given_lambda = requested.or(model_lambda.map(Lambda::Absolute));
        if let Some(lambda) = objective.resolve_l1_lambda(given_lambda, filter_size) {
            return Ok((lambda, None));
        }
        let mut survey = NoiseSurvey::UNCHANGED;
        if let Some((calibration, lambda)) = settings.calibration.as_ref().zip(settings.lambda) {
            // With a λ of its own, the data may have any scale.
            let scale = settings
                .peak
                .filter(|_| requested.is_some())
                .map_or(1.0, |peak| problem.peak / peak);
            let lambdas = Vec::from_iter(
                calibration.lambda_weights.iter().map(|weight| scale.min(1.0) * lambda * weight),
            );
            survey = mask_artifacts(problem, &lambdas, problem.peak, non_negative)?;
        }
        let signals = problem.inliers.as_ref().unwrap_or(&problem.batch).as_array();
        let resolve = |lambda: Lambda| lambda.resolve(&[signals], &self.model.filters.shape[2..]);
        // Inpainting needs codes for the whole signal, and not only for its events.
        let estimate = || {
            estimate_noise_lambda(signals, problem.filters.as_array())
                .filter(|_| !self.is_inpainting)
        };
        let lambda =
            requested.map(resolve).or(model_lambda.map(|lambda| survey.lambda_factor * lambda));
        let lambda = lambda.unwrap_or_else(|| {
            let default = estimate().unwrap_or_else(|| resolve(Lambda::DEFAULT));
            objective.limit_default_lambda(default, filter_size)
        });
        Ok((lambda, survey.levels.filter(|_| !self.is_inpainting)))
    }
}

/// Returns the size of the non-zero `filters`, whose norm is their root mean square.
fn measure_filters<T: Real>(filters: &CowArray<'_, T>, is_complex: bool) -> FilterSize {
    let parts = ModelParts { filters: filters.to_borrowed(), settings: Default::default() };
    let used_count = filters.shape[1] - parts.find_unused_filters().len();
    let norm = compute_norm(&filters.values) / (used_count.max(1) as f64).sqrt();
    FilterSize::new(norm, &filters.shape, is_complex)
}

fn compute_norm<T: Real>(values: &[T]) -> f64 {
    TensorView::from_row_major([values.len()], values).norm().to_double()
}

fn encode_batch<T: Scalar>(
    input: &EncodeInput<'_, T>,
    batch: SignalBatch<'_, T>,
) -> Result<EncodeOutput<T>> {
    let EncodeInput { model, options, groups, .. } = *input;
    let solver_options = options.solver_options;
    let control =
        solver_options.build_control(DEFAULT_ITERATION_LIMIT, DEFAULT_TOLERANCE, input.observer)?;
    let objective = &input.build_objective()?;
    let filters = model.filters.as_array();
    let boundary = solver_options.boundary.or(model.settings.boundary).unwrap_or_default();
    let signal_shape = batch.shape.clone();
    let mut shape = boundary.extend_shape(&signal_shape, filters.shape);
    let blurred_shape = objective.compute_blurred_shape(filters.shape, &signal_shape)?;
    let mut solver_shape = boundary.extend_shape(&signal_shape, &blurred_shape);
    [shape[0], solver_shape[0]] = [filters.shape[1]; 2];
    let extended_weights =
        input.weights.and_then(|weights| extend_weights(weights, &signal_shape, &shape));
    let weights = extended_weights
        .as_ref()
        .map(|(shape, values)| (&shape[..], &values[..]))
        .or(input.weights);
    let prior = Prior {
        weights,
        groups,
        ..objective.adapt_prior(model.settings.build_prior(&solver_options))
    };
    prior.validate(&shape)?;
    if let Some((start_shape, codes)) = input.start {
        ensure!(
            start_shape == shape,
            Error::shape_mismatch(
                ("start", start_shape),
                ("codes", &shape),
                "the starting codes must have the shape of the resulting codes"
            )
        );
        ensure_finite("the starting codes' non-zeros", &[codes.values.len()], &codes.values)?;
    }
    let target = input.select_target()?;
    let requested_lambda = solver_options
        .select_lambda()?
        .or(target.map(|_| Lambda::DEFAULT).filter(|_| objective.loss != LossKind::L1));

    let real_model = &model.to_real();
    let max_support = shape.get(2).copied().unwrap_or(1);
    let mut conditioned = condition_problem(real_model, batch.into_real(), objective, max_support)?;
    input.terms.psf.iter().try_for_each(|psf| conditioned.apply_blur(psf, boundary))?;
    let (lambda, levels) =
        input.resolve_lambda(requested_lambda, &mut conditioned, objective, prior.non_negative)?;
    let ConditionedProblem { mut batch, inliers, filters: solver_filters, removed, peak, .. } =
        conditioned;
    let filter_size = measure_filters(&solver_filters, T::IS_COMPLEX);
    let data_term = objective.build_data_term(lambda, filter_size, batch.as_array());
    let inlier_peak = inliers.map_or(0.0, |inliers| compute_max_abs_part(&inliers.values));
    let calibrated_weights = model.settings.calibration.as_ref().map(|calibration| {
        let weights = multiply_weights(weights, &calibration.lambda_weights);
        match levels {
            Some(levels) => multiply_by_levels(&weights, &levels, &shape, filters.shape[2]),
            None => Ok(weights),
        }
    });
    let calibrated_weights = calibrated_weights.transpose()?;
    let weights = calibrated_weights.as_ref().map(CowArray::as_parts).or(weights);
    let signal_norm = compute_norm(&batch.values);
    batch.pad(boundary, &blurred_shape)?;
    input.terms.psf.iter().try_for_each(|psf| align_signals(&mut batch, psf))?;

    let layout =
        CodeLayout { signal_shape: &signal_shape, shape: &shape, solver_shape: &solver_shape };
    let layout = (shape != solver_shape).then_some(&layout);
    let padded_weights =
        layout.zip(weights).map(|(layout, weights)| layout.insert_extra_weights(weights));
    let padded_weights = padded_weights.transpose()?;
    let weights = padded_weights.as_ref().map(CowArray::as_parts).or(weights);
    let start = input.start.map(|(_, codes)| codes);
    let padded_start = layout.zip(start).map(|(layout, codes)| layout.insert_extra_codes(codes));
    let start = padded_start.as_ref().or(start).map(split_codes);
    let has_groups = groups.is_some_and(|groups| groups.weight > 0.0);
    let (encode, schedule): (EncodeFn<T::Real>, _) =
        match objective.select_solver(solver_options.solver, has_groups) {
            Solver::Descent => (descent::encode, None),
            Solver::Admm => (admm::encode, input.schedule),
        };
    let mut problem = EncodeProblem {
        filters: solver_filters.as_array(),
        signals: batch.as_array(),
        prior: Prior { lambda, weights, ..prior },
        data_term,
        start: start.as_deref(),
        schedule,
        control,
    };
    let solve = |problem: &EncodeProblem<'_, T::Real>| solve_clipped(problem, encode, inlier_peak);
    let mut solution = match target {
        Some(target) => {
            let (lambda, solution) = search_lambda(target, &problem, &solve)?;
            problem =
                if lambda == problem.prior.lambda { problem } else { problem.with_lambda(lambda) };
            solution
        }
        None => solve(&problem)?,
    };
    if requested_lambda.is_none() && solution.codes.values.is_empty() {
        input.select_model_lambda(objective.loss, peak, MAX_INVERSE_SCALE_RATIO_WITHOUT_CODES)?;
    }
    if options.debias {
        let prior =
            Prior { non_negative: prior.non_negative, is_complex: T::IS_COMPLEX, ..Prior::ZERO };
        let problem = EncodeProblem { prior, start: Some(&solution.codes), ..problem };
        let refitted = solve_clipped(&problem, descent::refit, inlier_peak)?;
        let mut report = solution.report;
        report.iterations += refitted.report.iterations;
        report.stop = report.stop.max(refitted.report.stop);
        solution = Solution { report, ..refitted };
    }
    let is_finite = compute_max_abs_part(&solution.codes.values).is_finite();
    ensure!(
        is_finite,
        Error::overflow::<T>(
            "the code tensor (the filters are too small for these signals)",
            &shape
        )
    );
    let relative_error = if signal_norm > 0.0 { solution.residual_norm / signal_norm } else { 0.0 };
    let to_array = |parts| CowArray::new(&signal_shape, merge_parts(parts, signal_shape[0]));
    let [offset, gain] = removed.map(|part| part.map(to_array));
    let fingerprint = Some(model.compute_fingerprint());
    let entries = merge_codes(solution.codes);
    let entries =
        Cow::Owned(layout.map(|layout| layout.drop_extra_codes(&entries)).unwrap_or(entries));
    Ok(EncodeOutput {
        codes: CodeParts { shape, entries, offset, gain, boundary, fingerprint },
        lambda: problem.prior.lambda,
        huber_threshold: problem.data_term.huber_threshold(),
        relative_error,
        report: solution.report,
    })
}
