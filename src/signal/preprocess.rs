//! Invertible preprocessing that removes the components that small filters cannot represent.

use std::borrow::Cow;

use rayon::prelude::*;

use super::recording::{clean_channel, mark_missing};
use super::smooth::{SmoothingKernel, smooth_axis};
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::names::impl_names;
use crate::tensor::{Storage, Tensor, TensorView, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The filter length for which the constants below are the customary values. They scale with the
/// filter length.
const REFERENCE_SUPPORT: f64 = 11.0;
/// The weight of the squared gradient in Tikhonov smoothing.
const TIKHONOV_WEIGHT: f64 = 5.0;
/// The standard deviation of the Gaussian in local contrast normalization.
const GAUSSIAN_SIGMA: f64 = 4.773;

/// The preprocessing of each channel of each signal before sparse coding.
///
/// It applies along the axes on which the filters are longer than 1, at the filters' scale. With no
/// such axis it is the identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Preprocess {
    /// Subtracts the local mean, which removes wavelengths longer than about one filter.
    #[default]
    #[cfg_attr(
        feature = "cli",
        value(name = "highpass", help = "The local mean, over a window of about the filter size")
    )]
    HighPass,
    /// Subtracts the local mean and divides by the local standard deviation, floored at its median,
    /// as in the TCSC paper. The result is dimensionless.
    #[cfg_attr(feature = "cli", value(help = "The local mean and the local contrast"))]
    Contrast,
    /// Leaves the signals unchanged.
    #[cfg_attr(feature = "cli", value(help = "Nothing"))]
    None,
    /// For recordings, which have one extent: subtracts a running median over at least three filter lengths,
    /// and line noise at any frequency. Learning then also
    /// [calibrates](crate::convolutional::Calibration) the scale of each channel and the colour of
    /// the noise.
    #[cfg_attr(
        feature = "cli",
        value(
            help = "For recordings: drift, line noise, channel scales and the colour of the noise"
        )
    )]
    Robust,
}

impl_names!(Preprocess, "preprocess", { HighPass: "highpass", Contrast: "contrast", None: "none", Robust: "robust" });

/// The components that preprocessing removed: `signals = preprocessed * gain + offset`,
/// element-wise.
#[derive(Clone, Debug, PartialEq)]
pub struct Removed<T: Scalar, const N: usize> {
    /// The local mean, if it was subtracted.
    pub offset: Option<Tensor<T, N>>,
    /// The local standard deviation, if the signals were divided by it.
    pub gain: Option<Tensor<T, N>>,
}

impl<T: Scalar, const N: usize> Default for Removed<T, N> {
    fn default() -> Self {
        Self { offset: None, gain: None }
    }
}

impl<T: Scalar, const N: usize> Removed<T, N> {
    pub(crate) fn from_parts(shape: [usize; N], parts: [Option<Vec<T>>; 2]) -> Self {
        let [offset, gain] =
            parts.map(|part| part.map(|values| Tensor::from_row_major(shape, values)));
        Self { offset, gain }
    }

    /// Inverts the preprocessing.
    ///
    /// # Errors
    ///
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the shape of `preprocessed` differs from
    ///   that of `offset` or `gain`.
    /// - [`NotFinite`](crate::Error::NotFinite) if the result contains NaN or infinity.
    pub fn restore(&self, mut preprocessed: Tensor<T, N>) -> Result<Tensor<T, N>> {
        let offset = self.offset.as_ref().map(|offset| (offset.shape(), offset.as_slice()));
        let gain = self.gain.as_ref().map(|gain| (gain.shape(), gain.as_slice()));
        let [offset, gain] =
            [&offset, &gain].map(|part| part.as_ref().map(|(shape, values)| (&shape[..], *values)));
        restore_signals(&preprocessed.shape(), preprocessed.as_mut_slice(), offset, gain)?;
        Ok(preprocessed)
    }
}

/// [`Removed::restore`] in place, for a run-time `shape`. `offset` and `gain` are each a shape and
/// its values.
pub(crate) fn restore_signals<T: Scalar>(
    shape: &[usize],
    values: &mut [T],
    offset: Option<(&[usize], &[T])>,
    gain: Option<(&[usize], &[T])>,
) -> Result<()> {
    let flat_shape = [values.len()];
    let flatten_part = |name, (part_shape, part)| {
        ensure!(
            part_shape == shape,
            Error::shape_mismatch(
                ("preprocessed", shape),
                (name, part_shape),
                "the shapes must be equal"
            )
        );
        Result::<TensorView<'_, T, 1>>::Ok(Tensor::from_row_major(flat_shape, part))
    };
    let mut signals = Tensor::from_row_major(flat_shape, &mut *values);
    if let Some(gain) = gain {
        signals.zip_apply(&flatten_part("gain", gain)?, |value, gain| value * gain)?;
    }
    if let Some(offset) = offset {
        signals.zip_apply(&flatten_part("offset", offset)?, |value, offset| value + offset)?;
    }
    ensure_finite("the restored signals", shape, values)
}

