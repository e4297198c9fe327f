//! Deconvolution: the noise estimate and the padded domain.

use super::blur::{Blur, BlurTerm, ObservedPlane, UncertainValue};
use super::defects::{find_hot_pixels, find_padding};
use super::shot_noise::ShotNoise;
use super::splitting::solve_by_splitting;
use super::{PlugAndPlay, Reconstructed};
use crate::restore::Denoise;
use crate::restore::denoise::estimate_scalar_noise;
use crate::restore::nonlocal::{Layout, fill_smoothly};
use crate::signal::{NoiseEstimator, Psf, estimate_center_and_step};
use crate::solver::Stop;
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::tensor::{Tensor, compute_max_abs_part, compute_sum_of_squares};
use crate::{Error, Real, Result};

/// The noise level is at least this fraction of the data's standard deviation, which bounds the
/// amplification of errors in the PSF and of rounding errors.
const MIN_RELATIVE_NOISE: f64 = 1e-3;
/// Under shot noise, the unit of the noise is at least this fraction of its root mean square.
const MIN_LEVEL_RATIO: f64 = 0.5;
/// A value with a larger variance, in that unit, gets less weight.
const MAX_UNWEIGHTED_VARIANCE: f64 = 1.2;
/// The sampling error of the noise's correlation.
const CORRELATION_MARGIN: f64 = 0.05;
/// A value this many median steps from the median is a fill value, such as netCDF's 9.97e36.
const MAX_DEVIATION_IN_STEPS: f64 = 1e12;
/// The peak memory, in copies of one padded signal.
const WORKSPACE_COPY_COUNT: f64 = 12.0;

/// Returns the padded length of an axis: the next even length with no prime factor above 5 that
/// holds every value that the blur reads.
fn compute_padded_length(length: usize, psf_side: usize) -> usize {
    let is_smooth = |candidate: &usize| 30u128.pow(25).is_multiple_of(*candidate as u128);
    let mut candidates = ((length + psf_side - 1).next_multiple_of(2)..).step_by(2);
    if psf_side == 1 { length } else { candidates.find(is_smooth).unwrap_or(length + psf_side) }
}

/// The affine map of a channel to zero median and unit noise.
struct ChannelScale {
    center: f64,
    sigma: f64,
    /// The standard deviation of the mapped values.
    signal_level: f64,
    /// The mapped zero, unless the channel has a negative value.
    lower_bound: f64,
}

/// The domain on which the signals of one shape are solved.
struct PaddedDomain<T: Real> {
    extent: Vec<usize>,
    /// The offset in a padded plane of each value of an input plane.
    offsets: Vec<usize>,
    blur: Blur<T>,
    /// The correlation of adjacent values along the last axis, in blurred white noise.
    blur_correlation: f64,
}

impl<T: Real> PaddedDomain<T> {
    fn new(shape: &[usize], psf_shape: &[usize], psf: &[f64]) -> Result<Self> {
        let sides = shape[2..].iter().zip(psf_shape);
        let extent =
            Vec::from_iter(sides.map(|(&length, &side)| compute_padded_length(length, side)));
        memory::ensure_copies_fit::<T>(&extent, WORKSPACE_COPY_COUNT * shape[0] as f64)?;
        let strides = compute_row_major_strides(&extent);
        let get_margin = |axis: usize| (extent[axis] - shape[2 + axis]) / 2 * strides[axis];
        let origin: usize = (0..extent.len()).map(get_margin).sum();
        let mut offsets = compute_offsets(&shape[2..], &strides);
        offsets.iter_mut().for_each(|offset| *offset += origin);
        let rows = psf.chunks(psf_shape[psf_shape.len() - 1]);
        let products = rows.flat_map(|row| row.array_windows().map(|[a, b]| a * b));
        let blur_correlation = products.sum::<f64>() / compute_sum_of_squares(psf);
        Ok(Self { blur: Blur::new(psf_shape, psf, &extent)?, blur_correlation, extent, offsets })
    }

