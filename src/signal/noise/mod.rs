//! Noise estimation. Noise is what neither neighbours nor similar patches predict.
//!
//! Patches are expressed in the eigenvectors of their covariance, and ranked by their power in the
//! leading half. For white noise it is independent of the power in the other half, so the flattest
//! patches measure the noise without a selection bias (Ponomarenko et al. 2007; Liu, Tanaka and
//! Okutomi 2013). Tones and mosaics occupy a few leading eigenvectors, whatever their frequency.

mod bounds;
mod levels;
mod photon;
mod sampling;
mod spectrum;
mod statistics;
mod variance;

#[cfg(feature = "io")]
pub(crate) use self::levels::LevelAxis;
pub(crate) use self::levels::LevelMap;
pub(crate) use self::photon::PoissonGaussianModel;
use self::sampling::{PatchInfo, PatchSample};
pub(crate) use self::sampling::{
    Plane, detect_clipping, estimate_center_and_step, select_image_axes, select_quantile,
};
pub(crate) use self::spectrum::NoiseSpectrum;
use self::statistics::{
    PatchStats, average_flattest, average_stats, compute_bimodality, compute_ramp,
};
pub(crate) use self::variance::{SpeckleModel, VarianceModel, stabilize_count};
use super::cosine::make_cosine_basis;
use super::patches::fit_patch_size;
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::Tensor;
use crate::tensor::strided::unravel_index;
use crate::{Error, Real, Result};

/// The range of the number of sampled patches.
const MIN_PATCH_COUNT: usize = 64;
const MAX_PATCH_COUNT: usize = 8000;
/// The patches cover each value up to this many times.
const MAX_COVERAGE: usize = 8;
/// The patch side for one, two, three, and four or more axes longer than 1. Later rows serve data
/// with so many missing values that too few larger patches are complete.
const PATCH_SIDES: [[usize; 4]; 4] = [[32, 8, 4, 3], [16, 4, 3, 2], [8, 3, 2, 2], [4, 2, 2, 2]];
/// The minimum number of values in a patch.
const MIN_PATCH_LEN: usize = 4;
/// Noise cannot be told from signal in fewer values than this.
const MIN_VALUE_COUNT: usize = 48;

/// A patch with at most this fraction of clipped values counts as unclipped.
const MAX_UNCLIPPED_FRACTION: f64 = 1.0 / 16.0;
/// A patch with more than this fraction of clipped values is not used.
const MAX_CLIPPED_FRACTION: f64 = 0.75;
/// Clipping a fraction `p` of Gaussian noise leaves `(1 - p)^CLIPPING_EXPONENT` of its variance, to
/// within 3% up to `p = 0.7`.
const CLIPPING_EXPONENT: f64 = 1.56;
/// Data is free of noise if over `MIN_CONSTANT_FRACTION` of its patches have constant runs, and
/// under `MIN_UNCLIPPED_FRACTION` of those that vary have neither runs nor clipping.
const MIN_CONSTANT_FRACTION: f64 = 0.01;
const MIN_UNCLIPPED_FRACTION: f64 = 0.05;

/// Eigenvectors before a gap of this ratio in the eigenvalues are tones or a mosaic. They are in
/// every patch, so they do not count against its flatness.
const MIN_TONE_GAP: f64 = 6.0;
/// The fraction of all patches, flattest first, that gives the global estimate.
const GLOBAL_FLAT_FRACTION: f64 = 0.05;

/// The estimate fades to zero as the second quarter of the spectrum rises from the first to the
/// second multiple of the last quarter. Without the fading, grass, gravel and a random walk under
/// light noise had 3 to 10 times the true variance, and a Wiener filter does harm from 2 times.
const FADE_RATIOS: [f64; 2] = [1.3, 2.4];
/// There is no fading if the spectrum drops this many times more into the third quarter than into
/// the last. That ratio was 2 to 5 for those textures, and over 8 for smooth ones on a noise floor.
const MIN_KNEE_RATIO: f64 = 8.0;
/// Nor is there if the trailing power, extrapolated over the patches to no texture, keeps the second
/// of these fractions. It kept up to 0.76 where the estimate was over twice the true variance.
const STATIONARY_FRACTIONS: [f64; 2] = [0.72, 0.88];
/// That needs this much more texture in the flatter half of the patches than in the flattest. A
/// Gaussian field has 1.2 times as much.
const MIN_TEXTURE_GROWTH: f64 = 1.33;
/// An upper bound replaces the variance if it is below this fraction of it.
const MAX_BOUND_FRACTION: f64 = 0.7;
/// Below this fraction, the bound has separated the texture from the noise, and does not fade.
const MAX_RESOLVED_FRACTION: f64 = 0.4;

