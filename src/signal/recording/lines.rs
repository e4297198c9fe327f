//! Line noise: sinusoids of unknown frequency, whose amplitude and phase vary slowly.
//!
//! A waveform of `support` samples has no spectral feature narrower than `1 / support`, so a narrower
//! peak in Welch's periodogram is either a line or a harmonic of regularly spaced events. Only
//! subtracting a line reduces the energy of most short windows.

use std::f64::consts::{PI, TAU};

use super::statistics::{compute_quantile, estimate_deviation, list_sample_indices};
use crate::Complex;
use crate::linalg::cholesky_solve;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize, dot};
use crate::transform::fft::{Fft, find_fast_length};

/// The preferred and the minimum length of a periodogram's segment, in filter lengths.
const SEGMENT_FACTOR: usize = 8;
const MIN_SEGMENT_FACTOR: usize = 3;
const MIN_SEGMENT_LEN: usize = 256;
const MAX_SEGMENT_COUNT: usize = 128;

/// A peak is compared with the bins at these distances, outside the Hann window's main lobe.
const FLANK_DISTANCES: [usize; 3] = [3, 4, 5];

/// A peak exceeds its flanks by this many standard errors, and by at least the factor
/// `MIN_PEAK_RATIO`.
const PEAK_SIGNIFICANCE: f64 = 6.0;
const MIN_PEAK_RATIO: f64 = 1.5;

const MAX_LINE_COUNT: usize = 12;

/// Samples are clipped at this many deviations, so that artifacts do not affect the fit.
const CLIP_LEVEL: f64 = 4.0;

/// The number of robust refinements of each line, and the deviations at which they clip.
const HUBER_STEP_COUNT: usize = 2;
const HUBER_LEVEL: f64 = 1.5;

/// The minimum ratio of the median to the mean decrease of energy in short windows. It is 1 for a
/// line, and negative for a harmonic of sparse events.
const MIN_DECREASE_RATIO: f64 = 0.5;

/// The cosine and the sine, and their products with time, which absorb an error of the frequency.
const BASIS_LEN: usize = 4;

/// Returns the sum of the lines in the drift-free `channel`, or `None` if it has none.
pub(super) fn estimate_line_noise(
    channel: &[f64],
    trial_len: usize,
    support: usize,
) -> Option<Vec<f64>> {
    let segment_len =
        find_fast_length((SEGMENT_FACTOR * support).max(MIN_SEGMENT_LEN)).min(trial_len);
    let deviation = estimate_deviation(channel);
    if segment_len < (MIN_SEGMENT_FACTOR * support).max(32) || deviation == 0.0 {
        return None;
    }
    let normalize = |value: &f64| (value / deviation).clamp(-CLIP_LEVEL, CLIP_LEVEL);
    let frequencies = find_frequencies(channel, trial_len, segment_len, normalize);
    if frequencies.is_empty() {
        return None;
    }
    let mut residual = memory::with_capacity(channel.len());
    residual.extend(channel.iter().map(normalize));
    let mut line = memory::filled(0.0, channel.len());
    let mut sum = memory::filled(0.0, channel.len());
    let mut fits = Vec::new();
    for frequency in frequencies {
        let fit = SinusoidFit::new(frequency, (2 * segment_len).min(trial_len));
        fit.fit_trials(&residual, trial_len, &mut line);
        if is_stationary(&residual, &line, (support / 4).max(1)) {
            add_multiple(&mut residual, -1.0, &line);
            add_multiple(&mut sum, deviation, &line);
            fits.push(fit);
        }
    }
    // Events are small beside a strong line, so they were not clipped. Steps of Huber's estimator
    // remove their influence.
    for fit in fits.iter().cycle().take(HUBER_STEP_COUNT * fits.len()) {
        let limit = HUBER_LEVEL * estimate_deviation(&residual);
        let clipped = Vec::from_iter(residual.iter().map(|value| value.clamp(-limit, limit)));
        fit.fit_trials(&clipped, trial_len, &mut line);
        add_multiple(&mut residual, -1.0, &line);
        add_multiple(&mut sum, deviation, &line);
    }
    (!fits.is_empty()).then_some(sum)
}

