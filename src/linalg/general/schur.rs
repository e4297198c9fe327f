//! The complex Schur decomposition `A = Wᴴ T W`, by Householder reduction to Hessenberg form and
//! single-shift QR iteration (Golub and Van Loan, sections 7.4 and 7.5), in `O(size³)` time.

use super::square::{
    Rotation, Square, add_row, divide, normalize, sum_products, to_modulus, to_phase,
};
use super::{Complex64, Failure};
use crate::support::simd::auto_vectorize;

/// The iteration limit for one eigenvalue is this times `max(size, 10)`, as in LAPACK.
const ITERATIONS_PER_ROW: usize = 30;

/// After this many iterations without deflation, an exceptional shift breaks a cycle.
const EXCEPTIONAL_SHIFT_PERIOD: usize = 10;

pub(super) struct Schur {
    /// The upper triangular `T`.
    pub(super) triangle: Square,
    /// The unitary `W`, whose rows are the conjugated Schur vectors.
    pub(super) basis: Square,
}

impl Schur {
    pub(super) fn new(matrix: Square) -> Result<Self, Failure> {
        let mut schur = Self { basis: Square::from_scalar(matrix.size, 1.0), triangle: matrix };
        schur.reduce_to_hessenberg();
        let size = schur.triangle.size;
        for last in (1..size).rev() {
            for iteration in 1.. {
                let first = schur.deflate(last);
                if first == last {
                    break;
                }
                if iteration > ITERATIONS_PER_ROW * size.max(10) {
                    return Err(Failure::NoConvergence);
                }
                let shift = schur.select_shift(last, iteration);
                schur.chase_bulge(first, last, shift);
            }
        }
        Ok(schur)
    }

    pub(super) fn get_eigenvalue(&self, index: usize) -> Complex64 {
        self.triangle[[index, index]]
    }

    /// Returns `Wᴴ matrix W`, which is `f(A)` if `matrix` is `f(T)`.
    pub(super) fn transform_back(&self, matrix: &Square) -> Square {
        self.basis.to_adjoint().multiply(matrix).multiply(&self.basis)
    }

    /// Exchanges the eigenvalues at `index` and `index + 1`.
    pub(super) fn swap_eigenvalues(&mut self, index: usize) {
        let first = self.get_eigenvalue(index);
        let second = self.get_eigenvalue(index + 1);
        let rotation = Rotation::new(self.triangle[[index, index + 1]], second - first);
        self.rotate(rotation, index, index, index + 2);
        self.triangle[[index, index]] = second;
        self.triangle[[index + 1, index + 1]] = first;
        self.triangle[[index + 1, index]] = Complex64::ZERO;
    }

    fn reduce_to_hessenberg(&mut self) {
        let size = self.triangle.size;
        for start in 1..size {
            let column = start - 1;
            let mut vector = Vec::from_iter((start..size).map(|row| self.triangle[[row, column]]));
            if vector[1..].iter().all(|&value| value == Complex64::ZERO) {
                continue;
            }
            let phase = to_phase(vector[0]);
            let norm = normalize(&mut vector);
            vector[0] += phase;
            normalize(&mut vector);
            // The reflection is `I - 2 vector vectorᴴ`.
            for (matrix, first_column) in [(&mut self.triangle, start), (&mut self.basis, 0)] {
                let mut sums = vec![Complex64::ZERO; size - first_column];
                for (row, weight) in (start..).zip(&vector) {
                    add_row(&mut sums, weight.conj(), &matrix.row(row)[first_column..]);
                }
                for (row, weight) in (start..).zip(&vector) {
                    add_row(&mut matrix.row_mut(row)[first_column..], weight * -2.0, &sums);
                }
            }
            (start..size).for_each(|row| self.triangle[[row, column]] = Complex64::ZERO);
            self.triangle[[start, column]] = phase * -norm;
            let conjugate = Vec::from_iter(vector.iter().map(Complex64::conj));
            for row in 0..size {
                let row = &mut self.triangle.row_mut(row)[start..];
                add_row(row, sum_products(row, &vector) * -2.0, &conjugate);
            }
        }
    }

    /// Zeroes the last negligible subdiagonal entry up to row `last`, and returns its row, or 0. The
    /// criterion is that of Ahues and Tisseur (1997), which suits graded matrices.
    fn deflate(&mut self, last: usize) -> usize {
        let matrix = &self.triangle;
        let is_negligible = |&row: &usize| {
            let lower = matrix[[row, row - 1]].l1_norm();
            if lower < f64::MIN_POSITIVE / f64::EPSILON {
                return true;
            }
            let [previous, current] = [row - 1, row].map(|index| matrix[[index, index]]);
            let mut scale = previous.l1_norm() + current.l1_norm();
            if scale == 0.0 && row >= 2 {
                scale = matrix[[row - 1, row - 2]].l1_norm();
            }
            if lower > f64::EPSILON * scale {
                return false;
            }
            let upper = matrix[[row - 1, row]].l1_norm();
            let gap = (previous - current).l1_norm().max(f64::EPSILON * scale);
            lower * (upper / gap) <= f64::EPSILON * current.l1_norm().max(f64::MIN_POSITIVE)
        };
        let Some(row) = (1..=last).rev().find(is_negligible) else { return 0 };
        self.triangle[[row, row - 1]] = Complex64::ZERO;
        row
    }

    /// Wilkinson's shift: the eigenvalue of the trailing 2 × 2 block that is nearer to its last entry.
    fn select_shift(&self, last: usize, iteration: usize) -> Complex64 {
        let corner = self.get_eigenvalue(last);
        let lower = self.triangle[[last, last - 1]];
        if iteration.is_multiple_of(EXCEPTIONAL_SHIFT_PERIOD) {
            return corner + 0.75 * to_modulus(lower);
        }
        let upper = self.triangle[[last - 1, last]];
        let half_gap = (self.get_eigenvalue(last - 1) - corner) / 2.0;
        let scale = half_gap.l1_norm() + lower.l1_norm().sqrt() * upper.l1_norm().sqrt();
        if scale == 0.0 {
            return corner;
        }
        let half_gap = half_gap / scale;
        let product = (lower / scale) * (upper / scale);
        let root = (half_gap * half_gap + product).sqrt();
        let sign = 1f64.copysign((half_gap.conj() * root).re);
        corner - divide(product, half_gap + root * sign) * scale
    }

    /// One implicit QR step on the rows `first..=last`.
    fn chase_bulge(&mut self, first: usize, last: usize, shift: Complex64) {
        for row in first..last {
            let column = if row == first { row } else { row - 1 };
            let pivot =
                self.triangle[[row, column]] - if row == first { shift } else { 0.0.into() };
            let rotation = Rotation::new(pivot, self.triangle[[row + 1, column]]);
            self.rotate(rotation, row, column, (row + 2).min(last) + 1);
            if row > first {
                self.triangle[[row + 1, column]] = Complex64::ZERO;
            }
        }
    }

    /// Applies `rotation` at `index` and `index + 1` as a similarity. Those rows must be zero before
    /// `first_column`, and those columns from `row_count` on.
    fn rotate(&mut self, rotation: Rotation, index: usize, first_column: usize, row_count: usize) {
        let size = self.triangle.size;
        auto_vectorize(
            #[inline(always)]
            || {
                self.triangle.rotate_rows(rotation, index, first_column..size);
                self.triangle.rotate_columns(rotation, index, row_count);
                self.basis.rotate_rows(rotation, index, 0..size);
            },
        );
    }
}
