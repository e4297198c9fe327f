//! The level that a filter's correlation with noise does not exceed.

use crate::signal::recording::compute_quantile;

/// The quantile of the correlations' magnitudes that gives their deviation, and its value for a
/// standard normal variable. It is below the median because events can cover most of a recording.
const DEVIATION_QUANTILE: f64 = 0.3;
const NORMAL_QUANTILE_VALUE: f32 = 0.3853;

/// Short recordings get the threshold of this many positions, since their deviation is uncertain.
const MIN_POSITION_COUNT: usize = 50_000;

/// The margin on the position count. With it, noise gives one filter about 0.04 false events.
const POSITION_COUNT_MARGIN: f64 = 4.0;

/// Returns the universal threshold √(2 ln n) (Donoho and Johnstone, 1994), in deviations.
pub(crate) fn compute_threshold_factor(position_count: usize) -> f32 {
    let trial_count = POSITION_COUNT_MARGIN * position_count.max(MIN_POSITION_COUNT) as f64;
    (2.0 * trial_count.ln()).sqrt() as f32
}

/// Returns the standard deviation of the noise in `correlations`, or zero if there are none.
pub(crate) fn estimate_correlation_deviation(correlations: impl Iterator<Item = f32>) -> f32 {
    compute_quantile(correlations.map(f32::abs), DEVIATION_QUANTILE) / NORMAL_QUANTILE_VALUE
}
