//! Linear inverse problems, with the nonlocal denoiser as their prior.

mod splitting;

mod blur;
mod defects;
mod shot_noise;

mod deconvolve;
mod operator;

pub(crate) use self::deconvolve::deconvolve_signals;
use self::operator::solve_operator_problem;
use crate::scalar::precompiled;
use crate::signal::Psf;
use crate::solver::{Control, LinearOperator, Observer, Stop};
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::error::{ensure, ensure_not_negative};
use crate::tensor::{Storage, Tensor};
use crate::{Error, Real, Result};

const DEFAULT_ITERATIONS: usize = 12;

/// The options of [`PlugAndPlay`], whose setters describe them in full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct PlugAndPlayOptions {
    /// The noise's standard deviation, in the input's units. A larger value gives a smoother result
    /// [default: estimated for each channel]
    #[cfg_attr(feature = "cli", arg(long, value_name = "S"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub sigma: Option<f64>,
    /// The number of denoising steps [default: 12]
    #[cfg_attr(feature = "cli", arg(long, value_name = "I"))]
    pub iterations: Option<usize>,
}

/// Settings for recovering images or volumes `x` from `A x + noise`, where `A` is a blur or any
/// [`LinearOperator`]. A least-squares step alternates with the nonlocal denoiser.
///
/// ```
/// use tubal::prelude::*;
///
/// // An edge at x = 16, after a box blur of 5 pixels.
/// let get_value = |x: usize| (x as f32 - 13.0).clamp(0.0, 5.0) * 20.0;
/// let blurred = Tensor::from_fn([1, 1, 16, 32], |[_, _, _, x]| get_value(x));
/// let psf = Tensor::from_fn([1, 5], |_| 1.0);
/// let sharp = PlugAndPlay::new().sigma(0.5).deconvolve(&blurred, &psf)?.signals;
/// assert!(sharp[[0, 0, 8, 15]] < 5.0 && sharp[[0, 0, 8, 16]] > 95.0);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[doc(alias = "deblur", alias = "deconvolution", alias = "pnp")]
pub struct PlugAndPlay<'a> {
    pub(crate) options: PlugAndPlayOptions,
    pub(crate) observer: Option<&'a dyn Observer>,
}

impl From<PlugAndPlayOptions> for PlugAndPlay<'_> {
    fn from(options: PlugAndPlayOptions) -> Self {
        Self { options, observer: None }
    }
}

/// The result of [`PlugAndPlay`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reconstructed<Signals> {
    /// The estimate of `x`.
    pub signals: Signals,
    /// The noise's standard deviation, `[channels, signals]`, as given or estimated.
    pub noise: Tensor<f64, 2>,
    /// [`Stop::Cancelled`] if the observer cancelled the run, and otherwise [`Stop::Converged`].
    pub stop: Stop,
}

impl<Signals> Reconstructed<Signals> {
    pub(crate) fn map_signals<Other>(
        self,
        map: impl FnOnce(Signals) -> Other,
    ) -> Reconstructed<Other> {
        Reconstructed { signals: map(self.signals), noise: self.noise, stop: self.stop }
    }
}

impl<'a> PlugAndPlay<'a> {
    /// Creates the default settings, which need no tuning.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the standard deviation of the measurements' white noise. [`solve`](Self::solve) needs
    /// it, and [`deconvolve`](Self::deconvolve) estimates it by default.
    pub fn sigma(mut self, sigma: f64) -> Self {
        self.options.sigma = Some(sigma);
        self
    }

