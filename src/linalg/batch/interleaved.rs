//! The factorizations `P A = L U`, `A = Uᴴ U` and `A = Q R` of small interleaved matrices, in
//! `O(rows * columns * min(rows, columns))` time.
//!
//! Each matrix entry is a cache line with one slice in each lane. All cubic work is in
//! [`add_weighted_sums`], and the rest runs lane by lane. Lanes are independent, so the values in
//! inactive lanes do not affect the result.

use bytemuck::Zeroable;
use num_traits::Float;

use super::packing::{MAX_LANES, PerLane, get_pack_width};
use super::weighted_sum::add_weighted_sums;
use crate::linalg::dense::to_polar;
use crate::linalg::svd::{Householder, make_householder};
use crate::scalar::{as_real_parts, compute_power_of_two_scale};
use crate::support::memory::Aligned;
use crate::{Real, Result, Scalar};

/// The largest `min(rows, columns)` for the interleaved kernels.
const MAX_RANK: usize = 80;

/// The largest `rows * columns` for the interleaved kernels.
const MAX_ENTRIES: usize = 1 << 15;

/// Returns true if the interleaved kernels are faster than per-slice calls for `slice_count`
/// matrices of shape `[rows, columns]`.
pub(super) fn should_interleave<T>([rows, columns]: [usize; 2], slice_count: usize) -> bool {
    slice_count >= get_pack_width::<T, true>()
        && rows.min(columns) <= MAX_RANK
        && rows * columns <= MAX_ENTRIES
}

/// Buffers for the weights and the sums of one elimination step.
struct Workspace<T> {
    weights: Aligned<T>,
    sums: Aligned<T>,
}

impl<T: Scalar> Workspace<T> {
    const LANE_COUNT: usize = get_pack_width::<T, true>();

    fn new(entries: usize) -> Result<Self> {
        let allocate_lines = || Aligned::zeroed(&[entries, Self::LANE_COUNT]);
        Ok(Self { weights: allocate_lines()?, sums: allocate_lines()? })
    }

    /// Sets the first `count` weights to `get_weight(term, lane)`.
    #[inline]
    fn set_weights(&mut self, count: usize, get_weight: impl Fn(usize, usize) -> T) {
        for (term, line) in self.weights.chunks_exact_mut(Self::LANE_COUNT).take(count).enumerate()
        {
            line.iter_mut().enumerate().for_each(|(lane, value)| *value = get_weight(term, lane));
        }
    }

    /// Returns `count` weighted sums of `term_count` entries each, as in [`add_weighted_sums`].
    fn compute_sums(
        &mut self,
        source: &[T],
        [count, term_count]: [usize; 2],
        strides: [usize; 2],
    ) -> &[T] {
        let sums = &mut self.sums[..count * Self::LANE_COUNT];
        sums.fill(T::zero());
        add_weighted_sums(sums, &self.weights[..term_count * Self::LANE_COUNT], source, strides);
        sums
    }

    /// Overwrites `row` of `matrix` with the weighted sum of `rows`, from `first_column` on.
    fn replace_row(
        &mut self,
        (matrix, width): (&mut [T], usize),
        [row, first_column]: [usize; 2],
        rows: std::ops::Range<usize>,
    ) {
        let source = &matrix[(rows.start * width + first_column) * Self::LANE_COUNT..];
        let sums = self.compute_sums(source, [width - first_column, rows.len()], [1, width]);
        matrix[(row * width + first_column) * Self::LANE_COUNT..][..sums.len()]
            .copy_from_slice(sums);
    }

    /// Overwrites `rhs` with `U⁻¹ * rhs`, where `U` is the upper triangle of `matrix` and has a
    /// real diagonal.
    fn back_substitute(&mut self, matrix: &[T], rhs: &mut [T], [size, columns]: [usize; 2]) {
        for row in (0..size).rev().filter(|_| columns > 0) {
            let upper = &matrix[row * (size + 1) * Self::LANE_COUNT..];
            let inverses = map_lanes::<T, _>(|lane| upper[lane].to_complex().re.recip());
            self.set_weights(size - row, |term, lane| {
                let entry =
                    if term == 0 { T::one() } else { -upper[term * Self::LANE_COUNT + lane] };
                entry.scaled(inverses[lane])
            });
            self.replace_row((rhs, columns), [row, 0], row..size);
        }
    }
}

