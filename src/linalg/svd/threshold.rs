//! Singular value thresholding, `U diag(σ) Vᴴ ↦ U diag(max(σ − threshold, 0)) Vᴴ`: the proximal
//! operator of the nuclear norm.
//!
//! Only the singular vectors above the threshold are needed. If they are few, one step of subspace
//! iteration, warm-started from the previous call, finds them in `O(rows * columns * rank)` time.
//! Otherwise an SVD computes only the vectors of length `min(rows, columns)`.

use faer::{Mat, MatMut, MatRef};

use super::decompose::{compute_right_vectors, is_tall};
use super::gram::{compute_band_height, compute_right_vectors_by_gram};
use crate::Scalar;
use crate::linalg::dense::{
    Field, Matrix, compute_scale_factor, multiply_in_parallel, orthonormalize,
};
use crate::scalar::precompiled;
use crate::tensor::Tensor;

/// The minimum oversampling of the subspace.
const MIN_OVERSAMPLING: usize = 6;

/// The subspace gets one more vector for this many singular values above the threshold.
const RANK_PER_EXTRA_VECTOR: usize = 8;

/// The subspace is enlarged unless this many of its singular values are below the threshold.
const MIN_RANK_MARGIN: usize = 2;

/// The warm start that one call of [`threshold`] stores for the next.
pub(crate) struct Subspace<T> {
    warm_basis: Option<Mat<T>>,
    rank: usize,
}

impl<T> Default for Subspace<T> {
    fn default() -> Self {
        Self { warm_basis: None, rank: 0 }
    }
}

/// A map of descending singular values that keeps at most `max_rank` of those above `threshold`.
#[derive(Clone, Copy)]
pub(crate) struct Shrinkage {
    pub(crate) threshold: f64,
    pub(crate) max_rank: usize,
    /// Whether the retained values are unchanged. Otherwise they decrease by `threshold`.
    pub(crate) is_hard: bool,
}

impl Shrinkage {
    /// Soft thresholding with no limit on the rank.
    pub(crate) fn soft(threshold: f64) -> Self {
        Self { threshold, max_rank: usize::MAX, is_hard: false }
    }

    /// Returns the non-zero results for the descending `values`.
    pub(crate) fn shrink_values(self, values: &[f64]) -> Vec<f64> {
        let decrease = if self.is_hard { 0.0 } else { self.threshold };
        let retained = &values[..self.compute_rank(values)];
        retained.iter().map(|&value| shrink_singular_value(value, decrease)).collect()
    }

    fn compute_rank(self, values: &[f64]) -> usize {
        values.partition_point(|&value| value > self.threshold).min(self.max_rank)
    }

    /// Returns the ratio of each non-zero result to its value.
    fn compute_gains(self, values: &[f64]) -> impl Iterator<Item = f64> {
        self.shrink_values(values).into_iter().zip(values).map(|(shrunk, value)| shrunk / value)
    }
}

/// Applies `shrinkage` to the singular values of a non-empty, row-major `matrix` in place. The
/// result may be inexact until repeated calls on the same matrix converge. Returns the non-zero
/// singular values of the result, or `None` if the SVD does not converge.
pub(crate) fn threshold<T: Scalar>(
    matrix: &mut [T],
    shape: [usize; 2],
    shrinkage: Shrinkage,
    subspace: &mut Subspace<T>,
) -> Option<Vec<f64>> {
    precompiled!(T: Scalar, threshold_with_warm_start(matrix: &mut [T], shape: [usize; 2], shrinkage: Shrinkage, subspace: &mut Subspace<T>) -> Option<Vec<f64>>)
}

/// Soft thresholding by a full SVD, which is exact and needs no warm start.
pub(crate) fn threshold_exactly<T: Field>(
    values: &mut [T],
    shape: [usize; 2],
    threshold: f64,
) -> Option<()> {
    let shrinkage = Shrinkage::soft(threshold);
    let scale_factor = compute_scale_factor(values);
    let matrix = view_as_tall(values, shape);
    let (singular_values, basis) =
        compute_right_vectors(matrix.as_ref(), scale_factor, &|singular_values| {
            shrinkage.compute_rank(singular_values)
        })?;
    apply_shrinkage(matrix, basis, &singular_values, shrinkage);
    Some(())
}

