//! Shape and overflow checks that the operations on frontal slices share.

use crate::support::error::ensure;
use crate::tensor::strided::unravel_index;
use crate::tensor::{compute_max_abs_part, ensure_finite};
use crate::{Error, Result, Scalar};

/// The shape and the values of a left and a right operand.
pub(crate) type Operands<'a, T> = [(&'a [usize], &'a [T]); 2];

/// The fields that identify a frontal slice in an [`Error`].
pub(crate) struct SliceLocation {
    pub(crate) what: &'static str,
    pub(crate) shape: Vec<usize>,
    pub(crate) slice_index: Vec<usize>,
}

impl SliceLocation {
    /// The slice at the row-major `offset` in the tubes of the tensor `what`. A tensor of order 2
    /// is reported as a matrix.
    pub(crate) fn new(what: &'static str, shape: &[usize], offset: usize) -> Self {
        let what = if shape.len() == 2 { "the matrix" } else { what };
        Self { what, shape: shape.to_vec(), slice_index: unravel_index(offset, &shape[2..]) }
    }
}

/// Maps the linear index of a frontal slice to its location.
pub(crate) type SliceLocator<'a> = &'a (dyn Fn(usize) -> SliceLocation + Sync);

/// Returns `shape` with its first two lengths replaced by `matrix_shape`.
pub(crate) fn with_matrix_shape<S: AsMut<[usize]>>(mut shape: S, matrix_shape: [usize; 2]) -> S {
    shape.as_mut()[..2].copy_from_slice(&matrix_shape);
    shape
}

/// Returns the shape of the product of tensors of shapes `left` and `right`, or an error if their
/// inner dimensions or tube shapes differ.
pub(crate) fn compute_product_shape(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let columns = left[1];
    let rows = right[0];
    ensure!(
        columns == rows,
        Error::shape_mismatch(
            ("left", left),
            ("right", right),
            format_args!(
                "the inner dimensions must be equal: {columns} columns against {rows} rows"
            )
        )
    );
    ensure_same_tube_shape(left, right)?;
    Ok(with_matrix_shape(left.to_vec(), [left[0], right[1]]))
}

/// Returns an error unless operands of the shapes `left` and `right` have the same tube shape.
pub(crate) fn ensure_same_tube_shape(left: &[usize], right: &[usize]) -> Result<()> {
    ensure!(
        left[2..] == right[2..],
        Error::shape_mismatch(("left", left), ("right", right), "their tube shapes must be equal")
    );
    Ok(())
}

/// Returns an error unless `shape` has square slices. `name` and `operation` go into the error.
pub(crate) fn ensure_square(name: &'static str, shape: &[usize], operation: &str) -> Result<()> {
    ensure!(
        shape[0] == shape[1],
        Error::invalid_shape(name, shape, format_args!("{operation} requires square slices"))
    );
    Ok(())
}

/// Returns an error unless `rhs_shape` has the row count and the tube shape of `shape`.
pub(crate) fn ensure_rhs_shape(shape: &[usize], rhs_shape: &[usize]) -> Result<()> {
    ensure!(
        shape[0] == rhs_shape[0] && shape[2..] == rhs_shape[2..],
        Error::shape_mismatch(
            ("tensor", shape),
            ("rhs", rhs_shape),
            "a solve requires equal row counts and tube shapes"
        )
    );
    Ok(())
}

/// Returns an error if `result`, of `shape`, is not finite, and names the non-finite operand if
/// there is one. NaN and infinity always propagate to a non-empty product, so `operands` are
/// scanned only if `result` is non-finite or empty.
pub(crate) fn ensure_no_overflow<T: Scalar>(
    result: &[T],
    shape: &[usize],
    operands: Operands<T>,
) -> Result<()> {
    let [(left_shape, left), (right_shape, right)] = operands;
    let is_finite = compute_max_abs_part(result).is_finite();
    if !is_finite || result.is_empty() {
        ensure_finite("the left operand", left_shape, left)?;
        ensure_finite("the right operand", right_shape, right)?;
    }
    ensure!(is_finite, Error::overflow::<T::Real>("the result", shape));
    Ok(())
}
