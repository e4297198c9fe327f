//! Temporal whitening by the prediction error filter of an autoregressive model of the noise.
//!
//! Correlation with a whitened waveform is the optimal detector in coloured noise. The filter's
//! taps are a slice whose first element multiplies the current sample.

use super::statistics::list_sample_indices;
use crate::Real;
use crate::linalg::cholesky_solve;
use crate::support::simd::{add_multiple, auto_vectorize, dot};

/// The maximum order of the model, and the minimum ratio of the filter length to it.
const MAX_ORDER: usize = 6;
const MIN_SUPPORT_PER_ORDER: usize = 6;

/// White noise of this fraction of the variance is added to the model. Without it, the stopband of
/// filtered data would be amplified without bound, and with it any error of the waveforms.
const WHITE_NOISE_FRACTION: f64 = 0.03;

/// Noise whose prediction error has more than this fraction of its variance counts as white.
const MAX_ERROR_RATIO: f64 = 0.9;

/// The number of blocks that the autocorrelation is estimated from, and their length.
const BLOCK_COUNT: usize = 4096;
const BLOCK_LEN: usize = 64;

/// Returns the taps that whiten the noise in `values` and keep its variance, for filters of length
/// `support`. `values` holds the trials of all channels, separated by NaN.
pub(crate) fn fit_whitening(values: &[f32], support: usize) -> Vec<f64> {
    let order = MAX_ORDER.min(support / MIN_SUPPORT_PER_ORDER);
    let measure_block = |index: usize| {
        let block = &values[index * BLOCK_LEN..][..BLOCK_LEN];
        let observed = block.iter().filter(|value| !value.is_nan());
        let count = observed.clone().count();
        let variance = observed.map(|&value| f64::from(value).powi(2)).sum::<f64>() / count as f64;
        let variograms = Vec::from_iter((0..=order).map(|lag| compute_variogram(block, lag)));
        let is_valid = variance > 0.0 && variograms.iter().all(|variogram| variogram.is_finite());
        (is_valid && 3 * count >= BLOCK_LEN).then_some((variance, variograms))
    };
    let mut blocks = Vec::from_iter(
        list_sample_indices(values.len() / BLOCK_LEN, BLOCK_COUNT).filter_map(measure_block),
    );
    // The other blocks hold the events and artifacts, whose spectrum must not be suppressed.
    blocks.sort_by(|a, b| a.0.total_cmp(&b.0));
    blocks.truncate(blocks.len() / 2);
    let mut autocorrelation = vec![0.0; order + 1];
    for (variance, variograms) in blocks {
        autocorrelation
            .iter_mut()
            .zip(variograms)
            .for_each(|(sum, variogram)| *sum += variance - variogram);
    }
    autocorrelation[0] *= 1.0 + WHITE_NOISE_FRACTION;
    // Solve the Yule-Walker equations. A Toeplitz matrix that is positive definite at the full size
    // gives a filter with a stable inverse.
    let size = order + 1;
    let mut toeplitz = Vec::from_iter(
        (0..size * size).map(|index| autocorrelation[(index / size).abs_diff(index % size)]),
    );
    let mut taps = vec![0.0; size];
    taps[0] = autocorrelation[0];
    if !cholesky_solve(&mut toeplitz, &mut taps, [size, 1]) || taps[0] * MAX_ERROR_RATIO < 1.0 {
        return vec![1.0];
    }
    // The first tap is now the ratio of the variance to that of the prediction error.
    let scale = taps[0].sqrt();
    taps.iter().map(|tap| tap / scale).collect()
}

/// Returns half the mean squared difference of the observed samples that are `lag` apart. Unlike a
/// sum of products, it is accurate for a short block of a smooth signal.
fn compute_variogram(block: &[f32], lag: usize) -> f64 {
    let differences = block.iter().zip(&block[lag..]).map(|(a, b)| f64::from(a - b));
    let differences = Vec::from_iter(differences.filter(|difference| !difference.is_nan()));
    dot(&differences, &differences) / (2 * differences.len()) as f64
}

