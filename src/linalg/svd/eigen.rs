//! The eigendecomposition `(A + Aᴴ) / 2 = V diag(λ) Vᴴ` of the Hermitian part of one non-empty,
//! row-major matrix, in `O(size³)` time.
//!
//! The fast methods have an absolute error of a few `epsilon * norm`. That destroys the small
//! eigenvalues of a graded matrix, whose rows differ in magnitude, although its entries determine
//! them to full relative precision. So the ratio of the rows' magnitudes selects the method.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::{Auto, Mat, Par};
use num_traits::Zero;

use super::decompose::decompose_by_shifted_svd;
use crate::linalg::dense::{
    Field, compute_scale_factor, get_max_part, load_scaled, store_scaled, store_scaled_values,
};
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::{Complex, Real, Scalar};

/// The largest ratio of row magnitudes that is not graded. Eigenvalues can span its square.
const MAX_UNGRADED_RATIO: f64 = 8.0;

/// The largest ratio of row magnitudes for tridiagonal QR in f64, which then keeps at least half
/// the digits of an f64 and all those of an f32.
const MAX_TRIDIAGONAL_RATIO: f64 = 4096.0;

/// Graded matrices up to this size always use Jacobi rotations, whose cost is small there.
const MAX_JACOBI_SIZE: usize = 24;

/// From this size up, faer is faster than the SVD of a shifted matrix.
const MIN_FAER_SIZE: usize = 64;

/// Jacobi's method converges quadratically, normally within 10 sweeps.
const MAX_SWEEPS: usize = 60;

/// Eigenvectors as columns, and their eigenvalues.
type Eigenpairs<T> = (Mat<T>, Vec<f64>);

/// Writes the eigenvectors and then the eigenvalues, in descending order, to `target`. Returns
/// `None` if the iteration does not converge.
pub(crate) fn decompose_hermitian<T: Field>(
    matrix: &[T],
    size: usize,
    target: &mut [T],
) -> Option<()> {
    let ratio = compute_row_ratios::<T, 1>(matrix, size)[0];
    if is_graded(ratio) {
        return match T::IS_COMPLEX {
            true => decompose_graded::<T, Complex<f64>>(matrix, size, ratio, target),
            false => decompose_graded::<T, f64>(matrix, size, ratio, target),
        };
    }
    let (scaled, scale_factor) = load_scaled(matrix, [size; 2]);
    let hermitian =
        Mat::from_fn(size, size, |i, j| average_mirrored(scaled[(i, j)], scaled[(j, i)]));
    drop(scaled);
    let (vectors, values) = match size < MIN_FAER_SIZE {
        true => decompose_by_shifted_svd(hermitian)?,
        false => decompose_by_faer(&hermitian, Auto::<T>::auto())?,
    };
    store_scaled_values(&values, scale_factor, store_scaled(vectors.as_ref(), 1.0, target));
    Some(())
}

pub(crate) fn is_graded(row_ratio: f64) -> bool {
    row_ratio > MAX_UNGRADED_RATIO
}

/// For each of the interleaved matrices `[size, size, lanes]`, the ratio of the largest to the
/// smallest non-zero row maximum. `MAX_LANES` bounds the number of lanes.
pub(crate) fn compute_row_ratios<T: Scalar, const MAX_LANES: usize>(
    matrices: &[T],
    size: usize,
) -> [f64; MAX_LANES] {
    let lane_count = matrices.len() / (size * size);
    let mut ranges = [(f64::INFINITY, 0.0f64); MAX_LANES];
    for row in matrices.chunks_exact(size * lane_count) {
        let mut maxima = [T::Real::zero(); MAX_LANES];
        for entry in row.chunks_exact(lane_count) {
            for (maximum, &value) in maxima.iter_mut().zip(entry) {
                let part = get_max_part(value);
                *maximum = if part > *maximum { part } else { *maximum };
            }
        }
        for ((low, high), maximum) in ranges.iter_mut().zip(maxima.map(Real::to_double)) {
            if maximum > 0.0 {
                (*low, *high) = (low.min(maximum), high.max(maximum));
            }
        }
    }
    ranges.map(|(low, high)| high / low)
}

/// An entry of the Hermitian part. It neither overflows nor changes an entry that is Hermitian.
fn average_mirrored<T: Scalar>(entry: T, mirrored: T) -> T {
    let half = Scalar::from_double(0.5);
    if entry == mirrored.conjugate() {
        entry
    } else {
        entry.scaled(half) + mirrored.conjugate().scaled(half)
    }
}

