//! The paper's solver: ADMM for the codes and for the filters, written on the t-product algebra.
//!
//! Equation numbers are those of Bibi and Ghanem (2017). Codes are dense here, and filters are
//! padded to the signals' extent. Tensors have their extents merged into one axis.

mod domain;
mod least_squares;
mod subproblems;
mod terms;

use self::domain::{Domain, inverse_transform, merge_extents, view_merged};
use self::least_squares::LeastSquares;
use self::subproblems::{CodeStep, FilterStep};
use self::terms::{LossSplitting, ScaledPenalty};
use super::complex::count_parts;
use super::descent::reseed_filters;
use super::loss::DataTerm;
use super::problem::{ArrayRef, EncodeProblem, LearnProblem, Solution};
use crate::scalar::compute_power_of_two_scale;
use crate::solver::{Admm, KktResidual, PenaltySchedule, Report, Trend};
use crate::support::error::ensure;
use crate::tensor::{Entries, Tensor, compute_max_abs_part};
use crate::{Error, Real, Result};

/// The minimum number of ADMM steps on a subproblem.
const MIN_STEPS: usize = 10;

/// The multiple of `MIN_STEPS` that the first code update gets after a warm start.
const WARM_START_STEP_FACTOR: usize = 4;

/// The objective is stable if it varies by at most the tolerance divided by this.
const STABILITY_MARGIN: f64 = 4.0;

/// The maximum ρ for the codes, in units of λ times the filter norm over the signals' RMS.
const CODE_PENALTY_FACTOR: f64 = 8.0;

/// The maximum ρ for the filters, in units of the mean energy of a filter's codes.
const FILTER_PENALTY_FACTOR: f64 = 4.0;

/// The ratio of the maximum ρ to the initial ρ.
const PENALTY_RANGE: f64 = 4.0;

/// The relative increase of ρ per step.
const PENALTY_GROWTH: f64 = 0.1;

/// A custom penalty's threshold is measured with a step that would shrink a typical code by this
/// fraction, if the threshold were the signals' RMS times the filter norm.
const PROBE_STEP: f64 = 1e-2;

/// Lower bounds on the number of arrays that a step holds at once.
struct CopyCounts {
    /// Copies of the dense codes.
    codes: usize,
    /// Copies of the filters, padded to the signals' extent.
    filters: usize,
}

/// Returns an error before any allocation if the arrays of one step do not fit in memory together.
fn ensure_workspace_fits<T>(
    signal_shape: &[usize],
    filter_count: usize,
    copies: CopyCounts,
) -> Result<()> {
    let plane_count = copies.codes * signal_shape[1] + copies.filters * signal_shape[0];
    crate::support::memory::ensure_array_fits::<T>(
        &[&[plane_count, filter_count], &signal_shape[2..]].concat(),
    )
    .map(drop)
}

