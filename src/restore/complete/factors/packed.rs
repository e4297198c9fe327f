//! Batches of small symmetric matrices, stored as `[packed lower triangle, lanes]`. Loops run across
//! the lanes, and sums over a batch are matrix products.

use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::simd::auto_vectorize;

/// Returns the number of packed entries of a matrix of `size` rows, which is also the index at
/// which row `size` of a larger one starts.
pub(super) const fn count_packed(size: usize) -> usize {
    size * (size + 1) / 2
}

/// Returns the packed index of the entry `(row, column)`.
#[inline]
pub(super) fn get_packed_index(row: usize, column: usize) -> usize {
    count_packed(row.max(column)) + row.min(column)
}

/// Returns the `(row, column)` of each packed entry in turn.
pub(super) fn iter_packed(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|row| (0..=row).map(move |column| (row, column)))
}

/// Returns the row-major product of `left` and `right`, which has `shape`.
pub(super) fn compute_product(
    left: Matrix<f64>,
    right: Matrix<f64>,
    shape: [usize; 2],
) -> Vec<f64> {
    let mut product = vec![0.0; shape[0] * shape[1]];
    multiply(MatrixMut::new(&mut product, shape), left, right);
    product
}

/// Converts Gaussians of `size` dimensions from natural parameters to moments, by Goodnight's sweep
/// operator. Each matrix has `size + 1` rows: the precision `Λ` and then `b`. They become the
/// negated covariance `-Λ⁻¹` and the mean `Λ⁻¹ b`. The last entry is not used.
pub(super) fn solve_gaussians(matrices: &mut [f64], size: usize) {
    let lane_count = matrices.len() / count_packed(size + 1);
    let mut pivot_column = vec![0.0; (size + 1) * lane_count];
    let mut scaled_column = pivot_column.clone();
    let get_range = |index: usize| index * lane_count..(index + 1) * lane_count;
    auto_vectorize(
        #[inline(always)]
        || {
            for pivot in 0..size {
                for (row, lanes) in pivot_column.chunks_mut(lane_count).enumerate() {
                    lanes.copy_from_slice(&matrices[get_range(get_packed_index(row, pivot))]);
                }
                let reciprocals = Vec::from_iter(
                    pivot_column[get_range(pivot)].iter().map(|value| value.recip()),
                );
                pivot_column[get_range(pivot)].fill(-1.0);
                for (scaled, lanes) in
                    scaled_column.chunks_mut(lane_count).zip(pivot_column.chunks(lane_count))
                {
                    for ((scaled, value), factor) in scaled.iter_mut().zip(lanes).zip(&reciprocals)
                    {
                        *scaled = value * factor;
                    }
                }
                let mut entries = matrices.chunks_exact_mut(lane_count);
                for (row, scaled) in scaled_column.chunks_exact(lane_count).enumerate() {
                    let columns = pivot_column.chunks_exact(lane_count).take(row + 1);
                    for (lanes, entry) in columns.zip(&mut entries) {
                        for ((entry, scaled), value) in entry.iter_mut().zip(scaled).zip(lanes) {
                            *entry -= scaled * value;
                        }
                    }
                }
                for (row, scaled) in scaled_column.chunks(lane_count).enumerate() {
                    matrices[get_range(get_packed_index(row, pivot))].copy_from_slice(scaled);
                }
            }
        },
    );
}

/// Converts the result of [`solve_gaussians`] to the second moments of the vector `[x, 1]`.
pub(super) fn convert_to_moments(matrices: &mut [f64], size: usize) {
    let lane_count = matrices.len() / count_packed(size + 1);
    let (covariances, means) = matrices.split_at_mut(count_packed(size) * lane_count);
    for (entry, (row, column)) in covariances.chunks_mut(lane_count).zip(iter_packed(size)) {
        let pairs = means[row * lane_count..].iter().zip(&means[column * lane_count..]);
        entry
            .iter_mut()
            .zip(pairs)
            .for_each(|(entry, (left, right))| *entry = left * right - *entry);
    }
    means[size * lane_count..].fill(1.0);
}

/// Returns `Q M Qᵀ` for each matrix `M` of `size` rows. The rows of `Q` are `map`.
pub(super) fn transform_moments(matrices: &[f64], size: usize, map: &[Vec<f64>]) -> Vec<f64> {
    let [new_len, old_len] = [map.len(), size].map(count_packed);
    let lane_count = matrices.len() / old_len;
    let mut weights = Vec::with_capacity(new_len * old_len);
    for (left, right) in iter_packed(map.len()).map(|(row, column)| (&map[row], &map[column])) {
        weights.extend(iter_packed(size).map(|(row, column)| match row == column {
            true => left[row] * right[row],
            false => left[row] * right[column] + left[column] * right[row],
        }));
    }
    compute_product(
        Matrix::new(&weights, [new_len, old_len]),
        Matrix::new(matrices, [old_len, lane_count]),
        [new_len, lane_count],
    )
}

#[cfg(test)]
mod tests;
