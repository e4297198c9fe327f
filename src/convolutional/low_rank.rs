//! Low-rank structure of small row-major matrices, by deflation. Its cost is proportional to the
//! rank that is found, which for filters is far below their size.

use crate::Real;
use crate::support::simd::{add_multiple, auto_vectorize, dot};

/// The power iterations for a leading component. They stop early once the squared singular value
/// changes by less than its rounding error.
pub(super) const POWER_ITERATION_LIMIT: usize = 24;

/// A column counts as spanned if its remainder is below this fraction of the largest norm, which is
/// above the rounding error of `f32` filters.
const SPAN_TOLERANCE: f64 = 2e-6;

/// The matrix `left ⊗ right`, where `left` has norm 1 or is zero.
pub(super) struct Component<T> {
    pub(super) left: Vec<T>,
    pub(super) right: Vec<T>,
}

impl<T: Real> Component<T> {
    /// Returns the projection of `matrix` onto its largest column, refined toward the leading left
    /// singular vector by up to `iteration_limit` power iterations.
    pub(super) fn find_leading(matrix: &[T], column_count: usize, iteration_limit: usize) -> Self {
        let rows = || matrix.chunks(column_count);
        let mut right = vec![T::zero(); column_count];
        for row in rows() {
            right.iter_mut().zip(row).for_each(|(energy, &value)| *energy += value * value);
        }
        let compare =
            |&a: &usize, &b: &usize| right[a].to_double().total_cmp(&right[b].to_double());
        let pivot = (0..column_count).max_by(compare).unwrap_or(0);
        let mut left = Vec::from_iter(rows().map(|row| row[pivot]));
        let mut previous_energy = T::zero();
        for iteration in 0.. {
            normalize_vector(&mut left);
            right.fill(T::zero());
            auto_vectorize(
                #[inline(always)]
                || {
                    for (row, &weight) in rows().zip(&left) {
                        add_multiple(&mut right, weight, row);
                    }
                },
            );
            let energy = dot(&right, &right);
            let min_increase = T::from_double(8.0) * T::epsilon() * energy;
            if iteration == iteration_limit || energy - previous_energy <= min_increase {
                break;
            }
            previous_energy = energy;
            normalize_vector(&mut right);
            left.iter_mut().zip(rows()).for_each(|(weight, row)| *weight = dot(row, &right));
        }
        Self { left, right }
    }

    pub(super) fn compute_norm(&self) -> T {
        dot(&self.right, &self.right).sqrt()
    }

    /// Adds `factor` times this component to `matrix`.
    pub(super) fn add_to(&self, matrix: &mut [T], factor: T) {
        auto_vectorize(
            #[inline(always)]
            || {
                for (row, &weight) in matrix.chunks_mut(self.right.len()).zip(&self.left) {
                    add_multiple(row, factor * weight, &self.right);
                }
            },
        );
    }
}

/// Divides `vector` by its norm unless that is zero, and returns the norm.
pub(super) fn normalize_vector<T: Real>(vector: &mut [T]) -> T {
    let norm = dot(vector, vector).sqrt();
    if norm > T::zero() {
        vector.iter_mut().for_each(|value| *value /= norm);
    }
    norm
}

/// Returns orthonormal rows `[rank, channel_count]` that span the channel patterns of all `filters`,
/// each `[channel_count, support_len]`, or `None` if the rank exceeds `max_rank`. This is
/// Gram-Schmidt with column pivoting.
pub(super) fn find_channel_basis<T: Real>(
    filters: &[&[T]],
    channel_count: usize,
    max_rank: usize,
) -> Option<Vec<T>> {
    let support_len = filters.first()?.len() / channel_count;
    let column_count = filters.len() * support_len;
    let mut matrix = vec![0.0; channel_count * column_count];
    for (index, filter) in filters.iter().enumerate() {
        let peak = crate::tensor::compute_max_abs_part(filter).max(f64::MIN_POSITIVE);
        for (target, row) in matrix.chunks_mut(column_count).zip(filter.chunks(support_len)) {
            let target = &mut target[index * support_len..];
            target
                .iter_mut()
                .zip(row)
                .for_each(|(target, value)| *target = value.to_double() / peak);
        }
    }
    let mut basis = Vec::new();
    let mut max_norm = 0.0;
    for _ in 0..=max_rank {
        let component = Component::find_leading(&matrix, column_count, 0);
        let norm = crate::tensor::compute_max_abs_part(&component.right);
        max_norm = norm.max(max_norm);
        if norm <= SPAN_TOLERANCE * max_norm {
            return (!basis.is_empty()).then_some(basis);
        }
        component.add_to(&mut matrix, -1.0);
        basis.extend(component.left.into_iter().map(T::from_double));
    }
    None
}

/// Returns the filter at `index` of row-major `filters` of `shape`, as `[channels, support...]`.
pub(super) fn extract_filter<T: Copy>(shape: &[usize], filters: &[T], index: usize) -> Vec<T> {
    let rows = filters.chunks(shape[2..].iter().product());
    rows.skip(index).step_by(shape[1]).flatten().copied().collect()
}

/// The inverse of [`extract_filter`].
pub(super) fn insert_filter<T: Copy>(
    shape: &[usize],
    filters: &mut [T],
    index: usize,
    filter: &[T],
) {
    let rows = filters.chunks_mut(shape[2..].iter().product());
    rows.skip(index)
        .step_by(shape[1])
        .flatten()
        .zip(filter)
        .for_each(|(target, &value)| *target = value);
}