impl Preprocess {
    /// Preprocesses `signals`, `[channels, signals, extent...]`, for filters of `shape`,
    /// `[channels, filters, support...]`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let photo = Tensor::<f64, 4>::random([3, 1, 32, 32], 0).map(|value| value + 100.0);
    /// let (detail, removed) = Preprocess::HighPass.apply(&photo, [3, 16, 11, 11])?;
    /// assert!(detail.norm_max() < 10.0);
    /// assert!((removed.restore(detail)? - photo).norm_max() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`NotFinite`](crate::Error::NotFinite) if `signals` contains NaN or infinity.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) for [`Robust`](Self::Robust), unless
    ///   there is one extent.
    /// - [`Overflow`](crate::Error::Overflow) if the local means overflow `T`.
    pub fn apply<T: Real, const N: usize>(
        self,
        signals: &Tensor<T, N, impl Storage<T>>,
        shape: [usize; N],
    ) -> Result<(Tensor<T, N>, Removed<T, N>)> {
        const { assert!(N >= 2, "signals have the axes [channels, signals, extent...]") };
        let mut values = signals.to_contiguous();
        ensure_finite("the signals", &signals.shape(), &values)?;
        let removed = self.split(&signals.shape(), &mut values, None, &shape[2..])?;
        Ok((
            Tensor::from_row_major(signals.shape(), values.into_owned()),
            Removed::from_parts(signals.shape(), removed),
        ))
    }

    /// Returns true if this removes nothing for filters of `support`.
    pub(crate) fn is_identity(self, support: &[usize]) -> bool {
        self == Self::None || support.iter().all(|&length| length <= 1)
    }

    /// Preprocesses finite `signals` in place, and returns `[offset, gain]`. Values that are
    /// `missing` must be zero. They remain zero and are excluded from the means.
    pub(crate) fn split<T: Real>(
        self,
        shape: &[usize],
        signals: &mut Cow<'_, [T]>,
        missing: Option<&[bool]>,
        support: &[usize],
    ) -> Result<[Option<Vec<T>>; 2]> {
        if self.is_identity(support) || signals.is_empty() {
            return Ok([None, None]);
        }
        ensure!(
            self != Self::Robust || support.len() == 1,
            Error::invalid_parameter(
                "preprocess",
                self.name(),
                format_args!(
                    "it requires signals with one extent, but these have {}",
                    support.len()
                )
            )
        );
        let means = &LocalMeans { method: self, shape, support, missing };
        let values = &mut signals.to_mut()[..];
        let removed = precompiled!(T: Real, normalize_signals(means: &LocalMeans<'_>, values: &mut [T]) -> [Option<Vec<T>>; 2]);
        let is_finite = compute_max_abs_part(values).is_finite();
        ensure!(is_finite, Error::overflow::<T>("the local mean of the signals", shape));
        Ok(removed)
    }

    fn make_kernel(self, support: usize) -> SmoothingKernel {
        let support_ratio = support as f64 / REFERENCE_SUPPORT;
        if self == Self::Contrast {
            return SmoothingKernel::Gaussian {
                deviation: GAUSSIAN_SIGMA * support_ratio,
                radius: support.div_ceil(2),
            };
        }
        // Along one axis, Tikhonov smoothing is exactly a two-sided exponential.
        let tikhonov_weight = TIKHONOV_WEIGHT * support_ratio * support_ratio;
        SmoothingKernel::Exponential {
            decay: 1.0 - 2.0 / (1.0 + (1.0 + 4.0 * tikhonov_weight).sqrt()),
        }
    }
}

/// The parameters for local means over the known values of signals of one `shape`.
struct LocalMeans<'a> {
    method: Preprocess,
    shape: &'a [usize],
    support: &'a [usize],
    missing: Option<&'a [bool]>,
}

impl LocalMeans<'_> {
    fn is_known(&self, index: usize) -> bool {
        self.missing.is_none_or(|missing| !missing[index])
    }

    /// Subtracts `amounts` from the known elements of `values`, which begins at offset `start`.
    fn subtract_from_known<T: Real>(
        &self,
        values: &mut [T],
        start: usize,
        amounts: impl Iterator<Item = T>,
    ) {
        for ((index, value), amount) in (start..).zip(values).zip(amounts) {
            *value -= if self.is_known(index) { amount } else { T::zero() };
        }
    }

    fn smooth_values<T: Real>(&self, mut values: Vec<T>) -> Vec<T> {
        for (axis, &length) in self.support.iter().enumerate().filter(|(_, length)| **length > 1) {
            smooth_axis(&mut values, self.shape, axis + 2, self.method.make_kernel(length));
        }
        values
    }

