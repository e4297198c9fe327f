//! Restoration of small features that denoising removed: puncta, spikes and rare spectra.
//!
//! The residual of a correct estimate is noise. It is tested against χ² at each pixel, over all
//! channels and after smoothing at several scales, and what is significant is added back.

use crate::Real;
use crate::signal::{SmoothingKernel, smooth_axis};
use crate::support::memory;
use crate::support::simd::auto_vectorize;

/// The noise against which a residual is tested.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ResidualNoise {
    White,
    /// Its variance is known only at single pixels.
    Correlated,
    /// Stabilized low photon counts, whose variance falls below 1 with their mean.
    LowCounts,
}

/// A test of the residual at one scale. A binomial pass has a variance of half a sample along each axis.
struct ScaleTest {
    test_pass_count: usize,
    /// The number of passes before the residual is added back.
    restore_pass_count: usize,
    /// The residual is added back in proportion as its normal score rises through this range.
    scores: [f64; 2],
}

/// The scores of all scales, before `1 / √channels` is added. False positives cost under 0.01 dB.
const SCORES: [f64; 2] = [3.6, 4.4];
/// The scores of the two coarser scales of low counts. At 0.3 photons a voxel, faint puncta keep about
/// half of their amplitude, against a fifth with `SCORES`, and the total error falls.
const LOW_COUNT_SCORES: [[f64; 2]; 2] = [[3.3, 4.3], [2.3, 3.3]];
/// The range of the local variance of low counts. Below it, a cluster of a few photons would be significant.
const LOW_COUNT_VARIANCES: [f64; 2] = [0.45, 1.0];
/// A squared residual adds at most this much to that variance, so that a feature does not mask itself.
const MAX_SQUARED_RESIDUAL: f64 = 9.0;
/// The minimum ratio of a significant residual's power to the noise's. With thousands of bands, an
/// error of a few percent in their level would otherwise be significant.
const MIN_POWER_RATIO: f64 = 1.3;

/// The weights of [`smooth_plane`] fall by `e` over this many samples, for one, two, and
/// three or more axes. Each gives a mean over about 500 samples.
const MEAN_DECAY_LENS: [f64; 3] = [128.0, 6.0, 2.0];

impl ResidualNoise {
    fn list_tests(self, channel_count: usize) -> Vec<ScaleTest> {
        let scores = SCORES.map(|score| score + (channel_count as f64).sqrt().recip());
        let [fine_scores, coarse_scores] = LOW_COUNT_SCORES;
        let tests: &[(usize, usize, [f64; 2])] = match self {
            Self::White => &[(0, 0, scores), (2, 1, scores), (5, 3, scores)],
            Self::Correlated => &[(0, 0, scores)],
            Self::LowCounts => &[(0, 0, scores), (2, 1, fine_scores), (5, 2, coarse_scores)],
        };
        let to_test = |&(test_pass_count, restore_pass_count, scores)| ScaleTest {
            test_pass_count,
            restore_pass_count,
            scores,
        };
        tests.iter().map(to_test).collect()
    }
}

/// Replaces `plane` with its local means.
fn smooth_plane<T: Real>(plane: &mut [T], extent: &[usize]) {
    let axes = Vec::from_iter((0..extent.len()).filter(|&axis| extent[axis] > 1));
    let decay = (-MEAN_DECAY_LENS[axes.len().clamp(1, MEAN_DECAY_LENS.len()) - 1].recip()).exp();
    for axis in axes {
        smooth_axis(plane, extent, axis, SmoothingKernel::Exponential { decay });
    }
}

/// Adds the local means of `noisy - estimate` to `estimate`. Under skewed noise, matching prefers
/// the patches with few photons, and the estimate at 0.3 photons a pixel would be 17% too low.
pub(super) fn restore_local_means<T: Real>(noisy: &[T], estimate: &mut [T], extent: &[usize]) {
    let length: usize = extent.iter().product();
    let mut residual = memory::with_capacity(length);
    for (noisy, estimate) in noisy.chunks(length).zip(estimate.chunks_mut(length)) {
        residual.clear();
        residual.extend(noisy.iter().zip(&*estimate).map(|(&a, &b)| a - b));
        smooth_plane(&mut residual, extent);
        estimate.iter_mut().zip(&residual).for_each(|(target, &mean)| *target += mean);
    }
}

/// Returns the local variance of `noisy - estimate` at each pixel, averaged over the channels.
fn measure_local_variances<T: Real>(noisy: &[T], estimate: &[T], extent: &[usize]) -> Vec<T> {
    let length: usize = extent.iter().product();
    let weight = T::from_double(length as f64 / noisy.len() as f64);
    let max_square = T::from_double(MAX_SQUARED_RESIDUAL);
    let mut variances = memory::filled(T::zero(), length);
    for (noisy, estimate) in noisy.chunks(length).zip(estimate.chunks(length)) {
        for (variance, (&a, &b)) in variances.iter_mut().zip(noisy.iter().zip(estimate)) {
            *variance += weight * ((a - b) * (a - b)).min(max_square);
        }
    }
    smooth_plane(&mut variances, extent);
    let [min, max] = LOW_COUNT_VARIANCES.map(T::from_double);
    variances.iter_mut().for_each(|variance| *variance = variance.max(min).min(max));
    variances
}