fn make_hann_window(len: usize) -> Vec<f64> {
    (0..len).map(|index| (PI * (index as f64 + 0.5) / len as f64).sin().powi(2)).collect()
}

/// Returns the frequencies of the narrow spectral peaks in cycles per sample, strongest first.
fn find_frequencies(
    channel: &[f64],
    trial_len: usize,
    segment_len: usize,
    normalize: impl Fn(&f64) -> f64,
) -> Vec<f64> {
    let segments =
        Vec::from_iter(channel.chunks(trial_len).flat_map(|trial| trial.chunks_exact(segment_len)));
    let fft = Fft::<f64>::new(segment_len);
    let window = make_hann_window(segment_len);
    let [mut input, mut spectrum, mut scratch] =
        [segment_len, segment_len, fft.scratch_len()].map(|len| vec![Complex::from(0.0); len]);
    let mut power = vec![0.0; segment_len];
    let mut segment_count = 0.0f64;
    for index in list_sample_indices(segments.len(), MAX_SEGMENT_COUNT) {
        for ((input, value), weight) in input.iter_mut().zip(segments[index]).zip(&window) {
            *input = if value.is_nan() { 0.0 } else { weight * normalize(value) }.into();
        }
        fft.run(&mut input, &mut spectrum, &mut scratch);
        power.iter_mut().zip(&spectrum).for_each(|(power, value)| *power += value.norm_sqr());
        segment_count += 1.0;
    }
    let min_ratio =
        (1.0 + PEAK_SIGNIFICANCE / segment_count.sqrt() + 10.0 / segment_count).max(MIN_PEAK_RATIO);
    let is_peak = |&bin: &usize| {
        let sum_flank = |sign: isize| -> f64 {
            FLANK_DISTANCES
                .iter()
                .map(|&distance| power[bin.wrapping_add_signed(sign * distance as isize)])
                .sum()
        };
        let flank = sum_flank(-1).max(sum_flank(1)) / FLANK_DISTANCES.len() as f64;
        power[bin] > power[bin - 1]
            && power[bin] >= power[bin + 1]
            && power[bin] > min_ratio * flank
    };
    let mut peaks = Vec::from_iter((FLANK_DISTANCES[2]..=segment_len / 2).filter(is_peak));
    peaks.sort_by(|&a, &b| power[b].total_cmp(&power[a]));
    let interpolate_frequency = |&bin: &usize| {
        // This interpolation is exact for a sinusoid under a Hann window (Grandke, 1983).
        let [left, centre, right] = [bin - 1, bin, bin + 1].map(|bin| power[bin].sqrt());
        (bin as f64 + 2.0 * (right - left) / (left + 2.0 * centre + right)) / segment_len as f64
    };
    peaks.iter().take(MAX_LINE_COUNT).map(interpolate_frequency).collect()
}

/// Returns true if subtracting `line` decreases the energy of a typical window of `window_len`
/// samples about as much as that of the mean window.
fn is_stationary(values: &[f64], line: &[f64], window_len: usize) -> bool {
    let compute_decrease = |(values, line): (&[f64], &[f64])| -> f64 {
        values.iter().zip(line).map(|(value, line)| line * (2.0 * value - line)).sum()
    };
    let windows = values.chunks(window_len).zip(line.chunks(window_len));
    let decreases = Vec::from_iter(windows.map(compute_decrease).filter(|sum| !sum.is_nan()));
    if decreases.is_empty() {
        // Scattered missing samples are in every window.
        return window_len > 1 && is_stationary(values, line, window_len / 2);
    }
    let mean = decreases.iter().sum::<f64>() / decreases.len() as f64;
    mean > 0.0 && compute_quantile(decreases.iter().copied(), 0.5) > MIN_DECREASE_RATIO * mean
}

