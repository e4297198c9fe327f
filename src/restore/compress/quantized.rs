//! Quantization of the core, and reconstruction of the array from it.

use bytemuck::allocation::cast_vec;

use super::coding::levels::{MAX_LEVEL, is_occupied};
use super::plan::Plan;
use super::transforms::basis::{Basis, Direction};
use super::transforms::layout::Geometry;
use super::transforms::rotation::{Factor, Rotation};
use crate::Result;
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::support::simd::auto_vectorize;
use crate::tensor::strided::CHUNK_LEN;

// The next constants gave the smallest files, within 0.2%, on turbulence, spectra, an ECG, a table
// and photographs at errors of 0.4% and 2%. Those are 1.4% smaller than with a fixed dead zone.

/// How far the threshold of rounding rises above a half between zero neighbours: for a level of 1,
/// and for higher ones.
const MAX_ROUNDING_BIASES: [f32; 2] = [0.35, 0.25];
/// The sum of the ten neighbours' magnitudes at which the bias is halved.
const HALF_BIAS_SUM: f32 = 3.0;
/// A smaller neighbour counts as zero.
const MIN_NEIGHBOUR_LEVEL: f32 = 0.55;
/// The number of values that are skipped together if they are all small.
const GROUP_LEN: usize = 64;

/// The map from the reconstruction to the array's values.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ValueRange {
    /// The power of two that the values were multiplied by.
    pub(crate) scale: f64,
    /// The result is clamped to `[low, high]`.
    pub(crate) bounds: [f64; 2],
    /// Whether the result is rounded to integers.
    pub(crate) is_integer: bool,
}

impl ValueRange {
    pub(crate) fn is_valid(&self) -> bool {
        let [low, high] = self.bounds;
        self.scale.is_normal() && low.is_finite() && high.is_finite() && low <= high
    }

    /// Converts reconstructed `values` to the array's. `is_single` rounds them to `f32`.
    pub(crate) fn finish_values(&self, values: &mut [f64], is_single: bool) {
        let Self { scale, bounds: [low, high], is_integer } = *self;
        let factor = scale.recip();
        for_each_parallel(values.chunks_mut(CHUNK_LEN), |values| {
            auto_vectorize(
                #[inline(always)]
                || {
                    for value in values {
                        let clamped = (*value * factor).max(low).min(high);
                        let rounded = if is_integer { clamped.round_ties_even() } else { clamped };
                        *value = if is_single { f64::from(rounded as f32) } else { rounded };
                    }
                },
            );
        });
    }
}

/// The factors and the core as integers.
pub(crate) struct Quantized {
    /// The value of a core level of 1.
    pub(crate) step: f64,
    /// The factor of each region.
    pub(crate) factors: Vec<Factor>,
    pub(crate) levels: Vec<i64>,
}

impl Quantized {
    /// Rotates and quantizes `coefficients`, which are the array in the plan's fixed bases.
    pub(crate) fn new(coefficients: &[f64], plan: &Plan, geometry: &Geometry, step: f64) -> Self {
        let mut core = memory::with_capacity(coefficients.len());
        core.extend_from_slice(coefficients);
        let factors = geometry.map_regions(&mut core, &|index, values| {
            let Some((spectrum, rank)) = &plan.spectra[index] else { return Factor::new() };
            let scales = spectrum.compute_scales(*rank, step);
            let (rotation, factor) =
                Rotation::quantize(geometry.regions[index], &spectrum.vectors, &scales);
            rotation.apply(values, Direction::Forward);
            factor
        });
        let line_len = geometry.core_shape[geometry.core_shape.len() - 1];
        Self { step, factors, levels: quantize_core(core, line_len, step) }
    }

    /// Returns the number of rank-one terms in the slices of a t-SVD, or of the vectors in the
    /// factors of a HOSVD.
    pub(crate) fn count_triplets(&self, geometry: &Geometry) -> usize {
        if !geometry.has_slices() {
            return self.factors.iter().map(Vec::len).sum();
        }
        let mut count = 0;
        for slice in geometry.slices() {
            let get_row =
                |row: usize| &self.levels[slice.offset + row * slice.stride..][..slice.stride];
            let is_stored = |&row: &usize| {
                (0..slice.part_count).any(|part| is_occupied(get_row(part * slice.len + row)))
            };
            count += (0..slice.len).filter(is_stored).count();
        }
        count
    }

