//! The options of encoding and learning, which the builders, the dynamic layer and the CLI share.

use super::batch::Boundary;
use super::lambda::Lambda;
use crate::signal::Preprocess;
use crate::solver::{Control, Observer};
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::names::impl_names;
use crate::{Error, Result};

/// The method that solves for codes and filters. Both reach the same optimum when encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Solver {
    /// Coordinate descent on a working set. It is the faster solver, and its memory use grows with
    /// the number of non-zeros.
    #[default]
    #[cfg_attr(feature = "cli", value(help = "Coordinate descent on a working set (fastest)"))]
    Descent,
    /// ADMM on dense codes (Bibi and Ghanem, 2017, equations 13 to 20). It is the reference
    /// implementation for [`Descent`](Self::Descent).
    #[cfg_attr(
        feature = "cli",
        value(help = "The TCSC paper's ADMM (the reference implementation)")
    )]
    Admm,
}

impl_names!(Solver, "solver", { Descent: "descent", Admm: "admm" });

/// The data term of the objective, as a function of each sample's residual `r`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum LossKind {
    /// `½ |r|²`, for Gaussian noise.
    #[default]
    Squared,
    /// `½ |r|²` up to a threshold δ, and `δ (|r| − δ/2)` beyond it, for noise with outliers.
    Huber,
    /// `|r|`, for outliers without other noise. Lambda then has the units of the filters.
    L1,
}

impl_names!(LossKind, "loss", { Squared: "squared", Huber: "huber", L1: "l1" });

/// The options that encoding and learning share. `None` selects the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct SolverOptions {
    /// The regularization weight L in ½‖y − d∗x‖² + L‖x‖₁. The default is the model's. Without one,
    /// it is the level that a filter's correlation with the noise does not reach for recordings,
    /// and a ratio of 0.05 for other data.
    #[cfg_attr(feature = "cli", arg(long, value_name = "L"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub lambda: Option<f64>,
    /// Lambda as a fraction of a high quantile of the norms of the data's filter-sized windows.
    #[cfg_attr(feature = "cli", arg(long, value_name = "R", conflicts_with = "lambda"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub lambda_ratio: Option<f64>,
    /// The maximum number of iterations.
    #[cfg_attr(feature = "cli", arg(long, value_name = "I"))]
    pub iterations: Option<usize>,
    /// Stop when the objective has converged to within this relative tolerance.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub tolerance: Option<f64>,
    /// The optimization algorithm.
    #[cfg_attr(feature = "cli", arg(long, value_enum, default_value = "descent"))]
    pub solver: Solver,
    /// Constrain the codes to be non-negative. The value false overrides a model's constraint.
    #[cfg_attr(feature = "cli", arg(long, value_name = "BOOL", num_args = 0..=1))]
    #[cfg_attr(feature = "cli", arg(require_equals = true, default_missing_value = "true"))]
    pub non_negative: Option<bool>,
    /// Add W/2 times the codes' squared norm: the elastic net.
    #[cfg_attr(feature = "cli", arg(long, value_name = "W"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub ridge: Option<f64>,
    /// The data term. The default is the model's, or squared.
    #[cfg_attr(feature = "cli", arg(long, value_enum))]
    pub loss: Option<LossKind>,
    /// Select the Huber loss, with this threshold in the data's units. The default follows lambda.
    #[cfg_attr(feature = "cli", arg(long, value_name = "DELTA"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub huber_threshold: Option<f64>,
    /// The boundary condition. The default is open for inpainting, for inputs that are marked as
    /// images and for the waveform search. Otherwise it is the model's, or circular.
    #[cfg_attr(feature = "cli", arg(long, value_enum))]
    #[cfg_attr(
        feature = "cli",
        arg(
            help = "The boundary condition [default: open for images, in `complete` and for recordings learned without --lambda, else the model's, or circular]"
        )
    )]
    pub boundary: Option<Boundary>,
}

