//! Conversion between a row-major matrix `A` and the faer matrix `A / scale_factor`, whose largest
//! entry is of order 1. The scale factor is a power of two, so the division is exact.

use faer::{Mat, MatRef};
use num_traits::Zero;

use super::primitives::Field;
use crate::Scalar;
use crate::scalar::compute_power_of_two_scale;
use crate::tensor::compute_max_abs_part;

/// Returns the largest real or imaginary part of `values`, rounded down to a power of two.
pub(crate) fn compute_scale_factor<T: Scalar>(values: &[T]) -> f64 {
    1.0 / compute_power_of_two_scale::<T::Real>(compute_max_abs_part(values))
}

/// Returns `values / scale_factor` as a matrix whose entries can be squared safely, and
/// `scale_factor`.
pub(crate) fn load_scaled<T: Field>(values: &[T], [rows, columns]: [usize; 2]) -> (Mat<T>, f64) {
    let scale_factor = compute_scale_factor(values);
    let inverse_scale = Scalar::from_double(1.0 / scale_factor);
    let matrix = Mat::from_fn(rows, columns, |row, column| {
        values[row * columns + column].scaled(inverse_scale)
    });
    (matrix, scale_factor)
}

/// Writes `matrix * scale_factor` to the start of `target` in row-major order, and returns the rest
/// of `target`.
pub(crate) fn store_scaled<'a, T: Field>(
    matrix: MatRef<T>,
    scale_factor: f64,
    target: &'a mut [T],
) -> &'a mut [T] {
    let (head, rest) = target.split_at_mut(matrix.nrows() * matrix.ncols());
    let scale_factor = Scalar::from_double(scale_factor);
    for (target, row) in head.chunks_mut(matrix.ncols().max(1)).zip(matrix.row_iter()) {
        target
            .iter_mut()
            .zip(row.iter())
            .for_each(|(target, value)| *target = value.scaled(scale_factor));
    }
    rest
}

/// [`store_scaled`] for real values.
pub(crate) fn store_scaled_values<'a, T: Field>(
    values: &[f64],
    scale_factor: f64,
    target: &'a mut [T],
) -> &'a mut [T] {
    let (head, rest) = target.split_at_mut(values.len());
    head.iter_mut()
        .zip(values)
        .for_each(|(target, value)| *target = T::from_double(value * scale_factor));
    rest
}

/// Returns the real parts of complex `values` if all imaginary parts are zero. Real arithmetic
/// saves two thirds of the work on one of the two transformed slices of a colour image.
pub(crate) fn try_to_real<T: Scalar>(values: &[T]) -> Option<Vec<T::Real>> {
    let is_real = T::IS_COMPLEX && values.iter().all(|value| value.to_complex().im.is_zero());
    is_real.then(|| values.iter().map(|value| value.to_complex().re).collect())
}

/// Copies real `values` to `target` with zero imaginary parts: the inverse of [`try_to_real`].
pub(crate) fn copy_from_real<T: Scalar>(values: &[T::Real], target: &mut [T]) {
    target
        .iter_mut()
        .zip(values)
        .for_each(|(target, &value)| *target = T::from_complex(value.into()));
}
