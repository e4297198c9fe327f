//! Estimation of a signal's noise model. Each stage is measured on the output of the one before.

use rayon::prelude::*;

use super::bands::{BandRegression, MIN_BAND_COUNT, compute_full_basis};
use super::components::{fit_spectrum, measure_band_components, measure_components};
use super::stabilizer::map_in_place;
use super::subspace::{compute_signal_subspace, has_correlated_bands};
use super::whitening::StabilizedChannels;
use super::{ChannelNoise, ComponentNoise, SignalNoise, WhitenedSignal};
use crate::restore::denoise::settings::{Denoise, Protocol};
use crate::signal::{
    NoiseEstimator, NoiseSpectrum, Plane, PoissonGaussianModel, VarianceModel, detect_clipping,
    estimate_center_and_step, select_image_axes, select_quantile,
};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::{Tensor, compute_sum_of_squares};
use crate::{Real, Result};

/// A band's regression residual is its noise, up to the first multiple of the less precise spatial
/// estimate. Above the second, it is mostly signal that the other bands do not predict.
const RESIDUAL_RATIOS: [f64; 2] = [1.25, 1.7];
/// A band is unrelated to the others if its residual has more than this fraction of its variance. The
/// residual then includes its fine texture, and only the spatial estimate tells that from noise.
const MAX_RESIDUAL_FRACTION: f64 = 0.4;
/// A band's variance model is rejected if its sigma is this many times the residual's.
const MAX_MODEL_RATIO: f64 = 1.2;

/// Correlated noise leaves under this fraction of the finest texture's sigma to white noise.
const MAX_WHITE_FRACTION: f64 = 0.5;
/// A channel's range lies between its quantiles at this fraction from each end, in a sample of
/// `RANGE_SAMPLE_COUNT` values.
const RANGE_QUANTILE: f64 = 0.002;
const RANGE_SAMPLE_COUNT: usize = 1 << 14;
/// The black levels that are tried in turn, in ranges below the range. Photographs with dark regions
/// needed 0.003 to 0.01.
const BLACK_MARGINS: [f64; 2] = [0.005, 0.05];

/// The noise of a channel on its own.
#[derive(Clone, Copy)]
struct ChannelLevel {
    /// With a variance model, it is only known to be positive.
    sigma: f64,
    variance: Option<VarianceModel>,
    is_correlated: bool,
    /// False if neither white nor stationary correlated noise explains the finest texture.
    is_explained: bool,
}

impl ChannelLevel {
    fn from_sigma(sigma: f64) -> Self {
        Self { sigma, variance: None, is_correlated: false, is_explained: true }
    }

    fn from_photons(model: PoissonGaussianModel) -> Self {
        Self::from_variance(VarianceModel::Photons(model))
    }

    fn from_variance(model: VarianceModel) -> Self {
        let sigma = match model {
            VarianceModel::Photons(model) => model.gain,
            VarianceModel::Speckle(model) => model.min_intensity,
        };
        Self { variance: Some(model), ..Self::from_sigma(sigma) }
    }
}

