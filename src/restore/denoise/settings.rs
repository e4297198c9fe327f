//! Denoising settings.

use super::NoiseModel;
use crate::solver::Observer;
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::names::impl_names;

/// The type of dictionary for sparse coding. All but `Odct` are learned from the noisy data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Method {
    /// The overcomplete DCT.
    Odct,
    /// A dense dictionary, learned by K-SVD.
    #[cfg_attr(feature = "cli", value(name = "ksvd"))]
    KSvd,
    /// A sum of Kronecker products, by alternating least squares.
    #[default]
    #[cfg_attr(feature = "cli", value(name = "sukro"))]
    SuKro,
    /// A sum of Kronecker products, by the SuKro paper's ADMM. It requires two-dimensional patches.
    #[cfg_attr(feature = "cli", value(name = "sukro-admm"))]
    SuKroAdmm,
    /// One Kronecker product, by descent on a manifold. It requires two-dimensional patches.
    #[cfg_attr(feature = "cli", value(name = "sedil"))]
    SeDiL,
}

impl_names!(Method, "method", {
    Odct: "odct", KSvd: "ksvd", SuKro: "sukro", SuKroAdmm: "sukro-admm", SeDiL: "sedil",
});

/// The pipeline in which the dictionary is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Protocol {
    /// A short training run and sparse coding give a pilot estimate, which guides a filter on
    /// groups of similar patches.
    #[default]
    Refined,
    /// The protocol of Elad and Aharon (2006), which the SuKro paper follows: a long training run,
    /// then sparse coding of every patch and a weighted average with the noisy data.
    Paper,
}

impl_names!(Protocol, "protocol", { Refined: "refined", Paper: "paper" });

/// The options of [`Denoise`], whose setters describe them in full.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct DenoiseOptions {
    /// The noise's standard deviation, in the input's units [default: estimated for each channel]
    #[cfg_attr(feature = "cli", arg(long, value_name = "S"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub sigma: Option<f64>,
    /// A noise model to use instead of estimating one
    #[cfg_attr(feature = "cli", arg(skip))]
    pub noise_model: Option<NoiseModel>,
    /// Also remove impulses, hot pixels, stripes and dead lines
    #[cfg_attr(feature = "cli", arg(long))]
    pub outliers: bool,
    /// The dictionary type
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t))]
    pub method: Method,
    /// The number of Kronecker products in a SuKro dictionary [default: 5]
    #[cfg_attr(feature = "cli", arg(long, value_name = "R"))]
    pub terms: Option<usize>,
    /// The denoising procedure
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value_t))]
    pub protocol: Protocol,
    /// A patch's length along each extent, as in 8x8
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_delimiter = 'x'))]
    #[cfg_attr(feature = "cli", arg(action = clap::ArgAction::Set))]
    pub patch: Option<Vec<usize>>,
    /// The number of training patches
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    pub training_patches: Option<usize>,
    /// The random seed
    #[cfg_attr(feature = "cli", arg(skip))]
    pub seed: u64,
}

/// Settings for denoising images, volumes, video or time series.
///
/// ```
/// # use tubal::prelude::*;
/// use tubal::restore::Method;
///
/// let noise = Tensor::<f32, 4>::random([3, 1, 40, 40], 0);
/// let denoised = Denoise::new().sigma(1.0).method(Method::Odct).run(&noise)?;
/// assert!(denoised.signals.norm() < 0.2 * noise.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Denoise<'a> {
    pub(crate) options: DenoiseOptions,
    pub(crate) observer: Option<&'a dyn Observer>,
    /// The index of a video's time axis in the extent, if it is known.
    pub(crate) frame_axis: Option<usize>,
}

impl From<DenoiseOptions> for Denoise<'_> {
    fn from(options: DenoiseOptions) -> Self {
        Self { options, observer: None, frame_axis: None }
    }
}

impl<'a> Denoise<'a> {
    /// Creates the default settings, which need no tuning.
    pub fn new() -> Self {
        Self::default()
    }

    /// Specifies white noise with standard deviation `sigma` in every channel. By default the noise
    /// of each signal is estimated, as a [`NoiseModel`]. Complex noise has `sigma / √2` in each part.
    pub fn sigma(mut self, sigma: f64) -> Self {
        self.options.sigma = Some(sigma);
        self
    }

    /// Uses `noise_model` instead of estimating one. It excludes [`sigma`](Self::sigma).
    pub fn noise_model(mut self, noise_model: NoiseModel) -> Self {
        self.options.noise_model = Some(noise_model);
        self
    }

    /// Sets whether salt-and-pepper noise, hot pixels, stripes and dead lines are found and
    /// repaired first. By default they are kept, since a real feature can look the same.
    pub fn outliers(mut self, outliers: bool) -> Self {
        self.options.outliers = outliers;
        self
    }

    /// Sets the type of dictionary.
    pub fn method(mut self, method: Method) -> Self {
        self.options.method = method;
        self
    }

    /// Sets the pipeline in which the dictionary is used.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.options.protocol = protocol;
        self
    }

    /// Sets the number of Kronecker products in a SuKro dictionary. The default is 5.
    pub fn terms(mut self, terms: usize) -> Self {
        self.options.terms = Some(terms);
        self
    }

    /// Sets the patch length along each axis of the extent. A patch may have at most 1024 values.
    pub fn patch(mut self, size: impl AsRef<[usize]>) -> Self {
        self.options.patch = Some(size.as_ref().to_vec());
        self
    }

    /// Sets the number of training patches.
    pub fn training_patches(mut self, count: usize) -> Self {
        self.options.training_patches = Some(count);
        self
    }

    /// Sets the random seed for sampling the training patches, and for SeDiL.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Calls `observer` after each training iteration. If it cancels, the current dictionary is
    /// used.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }
}
