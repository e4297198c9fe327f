//! Repeated sample values, which bias every estimate of the noise towards zero: constant runs in a
//! noisy channel, and noise below the quantization step.

use std::ops::Range;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Real;

/// The minimum length of a constant run. It is also at least half a filter length, so that the
/// clipped peak of a waveform stays observed.
const MIN_RUN_LEN: usize = 16;

/// A constant run must be less probable than this in noise that repeats values by chance.
const MAX_RUN_PROBABILITY: f64 = 1e-9;

/// A channel is noisy if most samples outside its constant runs are in segments of this many filter
/// lengths. In noise-free data, the segments are the occurrences.
const MIN_SEGMENT_FACTOR: usize = 4;

/// Noise is below the quantization step if more than this fraction of the samples equal their
/// predecessor. For Gaussian noise, that is a deviation below half a step.
const MAX_REPEAT_FRACTION: f64 = 0.5;

/// It also needs this many isolated one-step impulses for each change of value. Noise alone has
/// about 0.4.
const MIN_IMPULSE_RATIO: f64 = 0.1;

/// Returns the ranges in which an otherwise noisy `channel` is constant, for filters of length
/// `support`. They are dropouts, padding or saturation.
pub(crate) fn find_constant_runs<T: Real>(channel: &[T], support: usize) -> Vec<Range<usize>> {
    let min_run_len = MIN_RUN_LEN.max(support / 2);
    let mut runs = Vec::new();
    let [mut start, mut repeat_count, mut varying_count] = [0; 3];
    for run in channel.chunk_by(|a, b| a == b) {
        if run.len() >= min_run_len {
            runs.push(start..start + run.len());
        } else {
            repeat_count += run.len() - 1;
            varying_count += run.len();
        }
        start += run.len();
    }
    let repeat_fraction = repeat_count as f64 / varying_count.max(1) as f64;
    runs.retain(|run| repeat_fraction.powf(run.len() as f64) < MAX_RUN_PROBABILITY);

    let segment_starts = std::iter::once(0).chain(runs.iter().map(|run| run.end));
    let segment_ends = runs.iter().map(|run| run.start).chain([channel.len()]);
    let segment_lens = segment_starts.zip(segment_ends).map(|(start, end)| end - start);
    let noisy_count: usize =
        segment_lens.clone().filter(|&len| len >= MIN_SEGMENT_FACTOR * support).sum();
    let is_noisy = 2 * noisy_count > segment_lens.sum::<usize>();
    if is_noisy && repeat_fraction <= MAX_REPEAT_FRACTION { runs } else { Vec::new() }
}

/// Adds uniform noise of one quantization step to `channel` if its own noise is below that step.
/// Every rounding error would otherwise be an event in noise-free data.
pub(crate) fn dither_channel(channel: &mut [f64], seed: u64) {
    if let Some(step) = find_coarse_step(channel) {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        channel.iter_mut().for_each(|value| *value += step * (generator.random::<f64>() - 0.5));
    }
}

/// Returns the quantization step of `channel`, if it has noise below that step.
fn find_coarse_step(channel: &[f64]) -> Option<f64> {
    let differences = channel.array_windows().map(|[a, b]| (a - b).abs());
    let changes = differences.clone().filter(|&difference| difference > 0.0);
    let repeat_count = differences.filter(|&difference| difference == 0.0).count();
    let change_count = changes.clone().count();
    if repeat_count as f64 <= MAX_REPEAT_FRACTION * (repeat_count + change_count) as f64 {
        return None;
    }
    let step = changes.reduce(f64::min)?;
    // The factor allows for the rounding errors of scaled integers.
    let is_single_step = |difference: f64| difference > 0.0 && difference < 1.5 * step;
    let is_impulse = |[a, b, c]: &&[f64; 3]| a == c && is_single_step((a - b).abs());
    let impulse_count = channel.array_windows().filter(is_impulse).count();
    let [min, max] = [f64::min as fn(f64, f64) -> f64, f64::max]
        .map(|select| channel.iter().copied().fold(f64::NAN, select));
    // Impulses between only two levels are a noise-free event train.
    let is_noise = impulse_count as f64 >= MIN_IMPULSE_RATIO * change_count as f64
        && !is_single_step(max - min);
    is_noise.then_some(step)
}
