//! The steps of denoising, on run-time shapes.

use super::learn::{learn_dictionary, make_pursuit};
use super::noise::{NoiseModel, SignalNoise, WhitenedSignal, estimate_and_whiten};
use super::outliers::repair_outliers;
use super::settings::{Denoise, DenoiseOptions, Method, Protocol};
use super::sparse_coding::code_patches;
use crate::dictionary::{Odct, PatchModel, make_default_modes};
use crate::restore::nonlocal::{
    Autocovariance, FilterOptions, Layout, remove_correlated_noise, remove_white_noise,
};
use crate::signal::{Tiling, WeightedSums, ensure_patch_fits, fit_patch_size};
use crate::support::error::{ensure, ensure_not_negative};
use crate::support::memory;
use crate::tensor::Tensor;
use crate::{Error, Real, Result, Scalar};

/// The maximum number of values in a patch. The size of the Gram matrix is quadratic in it.
const MAX_PATCH_LEN: usize = 1024;

/// The default patch side for one, two, three, and four or more axes longer than 1.
const PATCH_SIDES: [usize; 4] = [32, 8, 4, 3];
/// The default patch sides at a low SNR, where structure is detectable only over more samples.
const LOW_SNR_PATCH_SIDES: [usize; 4] = [64, 12, 5, 3];

/// The SNR is low if the data's variance is below this multiple of the noise's variance.
const LOW_SNR_VARIANCE_RATIO: f64 = 4.0;

/// The stride of [`Protocol::Refined`] is the patch side divided by this value.
const STRIDES_PER_SIDE: usize = 4;
/// The divisor from `MIN_LARGE_VALUE_COUNT` values, where it codes a quarter of an image's patches.
const LARGE_STRIDES_PER_SIDE: usize = 2;
const MIN_LARGE_VALUE_COUNT: usize = 20_000_000;
/// The lower bound on that stride, unless the patch side is smaller.
const MIN_STRIDE: usize = 2;

/// [`Protocol::Paper`] weights the noisy data by the estimate's range divided by this value.
const NOISY_WEIGHT_DIVISOR: f64 = 10.0;

pub(crate) struct DenoiseOutput<T: Scalar> {
    pub(crate) values: Vec<T>,
    /// The noise's standard deviation, `[channels, signals]`.
    pub(crate) noise: Tensor<f64, 2>,
    pub(crate) noise_model: NoiseModel,
    pub(crate) model: PatchModel<T::Real>,
    pub(crate) outlier_count: usize,
}

/// The signals of an input, whitened.
struct WhitenedInput<T> {
    signals: Vec<WhitenedSignal<T>>,
    noise_model: NoiseModel,
    /// Each signal with its outliers repaired. Empty unless that was requested.
    repaired: Vec<Vec<T>>,
    outlier_count: usize,
}

/// [`Denoise::run`], or [`Denoise::run_with`], for real values.
pub(crate) fn denoise_signals<T: Real>(
    settings: &Denoise<'_>,
    model: Option<&PatchModel<T>>,
    shape: &[usize],
    values: &[T],
) -> Result<DenoiseOutput<T>> {
    let options = &settings.options;
    validate_input(options, shape)?;
    let channel_count = shape[0];
    let signal_count = shape[1];
    let extent = &shape[2..];
    let plane_len: usize = extent.iter().product();
    if let Some(model) = model {
        ensure_patch_fits("patch", model.patch(), &squeeze_axes(extent, extent))?;
    }
    // The workspace holds the whitened signals and the result and, for one signal, the estimate and
    // up to four planes' worth of the filter's or the feature test's buffers.
    let buffer_count = (4.0 / channel_count as f64).max(1.0);
    let shared_count =
        if signal_count == 1 { 1.0 } else { 2.0 } + f64::from(u8::from(options.outliers));
    memory::ensure_copies_fit::<T>(
        shape,
        shared_count + (1.0 + buffer_count) / signal_count as f64,
    )?;

    let WhitenedInput { signals, noise_model, repaired, outlier_count } =
        whiten_input(settings, shape, values).map_err(suggest_sigma)?;
    let model = match model {
        Some(model) => model.clone(),
        None => learn_from_signals(settings, &signals, &noise_model, extent)?,
    };
    let mut output = if signal_count == 1 { Vec::new() } else { memory::zeroed(shape)? };
    for (index, whitened) in signals.into_iter().enumerate() {
        let mut noise = noise_model.get_signal(index).clone();
        let get_start = |channel: usize| (channel * signal_count + index) * plane_len;
        let get_input = |channel: usize| match repaired.get(index) {
            Some(planes) => &planes[channel * plane_len..][..plane_len],
            None => &values[get_start(channel)..][..plane_len],
        };
        for (channel, channel_noise) in noise.channels.iter_mut().enumerate() {
            channel_noise.remove_exceeded_clip_levels(get_input(channel));
        }
        let mut planes;
        if noise.is_noise_free() {
            drop(whitened);
            planes = memory::with_capacity(channel_count * plane_len);
            (0..channel_count).for_each(|channel| planes.extend_from_slice(get_input(channel)));
        } else {
            let estimate = estimate_signal(settings, &model, &noise, &whitened.planes, extent)?;
            planes =
                noise.unwhiten(whitened, estimate, extent, options.protocol == Protocol::Refined);
            for (channel, plane) in planes.chunks_mut(plane_len).enumerate() {
                noise.copy_excluded(channel, get_input(channel), plane);
            }
        }
        if signal_count == 1 {
            output = planes;
        } else {
            for (channel, plane) in planes.chunks(plane_len).enumerate() {
                output[get_start(channel)..][..plane_len].copy_from_slice(plane);
            }
        }
    }
    let sigma = noise_model.sigma();
    let noise = Tensor::from_fn([channel_count, signal_count], |[channel, signal]| {
        sigma[[channel, signal % sigma.shape()[1]]]
    });
    Ok(DenoiseOutput { values: output, noise, noise_model, model, outlier_count })
}

