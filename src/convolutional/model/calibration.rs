//! The noise model of a recording, which a model applies whenever it encodes.

use crate::signal::recording::CommonNoise;
use crate::support::error::{ensure, ensure_not_negative, ensure_positive};
use crate::tensor::compute_max_abs_part;
use crate::{Error, Result};

/// The limit on a value of a noise pattern. Whitening a larger one would leave only rounding errors.
const MAX_PATTERN_VALUE: f64 = 1e6;

/// The noise that learning measured in a recording. With it, encoding minimizes
///
/// ```text
/// ½ ‖(I + PᵀP)^(−½) (whitening ∗ (signals − filters ∗ codes) / channel_scales)‖² + λ Σ_k lambda_weights[k] ‖codes_k‖₁
/// ```
///
/// over the samples that are not missing or artifacts. P holds the `noise_patterns`, and λ rises
/// wherever the noise does. The filters are in the signals' own units,
/// so decoding does not need it.
///
/// ```
/// # use tubal::prelude::*;
/// let noise = Tensor::<f32, 3>::random([3, 1, 5000], 0);
/// let noise = Tensor::from_fn(noise.shape(), |index| noise[index] * [1.0, 1.0, 1000.0][index[0]]);
/// let model = Tcsc::new([3, 2, 20]).fit(&noise)?.model;
/// let scales = &model.calibration().unwrap().channel_scales;
/// assert!((scales[2] / scales[0] - 1000.0).abs() < 100.0);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// The noise level of each channel, relative to the median channel.
    pub channel_scales: Vec<f64>,
    /// The taps of the causal filter that whitens the noise. They are `[1]` for white noise.
    pub whitening: Vec<f64>,
    /// The factor on λ for each filter, which gives all filters the same false alarm rate.
    pub lambda_weights: Vec<f64>,
    /// The orthogonal rows of P, one after another, each with a value for each channel. They are the
    /// patterns of the noise that channels have in common, and there are none if it is independent.
    pub noise_patterns: Vec<f64>,
    /// For each filter that only accompanies larger ones, the distance in samples up to which its
    /// codes belong to their events. It is 0 for other filters, and may be empty if all are.
    pub companion_radii: Vec<f64>,
}

impl Calibration {
    /// Checks the values, and their counts against filters of `filter_shape`.
    pub(super) fn validate(&self, filter_shape: &[usize]) -> Result<()> {
        let lens = [self.channel_scales.len(), self.lambda_weights.len(), self.whitening.len()];
        ensure!(
            filter_shape.len() == 3
                && lens[..2] == filter_shape[..2]
                && (1..=filter_shape[2]).contains(&lens[2]),
            Error::invalid_data(
                "calibration",
                format_args!(
                    "it has {} channel scales, {} lambda weights and {} whitening taps, but the model has {} channels \
                     and {} filters of support {:?}",
                    lens[0],
                    lens[1],
                    lens[2],
                    filter_shape[0],
                    filter_shape[1],
                    &filter_shape[2..]
                )
            )
        );
        let [pattern_len, radius_count] = [self.noise_patterns.len(), self.companion_radii.len()];
        ensure!(
            pattern_len.is_multiple_of(lens[0])
                && pattern_len / lens[0] <= lens[0]
                && [0, lens[1]].contains(&radius_count),
            Error::invalid_data(
                "calibration",
                format_args!(
                    "it has {pattern_len} values of noise patterns and {radius_count} companion radii, but the \
                     model has {} channels and {} filters",
                    lens[0], lens[1]
                )
            )
        );
        let max_value = compute_max_abs_part(&self.noise_patterns);
        ensure!(
            max_value <= MAX_PATTERN_VALUE,
            Error::invalid_parameter(
                "noise_patterns",
                max_value,
                format_args!("each magnitude must be at most {MAX_PATTERN_VALUE:e}")
            )
        );
        self.companion_radii
            .iter()
            .try_for_each(|&radius| ensure_not_negative("companion_radii", radius))?;
        self.channel_scales
            .iter()
            .try_for_each(|&scale| ensure_positive("channel_scales", scale))?;
        self.lambda_weights
            .iter()
            .try_for_each(|&weight| ensure_positive("lambda_weights", weight))?;
        let norm = self.whitening.iter().map(|tap| tap.abs()).sum();
        ensure_positive("whitening", norm)
    }

    /// Returns the calibration for `filter_count` filters that repeat or truncate the present ones.
    pub(super) fn resize_filters(mut self, filter_count: usize) -> Self {
        for values in [&mut self.lambda_weights, &mut self.companion_radii] {
            *values = values.iter().copied().cycle().take(filter_count).collect();
        }
        self
    }

    pub(in crate::convolutional) fn as_common_noise(&self) -> CommonNoise<'_> {
        CommonNoise { patterns: &self.noise_patterns, channel_count: self.channel_scales.len() }
    }
}
