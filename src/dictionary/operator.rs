//! A patch dictionary as a [`LinearOperator`].

use super::PatchModel;
use crate::linalg::compute_batched_product;
use crate::pursuit::Dictionary;
use crate::solver::LinearOperator;
use crate::tensor::{compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result};

/// Maps one column of codes to its flattened patch, by the unit-norm atoms of
/// [`matrix`](PatchModel::matrix). The [`structure`](PatchModel::structure) alone lacks their scales.
impl<T: Real> LinearOperator<T> for PatchModel<T> {
    fn input_shape(&self) -> Vec<usize> {
        vec![self.matrix().shape()[1], 1]
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![self.matrix().shape()[0], 1]
    }

    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        let matrix = self.matrix();
        let operands = [(&matrix.shape()[..], matrix.as_slice()), (&self.input_shape()[..], input)];
        output.copy_from_slice(&compute_batched_product(operands)?.values);
        Ok(())
    }

    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        self.correlate(output, input)?;
        if compute_max_abs_part(input).is_finite() {
            return Ok(());
        }
        ensure_finite("the patch", &self.output_shape(), output)?;
        Err(Error::overflow::<T>("the correlations", &self.input_shape()))
    }
}