    /// Returns the noise's standard deviation. What the denoiser takes for correlated noise counts
    /// only if it is too rough to be blurred texture.
    fn estimate_sigma(&self, values: &[T], extent: &[usize]) -> Result<f64> {
        let model = estimate_scalar_noise(&Denoise::new(), &[&[1, 1], extent].concat(), values)?;
        let correlation = model.correlations()[0];
        let is_correlated =
            correlation > 0.0 && correlation < self.blur_correlation - CORRELATION_MARGIN;
        let max_white_sigma = NoiseEstimator::new(values, extent)?.estimate_max_sigma();
        Ok(max_white_sigma.max(if is_correlated { model.sigma()[[0, 0]] } else { 0.0 }))
    }

    /// Pads and scales one channel, whose noise is estimated unless `sigma` is given.
    fn load_plane(
        &self,
        values: &[T],
        extent: &[usize],
        sigma: Option<f64>,
    ) -> Result<(ObservedPlane<T>, ChannelScale)> {
        let (center, step) = estimate_center_and_step(values);
        let max_deviation = if step > 0.0 { MAX_DEVIATION_IN_STEPS * step } else { f64::MAX };
        let mut known = (values.iter().map(|value| value.to_double() - center).zip(&self.offsets))
            .filter(|(deviation, _)| deviation.abs() <= max_deviation);
        let peak = known.clone().fold(f64::MIN_POSITIVE, |peak, (value, _)| value.abs().max(peak));
        let mut plane: Vec<T> = memory::zeroed(&self.extent)?;
        let mut missing = memory::filled(true, plane.len());
        let mut sum_of_squares = 0.0;
        for (deviation, &offset) in known.clone() {
            plane[offset] = T::from_double(deviation / peak);
            missing[offset] = false;
            sum_of_squares += (deviation / peak).powi(2);
        }
        let known_count = known.clone().count();
        ensure!(known_count > 0, Error::invalid_data("signals", "a channel has no known value"));
        let layout = Layout { channel_count: 1, extent: &self.extent, frame_axis: None };
        fill_smoothly(&mut plane, &missing, layout)?;

        let deviation = (sum_of_squares / known_count as f64).sqrt();
        let mut intensities = memory::copy_to_vec(&plane);
        self.blur.filter_plane(&mut intensities, |gain| gain)?;
        let shot_noise = sigma
            .is_none()
            .then(|| ShotNoise::fit(&plane, &intensities, &missing, &self.extent))
            .flatten();
        let get_variance = |offset: usize| match shot_noise {
            _ if missing[offset] => f64::INFINITY,
            Some(noise) => {
                noise.compute_variance(plane[offset].max(intensities[offset]).to_double())
            }
            None => 0.0,
        };
        let noise_level = match (sigma, shot_noise) {
            (Some(sigma), _) => sigma / peak,
            (None, None) => (self.estimate_sigma(values, extent)? / peak)
                .max(self.blur.measure_noise(&plane, &missing)?),
            (None, Some(_)) => {
                let variances =
                    (0..plane.len()).map(get_variance).filter(|variance| variance.is_finite());
                let mean_level = (variances.sum::<f64>() / known_count as f64).sqrt();
                (self.estimate_sigma(values, extent)? / peak).max(MIN_LEVEL_RATIO * mean_level)
            }
        };
        let noise_level = noise_level.max(MIN_RELATIVE_NOISE * deviation).max(f64::EPSILON);
        let variances =
            (0..plane.len()).map(|offset| (offset, get_variance(offset) / noise_level.powi(2)));
        let known_values = || plane.iter().zip(&missing).filter(|pair| !pair.1).map(|pair| *pair.0);
        let maximum = known_values().fold(T::neg_infinity(), T::max);
        let is_saturated = known_values().filter(|&value| value == maximum).count() > 1;
        let to_unit_noise = |value: T| T::from_double(value.to_double() / noise_level);
        let find_uncertainty = |(offset, variance): (usize, f64)| {
            if is_saturated && plane[offset] == maximum && !missing[offset] {
                Some(UncertainValue::saturated(offset, to_unit_noise(maximum)))
            } else {
                (variance > MAX_UNWEIGHTED_VARIANCE).then(|| UncertainValue::new(offset, variance))
            }
        };
        let uncertain = variances.filter_map(find_uncertainty).collect();
        plane.iter_mut().for_each(|value| *value = to_unit_noise(*value));
        let sigma = noise_level * peak;
        let is_non_negative = known.all(|(deviation, _)| deviation >= -center);
        let lower_bound = if is_non_negative { -center / sigma } else { f64::NEG_INFINITY };
        let scale =
            ChannelScale { center, sigma, signal_level: deviation / noise_level, lower_bound };
        Ok((ObservedPlane { values: plane, uncertain }, scale))
    }
}