/// Estimates the noise of `planes`, `[channels, extent...]`, and whitens them.
pub(in crate::restore::denoise) fn estimate_and_whiten<T: Real>(
    settings: &Denoise<'_>,
    planes: Vec<T>,
    extent: &[usize],
) -> Result<(SignalNoise, WhitenedSignal<T>)> {
    let length: usize = extent.iter().product();
    let channel_count = planes.len() / length;
    let is_refined = settings.options.protocol == Protocol::Refined;
    let has_bands = channel_count >= MIN_BAND_COUNT;
    let sigma = settings.options.sigma;
    let residuals =
        if sigma.is_none() && has_bands { measure_residuals(&planes, extent)? } else { Vec::new() };
    let measure_channel = |(index, plane): (usize, &[T])| match sigma {
        Some(sigma) => Ok(ChannelLevel::from_sigma(sigma)),
        None if has_bands => {
            measure_band(plane, extent, residuals.get(index).unwrap_or(&UNKNOWN_RESIDUAL))
        }
        None => measure_color(settings, plane, extent),
    };
    let levels = planes.par_chunks(length).enumerate().erase_joins().map(measure_channel);
    let mut levels = levels.collect::<Result<Vec<_>>>()?;
    if is_refined
        && levels.iter().any(|level| level.variance.is_none())
        && 2 * levels.iter().filter(|level| !level.is_explained).count() > channel_count
        && let Some(models) = fit_correlated_photons(settings, &planes, extent)?
    {
        levels = models.into_iter().map(ChannelLevel::from_photons).collect();
    }
    // Levels that were measured in different ways would turn the first component away from luma.
    if levels.iter().any(|level| level.is_correlated)
        && levels.iter().any(|level| level.variance.is_none())
    {
        let max_sigma = levels.iter().map(|level| level.sigma).fold(0.0, f64::max);
        let to_common = |level: &ChannelLevel| {
            ChannelLevel::from_sigma(if level.sigma > 0.0 { max_sigma } else { 0.0 })
        };
        levels = levels.iter().map(to_common).collect();
    }
    let channels = planes.par_chunks(length).zip(&levels).erase_joins();
    let channels: Vec<_> = channels.map(|(plane, level)| describe_channel(plane, level)).collect();
    // Low counts are independent between channels and pixels, and have no patch of Gaussian noise.
    let measures_components = sigma.is_none()
        && !has_bands
        && planes.chunks(length).any(|plane| PoissonGaussianModel::fit_low_counts(plane).is_none());

    let clipped = (measures_components && channel_count > 1)
        .then(|| flag_clipped(&planes, &channels))
        .flatten();
    let stabilized = StabilizedChannels::new(planes, &channels, extent)?;
    let subspace =
        (has_bands && is_refined).then(|| compute_signal_subspace(&stabilized.planes, extent));
    let subspace = subspace.transpose()?;
    // The other bands predict correlated noise, so the regression has underestimated it.
    let is_correlated = match &subspace {
        Some(basis) if sigma.is_none() => has_correlated_bands(&stabilized.planes, basis, extent)?,
        _ => false,
    };
    let basis = match subspace.filter(|_| !is_correlated) {
        Some(basis) => basis,
        None => compute_full_basis(&stabilized.planes, channel_count, is_refined)?,
    };
    let missing = measures_components.then(|| stabilized.list_incomplete_pixels(length));
    let mut whitened = stabilized.project(&basis);
    let describe_component = |plane: &[T]| ComponentNoise {
        mean: compute_mean(plane),
        sigma: 1.0,
        autocorrelation: Vec::new(),
    };
    let components = whitened.planes.chunks(length).map(describe_component).collect();
    let mut noise = SignalNoise {
        channels,
        basis,
        components,
        levels: None,
        lag_shape: Vec::new(),
        leading_variance: 0.0,
    };
    if let Some(mut missing) = missing {
        // Mixing the channels hides their clipping, whose reduced noise would set the level.
        if let Some(mut clipped) = clipped {
            clipped.iter_mut().zip(missing).for_each(|(flag, is_missing)| *flag |= is_missing);
            missing = clipped;
        }
        measure_components(settings, &mut noise, &whitened.planes, &missing, extent)?;
    } else if is_correlated {
        measure_band_components(&mut noise, &whitened.planes, extent)?;
    }
    noise.standardize_components(&mut whitened.planes);
    noise.leading_variance = compute_sum_of_squares(&whitened.planes[..length]) / length as f64;
    Ok((noise, whitened))
}

/// Returns true for each pixel with a clipped channel, unless those are none or the majority.
fn flag_clipped<T: Real>(planes: &[T], channels: &[ChannelNoise]) -> Option<Vec<bool>> {
    let mut flags = memory::filled(false, planes.len() / channels.len());
    for (plane, channel) in planes.chunks(flags.len()).zip(channels) {
        for (flag, value) in flags.iter_mut().zip(plane) {
            *flag |= channel.clip_levels.contains(&Some(value.to_double()));
        }
    }
    (1..flags.len() / 2).contains(&flags.iter().filter(|&&flag| flag).count()).then_some(flags)
}

fn compute_mean<T: Real>(plane: &[T]) -> f64 {
    Tensor::from_row_major([plane.len()], plane).sum().to_double() / plane.len() as f64
}

