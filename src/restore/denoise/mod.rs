//! Denoising: outlier repair, whitening by a noise model, dictionary learning, sparse coding, a
//! nonlocal group filter, a test of the residual for lost features, and inverse whitening.

mod features;
mod missing;
mod settings;
mod sparse_coding;

mod learn;
pub(crate) mod noise;
mod outliers;
mod pipeline;
mod scalars;

pub use self::noise::NoiseModel;
pub(crate) use self::pipeline::DenoiseOutput;
#[cfg(feature = "io")]
pub(crate) use self::scalars::merge_sigmas;
pub(crate) use self::scalars::{denoise_scalars, estimate_scalar_noise};
pub use self::settings::{Denoise, DenoiseOptions, Method, Protocol};
use crate::dictionary::PatchModel;
use crate::tensor::{Storage, Tensor};
use crate::{Result, Scalar};

/// The result of denoising.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Denoised<T: Scalar, const N: usize> {
    /// The denoised signals, in the shape and units of the input.
    pub signals: Tensor<T, N>,
    /// The noise's standard deviation, `[channels, signals]`, as given or estimated.
    pub noise: Tensor<f64, 2>,
    /// The dictionary, which [`Denoise::run_with`] can reuse.
    pub model: PatchModel<T::Real>,
    /// The noise model, which [`Denoise::noise_model`] can reuse.
    pub noise_model: NoiseModel,
    /// The number of values that [`Denoise::outliers`] repaired.
    pub outlier_count: usize,
}

impl Denoise<'_> {
    /// Denoises `signals`, `[channels, signals, extent...]`. NaN and infinity are missing values,
    /// and are copied to the result, as are fill values far outside the data's range. The two parts of a
    /// complex channel are denoised jointly, and are two channels of the [`NoiseModel`].
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `signals` is empty, has fewer than 3 axes,
    ///   or is too small for noise estimation without [`sigma`](Self::sigma).
    /// - [`InvalidData`](crate::Error::InvalidData) if the [`noise_model`](Self::noise_model)
    ///   describes data of another shape.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if a setting is out of range or does
    ///   not apply to the method, or the patch size does not fit the extent.
    /// - [`TooLarge`](crate::Error::TooLarge) if the workspace exceeds the available memory.
    /// - Any error from dictionary learning.
    pub fn run<T: Scalar, const N: usize>(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Denoised<T, N>> {
        self.dispatch_denoise(None, signals)
    }

    /// [`run`](Self::run) with the dictionary `model` instead of a newly learned one.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let [first, second] = [0, 1].map(|seed| Tensor::<f32, 3>::random([1, 1, 500], seed));
    /// let model = Denoise::new().run(&first)?.model;
    /// assert_eq!(Denoise::new().run_with(&model, &second)?.model, model);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`run`](Self::run), and [`InvalidParameter`](crate::Error::InvalidParameter)
    /// if the patches of `model` do not fit the axes of the extent that are longer than 1.
    pub fn run_with<T: Scalar, const N: usize>(
        &self,
        model: &PatchModel<T::Real>,
        signals: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Denoised<T, N>> {
        self.dispatch_denoise(Some(model), signals)
    }

    /// Returns the noise model that [`run`](Self::run) would use. [`NoiseModel`] has an example.
    ///
    /// # Errors
    ///
    /// The errors of [`run`](Self::run), except those from learning.
    pub fn estimate_noise<T: Scalar, const N: usize>(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<NoiseModel> {
        estimate_scalar_noise(self, &signals.shape(), &signals.to_contiguous())
    }

    fn dispatch_denoise<T: Scalar, const N: usize>(
        &self,
        model: Option<&PatchModel<T::Real>>,
        signals: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Denoised<T, N>> {
        let DenoiseOutput { values, noise, noise_model, model, outlier_count } =
            denoise_scalars(self, model, &signals.shape(), &signals.to_contiguous())?;
        Ok(Denoised {
            signals: Tensor::from_row_major(signals.shape(), values),
            noise,
            model,
            noise_model,
            outlier_count,
        })
    }
}
