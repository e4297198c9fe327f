//! Random patches of an array, in normalized units, without those that cannot show its noise.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Real;
use crate::scalar::compute_power_of_two_scale;
use crate::signal::Stencil;
use crate::support::memory;
use crate::tensor::strided::compute_row_major_strides;

/// The number of adjacent pairs that give an array's centre and scale.
const PAIR_COUNT: usize = 4096;
/// A normalized magnitude above this value counts as missing, so that no square overflows.
const MAX_MAGNITUDE: f64 = 1e100;
/// An extreme value is a clipping level if its count exceeds
/// `MIN_CLIPPED_COUNT + values.len() / CLIPPED_DIVISOR`.
const MIN_CLIPPED_COUNT: usize = 8;
const CLIPPED_DIVISOR: usize = 500;
/// This many equal consecutive values mark padding, saturation or a noise-free background. Noise
/// that is clipped at its mean has such a run in under 1% of its patches.
const CONSTANT_RUN_LEN: usize = 16;
/// The maximum number of passes over the array that replace patches with missing values.
const MAX_PASS_COUNT: usize = 8;
/// The minimum length of an image axis.
const MIN_IMAGE_SIDE: usize = 16;

/// Returns `[min, max]` of the values that are not NaN.
pub(super) fn find_min_max<T: Real>(values: &[T]) -> [T; 2] {
    values.iter().fold([T::infinity(), T::neg_infinity()], |[min, max], &value| {
        [if value < min { value } else { min }, if value > max { value } else { max }]
    })
}

/// Returns `[min, max]` of `values`, each only if far more samples equal it than noise explains.
pub(crate) fn detect_clipping<T: Real>(values: &[T]) -> [Option<f64>; 2] {
    find_min_max(values).map(|extreme| {
        let count = values.iter().filter(|&&value| value == extreme).count();
        (extreme.is_finite() && count > MIN_CLIPPED_COUNT + values.len() / CLIPPED_DIVISOR)
            .then(|| extreme.to_double())
    })
}

/// Returns the quantile at `fraction` of `values`, which it reorders, or `None` if there are none.
pub(crate) fn select_quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let index = ((fraction * values.len() as f64) as usize).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}

/// Returns the two longest axes of `extent` in increasing order, if both are long enough for an
/// image. `frame_axis` and, among equals, the earlier axes are chosen last.
pub(crate) fn select_image_axes(extent: &[usize], frame_axis: Option<usize>) -> Option<[usize; 2]> {
    let mut axes = Vec::from_iter((0..extent.len()).filter(|&axis| extent[axis] >= MIN_IMAGE_SIDE));
    axes.sort_by_key(|&axis| (Some(axis) != frame_axis, extent[axis]));
    let &[first, second] = axes.last_chunk()?;
    Some([first.min(second), first.max(second)])
}

/// Returns the median of `values` and the median step between adjacent ones. Constant regions do not
/// count, so a fill value decides neither, however much of the array it covers.
pub(crate) fn estimate_center_and_step<T: Real>(values: &[T]) -> (f64, f64) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let (mut centers, mut steps): (Vec<f64>, Vec<f64>) =
        sample_indices(values.len() - 1, PAIR_COUNT, &mut rng)
            .map(|index| (values[index].to_double(), values[index + 1].to_double()))
            .map(|(value, next)| (value, (next - value).abs()))
            .filter(|&(_, step)| step > 0.0 && step.is_finite())
            .unzip();
    let find_finite =
        || values.iter().find(|value| value.is_finite()).map(|value| value.to_double());
    let center = select_quantile(&mut centers, 0.5).or_else(find_finite).unwrap_or(0.0);
    (center, select_quantile(&mut steps, 0.5).unwrap_or(0.0))
}

/// Draws one index from each of up to `count` equal parts of `0..length`.
fn sample_indices(
    length: usize,
    count: usize,
    rng: &mut ChaCha8Rng,
) -> impl Iterator<Item = usize> {
    let count = count.min(length);
    (0..count).map(move |part| rng.random_range(part * length / count..(part + 1) * length / count))
}

type RowReader<'a> = Box<dyn Fn(usize, &mut [f64]) + Sync + 'a>;

/// An array that is read as `(value - center) * scale`. Missing values are read as NaN.
pub(crate) struct Plane<'a> {
    read_row: RowReader<'a>,
    pub(super) extent: &'a [usize],
    pub(super) center: f64,
    /// A power of two.
    pub(super) scale: f64,
    /// Normalized, or NaN.
    clip_levels: [f64; 2],
}

/// The position and statistics of a sampled patch.
#[derive(Clone, Copy)]
pub(super) struct PatchInfo {
    /// The offset of its first value in the array.
    pub(super) start: usize,
    pub(super) mean: f64,
    /// The fraction of its values that are at a clipping level.
    pub(super) clipped_fraction: f64,
}