/// [`PlugAndPlay::deconvolve`] for run-time shapes.
pub(crate) fn deconvolve_signals<T: Real>(
    settings: &PlugAndPlay<'_>,
    shape: &[usize],
    values: &[T],
    psf: &Psf,
) -> Result<Reconstructed<Vec<T>>> {
    let mut control = settings.make_control()?;
    ensure!(
        shape.len() > 2 && !values.is_empty(),
        Error::invalid_shape("signals", shape, "must have values, and at least one extent axis")
    );
    psf.ensure_fits(&shape[2..])?;
    let domain = PaddedDomain::<T>::new(shape, &psf.shape, &psf.values)?;
    let [channel_count, signal_count] = [shape[0], shape[1]];
    let layout = Layout { channel_count, extent: &domain.extent, frame_axis: None };
    let plane_len = domain.offsets.len();
    let mut restored = memory::zeroed(shape)?;
    let mut noise = Tensor::try_zeros([channel_count, signal_count])?;
    let mut stop = Stop::Converged;
    for signal in 0..signal_count {
        let get_start = |channel: usize| (channel * signal_count + signal) * plane_len;
        let mut paddings = Vec::new();
        let load_channel = |channel| {
            let mut values = memory::copy_to_vec(&values[get_start(channel)..][..plane_len]);
            let padding = find_padding(&values, &shape[2..], psf);
            paddings.push(padding);
            values
                .iter_mut()
                .filter(|value| Some(**value) == padding)
                .for_each(|value| *value = T::nan());
            let (_, step) = estimate_center_and_step(&values);
            for offset in find_hot_pixels(&values, &shape[2..], psf, step) {
                values[offset] = T::nan();
            }
            domain.load_plane(&values, &shape[2..], settings.options.sigma)
        };
        let (planes, scales): (Vec<_>, Vec<_>) =
            (0..channel_count).map(load_channel).collect::<Result<_>>()?;
        let mut estimate = Vec::from_iter(planes.iter().flat_map(|plane| &plane.values).copied());
        let signal_level = scales.iter().map(|scale| scale.signal_level).fold(0.0, f64::max);
        let lower_bounds = Vec::from_iter(scales.iter().map(|scale| scale.lower_bound));
        let data_term = &mut BlurTerm { blur: &domain.blur, planes };
        stop = stop.max(solve_by_splitting(
            data_term,
            &mut estimate,
            layout,
            signal_level,
            &lower_bounds,
            &control,
        )?);
        if stop == Stop::Cancelled {
            control.limit = 1;
        }
        let estimates = estimate.chunks(estimate.len() / channel_count);
        for (channel, (estimate, scale)) in estimates.zip(scales).enumerate() {
            for (value, &offset) in restored[get_start(channel)..].iter_mut().zip(&domain.offsets) {
                let restored = estimate[offset].to_double() * scale.sigma + scale.center;
                let is_negative = restored < 0.0 && scale.lower_bound.is_finite();
                *value = if is_negative { T::zero() } else { T::from_double(restored) };
            }
            let pairs =
                restored[get_start(channel)..].iter_mut().zip(&values[get_start(channel)..]);
            for (value, &input) in pairs.take(plane_len) {
                *value = if paddings[channel] == Some(input) { input } else { *value };
            }
            noise[[channel, signal]] = scale.sigma;
        }
    }
    ensure!(compute_max_abs_part(&restored).is_finite(), Error::overflow::<T>("the result", shape));
    Ok(Reconstructed { signals: restored, noise, stop })
}