/// The noise statistics of an array.
pub(crate) struct NoiseEstimator {
    /// In the normalized units of the [`Plane`]. Empty if the patches show structure, not noise.
    patch_stats: Vec<PatchStats>,
    /// The power in the trailing eigenvectors of the flattest patches.
    floor_variance: f64,
    /// The part of `floor_variance` that is safe to remove.
    variance: f64,
    /// The fraction of the sampled patches that are partly clipped.
    clipped_fraction: f64,
    center: f64,
    scale: f64,
}

impl NoiseEstimator {
    /// Measures the white noise of the row-major `values`. NaN and infinity are missing values.
    pub(crate) fn new<T: Real>(values: &[T], extent: &[usize]) -> Result<Self> {
        let plane = Plane::new(values, extent);
        Self::from_patches(&plane)?.apply_bounds(&plane)
    }

    /// The first step of [`new`](Self::new), which may take structure larger than a patch for noise.
    pub(crate) fn from_patches(plane: &Plane<'_>) -> Result<Self> {
        let mut estimator = Self {
            patch_stats: Vec::new(),
            floor_variance: 0.0,
            variance: 0.0,
            clipped_fraction: 0.0,
            center: plane.center,
            scale: plane.scale,
        };
        let Some(sample) = sample_noisy_patches(plane)? else { return Ok(estimator) };
        let clipped =
            sample.infos.iter().filter(|info| info.clipped_fraction > MAX_UNCLIPPED_FRACTION);
        estimator.clipped_fraction = clipped.count() as f64 / sample.infos.len() as f64;
        estimator.patch_stats = compute_patch_stats(plane, &sample)?;
        let flattest = average_flattest(&mut estimator.patch_stats, GLOBAL_FLAT_FRACTION);
        let [second, third, last] = flattest.quarter_powers;
        let has_knee = second - third > MIN_KNEE_RATIO * (third - last).max(0.0)
            && (second > 4.0 * last || third < 1.1 * last);
        // The mean over both trailing quarters has half the sampling variance.
        let is_level = third < FADE_RATIOS[0] * last && flattest.is_noise();
        estimator.floor_variance = if is_level { flattest.noise_power } else { last };
        let [start, end] = FADE_RATIOS;
        let factor = match has_knee {
            // Aitken's extrapolation of the three powers to their limit.
            true => 1.0 - (third - last).max(0.0).powi(2) / (second - 2.0 * third + last) / last,
            false => (end - second / last) / (end - start),
        };
        let factor =
            factor.max(measure_stationarity(&estimator.patch_stats, &flattest, plane.extent));
        if estimator.floor_variance > 0.0 {
            let max_factor = flattest
                .estimate_noise_fraction(has_knee)
                .min(flattest.estimate_similar_noise_fraction(&estimator.patch_stats));
            estimator.variance = estimator.floor_variance * factor.clamp(0.0, max_factor);
        }
        Ok(estimator)
    }

    /// The second step of [`new`](Self::new): lowers the estimate to the upper bounds from long
    /// windows, similar patches and the histogram.
    pub(crate) fn apply_bounds(mut self, plane: &Plane<'_>) -> Result<Self> {
        if self.floor_variance > 0.0 {
            let bound = bounds::compute_variance_bound(plane, self.floor_variance)?;
            if bound < MAX_BOUND_FRACTION * self.floor_variance {
                self.patch_stats.clear();
                let is_resolved = bound < MAX_RESOLVED_FRACTION * self.floor_variance;
                let factor = if is_resolved { 1.0 } else { self.variance / self.floor_variance };
                self.floor_variance = bound;
                self.variance = factor * bound;
            }
        }
        Ok(self)
    }

    /// The standard deviation of the white noise. It is that of the least noisy regions, and less,
    /// down to zero, as far as the noise cannot be told from texture.
    pub(crate) fn estimate_sigma(&self) -> f64 {
        self.variance.sqrt() / self.scale
    }

