//! The data term, which both subproblems share.

use super::domain::{Domain, FourierSpectrum, inverse_transform};
use super::terms::LossSplitting;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// Minimizes `½ ‖operator * x − target‖² + ρ/2 ‖x − point‖²`, frequency by frequency.
pub(super) struct LeastSquares<'a, 'b, T: Real> {
    pub(super) domain: &'a Domain<'a>,
    operator: FourierSpectrum<T>,
    /// The splitting that moves `target`.
    pub(super) loss: &'a mut LossSplitting<'b, T>,
    /// Whether `operator * x` is the transpose of the signals' reconstruction.
    is_transposed: bool,
    target: FourierSpectrum<T>,
    /// The cached ρ and regularized pseudoinverse `(AᴴA + ρI)⁻¹ Aᴴ`, where `A` is `operator`.
    pseudoinverse: Option<(f64, FourierSpectrum<T>)>,
}

impl<'a, 'b, T: Real> LeastSquares<'a, 'b, T> {
    /// Creates the data term for iterations that continue from `start`.
    pub(super) fn new(
        domain: &'a Domain<'a>,
        operator: FourierSpectrum<T>,
        loss: &'a mut LossSplitting<'b, T>,
        is_transposed: bool,
        start: &Tensor<T, 3>,
    ) -> Result<Self> {
        let target = operator.t_product(&domain.transform(start)?)?;
        let mut term = Self { domain, operator, loss, is_transposed, target, pseudoinverse: None };
        term.update_target(&term.to_signals(&term.target)?)?;
        Ok(term)
    }

    fn to_signals(&self, spectrum: &FourierSpectrum<T>) -> Result<Tensor<T, 3>> {
        let tensor = inverse_transform(spectrum)?;
        Ok(if self.is_transposed { self.domain.transpose(&tensor) } else { tensor })
    }

    fn reconstruct_signals(&self, x: &Tensor<T, 3>) -> Result<Tensor<T, 3>> {
        self.to_signals(&self.operator.t_product(&self.domain.transform(x)?)?)
    }

    fn update_target(&mut self, reconstruction: &Tensor<T, 3>) -> Result<()> {
        let target = self.domain.transform(&self.loss.update_target(reconstruction)?)?;
        self.target = if self.is_transposed { target.t_transpose() } else { target };
        Ok(())
    }

    /// Returns the signals minus their reconstruction from `x`, with zeros at the missing samples.
    pub(super) fn compute_residual(&self, x: &Tensor<T, 3>) -> Result<Tensor<T, 3>> {
        Ok(self.loss.compute_residual(&self.reconstruct_signals(x)?))
    }

    /// Evaluates the proximal operator of the data term at `point`, with ρ = `penalty`.
    pub(super) fn apply_prox(&mut self, point: Tensor<T, 3>, penalty: f64) -> Result<Tensor<T, 3>> {
        let pseudoinverse = match self.pseudoinverse.take() {
            Some((cached_penalty, pseudoinverse)) if cached_penalty == penalty => pseudoinverse,
            _ => self.compute_pseudoinverse(T::from_double(penalty))?,
        };
        let residual = &self.target - &self.operator.t_product(&self.domain.transform(&point)?)?;
        let minimizer = inverse_transform(&pseudoinverse.t_product(&residual)?)? + point;
        self.pseudoinverse = Some((penalty, pseudoinverse));
        if !self.loss.is_target_constant() {
            self.update_target(&self.reconstruct_signals(&minimizer)?)?;
        }
        Ok(minimizer)
    }

    /// Computes `(AᴴA + ρI)⁻¹ Aᴴ`. By the Woodbury identity either Gram matrix can be used, so this
    /// factors the smaller.
    fn compute_pseudoinverse(&self, penalty: T) -> Result<FourierSpectrum<T>> {
        let operator = &self.operator;
        let adjoint = self.operator.t_transpose();
        if operator.shape()[0] < operator.shape()[1] {
            Ok(operator
                .t_product(&adjoint)?
                .plus_identity(penalty)?
                .t_solve_positive(operator)?
                .t_transpose())
        } else {
            adjoint.t_product(operator)?.plus_identity(penalty)?.t_solve_positive(&adjoint)
        }
    }
}
