//! Detection and repair of impulses, hot pixels, stripes and dead lines.
//!
//! A stripe is an offset, which is subtracted. The other outliers are filled: in images and video by
//! nonlocal completion, and in spectral cubes by regression on the other bands.

mod counts;
mod impulses;
mod lines;

use rayon::prelude::*;

use super::missing::fill_channels;
use super::noise::bands::{BandRegression, mix_planes};
use crate::linalg::Matrix;
use crate::restore::nonlocal::{Layout, fill_missing, fill_smoothly};
use crate::signal::{
    NoiseEstimator, PoissonGaussianModel, estimate_center_and_step, select_image_axes,
    select_quantile,
};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::{Real, Result};

/// The number of times that bands are regressed on each other. One band's outliers leak into the
/// others' residuals, and less in each round.
const REGRESSION_ROUNDS: usize = 3;
/// A regression residual of this many standard deviations is an impulse.
const MAX_RESIDUAL_SCORE: f64 = 6.0;
/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
const MAD_TO_SIGMA: f64 = 1.4826;
/// The maximum number of values in a robust estimate of a plane's scale.
const SCALE_SAMPLE_COUNT: usize = 4096;

/// A two-dimensional slice of a plane. One row, if the plane has no two long axes.
#[derive(Clone, Copy)]
struct Image {
    origin: usize,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Image {
    fn get_offset(&self, row: usize, column: usize) -> usize {
        self.origin + row * self.strides[0] + column * self.strides[1]
    }

    /// The image and its transpose, whose columns are the lines to test. None for a single row.
    fn to_orientations(self) -> Option<[Self; 2]> {
        let [height, width] = self.shape;
        let transposed =
            Self { shape: [width, height], strides: [self.strides[1], self.strides[0]], ..self };
        (height > 1).then_some([self, transposed])
    }
}

fn list_images(Layout { extent, frame_axis, .. }: Layout<'_>) -> Vec<Image> {
    let strides = compute_row_major_strides(extent);
    let image_axes = select_image_axes(extent, frame_axis);
    let longest_axis = (0..extent.len()).max_by_key(|&axis| extent[axis]).unwrap_or(0);
    let axes = image_axes.unwrap_or([longest_axis; 2]);
    let shape = [if image_axes.is_some() { extent[axes[0]] } else { 1 }, extent[axes[1]]];
    let mut outer_extent = extent.to_vec();
    axes.iter().for_each(|&axis| outer_extent[axis] = 1);
    let make_image = |origin| Image { origin, shape, strides: axes.map(|axis| strides[axis]) };
    compute_offsets(&outer_extent, &strides).into_iter().map(make_image).collect()
}

/// Repairs the outliers of `planes`, `[channels, extent...]`, and returns the number of values that
/// it changed. Values that are not finite stay as they are.
pub(super) fn repair_outliers<T: Real>(planes: &mut [T], layout: Layout<'_>) -> Result<usize> {
    let length: usize = layout.extent.iter().product();
    let images = list_images(layout);
    let original = memory::copy_to_vec(planes);
    // Marks outliers with NaN, and returns the model of a plane of low counts.
    let mark_plane = |plane: &mut [T]| {
        plane.iter_mut().filter(|value| value.is_infinite()).for_each(|value| *value = T::nan());
        let orientation_pairs = || images.iter().filter_map(|image| image.to_orientations());
        orientation_pairs().for_each(|pair| lines::mark_dead_lines(plane, pair));
        if let Some(model) = counts::fit_counts(plane) {
            counts::mark_hot_pixels(plane, &images, model);
            return Some(model);
        }
        impulses::mark_salt_and_pepper(plane, &images, &|plane| {
            measure_sigma(plane, layout.extent)
        });
        orientation_pairs().for_each(|pair| lines::remove_stripes(plane, pair));
        let sigma = measure_sigma(plane, layout.extent);
        impulses::mark_impulses(plane, &images, sigma);
        None
    };
    let mark_plane: &(dyn Fn(&mut [T]) -> Option<PoissonGaussianModel> + Sync) = &mark_plane;
    let count_models: Vec<_> =
        planes.par_chunks_mut(length).erase_joins().map(mark_plane).collect();

    let mut missing = memory::try_with_capacity(&[planes.len()])?;
    missing.extend(planes.iter().map(|value| value.is_nan()));
    let block_lens = BandRegression::list_block_lens(layout.channel_count, length);
    let has_outliers =
        missing.iter().zip(&original).any(|(&is_missing, value)| is_missing && value.is_finite());
    let fill = if has_outliers && block_lens.is_empty() { fill_missing } else { fill_smoothly };
    fill_channels(planes, &mut missing, layout, fill)?;
    let mut start = 0;
    for block_len in block_lens {
        let block = start..start + block_len * length;
        start = block.end;
        // The residuals of low counts are skewed, so their photons would be rejected as impulses.
        let block_models = &count_models[block.start / length..][..block_len];
        if 2 * block_models.iter().flatten().count() <= block_len {
            repair_bands(&mut planes[block.clone()], &mut missing[block], length, &images)?;
        }
    }
    let channels = planes.chunks_mut(length).zip(original.chunks(length));
    for ((plane, original), model) in channels.zip(count_models) {
        if let Some(model) = model {
            counts::round_filled_counts(plane, original, model);
        }
    }

    let mut changed_count = 0;
    for (value, &original) in planes.iter_mut().zip(&original) {
        if !original.is_finite() || !value.is_finite() {
            *value = original;
        } else if *value != original {
            changed_count += 1;
        }
    }
    Ok(changed_count)
}

/// Returns the level of the noise and fine texture, or zero if `plane` is too small to have one.
fn measure_sigma<T: Real>(plane: &[T], extent: &[usize]) -> f64 {
    NoiseEstimator::new(plane, extent).map_or(0.0, |estimator| estimator.estimate_max_sigma())
}

/// Returns the median of `values`, which it overwrites, and their robust standard deviation.
fn estimate_median_and_sigma(values: &mut [f64]) -> Option<(f64, f64)> {
    let median = select_quantile(values, 0.5)?;
    values.iter_mut().for_each(|value| *value = (*value - median).abs());
    Some((median, MAD_TO_SIGMA * select_quantile(values, 0.5)?))
}

/// Removes the stripes and impulses that the other bands of a block reveal, and predicts its
/// `missing` values from them.
fn repair_bands<T: Real>(
    planes: &mut [T],
    missing: &mut [bool],
    length: usize,
    images: &[Image],
) -> Result<()> {
    let band_count = planes.len() / length;
    let scales =
        Vec::from_iter(planes.chunks(length).map(|plane| match estimate_center_and_step(plane) {
            (center, 0.0) => (center, 1.0),
            scale => scale,
        }));
    for _ in 0..REGRESSION_ROUNDS {
        /// Fill values are clamped to this many steps, so that no square overflows.
        const MAX_DEVIATION: f64 = 1e6;
        let mut residuals: Vec<f64> = memory::try_with_capacity(&[planes.len()])?;
        for (plane, &(center, step)) in planes.chunks(length).zip(&scales) {
            let normalize = |value: &T| {
                ((value.to_double() - center) / step).clamp(-MAX_DEVIATION, MAX_DEVIATION)
            };
            residuals.extend(plane.iter().map(normalize));
        }
        let regression = BandRegression::fit(&residuals, band_count)?;
        mix_planes(
            &mut residuals,
            Matrix::new(regression.residual_matrix.as_slice(), [band_count; 2]),
            [band_count; 2],
        );
        // The other bands predict nothing at a pixel where most of them are missing too.
        let is_predictable = |pixel: usize| {
            2 * missing[pixel..].iter().step_by(length).filter(|&&flag| flag).count() < band_count
        };
        let predictable = Vec::from_iter((0..length).map(is_predictable));
        for (band, residual) in residuals
            .chunks_mut(length)
            .enumerate()
            .filter(|&(band, _)| regression.sigmas[band] > 0.0)
        {
            let plane = &mut planes[band * length..][..length];
            let missing = &mut missing[band * length..][..length];
            let step = scales[band].1;
            let known = residual.iter().zip(&*missing).filter(|pair| !pair.1).map(|pair| *pair.0);
            let mut sample = Vec::from_iter(known.step_by(length.div_ceil(SCALE_SAMPLE_COUNT)));
            let Some((median, sigma)) = estimate_median_and_sigma(&mut sample) else { continue };
            residual.iter_mut().for_each(|value| *value -= median);
            for image in images.iter().filter_map(|image| image.to_orientations()).flatten() {
                let get_residual =
                    |offset: usize| if missing[offset] { f64::NAN } else { residual[offset] };
                for (column, shift) in lines::find_column_offsets(image, &get_residual) {
                    for offset in (0..image.shape[0]).map(|row| image.get_offset(row, column)) {
                        plane[offset] -= T::from_double(shift * step);
                        residual[offset] -= shift;
                    }
                }
            }
            for pixel in (0..length).filter(|&pixel| predictable[pixel]) {
                missing[pixel] |= sigma > 0.0 && residual[pixel].abs() > MAX_RESIDUAL_SCORE * sigma;
                if missing[pixel] {
                    plane[pixel] -= T::from_double(residual[pixel] * step);
                }
            }
        }
    }
    Ok(())
}
