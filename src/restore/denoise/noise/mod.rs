//! The noise model: its estimation, and the whitening that it defines.

pub(super) mod bands;
mod components;
mod estimate;
mod resize;
mod stabilizer;
mod subspace;
mod whitening;

pub(super) use self::estimate::estimate_and_whiten;
pub(crate) use self::stabilizer::ChannelNoise;
pub(super) use self::whitening::WhitenedSignal;
use crate::signal::{LevelMap, VarianceModel};
use crate::support::error::ensure;
use crate::tensor::Tensor;
use crate::{Error, Result};

/// The noise of a data set, and all else that denoising derives from the data as a whole: each
/// channel's level, photon gain or speckle, and clipping, the principal components of the channels, a spatial
/// autocorrelation, and a level that varies over the extent.
///
/// With one model and one dictionary, a denoised value depends only on its neighbourhood, so tiles
/// of a data set are treated alike. A model of one signal applies to any number of signals.
///
/// ```
/// # use tubal::prelude::*;
/// let image = Tensor::<f32, 4>::random([1, 1, 64, 96], 0) * 5.0;
/// let noise = Denoise::new().estimate_noise(&image)?;
/// assert!((noise.sigma()[[0, 0]] - 5.0).abs() < 0.5);
///
/// let settings = Denoise::new().noise_model(noise.crop(&[0, 32], &[64, 40])?);
/// assert_eq!(settings.run(&image.slice(3, 32..72)?)?.noise, noise.sigma());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct NoiseModel {
    /// Not empty. All have the same number of channels.
    pub(crate) signals: Vec<SignalNoise>,
}

/// The noise of one signal. Whitening stabilizes each channel, projects the channels onto `basis`,
/// standardizes each component, and divides by `levels`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SignalNoise {
    pub(crate) channels: Vec<ChannelNoise>,
    /// `[channels, components]`, with orthonormal columns, strongest first.
    pub(crate) basis: Tensor<f64, 2>,
    pub(crate) components: Vec<ComponentNoise>,
    pub(crate) levels: Option<LevelMap>,
    /// The odd lengths of each component's `autocorrelation`. Empty for white noise.
    pub(crate) lag_shape: Vec<usize>,
    /// The variance of the first whitened component, which selects patch sizes.
    pub(crate) leading_variance: f64,
}

/// The noise of a principal component of the stabilized channels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ComponentNoise {
    pub(crate) mean: f64,
    /// Zero if the component has no noise that is safe to remove.
    pub(crate) sigma: f64,
    /// Row-major, with lag 0 at the centre. Empty for white noise.
    pub(crate) autocorrelation: Vec<f64>,
}

impl SignalNoise {
    /// Returns true if the channels are bands, of which only a subspace is denoised.
    pub(super) fn has_subspace(&self) -> bool {
        self.components.len() < self.channels.len()
    }

    /// The factor by which the components' levels correct that of `channel`.
    fn compute_sigma_factor(&self, channel: usize) -> f64 {
        if self.components.iter().all(|component| component.sigma == 1.0) {
            return 1.0;
        }
        let parts = self.components.iter().enumerate();
        parts
            .map(|(index, part)| (self.basis[[channel, index]] * part.sigma).powi(2))
            .sum::<f64>()
            .sqrt()
    }
}

impl NoiseModel {
    /// The noise's standard deviation, `[channels, signals]`. If it varies, this is its RMS.
    pub fn sigma(&self) -> Tensor<f64, 2> {
        self.tabulate(|channel, factor| channel.sigma * factor)
    }

    /// The gain of Poisson-Gaussian noise, whose variance is `gain * (value - offset)`, as
    /// `[channels, signals]`. It is zero for other noise.
    pub fn gain(&self) -> Tensor<f64, 2> {
        self.tabulate(|channel, factor| match channel.variance {
            Some(VarianceModel::Photons(model)) => model.gain * factor * factor,
            _ => 0.0,
        })
    }

    /// The contrast of multiplicative noise, whose standard deviation is about
    /// `speckle * (value - offset)`, as `[channels, signals]`. It is zero for other noise.
    pub fn speckle(&self) -> Tensor<f64, 2> {
        self.tabulate(|channel, _| match channel.variance {
            Some(VarianceModel::Speckle(model)) => model.contrast,
            _ => 0.0,
        })
    }

