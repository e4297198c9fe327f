//! A result in the transform domain, before its conversion to the form of the operand.

use crate::linalg::range::shift_result;
use crate::linalg::with_matrix_shape;
use crate::support::memory;
use crate::tensor::DynTensor;
use crate::transform::DynSpectrum;
use crate::{Result, Scalar};

/// `spectrum * 2^shift`, or if `is_diagonal` the diagonal matrix of that column. Both steps commute
/// with the transform. They follow the inverse transform, which then cannot overflow and processes
/// no tubes of zeros.
#[doc(hidden)]
pub struct DeferredResult<T, V: Scalar> {
    spectrum: DynSpectrum<T, V>,
    shift: i32,
    is_diagonal: bool,
}

impl<T: Scalar, V: Scalar<Real = T::Real>> DeferredResult<T, V> {
    /// `spectrum * 2^shift`.
    pub(super) fn new(spectrum: DynSpectrum<T, V>, shift: i32) -> Self {
        Self { spectrum, shift, is_diagonal: false }
    }

    /// The diagonal matrix of `column * 2^shift`.
    pub(super) fn from_diagonal(column: DynSpectrum<T, V>, shift: i32) -> Self {
        Self::new(column, shift).into_diagonal()
    }

    /// The diagonal matrix of this column.
    pub(super) fn into_diagonal(self) -> Self {
        Self { is_diagonal: true, ..self }
    }

    /// Evaluates the result as an untransformed tensor.
    pub(crate) fn into_tensor(self) -> Result<DynTensor<T>> {
        let Self { spectrum, shift, is_diagonal } = self;
        let mut tensor = spectrum.to_tensor()?;
        drop(spectrum);
        shift_result(&mut tensor.values, &tensor.shape, shift)?;
        if is_diagonal { build_diagonal(&tensor.shape, &tensor.values) } else { Ok(tensor) }
    }

    /// Evaluates the result in the transform domain.
    pub(super) fn into_spectrum(self) -> Result<DynSpectrum<T, V>> {
        let spectrum = self.spectrum.into_shifted(self.shift)?;
        if !self.is_diagonal {
            return Ok(spectrum);
        }
        let column = spectrum.slices();
        Ok(spectrum.with_slices(build_diagonal(&column.shape(), column.as_slice())?.into_tensor()))
    }
}

/// Builds the diagonal matrix of tubes from a `column` of `column_shape`.
fn build_diagonal<T: Scalar>(column_shape: &[usize], column: &[T]) -> Result<DynTensor<T>> {
    let shape = with_matrix_shape(column_shape.to_vec(), [column_shape[0]; 2]);
    let mut values = memory::zeroed(&shape)?;
    let tube_len = shape[2..].iter().product::<usize>().max(1);
    let targets = values.chunks_mut(tube_len).step_by(shape[0] + 1);
    for (target, tube) in targets.zip(column.chunks(tube_len)) {
        target.copy_from_slice(tube);
    }
    Ok(DynTensor { shape, values })
}
