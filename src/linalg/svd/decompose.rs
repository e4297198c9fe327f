//! The decomposition `A = U diag(σ) Vᴴ` of one non-empty matrix whose largest entry is of order 1,
//! by the Golub-Kahan-Reinsch algorithm in `O(rows * columns * min(rows, columns))` time.
//!
//! Each function returns `None` if the QR iteration does not converge.

use faer::{Conj, Mat, MatRef};

use super::bidiagonal_qr::{Bidiagonal, DiagonalEntry};
use super::bidiagonalization::{Bidiagonalization, BidiagonalizationWorkspace};
use super::divide_and_conquer::try_divide_and_conquer;
use super::factors::SvdFactors;
use super::givens::GivensAccumulator;
use super::householder::HouseholderSequence;
use crate::linalg::dense::{Field, Qr, compute_product, orthonormalize, to_adjoint, to_polar};
use crate::{Real, Scalar};

/// The ratio `rows / columns` from which the SVD starts with a QR factorization.
const MIN_TALL_ASPECT_RATIO: usize = 2;

/// Returns true if an initial QR factorization reduces the cost of the SVD of `matrix`.
pub(super) fn is_tall<T>(matrix: MatRef<T>) -> bool {
    matrix.nrows() >= MIN_TALL_ASPECT_RATIO * matrix.ncols()
}

/// Returns the thin SVD of `matrix`.
pub(crate) fn compute_svd<T: Field>(matrix: Mat<T>) -> Option<SvdFactors<T>> {
    if matrix.nrows() < matrix.ncols() {
        let SvdFactors { u, values, v } = compute_svd(to_adjoint(&matrix))?;
        Some(SvdFactors { u: v, values, v: u })
    } else if is_tall(matrix.as_ref()) {
        let qr = Qr::new(matrix);
        let r_svd = compute_svd(qr.to_r())?;
        Some(SvdFactors { u: qr.apply_q(&|row, column| r_svd.u[(row, column)]), ..r_svd })
    } else if let Some(factors) = try_divide_and_conquer(&matrix) {
        Some(factors)
    } else {
        let workspace = BidiagonalizationWorkspace::new(matrix.as_ref(), 1.0);
        drop(matrix);
        RealBidiagonalization::new(workspace.bidiagonalize(true)).into_svd()
    }
}

/// Returns the singular values of `matrix` in descending order.
pub(crate) fn compute_singular_values<T: Field>(matrix: Mat<T>) -> Option<Vec<f64>> {
    if matrix.nrows() < matrix.ncols() {
        compute_singular_values(to_adjoint(&matrix))
    } else if is_tall(matrix.as_ref()) {
        compute_singular_values(Qr::new(matrix).to_r())
    } else {
        let workspace = BidiagonalizationWorkspace::new(matrix.as_ref(), 1.0);
        let mut bidiagonal = RealBidiagonalization::new(workspace.bidiagonalize(false)).bidiagonal;
        Some(to_absolute_values(&bidiagonal.diagonalize::<<T as Scalar>::Real>(&mut [])?))
    }
}

/// Returns all singular values of `matrix`, and its first `select_count(values)` right singular
/// vectors. Requires `columns <= rows`, and a largest entry of the order of `scale_factor`.
pub(super) fn compute_right_vectors<T: Field>(
    matrix: MatRef<T>,
    scale_factor: f64,
    select_count: &dyn Fn(&[f64]) -> usize,
) -> Option<(Vec<f64>, Mat<T>)> {
    let workspace = if is_tall(matrix) {
        let (rows, columns) = matrix.shape();
        let inverse_scale = Scalar::from_double(1.0 / scale_factor);
        let qr = Qr::new(Mat::from_fn(rows, columns, |i, j| matrix[(i, j)].scaled(inverse_scale)));
        BidiagonalizationWorkspace::new(qr.to_r().as_ref(), 1.0)
    } else {
        BidiagonalizationWorkspace::new(matrix, scale_factor)
    };
    let RealBidiagonalization { left: _, right, mut bidiagonal } =
        RealBidiagonalization::new(workspace.bidiagonalize(false));
    let mut rotations = [GivensAccumulator::new(bidiagonal.diagonal.len())];
    let entries = bidiagonal.diagonalize(&mut rotations)?;
    let [right_rotations] = rotations;
    let values = Vec::from_iter(entries.iter().map(|entry| entry.value.abs() * scale_factor));
    let vectors =
        right.into_vectors(right_rotations, &entries[..select_count(&values)], f64::signum);
    Some((values, vectors))
}