pub(in crate::convolutional) fn encode<T: Real>(
    problem: &EncodeProblem<'_, T>,
) -> Result<Solution<T>> {
    ensure_workspace_fits::<T>(
        problem.signals.shape,
        problem.filters.shape[1],
        CopyCounts { codes: 6, filters: 4 },
    )?;
    let domain = &Domain::new(problem.signals.shape, problem.filters.shape);
    let (signals, signal_scale) = normalize_scale(view_merged(&problem.signals).to_tensor());
    let (filters, filter_scale) = normalize_scale(view_merged(&problem.filters).to_tensor());
    let operator = domain.transform(&domain.pad_filters(&filters)?)?;
    let missing = concatenate_masks(&[problem.signals])?;
    let is_complex = problem.prior.is_complex;
    let loss =
        &mut LossSplitting::new(problem.data_term, &signals, missing, signal_scale, is_complex)?;
    let loss_step = loss.step;
    let mut correlations =
        inverse_transform(&operator.t_transpose().t_product(&domain.transform(&signals)?)?)?;
    let shape = correlations.shape();
    let code_shape = domain.expand_shape(&correlations);
    let prior = &mut ScaledPenalty::new(problem.prior, &code_shape, signal_scale, filter_scale)?;
    let scales = ProblemScales::new(&filters, &signals);
    let threshold = scales.estimate_threshold(prior, shape, loss_step)?;
    let has_zero_test =
        matches!(problem.data_term, DataTerm::Squared) && problem.prior.custom.is_none();
    prior.apply_prox(&mut correlations, 1.0)?;
    let is_zero_optimal = has_zero_test && correlations.norm_max().is_zero();
    drop(correlations);

    let start = match problem.start.filter(|_| !is_zero_optimal) {
        Some(codes) => {
            Tensor::from_row_major(shape, codes.to_dense(&code_shape)?)
                * T::from_double(signal_scale / filter_scale)
        }
        None => Tensor::try_zeros(shape)?,
    };
    let data_term = LeastSquares::new(domain, operator, loss, false, &start)?;
    let penalty = match problem.schedule {
        Some(schedule) => rescale_schedule(schedule, filter_scale.powi(2))?,
        None => scales.choose_code_penalty::<T>(threshold),
    };
    let mut admm = Admm::new(start, penalty)?;
    let mut step = CodeStep { data_term, prior };
    let mut residual_norm = signals.norm().to_double();
    let tolerance = problem.control.tolerance.max(T::epsilon().to_double());
    let mut objectives = Vec::new();
    let objective_floor = residual_norm.powi(2) * T::epsilon().to_double() / loss_step;
    // Zero codes give no scale for the primal residual.
    let min_code_norm = if has_zero_test { 0.0 } else { tolerance.sqrt() * residual_norm };
    let mut is_stationary = false;
    let report = problem.control.iterate(|iteration| {
        let previous_codes = is_stationary.then(|| admm.solution.clone());
        let primal_residual = if is_zero_optimal { 0.0 } else { admm.step(&mut step)? };
        let residual = step.data_term.compute_residual(&admm.solution)?;
        residual_norm = residual.norm().to_double();
        let objective = step.data_term.loss.evaluate(&residual)? + step.prior.evaluate_result()?;
        objectives.push(objective);
        // ADMM's objective is not monotone, and can plateau while the primal residual is large. So
        // it must be stable, well within the tolerance, over the second half of the run, and the
        // primal residual must be small.
        let objective_size = objective.abs().max(objective_floor);
        let is_within_margin = |past_objective: &f64| {
            (past_objective - objective).abs() <= tolerance / STABILITY_MARGIN * objective_size
        };
        let is_objective_stable =
            iteration >= MIN_STEPS && objectives[iteration / 2..].iter().all(is_within_margin);
        let is_primal_feasible = primal_residual
            <= tolerance.sqrt() * admm.solution.norm().to_double().max(min_code_norm);
        is_stationary = is_objective_stable && is_primal_feasible;
        // The linear solves are too inexact for a first-order quantity to fall below √ε.
        let allowed_gap = tolerance.max(T::epsilon().to_double().sqrt()) * objective_size;
        let is_optimal = previous_codes.is_some_and(|previous_codes| {
            let rho =
                penalty.max.min(penalty.value * (1.0 + penalty.growth).powf(iteration as f64));
            let kkt = compute_dual_residual(
                &previous_codes,
                &admm.solution,
                rho / loss_step,
                threshold / loss_step,
            );
            objective.abs() <= allowed_gap
                || (kkt.first_order_gap <= allowed_gap && kkt.is_dual_feasible())
        });
        Ok((
            objective / signal_scale / signal_scale,
            is_zero_optimal || (is_stationary && is_optimal),
        ))
    })?;
    let codes = admm.solution * T::from_double(filter_scale / signal_scale);
    Ok(Solution {
        codes: Entries::from_dense(&code_shape, codes.as_slice())?,
        residual_norm: residual_norm / signal_scale,
        report,
    })
}

/// ADMM's dual residual `rho · (codes − previous_codes)` is the violation of the codes' optimality
/// conditions (Boyd et al., 2011, section 3.3).
fn compute_dual_residual<T: Real>(
    previous_codes: &Tensor<T, 3>,
    codes: &Tensor<T, 3>,
    rho: f64,
    threshold: f64,
) -> KktResidual {
    let evaluate_code = |(previous, current): (&T, &T)| {
        let magnitude = previous.abs().max(current.abs()).to_double();
        KktResidual::from_code(magnitude, rho * (*current - *previous).abs().to_double(), threshold)
    };
    previous_codes.as_slice().iter().zip(codes.as_slice()).map(evaluate_code).sum()
}

