//! Whitening across channels, for noise that they have in common.
//!
//! The covariance of the channels is modelled as `I + Σ p pᵀ` over a few orthogonal patterns `p`
//! (probabilistic PCA; Tipping and Bishop, 1999). Its symmetric inverse square root then costs as
//! little as a projection onto the patterns, and leaves the rank of a filter unchanged.

use rayon::prelude::*;

use super::statistics::{compute_quantile, list_sample_indices};
use crate::linalg::{Matrix, MatrixMut, cholesky_solve, compute_mode_basis, multiply_in_parallel};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize, dot};
use crate::{Real, Result};

/// The maximum number of patterns. There are also at most half as many as channels.
const MAX_PATTERN_COUNT: usize = 16;

/// A pattern has at least this many times the variance of the remaining directions. Weak events in
/// half of the samples gave up to 1.6.
const MIN_VARIANCE_RATIO: f64 = 2.0;

/// The remaining directions count as having at least this variance, where a channel has 1. They have
/// none if channels are copies of each other.
const MIN_PRIVATE_VARIANCE: f64 = 1e-4;

/// Below this variance of the first pattern, the data is noise-free.
const MIN_LEADING_VARIANCE: f64 = 0.1;

/// The patterns are estimated from blocks of this many times. The block count has these bounds, and
/// between them the covariance takes `MAX_PRODUCT_COUNT` multiplications.
const BLOCK_LEN: usize = 8;
const MIN_BLOCK_COUNT: usize = 64;
const MAX_BLOCK_COUNT: usize = 512;
const MAX_PRODUCT_COUNT: usize = 1 << 30;

/// The number of times in one task.
const CHUNK_LEN: usize = 1024;

/// Orthogonal patterns of noise, in units of the noise that each channel has alone.
#[derive(Clone, Copy)]
pub(crate) struct CommonNoise<'a> {
    /// `[pattern count, channel_count]`.
    pub(crate) patterns: &'a [f64],
    pub(crate) channel_count: usize,
}

impl CommonNoise<'_> {
    /// Returns the variance along each pattern.
    fn list_variances(self) -> Vec<f64> {
        self.patterns.chunks(self.channel_count).map(|row| 1.0 + dot(row, row)).collect()
    }

    /// Whitens `values`, `[channel_count, len]`. NaN stays NaN, and counts as its conditional mean.
    pub(crate) fn whiten<T: Real>(self, values: &mut [T]) {
        self.add_patterns(values, |variance| -variance / (variance + variance.sqrt()));
    }

    /// Inverts [`whiten`](Self::whiten).
    pub(crate) fn unwhiten(self, values: &mut [f32]) {
        self.add_patterns(values, |variance| variance / (1.0 + variance.sqrt()));
    }

    /// Adds each pattern to `values`, times its score and the `compute_gain` of its variance.
    fn add_patterns<T: Real>(self, values: &mut [T], compute_gain: fn(f64) -> f64) {
        if self.patterns.is_empty() {
            return;
        }
        let len = values.len() / self.channel_count;
        let variances = self.list_variances();
        let mut chunks = Vec::from_iter((0..len.div_ceil(CHUNK_LEN)).map(|_| Vec::new()));
        for row in values.chunks_mut(len) {
            chunks.iter_mut().zip(row.chunks_mut(CHUNK_LEN)).for_each(|(rows, row)| rows.push(row));
        }
        chunks.into_par_iter().erase_joins().for_each(|mut rows: Vec<&mut [T]>| {
            let scores = self.estimate_scores(&rows, &variances);
            let patterns = self.patterns.chunks(self.channel_count).zip(&variances);
            for ((pattern, &variance), scores) in patterns.zip(scores.chunks(rows[0].len())) {
                let gain = compute_gain(variance);
                for (row, weight) in rows.iter_mut().zip(pattern) {
                    for (value, score) in row.iter_mut().zip(scores) {
                        *value += T::from_double(gain * weight * score);
                    }
                }
            }
        });
    }

    /// Returns the posterior mean of each pattern's factor given the observed samples of `rows`, as
    /// `[pattern count, times]`.
    fn estimate_scores<T: Real>(self, rows: &[&mut [T]], variances: &[f64]) -> Vec<f64> {
        let [count, len] = [variances.len(), rows[0].len()];
        let mut scores = vec![0.0; count * len];
        let mut missing_channels = vec![Vec::new(); len];
        let mut observed = vec![0.0; len];
        for (channel, row) in rows.iter().enumerate() {
            for ((target, value), missing) in
                observed.iter_mut().zip(row.iter()).zip(&mut missing_channels)
            {
                *target = if value.is_nan() { 0.0 } else { value.to_double() };
                missing.extend(value.is_nan().then_some(channel));
            }
            auto_vectorize(
                #[inline(always)]
                || {
                    for (scores, pattern) in
                        scores.chunks_mut(len).zip(self.patterns.chunks(self.channel_count))
                    {
                        add_multiple(scores, pattern[channel], &observed);
                    }
                },
            );
        }
        let mut start = 0;
        for run in missing_channels.chunk_by(|a, b| a == b) {
            let compute_precision = |index: usize| {
                let [first, second] = [index / count, index % count];
                let get_weight = |pattern: usize, channel: usize| {
                    self.patterns[pattern * self.channel_count + channel]
                };
                let lost = run[0]
                    .iter()
                    .map(|&channel| get_weight(first, channel) * get_weight(second, channel));
                f64::from(first == second) * variances[first] - lost.sum::<f64>()
            };
            let mut precision = Vec::from_iter((0..count * count).map(compute_precision));
            let mut rhs = Vec::from_iter(
                scores.chunks(len).flat_map(|row| &row[start..][..run.len()]).copied(),
            );
            // Only patterns that are not orthogonal can fail here.
            if !cholesky_solve(&mut precision, &mut rhs, [count, run.len()]) {
                rhs.fill(0.0);
            }
            for (row, solved) in scores.chunks_mut(len).zip(rhs.chunks(run.len())) {
                row[start..][..run.len()].copy_from_slice(solved);
            }
            start += run.len();
        }
        scores
    }
}

