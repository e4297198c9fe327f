//! Standardization of variables that have very different units or offsets.
//!
//! A row, column or channel that is much larger than the others costs less in the L1 norm than in
//! the nuclear norm, so robust PCA would put all of it in the sparse part.

use rayon::prelude::*;

use super::offsets::{MEDIAN_SAMPLE_SIZE, MIN_GROUP_SIZE, list_scattered_indices};
use crate::Real;
use crate::restore::low_rank::samples::SampleReader;
use crate::signal::select_quantile;
use crate::support::fork_join::EraseJoins;

/// A variable's spread is the first of these quantiles of its absolute deviations that is positive.
/// The median is zero for a binary or coarsely quantized variable.
const SPREAD_QUANTILES: [f64; 2] = [0.5, 0.8];
/// Variables are standardized if one is this many times as large as the median one. With 24
/// columns, planted matrices were recovered exactly up to about this ratio.
const MAX_SIZE_RATIO: f64 = 3.0;
/// That ratio is doubled at this sample size, to allow for the sampling error of the spreads.
const NOISY_SAMPLE_SIZE: f64 = 48.0;
/// A variable that is too small only loses accuracy, so its ratio may be this many times larger.
const SMALL_VARIABLE_MARGIN: f64 = 16.0;
/// An offset is fully coherent, so it counts as a spread of this many times its size.
const OFFSET_WEIGHT: f64 = 2.0;

/// The median and the spread of one variable.
#[derive(Clone, Copy)]
struct VariableScale {
    center: f64,
    spread: f64,
}

/// The affine maps that give the variables along one axis the spread of the median one.
pub(super) struct RobustScaler<T> {
    /// The index of the variables' axis in `[rows, columns, tube_size]`.
    pub(super) axis: usize,
    /// The number of consecutive entries of one variable.
    stride: usize,
    centers: Vec<T>,
    /// The ratio of each spread to the median spread.
    gains: Vec<T>,
}

impl<T: Real> RobustScaler<T> {
    /// Returns the standardization of the most heterogeneous axis of `shape` that
    /// `may_be_variables`, or `None` if each of those has variables of similar size.
    pub(super) fn detect(
        data: SampleReader<T>,
        shape: [usize; 3],
        may_be_variables: [bool; 3],
    ) -> Option<Self> {
        let length: usize = shape.iter().product();
        let candidates = (0..3).filter(|&axis| {
            may_be_variables[axis] && shape[axis] > 1 && length / shape[axis] >= MIN_GROUP_SIZE
        });
        let measure_axis = |axis: usize| {
            let scales = measure_variables(data, shape, axis);
            let spreads = scales.iter().flatten().map(|scale| scale.spread);
            let median_spread = compute_median(spreads.filter(|&spread| spread > 0.0))?;
            let sample_size = length / shape[axis];
            let max_ratio = MAX_SIZE_RATIO * (1.0 + NOISY_SAMPLE_SIZE / sample_size as f64);
            let ratio = compute_size_ratio(&scales, median_spread, shape[axis] < sample_size)?;
            (ratio > max_ratio).then_some((ratio / max_ratio, axis, scales, median_spread))
        };
        let (_, axis, scales, median_spread) =
            candidates.filter_map(measure_axis).max_by(|a, b| a.0.total_cmp(&b.0))?;

        let get_center =
            |scale: &Option<VariableScale>| T::from_double(scale.map_or(0.0, |scale| scale.center));
        let get_gain = |scale: &Option<VariableScale>| {
            let gain = T::from_double(scale.map_or(1.0, |scale| scale.spread / median_spread));
            if gain.is_normal() { gain } else { T::one() }
        };
        Some(Self {
            axis,
            stride: shape[axis + 1..].iter().product(),
            centers: scales.iter().map(get_center).collect(),
            gains: scales.iter().map(get_gain).collect(),
        })
    }

    /// Standardizes `values`, which starts at the row-major offset `start`.
    pub(super) fn standardize_values(&self, start: usize, values: &mut [T]) {
        self.map_values(start, values, |value, center, gain| {
            num_traits::clamp((value - center) / gain, T::min_value(), T::max_value())
        });
    }

    /// The inverse of [`standardize_values`](Self::standardize_values).
    pub(super) fn restore_values(&self, start: usize, values: &mut [T]) {
        self.map_values(start, values, |value, center, gain| value * gain + center);
    }

    #[inline]
    fn map_values(&self, start: usize, values: &mut [T], map: impl Fn(T, T, T) -> T) {
        let first = start / self.stride % self.centers.len();
        let parameters = self.centers.iter().zip(&self.gains);
        let parameters = parameters.clone().skip(first).chain(parameters.cycle());
        let (head, tail) = values.split_at_mut(values.len().min(self.stride - start % self.stride));
        let runs = std::iter::once(head).chain(tail.chunks_mut(self.stride));
        for (run, (&center, &gain)) in runs.zip(parameters) {
            run.iter_mut().for_each(|value| *value = map(*value, center, gain));
        }
    }
}

/// Returns the scale of each variable along `axis`, or `None` for one with no known value.
fn measure_variables<T: Real>(
    data: SampleReader<T>,
    shape: [usize; 3],
    axis: usize,
) -> Vec<Option<VariableScale>> {
    let stride: usize = shape[axis + 1..].iter().product();
    let size = shape[..axis].iter().product::<usize>() * stride;
    let measure_variable = |variable: usize| {
        let read_entry = |index: usize| {
            let mut value = [T::zero()];
            data((index / stride * shape[axis] + variable) * stride + index % stride, &mut value);
            (!value[0].is_nan()).then(|| value[0].to_double())
        };
        let sample = list_scattered_indices(size, 0, 0).filter_map(read_entry);
        let mut values = Vec::from_iter(sample.take(MEDIAN_SAMPLE_SIZE));
        let center = select_quantile(&mut values, 0.5)?;
        values.iter_mut().for_each(|value| *value = (*value - center).abs());
        let mut spreads =
            SPREAD_QUANTILES.iter().filter_map(|&fraction| select_quantile(&mut values, fraction));
        Some(VariableScale { center, spread: spreads.find(|&spread| spread > 0.0).unwrap_or(0.0) })
    };
    (0..shape[axis]).into_par_iter().erase_joins().map(measure_variable).collect()
}

fn compute_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    select_quantile(&mut Vec::from_iter(values), 0.5)
}

/// Returns the largest factor by which a variable's spread or magnitude differs from the median
/// one. Differences between offsets count only if the variables `are_few`: those of many, such as
/// the pixels of a static background, are an incoherent component of rank 1.
fn compute_size_ratio(
    scales: &[Option<VariableScale>],
    median_spread: f64,
    are_few: bool,
) -> Option<f64> {
    let scales = scales.iter().flatten();
    let get_magnitude = |scale: &VariableScale| scale.center.abs() + scale.spread;
    let median_magnitude = compute_median(scales.clone().map(get_magnitude))?.max(median_spread);
    let median_center = compute_median(scales.clone().map(|scale| scale.center))?;
    let compute_ratio = |scale: &VariableScale| {
        let offset = if are_few { (scale.center - median_center).abs() } else { 0.0 };
        let smallness = if scale.spread > 0.0 { median_spread / scale.spread } else { 0.0 };
        (scale.spread.max(OFFSET_WEIGHT * offset) / median_spread)
            .max(get_magnitude(scale) / median_magnitude)
            .max(smallness / SMALL_VARIABLE_MARGIN)
    };
    scales.map(compute_ratio).reduce(f64::max)
}
