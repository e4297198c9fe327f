//! Estimation of noise whose variance grows with the intensity: linearly for photons, and
//! quadratically for speckle.

use std::ops::Range;

use super::sampling::find_min_max;
use super::statistics::{PatchStats, average_flattest, compute_ramp, is_variation_noise};
use super::{NoiseEstimator, SpeckleModel, VarianceModel};
use crate::Real;

/// The edges of the intensity bins, as quantiles. The outer bins are narrow because a background
/// often takes most of an image.
const BIN_EDGES: [f64; 13] =
    [0.0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0];
/// The minimum number of patches in a bin.
const MIN_PATCHES_PER_BIN: usize = 48;
/// The fraction of a bin's patches, flattest first, that gives its variance.
const BIN_FLAT_FRACTION: f64 = 0.15;
/// The minimum number of bins in a fit, and of those among them with the spectrum of noise.
const MIN_BIN_COUNT: usize = 4;
const MIN_NOISE_BIN_COUNT: usize = 3;

/// The minimum ratio of the variances in the brightest and darkest bins.
const MIN_VARIANCE_GROWTH: f64 = 1.5;
/// The maximum relative RMS error of the fit of variance to intensity.
const MAX_FIT_ERROR: f64 = 0.2;
/// The maximum ratio of the fit to the variance of any bin, including the textured ones.
const MAX_OVERESTIMATE: f64 = 1.7;
/// The minimum photon count of the brightest bin. Random glyphs on black also have a variance that
/// grows with the local mean, as if they were up to 3 photons.
const MIN_BRIGHTEST_COUNT: f64 = 4.0;
/// The range of [`PoissonGaussianModel::min_count`]. For pure counts, 0.25 kept more of faint puncta
/// than 0.5, and 0.12 lost 0.4 dB at one photon. Above 4, read noise no longer reaches the steep part of the square root.
const MIN_COUNT_RANGE: [f64; 2] = [0.25, 4.0];

/// Speckle needs this ratio of the variances in the brightest and darkest bins, and at most this
/// multiple of the error of a fit of photon noise. Over a narrow range, both models fit.
const MIN_SPECKLE_GROWTH: f64 = 2.0;
const MAX_SPECKLE_ERROR_RATIO: f64 = 0.7;
/// Any two regions fit some speckle, so it needs this many bins within these fractions of its range.
const MIN_INTERMEDIATE_COUNT: usize = 3;
const INTERMEDIATE_RANGE: Range<f64> = 0.1..0.8;
/// [`SpeckleModel::min_intensity`] as a fraction of the darkest bin's intensity.
const MIN_INTENSITY_FRACTION: f64 = 0.5;

/// A bin confirms a level if its power is at most this multiple of the variance.
const MAX_CONFIRMING_RATIO: f64 = 1.35;
/// An assumed gain is confirmed if the level that it predicts is measured up to the first of these
/// fractions of its maximum, above which it does no harm, or over a range of the second ratio.
const MIN_CONFIRMED_FRACTION: f64 = 0.7;
const MIN_CONFIRMED_RATIO: f64 = 1.8;

/// The maximum mean photon count for [`PoissonGaussianModel::fit_low_counts`].
const MAX_LOW_COUNT_MEAN: f64 = 8.0;
/// The accepted range of the index of dispersion (variance over mean), which is 1 for Poisson data.
const DISPERSION_RANGE: Range<f64> = 0.8..1.5;
/// That test samples about `2^LOG2_PAIR_COUNT` pairs of adjacent values, and needs `MIN_PAIR_COUNT`.
const LOG2_PAIR_COUNT: u32 = 15;
const MIN_PAIR_COUNT: usize = 32;

/// Noise with variance `gain * (value - offset)`. Read noise lowers the offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PoissonGaussianModel {
    pub(crate) gain: f64,
    pub(crate) offset: f64,
    /// The variance is constant below the value `offset + gain * min_count`.
    pub(crate) min_count: f64,
}

impl PoissonGaussianModel {
    /// Creates the model of data whose least mean intensity is `darkest`.
    pub(crate) fn from_darkest(gain: f64, offset: f64, darkest: f64) -> Self {
        let min_count = ((darkest - offset) / gain).clamp(MIN_COUNT_RANGE[0], MIN_COUNT_RANGE[1]);
        Self { gain, offset, min_count }
    }

