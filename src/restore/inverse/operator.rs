//! The data term of any linear operator, by conjugate gradients on the normal equations.

use super::splitting::{DataTerm, solve_by_splitting};
use super::{PlugAndPlay, Reconstructed};
use crate::restore::nonlocal::Layout;
use crate::solver::{ConjugateGradient, LinearOperator};
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::add_multiple;
use crate::tensor::{Tensor, compute_max_abs_part, compute_sum_of_squares, ensure_finite};
use crate::{Error, Real, Result};

/// The number of power iterations for the operator's norm, which only scales the schedule.
const POWER_ITERATION_COUNT: usize = 8;
/// The penalty of the first estimate, which is a ridge regression.
const INITIAL_PENALTY: f64 = 0.01;
/// The limits of conjugate gradients in one proximal map, which starts from the last one's result.
const MAX_INNER_ITERATIONS: usize = 30;
const INNER_TOLERANCE: f64 = 0.01;

/// `AᵀA / squared_norm + penalty`.
struct NormalEquations<'a, T> {
    operator: &'a dyn LinearOperator<T>,
    squared_norm: f64,
    penalty: f64,
}

impl<T: Real> LinearOperator<T> for NormalEquations<'_, T> {
    fn input_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()> {
        let mut image = memory::zeroed(&self.operator.output_shape())?;
        self.operator.apply(input, &mut image)?;
        scale_values(&mut image, self.squared_norm.recip());
        self.operator.apply_adjoint(&image, output)?;
        add_multiple(output, T::from_double(self.penalty), input);
        Ok(())
    }

    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()> {
        self.apply(output, input)
    }
}

struct OperatorTerm<'a, T> {
    equations: NormalEquations<'a, T>,
    /// `Aᵀy / squared_norm`, in units of the noise.
    backprojection: Vec<T>,
}

impl<T: Real> DataTerm<T> for OperatorTerm<'_, T> {
    fn apply_prox(&mut self, prior: &[T], penalty: f64, x: &mut [T]) -> Result<()> {
        self.equations.penalty = penalty;
        // Solving for the step makes the tolerance relative to the warm start's residual.
        let mut gradient = memory::zeroed(&[x.len()])?;
        self.equations.apply(x, &mut gradient)?;
        add_multiple(&mut gradient, -T::one(), &self.backprojection);
        add_multiple(&mut gradient, T::from_double(-penalty), prior);
        let mut step = memory::zeroed(&[x.len()])?;
        let solver = ConjugateGradient::new().iterations(MAX_INNER_ITERATIONS);
        solver.tolerance(INNER_TOLERANCE).solve_in_place(&self.equations, &gradient, &mut step)?;
        add_multiple(x, -T::one(), &step);
        Ok(())
    }
}

fn scale_values<T: Real>(values: &mut [T], factor: f64) {
    values.iter_mut().for_each(|value| *value = T::from_double(value.to_double() * factor));
}

/// Estimates the largest eigenvalue of `AᵀA` by power iteration.
fn estimate_squared_norm<T: Real>(operator: &dyn LinearOperator<T>, length: usize) -> Result<f64> {
    let equations = NormalEquations { operator, squared_norm: 1.0, penalty: 0.0 };
    // A constant is close to the leading eigenvector of a blur.
    let mut vector = (Tensor::<T, 1>::random([length], 0) + T::one()).into_vec();
    let mut image = memory::zeroed(&[length])?;
    let mut norm = compute_sum_of_squares(&vector).sqrt();
    for _ in 0..POWER_ITERATION_COUNT {
        scale_values(&mut vector, norm.recip());
        equations.apply(&vector, &mut image)?;
        std::mem::swap(&mut vector, &mut image);
        norm = compute_sum_of_squares(&vector).sqrt();
        ensure!(
            norm.is_normal(),
            Error::invalid_data("operator", format_args!("its squared norm is {norm}"))
        );
    }
    Ok(norm)
}

/// [`PlugAndPlay::solve`] for run-time shapes.
pub(super) fn solve_operator_problem<T: Real>(
    settings: &PlugAndPlay<'_>,
    operator: &dyn LinearOperator<T>,
    measurements: &[T],
) -> Result<Reconstructed<Vec<T>>> {
    let control = settings.make_control()?;
    let sigma = settings.options.sigma.unwrap_or(0.0);
    ensure!(
        sigma > 0.0,
        Error::invalid_parameter(
            "sigma",
            settings.options.sigma,
            "must be positive for an operator"
        )
    );
    ensure_finite("the measurements", &operator.output_shape(), measurements)?;
    let shape = operator.input_shape();
    let mut backprojection: Vec<T> = memory::zeroed(&shape)?;
    let squared_norm = estimate_squared_norm(operator, backprojection.len())?;
    operator.apply_adjoint(measurements, &mut backprojection)?;
    let unit = sigma / squared_norm.sqrt();
    scale_values(&mut backprojection, (squared_norm * unit).recip());

    let mut estimate = memory::zeroed(&shape)?;
    let equations = NormalEquations { operator, squared_norm, penalty: 0.0 };
    let data_term = &mut OperatorTerm { equations, backprojection };
    data_term.apply_prox(&memory::zeroed(&shape)?, INITIAL_PENALTY, &mut estimate)?;
    let count = estimate.len() as f64;
    let mean = estimate.iter().map(|value| value.to_double()).sum::<f64>() / count;
    let signal_level = (compute_sum_of_squares(&estimate) / count - mean * mean).max(0.0).sqrt();
    let layout = Layout { channel_count: shape[0], extent: &shape[1..], frame_axis: None };
    let stop = solve_by_splitting(data_term, &mut estimate, layout, signal_level, &[], &control)?;
    scale_values(&mut estimate, unit);
    ensure!(
        compute_max_abs_part(&estimate).is_finite(),
        Error::overflow::<T>("the result", &shape)
    );
    Ok(Reconstructed { signals: estimate, noise: Tensor::from_fn([shape[0], 1], |_| sigma), stop })
}
