//! The leading singular vectors of one finite, row-major matrix.

use faer::MatRef;

use super::decompose::{compute_right_vectors, is_tall};
use super::gram::compute_right_vectors_by_gram;
use crate::Scalar;
use crate::linalg::dense::{Field, compute_scale_factor, store_scaled};
use crate::scalar::precompiled;

/// The approximate bytes that the SVDs of `slice_count` matrices of `shape` allocate, if they run in
/// parallel.
pub(crate) fn estimate_svd_bytes<T>(shape: [usize; 2], slice_count: usize) -> f64 {
    let [short_len, long_len] =
        [shape[0].min(shape[1]), shape[0].max(shape[1])].map(|side| side as f64);
    let thread_count = slice_count.min(rayon::current_num_threads());
    short_len * (1.2 * long_len + 2.0 * short_len) * (thread_count * size_of::<T>()) as f64
}

/// Fills `target` with leading singular vectors of length `min(rows, columns)`, stored consecutively:
/// the left ones if `rows <= columns`, and otherwise the right ones. Returns false if the SVD does
/// not converge.
#[must_use]
pub(crate) fn compute_leading_vectors<T: Scalar>(
    matrix: &[T],
    shape: [usize; 2],
    target: &mut [T],
) -> bool {
    fn write_vectors<T: Field>(matrix: &[T], shape: [usize; 2], target: &mut [T]) -> bool {
        let view = MatRef::from_row_major_slice(matrix, shape[0], shape[1]);
        let is_wide = shape[0] <= shape[1];
        let view = if is_wide { view.transpose() } else { view };
        let select_count = &|_: &[f64]| target.len() / view.ncols();
        // A Gram matrix in f64 preserves the full precision of f32 input.
        let result = match is_tall(view) && size_of::<<T as Scalar>::Real>() == size_of::<f32>() {
            true => compute_right_vectors_by_gram(view, select_count),
            false => compute_right_vectors(view, compute_scale_factor(matrix), select_count),
        };
        let Some((_, vectors)) = result else { return false };
        store_scaled(vectors.transpose(), 1.0, target);
        if is_wide {
            target.iter_mut().for_each(|value| *value = value.conjugate());
        }
        true
    }
    precompiled!(T: Scalar, write_vectors(matrix: &[T], shape: [usize; 2], target: &mut [T]) -> bool)
}
