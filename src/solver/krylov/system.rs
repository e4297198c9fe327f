//! What the Krylov solvers share: validation, scaling, defaults and vector operations.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::scalar::{as_real_parts, as_real_parts_mut, compute_power_of_two_scale};
use crate::solver::operator::ensure_length;
use crate::solver::{Control, LinearOperator, Observer, Report, Stop};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Tensor, TensorView, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The default iteration limit is this many times the number of unknowns, plus `MIN_ITERATIONS`.
/// In exact arithmetic the factor would be 1.
const ITERATIONS_PER_UNKNOWN: usize = 10;
const MIN_ITERATIONS: usize = 100;

/// The number of vectors of the larger shape that a solver holds.
const VECTOR_COUNT: f64 = 6.0;

/// The result of an iterative solve.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T: Scalar, const N: usize> {
    /// The last iterate.
    pub x: Tensor<T, N>,
    /// How the run ended. Its objective is the norm of the residual.
    pub report: Report,
}

/// The stopping rules of a solver. `None` selects the default.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits<'a> {
    pub(super) iterations: Option<usize>,
    pub(super) tolerance: Option<f64>,
    pub(super) observer: Option<&'a dyn Observer>,
}

/// An operator on real parts.
pub(super) type RealMap<'a, R> = &'a dyn Fn(&[R], &mut [R]) -> Result<()>;

/// The system `A correction = residual` that remains after an initial guess. `residual` is not zero,
/// and is multiplied by `scale` so that its largest part is near 1.
pub(super) struct System<'a, R> {
    pub(super) forward: RealMap<'a, R>,
    pub(super) adjoint: RealMap<'a, R>,
    /// The shape of the operator's matrix.
    pub(super) matrix_shape: [usize; 2],
    pub(super) residual: Vec<R>,
    pub(super) scale: f64,
    /// The scaled norm of the residual that counts as converged.
    pub(super) target_norm: f64,
    pub(super) control: Control<'a>,
}

/// Solves a [`System`] into a correction that starts at zero.
pub(super) type Method<'a, R> = &'a dyn Fn(System<R>, &mut [R]) -> Result<Report>;

/// Runs `method` from the initial guess `x`, which it overwrites.
pub(super) fn solve_from_guess<T: Scalar>(
    operator: &dyn LinearOperator<T>,
    rhs: &[T],
    x: &mut [T],
    limits: Limits,
    method: Method<T::Real>,
) -> Result<Report> {
    let input_shape = operator.input_shape();
    let output_shape = operator.output_shape();
    ensure_length("rhs", rhs, &output_shape)?;
    ensure_length("x", x, &input_shape)?;
    ensure_finite("`rhs`", &output_shape, rhs)?;
    ensure_finite("`x`", &input_shape, x)?;
    let default_limit =
        x.len().saturating_mul(ITERATIONS_PER_UNKNOWN).saturating_add(MIN_ITERATIONS);
    let control = Control {
        limit: limits.iterations.unwrap_or(default_limit),
        tolerance: limits.tolerance.unwrap_or(get_epsilon::<T::Real>().powf(2.0 / 3.0)),
        observer: limits.observer,
    };
    control.validate()?;
    memory::ensure_copies_fit::<T>(&[x.len().max(rhs.len())], VECTOR_COUNT)?;

    let mut residual = memory::zeroed(&[as_real_parts(rhs).len()])?;
    if compute_max_abs_part(x) > 0.0 {
        operator.apply(x, cast_slice_mut(&mut residual))?;
    }
    combine(&mut residual, -1.0, as_real_parts(rhs), 1.0);
    let largest = compute_max_abs_part(&residual);
    ensure_finite_result(largest)?;
    if largest == 0.0 {
        return Ok(Report { objective: 0.0, iterations: 0, stop: Stop::Converged });
    }
    let scale = compute_power_of_two_scale::<T::Real>(largest);
    scale_vector(&mut residual, scale);
    let system = System {
        forward: &|input, output| operator.apply(cast_slice(input), cast_slice_mut(output)),
        adjoint: &|output, input| operator.apply_adjoint(cast_slice(output), cast_slice_mut(input)),
        matrix_shape: [rhs.len(), x.len()],
        target_norm: control.tolerance * compute_scaled_norm(as_real_parts(rhs), scale),
        residual,
        scale,
        control,
    };
    let mut correction = memory::zeroed(&[as_real_parts(x).len()])?;
    let report = method(system, &mut correction)?;
    combine(as_real_parts_mut(x), 1.0, &correction, 1.0 / scale);
    let is_finite = compute_max_abs_part(x).is_finite();
    ensure!(is_finite, Error::overflow::<T::Real>("the solution", &input_shape));
    Ok(report)
}