/// Completes a channel's noise with its mean and clipping levels, over the values that it includes.
fn describe_channel<T: Real>(plane: &[T], level: &ChannelLevel) -> ChannelNoise {
    let ChannelLevel { sigma, variance, .. } = *level;
    let center = estimate_center_and_step(plane).0;
    let mut channel = ChannelNoise { center, sigma, variance, clip_levels: [None; 2] };
    if sigma == 0.0 {
        return channel;
    }
    let forward = channel.make_forward::<T>();
    let is_included = |value: &T| !forward(value.to_double()).is_nan();
    let is_complete = plane.iter().all(is_included);
    let copy =
        if is_complete { Vec::new() } else { plane.iter().copied().filter(is_included).collect() };
    let included = if is_complete { plane } else { &copy };
    let mut described = ChannelNoise {
        clip_levels: detect_clipping(included),
        center: compute_mean(included),
        ..channel
    };
    let count = included.len().max(1) as f64;
    if let Some(model) = variance {
        let mean = included.iter().map(|value| value.to_double() / count).sum();
        described.sigma = model.compute_sigma(mean).max(f64::MIN_POSITIVE);
    }
    if variance.is_some() || !described.center.is_finite() {
        let shift = included.iter().map(|value| forward(value.to_double())).sum::<f64>() / count;
        channel.shift_center(shift);
        described.center = channel.center;
    }
    described
}

/// The residual of a band's regression on the other bands.
struct BandResidual {
    /// It is infinite for a duplicate, which still has noise.
    sigma: f64,
    /// True if the other bands predict most of this one.
    is_related: bool,
}

const UNKNOWN_RESIDUAL: BandResidual = BandResidual { sigma: f64::INFINITY, is_related: false };

/// Returns each band's residual, or none if there are too few pixels.
fn measure_residuals<T: Real>(planes: &[T], extent: &[usize]) -> Result<Vec<BandResidual>> {
    let length: usize = extent.iter().product();
    let mut residuals = Vec::new();
    for block_len in BandRegression::list_block_lens(planes.len() / length, length) {
        let block = &planes[residuals.len() * length..][..block_len * length];
        let normalize = |plane: &[T]| {
            let (center, sigma) = estimate_center_and_step(plane);
            ChannelNoise { center, sigma, variance: None, clip_levels: [None; 2] }
        };
        let channels = Vec::from_iter(block.chunks(length).map(normalize));
        let normalized = StabilizedChannels::new(memory::copy_to_vec(block), &channels, extent)?;
        let regression = BandRegression::fit(&normalized.planes, block_len)?;
        // If most bands that vary are predicted exactly, the data has a low rank and no noise.
        let varying_count = channels.iter().filter(|channel| channel.sigma > 0.0).count();
        let noisy_count = regression.sigmas.iter().filter(|&&sigma| sigma > 0.0).count();
        let exact_sigma = if 2 * noisy_count < varying_count { 0.0 } else { f64::INFINITY };
        residuals.extend(channels.iter().enumerate().map(|(band, channel)| {
            let sigma = regression.sigmas[band];
            BandResidual {
                sigma: if sigma > 0.0 { sigma * channel.sigma } else { exact_sigma },
                is_related: regression.residual_fractions[band] <= MAX_RESIDUAL_FRACTION,
            }
        }));
    }
    Ok(residuals)
}

/// Measures one of many bands.
fn measure_band<T: Real>(
    values: &[T],
    extent: &[usize],
    residual: &BandResidual,
) -> Result<ChannelLevel> {
    let plane = Plane::new(values, extent);
    let mut estimator = NoiseEstimator::from_patches(&plane)?;
    let is_predicted = residual.sigma <= RESIDUAL_RATIOS[1] * estimator.estimate_max_sigma();
    if !is_predicted {
        estimator = estimator.apply_bounds(&plane)?;
    }
    let variance = PoissonGaussianModel::fit_low_counts(values)
        .map(VarianceModel::Photons)
        .or_else(|| estimator.fit_variance_model());
    let is_within_residual = |model: &VarianceModel| {
        describe_channel(values, &ChannelLevel::from_variance(*model)).sigma
            < MAX_MODEL_RATIO * residual.sigma
    };
    Ok(match variance.filter(is_within_residual) {
        Some(model) => ChannelLevel::from_variance(model),
        None if is_predicted => {
            let spatial_sigma = match residual.is_related {
                true => estimator.estimate_max_sigma(),
                false => estimator.estimate_sigma(),
            };
            ChannelLevel::from_sigma(residual.sigma.min(RESIDUAL_RATIOS[0] * spatial_sigma))
        }
        None => ChannelLevel::from_sigma(estimator.estimate_sigma()),
    })
}