    /// Returns the local means of `values`, which must be zero where missing, by normalized
    /// convolution. Far from any known value, the result tends to the mean of the plane.
    fn compute_means<T: Real>(&self, values: Vec<T>) -> Vec<T> {
        let Some(missing) = self.missing else { return self.smooth_values(values) };
        let plane_len: usize = self.shape[2..].iter().product();
        let compute_plane_mean = |(values, missing): (&[T], &[bool])| {
            let known_count = missing.iter().filter(|&&missing| !missing).count().max(1);
            T::from_double(
                values.iter().map(|value| value.to_double()).sum::<f64>() / known_count as f64,
            )
        };
        let plane_means: Vec<T> = values
            .chunks(plane_len)
            .zip(missing.chunks(plane_len))
            .map(compute_plane_mean)
            .collect();
        let known_fractions = self.smooth_values(
            missing.iter().map(|&missing| if missing { T::zero() } else { T::one() }).collect(),
        );
        let mut means = self.smooth_values(values);
        let prior_weight = T::epsilon().powi(2);
        for (index, (mean, known_fraction)) in means.iter_mut().zip(known_fractions).enumerate() {
            *mean = (*mean + prior_weight * plane_means[index / plane_len])
                / (known_fraction + prior_weight);
        }
        means
    }
}

/// Preprocesses `values` in place, and returns `[offset, gain]`.
fn normalize_signals<T: Real>(means: &LocalMeans<'_>, values: &mut [T]) -> [Option<Vec<T>>; 2] {
    if means.method == Preprocess::Robust {
        return [Some(clean_recordings(means, values)), None];
    }
    let plane_len: usize = means.shape[2..].iter().product();
    // Subtracting each plane's first known sample maps a constant to exactly zero, and avoids the
    // rounding error of a large baseline.
    let mut baselines = Vec::new();
    for (start, values) in (0..).step_by(plane_len).zip(values.chunks_mut(plane_len)) {
        let baseline = (0..plane_len)
            .find(|index| means.is_known(start + index))
            .map_or(T::zero(), |index| values[index]);
        means.subtract_from_known(values, start, std::iter::repeat(baseline));
        baselines.push(baseline);
    }
    let mut offset = means.compute_means(memory::copy_to_vec(values));
    means.subtract_from_known(values, 0, offset.iter().copied());
    for (offset, baseline) in offset.chunks_mut(plane_len).zip(baselines) {
        offset.iter_mut().for_each(|mean| *mean += baseline);
    }
    let gain = (means.method == Preprocess::Contrast).then(|| {
        let scale = T::from_double(compute_power_of_two_scale::<T>(compute_max_abs_part(values)));
        let mut gain =
            means.compute_means(values.iter().map(|&value| (value * scale).powi(2)).collect());
        for (values, gain) in values.chunks_mut(plane_len).zip(gain.chunks_mut(plane_len)) {
            let floor = compute_variance_floor(gain);
            for (value, gain) in values.iter_mut().zip(gain) {
                *gain = gain.max(floor).sqrt() / scale;
                *value /= *gain;
            }
        }
        gain
    });
    [Some(offset), gain]
}

/// Applies [`Preprocess::Robust`] to `values` in place, and returns the offset.
fn clean_recordings<T: Real>(means: &LocalMeans<'_>, values: &mut [T]) -> Vec<T> {
    let len = values.len() / means.shape[0];
    let mut offset = memory::filled(T::zero(), values.len());
    let channels = values.par_chunks_mut(len).zip(offset.par_chunks_mut(len)).enumerate();
    channels.erase_joins().for_each(|(channel, (values, offset))| {
        let mut cleaned =
            mark_missing(values, means.missing.map(|missing| &missing[channel * len..][..len]));
        let removed = clean_channel(&mut cleaned, means.shape[2], means.support[0]);
        offset.iter_mut().zip(removed).for_each(|(offset, value)| *offset = T::from_double(value));
        for (value, cleaned) in
            values.iter_mut().zip(cleaned).filter(|(_, cleaned)| !cleaned.is_nan())
        {
            *value = T::from_double(cleaned);
        }
    });
    offset
}

/// Returns the median of the `variances` that exceed rounding error, or 1 if none does.
fn compute_variance_floor<T: Real>(variances: &[T]) -> T {
    let rounding_error = T::from_double(compute_max_abs_part(variances)) * T::epsilon();
    let mut significant: Vec<T> =
        variances.iter().copied().filter(|&variance| variance > rounding_error).collect();
    if significant.is_empty() {
        return T::one();
    }
    let middle = significant.len() / 2;
    *significant.select_nth_unstable_by(middle, |a, b| a.to_double().total_cmp(&b.to_double())).1
}
