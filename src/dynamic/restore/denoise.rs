//! Denoising and noise estimation.

use super::channel_axis::resolve_channel_axis;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Data, ElementType, Form, Precision, StoredDictionary, select_scalar};
use crate::restore::denoise::{
    DenoiseOutput, denoise_scalars, estimate_scalar_noise, merge_sigmas,
};
use crate::restore::{Denoise, DenoiseOptions, NoiseModel};
use crate::solver::Observer;
use crate::support::error::ensure;
use crate::tensor::Tensor;
use crate::{Complex, Error, Result, Scalar};

/// How [`denoise`] and [`estimate_sigma`] read an array. One without axis labels is a single signal
/// of any order, whose axes are all extents except `channel_axis`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SignalOptions {
    /// The channel axis of an array without axis labels. A negative value counts from the end.
    pub channel_axis: Option<isize>,
    /// The precision to compute in. The default is that of [`select_scalar`].
    pub precision: Option<Precision>,
}

/// The result of [`denoise`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DenoisedData {
    /// The denoised array, with the input's axes, units and form.
    pub data: Data,
    /// The noise's standard deviation, `[signals, channels]`, as given or estimated.
    pub sigma: Tensor<f64, 2>,
    /// The dictionary, which another call can reuse.
    pub model: StoredDictionary,
    /// The noise model, which another call can reuse through [`DenoiseOptions::noise_model`].
    pub noise_model: NoiseModel,
    /// The number of values that [`DenoiseOptions::outliers`] repaired.
    pub outlier_count: usize,
}

impl Data {
    /// Labels the axes of an unlabelled vector `x`, and those of an unlabelled matrix `yx`. Other
    /// data is returned unchanged.
    pub fn with_default_axes(mut self) -> Self {
        if let (None, order @ 1..=2) = (&self.form.axes, self.array.shape().len()) {
            self.form.axes = "yx"[2 - order..].parse().ok();
        }
        self
    }
}

/// Denoises `data` as [`Denoise::run`] does, or with `model` as [`Denoise::run_with`] does.
/// No-data samples stay so.
///
/// ```
/// use tubal::dynamic::{SignalOptions, denoise};
/// use tubal::prelude::*;
///
/// let noise = Tensor::<f32, 3>::random([40, 40, 3], 0);
/// let mut layout = SignalOptions::default();
/// layout.channel_axis = Some(-1);
/// let denoised = denoise(noise.into(), None, &Default::default(), &layout, None)?;
/// assert_eq!(denoised.data.array.shape(), [40, 40, 3]);
/// assert_eq!(denoised.sigma.shape(), [1, 3]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// - [`Error::InvalidParameter`] if `channel_axis` is out of range, or `data` has labels too.
/// - [`Error::InvalidShape`] if `data` has no extent.
/// - The errors of [`StoredDictionary::into_model`] and [`Denoise::run_with`].
pub fn denoise(
    data: Data,
    model: Option<StoredDictionary>,
    solver_options: &DenoiseOptions,
    options: &SignalOptions,
    observer: Option<&dyn Observer>,
) -> Result<DenoisedData> {
    let (signals, layout) = SignalLayout::arrange_signals(data, options)?;
    let settings = Denoise { observer, ..layout.make_settings(solver_options) };
    let scalar = select_scalar(options.precision, &[layout.form.element]);
    let denoised = dispatch!(Scalar, scalar, denoise_array(&settings, model, signals))
        .map_err(|error| layout.restore_error_shape(error))?;
    Ok(DenoisedData { data: layout.restore_axes(denoised.data.array)?, ..denoised })
}

/// Returns the standard deviation of the noise, `[signals, channels]`, that [`denoise`] estimates.
///
/// ```
/// use tubal::prelude::*;
///
/// let noise = Tensor::<f32, 2>::random([100, 100], 0) * 5.0;
/// let sigma = tubal::dynamic::estimate_sigma(noise.into(), &Default::default())?;
/// assert!((sigma[[0, 0]] - 5.0).abs() < 1.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// The errors of [`denoise`] that concern `data` and `options`.
pub fn estimate_sigma(data: Data, options: &SignalOptions) -> Result<Tensor<f64, 2>> {
    let is_complex = data.array.element().is_complex();
    let sigmas = estimate_noise(data, &DenoiseOptions::default(), options)?.sigma();
    Ok(if is_complex { merge_sigmas::<Complex<f64>>(&sigmas) } else { sigmas }.batched_adjoint())
}

