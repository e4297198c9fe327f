//! Upper bounds on the variance of white noise. Each sees through a kind of signal that fills all
//! dimensions of a small patch, as noise does.

use std::f64::consts::PI;

use super::sampling::{PatchSample, Plane, select_image_axes, select_quantile};
use super::{MAX_UNCLIPPED_FRACTION, PATCH_SIDES};
use crate::Result;
use crate::signal::{Stencil, fit_patch_size};
use crate::tensor::strided::{compute_row_major_strides, unravel_index};
use crate::transform::{Dct, Transform};

/// The window sides for one and for two axes. Chirps need a short one, and many tones a long one.
const WINDOW_SIDES: [[usize; 2]; 2] = [[64, 512], [16, 48]];
/// The number of values in all windows of one size.
const WINDOW_VALUE_COUNT: usize = 1 << 15;
/// The minimum number of windows or reference patches for a bound.
const MIN_WINDOW_COUNT: usize = 4;
/// The median of χ² with one degree of freedom, and its mean below `TRUNCATION`.
const CHI_SQUARED_MEDIAN: f64 = 0.455;
const TRUNCATED_MEAN: f64 = 0.774;
const TRUNCATION: f64 = 4.0;

/// For one and for two axes: the side of a reference patch, and of the region searched around it.
const MATCH_SIDES: [[usize; 2]; 2] = [[64, 2048], [8, 72]];
/// The number of reference patches.
const REFERENCE_COUNT: usize = 24;

/// The number of values that estimate the characteristic function, to about 0.02.
const HISTOGRAM_VALUE_COUNT: usize = 4096;
/// It is evaluated at these multiples of `1 / sigma`, at the last of which Gaussian noise leaves nothing.
const MIN_FREQUENCY: f64 = 0.7;
const MAX_FREQUENCY: f64 = 8.0;
const FREQUENCY_COUNT: usize = 96;
/// The maximum number of times that they are raised.
const MAX_HISTOGRAM_ROUNDS: usize = 3;
/// The minimum magnitude that shows discrete levels. Uniform and clipped noise reach 0.24.
const MIN_REVIVAL: f64 = 0.33;
/// A level that exceeds the mass of rounded noise by this fraction is a noise-free background.
const MAX_EXCESS_MASS: f64 = 0.2;
/// Exact levels, each with this many values on average, are symbols and not rounded noise if they
/// span under `MIN_RANGE` standard deviations. Uniform symbols span under 3.5.
const MIN_VALUES_PER_LEVEL: usize = 64;
const MIN_RANGE: f64 = 3.6;

/// Returns the least bound in normalized units, or infinity. `variance` is the current estimate.
pub(super) fn compute_variance_bound(plane: &Plane<'_>, variance: f64) -> Result<f64> {
    let longest_axis = (0..plane.extent.len()).max_by_key(|&axis| plane.extent[axis]);
    let axes = select_image_axes(plane.extent, None)
        .map_or_else(|| Vec::from_iter(longest_axis), Vec::from);
    let mut bound = compute_histogram_bound(plane, variance);
    // The frequencies that it tests follow the estimate, so a much lower one can tighten it.
    let mut tested_variance = variance;
    for _ in 0..MAX_HISTOGRAM_ROUNDS {
        if bound > 0.0 && bound < tested_variance / 4.0 {
            tested_variance = bound;
            bound = bound.min(compute_histogram_bound(plane, tested_variance));
        }
    }
    bound = bound.min(compute_match_bound(plane, &axes));
    for side in WINDOW_SIDES[axes.len() - 1] {
        bound = bound.min(compute_window_bound(plane, &plane.make_size(&axes, side))?);
    }
    Ok(bound)
}

/// Samples up to `count` unclipped patches, or returns `None` if there are too few.
fn sample_unclipped(plane: &Plane<'_>, size: &[usize], count: usize) -> Option<PatchSample> {
    let mut sample = plane.sample_patches(size, count);
    sample.remove_clipped(MAX_UNCLIPPED_FRACTION);
    (sample.infos.len() >= MIN_WINDOW_COUNT).then_some(sample)
}

