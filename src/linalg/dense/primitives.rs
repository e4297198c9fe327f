//! Scalar and matrix primitives that the factorizations share.

use faer::linalg::matmul::matmul_with_conj;
use faer::traits::ComplexField;
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};
use num_traits::Float;
use rayon::prelude::*;

use crate::support::fork_join::EraseJoins;
use crate::{Real, Scalar};

/// A type that implements the scalar traits of both tubal and faer.
pub(crate) trait Field: Scalar + ComplexField {}
impl<T: Scalar + ComplexField> Field for T {}

/// The number of columns in a strip for faer's blocked algorithms.
pub(super) const BLOCKED_STRIP_WIDTH: usize = 96;

/// The smallest operator size at which [`for_each_strip`] runs in parallel.
const MIN_PARALLEL_SIZE: usize = 160;

/// Calls `process_strip` on each strip of `width` columns of `matrix`. `operator_size` is the order
/// of the square matrix that it applies, and decides whether the strips run in parallel.
pub(crate) fn for_each_strip<T: Send + Sync>(
    operator_size: usize,
    mut matrix: MatMut<T>,
    width: usize,
    process_strip: impl Fn(MatMut<T>) + Sync,
) {
    let strips = std::iter::from_fn(move || {
        let empty = MatMut::from_column_major_slice_mut(&mut [], 0, 0);
        let column_count = matrix.ncols().min(width);
        let (strip, rest) = std::mem::replace(&mut matrix, empty).split_at_col_mut(column_count);
        matrix = rest;
        (column_count > 0).then_some(strip)
    });
    if operator_size < MIN_PARALLEL_SIZE {
        strips.for_each(process_strip)
    } else {
        Vec::from_iter(strips).into_par_iter().erase_joins().for_each(&process_strip)
    }
}

/// Returns the conjugate transpose of `matrix`.
pub(crate) fn to_adjoint<T: Field>(matrix: &Mat<T>) -> Mat<T> {
    Mat::from_fn(matrix.ncols(), matrix.nrows(), |row, column| matrix[(column, row)].conjugate())
}

/// Returns `left * right`, computed on the current thread. `conjugation` applies to `left`.
pub(crate) fn compute_product<T: Field>(
    left: MatRef<T>,
    conjugation: Conj,
    right: &Mat<T>,
) -> Mat<T> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    matmul_with_conj(
        product.as_mut(),
        Accum::Replace,
        left,
        conjugation,
        right.as_ref(),
        Conj::No,
        T::one(),
        Par::Seq,
    );
    product
}

/// Returns `(modulus, phase)` with `value = modulus * phase` and `|phase| = 1`. The square of `value`
/// must not overflow. If it underflows, the result is `(0, 1)`.
#[inline]
pub(crate) fn to_polar<T: Scalar>(value: T) -> (f64, T) {
    let square = value.modulus_squared();
    if square < Float::min_positive_value() {
        return (0.0, T::one());
    }
    let modulus = Float::sqrt(square);
    (modulus.to_double(), T::from_complex(value.to_complex() / modulus))
}

/// The larger absolute value of the real and imaginary parts.
#[inline(always)]
pub(crate) fn get_max_part<T: Scalar>(value: T) -> T::Real {
    let real = value.to_complex().re.abs();
    let imaginary = value.to_complex().im.abs();
    if T::IS_COMPLEX && imaginary > real { imaginary } else { real }
}
