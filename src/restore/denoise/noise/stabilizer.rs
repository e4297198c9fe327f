//! Monotone maps of one channel's values that give its noise unit variance.

use crate::Real;
use crate::signal::{PoissonGaussianModel, SpeckleModel, VarianceModel, stabilize_count};
use crate::support::parallel::for_each_parallel;
use crate::tensor::strided::CHUNK_LEN;

/// A value this many standard deviations from its channel's centre is a fill value, or too large
/// for the precision to resolve its noise. It is left out, and copied to the result.
const MAX_SINGLE_DEVIATION: f64 = 1e6;
const MAX_DOUBLE_DEVIATION: f64 = 1e10;

/// The inverse of the Anscombe transform is tabulated at `TABLE_STEPS_PER_COUNT` points per count, up
/// to `MAX_TABLE_COUNT`. Above that, its bias is within 0.005 of `ASYMPTOTIC_BIAS`.
const TABLE_STEPS_PER_COUNT: usize = 16;
const MAX_TABLE_COUNT: usize = 32;
const ASYMPTOTIC_BIAS: f64 = 0.25;

/// The mean count below which a channel may have regions of skewed noise.
const MAX_SKEWED_COUNT: f64 = 20.0;

/// The noise of one channel, in the data's units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ChannelNoise {
    /// The value that is mapped to zero.
    pub(crate) center: f64,
    /// The RMS of the noise. A channel with zero is left unchanged.
    pub(crate) sigma: f64,
    /// `None` if the variance does not depend on the value.
    pub(crate) variance: Option<VarianceModel>,
    /// The `[low, high]` values at which the data was clipped.
    pub(crate) clip_levels: [Option<f64>; 2],
}

/// Returns the mean of [`stabilize_count`] for Poisson counts, by their mean. Its inverse is the
/// exact unbiased inverse of Mäkitalo and Foi (2011).
fn tabulate_stabilized_means(min_count: f64) -> Vec<f64> {
    let compute_mean = |step: usize| {
        let rate = step as f64 / TABLE_STEPS_PER_COUNT as f64;
        let mut probability = (-rate).exp();
        let mut mean = 0.0;
        for count in (0..3 * MAX_TABLE_COUNT).map(|count| count as f64) {
            mean += probability * stabilize_count(count, min_count);
            probability *= rate / (count + 1.0);
        }
        mean
    };
    (0..=MAX_TABLE_COUNT * TABLE_STEPS_PER_COUNT).map(compute_mean).collect()
}

impl ChannelNoise {
    /// Returns true if the photon counts are so low that the stabilized noise is not symmetric.
    pub(super) fn is_skewed(&self) -> bool {
        matches!(self.variance, Some(VarianceModel::Photons(model))
            if self.center - model.offset < MAX_SKEWED_COUNT * model.gain)
    }

    /// Returns the map from a value to its stabilized value. It gives NaN for those left out.
    pub(super) fn make_forward<T: Real>(&self) -> impl Fn(f64) -> f64 + Sync + use<T> {
        let Self { center, sigma, variance, .. } = *self;
        let limit = if size_of::<T>() == size_of::<f32>() {
            MAX_SINGLE_DEVIATION
        } else {
            MAX_DOUBLE_DEVIATION
        };
        let stabilized_center = variance.map_or(0.0, |model| model.stabilize(center));
        move |value| {
            let stabilized = match variance {
                Some(model) => model.stabilize(value) - stabilized_center,
                None => (value - center) / sigma,
            };
            if stabilized.abs() < limit { stabilized } else { f64::NAN }
        }
    }

    /// Removes each clip level that a value of `plane` exceeds, unless that is a fill value. A model
    /// from another tile may have the level of a flat region, to which it would clamp this tile.
    pub(in crate::restore::denoise) fn remove_exceeded_clip_levels<T: Real>(
        &mut self,
        plane: &[T],
    ) {
        let forward = self.make_forward::<T>();
        for (clip_level, sign) in self.clip_levels.iter_mut().zip([-1.0, 1.0]) {
            clip_level.take_if(|level| {
                let level = T::from_double(*level).to_double();
                let mut values = plane.iter().map(|value| value.to_double());
                values.any(|value| sign * (value - level) > 0.0 && !forward(value).is_nan())
            });
        }
    }