/// Returns `max(value − threshold, 0)` for a singular value.
#[inline]
pub(crate) fn shrink_singular_value(value: f64, threshold: f64) -> f64 {
    (value - threshold).max(0.0)
}

/// Applies `shrinkage` to `matrix`, given its singular `values` and a `basis` of the right singular
/// vectors that are retained.
fn apply_shrinkage<T: Field>(
    matrix: MatMut<T>,
    mut basis: Mat<T>,
    values: &[f64],
    shrinkage: Shrinkage,
) {
    // Each side of the projection takes the square root of the gain, so one basis suffices.
    scale_columns(&mut basis, shrinkage.compute_gains(values).map(f64::sqrt));
    project_rows(matrix, basis.subcols(0, shrinkage.compute_rank(values)));
}

/// Returns the subspace dimension for `rank`. The oversampling detects singular values that rise
/// above the threshold.
fn compute_subspace_width(rank: usize) -> usize {
    rank + rank / RANK_PER_EXTRA_VECTOR + MIN_OVERSAMPLING
}

/// Returns true if subspace iteration with `width` vectors is cheaper than the SVD, or than the
/// Gram matrix of a tall matrix.
fn is_iteration_cheaper(width: usize, (rows, columns): (usize, usize)) -> bool {
    /// From this ratio `rows / columns` up, the comparison is with the cost of the Gram matrix.
    const GRAM_ASPECT_RATIO: usize = 4;
    /// The number of columns for each vector at which the iteration costs as much as the SVD.
    const SVD_COLUMNS_PER_VECTOR: usize = 2;
    /// The number of columns for each vector at which it costs as much as the Gram matrix.
    const GRAM_COLUMNS_PER_VECTOR: usize = 8;
    /// The fixed cost of an iteration, in vectors.
    const OVERHEAD_VECTORS: usize = 3;
    let min_columns = if rows < GRAM_ASPECT_RATIO * columns {
        SVD_COLUMNS_PER_VECTOR * width
    } else {
        GRAM_COLUMNS_PER_VECTOR * (width + OVERHEAD_VECTORS)
    };
    columns >= min_columns
}

/// Returns true if [`threshold`] can use subspace iteration, at some rank, on a matrix of this
/// shape.
pub(crate) fn uses_subspace_iteration([rows, columns]: [usize; 2]) -> bool {
    is_iteration_cheaper(compute_subspace_width(0), (rows.max(columns), rows.min(columns)))
}

/// Views `values` with `columns <= rows`, transposed if necessary. Thresholding commutes with
/// transposition.
fn view_as_tall<T>(values: &mut [T], [rows, columns]: [usize; 2]) -> MatMut<'_, T> {
    let matrix = MatMut::from_row_major_slice_mut(values, rows, columns);
    if rows < columns { matrix.transpose_mut() } else { matrix }
}