/// The options of encoding, as a [`Coder`](super::Coder) holds them.
///
/// ```
/// use tubal::convolutional::EncodeOptions;
/// use tubal::prelude::*;
///
/// let mut options = EncodeOptions::default();
/// options.solver_options.lambda = Some(2.0);
/// let model = TcscModel::new(Tensor::<f32, 3>::random([1, 4, 9], 0))?;
/// let encoded = model.coder().options(options).encode(&Tensor::random([1, 1, 99], 1))?;
/// assert_eq!(encoded.lambda, 2.0);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct EncodeOptions {
    /// The options that learning has too. With a target, their λ is the initial guess.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub solver_options: SolverOptions,
    /// Find the lambda at which this fraction of the codes are zero, as in 0.99.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION"))]
    #[cfg_attr(feature = "cli", arg(conflicts_with_all = ["lambda", "lambda_ratio"]))]
    pub sparsity: Option<f64>,
    /// Find the lambda that gives this relative error, as in 0.1.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION"))]
    #[cfg_attr(feature = "cli", arg(conflicts_with_all = ["lambda", "lambda_ratio", "sparsity"]))]
    pub error: Option<f64>,
    /// Refit the non-zero codes by least squares.
    #[cfg_attr(feature = "cli", arg(long))]
    pub debias: bool,
}

/// The options of learning, as a [`Tcsc`](super::Tcsc) holds them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct LearnOptions {
    /// What to remove from the signals, in training and whenever the model encodes. The default is
    /// that of the starting model, robust for recordings without a given lambda, or highpass.
    #[cfg_attr(feature = "cli", arg(long, value_enum))]
    pub preprocess: Option<Preprocess>,
    /// Constrain each channel of each filter to have zero mean.
    #[cfg_attr(feature = "cli", arg(long, conflicts_with = "non_negative_filters"))]
    pub zero_mean: bool,
    /// Constrain the filters to be non-negative.
    #[cfg_attr(feature = "cli", arg(long))]
    pub non_negative_filters: bool,
    /// Constrain each filter to be one channel pattern times one waveform.
    #[cfg_attr(feature = "cli", arg(long))]
    pub rank1: bool,
    /// Learn separate filters for each channel (SCSC).
    #[cfg_attr(feature = "cli", arg(long))]
    pub per_channel: bool,
    /// The seed of the random starting filters and crops.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub seed: u64,
    /// The options that encoding has too.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub solver_options: SolverOptions,
}

impl SolverOptions {
    /// Returns the λ that is set, or an error if it is invalid or set in both forms.
    pub(super) fn select_lambda(&self) -> Result<Option<Lambda>> {
        if let (Some(_), Some(ratio)) = (self.lambda, self.lambda_ratio) {
            let requirement = "must not be set together with `lambda`";
            return Err(Error::invalid_parameter("lambda_ratio", ratio, requirement));
        }
        let lambda = self.lambda.map(Lambda::Absolute).or(self.lambda_ratio.map(Lambda::Ratio));
        lambda.map(Lambda::validate).transpose()
    }

    /// Returns the validated iteration limit and tolerance, with `observer`.
    pub(super) fn build_control<'a>(
        &self,
        default_limit: usize,
        default_tolerance: f64,
        observer: Option<&'a dyn Observer>,
    ) -> Result<Control<'a>> {
        let control = Control {
            limit: self.iterations.unwrap_or(default_limit),
            tolerance: self.tolerance.unwrap_or(default_tolerance),
            observer,
        };
        control.validate()?;
        Ok(control)
    }

    /// Makes an open boundary the default if `is_open_by_default`.
    pub(crate) fn apply_default_boundary(&mut self, is_open_by_default: bool) {
        self.boundary = self.boundary.or(is_open_by_default.then_some(Boundary::Open));
    }
}

impl EncodeOptions {
    /// Returns these options with exactly `lambda`, and no target.
    pub(super) fn with_fixed_lambda(mut self, lambda: f64) -> Self {
        self.solver_options.lambda = Some(lambda);
        self.solver_options.lambda_ratio = None;
        Self { sparsity: None, error: None, ..self }
    }

    /// Returns these options with debiasing, and an open boundary by default.
    pub(super) fn with_inpainting_defaults(mut self) -> Self {
        self.solver_options.apply_default_boundary(true);
        Self { debias: true, ..self }
    }
}

