//! The factorization `A = Q R` with orthonormal columns in `Q` and an upper triangular `R`, by
//! recursive blocked Householder QR in `O(rows * columns * min(rows, columns))` time.
//!
//! It is built from faer's Householder kernels. faer 0.24's own QR skips a column that is within
//! `16 * rows` rounding errors of the span of the earlier ones. For 20 000 rows of `f32`, that
//! would lose 4% of the column.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as compute_scratch_size,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as apply_sequence,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as apply_transpose,
    make_householder_in_place, upgrade_householder_factor,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{ColMut, Conj, Mat, MatMut, Par};

use super::primitives::{BLOCKED_STRIP_WIDTH, Field, for_each_strip, to_polar};
use crate::tensor::compute_sum_of_squares;

/// From this squared norm to its reciprocal, each significant square of a column is a normal `f32`.
const MIN_SQUARED_NORM: f64 = 1e-20;

/// A QR factorization with `Q` stored as a sequence of block Householder reflections.
pub(crate) struct Qr<T> {
    /// `R` in the upper triangle, and the Householder vectors below the diagonal.
    packed: Mat<T>,
    /// The triangular factor of each block reflection, concatenated horizontally.
    block_factors: Mat<T>,
}

impl<T: Field> Qr<T> {
    pub(crate) fn new(mut packed: Mat<T>) -> Self {
        let (rows, columns) = packed.shape();
        let mut block_factors =
            Mat::zeros(recommended_block_size::<T>(rows, columns), rows.min(columns));
        let (block_size, rank) = block_factors.shape();
        let mut workspace = MemBuffer::new(compute_scratch_size::<T>(rows, block_size, columns));
        for start in (0..rank).step_by(block_size) {
            let width = block_size.min(rank - start);
            let factor = block_factors.as_mut().submatrix_mut(0, start, width, width);
            factorize_panel(
                packed.get_mut(start.., start..),
                factor,
                MemStack::new(&mut workspace),
            );
        }
        Self { packed, block_factors }
    }

    /// Returns the upper triangular factor `R`.
    pub(crate) fn to_r(&self) -> Mat<T> {
        Mat::from_fn(self.block_factors.ncols(), self.packed.ncols(), |row, column| {
            if row <= column { self.packed[(row, column)] } else { T::zero() }
        })
    }

    /// Returns the thin `Q` times the square matrix whose entries are `get_entry(row, column)`.
    pub(crate) fn apply_q(&self, get_entry: &dyn Fn(usize, usize) -> T) -> Mat<T> {
        let rank = self.block_factors.ncols();
        let mut product = Mat::from_fn(self.packed.nrows(), rank, |row, column| {
            if row < rank { get_entry(row, column) } else { T::zero() }
        });
        let basis = self.packed.subcols(0, rank);
        let block_factors = self.block_factors.as_ref();
        for_each_strip(rank, product.as_mut(), BLOCKED_STRIP_WIDTH, |strip| {
            let mut workspace = MemBuffer::new(compute_scratch_size::<T>(
                basis.nrows(),
                block_factors.nrows(),
                rank,
            ));
            apply_sequence(
                basis,
                block_factors,
                Conj::No,
                strip,
                Par::Seq,
                MemStack::new(&mut workspace),
            );
        });
        product
    }

    /// Returns the thin `[q, r]`, normalized so that the diagonal of `r` is real and non-negative.
    pub(crate) fn to_factors(&self) -> [Mat<T>; 2] {
        let mut r = self.to_r();
        let get_phase = |index| to_polar(self.packed[(index, index)]).1;
        for (index, row) in r.row_iter_mut().enumerate() {
            let inverse_phase = get_phase(index).conjugate();
            row.iter_mut().for_each(|value| *value *= inverse_phase);
        }
        [self.apply_q(&|row, column| if row == column { get_phase(row) } else { T::zero() }), r]
    }
}

/// Returns an orthonormal basis whose span contains `columns`, even if they are linearly dependent.
pub(crate) fn orthonormalize<T: Field>(columns: Mat<T>) -> Mat<T> {
    Qr::new(columns).apply_q(&|row, column| T::from_double((row == column).into()))
}

/// Overwrites `column` as [`make_householder_in_place`] does, and returns the reflection's τ.
///
/// faer's norm also sums squares that it has scaled into the subnormal range, which takes a seventh
/// of a tall factorization. So only columns whose squares may leave the range use it.
fn make_reflection<T: Field>(column: ColMut<T>) -> T {
    let column = column.try_as_col_major_mut().expect("a matrix is column-major").as_slice_mut();
    let (head, tail) = column.split_first_mut().expect("a panel has a diagonal entry");
    let squared_tail_norm = compute_sum_of_squares(tail);
    let (modulus, phase) = to_polar(*head);
    let squared_norm = modulus * modulus + squared_tail_norm;
    if !(squared_tail_norm > MIN_SQUARED_NORM && squared_norm < MIN_SQUARED_NORM.recip()) {
        let reflection = make_householder_in_place(head, ColMut::from_slice_mut(tail));
        return T::from_real_impl(&reflection.tau);
    }
    let norm = squared_norm.sqrt();
    let scale = (modulus + norm).recip();
    let factor = phase.conjugate() * T::from_double(scale);
    tail.iter_mut().for_each(|value| *value *= factor);
    *head = phase * T::from_double(-norm);
    T::from_double(0.5 * (1.0 + squared_tail_norm * scale * scale))
}

/// Factorizes the first `factor.ncols()` columns of `matrix` recursively, writes the triangular
/// factor of their block reflection to `factor`, and updates the trailing columns.
fn factorize_panel<T: Field>(matrix: MatMut<T>, mut factor: MatMut<T>, stack: &mut MemStack) {
    let width = factor.ncols();
    let (mut panel, trailing) = matrix.split_at_col_mut(width);
    if width == 1 {
        factor[(0, 0)] = make_reflection(panel.as_mut().col_mut(0));
    } else {
        let half = width / 2;
        let (first_factor, _, _, second_factor) = factor.as_mut().split_at_mut(half, half);
        factorize_panel(panel.as_mut(), first_factor, stack);
        factorize_panel(panel.as_mut().get_mut(half.., half..), second_factor, stack);
        upgrade_householder_factor(factor.as_mut(), panel.as_ref(), width, 1, Par::Seq);
    }
    if trailing.ncols() > 0 {
        apply_transpose(panel.as_ref(), factor.as_ref(), Conj::Yes, trailing, Par::Seq, stack);
    }
}

#[cfg(test)]
mod tests;
