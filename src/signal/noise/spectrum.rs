//! The spectrum of spatially correlated noise, as demosaicking, resampling and codecs leave it.
//!
//! The DCT variances of an image's flattest patches are fitted with three terms: white noise,
//! low-pass noise, which is flat at low frequencies, and a power law for the scene, which is not.

use std::f64::consts::PI;

use super::sampling::{Plane, select_image_axes, select_quantile};
use super::{
    MAX_UNCLIPPED_FRACTION, NoiseEstimator, PatchStats, compute_center_offset, project_rows,
};
use crate::Result;
use crate::signal::make_cosine_basis;
use crate::tensor::Tensor;

/// The side of a patch. Frequencies are in DCT indices, so this is also the Nyquist frequency.
const SIDE: usize = 16;
const PATCH_LEN: usize = SIDE * SIDE;
/// The number of rings of equal frequency. The last one includes the corner.
const RING_COUNT: usize = 19;
/// The maximum number of patches, and the minimum for an estimate.
const MAX_PATCH_COUNT: usize = 3000;
const MIN_PATCH_COUNT: usize = 256;
/// One patch is sampled for this many values.
const VALUES_PER_PATCH: usize = 16;
/// The fraction of the patches that counts as flat.
const FLAT_FRACTION: f64 = 0.14;

/// The cutoff frequencies of the low-pass term. The least is that of a Gaussian blur of 2.8 samples.
const MIN_CUTOFF: f64 = 2.6;
const CUTOFF_STEP: f64 = 1.15;
const CUTOFF_COUNT: i32 = 15;
/// The exponents of the low-pass term `exp(-(frequency / cutoff)^exponent)` and of the power law.
const LOW_PASS_EXPONENTS: [i32; 2] = [2, 4];
const SCENE_EXPONENTS: [f64; 3] = [2.0, 2.7, 3.5];
const FIT_ITERATIONS: usize = 80;

/// The low-pass term must reach this fraction of the variance at some frequency. On eight
/// photographs it reached 0.89 to 1 with correlated noise, and up to 0.8 for grass, gravel and tissue.
const MIN_LOW_PASS_FRACTION: f64 = 0.85;
/// That minimum rises by this value over the number of patches. In 64×64 crops, textures reached 0.91.
const LOW_PASS_FRACTION_ERROR: f64 = 20.0;
/// For nearly white noise, that is its fraction without the white term, and this one with it.
const MIN_WEAK_LOW_PASS_FRACTION: f64 = 0.45;
/// Its minimum cutoff. A codec attenuates only the highest frequencies.
const MIN_WEAK_CUTOFF: f64 = 12.0;
/// A low-pass term with a lower cutoff cannot be told from the scene's power law.
const MIN_NOISE_CUTOFF: f64 = 3.2;
/// Below `MIN_WEAK_CUTOFF`, the white term has at most this fraction of the variance. It had under 1%
/// after demosaicking. A smooth field under white noise may as well be the signal.
const MAX_WHITE_VARIANCE_FRACTION: f64 = 0.05;
/// Noise is nearly white if its variance at the first frequency is within this ratio of the second.
const MAX_WHITE_RATIO: f64 = 2.2;
/// Its low-pass term must also stay below this fraction, which demosaicked luma exceeds.
const MAX_WHITE_FRACTION: f64 = 0.93;
const WHITE_TEST_FREQUENCIES: [f64; 2] = [4.0, 13.0];
/// The maximum ratio of the patch powers at 12% and 2%. It was 1.2 to 1.46 for noise, which is
/// stationary, and from 1.6 for natural textures.
const MAX_POWER_SPREAD: f64 = 1.55;
/// A low-pass term below this fraction needs the lower limits that follow. Stained tissue came near two
/// limits at once, which noise on 24 crops of photographs did not.
const MIN_CLEAR_LOW_PASS_FRACTION: f64 = 0.93;
const MAX_MARGINAL_POWER_SPREAD: f64 = 1.35;
const MAX_MARGINAL_LOG_ERROR: f64 = 0.45;
/// Fewer patches, as in an image of under 120×120, cannot tell distinctly correlated noise from tissue.
const MIN_STATIONARY_PATCH_COUNT: usize = 900;
/// The minimum ratio of the patch powers at 99.5% and 12%. It is 2.2 for a Gaussian field alone,
/// which may as well be the signal.
const MIN_SCENE_CONTRAST: f64 = 2.8;
/// A smooth scene shows instead in the range of the patch means, from 5% to 95%, in their noise's
/// standard deviations. That is 3.3 for the field alone.
const MIN_MEAN_RANGE: f64 = 6.0;
/// The maximum RMS of the logarithm of measured over fitted variance. Gratings exceed it.
const MAX_LOG_ERROR: f64 = 0.7;
/// The minimum power of the small patches at `SMALL_PATCH_QUANTILE`, relative to what the spectrum
/// predicts. For noise it was over 0.31, 0.55 and 0.63 at cutoffs of 3.5, 8 and 16. It was under 0.06
/// for text, which has gaps between its lines, and 0.3 to 0.6 for nearly white textures.
const MIN_SMALL_PATCH_RATIO: f64 = 0.62;
/// Below this cutoff, a small patch has fewer degrees of freedom, and that minimum falls in proportion.
const SMALL_PATCH_CUTOFF: f64 = 11.0;
const SMALL_PATCH_QUANTILE: f64 = 0.02;
/// The number of strongest frequencies on which those tests are measured.
const TESTED_FREQUENCY_COUNT: usize = 48;
/// The measured variances may differ by this factor from the isotropic fit.
const MAX_ANISOTROPY: f64 = 2.5;
const DECONVOLUTION_ITERATIONS: usize = 20;

