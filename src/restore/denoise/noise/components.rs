//! Estimation of the noise in the principal components of the channels.

use rayon::prelude::*;

use super::SignalNoise;
use crate::restore::denoise::settings::{Denoise, Protocol};
use crate::signal::{LevelMap, NoiseEstimator, NoiseSpectrum, Plane};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// The maximum ratio of the level of nearly white noise to that at its highest frequencies.
const MAX_NEARLY_WHITE_RATIO: f64 = 1.3;
/// A chroma component with a larger white sigma, relative to the channels', is not subsampled.
const MAX_SUBSAMPLED_SIGMA: f64 = 0.8;
/// The upper bound on the relative sigma of subsampled chroma that is treated as white.
const MAX_CHROMA_SIGMA: f64 = 3.0;
/// Chroma shows that the noise is correlated if luma's white sigma is under this fraction of its own.
const MAX_LUMA_WHITE_FRACTION: f64 = 0.5;
/// Demosaicking leaves all components with about the same noise. So a luma spectrum that texture makes
/// nonstationary is accepted, up to this multiple of chroma's sigma.
const MAX_LUMA_RATIO: f64 = 1.3;
/// Luma mixes all channels if each has at least this fraction of an equal weight in it.
const MIN_LUMA_WEIGHT: f64 = 0.5;

/// Returns the spectrum of correlated noise in `plane`, if the protocol uses one.
pub(super) fn fit_spectrum(
    settings: &Denoise<'_>,
    estimator: &NoiseEstimator,
    plane: &Plane<'_>,
) -> Result<Option<NoiseSpectrum>> {
    match settings.options.protocol {
        Protocol::Refined => estimator.fit_spectrum(plane, settings.frame_axis),
        Protocol::Paper => Ok(None),
    }
}

/// The white noise of a plane, and its spectrum if it has one.
struct PlaneNoise {
    estimator: NoiseEstimator,
    spectrum: Option<NoiseSpectrum>,
}

impl PlaneNoise {
    fn get_stationary_spectrum(&self) -> Option<&NoiseSpectrum> {
        self.spectrum.as_ref().filter(|spectrum| spectrum.is_stationary)
    }

    fn is_correlated(&self) -> bool {
        self.get_stationary_spectrum().is_some_and(NoiseSpectrum::is_distinctly_correlated)
    }
}

/// Measures the level map and each component's noise. `missing` marks the interpolated pixels.
pub(super) fn measure_components<T: Real>(
    settings: &Denoise<'_>,
    noise: &mut SignalNoise,
    planes: &[T],
    missing: &[bool],
    extent: &[usize],
) -> Result<()> {
    let measure_plane = |values: &[T], levels: Option<&LevelMap>| -> Result<PlaneNoise> {
        let mut copy = Vec::new();
        if levels.is_some() || !missing.is_empty() {
            copy = memory::copy_to_vec(values);
            copy.iter_mut()
                .zip(missing)
                .filter(|pair| *pair.1)
                .for_each(|(value, _)| *value = T::nan());
            levels.iter().for_each(|map| map.apply(&mut copy, |value, level| value / level));
        }
        let plane = Plane::new(if copy.is_empty() { values } else { &copy }, extent);
        let estimator = NoiseEstimator::from_patches(&plane)?.apply_bounds(&plane)?;
        Ok(PlaneNoise { spectrum: fit_spectrum(settings, &estimator, &plane)?, estimator })
    };
    let length: usize = extent.iter().product();
    let mut luma = measure_plane(&planes[..length], None)?;
    // A spectrum is accepted only if the level is constant.
    if !luma.is_correlated() {
        noise.levels = luma.estimator.fit_level_map(extent);
    }
    if noise.levels.is_some() {
        luma = measure_plane(&planes[..length], noise.levels.as_ref())?;
    }
    let mut measurements = vec![luma];
    for values in planes.chunks(length).skip(1) {
        measurements.push(measure_plane(values, noise.levels.as_ref())?);
    }
    let chroma_sigma = find_correlated_chroma_sigma(&measurements);
    let is_correlated = measurements[0].is_correlated() || chroma_sigma.is_some();
    let min_luma_sigma = find_min_luma_sigma(&measurements, &noise.basis);
    for (index, PlaneNoise { estimator, spectrum }) in measurements.into_iter().enumerate() {
        // Chroma may be all noise. JPEG and video subsample it, which leaves little white noise.
        let is_chroma_noise =
            index > 0 && (is_correlated || estimator.estimate_max_sigma() < MAX_SUBSAMPLED_SIGMA);
        let is_noise = |spectrum: &NoiseSpectrum| {
            spectrum.is_stationary && (spectrum.has_scene || is_chroma_noise)
                || chroma_sigma.is_some_and(|sigma| spectrum.sigma <= MAX_LUMA_RATIO * sigma)
        };
        let component = &mut noise.components[index];
        component.sigma = match spectrum.filter(is_noise) {
            Some(spectrum) if is_correlated => {
                noise.lag_shape = spectrum.shape;
                component.autocorrelation = spectrum.autocorrelation;
                spectrum.sigma
            }
            Some(spectrum) if spectrum.is_nearly_white => {
                spectrum.white_sigma.min(MAX_NEARLY_WHITE_RATIO * estimator.estimate_max_sigma())
            }
            Some(spectrum) if is_chroma_noise => spectrum.white_sigma.min(MAX_CHROMA_SIGMA),
            _ if index == 0 => estimator.estimate_sigma().max(min_luma_sigma),
            _ => estimator.estimate_sigma(),
        };
    }
    Ok(())
}