/// Measures a grey or colour channel. The components later correct its level.
fn measure_color<T: Real>(
    settings: &Denoise<'_>,
    values: &[T],
    extent: &[usize],
) -> Result<ChannelLevel> {
    let plane = Plane::new(values, extent);
    let estimator = NoiseEstimator::from_patches(&plane)?;
    if let Some(model) = PoissonGaussianModel::fit_low_counts(values) {
        return Ok(ChannelLevel::from_photons(model));
    }
    let estimator = estimator.apply_bounds(&plane)?;
    // Photon noise is stationary only after stabilization, so the components test that.
    let spectrum =
        fit_spectrum(settings, &estimator, &plane)?.filter(NoiseSpectrum::is_distinctly_correlated);
    let is_correlated = spectrum.is_some();
    // Correlated noise has few degrees of freedom in a patch, so edges can pass for a gain.
    let is_stationary = spectrum.as_ref().is_some_and(|spectrum| spectrum.is_stationary);
    let is_white =
        estimator.estimate_sigma() >= MAX_WHITE_FRACTION * estimator.estimate_max_sigma();
    let estimator = spectrum.map_or(estimator, |spectrum| spectrum.estimator);
    Ok(ChannelLevel {
        sigma: estimator.estimate_max_sigma(),
        variance: estimator.fit_variance_model().filter(|_| !is_stationary),
        is_correlated,
        is_explained: is_stationary || is_white,
    })
}

/// Returns a model for each of `planes` if most of them have stationary correlated noise after a
/// square root, as demosaicked photon noise does. Without that, only the darkest patches are flat.
fn fit_correlated_photons<T: Real>(
    settings: &Denoise<'_>,
    planes: &[T],
    extent: &[usize],
) -> Result<Option<Vec<PoissonGaussianModel>>> {
    if select_image_axes(extent, settings.frame_axis).is_none() {
        return Ok(None);
    }
    let length: usize = extent.iter().product();
    let sample = planes.iter().step_by(planes.len().div_ceil(RANGE_SAMPLE_COUNT) | 1);
    let mut sample =
        Vec::from_iter(sample.map(|value| value.to_double()).filter(|value| value.is_finite()));
    let [low, high] = [RANGE_QUANTILE, 1.0 - RANGE_QUANTILE]
        .map(|fraction| select_quantile(&mut sample, fraction).unwrap_or(0.0));
    let range = high - low;
    if !range.is_normal() {
        return Ok(None);
    }
    let measure_gain = |values: &[T], offset: f64| -> Result<Option<f64>> {
        let mut roots = memory::copy_to_vec(values);
        map_in_place(&mut roots, |value| 2.0 * ((value - offset) / range).sqrt());
        let plane = Plane::new(&roots, extent);
        let spectrum = fit_spectrum(settings, &NoiseEstimator::from_patches(&plane)?, &plane)?;
        Ok(spectrum
            .filter(|spectrum| spectrum.is_stationary && spectrum.is_distinctly_correlated())
            .filter(|spectrum| spectrum.estimator.is_gain_confirmed())
            .map(|spectrum| range * spectrum.sigma.powi(2)))
    };
    for offset in BLACK_MARGINS.map(|margin| low - margin * range) {
        let gains = planes.chunks(length).map(|values| measure_gain(values, offset));
        let gains = gains.collect::<Result<Vec<_>>>()?;
        if 2 * gains.iter().flatten().count() > gains.len() {
            let min_gain = gains.iter().flatten().copied().fold(f64::INFINITY, f64::min);
            let make_model = |gain: &Option<f64>| {
                PoissonGaussianModel::from_darkest(gain.unwrap_or(min_gain), offset, low)
            };
            return Ok(Some(gains.iter().map(make_model).collect()));
        }
    }
    Ok(None)
}