/// Correlated noise, in the data's units.
pub(crate) struct NoiseSpectrum {
    pub(crate) sigma: f64,
    /// The standard deviation of white noise with the same power at low frequencies.
    pub(crate) white_sigma: f64,
    /// True if `white_sigma` describes the noise well enough.
    pub(crate) is_nearly_white: bool,
    /// False if the flat patches differ in power, as they do under texture or photon noise.
    pub(crate) is_stationary: bool,
    /// False if the image has no structure above the noise, so that it may be a texture instead.
    pub(crate) has_scene: bool,
    /// The shape of `autocorrelation`: odd along the two image axes, and 1 along the others.
    pub(crate) shape: Vec<usize>,
    /// Row-major, with lag 0 and the value 1 at the centre.
    pub(crate) autocorrelation: Vec<f64>,
    /// The statistics under this spectrum, for a Poisson-Gaussian fit.
    pub(crate) estimator: NoiseEstimator,
}

impl NoiseSpectrum {
    /// Returns true if the noise is clearly neither white nor a texture.
    pub(crate) fn is_distinctly_correlated(&self) -> bool {
        self.has_scene && !self.is_nearly_white
    }
}

#[derive(Clone, Copy)]
struct SpectralFit {
    /// The coefficients of the white, low-pass and scene terms.
    coefficients: [f64; 3],
    cutoff: f64,
    low_pass_exponent: i32,
    scene_exponent: f64,
}

impl SpectralFit {
    fn compute_basis(&self, frequency: f64) -> [f64; 3] {
        let low_pass = (-(frequency / self.cutoff).powi(self.low_pass_exponent)).exp();
        [1.0, low_pass, frequency.powf(-self.scene_exponent)]
    }

    fn compute_terms(&self, frequency: f64) -> [f64; 3] {
        let basis = self.compute_basis(frequency);
        [0, 1, 2].map(|term| self.coefficients[term] * basis[term])
    }

    fn compute_noise(&self, frequency: f64) -> f64 {
        self.compute_terms(frequency)[..2].iter().sum()
    }

