//! Invertible whitening of a signal's channels into uncorrelated planes with unit-variance noise.

use super::bands::mix_planes;
use super::stabilizer::map_in_place;
use super::{ChannelNoise, ComponentNoise, SignalNoise};
use crate::linalg::Matrix;
use crate::restore::denoise::features::{ResidualNoise, restore_features, restore_local_means};
use crate::restore::denoise::missing::fill_channels;
use crate::restore::nonlocal::{Layout, fill_smoothly};
use crate::support::memory;
use crate::tensor::{Tensor, compute_max_abs_part};
use crate::{Real, Result};

/// The level of a component without noise, relative to the channels' fine texture. It changes the
/// data by under 0.1% of that texture.
const MIN_COMPONENT_SIGMA: f64 = 1e-2;
/// The number of projections onto the subspace that fill missing bands from the known ones. Each
/// multiplies the error by about the missing fraction of a spectrum.
const IMPUTATION_ROUNDS: usize = 6;

/// One signal, with noise of unit variance.
pub(in crate::restore::denoise) struct WhitenedSignal<T> {
    /// `[components, extent...]`.
    pub(in crate::restore::denoise) planes: Vec<T>,
    /// The stabilized channels, if `planes` is only a subspace of them. Otherwise empty.
    bands: Vec<T>,
}

/// The stabilized channels of a signal, `[channels, extent...]`, with missing values interpolated.
pub(super) struct StabilizedChannels<T> {
    pub(super) planes: Vec<T>,
    /// Empty if no value is missing.
    missing: Vec<bool>,
}

impl<T: Real> StabilizedChannels<T> {
    pub(super) fn new(
        mut planes: Vec<T>,
        channels: &[ChannelNoise],
        extent: &[usize],
    ) -> Result<Self> {
        let length = planes.len() / channels.len();
        for (plane, channel) in planes.chunks_mut(length).zip(channels) {
            match channel.sigma > 0.0 {
                true => map_in_place(plane, channel.make_forward::<T>()),
                false => plane.fill(T::zero()),
            }
        }
        let mut missing = Vec::new();
        if compute_max_abs_part(&planes).is_nan() {
            missing = memory::try_with_capacity(&[planes.len()])?;
            missing.extend(planes.iter().map(|value| value.is_nan()));
            let layout = Layout { channel_count: channels.len(), extent, frame_axis: None };
            fill_channels(&mut planes, &mut missing, layout, fill_smoothly)?;
        }
        Ok(Self { planes, missing })
    }

    /// Returns true for each pixel with a missing channel, or nothing if there is none.
    pub(super) fn list_incomplete_pixels(&self, pixel_count: usize) -> Vec<bool> {
        let is_incomplete =
            |pixel: usize| self.missing[pixel..].iter().step_by(pixel_count).any(|&flag| flag);
        (0..pixel_count.min(self.missing.len())).map(is_incomplete).collect()
    }

    /// Projects the channels onto the columns of `basis`.
    pub(super) fn project(self, basis: &Tensor<f64, 2>) -> WhitenedSignal<T> {
        let Self { mut planes, missing } = self;
        let [channel_count, component_count] = basis.shape();
        let basis = basis.cast::<T>();
        let basis = Matrix::new(basis.as_slice(), basis.shape());
        let mut bands = Vec::new();
        if component_count < channel_count {
            bands = memory::copy_to_vec(&planes);
            for _ in 0..if missing.is_empty() { 0 } else { IMPUTATION_ROUNDS } {
                mix_planes(&mut planes, basis.transpose(), [component_count, channel_count]);
                mix_planes(&mut planes, basis, [channel_count, component_count]);
                for ((band, &projected), &is_missing) in bands.iter_mut().zip(&planes).zip(&missing)
                {
                    *band = if is_missing { projected } else { *band };
                }
                planes.copy_from_slice(&bands);
            }
        }
        mix_planes(&mut planes, basis.transpose(), [component_count, channel_count]);
        planes.shrink_to_fit();
        WhitenedSignal { planes, bands }
    }
}