/// Returns zeros of the operator's input shape, or an error unless `rhs_shape` is its output shape
/// and both have order `N`.
pub(super) fn make_initial_guess<T: Scalar, const N: usize>(
    operator: &dyn LinearOperator<T>,
    rhs_shape: [usize; N],
) -> Result<Tensor<T, N>> {
    let output_shape = operator.output_shape();
    ensure!(
        output_shape == rhs_shape,
        Error::invalid_shape(
            "rhs",
            &rhs_shape,
            format_args!("the operator's output has shape {output_shape:?}")
        )
    );
    let input_shape = operator.input_shape();
    Tensor::try_zeros(input_shape[..].try_into().map_err(|_| {
        let requirement =
            format!("its input must have {N} axes, as `rhs` has: call `solve_in_place`");
        Error::invalid_shape("operator", &input_shape, requirement)
    })?)
}

/// Returns an error unless a norm or an inner product of the operator's results is finite.
pub(super) fn ensure_finite_result(value: f64) -> Result<f64> {
    ensure!(
        value.is_finite(),
        Error::invalid_data("operator", "its result contains NaN or overflows")
    );
    Ok(value)
}

pub(super) fn get_epsilon<R: Real>() -> f64 {
    R::epsilon().to_double()
}

/// `target = target_factor * target + factor * values`.
pub(super) fn combine<R: Real>(target: &mut [R], target_factor: f64, values: &[R], factor: f64) {
    let [target_factor, factor] = [target_factor, factor].map(R::from_double);
    Tensor::from_row_major([target.len()], target)
        .zip_apply(&view_vector(values), |a, b| target_factor * a + factor * b)
        .expect("the vectors have equal lengths");
}

pub(super) fn scale_vector<R: Real>(target: &mut [R], factor: f64) {
    let factor = R::from_double(factor);
    Tensor::from_row_major([target.len()], target).apply(|value| value * factor);
}

pub(super) fn compute_norm<R: Real>(values: &[R]) -> Result<f64> {
    ensure_finite_result(view_vector(values).norm().to_double())
}

pub(super) fn compute_dot<R: Real>(left: &[R], right: &[R]) -> Result<f64> {
    ensure_finite_result(view_vector(left).inner(&view_vector(right))?.to_double())
}

/// `scale` times the norm of `values`, which itself need not be representable.
fn compute_scaled_norm<R: Real>(values: &[R], scale: f64) -> f64 {
    match compute_norm(values) {
        Ok(norm) => norm * scale,
        Err(_) => {
            values.iter().map(|value| (value.to_double() * scale).powi(2)).sum::<f64>().sqrt()
        }
    }
}

fn view_vector<R: Real>(values: &[R]) -> TensorView<'_, R, 1> {
    TensorView::from_row_major([values.len()], values)
}

/// Defines the setters of a solver's `limits`.
macro_rules! define_limit_setters {
    ($lifetime:lifetime) => {
        /// Sets the iteration limit. The default is 100 plus 10 for each unknown.
        pub fn iterations(mut self, iterations: usize) -> Self {
            self.limits.iterations = Some(iterations);
            self
        }

        /// Sets the relative tolerance. The default is two thirds of the digits: 4e-11 in `f64` and
        /// 2e-5 in `f32`.
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.limits.tolerance = Some(tolerance);
            self
        }

        /// Sets an observer of the residual's norm, which can cancel the run.
        pub fn observer(mut self, observer: &$lifetime dyn $crate::solver::Observer) -> Self {
            self.limits.observer = Some(observer);
            self
        }
    };
}
pub(super) use define_limit_setters;
