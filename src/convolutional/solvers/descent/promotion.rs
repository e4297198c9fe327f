//! Continuing in `f64` a solve whose remaining steps are too small for `f32` codes.

use std::ops::ControlFlow;

use crate::convolutional::solvers::prior::Prior;
use crate::convolutional::solvers::problem::{ArrayRef, EncodeFn, EncodeProblem, Solution};
use crate::solver::{Control, Step};
use crate::tensor::Entries;
use crate::{Real, Result};

/// Runs `encode` from the `partial` solution of `problem`, for the iterations that remain.
/// Rounding its result to `T` changes the objective only to second order.
pub(super) fn continue_in_f64<T: Real>(
    problem: &EncodeProblem<'_, T>,
    partial: &Solution<T>,
    encode: EncodeFn<f64>,
) -> Result<Solution<T>> {
    let to_f64 = |values: &[T]| Vec::from_iter(values.iter().map(|value| value.to_double()));
    let EncodeProblem { filters, signals, prior, control, .. } = *problem;
    let Prior { lambda, weights, ridge, non_negative, groups, custom, is_complex } = prior;
    let weights = weights.map(|(shape, values)| (shape, to_f64(values)));
    let weights = weights.as_ref().map(|(shape, values)| (*shape, &values[..]));
    let start =
        Entries { offsets: partial.codes.offsets.clone(), values: to_f64(&partial.codes.values) };

    let completed_iterations = partial.report.iterations;
    let observer = |step: Step| {
        let step =
            Step { iteration: completed_iterations + step.iteration, limit: control.limit, ..step };
        control.observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
    };
    let Solution { codes, residual_norm, mut report } = encode(&EncodeProblem {
        filters: ArrayRef::new(filters.shape, &to_f64(filters.values)),
        signals: ArrayRef {
            shape: signals.shape,
            values: &to_f64(signals.values),
            missing: signals.missing,
        },
        prior: Prior { lambda, weights, ridge, non_negative, groups, custom, is_complex },
        data_term: problem.data_term,
        start: Some(&start),
        schedule: None,
        control: Control {
            limit: control.limit - completed_iterations,
            tolerance: control.tolerance.max(T::epsilon().to_double()),
            observer: Some(&observer),
        },
    })?;
    report.iterations += completed_iterations;
    let rounded = codes.offsets.into_iter().zip(codes.values.into_iter().map(T::from_double));
    Ok(Solution { codes: Entries::from_pairs(rounded.collect()), residual_norm, report })
}