    /// The offset that goes with the [`gain`](Self::gain) or the [`speckle`](Self::speckle). For a
    /// camera, it is the black level, less the variance of the read noise divided by the gain.
    pub fn offset(&self) -> Tensor<f64, 2> {
        self.tabulate(|channel, _| channel.variance.map_or(0.0, |model| model.offset()))
    }

    /// For each signal, the least and the greatest level over the extent, as multiples of
    /// [`sigma`](Self::sigma). Both are 1 if the level does not vary.
    pub fn level_ranges(&self) -> Vec<[f64; 2]> {
        let get_range =
            |signal: &SignalNoise| signal.levels.as_ref().map_or([1.0; 2], LevelMap::range);
        self.signals.iter().map(get_range).collect()
    }

    /// For each signal, the correlation of the noise at adjacent pixels in the first principal
    /// component. It is zero for noise that is treated as white.
    pub fn correlations(&self) -> Vec<f64> {
        let get_correlation = |signal: &SignalNoise| {
            let values = &signal.components[0].autocorrelation;
            values.get(values.len() / 2 + 1).copied().unwrap_or(0.0)
        };
        self.signals.iter().map(get_correlation).collect()
    }

    /// For each signal, the number of principal components of its channels that are denoised.
    pub fn component_counts(&self) -> Vec<usize> {
        self.signals.iter().map(|signal| signal.components.len()).collect()
    }

    /// Returns the model for the tile of shape `extent` whose first index is `start`. Both have one
    /// element for each extent axis. Only a level that varies over the extent depends on them.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](Error::InvalidParameter) if the level varies, and the tile is not
    /// within the extent that the model describes.
    pub fn crop(&self, start: &[usize], extent: &[usize]) -> Result<Self> {
        let mut cropped = self.clone();
        for map in cropped.signals.iter_mut().filter_map(|signal| signal.levels.as_mut()) {
            let full_extent = map.extent();
            let is_inside = [start.len(), extent.len()] == [full_extent.len(); 2]
                && (0..start.len())
                    .all(|axis| start[axis].saturating_add(extent[axis]) <= full_extent[axis]);
            ensure!(
                is_inside,
                Error::invalid_parameter(
                    "start",
                    start,
                    format_args!(
                        "a tile of shape {extent:?} must lie within the model's extent {full_extent:?}"
                    )
                )
            );
            for (index, axis) in map.axes.iter_mut().enumerate() {
                axis.start += start[index];
                axis.length = extent[index];
            }
        }
        Ok(cropped)
    }

    /// Returns the model of signal `index`.
    pub(super) fn get_signal(&self, index: usize) -> &SignalNoise {
        &self.signals[index % self.signals.len()]
    }

    /// Checks that the model applies to signals of `shape`, `[channels, signals, extent...]`.
    pub(super) fn ensure_applies_to(&self, shape: &[usize]) -> Result<()> {
        let make_error = |reason: String| Error::invalid_data("noise_model", reason);
        let channel_count = self.signals[0].channels.len();
        ensure!(
            channel_count == shape[0],
            make_error(format!(
                "it describes {channel_count} channels, but the data has {}",
                shape[0]
            ))
        );
        let signal_count = self.signals.len();
        ensure!(
            signal_count == 1 || signal_count == shape[1],
            make_error(format!(
                "it describes {signal_count} signals, but the data has {}",
                shape[1]
            ))
        );
        let extent = &shape[2..];
        for signal in &self.signals {
            let order = signal.lag_shape.len();
            ensure!(
                order == 0 || order == extent.len(),
                make_error(format!(
                    "its autocorrelation has {order} axes, but the data's extent is {extent:?}"
                ))
            );
            if let Some(model_extent) = signal.levels.as_ref().map(LevelMap::extent) {
                ensure!(
                    model_extent == extent,
                    make_error(format!(
                        "its level varies over the extent {model_extent:?}, but the data's is {extent:?}"
                    ))
                );
            }
        }
        Ok(())
    }

    fn tabulate(&self, get_value: fn(&ChannelNoise, f64) -> f64) -> Tensor<f64, 2> {
        Tensor::from_fn(
            [self.signals[0].channels.len(), self.signals.len()],
            |[channel, signal]| {
                let signal = &self.signals[signal];
                get_value(&signal.channels[channel], signal.compute_sigma_factor(channel))
            },
        )
    }
}
