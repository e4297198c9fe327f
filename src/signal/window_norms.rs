//! The norms of a signal's filter-sized windows, which bound the magnitude of its codes.

use rayon::prelude::*;

use crate::Real;
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;

/// Returns the `quantile` of the non-zero norms of the windows of size `support`, or 0 if all are
/// zero. Each batch is a shape `[channels, signals, extent...]` and its values.
pub(crate) fn compute_window_norm_quantile<T: Real>(
    batches: &[(&[usize], &[T])],
    support: &[usize],
    quantile: f64,
) -> f64 {
    precompiled!(T: Real, compute_norm_quantile(batches: &[(&[usize], &[T])], support: &[usize], quantile: f64) -> f64)
}

fn compute_norm_quantile<T: Real>(
    batches: &[(&[usize], &[T])],
    support: &[usize],
    quantile: f64,
) -> f64 {
    let scale = compute_power_of_two_scale::<T>(
        batches.iter().map(|batch| compute_max_abs_part(batch.1)).fold(0.0, f64::max),
    );
    let compute_batch_energies = |&(shape, values): &(&[usize], &[T])| {
        let mut squares = memory::filled(0.0, values.len() / shape[0]);
        for channel in values.chunks(squares.len()) {
            squares
                .iter_mut()
                .zip(channel)
                .for_each(|(sum, value)| *sum += (value.to_double() * scale).powi(2));
        }
        compute_window_energies(squares, &shape[1..], &[&[1], support].concat())
    };
    let mut energies: Vec<f64> = batches
        .par_iter()
        .erase_joins()
        .flat_map_iter(compute_batch_energies)
        .filter(|&energy| energy > 0.0)
        .collect();
    if energies.is_empty() {
        return 0.0;
    }
    let rank = (quantile * (energies.len() - 1) as f64).round() as usize;
    energies.select_nth_unstable_by(rank, f64::total_cmp).1.sqrt() / scale
}

/// Returns, for each position of the row-major array `squares`, the sum over the circular window of
/// size `support` that starts there.
pub(crate) fn compute_window_energies(
    mut squares: Vec<f64>,
    extent: &[usize],
    support: &[usize],
) -> Vec<f64> {
    for (axis, &width) in support.iter().enumerate().filter(|(_, width)| **width > 1) {
        let inner_len: usize = extent[axis + 1..].iter().product();
        let slab_len = extent[axis] * inner_len;
        // Use differences of prefix sums, which are exactly zero over a range of zeros.
        let mut prefix_sums = memory::filled(0.0, slab_len + width * inner_len);
        for slab in squares.chunks_mut(slab_len) {
            for (index, &square) in slab.iter().chain(&slab[..(width - 1) * inner_len]).enumerate()
            {
                prefix_sums[index + inner_len] = prefix_sums[index] + square;
            }
            for (index, sum) in slab.iter_mut().enumerate() {
                *sum = prefix_sums[index + width * inner_len] - prefix_sums[index];
            }
        }
    }
    squares
}