/// [`Denoise::estimate_noise`] for real values.
pub(crate) fn estimate_noise_model<T: Real>(
    settings: &Denoise<'_>,
    shape: &[usize],
    values: &[T],
) -> Result<NoiseModel> {
    validate_input(&settings.options, shape)?;
    memory::ensure_copies_fit::<T>(shape, 2.0 + f64::from(u8::from(settings.options.outliers)))?;
    Ok(whiten_input(settings, shape, values)?.noise_model)
}

/// Adds the remedy to the error for an extent that is too small for noise estimation.
fn suggest_sigma(mut error: Error) -> Error {
    if let Error::InvalidShape { requirement, .. } = &mut error {
        requirement.push_str(": set `sigma`");
    }
    error
}

/// Whitens a copy of each signal of the validated `values`.
fn whiten_input<T: Real>(
    settings: &Denoise<'_>,
    shape: &[usize],
    values: &[T],
) -> Result<WhitenedInput<T>> {
    let channel_count = shape[0];
    let extent = &shape[2..];
    let plane_len: usize = extent.iter().product();
    let given_model = settings.options.noise_model.as_ref();
    let mut input = WhitenedInput {
        signals: Vec::new(),
        noise_model: given_model.cloned().unwrap_or(NoiseModel { signals: Vec::new() }),
        repaired: Vec::new(),
        outlier_count: 0,
    };
    for index in 0..shape[1] {
        let mut planes = memory::try_with_capacity(&[channel_count, plane_len])?;
        values
            .chunks(plane_len)
            .skip(index)
            .step_by(shape[1])
            .for_each(|plane| planes.extend_from_slice(plane));
        if settings.options.outliers {
            let layout = Layout { channel_count, extent, frame_axis: settings.frame_axis };
            input.outlier_count += repair_outliers(&mut planes, layout)?;
            input.repaired.push(memory::copy_to_vec(&planes));
        }
        input.signals.push(match given_model {
            Some(model) => model.get_signal(index).whiten(planes, extent)?,
            None => {
                let (noise, whitened) = estimate_and_whiten(settings, planes, extent)?;
                input.noise_model.signals.push(noise);
                whitened
            }
        });
    }
    Ok(input)
}

/// Learns a dictionary from the signals with white noise. If there are none, it is not used.
fn learn_from_signals<T: Real>(
    settings: &Denoise<'_>,
    signals: &[WhitenedSignal<T>],
    noise_model: &NoiseModel,
    full_extent: &[usize],
) -> Result<PatchModel<T>> {
    let options = &settings.options;
    let extent = squeeze_axes(full_extent, full_extent);
    let is_low_snr = options.protocol == Protocol::Refined
        && noise_model.get_signal(0).leading_variance < LOW_SNR_VARIANCE_RATIO;
    let size = match &options.patch {
        Some(size) => squeeze_axes(size, full_extent),
        None => {
            fit_patch_size(&extent, if is_low_snr { &LOW_SNR_PATCH_SIDES } else { &PATCH_SIDES })
        }
    };
    let mut planes = Vec::new();
    for (index, signal) in signals.iter().enumerate() {
        let noise = noise_model.get_signal(index);
        if !noise.is_noise_free() && uses_dictionary(options, noise) {
            planes.extend(signal.planes.chunks(extent.iter().product()));
        }
    }
    match planes.is_empty() {
        true => Odct::new(make_default_modes(&size)).model(),
        false => learn_dictionary(settings, &planes, &extent, &size),
    }
}

/// Sparse coding assumes white noise.
fn uses_dictionary(options: &DenoiseOptions, noise: &SignalNoise) -> bool {
    options.protocol == Protocol::Paper || noise.lag_shape.is_empty()
}

