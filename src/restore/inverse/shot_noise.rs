//! The growth of the noise's variance with the intensity of a blurred image.
//!
//! Unlike the denoiser's estimate, it needs only a few dozen bright pixels, such as those of a star:
//! a blur leaves little else in the second differences, and too low a level would be amplified.

use crate::Real;
use crate::signal::select_quantile;
use crate::tensor::strided::compute_row_major_strides;

/// The fraction of the pixels, darkest first, that gives the variance of the background.
const DARK_FRACTION: f64 = 0.25;
/// The slope is the least of those to this many octaves of intensity, from the brightest down, so
/// that edges in one of them do not count as noise.
const OCTAVE_COUNT: usize = 3;
/// Sources that the blur leaves sharp pass for noise in those octaves, but not in the faintest ones,
/// if each pixel is ranked by its brightest neighbor. On star fields that fit was up to this many
/// times too low, so the slope is bounded at this multiple of it.
const MAX_FAINT_SLOPE_RATIO: f64 = 6.0;
/// An octave with fewer pixels than this joins the next.
const MIN_OCTAVE_LEN: usize = 24;
/// The minimum ratio of the brightest octave's variance to that of the background.
const MIN_VARIANCE_GROWTH: f64 = 2.0;
/// The median of the square of a standard normal variable.
const MEDIAN_SQUARE: f64 = 0.455;

/// A variance that is linear in the intensity.
#[derive(Clone, Copy)]
pub(super) struct ShotNoise {
    intensity: f64,
    variance: f64,
    slope: f64,
}

impl ShotNoise {
    /// Fits the noise of `plane`, whose smoothed copy is `intensities`. Returns `None` unless its
    /// variance grows with the intensity.
    pub(super) fn fit<T: Real>(
        plane: &[T],
        intensities: &[T],
        missing: &[bool],
        extent: &[usize],
    ) -> Option<Self> {
        let known = plane.iter().zip(missing);
        let mut residuals = Vec::from_iter(
            known.map(|(value, &is_missing)| if is_missing { f64::NAN } else { value.to_double() }),
        );
        let mut maxima = residuals.clone();
        for (stride, &length) in compute_row_major_strides(extent).into_iter().zip(extent) {
            if length >= 3 {
                // This second difference keeps the variance of white noise.
                residuals = map_triples(&residuals, stride, length, |[a, b, c]| {
                    (a - 2.0 * b + c) / 6f64.sqrt()
                });
                maxima = map_triples(&maxima, stride, length, |[a, b, c]| a.max(b).max(c));
            }
        }
        let intensities = Vec::from_iter(intensities.iter().map(|value| value.to_double()));
        let noise = Self::fit_octaves(&intensities, &residuals, OCTAVE_COUNT)?;
        let faint_slope =
            Self::fit_octaves(&maxima, &residuals, usize::MAX).map_or(noise.slope, |fit| fit.slope);
        Some(Self { slope: noise.slope.min(MAX_FAINT_SLOPE_RATIO * faint_slope), ..noise })
    }

    /// Fits the least slope to at most `octave_count` octaves, from the brightest down.
    fn fit_octaves(intensities: &[f64], residuals: &[f64], octave_count: usize) -> Option<Self> {
        // An exact zero is saturation or padding.
        let pixels = intensities.iter().copied().zip(residuals.iter().copied());
        let mut pixels = Vec::from_iter(pixels.filter(|pixel| pixel.1.abs() > 0.0));
        pixels.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (dark, mut rest) = pixels.split_at((DARK_FRACTION * pixels.len() as f64) as usize);
        let [intensity, variance] = measure_pixels(dark)?;
        let mut slope = f64::INFINITY;
        for octave in 0..octave_count {
            let bound = intensity.midpoint(rest.last()?.0);
            let start = rest.partition_point(|pixel| pixel.0 < bound);
            let bright = rest.split_off(start.min(rest.len().checked_sub(MIN_OCTAVE_LEN)?)..)?;
            let [bright_intensity, bright_variance] = measure_pixels(bright)?;
            let needs_growth = octave == 0 || octave_count > OCTAVE_COUNT;
            if needs_growth && bright_variance <= MIN_VARIANCE_GROWTH * variance {
                break;
            }
            slope = slope.min((bright_variance - variance) / (bright_intensity - intensity));
            if rest.len() < MIN_OCTAVE_LEN {
                break;
            }
        }
        (slope > 0.0 && slope.is_finite()).then_some(Self { intensity, variance, slope })
    }

    /// Returns the variance at `intensity`, which is constant below that of the background.
    pub(super) fn compute_variance(self, intensity: f64) -> f64 {
        self.variance + self.slope * (intensity - self.intensity).max(0.0)
    }
}

/// Applies `combine` to each value and its two neighbors along one axis. Its ends become NaN.
fn map_triples(
    values: &[f64],
    stride: usize,
    length: usize,
    combine: fn([f64; 3]) -> f64,
) -> Vec<f64> {
    let map_triple = |offset: usize| match (1..length - 1).contains(&(offset / stride % length)) {
        true => combine([values[offset - stride], values[offset], values[offset + stride]]),
        false => f64::NAN,
    };
    (0..values.len()).map(map_triple).collect()
}

/// Returns the median intensity and the robust variance of sorted `(intensity, residual)` pairs.
fn measure_pixels(pixels: &[(f64, f64)]) -> Option<[f64; 2]> {
    let mut squares = Vec::from_iter(pixels.iter().map(|pixel| pixel.1 * pixel.1));
    let variance = select_quantile(&mut squares, 0.5)? / MEDIAN_SQUARE;
    Some([pixels[pixels.len() / 2].0, variance])
}