fn threshold_with_warm_start<T: Field>(
    values: &mut [T],
    shape: [usize; 2],
    shrinkage: Shrinkage,
    subspace: &mut Subspace<T>,
) -> Option<Vec<f64>> {
    let mut matrix = view_as_tall(values, shape);
    let tall_shape @ (rows, columns) = matrix.shape();

    let mut width = compute_subspace_width(subspace.rank);
    let mut basis = subspace.warm_basis.take().unwrap_or_else(Mat::new);
    let mut is_warm = basis.ncols() > 0;
    while is_iteration_cheaper(width, tall_shape) {
        let test_matrix = extend_basis(&basis, columns, width);
        let range = orthonormalize(compute_parallel_product(
            matrix.as_ref().into(),
            rows,
            test_matrix.as_ref(),
        ));
        let image = compute_parallel_product(
            Matrix::from(matrix.as_ref()).adjoint(),
            columns,
            range.as_ref(),
        );
        let (singular_values, mut rotation) =
            compute_right_vectors_by_gram(image.as_ref(), &<[f64]>::len)?;
        basis = compute_parallel_product(image.as_ref().into(), columns, rotation.as_ref());
        let rank = shrinkage.compute_rank(&singular_values);
        if rank + MIN_RANK_MARGIN > width {
            width = compute_subspace_width(width + width / 2);
            is_warm = false;
        } else if !std::mem::replace(&mut is_warm, true) {
            continue;
        } else {
            scale_columns(&mut rotation, shrinkage.compute_gains(&singular_values));
            let left =
                compute_parallel_product(range.as_ref().into(), rows, rotation.subcols(0, rank));
            let right = Matrix::from(basis.subcols(0, rank)).adjoint();
            multiply_in_parallel(matrix.as_mut().into(), left.as_ref().into(), right);
            *subspace = Subspace { warm_basis: Some(basis), rank };
            return Some(shrinkage.shrink_values(&singular_values));
        }
    }

    let select_count = |values: &[f64]| {
        let rank = shrinkage.compute_rank(values);
        if is_iteration_cheaper(compute_subspace_width(rank), tall_shape) {
            compute_subspace_width(rank)
        } else {
            rank
        }
    };
    drop(basis);
    let (singular_values, basis) = if is_tall(matrix.as_ref()) {
        compute_right_vectors_by_gram(matrix.as_ref(), &select_count)?
    } else {
        let scale_factor = compute_scale_factor(values);
        compute_right_vectors(view_as_tall(values, shape).as_ref(), scale_factor, &select_count)?
    };
    let rank = shrinkage.compute_rank(&singular_values);
    let warm_basis =
        is_iteration_cheaper(compute_subspace_width(rank), tall_shape).then(|| basis.clone());
    apply_shrinkage(view_as_tall(values, shape), basis, &singular_values, shrinkage);
    *subspace = Subspace { warm_basis, rank };
    Some(shrinkage.shrink_values(&singular_values))
}

/// Returns `width` columns: those of `basis`, followed by random ones.
fn extend_basis<T: Field>(basis: &Mat<T>, rows: usize, width: usize) -> Mat<T> {
    let basis_width = basis.ncols();
    let random =
        Tensor::<f64, 2>::random([width.saturating_sub(basis_width), rows], basis_width as u64);
    Mat::from_fn(rows, width, |row, column| match column.checked_sub(basis_width) {
        Some(random_column) => T::from_double(random[[random_column, row]]),
        None => basis[(row, column)],
    })
}

/// Multiplies column `j` of `vectors` by item `j` of `factors`.
fn scale_columns<T: Field>(vectors: &mut Mat<T>, factors: impl Iterator<Item = f64>) {
    for (column, factor) in factors.map(Scalar::from_double).enumerate() {
        vectors.col_as_slice_mut(column).iter_mut().for_each(|value| *value = value.scaled(factor));
    }
}

/// Returns `left * right`, where `left` has `rows` rows.
fn compute_parallel_product<T: Field>(left: Matrix<T>, rows: usize, right: MatRef<T>) -> Mat<T> {
    let mut product = Mat::zeros(rows, right.ncols());
    multiply_in_parallel(product.as_mut().into(), left, right.into());
    product
}

/// Overwrites `matrix` with `matrix * basis * basisᴴ`, one band of rows at a time.
fn project_rows<T: Field>(matrix: MatMut<T>, basis: MatRef<T>) {
    let rows = matrix.nrows();
    if rows > 2 * compute_band_height(matrix.ncols()) {
        let (top, bottom) = matrix.split_at_row_mut(rows / 2);
        rayon::join(|| project_rows(top, basis), || project_rows(bottom, basis));
    } else {
        let coefficients = compute_parallel_product(matrix.as_ref().into(), rows, basis);
        multiply_in_parallel(
            matrix.into(),
            coefficients.as_ref().into(),
            Matrix::from(basis).adjoint(),
        );
    }
}

#[cfg(test)]
mod tests;
