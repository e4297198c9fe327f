//! Quantiles, and scales that outliers do not affect.

use crate::Real;
use crate::signal::select_quantile;
use crate::tensor::compute_max_abs_part;

/// The number of values that a scale is estimated from. Its standard error is then 1%.
const SAMPLE_COUNT: usize = 1 << 14;

/// The median absolute value of a standard normal variable.
const NORMAL_MEDIAN_MAGNITUDE: f64 = 0.6745;

/// Data counts as noise-free if its median magnitude is below this fraction of its 99th percentile.
const MIN_NOISE_RATIO: f64 = 1e-5;

/// The deviation of noise-free data, as a fraction of that percentile.
const NOISE_FREE_DEVIATION_RATIO: f64 = 0.01;

/// The quantile of [`estimate_peak`]. It ignores outliers in 10% of the samples.
const PEAK_QUANTILE: f64 = 0.85;

/// [`select_quantile`] of a copy of `values`, or zero if there are none. No value may be NaN.
pub(crate) fn compute_quantile<T: Real>(values: impl Iterator<Item = T>, quantile: f64) -> T {
    let mut values = Vec::from_iter(values.map(|value| value.to_double()));
    T::from_double(select_quantile(&mut values, quantile).unwrap_or(0.0))
}

/// Returns at most `max_count` increasing indices below `len`: one in each of equal strata, at
/// offsets that follow the golden ratio sequence so that they do not alias a periodic signal.
pub(crate) fn list_sample_indices(len: usize, max_count: usize) -> impl Iterator<Item = usize> {
    let stride = len.div_ceil(max_count).max(1);
    (0..len / stride).map(move |stratum| {
        let fraction = u64::from((stratum as u32).wrapping_mul(0x9E37_79B9));
        stratum * stride + ((fraction * stride as u64) >> 32) as usize
    })
}

fn sample_magnitudes<T: Real>(values: &[T]) -> Vec<f64> {
    let samples = list_sample_indices(values.len(), SAMPLE_COUNT).map(|index| values[index]);
    samples.filter(|value| !value.is_nan()).map(|value| value.abs().to_double()).collect()
}

/// Returns the standard deviation of the zero-mean noise in `values`, from their median magnitude.
/// It is zero only if every value is zero or NaN.
pub(crate) fn estimate_deviation<T: Real>(values: &[T]) -> f64 {
    let mut magnitudes = sample_magnitudes(values);
    let median = select_quantile(&mut magnitudes, 0.5).unwrap_or(0.0);
    magnitudes.retain(|&magnitude| magnitude > 0.0);
    let upper = match magnitudes.is_empty() {
        true => values.iter().map(|value| value.abs().to_double()).fold(0.0, f64::max),
        false => select_quantile(&mut magnitudes, 0.99).unwrap_or(0.0),
    };
    if median > MIN_NOISE_RATIO * upper {
        median / NORMAL_MEDIAN_MAGNITUDE
    } else {
        NOISE_FREE_DEVIATION_RATIO * upper
    }
}

/// Returns a high quantile of the non-zero magnitudes of the finite `values`, or zero if there are
/// none.
pub(crate) fn estimate_peak<T: Real>(values: &[T]) -> f64 {
    let mut magnitudes = sample_magnitudes(values);
    // The tails of noise-free pulses would otherwise decide the quantile.
    let floor = MIN_NOISE_RATIO * select_quantile(&mut magnitudes, 0.99).unwrap_or(0.0);
    magnitudes.retain(|&magnitude| magnitude > floor);
    if magnitudes.is_empty() {
        return compute_max_abs_part(values);
    }
    select_quantile(&mut magnitudes, PEAK_QUANTILE).unwrap_or(0.0)
}
