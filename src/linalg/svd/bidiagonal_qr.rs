//! The SVD `B = U diag(σ) Vᵀ` of a real bidiagonal matrix by implicit QR sweeps (Golub and Van
//! Loan, section 8.6), in `O(size²)` time for the values and `O(size³)` for the vectors.
//!
//! faer applies each rotation immediately. This version defers them to a [`GivensAccumulator`].

use super::givens::GivensAccumulator;
use crate::Real;

/// The lower bound on the norm of a bulge: far below any rounding error, but its square does not
/// underflow after one more multiplication.
const MIN_BULGE_NORM: f64 = 1e-100;

/// The iteration fails after this many sweeps for each singular value, on average.
const MAX_SWEEPS_PER_VALUE: usize = 30;

/// An upper bidiagonal matrix whose norm is of order 1, so that its entries can be squared safely.
pub(super) struct Bidiagonal {
    pub(super) diagonal: Vec<f64>,
    pub(super) superdiagonal: Vec<f64>,
}

/// A singular value up to sign, with its index on the diagonal, which is also the column of its
/// singular vectors.
#[derive(Clone, Copy)]
pub(super) struct DiagonalEntry {
    pub(super) index: usize,
    pub(super) value: f64,
}

/// The `[cosine, sine]` of the Givens rotations of two adjacent rows (`left`) and of the same two
/// columns (`right`).
#[derive(Clone, Copy, Default)]
struct RotationPair {
    left: [f64; 2],
    right: [f64; 2],
}

impl Bidiagonal {
    /// Returns the diagonal entries in descending order of magnitude, or `None` if the iteration
    /// does not converge. Their error is a few rounding errors, in `R`, of the largest. The right
    /// rotations go to `accumulators[0]` and the left ones to `accumulators[1]`, if these exist.
    pub(super) fn diagonalize<R: Real>(
        &mut self,
        accumulators: &mut [GivensAccumulator<R>],
    ) -> Option<Vec<DiagonalEntry>> {
        let size = self.diagonal.len();
        let max_entry =
            self.diagonal.iter().chain(&self.superdiagonal).fold(0.0, |a: f64, b| a.max(b.abs()));
        // Below this tolerance, a shift in f64 cannot separate two adjacent singular values.
        let tolerance = max_entry * (R::epsilon().to_double() / 2.0).max(4.0 * f64::EPSILON);
        let mut last = size - 1;
        let mut remaining_sweeps = MAX_SWEEPS_PER_VALUE * size;
        let mut rotations = vec![RotationPair::default(); size];
        while last > 0 {
            let first = self.superdiagonal[..last]
                .iter()
                .rposition(|value| value.abs() <= tolerance)
                .map_or(0, |index| index + 1);
            if first > 0 {
                self.superdiagonal[first - 1] = 0.0;
            }
            if first == last {
                last -= 1;
                continue;
            }
            remaining_sweeps = remaining_sweeps.checked_sub(1)?;
            let diagonal = &mut self.diagonal[first..=last];
            let superdiagonal = &mut self.superdiagonal[first..last];
            let rotations = &mut rotations[first..last];
            if let Some(zero) = diagonal.iter_mut().find(|value| value.abs() <= tolerance) {
                *zero = 0.0;
                apply_zero_shift_sweep(diagonal, superdiagonal, rotations);
            } else {
                apply_shifted_sweep(diagonal, superdiagonal, rotations);
            }
            for (accumulator, is_left) in accumulators.iter_mut().zip([false, true]) {
                let select_side =
                    |pair: &RotationPair| if is_left { pair.left } else { pair.right };
                accumulator.push_sweep(first, rotations.iter().map(select_side));
            }
        }
        accumulators.iter_mut().for_each(GivensAccumulator::flush);
        let mut values: Vec<_> = self
            .diagonal
            .iter()
            .enumerate()
            .map(|(index, &value)| DiagonalEntry { index, value })
            .collect();
        values.sort_by(|a, b| b.value.abs().total_cmp(&a.value.abs()));
        Some(values)
    }
}