    /// Fits the coefficients to `rings` of `(frequency, variance)` by multiplicative updates, and
    /// returns the Itakura-Saito divergence.
    fn fit_coefficients(&mut self, rings: &[(f64, f64)]) -> f64 {
        let bases = Vec::from_iter(rings.iter().map(|ring| self.compute_basis(ring.0)));
        let mut divergence = 0.0;
        for iteration in 1..=FIT_ITERATIONS {
            let mut numerators = [0.0; 3];
            let mut denominators = [0.0; 3];
            for (&(frequency, variance), basis) in rings.iter().zip(&bases) {
                let weight = frequency.sqrt().recip();
                let fitted: f64 = basis.iter().zip(self.coefficients).map(|(a, b)| a * b).sum();
                let ratio = variance / fitted;
                for term in 0..3 {
                    numerators[term] += weight * basis[term] / fitted * ratio;
                    denominators[term] += weight * basis[term] / fitted;
                }
                if iteration == FIT_ITERATIONS {
                    divergence += weight * (ratio - ratio.ln() - 1.0);
                }
            }
            (0..3)
                .for_each(|term| self.coefficients[term] *= numerators[term] / denominators[term]);
        }
        divergence
    }

    fn from_variances(variances: &[f64]) -> Option<Self> {
        let rings = Vec::from_iter((1..=RING_COUNT).map(|ring| {
            let members = (1..PATCH_LEN)
                .filter(|&index| (get_frequency(index).round() as usize).min(RING_COUNT) == ring);
            let count = members.clone().count() as f64;
            let frequency = members.clone().map(get_frequency).sum::<f64>() / count;
            (frequency, members.map(|index| variances[index]).sum::<f64>() / count)
        }));
        let coefficients = [rings[RING_COUNT - 1].1, rings[2].1, rings[0].1 / 2.0];
        let mut best = None;
        let mut min_divergence = f64::INFINITY;
        for cutoff in (0..CUTOFF_COUNT).map(|step| MIN_CUTOFF * CUTOFF_STEP.powi(step)) {
            for low_pass_exponent in LOW_PASS_EXPONENTS {
                for scene_exponent in SCENE_EXPONENTS {
                    let mut fit = Self { coefficients, cutoff, low_pass_exponent, scene_exponent };
                    let divergence = fit.fit_coefficients(&rings);
                    if divergence < min_divergence {
                        (best, min_divergence) = (Some(fit), divergence);
                    }
                }
            }
        }
        best
    }
}

fn get_frequency(index: usize) -> f64 {
    (((index / SIDE).pow(2) + (index % SIDE).pow(2)) as f64).sqrt()
}