/// The floor of the local spectrum under a Hann window of `size`, in which chirps and sums of tones
/// are sparse. Returns the median over the windows.
fn compute_window_bound(plane: &Plane<'_>, size: &[usize]) -> Result<f64> {
    let length: usize = size.iter().product();
    let count = WINDOW_VALUE_COUNT.min(4 * plane.len()) / length;
    let Some(mut sample) = sample_unclipped(plane, size, count) else { return Ok(f64::INFINITY) };
    let window = size.iter().fold(vec![1.0], |outer: Vec<f64>, &side| {
        let get_weight = move |step| (PI * (step as f64 + 0.5) / side as f64).sin().powi(2);
        outer
            .iter()
            .flat_map(|weight| (0..side).map(move |step| weight * get_weight(step)))
            .collect()
    });
    let window_power = window.iter().map(|weight| weight * weight).sum::<f64>() / length as f64;
    let plan = Transform::<f64>::plan(&Dct, size)?;
    let mut scratch = vec![0.0; plan.scratch_len(1)];
    let mut powers = vec![0.0; length];
    let mut floors = Vec::new();
    for patch in sample.values.chunks_mut(length) {
        patch.iter_mut().zip(&window).for_each(|(value, weight)| *value *= weight);
        plan.forward(patch, &mut powers, &mut scratch);
        powers.iter_mut().for_each(|value| *value *= *value / window_power);
        let mut floor = select_quantile(&mut powers, 0.5).unwrap_or(0.0) / CHI_SQUARED_MEDIAN;
        // The signal's coefficients raise the median, but not the mean of those near the floor.
        for _ in 0..4 {
            let inliers = powers.iter().filter(|&&power| power <= TRUNCATION * floor);
            floor = inliers.clone().sum::<f64>() / inliers.count().max(1) as f64 / TRUNCATED_MEAN;
        }
        floors.push(floor);
    }
    Ok(select_quantile(&mut floors, 0.5).unwrap_or(f64::INFINITY))
}

/// Half the mean squared difference between a patch and its nearest neighbour, which repeated
/// texture and periodic signals do not raise. One half of the patch selects the neighbour and the
/// other measures it, so the selection does not bias the result. Returns the median over patches.
fn compute_match_bound(plane: &Plane<'_>, axes: &[usize]) -> f64 {
    let [size, region_size] = MATCH_SIDES[axes.len() - 1].map(|side| plane.make_size(axes, side));
    let count = REFERENCE_COUNT.min(plane.len() / size.iter().product::<usize>());
    let Some(sample) = sample_unclipped(plane, &size, count) else { return f64::INFINITY };
    let strides = compute_row_major_strides(plane.extent);
    let region_stencil = Stencil::new(plane.extent, &region_size);
    let mut region = vec![0.0; region_stencil.len()];
    // The region as a matrix, of one row for a single axis.
    let get_shape = |size: &[usize]| match *axes {
        [row_axis, column_axis] => [size[row_axis], size[column_axis]],
        _ => [1, size[axes[0]]],
    };
    let [height, width] = get_shape(&size);
    let [region_height, region_width] = get_shape(&region_size);
    let half_width = width / 2;
    let mut variances = Vec::new();
    for info in &sample.infos {
        let index = unravel_index(info.start, plane.extent);
        let mut region_start = 0;
        let mut reference = 0;
        for axis in 0..index.len() {
            let first = index[axis]
                .saturating_sub((region_size[axis] - size[axis]) / 2)
                .min(plane.extent[axis] - region_size[axis]);
            region_start += first * strides[axis];
            reference = reference * region_size[axis] + index[axis] - first;
        }
        plane.read_patch(&region_stencil, region_start, &mut region);
        let compute_distance = |candidate: usize, first_column: usize| {
            let compute_row_distance = |row: usize| {
                let [left, right] = [reference, candidate].map(|start| {
                    &region[start + row * region_width + first_column..][..half_width]
                });
                left.iter().zip(right).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
            };
            (0..height).map(compute_row_distance).sum::<f64>()
        };
        let nearest = (0..=region_height - height)
            .flat_map(|row| {
                (0..=region_width - width).map(move |column| row * region_width + column)
            })
            .filter(|&candidate| candidate != reference)
            .map(|candidate| (compute_distance(candidate, 0), candidate))
            .filter(|(distance, _)| !distance.is_nan())
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let distance = nearest.map(|(_, candidate)| compute_distance(candidate, half_width));
        let distance = distance.filter(|distance| !distance.is_nan());
        variances.extend(distance.map(|distance| distance / (2 * height * half_width) as f64));
    }
    let is_reliable = variances.len() >= MIN_WINDOW_COUNT;
    select_quantile(&mut variances, 0.5).filter(|_| is_reliable).unwrap_or(f64::INFINITY)
}