/// Returns `get_value(lane)` for each lane of `T`, padded with zeros.
#[inline]
fn map_lanes<T, V: Zeroable>(mut get_value: impl FnMut(usize) -> V) -> PerLane<V> {
    std::array::from_fn(|lane| {
        if lane < get_pack_width::<T, true>() { get_value(lane) } else { V::zeroed() }
    })
}

/// Returns the largest absolute real or imaginary part in each lane.
pub(super) fn compute_lane_maxima<T: Scalar>(matrix: &[T]) -> PerLane<f64> {
    let mut maxima = [T::Real::zeroed(); MAX_LANES];
    for line in as_real_parts(matrix).chunks_exact(get_pack_width::<T::Real, true>()) {
        for (maximum, part) in maxima.iter_mut().zip(line) {
            *maximum = if part.abs() > *maximum { part.abs() } else { *maximum };
        }
    }
    let parts_per_value = size_of::<T>() / size_of::<T::Real>();
    map_lanes::<T, _>(|lane| {
        maxima[parts_per_value * lane]
            .max(maxima[parts_per_value * lane + parts_per_value - 1])
            .to_double()
    })
}

/// The best pivot candidate of one lane.
#[derive(Clone, Copy)]
struct Pivot<R> {
    row: usize,
    /// `|re| + |im|` of the entry.
    magnitude: R,
}

/// [`lu_solve`](crate::linalg::dense::lu_solve) in each lane, by Crout's method with partial
/// pivoting. Returns true for each lane that is singular to working precision.
pub(super) fn lu_solve<T: Scalar>(
    matrix: &mut [T],
    rhs: &mut [T],
    [size, columns]: [usize; 2],
    magnitude: Option<f64>,
) -> Result<PerLane<bool>> {
    let lane_count = Workspace::<T>::LANE_COUNT;
    let mut workspace = Workspace::new(size.max(columns))?;
    let get_offset = |row: usize, column: usize| (row * size + column) * lane_count;
    let relative_tolerance = size as f64 * T::Real::epsilon().to_double();
    let magnitudes =
        magnitude.map_or_else(|| compute_lane_maxima(matrix), |magnitude| [magnitude; MAX_LANES]);
    let mut failed = [false; MAX_LANES];
    for step in 0..size {
        workspace.set_weights(step + 1, |term, lane| {
            if term < step { -matrix[get_offset(term, step) + lane] } else { T::one() }
        });
        let column = workspace.compute_sums(
            &matrix[get_offset(step, 0)..],
            [size - step, step + 1],
            [size, 1],
        );
        let mut pivots = [Pivot { row: step, magnitude: T::Real::zeroed() }; MAX_LANES];
        for (row, entries) in (step..).zip(column.chunks_exact(lane_count)) {
            matrix[get_offset(row, step)..][..lane_count].copy_from_slice(entries);
            for (pivot, entry) in pivots.iter_mut().zip(entries) {
                let magnitude = entry.to_complex().re.abs() + entry.to_complex().im.abs();
                *pivot =
                    if magnitude > pivot.magnitude { Pivot { row, magnitude } } else { *pivot };
            }
        }
        let inverses = map_lanes::<T, _>(|lane| {
            let row = pivots[lane].row;
            for (values, width) in [(&mut *matrix, size), (&mut *rhs, columns)] {
                for column in (0..width).filter(|_| row != step) {
                    values.swap(
                        (step * width + column) * lane_count + lane,
                        (row * width + column) * lane_count + lane,
                    );
                }
            }
            let pivot = std::mem::replace(&mut matrix[get_offset(step, step) + lane], T::one());
            // Normalize the pivot, so that its square neither overflows nor underflows.
            let inverse_magnitude = pivots[lane].magnitude.recip();
            let pivot = pivot.scaled(inverse_magnitude);
            let square = pivot.modulus_squared();
            let is_valid = (square.sqrt() / inverse_magnitude).to_double()
                > relative_tolerance * magnitudes[lane];
            failed[lane] |= !is_valid;
            pivot.conjugate().scaled(inverse_magnitude / square)
        });
        workspace.set_weights(step + 1, |term, lane| {
            inverses[lane]
                * if term < step { -matrix[get_offset(step, term) + lane] } else { T::one() }
        });
        workspace.replace_row((matrix, size), [step, step + 1], 0..step + 1);
        workspace.replace_row((rhs, columns), [step, 0], 0..step + 1);
    }
    workspace.back_substitute(matrix, rhs, [size, columns]);
    Ok(failed)
}