impl NoiseEstimator {
    /// Estimates the spectrum of the noise in the images of `plane`, from which `self` was made.
    /// Returns `None` if the noise is white, or cannot be told from the scene.
    pub(crate) fn fit_spectrum(
        &self,
        plane: &Plane<'_>,
        frame_axis: Option<usize>,
    ) -> Result<Option<NoiseSpectrum>> {
        let axes = select_image_axes(plane.extent, frame_axis);
        let Some(axes) = axes.filter(|_| !self.patch_stats.is_empty()) else { return Ok(None) };
        let size = plane.make_size(&axes, SIDE);
        let mut sample =
            plane.sample_patches(&size, MAX_PATCH_COUNT.min(plane.len() / VALUES_PER_PATCH));
        sample.remove_clipped(MAX_UNCLIPPED_FRACTION);
        if sample.infos.len() < MIN_PATCH_COUNT {
            return Ok(None);
        }
        let mut powers = project_rows(&sample.values, &make_cosine_basis(&[SIDE; 2])?);
        powers.iter_mut().for_each(|value| *value *= *value);
        let variances = measure_flat_variances(&powers);
        let Some(fit) = SpectralFit::from_variances(&variances) else { return Ok(None) };

        let ring_terms = (1..=RING_COUNT).map(|ring| fit.compute_terms(ring as f64));
        let find_max = |get_fraction: fn([f64; 3]) -> f64| {
            ring_terms.clone().map(get_fraction).fold(0.0, f64::max)
        };
        let fraction = find_max(|[white, low_pass, scene]| low_pass / (white + low_pass + scene));
        let fraction_without_white = find_max(|[_, low_pass, scene]| low_pass / (low_pass + scene));
        let [low_variance, high_variance] =
            WHITE_TEST_FREQUENCIES.map(|frequency| fit.compute_noise(frequency));
        let is_nearly_white =
            low_variance < MAX_WHITE_RATIO * high_variance && fraction < MAX_WHITE_FRACTION;
        let has_low_pass_term = fraction
            >= MIN_LOW_PASS_FRACTION + LOW_PASS_FRACTION_ERROR / sample.infos.len() as f64
            || is_nearly_white
                && fit.cutoff >= MIN_WEAK_CUTOFF
                && fraction >= MIN_WEAK_LOW_PASS_FRACTION
                && fraction_without_white >= MIN_LOW_PASS_FRACTION;

        let ratios = Vec::from_iter((0..PATCH_LEN).map(|index| match index {
            0 => 1.0,
            _ => variances[index] / fit.compute_terms(get_frequency(index)).iter().sum::<f64>(),
        }));
        let mut tested = Vec::from_iter((1..PATCH_LEN).filter(|&index| get_frequency(index) > 1.0));
        tested.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
        tested.truncate(TESTED_FREQUENCY_COUNT);
        let squared_error = tested.iter().map(|&index| ratios[index].ln().powi(2)).sum::<f64>();
        let sum_tested = |patch: &[f64]| {
            tested.iter().map(|&index| patch[index] / variances[index]).sum::<f64>()
        };
        let mut patch_powers = Vec::from_iter(powers.chunks(PATCH_LEN).map(sum_tested));
        let [lowest, flat, highest] = [0.02, 0.12, 0.995]
            .map(|fraction| select_quantile(&mut patch_powers, fraction).unwrap_or(0.0));
        let log_error = (squared_error / tested.len() as f64).sqrt();
        if !has_low_pass_term || log_error > MAX_LOG_ERROR {
            return Ok(None);
        }

        let noise_variances =
            Vec::from_iter((0..PATCH_LEN).map(|index| {
                fit.compute_noise(get_frequency(index)) * smooth_ratio(&ratios, index)
            }));
        if !self.has_noise_in_small_patches(&noise_variances, fit.cutoff) {
            return Ok(None);
        }
        let mut autocorrelation = compute_autocovariance(&noise_variances)?;
        let variance = autocorrelation[autocorrelation.len() / 2];
        let has_white_floor = fit.coefficients[0] > MAX_WHITE_VARIANCE_FRACTION * variance;
        if fit.cutoff < MIN_NOISE_CUTOFF || fit.cutoff < MIN_WEAK_CUTOFF && has_white_floor {
            return Ok(None);
        }
        autocorrelation.iter_mut().for_each(|value| *value /= variance);
        let center_offset = compute_center_offset(plane.extent, &size);
        let weights = make_power_weights(&variances, &noise_variances, variance);
        let weighted_powers = project_rows(&powers, &weights);
        let patch_stats = sample.infos.iter().zip(weighted_powers.as_chunks().0).map(
            |(info, &[signal_power, noise_power])| {
                let offset = info.start + center_offset;
                PatchStats {
                    offset,
                    mean: info.mean,
                    signal_power,
                    noise_power,
                    ..Default::default()
                }
            },
        );
        let mut means = Vec::from_iter(sample.infos.iter().map(|info| info.mean));
        let [darkest, brightest] =
            [0.05, 0.95].map(|fraction| select_quantile(&mut means, fraction).unwrap_or(0.0));
        let mean_sigma = (noise_variances[0] / PATCH_LEN as f64).sqrt();
        let is_marginal = !is_nearly_white && fraction < MIN_CLEAR_LOW_PASS_FRACTION;
        let max_spread = if is_marginal { MAX_MARGINAL_POWER_SPREAD } else { MAX_POWER_SPREAD };
        let is_decidable = is_nearly_white
            || sample.infos.len() >= MIN_STATIONARY_PATCH_COUNT
                && (!is_marginal || log_error < MAX_MARGINAL_LOG_ERROR);
        Ok(Some(NoiseSpectrum {
            is_stationary: is_decidable && flat < max_spread * lowest,
            sigma: variance.sqrt() / self.scale,
            white_sigma: low_variance.sqrt() / self.scale,
            is_nearly_white,
            has_scene: highest > MIN_SCENE_CONTRAST * flat
                || brightest - darkest > MIN_MEAN_RANGE * mean_sigma,
            shape: size.iter().map(|side| 2 * side - 1).collect(),
            autocorrelation,
            estimator: Self {
                patch_stats: patch_stats.collect(),
                floor_variance: variance,
                variance,
                ..*self
            },
        }))
    }