    /// An upper bound on [`estimate_sigma`](Self::estimate_sigma) that includes fine texture.
    pub(crate) fn estimate_max_sigma(&self) -> f64 {
        self.floor_variance.sqrt() / self.scale
    }
}

/// Returns how far, from 0 to 1, the trailing power stays constant where the scene's texture grows,
/// which shows that it is noise. `patch_stats` is sorted, flattest first.
fn measure_stationarity(
    patch_stats: &[PatchStats],
    flattest: &PatchStats,
    extent: &[usize],
) -> f64 {
    let [second, _, last] = flattest.quarter_powers;
    let [wider_second, _, wider_last] =
        average_stats(&patch_stats[..patch_stats.len().div_ceil(2)]).quarter_powers;
    let is_measurable = select_image_axes(extent, None).is_some()
        && patch_stats.len() >= 4 * MIN_PATCH_COUNT
        && wider_second > MIN_TEXTURE_GROWTH * second;
    let slope = (wider_last - last) / (wider_second - second);
    let noise_fraction = (1.0 - slope * second / last) / (1.0 - slope);
    if is_measurable && slope < 0.5 {
        compute_ramp(noise_fraction, STATIONARY_FRACTIONS)
    } else {
        0.0
    }
}

/// Samples the patches that can show noise. Returns `None` if the data has no noise to measure.
fn sample_noisy_patches(plane: &Plane<'_>) -> Result<Option<PatchSample>> {
    let mut sizes = PATCH_SIDES.iter().map(|sides| fit_patch_size(plane.extent, sides)).peekable();
    let has_min_len = |size: &Vec<usize>| size.iter().product::<usize>() >= MIN_PATCH_LEN;
    ensure!(
        sizes.peek().is_some_and(has_min_len),
        Error::invalid_shape(
            "signals",
            plane.extent,
            "that extent is too small for noise estimation"
        )
    );
    let sample = sizes.filter(has_min_len).find_map(|size| {
        let count = (MAX_COVERAGE * plane.len() / size.iter().product::<usize>())
            .clamp(MIN_PATCH_COUNT, MAX_PATCH_COUNT);
        let sample = plane.sample_patches(&size, count);
        let min_count = MIN_PATCH_COUNT.min(plane.count_positions(&size).div_ceil(2));
        (sample.complete_count() >= min_count).then_some(sample)
    });
    let Some(mut sample) = sample.filter(|_| plane.len() >= MIN_VALUE_COUNT) else {
        return Ok(None);
    };
    let is_unclipped = |info: &&PatchInfo| info.clipped_fraction <= MAX_UNCLIPPED_FRACTION;
    let unclipped_count = sample.infos.iter().filter(is_unclipped).count();
    let run_count = sample.constant_count + sample.partly_constant_count;
    let varying_count = sample.infos.len() + sample.partly_constant_count;
    let is_noise_free = run_count as f64 > MIN_CONSTANT_FRACTION * sample.complete_count() as f64
        && (unclipped_count as f64) < MIN_UNCLIPPED_FRACTION * varying_count as f64;
    sample.remove_clipped(MAX_CLIPPED_FRACTION);
    Ok((!is_noise_free && !sample.infos.is_empty()).then_some(sample))
}

/// Returns the product of the matrix with `rows` and the transpose of `basis`.
fn project_rows(rows: &[f64], basis: &Tensor<f64, 2>) -> Vec<f64> {
    let [dimension, length] = basis.shape();
    let count = rows.len() / length;
    let mut coefficients = memory::filled(0.0, count * dimension);
    multiply(
        MatrixMut::new(&mut coefficients, [count, dimension]),
        Matrix::new(rows, [count, length]),
        Matrix::new(basis.as_slice(), basis.shape()).transpose(),
    );
    coefficients
}

/// Returns the DCT basis of patches of `size` without the constant, lowest frequency first.
fn make_sorted_cosine_basis(size: &[usize]) -> Result<Tensor<f64, 2>> {
    let basis = make_cosine_basis::<f64>(size)?;
    let length = basis.shape()[0];
    let frequencies = Vec::from_iter((0..length).map(|index| {
        let steps = unravel_index(index, size);
        steps
            .iter()
            .zip(size)
            .map(|(&step, &side)| (step as f64 / side as f64).powi(2))
            .sum::<f64>()
    }));
    let mut order = Vec::from_iter(1..length);
    order.sort_by(|&a, &b| frequencies[a].total_cmp(&frequencies[b]));
    Ok(Tensor::from_fn([length - 1, length], |[row, column]| basis[[order[row], column]]))
}