/// Adds the significant part of `noisy - estimate` to `estimate`. Both are `[channels, extent...]`,
/// and the `noise` is scaled to unit variance.
pub(super) fn restore_features<T: Real>(
    noisy: &[T],
    estimate: &mut [T],
    extent: &[usize],
    noise: ResidualNoise,
) {
    let length: usize = extent.iter().product();
    let channel_count = noisy.len() / length;
    let mut residual = memory::filled(T::zero(), length);
    let mut scratch = memory::filled(T::zero(), length);
    let mut weights = memory::filled(T::zero(), length);
    let local_variances = (noise == ResidualNoise::LowCounts)
        .then(|| measure_local_variances(noisy, estimate, extent));
    for ScaleTest { test_pass_count, restore_pass_count, scores } in noise.list_tests(channel_count)
    {
        let [low, high] = scores.map(|score| compute_chi_squared_quantile(score, channel_count));
        let extra_power = (MIN_POWER_RATIO * channel_count as f64 - low).max(0.0);
        let mut smooth_residual =
            |noisy: &[T], estimate: &[T], pass_count: usize, residual: &mut Vec<T>| {
                residual
                    .iter_mut()
                    .zip(noisy.iter().zip(estimate))
                    .for_each(|(target, (&a, &b))| *target = a - b);
                (0..pass_count).for_each(|_| apply_binomial_filter(residual, &mut scratch, extent));
            };
        weights.fill(T::zero());
        for (noisy, estimate) in noisy.chunks(length).zip(estimate.chunks(length)) {
            smooth_residual(noisy, estimate, test_pass_count, &mut residual);
            weights.iter_mut().zip(&residual).for_each(|(power, &value)| *power += value * value);
        }
        // Single pixels are too skewed for a lower threshold.
        if let Some(variances) = local_variances.as_ref().filter(|_| test_pass_count > 0) {
            weights.iter_mut().zip(variances).for_each(|(power, &variance)| *power /= variance);
        }
        let variance = compute_filtered_variance(test_pass_count, extent);
        let start = T::from_double((low + extra_power) * variance);
        let slope = T::from_double(((high - low) * variance).recip());
        weights
            .iter_mut()
            .for_each(|power| *power = ((*power - start) * slope).max(T::zero()).min(T::one()));
        if weights.iter().all(T::is_zero) {
            continue;
        }
        for (noisy, estimate) in noisy.chunks(length).zip(estimate.chunks_mut(length)) {
            smooth_residual(noisy, estimate, restore_pass_count, &mut residual);
            for ((target, &value), &weight) in estimate.iter_mut().zip(&residual).zip(&weights) {
                *target += weight * value;
            }
        }
    }
}

/// The quantile of χ² at the normal score `score`, by the approximation of Wilson and Hilferty.
fn compute_chi_squared_quantile(score: f64, degrees: usize) -> f64 {
    let variance = 2.0 / (9.0 * degrees as f64);
    degrees as f64 * (1.0 - variance + score * variance.sqrt()).powi(3)
}

/// The variance of unit white noise after `pass_count` passes, away from the edges.
fn compute_filtered_variance(pass_count: usize, extent: &[usize]) -> f64 {
    // The central binomial coefficient of order `4 * pass_count`, over its row's sum.
    let axis_variance: f64 = (1..=2 * pass_count).map(|step| 1.0 - 0.5 / step as f64).product();
    axis_variance.powi(extent.iter().filter(|&&length| length > 1).count() as i32)
}

/// Convolves `values` with `[1, 2, 1] / 4` along each axis longer than 1, with zeros outside.
fn apply_binomial_filter<T: Real>(values: &mut Vec<T>, scratch: &mut Vec<T>, extent: &[usize]) {
    let mut stride = 1;
    for &length in extent.iter().rev().filter(|&&length| length > 1) {
        for (source, target) in
            values.chunks(length * stride).zip(scratch.chunks_mut(length * stride))
        {
            auto_vectorize(
                #[inline(always)]
                || {
                    let [half, quarter] = [0.5, 0.25].map(T::from_double);
                    target.iter_mut().zip(source).for_each(|(sum, &value)| *sum = half * value);
                    target[stride..]
                        .iter_mut()
                        .zip(source)
                        .for_each(|(sum, &value)| *sum += quarter * value);
                    target
                        .iter_mut()
                        .zip(&source[stride..])
                        .for_each(|(sum, &value)| *sum += quarter * value);
                },
            );
        }
        std::mem::swap(values, scratch);
        stride *= length;
    }
}