    /// Returns true if nearly all of this estimator's patches, which are smaller than `SIDE`, have
    /// the power that noise with these DCT `variances` and `cutoff` would give them.
    fn has_noise_in_small_patches(&self, variances: &[f64], cutoff: f64) -> bool {
        // The lowest frequencies only change the mean of a small patch.
        let indices = (0..PATCH_LEN).filter(|&index| get_frequency(index) > 1.5);
        let expected_power =
            indices.clone().map(|index| variances[index]).sum::<f64>() / indices.count() as f64;
        let mut powers = Vec::from_iter(
            self.patch_stats.iter().map(|stats| stats.signal_power.midpoint(stats.noise_power)),
        );
        let min_ratio = MIN_SMALL_PATCH_RATIO * (cutoff / SMALL_PATCH_CUTOFF).min(1.0);
        select_quantile(&mut powers, SMALL_PATCH_QUANTILE)
            .is_some_and(|power| power > min_ratio * expected_power)
    }
}

/// Returns the mean of each squared DCT coefficient over the flattest patches of `powers`. Patches
/// are ranked by their other coefficients, so the selection does not bias the mean.
fn measure_flat_variances(powers: &[f64]) -> Vec<f64> {
    let patches = powers.chunks(PATCH_LEN);
    let compute_median = |index: usize| {
        let mut column = Vec::from_iter(patches.clone().step_by(8).map(|patch| patch[index]));
        select_quantile(&mut column, 0.5).unwrap_or(0.0).max(f64::EPSILON)
    };
    let mut variances = Vec::from_iter((0..PATCH_LEN).map(compute_median));
    for _ in 0..3 {
        // The weights favour the strong frequencies, except the lowest, which gradients occupy.
        let floor = 2.0 * select_quantile(&mut variances.clone(), 0.25).unwrap_or(0.0);
        let weights = Vec::from_iter((0..PATCH_LEN).map(|index| match get_frequency(index) {
            ..=1.0 => 0.0,
            frequency => 1.0 / (variances[index] + floor) / (1.0 + frequency).sqrt(),
        }));
        let compute_score =
            |patch: &[f64]| patch.iter().zip(&weights).map(|(a, b)| a * b).sum::<f64>();
        let scores = Vec::from_iter(patches.clone().map(compute_score));
        let max_score = select_quantile(&mut scores.clone(), FLAT_FRACTION).unwrap_or(0.0);
        let mut sums = [0.0; PATCH_LEN];
        let mut counts = [0.0f64; PATCH_LEN];
        for (patch, score) in patches.clone().zip(scores) {
            for index in 0..PATCH_LEN {
                let is_flat =
                    score - weights[index] * (patch[index] - variances[index]) <= max_score;
                sums[index] += if is_flat { patch[index] } else { 0.0 };
                counts[index] += f64::from(u8::from(is_flat));
            }
        }
        variances =
            (0..PATCH_LEN).map(|index| (sums[index] / counts[index]).max(f64::EPSILON)).collect();
    }
    variances
}

