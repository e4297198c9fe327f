//! Conditioning of recordings: removal of drift and line noise, robust statistics, and whitening in
//! time and across channels. NaN marks a missing sample throughout.

mod statistics;

mod baseline;
mod channel_levels;
mod common_noise;
mod lines;
mod repeats;
mod whitening;

pub(crate) use channel_levels::{
    LevelSegment, LevelTrack, find_level_runs, list_unsteady_channels, span_run,
};
pub(crate) use common_noise::{CommonNoise, fit_common_noise};
pub(crate) use repeats::{dither_channel, find_constant_runs};
pub(crate) use statistics::{
    compute_quantile, estimate_deviation, estimate_peak, list_sample_indices,
};
pub(crate) use whitening::{
    fit_unwhitened, fit_whitening, invert_whitening, whiten_filter, whiten_trial,
};

use crate::Real;
use crate::support::memory;
use crate::support::simd::add_multiple;

/// A block is a burst if its mean absolute difference of consecutive samples is this many times that
/// of the median block. In blocks of `MIN_BURST_LEN`, Gaussian noise does not reach that.
const BURST_RATIO: f64 = 3.0;
const MIN_BURST_LEN: usize = 16;

/// Returns `values` in `f64`, with NaN where `missing` is true.
pub(crate) fn mark_missing<T: Real>(values: &[T], missing: Option<&[bool]>) -> Vec<f64> {
    let mut marked = memory::with_capacity(values.len());
    marked.extend(values.iter().map(|value| value.to_double()));
    for (value, _) in marked.iter_mut().zip(missing.unwrap_or_default()).filter(|(_, flag)| **flag)
    {
        *value = f64::NAN;
    }
    marked
}

/// Subtracts the drift and the line noise from `channel`, which holds consecutive trials of
/// `trial_len` samples, for filters of length `support`. Returns their sum, which is also defined at
/// the missing samples.
pub(crate) fn clean_channel(channel: &mut [f64], trial_len: usize, support: usize) -> Vec<f64> {
    let subtract_baselines = |values: &mut [f64], offset: &mut [f64], window_len: usize| {
        for (trial, offset) in values.chunks_mut(trial_len).zip(offset.chunks_mut(trial_len)) {
            baseline::subtract_baseline(trial, offset, window_len);
        }
    };
    let short_len = baseline::compute_short_window_len(support);
    let mut background = remove_bursts(channel, trial_len, support);
    let mut offset = memory::filled(0.0, channel.len());
    subtract_baselines(&mut background, &mut offset, short_len);
    let line_noise = lines::estimate_line_noise(&background, trial_len, support);
    line_noise.iter().for_each(|line_noise| add_multiple(&mut background, -1.0, line_noise));
    let window_len = baseline::select_window_len(&background, &offset, trial_len, short_len);
    // Medians are inaccurate under strong line noise, so the baseline is estimated again without it.
    if line_noise.is_some() || window_len != short_len {
        add_multiple(&mut background, 1.0, &offset);
        offset.fill(0.0);
        line_noise.iter().for_each(|line_noise| offset.copy_from_slice(line_noise));
        subtract_baselines(&mut background, &mut offset, window_len);
    }
    // A second pass (Tukey's twicing) removes the curvature that the first leaves.
    if window_len == short_len {
        subtract_baselines(&mut background, &mut offset, short_len);
    }
    channel.iter_mut().zip(&offset).for_each(|(value, offset)| *value -= offset);
    offset
}

/// Returns `channel` with NaN in the blocks that vary far more than is typical, unless that would
/// leave less than a quarter of their trial. They are artifacts or large events, and either would
/// bias the estimates around them.
fn remove_bursts(channel: &[f64], trial_len: usize, support: usize) -> Vec<f64> {
    let block_len = (support / 2).max(MIN_BURST_LEN);
    let compute_variation = |block: &[f64]| {
        // `max` replaces the NaN of a missing sample by zero.
        let steps = block.iter().zip(&block[1..]).map(|(a, b)| (a - b).abs().max(0.0));
        steps.sum::<f64>() / block.len() as f64
    };
    let blocks = channel.chunks(trial_len).flat_map(|trial| trial.chunks(block_len));
    let variations = Vec::from_iter(blocks.map(compute_variation));
    let positive = variations.iter().copied().filter(|&value| value > 0.0);
    let max_variation = BURST_RATIO * compute_quantile(positive, 0.5);
    let mut background = memory::copy_to_vec(channel);
    let trials =
        background.chunks_mut(trial_len).zip(variations.chunks(trial_len.div_ceil(block_len)));
    for (trial, variations) in trials {
        let is_burst = variations.iter().map(|&variation| variation > max_variation);
        if 4 * is_burst.clone().filter(|&is_burst| is_burst).count() <= 3 * variations.len() {
            let bursts =
                trial.chunks_mut(block_len).zip(is_burst).filter(|(_, is_burst)| *is_burst);
            bursts.for_each(|(block, _)| block.fill(f64::NAN));
        }
    }
    background
}