pub(in crate::convolutional) fn learn<T: Real>(
    problem: &LearnProblem<'_, T>,
) -> Result<(Vec<T>, Report)> {
    for [first, second] in problem.signals.array_windows().map(|pair| pair.map(|batch| batch.shape))
    {
        ensure!(
            first[2..] == second[2..],
            Error::shape_mismatch(
                ("source", first),
                ("source", second),
                "ADMM requires the same extent in all batches"
            )
        );
    }
    let domain = &Domain::new(problem.signals[0].shape, problem.start.shape);
    let batches = Vec::from_iter(problem.signals.iter().map(view_merged));
    let (signals, scale) = normalize_scale(Tensor::concatenate(1, &batches)?);
    let signal_shape = domain.expand_shape(&signals);
    ensure_workspace_fits::<T>(
        &signal_shape,
        problem.start.shape[1],
        CopyCounts { codes: 7, filters: 7 },
    )?;
    let constraint = problem.constraint;
    let missing = concatenate_masks(&problem.signals)?;
    let loss = &mut LossSplitting::new(
        problem.data_term,
        &signals,
        missing,
        scale,
        constraint.is_complex,
    )?;
    // The blur commutes with both factors, so each subproblem adds it to its operator.
    let transform_blurred = |factor: &Tensor<T, 3>| {
        let Some(psf) = problem.psf else { return domain.transform(factor) };
        let blurred = psf.blur_planes(&domain.expand_shape(factor), factor.as_slice(), true)?;
        domain.transform(&Tensor::from_row_major(factor.shape(), blurred))
    };
    let mut start = view_merged(&problem.start).to_tensor();
    constraint.project(start.as_mut_slice());
    let filter_count = start.shape()[1];
    start *= T::from_double(filter_count as f64).sqrt() / start.norm().max(T::epsilon());

    let mut code_shape = signal_shape.clone();
    code_shape[0] = filter_count;
    let prior = &mut ScaledPenalty::new(problem.prior, &code_shape, scale, 1.0)?;
    let scales = ProblemScales::new(&start, &signals);
    let threshold = scales.estimate_threshold(prior, merge_extents(&code_shape), loss.step)?;
    let penalty = scales.choose_code_penalty::<T>(threshold);
    let mut codes = Admm::new(Tensor::try_zeros(merge_extents(&code_shape))?, penalty)?;
    let mut filters = Admm::new(domain.pad_filters(&start)?, penalty)?;
    let mut trend = Trend::new(problem.control.tolerance);
    let mut residual = signals.clone();
    let report = problem.control.iterate(|iteration| {
        let part_count = count_parts(constraint.is_complex);
        let code_maps =
            codes.solution.as_slice().chunks(codes.solution.len() / filter_count * part_count);
        let unused =
            Vec::from_iter(code_maps.flat_map(|codes| {
                std::iter::repeat_n(compute_max_abs_part(codes) == 0.0, part_count)
            }));
        if iteration > 0 && unused.contains(&true) {
            let cropped_filters = domain.crop_filters(&filters.solution);
            let reseeded = reseed_filters(
                cropped_filters.as_slice(),
                constraint,
                ArrayRef::new(&signal_shape, residual.as_slice()),
                &unused,
            )?;
            filters.solution = domain.pad_filters(&Tensor::from_vec(start.shape(), reseeded)?)?;
        }
        let operator = transform_blurred(&filters.solution)?;
        let data_term = LeastSquares::new(domain, operator, loss, false, &codes.solution)?;
        let mut step = CodeStep { data_term, prior };
        let step_factor =
            if problem.is_warm_start && iteration == 0 { WARM_START_STEP_FACTOR } else { 1 };
        (0..step_factor * MIN_STEPS).try_for_each(|_| codes.step(&mut step).map(drop))?;

        // A filter's curvature is about the energy of its codes.
        let energy = codes.solution.norm().to_double().powi(2) / filter_count as f64;
        let operator = transform_blurred(&codes.solution)?.t_transpose();
        let transposed =
            LeastSquares::new(domain, operator, loss, true, &domain.transpose(&filters.solution))?;
        let mut step = FilterStep { transposed, constraint };
        filters.set_penalty(make_penalty_schedule(
            FILTER_PENALTY_FACTOR * energy.max(T::epsilon().to_double()),
        ));
        (0..MIN_STEPS).try_for_each(|_| filters.step(&mut step).map(drop))?;

        residual = step.transposed.compute_residual(&domain.transpose(&filters.solution))?;
        let objective = loss.evaluate(&residual)? + prior.evaluate_result()?;
        trend.record(objective);
        if let Some(on_filters) = problem.on_filters {
            on_filters(domain.crop_filters(&filters.solution).into_vec())?;
        }
        Ok((objective / scale / scale, trend.has_converged()))
    })?;
    Ok((domain.crop_filters(&filters.solution).into_vec(), report))
}

