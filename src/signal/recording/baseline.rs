//! Drift removal by a running median, which unlike a linear high-pass filter leaves the shape of a
//! sparse waveform unchanged and does not spread an artifact.

use super::statistics::{estimate_deviation, list_sample_indices};
use crate::signal::select_quantile;

/// The length of a median's window in filter lengths, so that one waveform fills at most a third.
const WINDOW_FACTOR: usize = 3;

/// The minimum length of a window. The median's own noise is then below a quarter of the data's.
const MIN_WINDOW_LEN: usize = 32;

/// Without drift, the window is this many times longer. At a low signal-to-noise ratio a median acts
/// like a mean, and the short window cost a damped sine 0.005 of its correlation.
const LONG_WINDOW_FACTOR: usize = 8;

/// There is drift if medians differ this many times more than those of white noise.
const MIN_DRIFT_RATIO: f64 = 1.5;

/// The number of pairs of medians in that test.
const PAIR_COUNT: usize = 128;

/// The deviation of the median of `n` normal values, times `√n`.
const MEDIAN_DEVIATION: f64 = 1.2533;

/// A point of the piecewise linear baseline.
#[derive(Clone, Copy)]
struct Knot {
    position: f64,
    value: f64,
}

pub(super) fn compute_short_window_len(support: usize) -> usize {
    (WINDOW_FACTOR * support).max(MIN_WINDOW_LEN)
}

/// Returns `short_len` if the trials of `detrended + baseline` drift, and otherwise a longer window.
pub(super) fn select_window_len(
    detrended: &[f64],
    baseline: &[f64],
    trial_len: usize,
    short_len: usize,
) -> usize {
    let Some(max_distance) =
        trial_len.checked_sub(short_len).filter(|&distance| distance >= short_len)
    else {
        return short_len;
    };
    let distance = max_distance.min(LONG_WINDOW_FACTOR * short_len / 2);
    let start_count = max_distance - distance + 1;
    let mut differences = Vec::new();
    let mut steps = Vec::new();
    let mut scratch = Vec::new();
    for index in list_sample_indices(detrended.len() / trial_len * start_count, PAIR_COUNT) {
        let start = index / start_count * trial_len + index % start_count;
        let [first, second] = [start, start + distance].map(|start| {
            let window = Vec::from_iter(
                (start..start + short_len).map(|index| detrended[index] + baseline[index]),
            );
            steps.extend(window.windows(2).take(MIN_WINDOW_LEN).map(|pair| pair[1] - pair[0]));
            compute_knot(&window, 0, short_len / 2, &mut scratch)
        });
        differences.extend(first.zip(second).map(|(first, second)| second.value - first.value));
    }
    let white_deviation = MEDIAN_DEVIATION * estimate_deviation(&steps) / (short_len as f64).sqrt();
    let is_flat = !differences.is_empty()
        && estimate_deviation(&differences) < MIN_DRIFT_RATIO * white_deviation;
    if is_flat { LONG_WINDOW_FACTOR * short_len } else { short_len }
}

/// Subtracts the baseline from `trial` and adds it to `offset`. The baseline interpolates the
/// medians of windows that overlap by half.
pub(super) fn subtract_baseline(trial: &mut [f64], offset: &mut [f64], window_len: usize) {
    let knots = compute_knots(trial, window_len.min(trial.len()));
    let (Some(first), Some(last)) = (knots.first(), knots.last()) else { return };
    // Next to a long gap, the slope is extrapolated for one window only.
    let reach = window_len as f64;
    let bounds = [first.position - reach, last.position + reach];
    let mut start = 0;
    for index in 0..knots.len().max(2) - 1 {
        let left = &knots[index];
        let right = knots.get(index + 1).unwrap_or(left);
        let slope = (right.value - left.value) / (right.position - left.position).max(1.0);
        let end = if index + 2 >= knots.len() { trial.len() } else { right.position as usize };
        let samples = trial[start..end].iter_mut().zip(&mut offset[start..end]);
        for (position, (value, offset)) in (start..).zip(samples) {
            let distance = (position as f64).clamp(bounds[0], bounds[1]) - left.position;
            let baseline = left.value + slope * distance;
            *value -= baseline;
            *offset += baseline;
        }
        start = end;
    }
}

/// Returns the median of each window that has enough observed samples, at their mean position.
fn compute_knots(trial: &[f64], window_len: usize) -> Vec<Knot> {
    let max_start = trial.len() - window_len;
    let interval_count = 2 * max_start / window_len;
    if interval_count == 0 {
        return Vec::from_iter(compute_knot(trial, 0, 1, &mut Vec::new()));
    }
    let mut scratch = Vec::with_capacity(window_len);
    let mut knots: Vec<Knot> = Vec::new();
    for index in 0..=interval_count {
        let start = (index as f64 * max_start as f64 / interval_count as f64) as usize;
        let knot = compute_knot(&trial[start..][..window_len], start, window_len / 4, &mut scratch);
        // Windows that hold the same samples between two gaps would give an arbitrary slope.
        let min_position = knots.last().map_or(0.0, |last| last.position + window_len as f64 / 8.0);
        knots.extend(knot.filter(|knot| knot.position >= min_position));
    }
    if knots.is_empty() {
        knots.extend(compute_knot(trial, 0, 1, &mut scratch));
    }
    extend_into_gaps(&knots, window_len as f64)
}

/// Adds knots that continue the slope on each side of a gap. The line across a long gap has another
/// slope than the samples next to it.
fn extend_into_gaps(knots: &[Knot], window_len: f64) -> Vec<Knot> {
    let is_gap = |left: &Knot, right: &Knot| right.position - left.position > 1.5 * window_len;
    let extrapolate = |knot: &Knot, neighbour: &Knot, distance: f64| {
        let slope = (knot.value - neighbour.value) / (knot.position - neighbour.position);
        Knot { position: knot.position + distance, value: knot.value + slope * distance }
    };
    let mut extended = Vec::with_capacity(knots.len());
    for (index, knot) in knots.iter().enumerate() {
        let neighbours = knots.get(index.wrapping_sub(1)).zip(knots.get(index + 1));
        match neighbours.map(|(left, right)| (left, right, is_gap(left, knot), is_gap(knot, right)))
        {
            Some((_, right, true, false)) => {
                extended.extend([extrapolate(knot, right, -window_len / 2.0), *knot])
            }
            Some((left, _, false, true)) => {
                extended.extend([*knot, extrapolate(knot, left, window_len / 2.0)])
            }
            _ => extended.push(*knot),
        }
    }
    extended
}

fn compute_knot(
    window: &[f64],
    start: usize,
    min_count: usize,
    observed: &mut Vec<f64>,
) -> Option<Knot> {
    observed.clear();
    let mut index_sum = 0;
    for (index, &value) in window.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
        observed.push(value);
        index_sum += index;
    }
    let value = select_quantile(observed, 0.5).filter(|_| observed.len() >= min_count)?;
    Some(Knot { position: start as f64 + index_sum as f64 / observed.len() as f64, value })
}
