//! Noise whose variance depends on the intensity, and the transforms that stabilize it.

use super::PoissonGaussianModel;

/// Multiplicative noise, with the standard deviation `contrast * (value - offset)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SpeckleModel {
    pub(crate) contrast: f64,
    pub(crate) offset: f64,
    /// The variance is constant below the value `offset + min_intensity`.
    pub(crate) min_intensity: f64,
}

/// The variance of noise as a function of the intensity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum VarianceModel {
    Photons(PoissonGaussianModel),
    Speckle(SpeckleModel),
}

/// The generalized Anscombe transform, continued linearly below `min_count`. The square root would
/// stretch the lower tail of read noise into dark speckles.
pub(crate) fn stabilize_count(count: f64, min_count: f64) -> f64 {
    if count < min_count { (count + min_count) / min_count.sqrt() } else { 2.0 * count.sqrt() }
}

impl VarianceModel {
    /// The intensity at which the variance would vanish.
    pub(crate) fn offset(&self) -> f64 {
        match self {
            Self::Photons(model) => model.offset,
            Self::Speckle(model) => model.offset,
        }
    }

    /// The standard deviation of the noise at the intensity `value`.
    pub(crate) fn compute_sigma(&self, value: f64) -> f64 {
        let intensity = (value - self.offset()).max(0.0);
        match self {
            Self::Photons(model) => model.gain * (intensity / model.gain).sqrt(),
            Self::Speckle(model) => model.contrast * intensity,
        }
    }

    /// Maps `value` so that its noise has about unit variance: by a square root or a logarithm.
    pub(crate) fn stabilize(&self, value: f64) -> f64 {
        let intensity = value - self.offset();
        match self {
            Self::Photons(model) => stabilize_count(intensity / model.gain, model.min_count),
            Self::Speckle(model) => match intensity / model.min_intensity {
                ratio @ ..1.0 => (ratio - 1.0) / model.contrast,
                ratio => ratio.ln() / model.contrast,
            },
        }
    }

    /// The algebraic inverse of [`stabilize`](Self::stabilize). It is biased for a mean.
    pub(crate) fn destabilize(&self, stabilized: f64) -> f64 {
        let intensity = match self {
            Self::Photons(model) => match model.min_count.sqrt() {
                root if stabilized < 2.0 * root => {
                    model.gain * (stabilized * root - model.min_count)
                }
                _ => model.gain * stabilized.powi(2) / 4.0,
            },
            Self::Speckle(model) => match stabilized * model.contrast {
                logarithm @ ..0.0 => model.min_intensity * (1.0 + logarithm),
                logarithm => model.min_intensity * logarithm.exp(),
            },
        };
        self.offset() + intensity
    }
}