/// Returns the denoised whitened `planes` of one signal.
fn estimate_signal<T: Real>(
    settings: &Denoise<'_>,
    model: &PatchModel<T>,
    noise: &SignalNoise,
    planes: &[T],
    extent: &[usize],
) -> Result<Vec<T>> {
    let layout =
        Layout { channel_count: noise.components.len(), extent, frame_axis: settings.frame_axis };
    if !uses_dictionary(&settings.options, noise) {
        let autocovariances = Vec::from_iter(noise.components.iter().map(|component| {
            match component.autocorrelation.clone() {
                values if values.is_empty() => {
                    Autocovariance { shape: vec![1; extent.len()], values: vec![1.0] }
                }
                values => Autocovariance { shape: noise.lag_shape.clone(), values },
            }
        }));
        return remove_correlated_noise(planes, layout, &autocovariances);
    }
    let protocol = settings.options.protocol;
    let mut estimate = code_planes(protocol, model, planes, &squeeze_axes(extent, extent))?;
    if protocol == Protocol::Refined {
        remove_white_noise(planes, &mut estimate, layout, &FilterOptions::default())?;
    }
    Ok(estimate)
}

/// Returns the estimate of `planes` from the sparse codes of their patches.
fn code_planes<T: Real>(
    protocol: Protocol,
    model: &PatchModel<T>,
    planes: &[T],
    extent: &[usize],
) -> Result<Vec<T>> {
    let size = model.patch();
    let atoms = model.matrix().batched_adjoint();
    let coder = make_pursuit(protocol, size).prepare(model)?;
    let strides_per_side = if planes.len() < MIN_LARGE_VALUE_COUNT {
        STRIDES_PER_SIDE
    } else {
        LARGE_STRIDES_PER_SIDE
    };
    let compute_stride = |&side: &usize| match protocol {
        Protocol::Paper => 1,
        Protocol::Refined => (side / strides_per_side).max(MIN_STRIDE).min(side),
    };
    let stride: Vec<usize> = size.iter().map(compute_stride).collect();
    let tiling = Tiling { extent, size, stride: &stride };
    let mut estimate = memory::try_with_capacity(&[planes.len()])?;
    for plane in planes.chunks(extent.iter().product()) {
        let patch_sums = code_patches(&tiling, plane, &coder, atoms.as_slice())?;
        match protocol {
            Protocol::Paper => estimate.extend(average_with_noisy(plane, patch_sums)),
            Protocol::Refined => estimate.extend(patch_sums.into_averages()),
        }
    }
    Ok(estimate)
}

fn validate_input(options: &DenoiseOptions, shape: &[usize]) -> Result<()> {
    ensure!(
        shape.len() > 2,
        Error::invalid_shape("signals", shape, "must have the axes [channels, signals, extent...]")
    );
    ensure!(!shape.contains(&0), Error::invalid_shape("signals", shape, "must not be empty"));
    ensure_not_negative("sigma", options.sigma.unwrap_or(0.0))?;
    ensure!(
        options.training_patches != Some(0),
        Error::invalid_parameter("training_patches", 0, "must be at least 1")
    );
    ensure!(options.terms != Some(0), Error::invalid_parameter("terms", 0, "must be at least 1"));
    let has_terms = matches!(options.method, Method::SuKro | Method::SuKroAdmm);
    ensure!(
        has_terms || options.terms.is_none(),
        Error::invalid_parameter(
            "terms",
            options.terms.unwrap_or_default(),
            format_args!("only SuKro has terms, and the method is {:?}", options.method)
        )
    );
    if let Some(size) = &options.patch {
        ensure_patch_fits("patch", size, &shape[2..])?;
        let is_within_limit = size.iter().product::<usize>() <= MAX_PATCH_LEN;
        ensure!(
            is_within_limit,
            Error::invalid_parameter(
                "patch",
                size,
                format_args!("must not exceed the limit of {MAX_PATCH_LEN} values")
            )
        );
    }
    let Some(noise_model) = &options.noise_model else { return Ok(()) };
    if let Some(sigma) = options.sigma {
        return Err(Error::invalid_parameter("sigma", sigma, "must not be set with `noise_model`"));
    }
    noise_model.ensure_applies_to(shape)
}

/// Returns the elements of `lengths` for the axes of `extent` longer than 1, or `[1]` if there are
/// none.
fn squeeze_axes(lengths: &[usize], extent: &[usize]) -> Vec<usize> {
    let squeezed: Vec<usize> =
        lengths.iter().zip(extent).filter(|pair| *pair.1 > 1).map(|pair| *pair.0).collect();
    if squeezed.is_empty() { vec![1] } else { squeezed }
}

/// The final step of [`Protocol::Paper`]: a weighted average of the patch estimates, each of weight
/// 1, and the noisy `plane`. Its weight is proportional to the estimate's range in units of sigma.
fn average_with_noisy<T: Real>(
    plane: &[T],
    WeightedSums { mut sums, weights: counts }: WeightedSums<T>,
) -> Vec<T> {
    let estimates = sums.iter().zip(&counts).map(|(&sum, &count)| sum / count);
    let range =
        estimates.clone().fold(T::neg_infinity(), T::max) - estimates.fold(T::infinity(), T::min);
    let weight = range / T::from_double(NOISY_WEIGHT_DIVISOR);
    for (sum, (&value, count)) in sums.iter_mut().zip(plane.iter().zip(counts)) {
        *sum = (*sum + weight * value) / (count + weight);
    }
    sums
}
