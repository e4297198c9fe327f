//! The regularization weight λ, given as an absolute value or relative to the signals.

use super::low_rank::extract_filter;
use super::matching::{compute_threshold_factor, estimate_correlation_deviation};
use super::solvers::problem::ArrayRef;
use crate::scalar::compute_power_of_two_scale;
use crate::signal::compute_window_norm_quantile;
use crate::signal::recording::{compute_quantile, estimate_peak, list_sample_indices};
use crate::support::error::ensure_not_negative;
use crate::support::simd::dot;
use crate::{Real, Result};

/// The quantile of the window norms that [`Lambda::Ratio`] multiplies. Windows above it, such as
/// those around an outlier, do not affect λ.
const WINDOW_NORM_QUANTILE: f64 = 0.95;

/// The noise is estimated in recordings of at least this many filter lengths, from windows that
/// have at most `MAX_NOISE_VALUE_COUNT` values together.
const MIN_NOISE_WINDOW_COUNT: usize = 32;
const MAX_NOISE_WINDOW_COUNT: usize = 4096;
const MAX_NOISE_VALUE_COUNT: usize = 1 << 24;

/// A window with more than this many times the median energy is not noise.
const MAX_NOISE_ENERGY_RATIO: f64 = 4.0;

/// In nearly noise-free recordings, λ is this fraction of this quantile of the window norms. The
/// quantile is below the windows that artifacts in 10% of the samples touch.
const NOISE_FREE_RATIO: f64 = 0.05;
const NOISE_FREE_QUANTILE: f64 = 0.75;

/// The weight of the ℓ1 penalty, as the caller specified it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lambda {
    Absolute(f64),
    Ratio(f64),
}

impl Lambda {
    pub(super) const DEFAULT: Self = Self::Ratio(0.05);

    pub(super) fn validate(self) -> Result<Self> {
        let (name, value) = match self {
            Self::Absolute(value) => ("lambda", value),
            Self::Ratio(value) => ("lambda_ratio", value),
        };
        ensure_not_negative(name, value)?;
        Ok(self)
    }

    /// Returns λ in the objective's units, for preprocessed `signals`.
    pub(super) fn resolve<T: Real>(self, signals: &[ArrayRef<'_, T>], support: &[usize]) -> f64 {
        match self {
            Self::Absolute(lambda) => lambda,
            Self::Ratio(ratio) => {
                ratio * compute_window_norm(signals, support, WINDOW_NORM_QUANTILE)
            }
        }
    }
}

/// Returns the λ at which noise gives no codes under `filters`, or `None` unless `signals` are
/// recordings that are long enough to tell.
pub(super) fn estimate_noise_lambda<T: Real>(
    signals: ArrayRef<'_, T>,
    filters: ArrayRef<'_, T>,
) -> Option<f64> {
    let (&[channel_count, trial_count, trial_len], &[_, filter_count, support @ (2..)]) =
        (signals.shape, filters.shape)
    else {
        return None;
    };
    let time_count = trial_count * trial_len;
    let start_count = trial_len + 1 - support;
    if time_count < MIN_NOISE_WINDOW_COUNT * support {
        return None;
    }
    let window_count =
        (MAX_NOISE_VALUE_COUNT / (channel_count * support)).clamp(256, MAX_NOISE_WINDOW_COUNT);
    let starts = list_sample_indices(trial_count * start_count, window_count)
        .map(|index| index / start_count * trial_len + index % start_count);
    let is_observed = |start: &usize| {
        let mut centres = (start + support / 2..signals.values.len()).step_by(time_count);
        signals.missing.is_none_or(|missing| centres.any(|offset| !missing[offset]))
    };
    let scale = compute_power_of_two_scale::<T>(estimate_peak(signals.values));
    let copy_window = |start: usize| {
        let rows =
            signals.values.chunks(time_count).flat_map(|channel| &channel[start..][..support]);
        Vec::from_iter(rows.map(|value| (value.to_double() * scale) as f32))
    };
    let mut windows = Vec::from_iter(starts.filter(is_observed).map(copy_window));
    let compute_energy = |window: &Vec<f32>| f64::from(dot(window, window));
    let median_energy = compute_quantile(windows.iter().map(compute_energy), 0.5);
    windows.retain(|window| compute_energy(window) <= MAX_NOISE_ENERGY_RATIO * median_energy);
    let estimate_deviation = |index: usize| {
        let filter = extract_filter(filters.shape, filters.values, index);
        let peak = crate::tensor::compute_max_abs_part(&filter).max(f64::MIN_POSITIVE);
        let filter = Vec::from_iter(filter.iter().map(|value| (value.to_double() / peak) as f32));
        f64::from(estimate_correlation_deviation(windows.iter().map(|window| dot(window, &filter))))
            * peak
            / scale
    };
    let deviation = (0..filter_count).map(estimate_deviation).fold(0.0, f64::max);
    let floor = NOISE_FREE_RATIO * compute_window_norm(&[signals], &[support], NOISE_FREE_QUANTILE);
    Some(floor.max(deviation * f64::from(compute_threshold_factor(time_count))))
}

/// Returns the `quantile` of the norms of the windows of shape `support`, excluding all-zero
/// windows.
pub(super) fn compute_window_norm<T: Real>(
    signals: &[ArrayRef<'_, T>],
    support: &[usize],
    quantile: f64,
) -> f64 {
    let batches: Vec<_> = signals.iter().map(|batch| (batch.shape, batch.values)).collect();
    compute_window_norm_quantile(&batches, support, quantile)
}