/// Returns the `[cosine, sine]` of the Givens rotation that maps `(x, y)` to `(norm, 0)`, and
/// `norm`.
#[inline(always)]
fn make_givens(x: f64, y: f64) -> ([f64; 2], f64) {
    let square = x * x + y * y;
    if square < f64::MIN_POSITIVE {
        return ([1.0, 0.0], x);
    }
    let norm = square.sqrt();
    ([x / norm, y / norm], norm)
}

#[inline(always)]
fn apply_givens([cosine, sine]: [f64; 2], x: f64, y: f64) -> (f64, f64) {
    (cosine * x + sine * y, cosine * y - sine * x)
}

/// Returns the Wilkinson shift: the eigenvalue of the trailing 2 × 2 block of `BᵀB` that is closer
/// to its last diagonal entry.
fn compute_wilkinson_shift(diagonal: &[f64], superdiagonal: &[f64]) -> f64 {
    let last = superdiagonal.len();
    let previous = if last > 1 { superdiagonal[last - 2] } else { 0.0 };
    let corner = diagonal[last].powi(2) + superdiagonal[last - 1].powi(2);
    let half_gap = (diagonal[last - 1].powi(2) + previous.powi(2) - corner) / 2.0;
    let coupling = (diagonal[last - 1] * superdiagonal[last - 1]).powi(2);
    corner - coupling / (half_gap + (half_gap * half_gap + coupling).sqrt().copysign(half_gap))
}

/// One implicitly shifted QR sweep (bulge chasing) on an unreduced block, which shrinks the last
/// superdiagonal entry. Writes its rotations to `rotations`.
fn apply_shifted_sweep(
    diagonal: &mut [f64],
    superdiagonal: &mut [f64],
    rotations: &mut [RotationPair],
) {
    let mut leading = diagonal[0].powi(2) - compute_wilkinson_shift(diagonal, superdiagonal);
    let mut bulge = diagonal[0] * superdiagonal[0];
    let mut pivot = diagonal[0];
    let mut off_diagonal = superdiagonal[0];
    for (index, pair) in rotations.iter_mut().enumerate() {
        if leading * leading + bulge * bulge < MIN_BULGE_NORM * MIN_BULGE_NORM {
            (leading, bulge) = (MIN_BULGE_NORM, 0.0);
        }
        let (right, norm) = make_givens(leading, bulge);
        if index > 0 {
            superdiagonal[index - 1] = norm;
        }
        let (_, corner) = apply_givens(right, pivot, off_diagonal);
        let next = diagonal[index + 1];
        // The arguments are scaled by `norm`, which removes the dependency on its square root.
        let (left, scaled_norm) = make_givens(leading * pivot + bulge * off_diagonal, bulge * next);
        diagonal[index] = scaled_norm / norm;
        (leading, pivot) = apply_givens(left, corner, right[0] * next);
        let next_off_diagonal = superdiagonal.get(index + 1).copied().unwrap_or(0.0);
        (bulge, off_diagonal) = (left[1] * next_off_diagonal, left[0] * next_off_diagonal);
        *pair = RotationPair { left, right };
    }
    (superdiagonal[rotations.len() - 1], diagonal[rotations.len()]) = (leading, pivot);
}

/// One zero-shift QR sweep (Demmel and Kahan 1990), which moves a zero diagonal entry to the end of
/// the block and deflates it.
fn apply_zero_shift_sweep(
    diagonal: &mut [f64],
    superdiagonal: &mut [f64],
    rotations: &mut [RotationPair],
) {
    let [mut left, mut right] = [[1.0, 0.0]; 2];
    for (index, pair) in rotations.iter_mut().enumerate() {
        let norm;
        (right, norm) = make_givens(diagonal[index] * right[0], superdiagonal[index]);
        if index > 0 {
            superdiagonal[index - 1] = left[1] * norm;
        }
        (left, diagonal[index]) = make_givens(left[0] * norm, diagonal[index + 1] * right[1]);
        *pair = RotationPair { left, right };
    }
    let last_entry = diagonal[rotations.len()] * right[0];
    (superdiagonal[rotations.len() - 1], diagonal[rotations.len()]) =
        (last_entry * left[1], last_entry * left[0]);
}

#[cfg(test)]
mod tests;
