//! The factorization `A = P L U` of a matrix of any shape and rank, by blocked Gaussian elimination
//! with partial pivoting, and the determinant.

use super::Complex64;
use super::balance::shift_complex;
use super::square::{add_row, divide, to_modulus};
use crate::linalg::dense::{Matrix, MatrixMut, multiply_in_parallel};
use crate::linalg::range::compute_exponent;

/// The number of columns that are eliminated before one matrix product updates the rest.
const PANEL_WIDTH: usize = 32;

pub(super) struct Lu {
    shape: [usize; 2],
    /// `L` below the diagonal, and `U` on and above it.
    factors: Vec<Complex64>,
    /// For each row of `L`, the row of `A`.
    permutation: Vec<usize>,
    is_permutation_odd: bool,
}

impl Lu {
    pub(super) fn new(matrix: Vec<Complex64>, shape @ [rows, columns]: [usize; 2]) -> Self {
        let permutation = Vec::from_iter(0..rows);
        let mut lu = Self { shape, factors: matrix, permutation, is_permutation_odd: false };
        let rank = rows.min(columns);
        for start in (0..rank).step_by(PANEL_WIDTH) {
            let end = rank.min(start + PANEL_WIDTH);
            (start..end).for_each(|column| lu.eliminate_column(column, end));
            if end < columns {
                lu.update_trailing_columns(start, end);
            }
        }
        lu
    }

    /// The row-major `P`, `L` and `U`, consecutively.
    pub(super) fn to_factors(&self) -> Vec<Complex64> {
        let [rows, columns] = self.shape;
        let rank = rows.min(columns);
        let mut values = vec![Complex64::ZERO; rows * rows + (rows + columns) * rank];
        let (permutation, triangles) = values.split_at_mut(rows * rows);
        let (lower, upper) = triangles.split_at_mut(rows * rank);
        for (row, &source_row) in self.permutation.iter().enumerate() {
            permutation[source_row * rows + row] = Complex64::ONE;
            let (left, right) = self.factors[row * columns..][..columns].split_at(row.min(rank));
            lower[row * rank..][..left.len()].copy_from_slice(left);
            if row < rank {
                lower[row * rank + row] = Complex64::ONE;
                upper[row * columns + row..][..right.len()].copy_from_slice(right);
            }
        }
        values
    }

    /// The determinant of the square matrix times `2^shift`. Partial products cannot overflow.
    pub(super) fn compute_determinant(&self, shift: i32) -> Complex64 {
        /// Beyond this exponent, any mantissa overflows or underflows.
        const MAX_EXPONENT: i64 = 2 * f64::MAX_EXP as i64;
        let mut mantissa = Complex64::from(if self.is_permutation_odd { -1.0 } else { 1.0 });
        let mut exponent = 0;
        let mut extract_exponent = |value: Complex64| {
            let value_exponent = compute_exponent(to_modulus(value));
            exponent += i64::from(value_exponent);
            shift_complex(value, -value_exponent)
        };
        for &pivot in self.factors.iter().step_by(self.shape[0] + 1) {
            let pivot = extract_exponent(pivot);
            mantissa = extract_exponent(mantissa * pivot);
        }
        exponent += i64::from(shift) * self.shape[0] as i64;
        shift_complex(mantissa, exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT) as i32)
    }

    /// Pivots on `column`, and eliminates it from the columns before `end`.
    fn eliminate_column(&mut self, column: usize, end: usize) {
        let [rows, columns] = self.shape;
        let get_modulus = |row: usize| self.factors[row * columns + column].l1_norm();
        let candidates = (column..rows).rev();
        let pivot_row = candidates.max_by(|&a, &b| get_modulus(a).total_cmp(&get_modulus(b)));
        let (row, lower_rows) = self.factors[column * columns..].split_at_mut(columns);
        if let Some(pivot_row) = pivot_row.filter(|&pivot_row| pivot_row != column) {
            row.swap_with_slice(&mut lower_rows[(pivot_row - column - 1) * columns..][..columns]);
            self.permutation.swap(column, pivot_row);
            self.is_permutation_odd ^= true;
        }
        if row[column] == Complex64::ZERO {
            return;
        }
        for lower_row in lower_rows.chunks_exact_mut(columns) {
            let multiplier = divide(lower_row[column], row[column]);
            lower_row[column] = multiplier;
            add_row(&mut lower_row[column + 1..end], -multiplier, &row[column + 1..end]);
        }
    }

    /// Applies the eliminations of the panel `start..end` to the columns from `end` on.
    fn update_trailing_columns(&mut self, start: usize, end: usize) {
        let [rows, columns] = self.shape;
        let (upper_rows, lower_rows) = self.factors.split_at_mut(end * columns);
        for index in start..end {
            let (row, later_rows) = upper_rows[index * columns..].split_at_mut(columns);
            for later_row in later_rows.chunks_exact_mut(columns) {
                let multiplier = later_row[index];
                add_row(&mut later_row[end..], -multiplier, &row[end..]);
            }
        }
        if end == rows {
            return;
        }
        let multipliers = Vec::from_iter(
            lower_rows.chunks_exact(columns).flat_map(|row| &row[start..end]).copied(),
        );
        let pivot_rows = &upper_rows[start * columns + end..];
        multiply_in_parallel(
            MatrixMut::from_strided(&mut lower_rows[end..], [rows - end, columns - end], columns)
                .with_accumulation(-Complex64::ONE),
            Matrix::new(&multipliers, [rows - end, end - start]),
            Matrix::from_strided(pivot_rows, [end - start, columns - end], columns),
        );
    }
}
