//! The two proximal operators of each ADMM subproblem.

use super::least_squares::LeastSquares;
use super::terms::ScaledPenalty;
use crate::convolutional::solvers::constraint::Constraint;
use crate::solver::Splitting;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// Subproblem 1: the codes, under fixed filters.
pub(super) struct CodeStep<'a, 'b, T: Real> {
    pub(super) data_term: LeastSquares<'a, 'b, T>,
    pub(super) prior: &'a mut ScaledPenalty<'b>,
}

impl<T: Real> Splitting<T, 3> for CodeStep<'_, '_, T> {
    /// Equation 13.
    fn apply_data_prox(&mut self, point: Tensor<T, 3>, penalty: f64) -> Result<Tensor<T, 3>> {
        self.data_term.apply_prox(point, penalty)
    }

    /// Equation 14.
    fn apply_regularizer_prox(
        &mut self,
        mut point: Tensor<T, 3>,
        penalty: f64,
    ) -> Result<Tensor<T, 3>> {
        self.prior.apply_prox(&mut point, self.data_term.loss.step / penalty)?;
        Ok(point)
    }
}

/// Subproblem 2: the filters, under fixed codes. Its transpose has the same least-squares form as
/// [`CodeStep`].
pub(super) struct FilterStep<'a, 'b, T: Real> {
    pub(super) transposed: LeastSquares<'a, 'b, T>,
    pub(super) constraint: &'a Constraint,
}

impl<T: Real> Splitting<T, 3> for FilterStep<'_, '_, T> {
    /// Equation 17.
    fn apply_data_prox(&mut self, point: Tensor<T, 3>, penalty: f64) -> Result<Tensor<T, 3>> {
        let domain = self.transposed.domain;
        Ok(domain.transpose(&self.transposed.apply_prox(domain.transpose(&point), penalty)?))
    }

    /// Equation 20: crop to the support, then project on the unit ball.
    fn apply_regularizer_prox(&mut self, point: Tensor<T, 3>, _: f64) -> Result<Tensor<T, 3>> {
        let domain = self.transposed.domain;
        let mut filters = domain.crop_filters(&point);
        self.constraint.project(filters.as_mut_slice());
        for filter in 0..filters.shape()[1] {
            let mut filter = filters.slice_mut(1, filter..=filter)?;
            filter /= filter.norm().max(T::one());
        }
        domain.pad_filters(&filters)
    }
}