    /// Returns the row-major array, before [`ValueRange::finish_values`].
    pub(crate) fn reconstruct(mut self, bases: &[Basis], geometry: &Geometry) -> Result<Vec<f64>> {
        let step = self.step;
        for_each_parallel(self.levels.chunks_mut(CHUNK_LEN), |levels| {
            auto_vectorize(
                #[inline(always)]
                || {
                    levels
                        .iter_mut()
                        .for_each(|level| *level = (*level as f64 * step).to_bits() as i64)
                },
            );
        });
        let mut core: Vec<f64> = cast_vec(self.levels);
        let rotate = |index: usize, values: &mut [f64]| {
            Rotation::from_factor(geometry.regions[index], &self.factors[index])
                .apply(values, Direction::Inverse)
        };
        // Transforms of different axes commute. The last axes come first, while most lines are zero.
        for (axis, basis) in bases.iter().enumerate().rev() {
            if !geometry.has_slices() {
                rotate(axis, &mut core);
            } else if axis == 1 {
                geometry.map_regions(&mut core, &rotate);
            }
            basis.apply(&mut core, &geometry.core_shape, axis, Direction::Inverse)?;
        }
        geometry.restore(core)
    }
}

/// Rounds `core / step` to integers. A magnitude is rounded up only if the decrease in distortion
/// outweighs the further bits, which are many where its neighbours are small.
fn quantize_core(mut core: Vec<f64>, line_len: usize, step: f64) -> Vec<i64> {
    let chunk_len =
        if line_len > CHUNK_LEN { CHUNK_LEN } else { CHUNK_LEN.next_multiple_of(line_len) };
    for_each_parallel(core.chunks_mut(chunk_len), |values| {
        auto_vectorize(
            #[inline(always)]
            || quantize_chunk(values, line_len, step.recip()),
        );
    });
    cast_vec(core)
}

/// Replaces `values` with the bits of the levels of `values * factor`.
#[inline(always)]
fn quantize_chunk(values: &mut [f64], line_len: usize, factor: f64) {
    let len = values.len();
    // In a part of one long line, farther entries replace the adjacent lines.
    let distance = if line_len < len { line_len } else { 4 };
    let margin = distance + 2;
    let mut magnitudes = vec![0.0f32; len + 2 * margin];
    for (magnitude, value) in magnitudes[margin..].iter_mut().zip(&*values) {
        let level = (value * factor).abs() as f32;
        *magnitude = if level > MIN_NEIGHBOUR_LEVEL { level } else { 0.0 };
    }
    let starts = [
        margin - 2,
        margin - 1,
        margin + 1,
        margin + 2,
        1,
        2,
        3,
        margin + distance - 1,
        margin + distance,
        margin + distance + 1,
    ];
    for (offset, values) in (0..).step_by(GROUP_LEN).zip(values.chunks_mut(GROUP_LEN)) {
        if magnitudes[margin + offset..][..values.len()]
            .iter()
            .fold(true, |is_zero, &level| is_zero & (level == 0.0))
        {
            values.fill(0.0);
            continue;
        }
        let mut sums = [0.0f32; GROUP_LEN];
        for start in starts {
            sums.iter_mut()
                .zip(&magnitudes[start + offset..])
                .for_each(|(sum, level)| *sum += level);
        }
        for (value, sum) in values.iter_mut().zip(sums) {
            let magnitude = (*value * factor).abs().min(MAX_LEVEL as f64);
            let max_bias =
                if magnitude < 1.0 { MAX_ROUNDING_BIASES[0] } else { MAX_ROUNDING_BIASES[1] };
            let bias = f64::from(max_bias * HALF_BIAS_SUM / (HALF_BIAS_SUM + sum));
            *value = f64::from_bits((magnitude + 0.5 - bias).copysign(*value) as i64 as u64);
        }
    }
}
