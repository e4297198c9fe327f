//! Denoising of any scalar type: each complex channel is two real ones, which share their groups of
//! patches. The result does not depend on a global phase, to within 0.1 dB.

use std::borrow::Cow;

use num_traits::Float;

use super::noise::NoiseModel;
use super::pipeline::{DenoiseOutput, denoise_signals, estimate_noise_model};
use super::settings::Denoise;
use crate::dictionary::PatchModel;
use crate::scalar::{as_real_parts, count_parts, from_real_parts, precompiled};
use crate::support::memory;
use crate::tensor::Tensor;
use crate::{Complex, Real, Result, Scalar};

/// The arguments of the real pipeline.
struct RealInput<'a, R: Clone> {
    settings: Denoise<'a>,
    shape: Vec<usize>,
    values: Cow<'a, [R]>,
}

impl<'a, R: Real> RealInput<'a, R> {
    fn new<T: Scalar<Real = R>>(
        settings: &Denoise<'a>,
        shape: &[usize],
        values: &'a [T],
    ) -> Result<Self> {
        let mut input = Self {
            settings: settings.clone(),
            shape: shape.to_vec(),
            values: Cow::Borrowed(as_real_parts(values)),
        };
        // The pipeline rejects any other shape.
        if T::IS_COMPLEX && shape.len() > 2 && !values.is_empty() {
            input.shape[0] *= 2;
            let sigma = &mut input.settings.options.sigma;
            *sigma = sigma.map(|sigma| if sigma > 0.0 { sigma / 2f64.sqrt() } else { sigma });
            let mut parts = memory::try_with_capacity(&input.shape)?;
            for channel in values.chunks(values.len() / shape[0]) {
                let entries = channel.iter().map(|value| match value.to_complex() {
                    value if value.re.is_finite() && value.im.is_finite() => value,
                    _ => Complex::new(R::nan(), R::nan()),
                });
                parts.extend(entries.clone().map(|value| value.re));
                parts.extend(entries.map(|value| value.im));
            }
            input.values = Cow::Owned(parts);
        }
        Ok(input)
    }
}

/// [`Denoise::run`], or [`Denoise::run_with`], for a run-time `shape`.
pub(crate) fn denoise_scalars<T: Scalar>(
    settings: &Denoise<'_>,
    model: Option<&PatchModel<T::Real>>,
    shape: &[usize],
    input: &[T],
) -> Result<DenoiseOutput<T>> {
    let RealInput { ref settings, ref shape, ref values } = RealInput::new(settings, shape, input)?;
    let DenoiseOutput { values, noise, noise_model, model, outlier_count } = precompiled!(
        T::Real as R,
        denoise_signals(
            settings: &Denoise<'_>,
            model: Option<&PatchModel<R>>,
            shape: &[usize],
            values: &[R],
        ) -> Result<DenoiseOutput<R>>
    )?;
    let values = if T::IS_COMPLEX {
        let channel_len = values.len() / shape[0];
        let mut entries = memory::copy_to_vec(input);
        for (channel, parts) in entries.chunks_mut(channel_len).zip(values.chunks(2 * channel_len))
        {
            let parts = parts.iter().zip(&parts[channel_len..]);
            for (entry, (&re, &im)) in
                channel.iter_mut().zip(parts).filter(|(_, (re, _))| re.is_finite())
            {
                *entry = T::from_complex(Complex::new(re, im));
            }
        }
        entries
    } else {
        from_real_parts(values)
    };
    Ok(DenoiseOutput {
        values,
        noise: merge_sigmas::<T>(&noise),
        noise_model,
        model,
        outlier_count,
    })
}

/// [`Denoise::estimate_noise`] for a run-time `shape`.
pub(crate) fn estimate_scalar_noise<T: Scalar>(
    settings: &Denoise<'_>,
    shape: &[usize],
    values: &[T],
) -> Result<NoiseModel> {
    let RealInput { ref settings, ref shape, ref values } =
        RealInput::new(settings, shape, values)?;
    precompiled!(
        T::Real as R,
        estimate_noise_model(
            settings: &Denoise<'_>,
            shape: &[usize],
            values: &[R],
        ) -> Result<NoiseModel>
    )
}

/// Converts the standard deviations `[channels, signals]` of real channels to those of `T`.
pub(crate) fn merge_sigmas<T: Scalar>(sigmas: &Tensor<f64, 2>) -> Tensor<f64, 2> {
    let [channel_count, signal_count] = sigmas.shape();
    let part_count = count_parts::<T>();
    Tensor::from_fn([channel_count / part_count, signal_count], |[channel, signal]| {
        (0..part_count)
            .map(|part| sigmas[[channel * part_count + part, signal]])
            .fold(0.0, f64::hypot)
    })
}