/// Returns the noise model that [`denoise`] would use.
///
/// ```
/// use tubal::prelude::*;
///
/// let noise = Tensor::<f32, 2>::random([100, 100], 0);
/// let model = tubal::dynamic::estimate_noise(noise.into(), &Default::default(), &Default::default())?;
/// assert_eq!(model.correlations(), [0.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// The errors of [`denoise`], except those that concern the dictionary.
pub fn estimate_noise(
    data: Data,
    solver_options: &DenoiseOptions,
    options: &SignalOptions,
) -> Result<NoiseModel> {
    let (signals, layout) = SignalLayout::arrange_signals(data, options)?;
    let scalar = select_scalar(options.precision, &[layout.form.element]);
    dispatch!(Scalar, scalar, estimate_array_noise(&layout.make_settings(solver_options), signals))
        .map_err(|error| layout.restore_error_shape(error))
}

/// Denoises `signals`. The result has their axes, `[channels, signals, extent...]`.
fn denoise_array<T: Scalar>(
    settings: &Denoise<'_>,
    model: Option<StoredDictionary>,
    signals: Array,
) -> Result<DenoisedData> {
    let signals = signals.into_scalar::<T>()?;
    let model = model.map(StoredDictionary::into_model::<T::Real>).transpose()?;
    let DenoiseOutput { values, noise, noise_model, model, outlier_count } =
        denoise_scalars::<T>(settings, model.as_ref(), signals.shape(), signals.as_slice())?;
    let data = Array::new(signals.shape(), ElementType::of::<T>(), values).into();
    Ok(DenoisedData {
        data,
        sigma: noise.batched_adjoint(),
        model: (&model).into(),
        noise_model,
        outlier_count,
    })
}

fn estimate_array_noise<T: Scalar>(settings: &Denoise<'_>, signals: Array) -> Result<NoiseModel> {
    let signals = signals.into_scalar::<T>()?;
    estimate_scalar_noise::<T>(settings, signals.shape(), signals.as_slice())
}

/// What is needed to map `[channels, signals, extent...]` back to the caller's array.
pub(super) struct SignalLayout {
    shape: Vec<usize>,
    form: Form,
    channel_axis: Option<usize>,
    nodata: Option<f64>,
}

impl SignalLayout {
    /// Returns the values of `data` as `[channels, signals, extent...]`, and their layout.
    pub(super) fn arrange_signals(
        mut data: Data,
        options: &SignalOptions,
    ) -> Result<(Array, Self)> {
        let channel_axis = resolve_channel_axis(&data, options.channel_axis)?;
        let nodata = data.array.nodata.take();
        let shape = data.array.shape().to_vec();
        let (signals, form) = if data.form.axes.is_some() {
            data.into_signals()?
        } else {
            let extent_axes = (0..shape.len()).filter(|&axis| Some(axis) != channel_axis);
            let axis_order = Vec::from_iter(channel_axis.into_iter().chain(extent_axes.clone()));
            let mut signal_shape = vec![channel_axis.map_or(1, |axis| shape[axis]), 1];
            signal_shape.extend(extent_axes.map(|axis| shape[axis]));
            (data.array.permute_axes(&axis_order)?.reshape(&signal_shape)?, data.form)
        };
        ensure!(
            signals.shape().len() > 2,
            Error::invalid_shape("signals", &shape, "must have at least one extent axis")
        );
        Ok((signals, Self { shape, form, channel_axis, nodata }))
    }

    /// Returns the settings for `options`, with the time axis that the labels name.
    fn make_settings<'a>(&self, options: &DenoiseOptions) -> Denoise<'a> {
        let time_axis =
            self.form.axes.as_ref().and_then(|axes| axes.of_signals().as_str().find('t'));
        Denoise {
            options: options.clone(),
            observer: None,
            frame_axis: time_axis.map(|axis| axis - 2),
        }
    }

    /// The inverse of [`arrange_signals`](Self::arrange_signals).
    pub(super) fn restore_axes(self, mut signals: Array) -> Result<Data> {
        signals.nodata = self.nodata;
        if self.form.axes.is_some() {
            return Data::from_signals(signals, self.form);
        }
        let mut axis_order = Vec::from_iter(2..signals.shape().len());
        if let Some(channel_axis) = self.channel_axis {
            axis_order.insert(channel_axis, 0);
        }
        Ok(Data { array: signals.permute_axes(&axis_order)?, form: self.form })
    }

    /// Replaces the shape of the signals in `error` by that of the caller's array.
    pub(super) fn restore_error_shape(&self, mut error: Error) -> Error {
        if let Error::InvalidShape { name: "signals", shape, .. } = &mut error {
            shape.clone_from(&self.shape);
        }
        error
    }
}