/// [`cholesky_solve`](crate::linalg::dense::cholesky_solve) in each lane. Returns true for each
/// lane that is not positive definite.
pub(super) fn cholesky_solve<T: Scalar>(
    matrix: &mut [T],
    rhs: &mut [T],
    [size, columns]: [usize; 2],
) -> Result<PerLane<bool>> {
    let lane_count = Workspace::<T>::LANE_COUNT;
    let mut workspace = Workspace::new(size.max(columns))?;
    let mut failed = [false; MAX_LANES];
    for step in 0..size {
        let get_upper_entry =
            |term: usize, lane: usize| matrix[(term * size + step) * lane_count + lane];
        workspace.set_weights(step + 1, |term, lane| {
            if term < step { -get_upper_entry(term, lane).conjugate() } else { T::one() }
        });
        let square = workspace.compute_sums(&matrix[step * lane_count..], [1, step + 1], [1, size]);
        let roots = map_lanes::<T, _>(|lane| square[lane].to_complex().re.sqrt());
        let inverses = roots.map(Float::recip);
        for weights in workspace.weights.chunks_exact_mut(lane_count).take(step + 1) {
            weights
                .iter_mut()
                .zip(inverses)
                .for_each(|(weight, inverse)| *weight = weight.scaled(inverse));
        }
        workspace.replace_row((matrix, size), [step, step + 1], 0..step + 1);
        workspace.replace_row((rhs, columns), [step, 0], 0..step + 1);
        for (lane, root) in roots.into_iter().enumerate().take(lane_count) {
            matrix[step * (size + 1) * lane_count + lane] = T::from_complex(root.into());
            failed[lane] |= root.is_nan() || root == T::Real::zeroed();
        }
    }
    workspace.back_substitute(matrix, rhs, [size, columns]);
    Ok(failed)
}

/// The results of one Householder step, for each lane.
struct QrStep<T: Scalar> {
    /// The modulus and the phase of the diagonal entry.
    diagonal: PerLane<(f64, T)>,
    taus: PerLane<T::Real>,
}

