//! The matrix product `C = op(A) op(B)` or `C += factor * op(A) op(B)` on borrowed matrices, where
//! `op` is the identity, the transpose or the adjoint. It takes `O(rows * inner * columns)` time.

use faer::linalg::matmul::matmul_with_conj;
use faer::traits::ComplexField;
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::Scalar;
use crate::scalar::precompiled;

/// The number of multiplications in one parallel task. Smaller products run on one thread.
pub(crate) const MULTIPLICATIONS_PER_TASK: usize = 1 << 21;

/// A borrowed matrix. Its constructors panic if `values` is too short for the shape.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    view: MatRef<'a, T>,
    conjugation: Conj,
}

impl<'a, T> Matrix<'a, T> {
    /// The row-major matrix at the start of `values`.
    pub(crate) fn new(values: &'a [T], shape: [usize; 2]) -> Self {
        Self::from_strided(values, shape, shape[1])
    }

    /// The matrix whose rows start `stride` values apart.
    pub(crate) fn from_strided(
        values: &'a [T],
        [rows, columns]: [usize; 2],
        stride: usize,
    ) -> Self {
        MatRef::from_row_major_slice_with_stride(values, rows, columns, stride).into()
    }

    pub(crate) fn transpose(self) -> Self {
        Self { view: self.view.transpose(), ..self }
    }

    /// The conjugate transpose.
    pub(crate) fn adjoint(self) -> Self {
        Self { conjugation: self.conjugation.compose(Conj::Yes), ..self.transpose() }
    }
}

impl<'a, T> From<MatRef<'a, T>> for Matrix<'a, T> {
    fn from(view: MatRef<'a, T>) -> Self {
        Self { view, conjugation: Conj::No }
    }
}

/// The output matrix of a product.
pub(crate) struct MatrixMut<'a, T> {
    view: MatMut<'a, T>,
    accumulation: Accum,
    factor: T,
}

impl<'a, T: Scalar> MatrixMut<'a, T> {
    /// The row-major matrix at the start of `values`, which a product overwrites.
    pub(crate) fn new(values: &'a mut [T], shape: [usize; 2]) -> Self {
        Self::from_strided(values, shape, shape[1])
    }

    /// The matrix whose rows start `stride` values apart.
    pub(crate) fn from_strided(
        values: &'a mut [T],
        [rows, columns]: [usize; 2],
        stride: usize,
    ) -> Self {
        // faer 0.24's row-major constructor for this swaps its strides.
        let view = MatMut::from_column_major_slice_with_stride_mut(values, columns, rows, stride);
        view.transpose_mut().into()
    }

    /// Makes a product add `factor` times its result to the matrix instead of overwriting it.
    pub(crate) fn with_accumulation(self, factor: T) -> Self {
        Self { accumulation: Accum::Add, factor, ..self }
    }
}

impl<'a, T: Scalar> From<MatMut<'a, T>> for MatrixMut<'a, T> {
    fn from(view: MatMut<'a, T>) -> Self {
        Self { view, accumulation: Accum::Replace, factor: T::one() }
    }
}

/// Writes `left * right` to `target` on the current thread. Panics if the shapes are incompatible.
pub(crate) fn multiply<T: Scalar>(target: MatrixMut<T>, left: Matrix<T>, right: Matrix<T>) {
    fn multiply_kernel<T: ComplexField>(target: MatrixMut<T>, left: Matrix<T>, right: Matrix<T>) {
        // faer's kernels write column-major output, so compute the transposed product.
        matmul_with_conj(
            target.view.transpose_mut(),
            target.accumulation,
            right.view.transpose(),
            right.conjugation,
            left.view.transpose(),
            left.conjugation,
            target.factor,
            Par::Seq,
        );
    }
    precompiled!(T: Scalar, multiply_kernel(target: MatrixMut<T>, left: Matrix<T>, right: Matrix<T>))
}

/// [`multiply`] on the thread pool. The blocks depend only on the shapes, so the result does not
/// depend on the thread count.
pub(crate) fn multiply_in_parallel<T: Scalar>(
    target: MatrixMut<T>,
    left: Matrix<T>,
    right: Matrix<T>,
) {
    precompiled!(T: Scalar, multiply_recursively(target: MatrixMut<T>, left: Matrix<T>, right: Matrix<T>))
}

/// Bisects the longer dimension of `target` and multiplies the halves in parallel.
fn multiply_recursively<T: Scalar>(target: MatrixMut<T>, left: Matrix<T>, right: Matrix<T>) {
    /// Narrower blocks are dominated by the cost of repacking the operands.
    const MIN_BLOCK_LEN: usize = 128;
    let (rows, columns) = target.view.shape();
    if (rows * columns).saturating_mul(left.view.ncols()) < 2 * MULTIPLICATIONS_PER_TASK
        || rows.max(columns) < 2 * MIN_BLOCK_LEN
    {
        return multiply(target, left, right);
    }
    let middle = (rows.max(columns) / 2).next_multiple_of(MIN_BLOCK_LEN / 4);
    let (targets, lefts, rights) = if rows >= columns {
        let targets = target.view.split_at_row_mut(middle);
        (targets, left.view.split_at_row(middle), (right.view, right.view))
    } else {
        let targets = target.view.split_at_col_mut(middle);
        (targets, (left.view, left.view), right.view.split_at_col(middle))
    };
    let MatrixMut { accumulation, factor, .. } = target;
    let multiply_half = |view, left_view, right_view| {
        let target = MatrixMut { view, accumulation, factor };
        multiply_recursively(
            target,
            Matrix { view: left_view, ..left },
            Matrix { view: right_view, ..right },
        );
    };
    rayon::join(
        || multiply_half(targets.0, lefts.0, rights.0),
        || multiply_half(targets.1, lefts.1, rights.1),
    );
}

#[cfg(test)]
mod tests;