/// Randomized SVD (Halko, Martinsson and Tropp 2011) with `test_matrix` and `power_steps` power
/// iterations. Each product is reorthonormalized, or the iteration would overflow and lose all but
/// the dominant direction.
pub(crate) fn compute_randomized_svd<T: Field>(
    matrix: &Mat<T>,
    test_matrix: &Mat<T>,
    power_steps: usize,
) -> Option<SvdFactors<T>> {
    let find_range = |test_matrix: &Mat<T>| {
        orthonormalize(compute_product(matrix.as_ref(), Conj::No, test_matrix))
    };
    let apply_adjoint = |range: &Mat<T>| compute_product(matrix.transpose(), Conj::Yes, range);
    let range = (0..power_steps).fold(find_range(test_matrix), |range, _| {
        find_range(&orthonormalize(apply_adjoint(&range)))
    });
    let SvdFactors { u, values, v } = compute_svd(apply_adjoint(&range))?;
    Some(SvdFactors { u: compute_product(range.as_ref(), Conj::No, &v), values, v: u })
}

/// Returns the eigenvectors and the descending eigenvalues of a Hermitian matrix, from the SVD of
/// `A + shift * I`. The shift makes all eigenvalues non-negative, so they equal the singular
/// values.
pub(super) fn decompose_by_shifted_svd<T: Field>(
    mut shifted: Mat<T>,
) -> Option<(Mat<T>, Vec<f64>)> {
    let size = shifted.nrows();
    // The Frobenius norm and the largest column sum both bound the eigenvalues.
    let mut squared_norm = 0.0;
    let mut max_column_sum = 0.0f64;
    for column in 0..size {
        let moduli = shifted.col_as_slice(column).iter().map(|&value| to_polar(value).0);
        squared_norm += moduli.clone().map(|modulus| modulus * modulus).sum::<f64>();
        max_column_sum = max_column_sum.max(moduli.sum());
    }
    let shift = T::from_double(max_column_sum.min(squared_norm.sqrt()));
    (0..size).for_each(|index| shifted[(index, index)] += shift);
    let (values, vectors) = compute_right_vectors(shifted.as_ref(), 1.0, &<[f64]>::len)?;
    let shift = shift.modulus().to_double();
    Some((vectors, values.into_iter().map(|value| value - shift).collect()))
}

/// The factorization `A = H_left D_left B D_rightᴴ H_rightᴴ` of a matrix with `columns <= rows`,
/// where `B` is real and bidiagonal, `H` is a Householder sequence and `D` is a diagonal of phases.
struct RealBidiagonalization<T> {
    left: UnitaryFactor<T>,
    right: UnitaryFactor<T>,
    bidiagonal: Bidiagonal,
}

/// The product `H D` on one side of a [`RealBidiagonalization`].
struct UnitaryFactor<T> {
    reflections: HouseholderSequence<T>,
    phases: Vec<T>,
}

impl<T: Scalar> RealBidiagonalization<T> {
    fn new(
        Bidiagonalization { left, right, diagonal, superdiagonal }: Bidiagonalization<T>,
    ) -> Self {
        let size = diagonal.len();
        let mut bidiagonal =
            Bidiagonal { diagonal: vec![0.0; size], superdiagonal: vec![0.0; size - 1] };
        let [mut left, mut right] = [left, right]
            .map(|reflections| UnitaryFactor { reflections, phases: vec![T::one(); size] });
        for index in 0..size {
            (bidiagonal.diagonal[index], left.phases[index]) =
                to_polar(diagonal[index] * right.phases[index]);
            if let Some(superdiagonal) = superdiagonal.get(index) {
                (bidiagonal.superdiagonal[index], right.phases[index + 1]) =
                    to_polar(superdiagonal.conjugate() * left.phases[index]);
            }
        }
        Self { left, right, bidiagonal }
    }

    fn into_svd(self) -> Option<SvdFactors<T>> {
        let Self { left, right, mut bidiagonal } = self;
        let mut rotations = [(); 2].map(|()| GivensAccumulator::new(bidiagonal.diagonal.len()));
        let entries = bidiagonal.diagonalize(&mut rotations)?;
        let [right_rotations, left_rotations] = rotations;
        let u = left.into_vectors(left_rotations, &entries, |_| 1.0);
        let v = right.into_vectors(right_rotations, &entries, f64::signum);
        Some(SvdFactors { u, values: to_absolute_values(&entries), v })
    }
}

impl<T: Scalar> UnitaryFactor<T> {
    /// Returns the singular vector for each of the diagonal `entries`, multiplied by `get_sign` of
    /// its value. Consumes `self` and `rotations` to reduce peak memory.
    fn into_vectors(
        self,
        rotations: GivensAccumulator<T::Real>,
        entries: &[DiagonalEntry],
        get_sign: fn(f64) -> f64,
    ) -> Mat<T> {
        self.reflections.apply_to_columns(entries.len(), &|column, targets| {
            let DiagonalEntry { index, value } = entries[column];
            let sign = T::Real::from_double(get_sign(value));
            rotations.read_column(index, |row, entry| {
                targets[row] = self.phases[row].scaled(sign * entry)
            });
        })
    }
}

fn to_absolute_values(entries: &[DiagonalEntry]) -> Vec<f64> {
    entries.iter().map(|entry| entry.value.abs()).collect()
}

#[cfg(test)]
mod tests;