/// [`decompose_hermitian`] in the double-precision type `Wide`, with the rows in descending order
/// of magnitude, which Householder tridiagonalization needs to preserve the grading.
fn decompose_graded<T: Field, Wide: Field>(
    matrix: &[T],
    size: usize,
    row_ratio: f64,
    target: &mut [T],
) -> Option<()> {
    let get_magnitude = |&value: &T| get_max_part(value).to_double();
    let row_maxima = Vec::from_iter(
        matrix.chunks_exact(size).map(|row| row.iter().map(get_magnitude).fold(0.0, f64::max)),
    );
    let row_order = sort_indices_descending(&row_maxima);
    let uses_jacobi = size <= MAX_JACOBI_SIZE || row_ratio > MAX_TRIDIAGONAL_RATIO;
    // Jacobi rotations square nothing, and scaling could flush the smallest rows to zero.
    let scale_factor = if uses_jacobi { 1.0 } else { compute_scale_factor(matrix) };
    let get_entry = |row: usize, column: usize| {
        from_complex_f64::<Wide>(
            to_complex_f64(matrix[row_order[row] * size + row_order[column]]) / scale_factor,
        )
    };
    let sorted =
        Mat::from_fn(size, size, |i, j| average_mirrored(get_entry(i, j), get_entry(j, i)));
    let (vectors, values) = if uses_jacobi {
        decompose_by_jacobi(sorted)?
    } else {
        // Divide and conquer deflates by an absolute tolerance, and QR iteration by a local one.
        let parameters =
            SelfAdjointEvdParams { recursion_threshold: usize::MAX, ..Auto::<Wide>::auto() };
        decompose_by_faer(&sorted, parameters)?
    };
    for (target_column, column) in sort_indices_descending(&values).into_iter().enumerate() {
        for (&target_row, &entry) in row_order.iter().zip(vectors.col_as_slice(column)) {
            target[target_row * size + target_column] = from_complex_f64(to_complex_f64(entry));
        }
        target[size * size + target_column] = T::from_double(values[column] * scale_factor);
    }
    Some(())
}

fn sort_indices_descending(keys: &[f64]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..keys.len());
    indices.sort_by(|&a, &b| keys[b].total_cmp(&keys[a]));
    indices
}

/// The eigenpairs, in descending order, of a Hermitian `matrix` whose largest entry is near 1.
fn decompose_by_faer<T: Field>(
    matrix: &Mat<T>,
    parameters: SelfAdjointEvdParams,
) -> Option<Eigenpairs<T>> {
    let size = matrix.nrows();
    let mut vectors = Mat::<T>::zeros(size, size);
    let mut values = Diag::<T>::zeros(size);
    let workspace =
        self_adjoint_evd_scratch::<T>(size, ComputeEigenvectors::Yes, Par::Seq, parameters.into());
    self_adjoint_evd(
        matrix.as_ref(),
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(workspace)),
        parameters.into(),
    )
    .ok()?;
    let values = (0..size).rev().map(|index| to_complex_f64(values[index]).re).collect();
    Some((Mat::from_fn(size, size, |row, column| vectors[(row, size - 1 - column)]), values))
}

/// The unordered eigenpairs of a Hermitian `matrix` of doubles, by cyclic two-sided Jacobi
/// rotations. The relative stopping rule gives small eigenvalues high relative accuracy (Demmel and
/// Veselić 1992).
fn decompose_by_jacobi<T: Field>(mut matrix: Mat<T>) -> Option<Eigenpairs<T>> {
    let size = matrix.nrows();
    let mut vectors = Mat::<T>::identity(size, size);
    let mut values =
        Vec::from_iter((0..size).map(|index| to_complex_f64(matrix[(index, index)]).re));
    for _ in 0..MAX_SWEEPS {
        let mut has_converged = true;
        for (p, q) in (0..size).flat_map(|p| (p + 1..size).map(move |q| (p, q))) {
            let coupling = matrix[(p, q)].modulus().to_double();
            let tolerance = f64::EPSILON * values[p].abs().sqrt() * values[q].abs().sqrt();
            // The phase of a subnormal entry is too inexact for a unitary rotation.
            if coupling <= tolerance.max(f64::MIN_POSITIVE) {
                continue;
            }
            has_converged = false;
            let half_gap = 0.5 * values[q] - 0.5 * values[p];
            let radius = half_gap.hypot(coupling);
            let tangent = (coupling / radius / (1.0 + half_gap.abs() / radius)).copysign(half_gap);
            let cosine = (1.0 + tangent * tangent).sqrt().recip();
            let sine = from_complex_f64::<T>(
                to_complex_f64(matrix[(p, q)]) / coupling * (tangent * cosine),
            );
            rotate_columns(&mut vectors, [p, q], cosine, sine);
            rotate_columns(&mut matrix, [p, q], cosine, sine);
            // The diagonal is kept in `values`, and the rows follow from symmetry.
            (values[p], values[q]) =
                (values[p] - tangent * coupling, values[q] + tangent * coupling);
            for index in [(p, p), (p, q), (q, p), (q, q)] {
                matrix[index] = T::from_double(0.0);
            }
            for index in 0..size {
                matrix[(p, index)] = matrix[(index, p)].conjugate();
                matrix[(q, index)] = matrix[(index, q)].conjugate();
            }
        }
        if has_converged {
            return Some((vectors, values));
        }
    }
    None
}

/// Multiplies columns `p` and `q` from the right by `[cosine, sine; -conj(sine), cosine]`.
/// Rutishauser's form adds a correction, so a cosine that rounds to 1 does not inflate the norms.
fn rotate_columns<T: Field>(matrix: &mut Mat<T>, [p, q]: [usize; 2], cosine: f64, sine: T) {
    let tau = sine.scaled(Scalar::from_double(1.0 / (1.0 + cosine)));
    let (first, second) = matrix.as_mut().two_cols_mut(p, q);
    let [first, second] = [first, second]
        .map(|column| column.try_as_col_major_mut().expect("a Mat is column-major").as_slice_mut());
    for (a, b) in first.iter_mut().zip(second) {
        (*a, *b) =
            (*a - sine.conjugate() * (*b + tau * *a), *b + sine * (*a - tau.conjugate() * *b));
    }
}

#[cfg(test)]
mod tests;
