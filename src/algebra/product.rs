//! The t-product, with its transpose and identity.

use rayon::prelude::*;

use super::plan::multiply_under;
use crate::linalg::{Operands, compute_batched_product, ensure_square, with_matrix_shape};
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::tensor::{DynTensor, Storage, Tensor, TensorView, compute_max_abs_part, ensure_finite};
use crate::transform::Dft;
use crate::{Complex, Error, Result, Scalar};

/// Tensors `[rows, columns, tubes...]` as matrices whose entries are tubes, and multiply by
/// circular convolution. At order 2 they are plain matrices.
///
/// Orders cannot be mixed:
///
/// ```compile_fail,E0308
/// # use tubal::prelude::*;
/// let (a, b) = (Tensor::<f64, 3>::zeros([2, 2, 4]), Tensor::<f64, 4>::zeros([2, 2, 4, 1]));
/// let _ = a.t_product(&b);
/// ```
///
/// The order must be at least 2:
///
/// ```compile_fail,E0080
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 1>::zeros([2]);
/// let _ = a.t_product(&a);
/// ```
impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// `fold(circ(self) · MatVec(other))`, computed through the [`Dft`].
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let signal = Tensor::from_vec([1, 1, 4], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let delay = Tensor::from_vec([1, 1, 4], vec![0.0, 1.0, 0.0, 0.0])?;
    /// assert_eq!(delay.t_product(&signal)?.as_slice(), [4.0, 1.0, 2.0, 3.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the column count of `self` is not the row count of `other`, or
    ///   the tube shapes differ.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows.
    /// - [`Error::TooLarge`] if the product or its workspace does not fit in memory.
    #[doc(alias = "matmul", alias = "mtimes", alias = "tprod")]
    pub fn t_product(&self, other: &Tensor<T, N, impl Storage<T>>) -> Result<Tensor<T, N>> {
        const { assert!(N >= 2, "a product needs rows and columns") };
        let left = self.to_contiguous();
        let right = other.to_contiguous();
        Ok(multiply_under_dft([(&self.shape(), &left), (&other.shape(), &right)])?.into_tensor())
    }

    /// The adjoint under the t-product. It swaps rows and columns, conjugates, and maps index `i`
    /// to `-i` on every tube axis.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([2, 3, 5], 0);
    /// assert_eq!(a.t_transpose()[[2, 1, 4]], a[[1, 2, 1]]);
    /// ```
    #[doc(alias = "adjoint", alias = "ctranspose")]
    pub fn t_transpose(&self) -> Tensor<T, N> {
        let mut transposed = self.batched_adjoint();
        negate_tube_indices(transposed.as_mut_slice(), &self.shape()[2..]);
        transposed
    }
}

impl<T: Scalar, const N: usize> Tensor<T, N> {
    /// The identity of the t-product: the identity matrix in the first frontal slice, and zeros in
    /// all others.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([2, 3, 5], 0);
    /// assert!((Tensor::identity([2, 2, 5])?.t_product(&a)? - a).norm() < 1e-14);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if `shape[0] != shape[1]`, or [`Error::TooLarge`] if the tensor does
    /// not fit in memory.
    #[doc(alias = "eye", alias = "teye")]
    pub fn identity(shape: [usize; N]) -> Result<Self> {
        const { assert!(N >= 2, "an identity needs rows and columns") };
        Ok(build_dft_identity(&shape)?.into_tensor())
    }
}

/// [`Tensor::t_product`] on run-time shapes.
pub(crate) fn multiply_under_dft<T: Scalar>(operands: Operands<T>) -> Result<DynTensor<T>> {
    let [(left_shape, left), (_, right)] = operands;
    let is_matrix = left_shape[2..].iter().all(|&length| length == 1);
    if is_matrix || left.is_empty() || right.is_empty() {
        return compute_batched_product(operands);
    }
    multiply_under(operands, &Dft)
}

/// [`Tensor::t_transpose`] of the row-major `values` of a run-time `shape`.
pub(crate) fn transpose_under_dft<T: Scalar>(shape: &[usize], values: &[T]) -> DynTensor<T> {
    let merged_shape = [shape[0], shape[1], shape[2..].iter().product()];
    let mut values = TensorView::from_row_major(merged_shape, values).batched_adjoint().into_vec();
    negate_tube_indices(&mut values, &shape[2..]);
    DynTensor { shape: with_matrix_shape(shape.to_vec(), [shape[1], shape[0]]), values }
}

/// [`Tensor::identity`] of a run-time `shape`.
pub(crate) fn build_dft_identity<T: Scalar>(shape: &[usize]) -> Result<DynTensor<T>> {
    ensure_square("shape", shape, "the identity")?;
    let mut values = memory::zeroed(shape)?;
    let diagonal_stride = (shape[0] + 1) * shape[2..].iter().product::<usize>().max(1);
    values.iter_mut().step_by(diagonal_stride).for_each(|value| *value = T::one());
    Ok(DynTensor { shape: shape.to_vec(), values })
}

/// The sum of the diagonal tubes of the row-major `values` of `shape`, accumulated in `f64`.
pub(crate) fn compute_trace<T: Scalar>(shape: &[usize], values: &[T]) -> Result<DynTensor<T>> {
    ensure_square("tensor", shape, "the trace")?;
    ensure_finite("the tensor", shape, values)?;
    let trace_shape = with_matrix_shape(shape.to_vec(), [1, 1]);
    let mut sums: Vec<Complex<f64>> = memory::zeroed(&trace_shape)?;
    for tube in values.chunks(sums.len().max(1)).step_by(shape[0].saturating_add(1)) {
        sums.iter_mut().zip(tube).for_each(|(sum, &value)| *sum += to_complex_f64(value));
    }
    let values: Vec<T> = sums.into_iter().map(from_complex_f64).collect();
    let is_finite = compute_max_abs_part(&values).is_finite();
    ensure!(is_finite, Error::overflow::<T::Real>("the trace", &trace_shape));
    Ok(DynTensor { shape: trace_shape, values })
}

/// Maps index `i` to `-i` on every axis of each tube of `values`.
fn negate_tube_indices<T: Scalar>(values: &mut [T], tube_shape: &[usize]) {
    if values.is_empty() {
        return;
    }
    let negated_offsets = compute_negated_offsets(tube_shape);
    let pairs =
        negated_offsets.iter().copied().enumerate().filter(|(offset, negated)| offset < negated);
    let pairs = Vec::from_iter(pairs);
    let tube_len = negated_offsets.len();
    let tubes = values.par_chunks_exact_mut(tube_len);
    tubes.with_min_len(CHUNK_LEN / tube_len).erase_joins().for_each(|tube| {
        pairs.iter().for_each(|&(offset, negated)| tube.swap(offset, negated));
    });
}

/// For each row-major offset in a tube of shape `tubes`, the offset of the negated index.
fn compute_negated_offsets(tubes: &[usize]) -> Vec<usize> {
    tubes.iter().fold(vec![0], |outer_offsets, &length| {
        let expand_offset =
            |start| (0..length).map(move |index| start * length + (length - index) % length);
        outer_offsets.into_iter().flat_map(expand_offset).collect()
    })
}