/// Patches without missing values and without constant runs.
pub(super) struct PatchSample {
    pub(super) size: Vec<usize>,
    /// One patch in each row, with its mean subtracted.
    pub(super) values: Vec<f64>,
    pub(super) infos: Vec<PatchInfo>,
    /// The number of patches that were left out for a constant run, but are not constant.
    pub(super) partly_constant_count: usize,
    /// The number of constant patches.
    pub(super) constant_count: usize,
}

impl PatchSample {
    pub(super) fn patch_len(&self) -> usize {
        self.size.iter().product()
    }

    /// The number of patches without missing values that were drawn.
    pub(super) fn complete_count(&self) -> usize {
        self.infos.len() + self.partly_constant_count + self.constant_count
    }

    /// Removes the patches with more than `max_fraction` of their values clipped.
    pub(super) fn remove_clipped(&mut self, max_fraction: f64) {
        let length = self.patch_len();
        let mut kept_count = 0;
        for index in 0..self.infos.len() {
            if self.infos[index].clipped_fraction <= max_fraction {
                self.infos[kept_count] = self.infos[index];
                self.values.copy_within(index * length..(index + 1) * length, kept_count * length);
                kept_count += 1;
            }
        }
        self.infos.truncate(kept_count);
        self.values.truncate(kept_count * length);
    }
}

impl<'a> Plane<'a> {
    /// `values` is row-major, and not empty.
    pub(crate) fn new<T: Real>(values: &'a [T], extent: &'a [usize]) -> Self {
        let (center, step) = estimate_center_and_step(values);
        let scale = compute_power_of_two_scale::<f64>(step);
        let normalize = move |value: f64| {
            let normalized = (value - center) * scale;
            if normalized.abs() < MAX_MAGNITUDE { normalized } else { f64::NAN }
        };
        let read_row = Box::new(move |start: usize, row: &mut [f64]| {
            for (target, value) in row.iter_mut().zip(&values[start..]) {
                *target = normalize(value.to_double());
            }
        });
        let clip_levels = detect_clipping(values).map(|level| level.map_or(f64::NAN, normalize));
        Self { read_row, extent, center, scale, clip_levels }
    }

    pub(super) fn len(&self) -> usize {
        self.extent.iter().product()
    }

    pub(super) fn is_clipped(&self, value: f64) -> bool {
        self.clip_levels.contains(&value)
    }

    /// Returns a patch size with up to `side` values along each of `axes`, and 1 along the others.
    pub(super) fn make_size(&self, axes: &[usize], side: usize) -> Vec<usize> {
        let get_side = |axis| if axes.contains(&axis) { side.min(self.extent[axis]) } else { 1 };
        (0..self.extent.len()).map(get_side).collect()
    }

    pub(super) fn read_patch(&self, stencil: &Stencil, start: usize, patch: &mut [f64]) {
        for (row, offset) in patch.chunks_mut(stencil.width).zip(&stencil.row_offsets) {
            (self.read_row)(start + offset, row);
        }
    }

    /// The number of positions of a patch of `size`.
    pub(super) fn count_positions(&self, size: &[usize]) -> usize {
        self.extent.iter().zip(size).map(|(length, side)| length - side + 1).product()
    }

    /// Samples up to `count` patches of `size`, spread evenly over the array.
    pub(super) fn sample_patches(&self, size: &[usize], count: usize) -> PatchSample {
        let stencil = Stencil::new(self.extent, size);
        let strides = compute_row_major_strides(self.extent);
        let position_count = self.count_positions(size);
        let count = count.min(position_count);
        let mut sample = PatchSample {
            size: size.to_vec(),
            values: memory::with_capacity(2 * count * stencil.len()),
            infos: Vec::new(),
            partly_constant_count: 0,
            constant_count: 0,
        };
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut patch = vec![0.0; stencil.len()];
        for _ in 0..MAX_PASS_COUNT.min(position_count / count.max(1)) {
            for mut position in sample_indices(position_count, count, &mut rng) {
                let mut start = 0;
                for axis in (0..size.len()).rev() {
                    let start_count = self.extent[axis] - size[axis] + 1;
                    start += position % start_count * strides[axis];
                    position /= start_count;
                }
                self.read_patch(&stencil, start, &mut patch);
                self.add_patch(&mut sample, start, &patch);
            }
            if 2 * sample.complete_count() >= count {
                break;
            }
        }
        sample
    }

    fn add_patch(&self, sample: &mut PatchSample, start: usize, patch: &[f64]) {
        let mean = patch.iter().sum::<f64>() / patch.len() as f64;
        if mean.is_nan() {
            return;
        }
        let run_len = patch.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
        if run_len == patch.len() {
            sample.constant_count += 1;
        } else if run_len >= CONSTANT_RUN_LEN.max(patch.len() / 8) {
            sample.partly_constant_count += 1;
        } else {
            let clipped_count = patch.iter().filter(|&&value| self.is_clipped(value)).count();
            let clipped_fraction = clipped_count as f64 / patch.len() as f64;
            sample.infos.push(PatchInfo { start, mean, clipped_fraction });
            sample.values.extend(patch.iter().map(|value| value - mean));
        }
    }
}