/// Measures the white noise of each of `planes`, the principal components of many bands.
pub(super) fn measure_band_components<T: Real>(
    noise: &mut SignalNoise,
    planes: &[T],
    extent: &[usize],
) -> Result<()> {
    let measure_sigma = |values: &[T]| Ok(NoiseEstimator::new(values, extent)?.estimate_sigma());
    let sigmas = planes.par_chunks(extent.iter().product()).erase_joins().map(measure_sigma);
    for (component, sigma) in noise.components.iter_mut().zip(sigmas.collect::<Result<Vec<_>>>()?) {
        component.sigma = sigma;
    }
    Ok(())
}

/// Returns a lower bound on the white noise of luma, the first of `measurements`. White noise in all
/// chroma components is independent between the channels, so it is also under luma's texture.
fn find_min_luma_sigma(measurements: &[PlaneNoise], basis: &Tensor<f64, 2>) -> f64 {
    let channel_count = measurements.len();
    let min_weight = MIN_LUMA_WEIGHT / (channel_count as f64).sqrt();
    if channel_count == 1 || (0..channel_count).any(|row| basis[[row, 0]].abs() < min_weight) {
        return 0.0;
    }
    let chroma_sigmas = measurements[1..].iter().map(|chroma| chroma.estimator.estimate_sigma());
    chroma_sigmas.fold(measurements[0].estimator.estimate_max_sigma(), f64::min)
}

/// Returns the least sigma of the stationary correlated noise in the chroma components, if the luma
/// component, the first of `measurements`, has little white noise. Chroma has the least texture.
fn find_correlated_chroma_sigma(measurements: &[PlaneNoise]) -> Option<f64> {
    let (luma, chromas) = measurements.split_first()?;
    // A stationary field without a scene, or on white noise, may as well be the signal.
    if luma.spectrum.as_ref().is_some_and(|spectrum| !spectrum.has_scene) {
        return None;
    }
    let spectra = chromas
        .iter()
        .filter(|chroma| chroma.estimator.estimate_max_sigma() < MAX_SUBSAMPLED_SIGMA)
        .filter_map(PlaneNoise::get_stationary_spectrum);
    let spectra = spectra.filter(|spectrum| !spectrum.is_nearly_white);
    let sigma = spectra.map(|spectrum| spectrum.sigma).reduce(f64::min)?;
    let is_white = luma.estimator.estimate_sigma() >= MAX_LUMA_WHITE_FRACTION * sigma
        || luma.get_stationary_spectrum().is_some_and(|spectrum| spectrum.is_nearly_white);
    (!is_white).then_some(sigma)
}
