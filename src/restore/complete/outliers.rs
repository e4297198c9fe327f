//! Known values that must not be fitted: undeclared no-data markers, and a variable's gross outliers.

use super::region::AxisStride;
use super::structure::Structure;
use crate::Real;
use crate::restore::low_rank::conditioning::fill_values::{ValueRanges, find_ranges};
use crate::restore::low_rank::samples::make_slice_reader;

/// A constant variable below this magnitude is data, however far it is from the others.
const MAX_CONSTANT_MAGNITUDE: f64 = 1e20;

/// So are this many distinct extremes of one row or column. No more are taken for markers.
const MIN_EXTREME_COUNT: usize = 3;
const MAX_EXTREME_COUNT: usize = 8;

/// A variable's quartiles are those of the distinct values among at most this many known ones.
const MAX_QUARTILE_SAMPLE_LEN: usize = 1024;
/// They need this many known values, and this many distinct ones.
const MIN_KNOWN_COUNT: usize = 16;
const MIN_DISTINCT_COUNT: usize = 5;

/// A value is extreme beyond this many interquartile ranges from the median: 5.4 normal deviations.
const MAX_INLIER_DISTANCE: f64 = 4.0;
/// Outliers lie beyond a gap of this factor times `range² / interquartile range` of the inner
/// values. That is 10 deviations for 200 normal values, and it grows with the weight of the tail.
const MIN_GAP_FACTOR: f64 = 0.5;
/// A larger fraction of a variable's known values is a second mode.
const MAX_OUTLIER_FRACTION: f64 = 0.25;

/// Replaces undeclared no-data markers such as -9999 by NaN, and returns them with their offsets.
pub(super) fn remove_fill_values<T: Real>(values: &mut [T], shape: &[usize]) -> Vec<(usize, T)> {
    let column_count = shape.get(1).copied().unwrap_or(1);
    let tensor_shape = [shape[0], column_count, values.len() / (shape[0] * column_count)];
    let ValueRanges { range, inliers } = find_ranges(&make_slice_reader(values), tensor_shape);
    if inliers == range {
        return Vec::new();
    }
    let forms_variable = |axis: usize| {
        let axis = AxisStride::new(shape, axis);
        let has_outliers = axis.flag_slices(values, |value| inliers.excludes(value));
        let has_inliers =
            axis.flag_slices(values, |value| !value.is_nan() && !inliers.excludes(value));
        axis.length < values.len() && has_outliers.iter().zip(has_inliers).all(|(&a, b)| !(a && b))
    };
    // Distinct extremes within one row or column are a large sample, since a marker would repeat.
    let offsets = (0..values.len()).filter(|&offset| inliers.excludes(values[offset]));
    let offsets = Vec::from_iter(offsets.take(MAX_EXTREME_COUNT + 1));
    let is_distinct = |(index, &offset): (usize, &usize)| {
        offsets[..index].iter().all(|&other| values[other] != values[offset])
    };
    let forms_sample = |axis: usize| {
        let axis = AxisStride::new(shape, axis);
        shape.len() == 2
            && (MIN_EXTREME_COUNT..=MAX_EXTREME_COUNT).contains(&offsets.len())
            && offsets.iter().enumerate().all(is_distinct)
            && offsets.iter().all(|&offset| axis.get_index(offset) == axis.get_index(offsets[0]))
    };
    if range.max_magnitude() < MAX_CONSTANT_MAGNITUDE
        && (0..shape.len()).any(|axis| forms_variable(axis) || forms_sample(axis))
    {
        return Vec::new();
    }
    let outliers = values.iter_mut().enumerate().filter(|(_, value)| inliers.excludes(**value));
    outliers.map(|(offset, value)| (offset, std::mem::replace(value, T::nan()))).collect()
}

