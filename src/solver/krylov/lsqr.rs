//! LSQR (Paige and Saunders 1982): Golub-Kahan bidiagonalization, with the small least-squares
//! problem updated by Givens rotations.

use super::Solution;
use super::system::{
    Limits, System, combine, compute_norm, define_limit_setters, get_epsilon, make_initial_guess,
    scale_vector, solve_from_guess,
};
#[cfg(doc)]
use crate::Error;
use crate::scalar::precompiled;
use crate::solver::{LinearOperator, Report, Stop};
use crate::support::error::ensure_not_negative;
use crate::support::memory;
use crate::tensor::{Storage, Tensor};
use crate::{Real, Result, Scalar};

/// Minimizes `‖A x − rhs‖² + damping² ‖x − x₀‖²` for any [`LinearOperator`], where `x₀` is the
/// initial guess. Of several minimizers it finds the nearest to `x₀`.
///
/// With the residual `r` of the damped system, it converges when `‖r‖ ≤ tolerance ‖rhs‖` or
/// `‖Aᴴ r‖ ≤ tolerance ‖A‖ ‖r‖`. On an ill-posed problem, a small iteration limit regularizes.
///
/// ```
/// # use tubal::prelude::*;
/// let blur = KroneckerSum::new(vec![Tensor::<f64, 3>::random([2, 8, 4], 0); 2])?;
/// let x = Tensor::random([16, 1], 1);
/// let solution = Lsqr::new().solve(&blur, &blur.apply(&x)?)?;
/// assert_eq!(solution.report.stop, Stop::Converged);
/// assert!((solution.x - x).norm() < 1e-8);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Lsqr<'a> {
    limits: Limits<'a>,
    damping: f64,
}

impl<'a> Lsqr<'a> {
    /// The solver with default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the weight of Tikhonov regularization. The default is 0.
    pub fn damping(self, damping: f64) -> Self {
        Self { damping, ..self }
    }

    define_limit_setters!('a);

    /// Solves from `x₀ = 0`, for an operator whose input and output both have order `N`.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if `rhs` does not have the operator's output shape, or its input has
    /// another order, and those of [`solve_in_place`](Self::solve_in_place).
    pub fn solve<T: Scalar, const N: usize>(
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
    /// - [`Error::InvalidShape`] if the length of `rhs` or `x` does not match the operator.
    /// - [`Error::InvalidParameter`] if an option is out of range.
    /// - [`Error::NotFinite`] if `rhs` or `x` contains NaN or infinity, or [`Error::InvalidData`] if
    ///   a result of the operator does.
    /// - [`Error::Overflow`] or [`Error::TooLarge`] if the solution overflows or does not fit in
    ///   memory.
    /// - Any error of the operator.
    pub fn solve_in_place<T: Scalar>(
        &self,
        operator: &dyn LinearOperator<T>,
        rhs: &[T],
        x: &mut [T],
    ) -> Result<Report> {
        fn dispatch<R: Real>(system: System<R>, x: &mut [R], damping: f64) -> Result<Report> {
            precompiled!(R: Real, run_lsqr(system: System<R>, x: &mut [R], damping: f64) -> Result<Report>)
        }
        ensure_not_negative("damping", self.damping)?;
        solve_from_guess(operator, rhs, x, self.limits, &|system, x| {
            dispatch(system, x, self.damping)
        })
    }
}

/// The variables have the names of the paper.
fn run_lsqr<R: Real>(system: System<R>, x: &mut [R], damping: f64) -> Result<Report> {
    let System { forward, adjoint, residual: mut u, scale, target_norm, control, .. } = system;
    let mut phi_bar = normalize(&mut u)?;
    let mut v = memory::zeroed(&[x.len()])?;
    adjoint(&u, &mut v)?;
    let mut alpha = normalize(&mut v)?;
    if alpha == 0.0 {
        return Ok(Report { objective: phi_bar / scale, iterations: 0, stop: Stop::Converged });
    }
    let mut w = memory::copy_to_vec(&v);
    let mut buffer = memory::zeroed(&[u.len().max(v.len())])?;
    let mut rho_bar = alpha;
    // A lower bound on the spectral norm of the damped operator.
    let mut operator_norm = 0.0f64;
    // The norm of the residual's part that the damping rotations have split off.
    let mut damped_norm = 0.0f64;
    // Below this, rounding errors would enter the null space of a rank-deficient operator.
    let gradient_tolerance = control.tolerance.max(get_epsilon::<R>());
    control.iterate(|_| {
        let product = &mut buffer[..u.len()];
        forward(&v, product)?;
        combine(&mut u, -alpha, product, 1.0);
        let beta = normalize(&mut u)?;
        operator_norm = operator_norm.max(alpha.hypot(beta).hypot(damping));
        let product = &mut buffer[..v.len()];
        adjoint(&u, product)?;
        combine(&mut v, -beta, product, 1.0);
        alpha = normalize(&mut v)?;

        let rho_damped = rho_bar.hypot(damping);
        damped_norm = damped_norm.hypot(damping / rho_damped * phi_bar);
        phi_bar *= rho_bar / rho_damped;
        let rho = rho_damped.hypot(beta);
        let cosine = rho_damped / rho;
        let sine = beta / rho;
        combine(x, 1.0, &w, cosine * phi_bar / rho);
        combine(&mut w, -sine * alpha / rho, &v, 1.0);
        rho_bar = -cosine * alpha;
        phi_bar *= sine;

        let residual_norm = phi_bar.hypot(damped_norm);
        let gradient_norm = (rho_bar * phi_bar).abs();
        let has_converged = residual_norm <= target_norm
            || gradient_norm <= gradient_tolerance * operator_norm * residual_norm;
        Ok((residual_norm / scale, has_converged))
    })
}

/// Scales `vector` to unit norm, and returns its previous norm. A subnormal norm counts as 0.
fn normalize<R: Real>(vector: &mut [R]) -> Result<f64> {
    let norm = compute_norm(vector)?;
    if norm < R::min_positive_value().to_double() {
        return Ok(0.0);
    }
    scale_vector(vector, norm.recip());
    Ok(norm)
}
