//! Kronecker products, their rearrangement, and the nearest sum of them. Factor shapes are
//! `(rows, columns)`, in the order of `numpy.kron`.

use super::operands::get_matrix_shape;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
#[cfg(doc)]
use crate::kronecker::Rearranged;
use crate::kronecker::layout::{
    Order, compute_rearrangement, count_factor_entries, ensure_factors_fit,
};
use crate::kronecker::product::compute_unrearranged_shape;
use crate::kronecker::{Kronecker, KroneckerSum};
use crate::tensor::TensorView;
use crate::tensor::strided::{invert_permutation, permute_values};
use crate::{Error, Real, Result, Scalar};

/// The result of [`nearest_kronecker_sum`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NearestKroneckerSum {
    /// One `[terms, rows, columns]` array for each factor shape.
    pub factors: Vec<Array>,
    /// The Frobenius norm of the error divided by that of the matrix, or 0 for a zero matrix.
    pub relative_error: f64,
}

/// The matrix `left ⊗ right`: [`Kronecker::kronecker`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let matrix = Array::from(Tensor::<f64, 2>::random([4, 6], 0));
/// assert_eq!(kronecker(matrix.clone(), matrix, None)?.shape(), [16, 36]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Kronecker::kronecker`], and the [common errors](super#common-errors).
pub fn kronecker(left: Array, right: Array, precision: Option<Precision>) -> Result<Array> {
    fn multiply_matrices<T: Scalar>(left: Array, right: Array) -> Result<Array> {
        let left = left.into_scalar::<T>()?;
        let right = right.into_scalar::<T>()?;
        Ok(view_matrix::<T>("left", &left)?.kronecker(&view_matrix("right", &right)?)?.into())
    }
    let scalar = select_scalar(precision, &[left.element(), right.element()]);
    dispatch!(Scalar, scalar, multiply_matrices(left, right))
}

/// The matrix `Σ factors[0][term] ⊗ factors[1][term] ⊗ ...` of `[terms, rows, columns]` arrays:
/// [`KroneckerSum::to_matrix`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let factor = Array::from(Tensor::<f64, 3>::random([5, 2, 3], 0));
/// assert_eq!(kronecker_sum(vec![factor; 2], None)?.shape(), [4, 9]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidShape`] if a factor does not have 3 axes, those of [`KroneckerSum::new`] and
/// [`KroneckerSum::to_matrix`], and the [common errors](super#common-errors).
pub fn kronecker_sum(factors: Vec<Array>, precision: Option<Precision>) -> Result<Array> {
    fn build_matrix<T: Scalar>(factors: Vec<Array>) -> Result<Array> {
        Ok(build_kronecker_sum::<T>(factors)?.to_matrix()?.into())
    }
    dispatch!(Scalar, select_factor_scalar(&factors, &[], precision), build_matrix(factors))
}

/// The column-wise Kronecker product: [`Kronecker::khatri_rao`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let matrix = Array::from(Tensor::<f64, 2>::random([4, 6], 0));
/// assert_eq!(khatri_rao(matrix.clone(), matrix, None)?.shape(), [16, 6]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Kronecker::khatri_rao`], and the [common errors](super#common-errors).
pub fn khatri_rao(left: Array, right: Array, precision: Option<Precision>) -> Result<Array> {
    fn multiply_columns<T: Scalar>(left: Array, right: Array) -> Result<Array> {
        let left = left.into_scalar::<T>()?;
        let right = right.into_scalar::<T>()?;
        Ok(view_matrix::<T>("left", &left)?.khatri_rao(&view_matrix("right", &right)?)?.into())
    }
    let scalar = select_scalar(precision, &[left.element(), right.element()]);
    dispatch!(Scalar, scalar, multiply_columns(left, right))
}

/// The minimum-norm least-squares solution for the matrix of [`kronecker_sum`]:
/// [`KroneckerSum::least_squares`]. `rhs` is a vector or a matrix, and so is the result.
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let factor = Array::from(Tensor::<f64, 3>::random([1, 3, 2], 0));
/// let rhs = Array::from(Tensor::<f64, 1>::random([9], 1));
/// assert_eq!(kronecker_least_squares(vec![factor; 2], rhs, None)?.shape(), [4]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`kronecker_sum`] and [`KroneckerSum::least_squares`].
pub fn kronecker_least_squares(
    factors: Vec<Array>,
    rhs: Array,
    precision: Option<Precision>,
) -> Result<Array> {
    fn solve_system<T: Scalar>(factors: Vec<Array>, rhs: Array) -> Result<Array> {
        let sum = build_kronecker_sum::<T>(factors)?;
        let rhs = rhs.into_scalar::<T>()?;
        if let &[rows] = rhs.shape() {
            let solution =
                sum.least_squares(&TensorView::from_row_major([rows, 1], rhs.as_slice()))?;
            return Ok(solution.squeeze::<1>(1)?.into());
        }
        Ok(sum.least_squares(&view_matrix("rhs", &rhs)?)?.into())
    }
    dispatch!(
        Scalar,
        select_factor_scalar(&factors, &[rhs.element()], precision),
        solve_system(factors, rhs)
    )
}

