//! The array to compress: its range, its missing values, and the error of a reconstruction.

use super::quantized::ValueRange;
use super::transforms::lines::{get_line_shape, transform_lines};
use crate::Result;
use crate::restore::low_rank::samples::{SampleReader, ensure_no_invalid_value, map_segments};
use crate::scalar::compute_power_of_two_scale;
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::tensor::strided::CHUNK_LEN;

pub(super) struct Source<'a> {
    pub(super) shape: &'a [usize],
    read: SampleReader<'a, f64>,
    pub(super) range: ValueRange,
    /// The number of values that are not NaN.
    pub(super) valid_count: usize,
    /// Their mean and the sum of their squares, after multiplication by `range.scale`.
    pub(super) mean: f64,
    pub(super) energy: f64,
    /// Whether each value is NaN. Empty if none is.
    pub(super) missing: Vec<bool>,
    /// The mean difference of adjacent scaled values along the smoothest axis, if any is missing.
    pub(super) roughness: f64,
    /// The scaled values that replace NaN, in row-major order.
    pub(super) fill_values: Vec<f64>,
}

impl<'a> Source<'a> {
    /// `integer_range` is the range that decompression rounds to.
    pub(super) fn new(
        shape: &'a [usize],
        read: SampleReader<'a, f64>,
        integer_range: Option<[f64; 2]>,
    ) -> Result<Self> {
        let count = shape.iter().product();
        ensure_no_invalid_value("the values", shape, read, f64::is_infinite)?;
        let widen = |[low, high]: [f64; 2], [min, max]: [f64; 2]| {
            [if min < low { min } else { low }, if max > high { max } else { high }]
        };
        let empty_range = [f64::INFINITY, f64::NEG_INFINITY];
        let ranges = map_segments(read, count, |_, values| {
            values.iter().map(|&value| [value; 2]).fold(empty_range, widen)
        });
        let mut bounds = Some(ranges.into_iter().fold(empty_range, widen))
            .filter(|&range| range != empty_range)
            .unwrap_or_default();
        let scale = compute_power_of_two_scale::<f64>(bounds[1].max(-bounds[0]));
        if let Some([low, high]) = integer_range {
            bounds = bounds.map(|bound| bound.clamp(low, high).round_ties_even());
        }
        let add = |a: [f64; 3], b: [f64; 3]| [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
        let moments = map_segments(read, count, |_, values| {
            let values = values.iter().filter(|value| !value.is_nan()).map(|value| value * scale);
            values.map(|value| [1.0, value, value * value]).fold([0.0; 3], add)
        });
        let [valid_count, sum, energy] = moments.into_iter().fold([0.0; 3], add);
        let mut source = Self {
            shape,
            read,
            range: ValueRange { scale, bounds, is_integer: integer_range.is_some() },
            valid_count: valid_count as usize,
            mean: sum / valid_count.max(1.0),
            energy,
            missing: Vec::new(),
            roughness: 0.0,
            fill_values: Vec::new(),
        };
        if source.valid_count < count {
            let mut values = source.load()?;
            source.missing = memory::try_with_capacity(shape)?;
            source.missing.extend(values.iter().map(|value| value.is_nan()));
            source.fill_values = memory::zeroed(&[count - source.valid_count])?;
            if source.valid_count > 0 {
                source.roughness = interpolate_missing(&mut values, shape);
                source.move_fill_values(&values, 1.0);
            }
        }
        Ok(source)
    }

    /// Returns the values times `range.scale`, with the missing ones filled.
    pub(super) fn load(&self) -> Result<Vec<f64>> {
        let mut values = memory::zeroed(self.shape)?;
        for_each_parallel(values.chunks_mut(CHUNK_LEN).enumerate(), |(index, chunk)| {
            (self.read)(index * CHUNK_LEN, chunk);
            chunk.iter_mut().for_each(|value| *value *= self.range.scale);
        });
        let targets = values.iter_mut().zip(&self.missing).filter(|(_, is_missing)| **is_missing);
        targets.zip(&self.fill_values).for_each(|((target, _), &value)| *target = value);
        Ok(values)
    }

    /// Moves the fill values this `fraction` of the way to those of the scaled array `values`.
    pub(super) fn move_fill_values(&mut self, values: &[f64], fraction: f64) {
        let sources = values.iter().zip(&self.missing).filter(|(_, is_missing)| **is_missing);
        self.fill_values
            .iter_mut()
            .zip(sources)
            .for_each(|(target, (value, _))| *target += fraction * (value - *target));
    }

    /// Returns the relative error over the valid values, of the result whose value at each offset
    /// is `get_value(offset)`.
    pub(super) fn measure_error(&self, get_value: impl Fn(usize) -> f64 + Sync) -> f64 {
        let scale = self.range.scale;
        let sums = map_segments(self.read, self.shape.iter().product(), |offset, expected| {
            let square_error = |(&expected, offset): (&f64, usize)| {
                let actual = get_value(offset);
                // A square that underflows is rounded up, so that an error of 0 means equality.
                let square = (actual * scale - expected * scale).powi(2).max(f64::MIN_POSITIVE);
                if actual == expected || expected.is_nan() { 0.0 } else { square }
            };
            expected.iter().zip(offset..).map(square_error).sum::<f64>()
        });
        match sums.iter().sum::<f64>() {
            0.0 => 0.0,
            squared_error => (squared_error / self.energy).sqrt(),
        }
    }
}

/// Replaces NaN by linear interpolation, along the smoothest axis whose line has a valid value. Returns
/// the roughness of the smoothest axis, which is at most 1.
fn interpolate_missing(values: &mut [f64], shape: &[usize]) -> f64 {
    let measure_roughness = |axis: usize| {
        let [len, stride] = get_line_shape(shape, axis);
        let pairs =
            values.chunks(len * stride).flat_map(|block| block.iter().zip(&block[stride..]));
        let differences = pairs
            .map(|(first, second)| (first - second).abs())
            .filter(|difference| !difference.is_nan());
        let [count, sum] =
            differences.fold([0.0; 2], |[count, sum], difference| [count + 1.0, sum + difference]);
        if count > 0.0 { sum / count } else { f64::INFINITY }
    };
    let mut axes = Vec::from_iter((0..shape.len()).map(|axis| (measure_roughness(axis), axis)));
    axes.sort_by(|a, b| a.0.total_cmp(&b.0));
    for &(_, axis) in &axes {
        transform_lines(values, get_line_shape(shape, axis), &|batch, _| {
            let lane_count = batch.len() / shape[axis];
            (0..lane_count).for_each(|lane| interpolate_line(&mut batch[lane..], lane_count));
        });
    }
    axes[0].0.min(1.0)
}

/// Interpolates NaN among every `stride`-th entry of `line`, and repeats the outermost valid ones.
fn interpolate_line(line: &mut [f64], stride: usize) {
    let len = line.len().div_ceil(stride);
    let mut gap_start = 0;
    for gap_end in 0..=len {
        let after = line.get(gap_end * stride).copied();
        if after.is_some_and(f64::is_nan) {
            continue;
        }
        let before = (gap_start > 0).then(|| line[(gap_start - 1) * stride]);
        if let (Some(before), Some(after)) = (before.or(after), after.or(before)) {
            for index in gap_start..gap_end {
                let fraction = (index + 1 - gap_start) as f64 / (gap_end + 1 - gap_start) as f64;
                line[index * stride] = before + fraction * (after - before);
            }
        }
        gap_start = gap_end + 1;
    }
}
