//! Balancing: the similarity `B = D⁻¹ Pᵀ A P D` that isolates eigenvalues by a permutation and
//! equalizes row and column norms by powers of two (Parlett and Reinsch 1969).
//!
//! It is computed once from the magnitudes of the tubes, which also bound the rounding errors of
//! the transform. Balancing each slice alone would amplify those errors.

use super::Complex64;
use super::square::Square;
use crate::linalg::range::shift_value;

/// A scaling step must reduce the sum of a row's and a column's norm to this fraction, as in LAPACK.
const MAX_NORM_RATIO: f64 = 0.95;

/// A bound on the sweeps over all rows. Any scaling is valid, so stopping early is safe.
const MAX_SWEEP_COUNT: usize = 100;

pub(super) struct Balancing {
    /// For each index of `B`, the index of `A`.
    permutation: Vec<usize>,
    /// For each index of `A`, the base-2 exponent of its entry of `D`.
    exponents: Vec<i32>,
}

impl Balancing {
    /// Balances the row-major, non-negative `magnitudes` of shape `[size, size]`.
    pub(super) fn new(magnitudes: &[f64], size: usize) -> Self {
        let get_magnitude = |row: usize, column: usize| magnitudes[row * size + column];
        let mut leading = Vec::new();
        let mut trailing = Vec::new();
        let mut coupled = Vec::from_iter(0..size);
        loop {
            let previous_count = coupled.len();
            for position in (0..coupled.len()).rev() {
                let index = coupled[position];
                let others = || coupled.iter().filter(|&&other| other != index);
                if others().all(|&other| get_magnitude(index, other) == 0.0) {
                    trailing.push(coupled.remove(position));
                } else if others().all(|&other| get_magnitude(other, index) == 0.0) {
                    leading.push(coupled.remove(position));
                }
            }
            if coupled.len() == previous_count {
                break;
            }
        }
        let exponents = equalize_norms(magnitudes, size, &coupled);
        // The QR iteration keeps the small eigenvalues of a matrix that is graded downwards.
        coupled.sort_by(|&a, &b| get_magnitude(b, b).total_cmp(&get_magnitude(a, a)));
        trailing.reverse();
        Self { permutation: [leading, coupled, trailing].concat(), exponents }
    }

    /// Returns `B * 2^shift`, where `get_entry` takes a row-major offset into `A`.
    pub(super) fn apply(&self, get_entry: &dyn Fn(usize) -> Complex64, shift: i32) -> Square {
        let size = self.permutation.len();
        Square::from_fn(size, |row, column| {
            let [row, column] = [row, column].map(|index| self.permutation[index]);
            let shift = shift + self.exponents[column] - self.exponents[row];
            shift_complex(get_entry(row * size + column), shift)
        })
    }

    /// Returns `f(A) * 2^shift` from `balanced`, which is `f(B)`.
    pub(super) fn revert(&self, balanced: &Square, shift: i32) -> Square {
        let mut matrix = Square::from_scalar(balanced.size, 0.0);
        for (balanced_row, &row) in self.permutation.iter().enumerate() {
            for (&value, &column) in balanced.row(balanced_row).iter().zip(&self.permutation) {
                let shift = shift + self.exponents[row] - self.exponents[column];
                matrix[[row, column]] = shift_complex(value, shift);
            }
        }
        matrix
    }

    /// Returns the eigenvector of `A` for an eigenvector of `B`.
    pub(super) fn revert_vector(&self, balanced: &[Complex64]) -> Vec<Complex64> {
        let mut vector = vec![Complex64::ZERO; balanced.len()];
        for (&value, &index) in balanced.iter().zip(&self.permutation) {
            vector[index] = shift_complex(value, self.exponents[index]);
        }
        vector
    }
}

/// Returns the exponents of `D` for the submatrix of the `coupled` indices. Its norms include the
/// diagonal, which avoids harmful scaling of nearly triangular matrices (James, Langou and Lowery
/// 2014).
fn equalize_norms(magnitudes: &[f64], size: usize, coupled: &[usize]) -> Vec<i32> {
    let mut exponents = vec![0; size];
    let mut scaled = magnitudes.to_vec();
    for _ in 0..MAX_SWEEP_COUNT {
        let mut has_changed = false;
        for &index in coupled {
            let row_norm: f64 = coupled.iter().map(|other| scaled[index * size + other]).sum();
            let column_norm: f64 = coupled.iter().map(|other| scaled[other * size + index]).sum();
            let exponent = ((row_norm.log2() - column_norm.log2()) / 2.0).round();
            let factor = exponent.exp2();
            if column_norm * factor + row_norm / factor < MAX_NORM_RATIO * (column_norm + row_norm)
            {
                for &other in coupled.iter().filter(|&&other| other != index) {
                    scaled[index * size + other] /= factor;
                    scaled[other * size + index] *= factor;
                }
                exponents[index] += exponent as i32;
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    exponents
}

/// `value * 2^shift`.
pub(super) fn shift_complex(value: Complex64, shift: i32) -> Complex64 {
    if shift == 0 || value == Complex64::ZERO {
        return value;
    }
    Complex64::new(shift_value(value.re, shift), shift_value(value.im, shift))
}