/// The scalar type to compute in, for `factors` and operands of `other_types`.
pub(super) fn select_factor_scalar(
    factors: &[Array],
    other_types: &[ElementType],
    precision: Option<Precision>,
) -> ElementType {
    let types = factors.iter().map(Array::element).chain(other_types.iter().copied());
    select_scalar(precision, &Vec::from_iter(types))
}

/// Converts `factors` of shape `[terms, rows, columns]` to their sum.
pub(super) fn build_kronecker_sum<T: Scalar>(factors: Vec<Array>) -> Result<KroneckerSum<T>> {
    if let Some(shape) = factors.iter().map(Array::shape).find(|shape| shape.len() != 3) {
        let requirement = "each factor must be [terms, rows, columns]";
        return Err(Error::invalid_shape("factors", shape, requirement));
    }
    KroneckerSum::new(factors.into_iter().map(Array::into_tensor).collect::<Result<_>>()?)
}

/// Permutes the entries so that a Kronecker product becomes an outer product:
/// [`Kronecker::rearrange`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let matrix = Array::from(Tensor::<f64, 2>::random([4, 6], 0));
/// assert_eq!(rearrange(matrix, &[(2, 2), (2, 3)])?.shape(), [4, 6]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Kronecker::rearrange`], and the [common errors](super#common-errors).
pub fn rearrange(matrix: Array, shapes: &[(usize, usize)]) -> Result<Array> {
    ensure_factors_fit(shapes, get_matrix_shape("matrix", &matrix)?)?;
    let (lengths, axes) = compute_rearrangement(shapes, Order::ColumnMajor);
    matrix.reshape(&lengths)?.permute_axes(&axes)?.reshape(&count_factor_entries(shapes))
}

/// The inverse of [`rearrange`]: [`Rearranged::unrearrange`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let matrix = Array::from(Tensor::<f64, 2>::random([4, 6], 0));
/// let shapes = [(2, 2), (2, 3)];
/// assert_eq!(unrearrange(rearrange(matrix.clone(), &shapes)?, &shapes)?, matrix);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Rearranged::unrearrange`], and the [common errors](super#common-errors).
pub fn unrearrange(tensor: Array, shapes: &[(usize, usize)]) -> Result<Array> {
    let matrix_shape = compute_unrearranged_shape::<u8>("tensor", tensor.shape(), shapes)?;
    let (lengths, axes) = compute_rearrangement(shapes, Order::ColumnMajor);
    let tensor = tensor.reshape(&permute_values(&lengths, &axes))?;
    tensor.permute_axes(&invert_permutation(&axes))?.reshape(&matrix_shape)
}

/// The sum of `terms` Kronecker products that is nearest to `matrix`: [`KroneckerSum::nearest`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let matrix = Array::from(Tensor::<f64, 2>::random([4, 6], 0));
/// let sum = nearest_kronecker_sum(matrix, &[(2, 2), (2, 3)], 4, None)?;
/// assert!(sum.relative_error < 1e-12);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`KroneckerSum::nearest`], and the [common errors](super#common-errors).
pub fn nearest_kronecker_sum(
    matrix: Array,
    shapes: &[(usize, usize)],
    terms: usize,
    precision: Option<Precision>,
) -> Result<NearestKroneckerSum> {
    let scalar = select_scalar(precision, &[matrix.element()]);
    dispatch!(Scalar, scalar, approximate_matrix(matrix, shapes, terms))
}

fn approximate_matrix<T: Scalar>(
    matrix: Array,
    shapes: &[(usize, usize)],
    terms: usize,
) -> Result<NearestKroneckerSum> {
    let matrix = matrix.into_scalar::<T>()?;
    let matrix = view_matrix::<T>("matrix", &matrix)?;
    let sum = KroneckerSum::nearest(&matrix, shapes, terms)?;
    let error = (sum.to_matrix()? - matrix).norm().to_double();
    Ok(NearestKroneckerSum {
        factors: sum.factors().iter().cloned().map(Array::from).collect(),
        relative_error: error / matrix.norm().to_double().max(f64::MIN_POSITIVE),
    })
}

/// Borrows the parameter `name`, whose element type must be `T`.
fn view_matrix<'a, T: Scalar>(
    name: &'static str,
    matrix: &'a Array,
) -> Result<TensorView<'a, T, 2>> {
    Ok(TensorView::from_row_major(get_matrix_shape(name, matrix)?, matrix.as_slice()))
}