    /// Fits the model to low photon counts without read noise. Such data has so many zeros that a
    /// [`NoiseEstimator`] would treat it as clipped.
    pub(crate) fn fit_low_counts<T: Real>(values: &[T]) -> Option<Self> {
        let pairs = values.array_windows::<2>().step_by(1 + (values.len() >> LOG2_PAIR_COUNT));
        let pairs = pairs.filter(|pair| pair.iter().all(|value| value.is_finite()));
        let sample = Vec::from_iter(pairs.flatten().map(|value| value.to_double()));
        let [offset, _] = find_min_max(&sample);
        let shifted_values = sample.iter().map(|value| value - offset);
        let gain =
            shifted_values.clone().filter(|&value| value > 0.0).fold(f64::INFINITY, f64::min);
        let counts = Vec::from_iter(shifted_values.map(|value| value / gain));
        let mean = counts.iter().sum::<f64>() / counts.len() as f64;
        // For two counts of equal intensity, the variance of the difference equals the expected
        // sum.
        let ratios = counts.as_chunks().0.iter().map(|[a, b]| (a - b).powi(2) / (a + b));
        let ratios = Vec::from_iter(ratios.filter(|ratio| !ratio.is_nan()));
        let dispersion = ratios.iter().sum::<f64>() / ratios.len() as f64;
        // Any mixture of intensities has at least this many twos, and a binary image has none.
        let [zero_count, one_count, two_count] = [0.0, 1.0, 2.0]
            .map(|level| counts.iter().filter(|count| (*count - level).abs() < 0.1).count() as f64);
        let min_two_count = one_count * one_count / (2.0 * zero_count);
        let is_poisson = DISPERSION_RANGE.contains(&dispersion)
            && counts
                .iter()
                .all(|count| *count >= MAX_LOW_COUNT_MEAN || (count - count.round()).abs() < 0.1)
            && ratios.len() >= MIN_PAIR_COUNT
            && two_count >= (0.25 * min_two_count).max(1.0);
        (is_poisson && mean < MAX_LOW_COUNT_MEAN).then_some(Self {
            gain,
            offset,
            min_count: MIN_COUNT_RANGE[0],
        })
    }
}

impl NoiseEstimator {
    /// Returns the mean statistics of the flattest patches in each intensity bin, darkest first.
    fn compute_bins(&self) -> Vec<PatchStats> {
        let mut patch_stats = self.patch_stats.clone();
        patch_stats.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        let count = patch_stats.len();
        let mut bins = Vec::new();
        let mut start = 0;
        for edge in BIN_EDGES {
            let end = (edge * count as f64) as usize;
            let leaves_full_bin = end == count || count - end >= MIN_PATCHES_PER_BIN;
            if end - start >= MIN_PATCHES_PER_BIN && leaves_full_bin {
                bins.push(average_flattest(&mut patch_stats[start..end], BIN_FLAT_FRACTION));
                start = end;
            }
        }
        bins
    }

    /// Returns true if the noise of these square roots of intensities is measured in bright regions
    /// too. The grain of a dark background says nothing about the noise of the objects on it.
    pub(crate) fn is_gain_confirmed(&self) -> bool {
        let bins = self.compute_bins();
        let get_root = |bin: &PatchStats| bin.mean / self.scale + self.center;
        let confirming_bins =
            bins.iter().filter(|bin| bin.noise_power <= MAX_CONFIRMING_RATIO * self.variance);
        let [min, max] = find_min_max(&Vec::from_iter(confirming_bins.map(get_root)));
        max > MIN_CONFIRMED_RATIO * min
            || bins.last().is_some_and(|bin| max > MIN_CONFIRMED_FRACTION * get_root(bin))
    }