    /// Moves the centre to the value whose stabilized value is now `shift`.
    pub(super) fn shift_center(&mut self, shift: f64) {
        self.center = match self.variance {
            Some(model) => model.destabilize(model.stabilize(self.center) + shift),
            None => self.center + shift * self.sigma,
        };
    }

    /// Maps a denoised `plane` back to the data's units, without the bias of the forward map or of
    /// clipping. `sigma_factor` corrects the level that decides the latter.
    pub(super) fn apply_inverse<T: Real>(&self, plane: &mut [T], sigma_factor: f64) {
        let Self { center, sigma, .. } = *self;
        match self.variance {
            Some(VarianceModel::Photons(model)) => invert_anscombe(plane, model, center),
            Some(VarianceModel::Speckle(model)) => {
                invert_logarithm(plane, model, center);
            }
            None => map_in_place(plane, |value| value * sigma + center),
        }
        let [low, high] = self.clip_levels;
        match (low, self.variance) {
            // The model of counts already includes their lower limit.
            (Some(low), Some(_)) => map_in_place(plane, |value| value.max(low)),
            (Some(low), None) => remove_clipping_bias(plane, low, sigma * sigma_factor),
            (None, _) => {}
        }
        if let Some(high) = high {
            let sigma = self.variance.map_or(sigma, |model| model.compute_sigma(high));
            remove_clipping_bias(plane, high, -sigma * sigma_factor);
        }
    }
}

fn invert_anscombe<T: Real>(plane: &mut [T], model: PoissonGaussianModel, center: f64) {
    let PoissonGaussianModel { gain, offset, min_count } = model;
    let stabilized_center = stabilize_count((center - offset) / gain, min_count);
    let means = tabulate_stabilized_means(min_count);
    map_in_place(plane, |value| {
        let mean = value + stabilized_center;
        if mean >= means[means.len() - 1] {
            return offset + gain * (mean * mean / 4.0 + ASYMPTOTIC_BIAS);
        }
        let step = means.partition_point(|&entry| entry <= mean).saturating_sub(1);
        let position = step as f64 + (mean - means[step]) / (means[step + 1] - means[step]);
        offset + gain * position / TABLE_STEPS_PER_COUNT as f64
    });
}

/// Inverts the logarithm of speckle without its bias.
fn invert_logarithm<T: Real>(plane: &mut [T], model: SpeckleModel, center: f64) {
    // The logarithm of a gamma variable with `L` looks, of variance `1 / L`, has the bias `ψ(L) - ln L`.
    let variance = model.contrast.powi(2);
    let bias = -variance / 2.0 - variance.powi(2) / 12.0;
    let transform = VarianceModel::Speckle(model);
    let stabilized_center = transform.stabilize(center);
    map_in_place(plane, |value| {
        let logarithm = (value + stabilized_center) * model.contrast;
        // The bias falls to zero towards the linear part of the map.
        let bias_fraction = 1.0 - (-2.0 * logarithm.max(0.0)).exp();
        transform.destabilize((logarithm - bias_fraction * bias) / model.contrast)
    });
}

/// Removes the bias near `clip_level`: clipped noise has a non-zero mean, which denoising preserves.
/// `signed_sigma` is negative for an upper level.
fn remove_clipping_bias<T: Real>(plane: &mut [T], clip_level: f64, signed_sigma: f64) {
    /// The mean of a standard normal variable clipped at zero.
    const CLIPPED_MEAN: f64 = 0.399;
    /// The distance from a clipping level, in standard deviations, at which the bias is ignored.
    const UNBIASED_DISTANCE: f64 = 4.0;
    if signed_sigma == 0.0 {
        return;
    }
    map_in_place(plane, |value| match (value - clip_level) / signed_sigma {
        ..CLIPPED_MEAN => clip_level,
        UNBIASED_DISTANCE.. => value,
        // Within 0.02 of the exact inverse.
        distance => {
            value - signed_sigma * CLIPPED_MEAN * ((CLIPPED_MEAN - distance) / CLIPPED_MEAN).exp()
        }
    });
}

/// Replaces each of `values` with its image under `map`, in parallel.
pub(super) fn map_in_place<T: Real>(values: &mut [T], map: impl Fn(f64) -> f64 + Sync) {
    let map_chunk: &(dyn Fn(&mut [T]) + Sync) = &|values: &mut [T]| {
        values.iter_mut().for_each(|value| *value = T::from_double(map(value.to_double())))
    };
    for_each_parallel(values.chunks_mut(CHUNK_LEN), map_chunk);
}
