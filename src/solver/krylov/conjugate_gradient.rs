//! Preconditioned conjugate gradients (Hestenes and Stiefel 1952), with the residual recomputed
//! before convergence is reported.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Solution;
use super::system::{
    Limits, RealMap, System, combine, compute_dot, compute_norm, define_limit_setters, get_epsilon,
    make_initial_guess, scale_vector, solve_from_guess,
};
use crate::scalar::precompiled;
use crate::solver::{LinearOperator, Report};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Real, Result, Scalar};

/// A restart that leaves more than this fraction of the residual has reached its rounding errors.
const STAGNATION_RATIO: f64 = 0.5;

/// A residual that stagnates has converged only if it is below this power of the machine epsilon,
/// relative to the initial one. That of a singular system is larger.
const STAGNATION_EXPONENT: f64 = 1.0 / 3.0;

/// Solves `A x = rhs` for a Hermitian positive definite [`LinearOperator`]. It never applies the
/// adjoint.
///
/// It converges when the recomputed residual has `‖r‖ ≤ tolerance ‖rhs‖`, or when rounding errors
/// keep a small residual from falling further.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::random([12, 4, 6], 0);
/// let gram = a.t_transpose().t_product(&a)?;
/// let y = Tensor::random([4, 1, 6], 1);
/// let solution = ConjugateGradient::new().solve(&ProductOperator::new(&gram, 1)?, &y)?;
/// assert!((solution.x - gram.t_solve(&y)?).norm() < 1e-9);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "cg", alias = "pcg")]
#[derive(Clone, Copy)]
pub struct ConjugateGradient<'a, T: Scalar> {
    limits: Limits<'a>,
    preconditioner: Option<&'a dyn LinearOperator<T>>,
}

impl<T: Scalar> Default for ConjugateGradient<'_, T> {
    fn default() -> Self {
        Self { limits: Limits::default(), preconditioner: None }
    }
}

impl<T: Scalar> std::fmt::Debug for ConjugateGradient<'_, T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("ConjugateGradient")
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

impl<'a, T: Scalar> ConjugateGradient<'a, T> {
    /// The solver with default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a Hermitian positive definite approximation of `A⁻¹`.
    pub fn preconditioner(self, preconditioner: &'a dyn LinearOperator<T>) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    define_limit_setters!('a);

    /// Solves from zero, for an operator whose input and output have order `N`.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if `rhs` does not have the operator's output shape, and those of
    /// [`solve_in_place`](Self::solve_in_place).
    pub fn solve<const N: usize>(
        &self,
        operator: &dyn LinearOperator<T>,
        rhs: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Solution<T, N>> {
        let mut x = make_initial_guess(operator, rhs.shape())?;
        let report = self.solve_in_place(operator, &rhs.to_contiguous(), x.as_mut_slice())?;
        Ok(Solution { x, report })
    }

    /// Solves from the initial guess `x`, and overwrites it. The slices are row-major, of any order.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the operator and the preconditioner do not map one shape to
    ///   itself.
    /// - [`Error::NotPositiveDefinite`] if the iteration shows that one of them is not.
    /// - Those of [`Lsqr::solve_in_place`](super::Lsqr::solve_in_place).
    pub fn solve_in_place(
        &self,
        operator: &dyn LinearOperator<T>,
        rhs: &[T],
        x: &mut [T],
    ) -> Result<Report> {
        fn dispatch<R: Real>(
            system: System<R>,
            x: &mut [R],
            precondition: RealMap<R>,
        ) -> Result<Report> {
            precompiled!(R: Real, run_iteration(system: System<R>, x: &mut [R], precondition: RealMap<R>) -> Result<Report>)
        }
        let shape = operator.input_shape();
        let preconditioner_shapes =
            self.preconditioner.iter().flat_map(|map| [map.input_shape(), map.output_shape()]);
        for other_shape in preconditioner_shapes.chain([operator.output_shape()]) {
            let requirement = "the operator and the preconditioner must map one shape to itself";
            ensure!(
                other_shape == shape,
                Error::shape_mismatch(
                    ("operator", &shape),
                    ("operator", &other_shape),
                    requirement
                )
            );
        }
        let precondition = |residual: &[T::Real], target: &mut [T::Real]| {
            let Some(preconditioner) = self.preconditioner else {
                target.copy_from_slice(residual);
                return Ok(());
            };
            preconditioner.apply(cast_slice(residual), cast_slice_mut(target))
        };
        solve_from_guess(operator, rhs, x, self.limits, &|system, x| {
            dispatch(system, x, &precondition)
        })
    }
}

fn run_iteration<R: Real>(
    system: System<R>,
    x: &mut [R],
    precondition: RealMap<R>,
) -> Result<Report> {
    let System { forward, matrix_shape, residual: rhs, scale, target_norm, control, .. } = system;
    let ensure_positive = |what, value: f64| {
        ensure!(value > 0.0, Error::not_positive_definite(what, &matrix_shape, &[]));
        Ok::<_, Error>(value)
    };
    let rhs_norm = compute_norm(&rhs)?;
    let check_norm = target_norm.max(get_epsilon::<R>() * rhs_norm);
    let max_stagnant_norm = get_epsilon::<R>().powf(STAGNATION_EXPONENT) * rhs_norm;
    let mut residual = memory::copy_to_vec(&rhs);
    let mut direction = memory::zeroed(&[x.len()])?;
    let mut buffer = memory::zeroed(&[x.len()])?;
    // The previous `rᴴ M r`, over the norm by which `direction` was divided. Infinity restarts.
    let mut previous_weight = f64::INFINITY;
    let mut restart_norm = f64::INFINITY;
    control.iterate(|_| {
        precondition(&residual, &mut buffer)?;
        let weight = ensure_positive("the preconditioner", compute_dot(&residual, &buffer)?)?;
        combine(&mut direction, weight / previous_weight, &buffer, 1.0);
        // A unit direction keeps the curvature in range at any magnitude of the operator.
        let direction_norm = compute_norm(&direction)?;
        scale_vector(&mut direction, direction_norm.recip());
        previous_weight = weight / direction_norm;
        forward(&direction, &mut buffer)?;
        let step =
            previous_weight / ensure_positive("the operator", compute_dot(&direction, &buffer)?)?;
        combine(x, 1.0, &direction, step);
        combine(&mut residual, 1.0, &buffer, -step);
        let norm = compute_norm(&residual)?;
        if norm > check_norm {
            return Ok((norm / scale, false));
        }
        // The recurrence drifts from the true residual, so restart from that.
        forward(x, &mut residual)?;
        combine(&mut residual, -1.0, &rhs, 1.0);
        let norm = compute_norm(&residual)?;
        let is_stagnant = norm > STAGNATION_RATIO * restart_norm && norm <= max_stagnant_norm;
        restart_norm = norm;
        previous_weight = f64::INFINITY;
        Ok((norm / scale, norm <= target_norm || is_stagnant))
    })
}