/// Returns the patterns of [`CommonNoise`] in `values`, `[channel_count, len]` with unit noise in each
/// channel, and the deviation of the noise that a channel has alone.
pub(crate) fn fit_common_noise(values: &[f32], channel_count: usize) -> Result<(Vec<f64>, f64)> {
    let len = values.len() / channel_count;
    let Some([training, validation]) = sample_blocks(values, channel_count) else {
        return Ok((Vec::new(), 1.0));
    };
    let gather_blocks = |blocks: &[usize]| {
        let mut samples = memory::with_capacity(channel_count * blocks.len() * BLOCK_LEN);
        for channel in values.chunks(len) {
            let values = blocks.iter().flat_map(|&start| &channel[start..][..BLOCK_LEN]);
            samples.extend(
                values.map(|&value| if value.is_finite() { f64::from(value) } else { 0.0 }),
            );
        }
        samples
    };
    let [training, validation] = [training, validation].map(|blocks| gather_blocks(&blocks));
    let time_count = validation.len() / channel_count;
    let live_count =
        validation.chunks(time_count).filter(|row| row.iter().any(|&value| value != 0.0)).count();
    let max_count = MAX_PATTERN_COUNT.min(live_count / 2);
    if max_count == 0 {
        return Ok((Vec::new(), 1.0));
    }
    let shape = [channel_count, training.len() / channel_count];
    let basis = compute_mode_basis(&shape, &training, 0, max_count)?;
    let basis = basis.as_slice();

    // The variances come from other samples than the directions, which would bias them upwards.
    let mut scores = memory::filled(0.0, max_count * time_count);
    multiply_in_parallel(
        MatrixMut::new(&mut scores, [max_count, time_count]),
        Matrix::new(basis, [max_count, channel_count]),
        Matrix::new(&validation, [channel_count, time_count]),
    );
    let mut directions = Vec::from_iter(
        scores.chunks(time_count).zip(basis.chunks(channel_count)).map(|(scores, direction)| {
            (estimate_variance(scores.iter().map(|score| score * score), 1), scores, direction)
        }),
    );
    directions.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut energies = vec![0.0; time_count];
    for row in validation.chunks(time_count) {
        energies.iter_mut().zip(row).for_each(|(energy, value)| *energy += value * value);
    }
    let mut count = 0;
    let mut private_variance = 1.0;
    for (index, &(variance, scores, _)) in directions.iter().enumerate() {
        energies.iter_mut().zip(scores).for_each(|(energy, score)| *energy -= score * score);
        let remaining = estimate_variance(energies.iter().copied(), live_count - index - 1)
            .max(MIN_PRIVATE_VARIANCE);
        if variance > MIN_VARIANCE_RATIO * remaining && directions[0].0 > MIN_LEADING_VARIANCE {
            (count, private_variance) = (index + 1, remaining);
        }
    }
    let patterns = directions[..count].iter().flat_map(|&(variance, _, direction)| {
        direction.iter().map(move |value| value * (variance / private_variance - 1.0).sqrt())
    });
    Ok((patterns.collect(), private_variance.sqrt()))
}

/// Returns the variance of normal values from `energies`, each the sum of `value_count` squares.
fn estimate_variance(energies: impl Iterator<Item = f64>, value_count: usize) -> f64 {
    let count = value_count as f64;
    // The divisor is the median of χ² (Wilson and Hilferty, 1931).
    compute_quantile(energies, 0.5) / (count * (1.0 - 2.0 / (9.0 * count)).powi(3))
}

/// Returns the starts of two disjoint sets of blocks with few missing samples, or `None` if there are
/// too few. The first set lacks the blocks of high energy, which hold events and artifacts.
fn sample_blocks(values: &[f32], channel_count: usize) -> Option<[Vec<usize>; 2]> {
    let len = values.len() / channel_count;
    let max_count = (MAX_PRODUCT_COUNT / BLOCK_LEN / channel_count.pow(2))
        .clamp(MIN_BLOCK_COUNT, MAX_BLOCK_COUNT);
    let measure_block = |index: usize| {
        let start = index * BLOCK_LEN;
        let samples = values.chunks(len).flat_map(|channel| &channel[start..][..BLOCK_LEN]);
        let observed = samples.filter(|value| value.is_finite());
        let energy: f64 = observed.clone().map(|&value| f64::from(value).powi(2)).sum();
        (start, observed.count() as f64, energy)
    };
    let mut blocks =
        Vec::from_iter(list_sample_indices(len / BLOCK_LEN, 4 * max_count).map(measure_block));
    blocks.retain(|block| block.1 > 0.0);
    let min_count = compute_quantile(blocks.iter().map(|block| block.1), 0.75);
    blocks.retain(|block| block.1 >= min_count);
    let max_energy = compute_quantile(blocks.iter().map(|block| block.2), 0.75);
    let training = blocks.iter().step_by(2).filter(|block| block.2 <= max_energy);
    let sets = [
        Vec::from_iter(training.map(|block| block.0)),
        Vec::from_iter(blocks.iter().skip(1).step_by(2).map(|block| block.0)),
    ];
    sets.iter().all(|starts| 4 * starts.len() >= MIN_BLOCK_COUNT).then_some(sets)
}