/// Returns the geometric mean of the bounded `ratios` over the 3×3 frequencies around `index`.
fn smooth_ratio(ratios: &[f64], index: usize) -> f64 {
    let list_adjacent = |center: usize| center.saturating_sub(1)..SIDE.min(center + 2);
    let logarithms = list_adjacent(index / SIDE)
        .flat_map(|row| list_adjacent(index % SIDE).map(move |column| ratios[row * SIDE + column]))
        .map(|ratio| ratio.clamp(MAX_ANISOTROPY.recip(), MAX_ANISOTROPY).ln());
    (logarithms.clone().sum::<f64>() / logarithms.count() as f64).exp()
}

/// Returns two rows of weights, which turn a patch's squared coefficients into its signal power and
/// noise power. Both are `variance` for a flat patch. Even and odd coefficients are independent.
fn make_power_weights(variances: &[f64], noise_variances: &[f64], variance: f64) -> Tensor<f64, 2> {
    let mut weights = Tensor::zeros([2, PATCH_LEN]);
    let mut totals = [0.0; 2];
    for index in 1..PATCH_LEN {
        let row = usize::from((index / SIDE + index % SIDE) % 2 == 1 && get_frequency(index) > 2.5);
        let noise_fraction = (noise_variances[index] / variances[index]).min(1.0);
        let weight = noise_fraction.powi(2) * (noise_variances[index] / variance).min(1.0);
        weights[[row, index]] = weight * variance / variances[index];
        totals[row] += weight;
    }
    Tensor::from_fn(weights.shape(), |index| weights[index] / totals[index[0]])
}

/// Returns the autocovariance, for lags below `SIDE`, of noise with these DCT `variances`. The patch
/// window blurs the spectrum, which Richardson-Lucy deconvolution undoes.
fn compute_autocovariance(variances: &[f64]) -> Result<Vec<f64>> {
    let basis = make_cosine_basis::<f64>(&[SIDE])?;
    // The spectrum is sampled at the centres of `SIDE` equal bands.
    let cosines = Tensor::from_fn([2 * SIDE - 1, SIDE], |[lag, band]| {
        (PI * (band as f64 + 0.5) * (lag as f64 + 1.0 - SIDE as f64) / SIDE as f64).cos()
            / SIDE as f64
    });
    let blur = Tensor::from_fn([SIDE; 2], |[frequency, band]| {
        let compute_term = |index: usize| {
            let [first, second] = [index / SIDE, index % SIDE];
            basis[[frequency, first]]
                * basis[[frequency, second]]
                * cosines[[first + SIDE - 1 - second, band]]
        };
        (0..PATCH_LEN).map(compute_term).sum::<f64>().max(0.0)
    });
    let apply_separable = |matrix: &Tensor<f64, 2>, values: &Tensor<f64, 2>| {
        matrix.batched_product(values)?.batched_product(&matrix.batched_adjoint())
    };
    let measured = Tensor::from_row_major([SIDE; 2], variances.to_vec());
    let mut spectrum = measured.clone();
    for _ in 0..DECONVOLUTION_ITERATIONS {
        let blurred = apply_separable(&blur, &spectrum)?;
        let ratios = Tensor::from_fn([SIDE; 2], |index| {
            measured[index] / blurred[index].max(f64::MIN_POSITIVE)
        });
        let factors = apply_separable(&blur.batched_adjoint(), &ratios)?;
        spectrum = Tensor::from_fn([SIDE; 2], |index| spectrum[index] * factors[index]);
    }
    Ok(apply_separable(&cosines, &spectrum)?.into_vec())
}
