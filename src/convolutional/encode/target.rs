//! The search for the λ that gives a target sparsity or relative error.

use crate::convolutional::solvers::complex::count_parts;
use crate::convolutional::solvers::problem::{EncodeProblem, Solution};
use crate::solver::Stop;
use crate::support::error::ensure;
use crate::tensor::TensorView;
use crate::{Error, Real, Result};

/// The relative margin by which a result may be below its limit.
const TARGET_TOLERANCE: f64 = 0.03;

/// The initial estimate of the log-log slope: the error grows, and the non-zero count decreases,
/// about as λ to this power.
const DEFAULT_SLOPE: f64 = 0.75;

/// Below this log-log slope, λ is considered to have no effect.
const MIN_SLOPE: f64 = 0.02;

/// The maximum number of solves after the first.
const MAX_TRIALS: usize = 24;

/// The lower bound on the ratio of a metric to its limit, which keeps the logarithm finite.
const MIN_METRIC_RATIO: f64 = 1e-3;

/// The search stalls if the slope is below `MIN_SLOPE` after λ has been divided by more than this.
const STALL_LAMBDA_RATIO: f64 = 100.0;

/// The search ends when the bracket on ln λ is narrower than this.
const MIN_BRACKET_WIDTH: f64 = 1e-4;

/// The maximum change of ln λ in one secant step.
const MAX_LOG_STEP: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    /// The minimum fraction of the codes that are zero.
    Sparsity(f64),
    /// The maximum ratio of the residual's norm to the signals' norm.
    Error(f64),
}

/// Returns the λ that meets `target` with the smallest margin, and its solution. The λ of `problem`
/// is the initial guess.
///
/// Uses the secant method on ln λ, safeguarded by bisection. Each solve is warm-started from the
/// previous one.
pub(super) fn search_lambda<T: Real>(
    target: Target,
    problem: &EncodeProblem<'_, T>,
    encode: &dyn Fn(&EncodeProblem<'_, T>) -> Result<Solution<T>>,
) -> Result<(f64, Solution<T>)> {
    let part_count = count_parts(problem.prior.is_complex);
    let channel_count = problem.filters.shape[0] / part_count;
    let filter_count = problem.filters.shape[1] / part_count;
    let position_count: usize = problem.signals.shape[1..].iter().product();
    let code_count = (position_count * filter_count) as f64;
    let signal_norm =
        TensorView::from_row_major([problem.signals.values.len()], problem.signals.values)
            .norm()
            .to_double();
    let (name, target_value, sign) = match target {
        Target::Sparsity(fraction) => ("sparsity", fraction, -1.0),
        Target::Error(fraction) => ("error", fraction, 1.0),
    };
    ensure!(
        target_value > 0.0 && target_value < 1.0,
        Error::invalid_parameter(name, target_value, "must be strictly between 0 and 1")
    );
    // The metric must not exceed `limit`. `sign` is the sign of its derivative with respect to λ.
    let limit = if sign < 0.0 {
        ((1.0 - target_value) * code_count).floor() + 0.5
    } else {
        target_value * signal_norm
    };
    let compute_metric = |solution: &Solution<T>| {
        let codes = solution.codes.offsets.chunk_by(|a, b| a / part_count == b / part_count);
        if sign < 0.0 { codes.count() as f64 } else { solution.residual_norm }
    };
    let make_unmet_error = |solution: &Solution<T>| {
        let nearest = if sign < 0.0 {
            1.0 - compute_metric(solution) / code_count
        } else {
            compute_metric(solution) / signal_norm
        };
        Error::UnreachableTarget { name, target: target_value, nearest }
    };
    // A run with a penalty schedule need not converge: its codes can be denser, and depend on the
    // starting point.
    let converges = problem.schedule.is_none();
    let min_sparsity = 1.0 - channel_count as f64 / filter_count as f64;
    ensure!(
        sign > 0.0 || target_value >= min_sparsity || !converges,
        Error::invalid_parameter(
            name,
            target_value,
            format_args!(
                "must be at least {min_sparsity:.4} with {filter_count} filters for {channel_count} channels"
            )
        )
    );

    let mut lambda = problem.prior.lambda;
    ensure!(
        lambda > 0.0 || signal_norm == 0.0,
        Error::invalid_parameter(
            "lambda",
            lambda,
            format_args!("must be positive as the initial guess for the `{name}` target")
        )
    );
    let mut solution = encode(problem)?;
    let mut iterations = solution.report.iterations;
    // The values of ln λ that are known to be too low and too high.
    let mut lower_bound = f64::NEG_INFINITY;
    let mut upper_bound = f64::INFINITY;
    // The previous trial's ln λ and deviation.
    let mut previous = None::<(f64, f64)>;
    let mut best = None;
    let mut had_nonzeros = false;
    for _ in 0..MAX_TRIALS {
        let deviation = ((compute_metric(&solution) / limit).max(MIN_METRIC_RATIO).ln()
            + TARGET_TOLERANCE / 2.0)
            * sign;
        let is_met = compute_metric(&solution) <= limit;
        if (is_met
            && compute_metric(&solution) + f64::from(sign < 0.0)
                >= limit * (1.0 - TARGET_TOLERANCE))
            || signal_norm == 0.0
            || solution.report.stop == Stop::Cancelled
        {
            solution.report.iterations = iterations;
            return Ok((lambda, solution));
        }
        let log_lambda = lambda.ln();
        if deviation > 0.0 {
            upper_bound = log_lambda;
        } else {
            lower_bound = log_lambda;
        }
        let slope = previous.map_or(DEFAULT_SLOPE, |(previous_log_lambda, previous_deviation)| {
            (deviation - previous_deviation) / (log_lambda - previous_log_lambda)
        });
        // While all codes are zero, the slope is zero for any λ, which is not a stall.
        let is_flat = slope < MIN_SLOPE && had_nonzeros;
        had_nonzeros = !solution.codes.values.is_empty();
        let is_stalled = is_flat
            && lower_bound.is_infinite()
            && lambda < problem.prior.lambda / STALL_LAMBDA_RATIO;
        if is_stalled || upper_bound - lower_bound < MIN_BRACKET_WIDTH {
            break;
        }
        let next_log_lambda =
            log_lambda - (deviation / slope.max(MIN_SLOPE)).clamp(-MAX_LOG_STEP, MAX_LOG_STEP);
        let next_log_lambda = if lower_bound < next_log_lambda && next_log_lambda < upper_bound {
            next_log_lambda
        } else {
            lower_bound.midpoint(upper_bound)
        };
        let next_problem = EncodeProblem {
            start: converges.then_some(&solution.codes).or(problem.start),
            ..problem.with_lambda(next_log_lambda.exp())
        };
        let next_solution = encode(&next_problem)?;
        iterations += next_solution.report.iterations;
        let previous_solution = std::mem::replace(&mut solution, next_solution);
        best = if is_met { Some((lambda, previous_solution)) } else { best };
        lambda = next_log_lambda.exp();
        previous = Some((log_lambda, deviation));
    }
    // In a small problem the metric can skip the accepted interval. The closest result within the
    // limit is then returned.
    let error = make_unmet_error(&solution);
    let best = if compute_metric(&solution) <= limit { Some((lambda, solution)) } else { best };
    let (lambda, mut solution) = best.filter(|_| lower_bound.is_finite()).ok_or(error)?;
    solution.report.iterations = iterations;
    Ok((lambda, solution))
}