/// Returns the mask of the concatenated `batches`, which is empty if no sample is missing.
fn concatenate_masks<T: Real>(batches: &[ArrayRef<'_, T>]) -> Result<Vec<bool>> {
    if batches.iter().all(|batch| batch.missing.is_none()) {
        return Ok(Vec::new());
    }
    let build_mask = |batch: &ArrayRef<'_, T>| {
        let flags = batch.missing.map_or_else(|| vec![false; batch.values.len()], <[bool]>::to_vec);
        Tensor::from_row_major(merge_extents(batch.shape), flags)
    };
    Ok(Tensor::concatenate(1, &Vec::from_iter(batches.iter().map(build_mask)))?.into_vec())
}

/// The root mean squares of the filters' norms and of the samples.
struct ProblemScales {
    filter_norm: f64,
    signal_rms: f64,
}

impl ProblemScales {
    fn new<T: Real>(filters: &Tensor<T, 3>, signals: &Tensor<T, 3>) -> Self {
        Self {
            filter_norm: filters.norm().to_double() / (filters.shape()[1] as f64).sqrt(),
            signal_rms: signals.norm().to_double() / (signals.len() as f64).sqrt(),
        }
    }

    /// Returns the threshold of `prior` for codes of `shape`, in the objective times `loss_step`. That
    /// of a custom penalty is measured on random codes.
    fn estimate_threshold(
        &self,
        prior: &mut ScaledPenalty<'_>,
        shape: [usize; 3],
        loss_step: f64,
    ) -> Result<f64> {
        if let Some(threshold) = prior.threshold {
            return Ok(loss_step * threshold);
        }
        let code_rms = self.signal_rms / self.filter_norm;
        if !code_rms.is_normal() {
            return Ok(0.0);
        }
        let step = PROBE_STEP * loss_step / self.filter_norm.powi(2);
        let shrinkage =
            prior.measure_shrinkage(Tensor::<f64, 3>::random(shape, 0) * code_rms, step)?;
        // A pure constraint has no threshold, and gets a ρ of the squared filter norm.
        let fallback = self.signal_rms * self.filter_norm / CODE_PENALTY_FACTOR;
        Ok(if shrinkage > 0.0 { loss_step * shrinkage } else { fallback })
    }

    /// Chooses the penalty schedule for the codes. The paper's constants are specific to its data, so
    /// ρ is proportional to `threshold` over the signals' RMS, with a lower bound that keeps the
    /// systems of equation 13 solvable.
    fn choose_code_penalty<T: Real>(&self, threshold: f64) -> PenaltySchedule {
        let Self { filter_norm, signal_rms } = *self;
        let min_penalty = T::epsilon().to_double().cbrt() * filter_norm.powi(2);
        let penalty = (CODE_PENALTY_FACTOR * threshold * filter_norm / signal_rms).max(min_penalty);
        make_penalty_schedule(if penalty.is_normal() { penalty } else { 1.0 })
    }
}

/// Validates `schedule`, and rescales it for filters whose squares were multiplied by `factor`.
fn rescale_schedule(schedule: PenaltySchedule, factor: f64) -> Result<PenaltySchedule> {
    let PenaltySchedule { value, growth, max: max_penalty } = schedule;
    ensure!(
        0.0 < value && value <= max_penalty && max_penalty.is_finite() && growth >= 0.0,
        Error::invalid_parameter(
            "admm_schedule",
            (value, growth, max_penalty),
            "the penalty's (start, growth, max) must satisfy 0 < start <= max < inf and growth >= 0"
        )
    );
    Ok(PenaltySchedule { value: value * factor, growth, max: max_penalty * factor })
}

fn make_penalty_schedule(max_penalty: f64) -> PenaltySchedule {
    PenaltySchedule { value: max_penalty / PENALTY_RANGE, growth: PENALTY_GROWTH, max: max_penalty }
}

/// Scales `tensor` by a power of two to a maximum magnitude near 1, and returns it with the scale
/// factor.
fn normalize_scale<T: Real>(tensor: Tensor<T, 3>) -> (Tensor<T, 3>, f64) {
    let scale = compute_power_of_two_scale::<T>(compute_max_abs_part(tensor.as_slice()));
    (tensor * T::from_double(scale), scale)
}