/// Householder QR in each lane. Writes the thin `q` and then `r`, whose diagonal is real and
/// non-negative, to `target`.
pub(super) fn factorize_qr<T: Scalar>(
    matrix: &[T],
    [rows, columns]: [usize; 2],
    target: &mut [T],
) -> Result<()> {
    let lane_count = Workspace::<T>::LANE_COUNT;
    let rank = rows.min(columns);
    let mut workspace = Workspace::new(rows.max(columns))?;
    let scales = compute_lane_maxima(matrix)
        .map(|maximum| Scalar::from_double(compute_power_of_two_scale::<T::Real>(maximum)));
    let mut buffer = Aligned::<T>::zeroed(&[columns + rank, rows, lane_count])?;
    // `reduced` and `q` are column-major.
    let (reduced, q) = buffer.split_at_mut(columns * rows * lane_count);
    transpose_mapped(matrix, reduced, [rows, columns], |value, lane| value.scaled(scales[lane]));

    let mut vector = vec![T::zero(); rows];
    let mut steps = Vec::new();
    for step in 0..rank {
        let (column, trailing) =
            reduced[step * (rows + 1) * lane_count..].split_at_mut((rows - step) * lane_count);
        let vector = &mut vector[step..];
        let mut taus = [T::Real::zeroed(); MAX_LANES];
        let diagonal = map_lanes::<T, _>(|lane| {
            vector
                .iter_mut()
                .zip(column.chunks_exact(lane_count))
                .for_each(|(value, entry)| *value = entry[lane]);
            let Householder { beta, tau, .. } = make_householder(vector);
            vector
                .iter()
                .zip(column.chunks_exact_mut(lane_count))
                .for_each(|(value, entry)| entry[lane] = *value);
            taus[lane] = Scalar::from_double(tau);
            beta
        });
        apply_householder(&mut workspace, column, taus, trailing, rows);
        steps.push(QrStep { diagonal: diagonal.map(to_polar), taus });
    }
    for (step, &QrStep { diagonal, taus }) in steps.iter().enumerate().rev() {
        let diagonal_offset = step * (rows + 1) * lane_count;
        q[diagonal_offset..][..lane_count]
            .iter_mut()
            .zip(diagonal)
            .for_each(|(entry, (_, phase))| *entry = phase);
        let vector = &reduced[diagonal_offset..][..(rows - step) * lane_count];
        apply_householder(&mut workspace, vector, taus, &mut q[step * rows * lane_count..], rows);
    }

    let (q_target, r_target) = target.split_at_mut(rows * rank * lane_count);
    transpose_mapped(q, q_target, [rank, rows], |value, _| value);
    let inverse_scales = scales.map(Float::recip);
    for (row, entries) in r_target.chunks_exact_mut(columns * lane_count).take(rank).enumerate() {
        for (column, entry) in entries.chunks_exact_mut(lane_count).enumerate() {
            for (lane, value) in entry.iter_mut().enumerate() {
                let (modulus, phase) = steps[row].diagonal[lane];
                *value = match column.cmp(&row) {
                    std::cmp::Ordering::Less => T::zero(),
                    std::cmp::Ordering::Equal => T::from_double(modulus),
                    _ => phase.conjugate() * reduced[(column * rows + row) * lane_count + lane],
                }
                .scaled(inverse_scales[lane]);
            }
        }
    }
    Ok(())
}

/// Applies `I − tau · vector · vectorᴴ` to the trailing entries of `columns`, each of which has
/// `rows` entries.
fn apply_householder<T: Scalar>(
    workspace: &mut Workspace<T>,
    vector: &[T],
    taus: PerLane<T::Real>,
    columns: &mut [T],
    rows: usize,
) {
    let lane_count = Workspace::<T>::LANE_COUNT;
    let length = vector.len() / lane_count;
    let count = columns.len() / (rows * lane_count);
    if count == 0 {
        return;
    }
    let offset = (rows - length) * lane_count;
    workspace.set_weights(length, |row, lane| {
        vector[row * lane_count + lane].conjugate().scaled(-taus[lane])
    });
    let coefficients = workspace.compute_sums(&columns[offset..], [count, length], [rows, 1]);
    for (column, coefficient) in
        columns.chunks_exact_mut(rows * lane_count).zip(coefficients.chunks_exact(lane_count))
    {
        add_weighted_sums(&mut column[offset..], coefficient, vector, [1, 0]);
    }
}

/// Writes the transpose of the row-major `source` to `target`, mapped by `map_value(value, lane)`.
#[inline]
pub(super) fn transpose_mapped<T: Scalar>(
    source: &[T],
    target: &mut [T],
    [rows, columns]: [usize; 2],
    map_value: impl Fn(T, usize) -> T,
) {
    let lane_count = Workspace::<T>::LANE_COUNT;
    for (row, entries) in source.chunks_exact(columns * lane_count).take(rows).enumerate() {
        for (column, entry) in entries.chunks_exact(lane_count).enumerate() {
            let target = &mut target[(column * rows + row) * lane_count..][..lane_count];
            for lane in 0..lane_count {
                target[lane] = map_value(entry[lane], lane);
            }
        }
    }
}

#[cfg(test)]
mod tests;