/// Whitens `trial` in place. Missing samples stay NaN, and so become those whose predecessors are
/// unknown: at the start, and after a gap that is too long to interpolate.
pub(crate) fn whiten_trial<T: Real>(taps: &[f64], trial: &mut [T]) {
    let order = taps.len() - 1;
    if order == 0 {
        return trial.iter_mut().for_each(|value| *value *= T::from_double(taps[0]));
    }
    let mut source = vec![T::nan(); order];
    source.extend_from_slice(trial);
    let mut last_observed = None;
    for index in order..source.len() {
        if source[index].is_nan() {
            continue;
        }
        if let Some(start) = last_observed.replace(index)
            && (2..=order + 1).contains(&(index - start))
        {
            let slope = (source[index] - source[start]) / T::from_double((index - start) as f64);
            (start + 1..index).for_each(|gap| source[gap] = source[gap - 1] + slope);
        }
    }
    auto_vectorize(
        #[inline(always)]
        || {
            trial.iter_mut().for_each(|value| *value *= T::from_double(taps[0]));
            for (lag, &tap) in taps.iter().enumerate().skip(1) {
                add_multiple(trial, T::from_double(tap), &source[order - lag..]);
            }
        },
    );
}

/// Returns the full convolution of each row of `filter`, of length `support`, with `taps`.
pub(crate) fn whiten_filter<T: Real>(taps: &[f64], filter: &[T], support: usize) -> Vec<T> {
    let whitened_len = support + taps.len() - 1;
    let mut whitened = vec![T::zero(); filter.len() / support * whitened_len];
    for (target, row) in whitened.chunks_mut(whitened_len).zip(filter.chunks(support)) {
        for (lag, &tap) in taps.iter().enumerate() {
            add_multiple(&mut target[lag..], T::from_double(tap), row);
        }
    }
    whitened
}

/// Inverts the convolution of `row` with `taps`, assuming zeros before its start.
pub(crate) fn invert_whitening(taps: &[f64], row: &mut [f32]) {
    for index in 0..row.len() {
        let history = taps[1..].iter().zip(row[..index].iter().rev());
        let prediction: f64 = history.map(|(tap, &value)| tap * f64::from(value)).sum();
        row[index] = ((f64::from(row[index]) - prediction) / taps[0]) as f32;
    }
}

/// Returns the row whose full convolution with `taps` is nearest to `whitened`. Unlike a section of
/// the exact inverse, it has no steps at its ends if the waveform continues beyond them.
pub(crate) fn fit_unwhitened(taps: &[f64], whitened: &[f32]) -> Vec<f32> {
    let width = taps.len();
    let correlate = |window: &[f32]| window.iter().zip(taps).map(|(&a, b)| f64::from(a) * b).sum();
    let mut row: Vec<f64> = whitened.windows(width).map(correlate).collect();
    let len = row.len();
    // Gaussian elimination on the normal equations, of which `bands` holds the upper band.
    let autocorrelation =
        Vec::from_iter((0..width).map(|lag| dot(&taps[lag..], &taps[..width - lag])));
    let mut bands = autocorrelation.repeat(len);
    for index in 0..len {
        let (pivot, below) = bands[index * width..].split_at_mut(width);
        for lag in 1..width.min(len - index) {
            let factor = pivot[lag] / pivot[0];
            add_multiple(&mut below[(lag - 1) * width..], -factor, &pivot[lag..]);
            row[index + lag] -= factor * row[index];
        }
    }
    for (index, band) in bands.chunks(width).enumerate().rev() {
        let known: f64 = band[1..].iter().zip(&row[index + 1..]).map(|(a, b)| a * b).sum();
        row[index] = (row[index] - known) / band[0];
    }
    row.into_iter().map(|value| value as f32).collect()
}
