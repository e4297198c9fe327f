//! The matricized tensor times Khatri-Rao product (MTTKRP): a tensor contracted with a vector along
//! every axis but one, for many sets of vectors at once.

use crate::kronecker::{TermAxis, compute_khatri_rao};
use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel};
use crate::support::memory;
use crate::{Real, Result};

/// Contracts every axis of `tensor` except `kept_axis` with that axis's matrix
/// `[size, column_count]`, column by column. The result has the shape of `matrices[kept_axis]`,
/// which is not read.
pub(super) fn contract_other_axes<T: Real>(
    tensor: &[T],
    matrices: &[Vec<T>],
    kept_axis: usize,
    column_count: usize,
) -> Result<Vec<T>> {
    let matrices = Vec::from_iter(matrices.iter().map(Vec::as_slice));
    let before = compute_khatri_rao(&matrices[..kept_axis], column_count, TermAxis::Columns)?;
    let after = compute_khatri_rao(&matrices[kept_axis + 1..], column_count, TermAxis::Columns)?;
    let outer_len = before.len() / column_count;
    let inner_len = after.len() / column_count;
    let size = tensor.len() / (outer_len * inner_len);
    // A matrix product contracts the larger of `outer_len` and `inner_len`, and the loop below
    // contracts the smaller.
    let (left, right, weights, kept_stride, weight_stride) = if inner_len >= outer_len {
        let left = Matrix::new(tensor, [outer_len * size, inner_len]);
        (left, Matrix::new(&after, [inner_len, column_count]), &before, 1, size)
    } else {
        let left = Matrix::new(tensor, [outer_len, size * inner_len]).transpose();
        (left, Matrix::new(&before, [outer_len, column_count]), &after, inner_len, 1)
    };
    let row_count = size * outer_len.min(inner_len);
    let mut partial = memory::filled(T::zero(), row_count * column_count);
    multiply_in_parallel(MatrixMut::new(&mut partial, [row_count, column_count]), left, right);

    let mut result = memory::filled(T::zero(), size * column_count);
    for (kept_index, sums) in result.chunks_exact_mut(column_count).enumerate() {
        for (weight_index, weights) in weights.chunks_exact(column_count).enumerate() {
            let values = &partial
                [(kept_index * kept_stride + weight_index * weight_stride) * column_count..];
            for ((sum, &weight), &value) in sums.iter_mut().zip(weights).zip(values) {
                *sum += weight * value;
            }
        }
    }
    Ok(result)
}