/// Implements the setters of [`SolverOptions`] and of the observer, for a builder with the fields
/// `options`, `terms` and `observer`.
macro_rules! impl_solver_setters {
    ($lifetime:lifetime, $options:ty) => {
        /// Replaces all of the options that `options` has fields for.
        pub fn options(self, options: $options) -> Self {
            Self { options, ..self }
        }

        /// Sets λ, in the objective's units, instead of a ratio. The default is the model's own.
        /// Without one it is [the noise level](crate::convolutional#a-recording) for recordings, and
        /// a ratio of 0.05 for other data.
        pub fn lambda(mut self, lambda: f64) -> Self {
            self.options.solver_options.lambda = Some(lambda);
            self.options.solver_options.lambda_ratio = None;
            self
        }

        /// Sets λ to `ratio` times the 95th percentile of the norms of the filter-sized windows in
        /// the preprocessed signals.
        pub fn lambda_ratio(mut self, ratio: f64) -> Self {
            self.options.solver_options.lambda = None;
            self.options.solver_options.lambda_ratio = Some(ratio);
            self
        }

        /// Constrains the codes to be non-negative. A model that is learned with the constraint
        /// stores it as its default.
        pub fn non_negative(mut self) -> Self {
            self.options.solver_options.non_negative = Some(true);
            self
        }

        /// Allows negative codes, even if the model was learned with
        /// [`non_negative`](Self::non_negative) ones.
        pub fn allow_negative(mut self) -> Self {
            self.options.solver_options.non_negative = Some(false);
            self
        }

        /// Adds `weight / 2` times the codes' squared norm: the elastic net. A learned model stores
        /// `weight` as its default.
        pub fn ridge(mut self, weight: f64) -> Self {
            self.options.solver_options.ridge = Some(weight);
            self
        }

        /// Sets the [data term](crate::convolutional#outliers). A learned model stores it as its
        /// default.
        pub fn loss(mut self, loss: $crate::convolutional::LossKind) -> Self {
            self.options.solver_options.loss = Some(loss);
            self
        }

        /// Selects the Huber loss, with `threshold` in the units of the preprocessed signals. The
        /// default is half of λ over the filters' norm.
        pub fn huber_threshold(mut self, threshold: f64) -> Self {
            self.options.solver_options.huber_threshold = Some(threshold);
            self
        }

        /// Replaces the data term by `loss`, and solves by ADMM. A learned model does not store it.
        pub fn custom_loss(mut self, loss: &$lifetime dyn $crate::solver::Loss) -> Self {
            self.terms.loss = Some(loss);
            self
        }

        /// Replaces the ℓ1 norm of the codes by `penalty`, which λ multiplies, and solves by ADMM. It
        /// excludes the other options of the penalty, and a learned model does not store it.
        pub fn custom_penalty(mut self, penalty: &$lifetime dyn $crate::solver::Penalty) -> Self {
            self.terms.penalty = Some(penalty);
            self
        }

        /// States that the signals are [blurred](crate::convolutional#a-known-blur) by `psf`. The
        /// filters, and what their codes decode to, are those of the sharp signals.
        pub fn psf(mut self, psf: &$lifetime $crate::signal::Psf) -> Self {
            self.terms.psf = Some(psf);
            self
        }

        /// Sets the boundary condition. The default is the model's or circular, and open for
        /// [inpainting](crate::convolutional::Coder::inpaint) and the waveform search.
        pub fn boundary(mut self, boundary: $crate::convolutional::Boundary) -> Self {
            self.options.solver_options.boundary = Some(boundary);
            self
        }

        /// Sets the solver.
        pub fn solver(mut self, solver: $crate::convolutional::Solver) -> Self {
            self.options.solver_options.solver = solver;
            self
        }

        /// Sets the iteration limit. The default is 1000 for encoding, and 200 alternations between
        /// codes and filters for learning.
        pub fn iterations(mut self, limit: usize) -> Self {
            self.options.solver_options.iterations = Some(limit);
            self
        }

        /// Sets the relative tolerance.
        ///
        /// For encoding it bounds the objective's distance from its optimum, as estimated from the
        /// convergence rate and the optimality conditions, and the default is 0.001. Learning stops
        /// when the objective decreases by less per iteration, and the default is 0.0001.
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.options.solver_options.tolerance = Some(tolerance);
            self
        }

        /// Calls `observer` after each iteration. It may cancel the run.
        pub fn observer(self, observer: &$lifetime dyn $crate::solver::Observer) -> Self {
            Self { observer: Some(observer), ..self }
        }
    };
}
pub(super) use impl_solver_setters;
