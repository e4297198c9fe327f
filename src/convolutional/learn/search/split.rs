//! The split of a template whose matches are of two waveforms.

use super::template::{MIN_MATCH_COUNT, Residual, Template};
use crate::convolutional::low_rank::{Component, normalize_vector};
use crate::convolutional::matching::{Match, estimate_correlation_deviation};
use crate::signal::recording::{compute_quantile, list_sample_indices};
use crate::support::simd::{add_multiple, dot};

/// The limits on the values, and on the windows, from which directions of variation are found.
const MAX_VALUE_COUNT: usize = 1 << 21;
const MIN_WINDOW_COUNT: usize = 48;
const MAX_WINDOW_COUNT: usize = 256;

/// The number of directions that are tested, and the power iterations for each.
const DIRECTION_COUNT: usize = 3;
const POWER_ITERATION_LIMIT: usize = 8;

/// The number of windows that give the noise deviation along a direction.
const NOISE_WINDOW_COUNT: usize = 512;

/// The minimum distance between two clusters in noise deviations. The halves of one Gaussian cluster
/// are 1.6 apart.
const MIN_SEPARATION: f32 = 3.2;

/// The minimum distance between two clusters relative to their amplitude: a correlation of 0.98.
const MIN_RELATIVE_DISTANCE: f32 = 0.2;

/// The smaller cluster has at least this fraction of the matches.
const MIN_CLUSTER_FRACTION: f32 = 0.04;

/// Returns `matches` in two clusters if their residuals differ by more than noise does.
///
/// The directions are the principal components of every other window, and are tested on the rest.
pub(super) fn split_matches(
    residual: &Residual<'_>,
    template: &Template,
    matches: &[Match],
) -> Option<[Vec<Match>; 2]> {
    if matches.len() < 4 * MIN_MATCH_COUNT {
        return None;
    }
    let recording = residual.recording;
    let project = |direction: &[f32], start: usize| recording.correlate_window(direction, start);
    let noise_starts = recording.sample_window_starts(NOISE_WINDOW_COUNT);
    let test_matches = Vec::from_iter(
        list_sample_indices(matches.len() / 2, 4 * MAX_WINDOW_COUNT)
            .map(|index| matches[2 * index + 1]),
    );
    let test_direction = |direction: Vec<f32>| {
        let project_match =
            |found: &Match| found.amplitude.signum() * project(&direction, found.start);
        let (cut, distance) = find_best_cut(test_matches.iter().map(project_match).collect())?;
        let deviation = estimate_correlation_deviation(
            noise_starts.iter().map(|&start| project(&direction, start)),
        );
        let is_separated = distance
            > (MIN_SEPARATION * deviation).max(MIN_RELATIVE_DISTANCE * template.usage.amplitude);
        is_separated.then(|| matches.iter().partition(|found| project_match(found) < cut).into())
    };
    find_directions(residual, template, matches).into_iter().find_map(test_direction)
}

/// Returns the principal components of the residual windows at the even `matches`, apart from the
/// template's derivative, which only reflects shifts by less than a sample.
fn find_directions(
    residual: &Residual<'_>,
    template: &Template,
    matches: &[Match],
) -> Vec<Vec<f32>> {
    let recording = residual.recording;
    let window_len = recording.window_len;
    let value_count = template.whitened.len();
    let mut derivative = vec![0.0; value_count];
    for (target, row) in derivative.chunks_mut(window_len).zip(template.whitened.chunks(window_len))
    {
        add_multiple(target, 1.0, &row[1..]);
        add_multiple(&mut target[1..], -1.0, row);
    }
    normalize_vector(&mut derivative);
    let max_count = (MAX_VALUE_COUNT / value_count).clamp(MIN_WINDOW_COUNT, MAX_WINDOW_COUNT);
    let mut windows = Vec::new();
    for index in list_sample_indices(matches.len().div_ceil(2), max_count) {
        windows.extend(recording.get_window(matches[2 * index].start, window_len).flatten());
    }
    let remove_derivative = |window: &mut [f32]| {
        add_multiple(window, -dot(window, &derivative), &derivative);
        dot(window, window).sqrt()
    };
    let norms = Vec::from_iter(windows.chunks_mut(value_count).map(remove_derivative));
    // Limit the norms, so that a few overlaps do not decide the directions.
    let max_norm = compute_quantile(norms.iter().copied(), 0.9);
    for (window, norm) in
        windows.chunks_mut(value_count).zip(norms).filter(|(_, norm)| *norm > max_norm)
    {
        window.iter_mut().for_each(|value| *value *= max_norm / norm);
    }
    let extract_direction = |_| {
        let mut component = Component::find_leading(&windows, value_count, POWER_ITERATION_LIMIT);
        component.add_to(&mut windows, -1.0);
        normalize_vector(&mut component.right);
        component.right
    };
    (0..DIRECTION_COUNT).map(extract_direction).collect()
}

/// Returns the cut of `values` that maximizes the variance between its sides (Otsu's method), and
/// the distance between their medians.
fn find_best_cut(mut values: Vec<f32>) -> Option<(f32, f32)> {
    values.sort_by(f32::total_cmp);
    let count = values.len();
    let min_size = ((MIN_CLUSTER_FRACTION * count as f32) as usize).max(MIN_MATCH_COUNT);
    let [lower_bound, upper_bound] = [values[min_size - 1], values[count - min_size]];
    values.iter_mut().for_each(|value| *value = value.clamp(lower_bound, upper_bound));
    let total: f32 = values.iter().sum();
    let mut lower_sum: f32 = values[..min_size - 1].iter().sum();
    let compute_variance = |size: usize| {
        lower_sum += values[size - 1];
        let distance = (total - lower_sum) / (count - size) as f32 - lower_sum / size as f32;
        (size, distance.powi(2) * (size * (count - size)) as f32)
    };
    let (size, _) =
        (min_size..=count - min_size).map(compute_variance).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let [lower, upper] = [values[size / 2], values[(size + count) / 2]];
    Some((lower.midpoint(upper), upper - lower))
}
