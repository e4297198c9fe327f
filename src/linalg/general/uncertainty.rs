//! The rounding errors of a Schur form, which decide whether an eigenvalue is zero or real.
//!
//! The bound is entry by entry, so the small eigenvalues of a badly scaled matrix are not taken for
//! zero, while those of a slice that holds only the transform's rounding errors are.

use super::Complex64;
use super::schur::Schur;
use super::square::{Square, add_row, divide, multiply_square, sum_products, to_modulus};

/// The safety factor on the measured residual of the Schur form, which has rounding errors itself.
const RESIDUAL_FACTOR: f64 = 4.0;

/// The squared uncertainty of each entry of the triangle, including those below the diagonal.
pub(super) struct Uncertainty {
    size: usize,
    variances: Vec<f64>,
}

impl Uncertainty {
    /// Propagates the independent `entry_variances` of `matrix` to its Schur form, and adds the
    /// residual of the decomposition.
    pub(super) fn new(matrix: &Square, schur: &Schur, entry_variances: &[f64]) -> Self {
        let size = matrix.size;
        let adjoint = schur.basis.to_adjoint();
        let [left, right] = [&schur.basis, &adjoint]
            .map(|basis| Vec::from_iter(basis.values.iter().map(Complex64::norm_sqr)));
        let mut variances =
            multiply_square(size, &multiply_square(size, &left, entry_variances), &right);
        let mut residual = schur.basis.multiply(matrix).multiply(&adjoint);
        residual.add_scaled(-1.0, &schur.triangle);
        for (variance, error) in variances.iter_mut().zip(&residual.values) {
            *variance += (error * RESIDUAL_FACTOR).norm_sqr();
        }
        Self { size, variances }
    }

    /// The uncertainty of one entry.
    pub(super) fn get_deviation(&self, [row, column]: [usize; 2]) -> f64 {
        self.variances[row * self.size + column].sqrt()
    }

    /// Returns true if rounding errors can move the eigenvalue at `index` to `point`.
    ///
    /// This is the first-order bound `yᴴ ΔT x`, with the eigenvectors `x` and `y` evaluated at
    /// `point`. Unlike the condition number, it stays finite for a defective eigenvalue.
    pub(super) fn can_reach(&self, schur: &Schur, index: usize, point: f64) -> bool {
        let triangle = &schur.triangle;
        let offset = point - schur.get_eigenvalue(index);
        let distance = to_modulus(offset);
        if distance <= self.get_deviation([index; 2]) {
            return true;
        }
        // An eigenvalue that is nearer to `point` must not decide for this one.
        let get_divisor = |other| match point - schur.get_eigenvalue(other) {
            divisor if to_modulus(divisor) >= distance => divisor,
            _ => offset,
        };
        let mut right = vec![Complex64::ONE; index + 1];
        for row in (0..index).rev() {
            let sum = sum_products(&triangle.row(row)[row + 1..], &right[row + 1..]);
            right[row] = divide(sum, get_divisor(row));
        }
        let mut left = vec![Complex64::ZERO; self.size];
        let mut variance = 0.0;
        for row in index..self.size {
            let weight =
                if row == index { Complex64::ONE } else { divide(left[row], get_divisor(row)) };
            add_row(&mut left[row + 1..], weight, &triangle.row(row)[row + 1..]);
            let terms = self.variances[row * self.size..].iter().zip(&right);
            // Exact zeros must not multiply an overflowed eigenvector.
            let terms = terms.filter(|(variance, _)| **variance > 0.0);
            variance += terms.map(|(term, entry)| term * (weight * entry).norm_sqr()).sum::<f64>();
        }
        distance <= variance.sqrt()
    }
}