/// Returns the eigenvectors of the covariance of `rows`, as rows, by decreasing eigenvalue, and the
/// number of leading ones that a gap separates from the rest.
///
/// Each row is normalized, so that no edge or outlier dominates. A prior that decreases along the
/// row orders the eigenvalues that differ only by chance, which would bias the smallest downwards.
fn compute_eigenvectors(rows: &[f64], dimension: usize) -> Result<(Tensor<f64, 2>, usize)> {
    let count = rows.len() / dimension;
    let mut normalized = memory::copy_to_vec(rows);
    for row in normalized.chunks_mut(dimension) {
        let norm = row.iter().map(|value| value * value).sum::<f64>().sqrt();
        let factor = if norm > 0.0 { norm.recip() } else { 0.0 };
        row.iter_mut().for_each(|value| *value *= factor);
    }
    let mut covariance = Tensor::zeros([dimension; 2]);
    let samples = Matrix::new(&normalized, [count, dimension]);
    multiply(
        MatrixMut::new(covariance.as_mut_slice(), [dimension; 2]),
        samples.transpose(),
        samples,
    );
    let median = match count < 2 * dimension {
        true => count as f64 / dimension as f64,
        false => covariance.batched_svd()?.values[[dimension / 2, 0]],
    };
    let prior = median * (2.0 + 20.0 * (dimension as f64 / count as f64).sqrt());
    for index in 0..dimension {
        covariance[[index; 2]] += prior * (1.0 - index as f64 / dimension as f64);
    }
    let svd = covariance.batched_svd()?;
    let values = svd.values.as_slice();
    let tone_count =
        (1..=dimension / 4).rfind(|&index| values[index - 1] > MIN_TONE_GAP * values[index]);
    Ok((svd.u.batched_adjoint(), tone_count.unwrap_or(0)))
}

/// Returns the offset from the first value of a patch of `size` to its centre.
fn compute_center_offset(extent: &[usize], size: &[usize]) -> usize {
    extent.iter().zip(size).fold(0, |offset, (length, side)| offset * length + side / 2)
}

fn compute_patch_stats(plane: &Plane<'_>, sample: &PatchSample) -> Result<Vec<PatchStats>> {
    let dimension = sample.patch_len() - 1;
    let spectra = project_rows(&sample.values, &make_sorted_cosine_basis(&sample.size)?);
    let (eigenvectors, tone_count) = compute_eigenvectors(&spectra, dimension)?;
    let coefficients = project_rows(&spectra, &eigenvectors);
    let center_offset = compute_center_offset(plane.extent, &sample.size);
    let compute_stats = |((info, patch), coefficients): ((&PatchInfo, &[f64]), &[f64])| {
        let variance_factor = (1.0 - info.clipped_fraction).powf(CLIPPING_EXPONENT);
        let get_part = |start_quarter: usize, end_quarter: usize| {
            &coefficients
                [tone_count.max(start_quarter * dimension / 4)..end_quarter * dimension / 4]
        };
        let compute_power = |start_quarter: usize, end_quarter: usize| {
            let part = get_part(start_quarter, end_quarter);
            part.iter().map(|value| value * value).sum::<f64>()
                / part.len() as f64
                / variance_factor
        };
        let compute_fourth_moment = |quarter: usize| {
            let part = get_part(quarter, quarter + 1);
            part.iter().map(|value| (value * value / variance_factor).powi(2)).sum::<f64>()
                / part.len() as f64
        };
        PatchStats {
            offset: info.start + center_offset,
            trailing_count: get_part(2, 4).len(),
            mean: info.mean,
            bimodality: compute_bimodality(patch),
            signal_power: compute_power(0, 2),
            noise_power: compute_power(2, 4),
            quarter_powers: [1, 2, 3].map(|quarter| compute_power(quarter, quarter + 1)),
            fourth_moments: [2, 3].map(compute_fourth_moment),
        }
    };
    let patches = sample.infos.iter().zip(sample.values.chunks(sample.patch_len()));
    Ok(patches.zip(coefficients.chunks(dimension)).map(compute_stats).collect())
}
