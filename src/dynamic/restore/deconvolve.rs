//! Deconvolution.

use super::denoise::{SignalLayout, SignalOptions};
use super::missing::{align_mask, mark_missing};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Data, ElementType, select_scalar};
use crate::restore::inverse::deconvolve_signals;
use crate::restore::{PlugAndPlay, PlugAndPlayOptions, Reconstructed};
use crate::solver::Observer;
use crate::{Real, Result};

/// Removes the blur `psf` from `data`, as [`PlugAndPlay::deconvolve`] does. The result has the axes,
/// units and form of `data`. `psf` has the extents of `data`, in their order, and its colour
/// channels, if it has any, are added. Values that are no-data or non-zero in `mask` are missing, as
/// in [`complete`](crate::dynamic::complete), and are filled.
///
/// ```
/// use tubal::prelude::*;
///
/// let flat = Tensor::<f32, 2>::random([24, 24], 0) + 50.0;
/// let psf = Tensor::from_fn([3, 3], |_| 1.0f32);
/// let (solver, layout) = Default::default();
/// let result = tubal::dynamic::deconvolve(flat.into(), psf.into(), None, &solver, &layout, None)?;
/// assert!((result.signals.into_tensor::<f32, 2>()? - 50.0).norm_max() < 2.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// If an array is complex, and the errors of [`Mask`](crate::dynamic::Mask), of
/// [`PlugAndPlay::deconvolve`], and of [`denoise`](crate::dynamic::denoise) for `options`.
#[doc(alias = "deblur")]
pub fn deconvolve(
    mut data: Data,
    psf: Data,
    mask: Option<Data>,
    solver_options: &PlugAndPlayOptions,
    options: &SignalOptions,
    observer: Option<&dyn Observer>,
) -> Result<Reconstructed<Data>> {
    let scalar = select_scalar(options.precision, &[data.form.element]);
    let mask = mask.map(|mask| align_mask(mask, &data, options.channel_axis)).transpose()?;
    data.array = dispatch!(Real, scalar, mark_missing(data.array.clear_nodata(), mask))?;
    let (signals, layout) = SignalLayout::arrange_signals(data, options)?;
    let settings = PlugAndPlay { options: *solver_options, observer };
    let Reconstructed { signals, noise, stop } =
        dispatch!(Real, scalar, deconvolve_array(&settings, signals, psf))
            .map_err(|error| layout.restore_error_shape(error))?;
    Ok(Reconstructed { signals: layout.restore_axes(signals)?, noise, stop })
}

fn deconvolve_array<T: Real>(
    settings: &PlugAndPlay<'_>,
    signals: Array,
    psf: Data,
) -> Result<Reconstructed<Array>> {
    let psf = &psf.into_psf()?;
    let result = deconvolve_signals::<T>(settings, signals.shape(), signals.as_slice(), psf)?;
    Ok(result.map_signals(|values| Array::new(signals.shape(), ElementType::of::<T>(), values)))
}
