//! The principal directions of a tensor along one axis.

use super::operands::SliceLocation;
use super::svd::estimate_svd_bytes;
use super::{Factorization, compute_leading_vectors};
use crate::scalar::{from_complex_f64, precompiled, to_complex_f64};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Tensor, TensorView};
use crate::{Error, Result, Scalar};

/// Returns the adjoint of the first `count` left singular vectors of the unfolding along `axis` of
/// the finite, row-major `values` of `shape`, as `[count, shape[axis]]`. `count` is at most
/// `shape[axis]`, and vectors beyond the rank complete an orthonormal basis.
pub(crate) fn compute_mode_basis<T: Scalar>(
    shape: &[usize],
    values: &[T],
    axis: usize,
    count: usize,
) -> Result<Tensor<T, 2>> {
    precompiled!(T: Scalar, compute_basis(
        shape: &[usize], values: &[T], axis: usize, count: usize
    ) -> Result<Tensor<T, 2>>)
}

fn compute_basis<T: Scalar>(
    shape: &[usize],
    values: &[T],
    axis: usize,
    count: usize,
) -> Result<Tensor<T, 2>> {
    let length = shape[axis];
    if count == 0 {
        return Tensor::try_zeros([0, length]);
    }
    let matrix_shape @ [_, column_count] = [length, (values.len() / length).max(count)];
    let copy_bytes = length as f64 * column_count as f64 * size_of::<T>() as f64;
    memory::ensure_memory_available(
        shape,
        2.0 * copy_bytes + estimate_svd_bytes::<T>(matrix_shape, 1),
    )?;
    let merged_shape = [shape[..axis].iter().product(), length, shape[axis + 1..].iter().product()];
    let view = TensorView::from_row_major(merged_shape, values).permuted([1, 0, 2]);
    let unfolding = view.to_contiguous();
    let unfolding = TensorView::from_row_major([length, values.len() / length], &*unfolding);
    let padding = column_count - unfolding.shape()[1];
    let padded = (padding > 0).then(|| unfolding.pad(1, [0, padding], T::zero())).transpose()?;
    let unfolding = padded.as_ref().map_or(unfolding, Tensor::view);
    let what = "an unfolding of the tensor";
    let mut basis = if length <= column_count {
        let mut vectors = Tensor::try_zeros([count, length])?;
        ensure!(
            compute_leading_vectors(
                &unfolding.to_contiguous(),
                matrix_shape,
                vectors.as_mut_slice()
            ),
            Error::no_convergence("SVD", what, shape, &[])
        );
        vectors.as_mut_slice().iter_mut().for_each(|value| *value = value.conjugate());
        vectors
    } else {
        let locate = |_| SliceLocation { what, shape: shape.to_vec(), slice_index: Vec::new() };
        let [u, _, _] = unfolding.factorize(Factorization::Svd, &locate)?;
        u.slice(1, ..count)?.batched_adjoint()
    };
    basis.as_mut_slice().chunks_mut(length).for_each(normalize_phase);
    Ok(basis)
}

/// Multiplies the non-zero `vector` by the sign or phase that makes its largest entry positive.
pub(crate) fn normalize_phase<T: Scalar>(vector: &mut [T]) {
    let entries = vector.iter().map(|&value| to_complex_f64(value));
    if let Some(largest) = entries.max_by(|a, b| a.norm_sqr().total_cmp(&b.norm_sqr())) {
        let phase: T = from_complex_f64(largest.conj() / largest.norm());
        vector.iter_mut().for_each(|value| *value *= phase);
    }
}