/// The weighted least-squares fit of one frequency in overlapping blocks.
struct SinusoidFit {
    window: Vec<f64>,
    basis: [Vec<f64>; BASIS_LEN],
    /// The Gram matrix of `basis` under `window`.
    gram: [f64; BASIS_LEN * BASIS_LEN],
}

impl SinusoidFit {
    fn new(frequency: f64, block_len: usize) -> Self {
        let basis = std::array::from_fn(|function| {
            let evaluate = |index: usize| {
                let time = index as f64 - block_len as f64 / 2.0;
                let wave = (TAU * frequency * time + (function % 2) as f64 * PI / 2.0).cos();
                if function < 2 { wave } else { wave * 2.0 * time / block_len as f64 }
            };
            (0..block_len).map(evaluate).collect()
        });
        let window = make_hann_window(block_len);
        Self { gram: compute_gram(&basis, &window), window, basis }
    }

    fn fit_trials(&self, values: &[f64], trial_len: usize, line: &mut [f64]) {
        let trials = values.chunks(trial_len).zip(line.chunks_mut(trial_len));
        trials.for_each(|(trial, line)| self.fit_trial(trial, line));
    }

    /// Overwrites `line` with the cross-faded fits to the blocks of `trial`.
    fn fit_trial(&self, trial: &[f64], line: &mut [f64]) {
        let block_len = self.window.len();
        let max_start = trial.len() - block_len;
        let mut weight_sums = memory::filled(0.0, trial.len());
        let mut scratch = vec![0.0; block_len];
        line.fill(0.0);
        for start in (0..max_start).step_by(block_len / 2).chain([max_start]) {
            let coefficients = self.fit_block(&trial[start..][..block_len], &mut scratch);
            auto_vectorize(
                #[inline(always)]
                || {
                    scratch.fill(0.0);
                    for (function, coefficient) in self.basis.iter().zip(coefficients) {
                        add_multiple(&mut scratch, coefficient, function);
                    }
                    for ((sum, fit), weight) in
                        line[start..].iter_mut().zip(&scratch).zip(&self.window)
                    {
                        *sum += weight * fit;
                    }
                    add_multiple(&mut weight_sums[start..], 1.0, &self.window);
                },
            );
        }
        line.iter_mut().zip(weight_sums).for_each(|(sum, weight_sum)| *sum /= weight_sum);
    }

    fn fit_block(&self, block: &[f64], weighted: &mut [f64]) -> [f64; BASIS_LEN] {
        let mut gram = self.gram;
        if block.iter().any(|value| value.is_nan()) {
            for ((target, value), &weight) in weighted.iter_mut().zip(block).zip(&self.window) {
                *target = if value.is_nan() { 0.0 } else { weight };
            }
            gram = compute_gram(&self.basis, weighted);
        }
        // The ridge resolves a block that is mostly missing, and the Nyquist frequency.
        let ridge = 1e-5 * block.len() as f64;
        gram.iter_mut().step_by(BASIS_LEN + 1).for_each(|diagonal| *diagonal += ridge);
        for ((target, value), weight) in weighted.iter_mut().zip(block).zip(&self.window) {
            *target = if value.is_nan() { 0.0 } else { weight * value };
        }
        let mut coefficients = self.basis.each_ref().map(|function| dot(function, weighted));
        let is_solved = cholesky_solve(&mut gram, &mut coefficients, [BASIS_LEN, 1]);
        if is_solved { coefficients } else { [0.0; BASIS_LEN] }
    }
}

fn compute_gram(basis: &[Vec<f64>; BASIS_LEN], weights: &[f64]) -> [f64; BASIS_LEN * BASIS_LEN] {
    let weighted = basis
        .each_ref()
        .map(|function| Vec::from_iter(function.iter().zip(weights).map(|(a, b)| a * b)));
    std::array::from_fn(|index| dot(&basis[index / BASIS_LEN], &weighted[index % BASIS_LEN]))
}
