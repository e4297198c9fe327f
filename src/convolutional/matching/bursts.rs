//! Bursts of noise that resemble a template, such as muscle activity or a moving electrode. They can
//! give many matches although they add little energy to the recording.
//!
//! Noise has either sign, so the matches of a template's less frequent sign show how large its peaks are.

use super::recording::Match;
use super::threshold::{compute_threshold_factor, estimate_correlation_deviation};

/// The noise around a match is measured over this many windows on each side, at this many lags in each.
const SIDE_WINDOW_COUNT: usize = 4;
const LAGS_PER_WINDOW: usize = 16;

/// That noise is a burst if its root mean square and its robust deviation are these multiples of the
/// usual deviation. With less, dense trains of waveforms counted as bursts.
const MIN_RMS_RATIO: f32 = 1.7;
const MIN_DEVIATION_RATIO: f32 = 1.4;

/// A match in a burst must exceed this many times the threshold, and the nearby matches of the less
/// frequent sign, or else `MAX_PEAK_RATIO` times the burst's root mean square.
const MIN_AMPLITUDE_RATIO: f32 = 1.7;
const MAX_PEAK_RATIO: f32 = 9.0;

/// A burst has at least this many matches of that sign. With fewer, real events in dense trains were lost.
const MIN_DECOY_COUNT: usize = 2;

/// The noise in a template's correlations with the residual, on the louder side of one match
/// (greatest-of CFAR detection).
#[derive(Clone, Copy)]
pub(super) struct Background {
    rms: f32,
    deviation: f32,
}

impl Background {
    pub(super) fn measure(correlations: &[f32], start: usize, window_len: usize) -> Self {
        let side_len = SIDE_WINDOW_COUNT * window_len;
        let measure_side = |first: usize| {
            let side =
                correlations[first.min(correlations.len().saturating_sub(side_len))..].iter();
            let samples =
                side.take(side_len).step_by(window_len.div_ceil(LAGS_PER_WINDOW)).copied();
            let energy: f32 = samples.clone().map(|value| value * value).sum();
            let rms = (energy / samples.len() as f32).sqrt();
            Self { rms, deviation: estimate_correlation_deviation(samples) }
        };
        let [before, after] = [start.saturating_sub(side_len), start].map(measure_side);
        if before.rms > after.rms { before } else { after }
    }

    /// Returns true if this is far above the noise that `threshold` is for.
    fn is_burst(self, threshold: f32) -> bool {
        let deviation = threshold / compute_threshold_factor(0);
        self.rms > MIN_RMS_RATIO * deviation && self.deviation > MIN_DEVIATION_RATIO * deviation
    }
}

/// Returns the sorted `matches` that are peaks of their `backgrounds`. `thresholds` has the level
/// that each template's usual noise does not reach.
pub(super) fn list_burst_peaks(
    matches: &[Match],
    backgrounds: impl Iterator<Item = Background>,
    thresholds: &[f32],
    window_len: usize,
) -> Vec<Match> {
    let mut sums = vec![0.0; thresholds.len()];
    matches.iter().for_each(|found| sums[found.template] += found.amplitude);
    let to_decoy = |found: &Match| -found.amplitude * sums[found.template].signum();
    let radius = SIDE_WINDOW_COUNT * window_len;
    let is_peak = |&(found, background): &(&Match, Background)| {
        let threshold = thresholds[found.template];
        if !background.is_burst(threshold) {
            return false;
        }
        let first = matches.partition_point(|other| other.start + radius < found.start);
        let nearby =
            matches[first..].iter().take_while(|other| other.start <= found.start + radius);
        // An overlapping match may be the misfit of this one.
        let separate = nearby.filter(|other| other.start.abs_diff(found.start) > window_len);
        let decoys = separate
            .chain([found])
            .filter(|other| other.template == found.template)
            .map(to_decoy)
            .filter(|&amplitude| amplitude > 0.0);
        let peak = decoys.clone().fold(threshold, f32::max);
        decoys.count() >= MIN_DECOY_COUNT
            && found.amplitude.abs()
                < (MIN_AMPLITUDE_RATIO * peak).min(MAX_PEAK_RATIO * background.rms)
    };
    matches.iter().zip(backgrounds).filter(is_peak).map(|(found, _)| *found).collect()
}
