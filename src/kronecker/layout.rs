//! The rearrangement of Van Loan and Pitsianis, which maps a Kronecker product to an outer product.

use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_row_major_strides, invert_permutation, permute_values};
use crate::{Error, Result, Scalar};

/// The `(rows, columns)` of each factor.
pub(crate) type Shapes<'a> = &'a [(usize, usize)];

/// Returns the shape of the Kronecker product of factors with `shapes`.
pub(super) fn compute_product_shape(shapes: Shapes) -> Result<[usize; 2]> {
    ensure!(
        !shapes.is_empty(),
        Error::invalid_parameter("shapes", shapes, "must have at least one factor")
    );
    let multiply_lengths = |lengths: Vec<usize>| memory::count_elements::<u8>(&lengths);
    let (rows, columns) = shapes.iter().copied().unzip();
    Ok([multiply_lengths(rows)?, multiply_lengths(columns)?])
}

/// Checks that the Kronecker product of factors with `shapes` has shape `matrix_shape`.
pub(crate) fn ensure_factors_fit(shapes: Shapes, matrix_shape: [usize; 2]) -> Result<()> {
    let product_shape = compute_product_shape(shapes)?;
    ensure!(
        product_shape == matrix_shape,
        Error::invalid_shape(
            "matrix",
            &matrix_shape,
            format_args!("factors of shapes {shapes:?} multiply to {product_shape:?}")
        )
    );
    Ok(())
}

/// Returns the element count of each factor.
pub(crate) fn count_factor_entries(shapes: Shapes) -> Vec<usize> {
    shapes.iter().map(|(rows, columns)| rows * columns).collect()
}

/// The order of a factor's entries along its axis of a rearranged matrix.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// The storage order of a tensor.
    RowMajor,
    /// The order of `vec()` in the papers.
    ColumnMajor,
}

/// Returns the shape of a matrix viewed as an array (each factor's rows, then each factor's
/// columns), and the axis permutation that rearranges it.
pub(crate) fn compute_rearrangement(shapes: Shapes, order: Order) -> (Vec<usize>, Vec<usize>) {
    let lengths = shapes.iter().map(|shape| shape.0).chain(shapes.iter().map(|shape| shape.1));
    let get_axis_pair = |mode| match order {
        Order::RowMajor => [mode, shapes.len() + mode],
        Order::ColumnMajor => [shapes.len() + mode, mode],
    };
    (lengths.collect(), (0..shapes.len()).flat_map(get_axis_pair).collect())
}

/// Copies a row-major array of `shape`, with its axes permuted by `axes`.
pub(super) fn permute_axes<T: Scalar>(
    values: &[T],
    shape: &[usize],
    axes: &[usize],
) -> Result<Vec<T>> {
    let mut target = memory::zeroed(shape)?;
    gather(
        values,
        &permute_values(shape, axes),
        &permute_values(&compute_row_major_strides(shape), axes),
        &mut target,
    );
    Ok(target)
}

/// Rearranges `matrix` to an array with one axis for the entries of each factor.
pub(super) fn rearrange<T: Scalar>(matrix: &[T], shapes: Shapes, order: Order) -> Result<Vec<T>> {
    let (lengths, axes) = compute_rearrangement(shapes, order);
    permute_axes(matrix, &lengths, &axes)
}

/// The inverse of [`rearrange`].
pub(super) fn unrearrange<T: Scalar>(values: &[T], shapes: Shapes, order: Order) -> Result<Vec<T>> {
    let (lengths, axes) = compute_rearrangement(shapes, order);
    permute_axes(values, &permute_values(&lengths, &axes), &invert_permutation(&axes))
}