impl ComponentNoise {
    fn get_divisor(&self) -> f64 {
        self.sigma.max(MIN_COMPONENT_SIGMA)
    }
}

impl SignalNoise {
    /// Whitens `planes`, `[channels, extent...]`.
    pub(in crate::restore::denoise) fn whiten<T: Real>(
        &self,
        planes: Vec<T>,
        extent: &[usize],
    ) -> Result<WhitenedSignal<T>> {
        let mut whitened =
            StabilizedChannels::new(planes, &self.channels, extent)?.project(&self.basis);
        self.standardize_components(&mut whitened.planes);
        Ok(whitened)
    }

    /// The last step of [`whiten`](Self::whiten).
    pub(super) fn standardize_components<T: Real>(&self, planes: &mut [T]) {
        let length = planes.len() / self.components.len();
        for (plane, component) in planes.chunks_mut(length).zip(&self.components) {
            let divisor = component.get_divisor();
            map_in_place(plane, |value| (value - component.mean) / divisor);
            self.levels.iter().for_each(|map| map.apply(plane, |value, level| value / level));
        }
    }

    /// Maps the denoised `estimate` of `whitened` back to the channels, in the data's units. If
    /// `keeps_features`, whatever it lacks and the noise cannot explain is added back.
    pub(in crate::restore::denoise) fn unwhiten<T: Real>(
        &self,
        whitened: WhitenedSignal<T>,
        mut estimate: Vec<T>,
        extent: &[usize],
        keeps_features: bool,
    ) -> Vec<T> {
        let length: usize = extent.iter().product();
        let WhitenedSignal { planes, bands } = whitened;
        if keeps_features {
            let is_skewed = self.channels.iter().any(ChannelNoise::is_skewed);
            if is_skewed {
                restore_local_means(&planes, &mut estimate, extent);
            }
            let noise = match (self.lag_shape.is_empty(), is_skewed) {
                (false, _) => ResidualNoise::Correlated,
                (true, false) => ResidualNoise::White,
                (true, true) => ResidualNoise::LowCounts,
            };
            restore_features(&planes, &mut estimate, extent, noise);
        }
        drop(planes);
        for (plane, component) in estimate.chunks_mut(length).zip(&self.components) {
            self.levels.iter().for_each(|map| map.apply(plane, |value, level| value * level));
            let divisor = component.get_divisor();
            map_in_place(plane, |value| value * divisor + component.mean);
        }
        let basis = self.basis.cast::<T>();
        mix_planes(&mut estimate, Matrix::new(basis.as_slice(), basis.shape()), basis.shape());
        if keeps_features && self.has_subspace() {
            restore_features(&bands, &mut estimate, extent, ResidualNoise::White);
        }
        for (index, (plane, channel)) in estimate.chunks_mut(length).zip(&self.channels).enumerate()
        {
            channel.apply_inverse(plane, self.compute_sigma_factor(index));
        }
        estimate
    }

    /// Returns true if denoising would change nothing.
    pub(in crate::restore::denoise) fn is_noise_free(&self) -> bool {
        self.channels.iter().all(|channel| channel.sigma == 0.0)
            || self.components.iter().all(|component| component.sigma == 0.0)
    }

    /// Copies the values of `input` that whitening left out to `output`. Both are planes of `channel`.
    pub(in crate::restore::denoise) fn copy_excluded<T: Real>(
        &self,
        channel: usize,
        input: &[T],
        output: &mut [T],
    ) {
        let forward = self.channels[channel].make_forward::<T>();
        for (target, &value) in output.iter_mut().zip(input) {
            // A result beyond the type's range is also replaced.
            if forward(value.to_double()).is_nan() || !target.is_finite() {
                *target = value;
            }
        }
    }
}
