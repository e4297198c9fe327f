//! Solving under a robust loss with gross outliers clipped, and verifying that this kept the optimum.

use std::borrow::Cow;
use std::ops::ControlFlow;

use crate::convolutional::impulses::{clip_samples, compute_clip_bound};
use crate::convolutional::solvers::complex::get_value_or_modulus;
use crate::convolutional::solvers::descent::decode;
use crate::convolutional::solvers::problem::{ArrayRef, EncodeFn, EncodeProblem, Solution};
use crate::solver::{Control, Step, Stop};
use crate::{Real, Result};

/// The factor on the bound after a reconstruction has come near a clipped sample.
const BOUND_GROWTH: f64 = 16.0;

/// Solves `problem` with `encode`. `inlier_peak` is the largest sample that is not an impulse.
pub(super) fn solve_clipped<T: Real>(
    problem: &EncodeProblem<'_, T>,
    encode: EncodeFn<T>,
    inlier_peak: f64,
) -> Result<Solution<T>> {
    let Some(loss) = problem.data_term.as_robust() else { return encode(problem) };
    let EncodeProblem { signals, filters, prior, control, .. } = *problem;
    let mut bound = compute_clip_bound(inlier_peak, loss, prior.is_complex);
    loop {
        let mut values = Cow::Borrowed(signals.values);
        let clipped = clip_samples(&mut values, signals.shape[0], bound, prior.is_complex);
        if clipped.is_empty() {
            return encode(problem);
        }
        let clipped_loss = loss.slope * clipped.iter().map(|(_, excess)| excess).sum::<f64>();
        let observer = |step: Step| {
            let step = Step { objective: step.objective + clipped_loss, ..step };
            control.observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
        };
        let mut solution = encode(&EncodeProblem {
            signals: ArrayRef { values: &values, ..signals },
            control: Control { observer: Some(&observer), ..control },
            ..*problem
        })?;
        solution.report.objective += clipped_loss;
        let mut fit = decode(filters, &solution.codes, signals.shape)?;
        let is_near_bound = |&(offsets, _): &([usize; 2], f64)| {
            get_value_or_modulus(&fit, offsets).abs() > bound / 2.0
        };
        if solution.report.stop != Stop::Cancelled && clipped.iter().any(is_near_bound) {
            bound *= BOUND_GROWTH;
            continue;
        }
        fit.iter_mut().zip(&*values).for_each(|(fit, &value)| *fit -= value);
        for (offsets, excess) in clipped {
            let error = get_value_or_modulus(&fit, offsets).abs();
            solution.residual_norm =
                solution.residual_norm.hypot(excess.sqrt() * (excess + 2.0 * error).sqrt());
        }
        return Ok(solution);
    }
}