/// Replaces each variable's gross outliers by NaN, and returns them with their offsets.
pub(super) fn remove_outliers<T: Real>(values: &mut [T], structure: &Structure) -> Vec<(usize, T)> {
    let Some(axis) = structure.find_variable_axis() else { return Vec::new() };
    let variables = AxisStride::new(structure.shape, axis);
    let iter_offsets = |variable: usize| {
        let starts = (variable * variables.stride..values.len())
            .step_by(variables.length * variables.stride);
        starts.flat_map(|start| start..start + variables.stride)
    };
    let read_known = |variable: usize| {
        let known = iter_offsets(variable).map(|offset| values[offset].to_double());
        Vec::from_iter(known.filter(|value| !value.is_nan()))
    };
    let spreads = Vec::from_iter((0..variables.length).map(|at| Spread::measure(&read_known(at))));
    let is_outlier = |offset: usize| {
        let spread = spreads[variables.get_index(offset)];
        spread.is_some_and(|spread| spread.excludes(values[offset].to_double()))
    };

    // An extreme value confirms another, unless both are one marker. Zero is a measurement.
    let confirms = |other: usize, value: T| {
        let spread = spreads[variables.get_index(other)];
        spread.is_some_and(|spread| spread.is_extreme(values[other].to_double()))
            && (values[other] != value || value == T::zero())
    };
    let ordered_axes = structure.list_axes(|other| other != axis && structure.is_ordered(other));
    // An event shows in half of the other variables, or in half of the four nearest samples.
    let is_event = |offset: usize| {
        let is_confirmed = |axis: usize, radius: usize| {
            let axis = AxisStride::new(structure.shape, axis);
            let index = axis.get_index(offset);
            let indices = index.saturating_sub(radius)..axis.length.min(index + radius + 1);
            let others = indices.map(|at| offset - index * axis.stride + at * axis.stride);
            let known = others.filter(|&other| other != offset && !values[other].is_nan());
            let count = known.clone().filter(|&other| confirms(other, values[offset])).count();
            count > 0 && 2 * count >= known.count()
        };
        is_confirmed(axis, variables.length) || ordered_axes.iter().any(|&at| is_confirmed(at, 2))
    };
    let mut offsets =
        Vec::from_iter((0..values.len()).filter(|&offset| is_outlier(offset) && !is_event(offset)));

    // An outlier of two variables is a marker in all, even in one whose range is as wide.
    let get_key =
        |offset: usize| (values[offset].to_double().to_bits(), variables.get_index(offset));
    let mut keys = Vec::from_iter(offsets.iter().map(|&offset| get_key(offset)));
    keys.sort_unstable();
    keys.dedup();
    let groups = keys.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
    let markers = Vec::from_iter(groups.map(|group| group[0].0).filter(|&bits| bits != 0));
    if !markers.is_empty() {
        for variable in 0..variables.length {
            let is_marker = |&offset: &usize| markers.binary_search(&get_key(offset).0).is_ok();
            let marked = Vec::from_iter(iter_offsets(variable).filter(is_marker));
            if marked.len() as f64 <= MAX_OUTLIER_FRACTION * read_known(variable).len() as f64 {
                offsets.extend(marked);
            }
        }
        offsets.sort_unstable();
        offsets.dedup();
    }
    offsets.into_iter().map(|at| (at, std::mem::replace(&mut values[at], T::nan()))).collect()
}

/// The robust center and scale of a variable, and the bounds of its inliers.
#[derive(Clone, Copy)]
struct Spread {
    median: f64,
    interquartile_range: f64,
    bounds: [f64; 2],
}

impl Spread {
    fn measure(known: &[f64]) -> Option<Self> {
        let step = known.len().div_ceil(MAX_QUARTILE_SAMPLE_LEN).max(1);
        let mut distinct = Vec::from_iter(known.iter().copied().step_by(step));
        distinct.sort_unstable_by(f64::total_cmp);
        distinct.dedup();
        let count = distinct.len();
        if known.len() < MIN_KNOWN_COUNT || count < MIN_DISTINCT_COUNT {
            return None;
        }
        let median = distinct[count / 2];
        let interquartile_range = distinct[count - 1 - count / 4] - distinct[count / 4];
        let mut spread = Self { median, interquartile_range, bounds: [median; 2] };
        let mut extremes = Vec::new();
        for &value in known {
            match spread.is_extreme(value) {
                true => extremes.push(value),
                false => spread.include_value(value),
            }
        }
        extremes.sort_unstable_by(|a, b| (a - median).abs().total_cmp(&(b - median).abs()));
        let max_count = MAX_OUTLIER_FRACTION * known.len() as f64;
        for (index, &value) in extremes.iter().enumerate() {
            let [low, high] = spread.bounds;
            let min_gap = MIN_GAP_FACTOR * (high - low) * ((high - low) / interquartile_range);
            let is_beyond_gap = (low - value).max(value - high) > min_gap;
            if is_beyond_gap && (extremes.len() - index) as f64 <= max_count {
                break;
            }
            spread.include_value(value);
        }
        Some(spread)
    }

    fn include_value(&mut self, value: f64) {
        self.bounds = [self.bounds[0].min(value), self.bounds[1].max(value)];
    }

    fn is_extreme(self, value: f64) -> bool {
        (value - self.median).abs() > MAX_INLIER_DISTANCE * self.interquartile_range
    }

    fn excludes(self, value: f64) -> bool {
        value < self.bounds[0] || value > self.bounds[1]
    }
}