    /// Sets the number of denoising steps. The default is 12. An operator that loses much of `x`,
    /// such as heavy undersampling, gains from more.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.options.iterations = Some(iterations);
        self
    }

    /// Calls `observer` after each step, with the denoiser's noise level as the objective. If it
    /// cancels, the current estimate is returned.
    pub fn observer(mut self, observer: &'a dyn Observer) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Removes the blur `psf` from `signals`, `[channels, signals, extent...]`. The PSF has one axis
    /// for each extent, is centred at index `shape / 2`, and is divided by its sum. Values outside
    /// the extent are unknown, as are NaN and infinity, which are filled. A channel with no
    /// negative value has none in the result.
    ///
    /// # Errors
    ///
    /// - [`Error::ShapeMismatch`] if `psf` has another number of axes or is larger than the extent.
    /// - [`Error::NotFinite`] if `psf` has NaN or infinity.
    /// - [`Error::InvalidData`] if `psf` sums to zero, or a channel has no known value.
    /// - [`Error::InvalidShape`] if `signals` is empty, has no extent, or is too small for noise
    ///   estimation without [`sigma`](Self::sigma).
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::Overflow`] if the result overflows `T`.
    /// - [`Error::TooLarge`] if the workspace exceeds the available memory.
    pub fn deconvolve<T: Real, const N: usize, const M: usize>(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
        psf: &Tensor<T, M, impl Storage<T>>,
    ) -> Result<Reconstructed<Tensor<T, N>>> {
        let settings = self;
        let shape = &signals.shape()[..];
        let values = &*signals.to_contiguous();
        let psf = &Psf::new(psf)?;
        let result = precompiled!(T: Real, deconvolve_signals(
            settings: &PlugAndPlay<'_>, shape: &[usize], values: &[T], psf: &Psf,
        ) -> Result<Reconstructed<Vec<T>>>)?;
        Ok(result.map_signals(|values| Tensor::from_row_major(signals.shape(), values)))
    }

    /// Estimates `x` from the `measurements` of `operator`, whose input has the `N` axes
    /// `[channels, extent...]`. A complex image is two channels.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// // Each sample is the mean of two neighbours in a signal with a step.
    /// let kernel = Tensor::from_fn([1, 1, 64], |[.., x]| if x < 2 { 0.5 } else { 0.0 });
    /// let operator = ProductOperator::new(&kernel, 1)?;
    /// let signal = Tensor::from_fn([1, 1, 64], |[.., x]| if x < 30 { 0.0 } else { 50.0 });
    /// let samples = kernel.t_product(&signal)? + Tensor::random([1, 1, 64], 0);
    /// let estimate = PlugAndPlay::new().sigma(1.0).solve(&operator, &samples)?.signals;
    /// assert!((estimate - &signal).norm() < 0.5 * (samples - &signal).norm());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if the operator's input is empty or does not have `N` axes, of
    ///   which one is an extent, or if `measurements` does not have its output shape.
    /// - [`Error::InvalidParameter`] if [`sigma`](Self::sigma) is not set, or a setting is out of
    ///   range.
    /// - [`Error::NotFinite`] if `measurements` has NaN or infinity.
    /// - [`Error::InvalidData`] if the operator is zero.
    /// - The errors of the operator and of [`ConjugateGradient`](crate::solver::ConjugateGradient).
    pub fn solve<T: Real, const N: usize, const M: usize>(
        &self,
        operator: &dyn LinearOperator<T>,
        measurements: &Tensor<T, M, impl Storage<T>>,
    ) -> Result<Reconstructed<Tensor<T, N>>> {
        let settings = self;
        let input_shape = operator.input_shape();
        let shape = <[usize; N]>::try_from(&input_shape[..]).ok();
        let shape = shape.filter(|shape| N > 1 && !shape.contains(&0)).ok_or_else(|| {
            let requirement =
                format_args!("its input must have the {N} axes [channels, extent...]");
            Error::invalid_shape("operator", &input_shape, requirement)
        })?;
        let output_shape = operator.output_shape();
        ensure!(
            output_shape == measurements.shape(),
            Error::invalid_shape(
                "measurements",
                &measurements.shape(),
                format_args!("the operator's output shape is {output_shape:?}")
            )
        );
        let measurements = &*measurements.to_contiguous();
        let result = precompiled!(T: Real, solve_operator_problem(
            settings: &PlugAndPlay<'_>, operator: &dyn LinearOperator<T>, measurements: &[T],
        ) -> Result<Reconstructed<Vec<T>>>)?;
        Ok(result.map_signals(|values| Tensor::from_row_major(shape, values)))
    }

    fn make_control(&self) -> Result<Control<'a>> {
        ensure_not_negative("sigma", self.options.sigma.unwrap_or(0.0))?;
        let limit = self.options.iterations.unwrap_or(DEFAULT_ITERATIONS);
        let control = Control { limit, tolerance: 0.0, observer: self.observer };
        control.validate().map(|()| control)
    }
}
