//! Values that are too sharp to be the blur of any scene: hot pixels and constant padding.

use crate::Real;
use crate::signal::{Psf, select_quantile};
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};

/// A hot pixel exceeds its neighbors by this many median steps, which is about 8σ of white noise.
const MIN_PEAK_STEPS: f64 = 8.0;
/// It is also this many times as sharp as any peak of the PSF, or as a linear slope.
const SHARPNESS_MARGIN: f64 = 3.0;
/// Peaks of a PSF below this fraction of its maximum are the noise of its measurement.
const MIN_PSF_PEAK_FRACTION: f64 = 0.05;
/// The median step out of padding is this many times the next one. After a blur it is at most 1.
const MIN_EDGE_RATIO: f64 = 2.5;
/// The minimum number of such steps.
const MIN_EDGE_COUNT: usize = 16;

/// The lines of five values through the entries of a row-major array.
struct Lines<'a, T> {
    values: &'a [T],
    extent: &'a [usize],
    strides: Vec<usize>,
}

impl<'a, T: Real> Lines<'a, T> {
    fn new(values: &'a [T], extent: &'a [usize]) -> Self {
        Self { values, extent, strides: compute_row_major_strides(extent) }
    }

    /// Returns the values around `offset` along `axis`, reflected at its ends.
    fn read_line(&self, offset: usize, axis: usize) -> [f64; 5] {
        let stride = self.strides[axis];
        let last = self.extent[axis] as isize - 1;
        let index = (offset / stride % self.extent[axis]) as isize;
        [-2, -1, 0, 1, 2].map(|shift: isize| {
            let reflected = (last - (last - (index + shift).abs()).abs()).max(0);
            self.values[offset.wrapping_add_signed((reflected - index) * stride as isize)]
                .to_double()
        })
    }

    /// Returns the least ratio, over `axes`, of the height of a peak or pit at `offset` to the slope
    /// beside it. Returns 0 unless that height exceeds `min_height`.
    fn measure_sharpness(&self, offset: usize, axes: &[usize], min_height: f64) -> f64 {
        let mut sharpness = f64::INFINITY;
        for &axis in axes {
            let [outer_left, left, center, right, outer_right] = self.read_line(offset, axis);
            let height = (center - left.max(right)).max(left.min(right) - center);
            if height <= min_height || height.is_nan() {
                return 0.0;
            }
            sharpness =
                sharpness.min(height / (left - outer_left).abs().max((right - outer_right).abs()));
        }
        sharpness
    }
}

/// Returns the offsets of the isolated peaks and pits of `values` that `psf` cannot produce. `step`
/// is the median difference of adjacent values.
pub(super) fn find_hot_pixels<T: Real>(
    values: &[T],
    extent: &[usize],
    psf: &Psf,
    step: f64,
) -> Vec<usize> {
    let axes = &Vec::from_iter((0..extent.len()).filter(|&axis| extent[axis] > 2));
    // Two zeros on each side make this the image of a point source.
    let point_extent = &Vec::from_iter(psf.shape.iter().map(|side| side + 4));
    let strides = compute_row_major_strides(point_extent);
    let origin = 2 * strides.iter().sum::<usize>();
    let offsets = compute_offsets(&psf.shape, &strides);
    let mut point = vec![0.0; point_extent.iter().product()];
    offsets.iter().zip(&psf.values).for_each(|(offset, &value)| point[origin + offset] = value);
    let point = Lines::new(&point, point_extent);
    let min_psf_height = MIN_PSF_PEAK_FRACTION * compute_max_abs_part(&psf.values);
    let sharpnesses =
        offsets.iter().map(|offset| point.measure_sharpness(origin + offset, axes, min_psf_height));
    let max_sharpness = SHARPNESS_MARGIN * sharpnesses.fold(1.0, f64::max);

    let lines = Lines::new(values, extent);
    let min_height = MIN_PEAK_STEPS * step;
    let is_hot = |&offset: &usize| {
        let neighbor = values[if offset > 0 { offset - 1 } else { values.len().min(2) - 1 }];
        (values[offset] - neighbor).abs().to_double() > min_height
            && lines.measure_sharpness(offset, axes, min_height) > max_sharpness
    };
    (0..values.len()).filter(is_hot).collect()
}

/// Returns the value of the constant region at a corner of `values`, if it ends in a step along an
/// axis that `psf` blurs.
pub(super) fn find_padding<T: Real>(values: &[T], extent: &[usize], psf: &Psf) -> Option<T> {
    let lines = Lines::new(values, extent);
    let is_padding = |&level: &T| {
        let mut steps = [Vec::new(), Vec::new()];
        for offset in (0..values.len()).filter(|&offset| values[offset] == level) {
            for axis in (0..extent.len()).filter(|&axis| psf.shape[axis] > 2) {
                let line @ [a, b, center, d, e] = lines.read_line(offset, axis);
                for [first, second, inner, next] in
                    [line, [e, d, center, b, a]].map(|[a, b, _, d, e]| [a, b, d, e])
                {
                    if first == center
                        && second == center
                        && inner != center
                        && (next - inner).is_finite()
                    {
                        steps[0].push((inner - center).abs());
                        steps[1].push((next - inner).abs());
                    }
                }
            }
        }
        let is_frequent = steps[0].len() >= MIN_EDGE_COUNT;
        let [edge, next] = steps.map(|mut steps| select_quantile(&mut steps, 0.5).unwrap_or(0.0));
        is_frequent && next > 0.0 && edge > MIN_EDGE_RATIO * next
    };
    [values[0], values[values.len() - 1]].into_iter().find(is_padding)
}