/// Noise blurs the histogram, so the characteristic function is at most `exp(-variance t² / 2)` at
/// every frequency `t`. That is a tight bound for data with a few levels: bits, codes and halftones.
fn compute_histogram_bound(plane: &Plane<'_>, variance: f64) -> f64 {
    // Patches without constant runs exclude padding, which noise does not blur.
    let size = fit_patch_size(plane.extent, &PATCH_SIDES[1]);
    let stencil = Stencil::new(plane.extent, &size);
    let mut patch = vec![0.0; stencil.len()];
    let mut values = Vec::new();
    for info in plane.sample_patches(&size, HISTOGRAM_VALUE_COUNT / stencil.len()).infos {
        plane.read_patch(&stencil, info.start, &mut patch);
        values.extend_from_slice(&patch);
    }
    if values.is_empty() {
        return f64::INFINITY;
    }
    values.sort_by(f64::total_cmp);
    let levels = Vec::from_iter(values.chunk_by(|a, b| a == b));
    let range = values.last().zip(values.first()).map_or(0.0, |(max, min)| max - min);
    let has_tails = range > MIN_RANGE * variance.sqrt();
    if levels.len() <= 2 || levels.len() * MIN_VALUES_PER_LEVEL <= values.len() && !has_tails {
        return 0.0;
    }
    // Rounding makes the function periodic, so only frequencies up to half that period count.
    let step = levels.array_windows().map(|[a, b]| b[0] - a[0]).fold(f64::INFINITY, f64::min);
    // Rounded noise gives no level more than 0.4 steps per standard deviation of the values.
    let max_mass = MAX_EXCESS_MASS + step / variance.sqrt();
    let has_mass = |level: &&[f64]| level.len() as f64 > max_mass * values.len() as f64;
    if levels.iter().filter(|level| !plane.is_clipped(level[0])).any(has_mass) {
        return 0.0;
    }
    let sampling_error = 3.0 / (values.len() as f64).sqrt();
    let compute_bound = |index: usize| {
        let position = index as f64 / FREQUENCY_COUNT as f64;
        let frequency =
            (MIN_FREQUENCY + position * (MAX_FREQUENCY - MIN_FREQUENCY)) / variance.sqrt();
        let mut sums = [0.0; 2];
        for level in &levels {
            if !plane.is_clipped(level[0]) {
                let (sine, cosine) = (frequency * level[0]).sin_cos();
                sums = [sums[0] + level.len() as f64 * sine, sums[1] + level.len() as f64 * cosine];
            }
        }
        let magnitude = sums[0].hypot(sums[1]) / values.len() as f64;
        let is_revival = frequency * step <= PI && magnitude > MIN_REVIVAL + sampling_error;
        is_revival.then(|| -2.0 * magnitude.min(1.0).ln() / frequency.powi(2))
    };
    (0..FREQUENCY_COUNT).filter_map(compute_bound).fold(f64::INFINITY, f64::min)
}
