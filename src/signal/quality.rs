//! Signal quality metrics.

use crate::support::error::{ensure, ensure_positive};
use crate::tensor::{Storage, Tensor, ensure_finite};
use crate::{Error, Real, Result};

/// Returns the peak signal-to-noise ratio of `actual` against `reference`, in dB. `peak` is the
/// maximum signal value: 255 for 8-bit images. The result is infinite if the two are equal.
///
/// ```
/// # use tubal::prelude::*;
/// let (black, grey) = (Tensor::zeros([8, 8]), Tensor::from_fn([8, 8], |_| 25.5));
/// assert!((tubal::signal::psnr(&grey, &black, 255.0)? - 20.0).abs() < 1e-9);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// - [`InvalidParameter`](crate::Error::InvalidParameter) if `peak` is not finite and positive.
/// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the shapes differ.
/// - [`InvalidShape`](crate::Error::InvalidShape) if the tensors are empty.
/// - [`NotFinite`](crate::Error::NotFinite) if a difference is NaN or infinite.
#[doc(alias = "peak_signal_noise_ratio")]
pub fn psnr<T: Real, const N: usize>(
    actual: &Tensor<T, N, impl Storage<T>>,
    reference: &Tensor<T, N, impl Storage<T>>,
    peak: f64,
) -> Result<f64> {
    ensure_positive("peak", peak)?;
    let error = actual.zip(reference, |a, b| a - b)?;
    ensure!(
        !error.is_empty(),
        Error::invalid_shape("actual", &error.shape(), "must have at least one value to compare")
    );
    ensure_finite("the compared signals", &error.shape(), error.as_slice())?;
    Ok(20.0 * (peak * (error.len() as f64).sqrt() / error.norm().to_double()).log10())
}