    /// Fits a model of photon noise or speckle. Returns `None` unless the variance clearly increases
    /// with the intensity.
    pub(crate) fn fit_variance_model(&self) -> Option<VarianceModel> {
        let all_bins = self.compute_bins();
        let noise_bins = Vec::from_iter(all_bins.iter().copied().filter(PatchStats::is_noise));
        let fit_photons = |bins: &[PatchStats]| {
            PowerLaw::fit(bins, &all_bins, 1)
                .filter(|law| law.brightest - law.offset > MIN_BRIGHTEST_COUNT * law.slope)
        };
        let photons = fit_photons(&noise_bins).or_else(|| {
            // Dark bins have little noise, so their texture dominates. Their trailing power is still
            // an upper bound, which can only understate the growth of the variance.
            let dark_count = all_bins.iter().position(PatchStats::is_noise)?;
            fit_photons(&[&all_bins[..dark_count], &noise_bins[..]].concat())
                .filter(|_| noise_bins.len() >= MIN_NOISE_BIN_COUNT)
        });
        // Correlated noise has no kurtosis, which tells speckle from a shaded texture.
        let speckle = PowerLaw::fit(&noise_bins, &all_bins, 2).filter(|law| {
            let is_intermediate = |bin: &PatchStats| {
                INTERMEDIATE_RANGE.contains(&compute_ramp(bin.mean, [law.darkest, law.brightest]))
            };
            noise_bins[0].trailing_count > 0
                && law.predict_variance(law.brightest)
                    > MIN_SPECKLE_GROWTH * law.predict_variance(law.darkest)
                && law.darkest > law.offset
                && noise_bins.iter().filter(|bin| is_intermediate(bin)).count()
                    >= MIN_INTERMEDIATE_COUNT
                && PowerLaw::fit(&noise_bins, &all_bins, 1)
                    .or(photons)
                    .is_none_or(|line| law.error < MAX_SPECKLE_ERROR_RATIO * line.error)
        });
        let PowerLaw { slope, offset, darkest, .. } = speckle.or(photons)?;
        let data_offset = offset / self.scale + self.center;
        Some(match speckle {
            Some(_) => VarianceModel::Speckle(SpeckleModel {
                contrast: slope,
                offset: data_offset,
                min_intensity: MIN_INTENSITY_FRACTION * (darkest - offset) / self.scale,
            }),
            None => VarianceModel::Photons(PoissonGaussianModel {
                gain: slope / self.scale,
                offset: data_offset,
                ..PoissonGaussianModel::from_darkest(slope, offset, darkest)
            }),
        })
    }
}

/// The variance `(slope * (intensity - offset))^exponent`, in normalized units.
#[derive(Clone, Copy)]
struct PowerLaw {
    slope: f64,
    offset: f64,
    exponent: i32,
    /// The range of the fitted intensities.
    darkest: f64,
    brightest: f64,
    /// The RMS of the relative error of the variance.
    error: f64,
}

impl PowerLaw {
    fn predict_variance(&self, intensity: f64) -> f64 {
        let root = self.slope * (intensity - self.offset);
        root * root.abs().powi(self.exponent - 1)
    }

    /// Fits the variance of `bins`, a subset of `all_bins`. Returns `None` unless it explains them.
    fn fit(bins: &[PatchStats], all_bins: &[PatchStats], exponent: i32) -> Option<Self> {
        let get_root = |bin: &PatchStats| bin.noise_power.powf(f64::from(exponent).recip());
        // Weighted least squares for the line with the minimum relative error.
        let sum_weighted = |term: &dyn Fn(&PatchStats) -> f64| {
            bins.iter().map(|bin| term(bin) / get_root(bin).powi(2)).sum::<f64>()
        };
        let [mean, root] = [sum_weighted(&|bin| bin.mean), sum_weighted(&get_root)]
            .map(|sum| sum / sum_weighted(&|_| 1.0));
        let slope = sum_weighted(&|bin| (bin.mean - mean) * get_root(bin))
            / sum_weighted(&|bin| (bin.mean - mean).powi(2));
        let mut law = Self {
            slope,
            offset: mean - root / slope,
            exponent,
            darkest: bins.first()?.mean,
            brightest: bins.last()?.mean,
            error: 0.0,
        };
        let compute_ratio = |bin: &PatchStats| law.predict_variance(bin.mean) / bin.noise_power;
        let squared_error: f64 = bins.iter().map(|bin| (compute_ratio(bin) - 1.0).powi(2)).sum();
        let is_bounded = all_bins.iter().all(|bin| compute_ratio(bin) < MAX_OVERESTIMATE);
        law.error = (squared_error / bins.len() as f64).sqrt();
        let is_signal_dependent = bins.len() >= MIN_BIN_COUNT
            && slope > 0.0
            && law.predict_variance(law.brightest)
                > MIN_VARIANCE_GROWTH * law.predict_variance(law.darkest)
            && law.error < MAX_FIT_ERROR
            && is_bounded
            && is_variation_noise(bins);
        is_signal_dependent.then_some(law)
    }
}
