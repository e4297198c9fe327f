//! Any [`Penalty`] and any [`Loss`], built in or not, on the scaled real tensors of the solver.

use crate::convolutional::solvers::complex::{
    count_parts, get_value_or_modulus, list_part_offsets, set_value_or_modulus,
};
use crate::convolutional::solvers::loss::{DataTerm, SquaredLoss};
use crate::convolutional::solvers::prior::{DensePrior, Prior};
use crate::signal::recording::estimate_peak;
use crate::solver::{Loss, Penalty};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Tensor, ensure_finite};
use crate::{Error, Real, Result};

/// A built-in term, which has the solver's units, or the caller's, which has those of the data.
enum Term<'a, Interface: ?Sized> {
    BuiltIn(Box<Interface>),
    Custom(&'a Interface),
}

impl<Interface: ?Sized> Term<'_, Interface> {
    fn get(&self) -> &Interface {
        match self {
            Self::BuiltIn(term) => term,
            Self::Custom(term) => term,
        }
    }
}

/// The function `weight * penalty(unit * codes)`.
pub(super) struct ScaledPenalty<'a> {
    penalty: Term<'a, dyn Penalty + 'a>,
    weight: f64,
    unit: f64,
    /// The shape of the codes, in which a complex one counts once.
    shape: Vec<usize>,
    is_complex: bool,
    /// The argument of the last call of `penalty`.
    values: Vec<f64>,
    /// The correlation magnitude at which a typical code becomes non-zero, if it is known.
    pub(super) threshold: Option<f64>,
}

impl<'a> ScaledPenalty<'a> {
    /// Creates `prior` for real codes of `shape`, under signals and filters that were multiplied by
    /// `signal_scale` and `filter_scale`.
    pub(super) fn new<T: Real>(
        prior: Prior<'a, T>,
        shape: &[usize],
        signal_scale: f64,
        filter_scale: f64,
    ) -> Result<Self> {
        let is_complex = prior.is_complex;
        let shape = [&[shape[0] / count_parts(is_complex)], &shape[1..]].concat();
        let values = memory::zeroed(&shape)?;
        let (penalty, weight, unit, threshold) = match prior.custom {
            Some(penalty) => {
                let weight = prior.lambda * signal_scale * signal_scale;
                (Term::Custom(penalty), weight, filter_scale / signal_scale, None)
            }
            None => {
                let dense = DensePrior::new(prior.rescale(signal_scale, filter_scale), &shape)?;
                let threshold = dense.compute_mean_threshold();
                (Term::BuiltIn(Box::new(dense) as Box<dyn Penalty>), 1.0, 1.0, Some(threshold))
            }
        };
        Ok(Self { penalty, weight, unit, shape, is_complex, values, threshold })
    }

    fn load_values<T: Real>(&mut self, codes: &Tensor<T, 3>) {
        let offsets = list_part_offsets(codes.len(), codes.shape()[0], self.is_complex);
        let codes = codes.as_slice();
        self.values.clear();
        match self.is_complex {
            true => self
                .values
                .extend(offsets.map(|parts| self.unit * get_value_or_modulus(codes, parts))),
            false => self.values.extend(codes.iter().map(|code| self.unit * code.to_double())),
        }
    }

    /// Evaluates the function at the last result of [`apply_prox`](Self::apply_prox).
    pub(super) fn evaluate_result(&self) -> Result<f64> {
        let value = self.weight * self.penalty.get().evaluate(&self.shape, &self.values);
        ensure!(!value.is_nan(), Error::invalid_data("custom_penalty", "`evaluate` returned NaN"));
        Ok(value)
    }

    pub(super) fn apply_prox<T: Real>(
        &mut self,
        codes: &mut Tensor<T, 3>,
        step: f64,
    ) -> Result<()> {
        self.load_values(codes);
        let step = step * self.weight * self.unit * self.unit;
        self.penalty.get().apply_prox(&self.shape, &mut self.values, step);
        if let Term::Custom(_) = self.penalty {
            ensure_finite("the result of the penalty's `apply_prox`", &self.shape, &self.values)?;
        }
        let offsets = list_part_offsets(codes.len(), codes.shape()[0], self.is_complex);
        let factor = self.unit.recip();
        let results = self.values.iter().map(|value| value * factor);
        let codes = codes.as_mut_slice();
        match self.is_complex {
            true => offsets
                .zip(results)
                .for_each(|(parts, value)| set_value_or_modulus(codes, parts, value)),
            false => codes
                .iter_mut()
                .zip(results)
                .for_each(|(code, value)| *code = T::from_double(value)),
        }
        Ok(())
    }

    /// Returns the mean change of the non-zero `codes` under the proximal map, divided by `step`. For
    /// the ℓ1 norm and a short step that is λ.
    pub(super) fn measure_shrinkage<T: Real>(
        &mut self,
        mut codes: Tensor<T, 3>,
        step: f64,
    ) -> Result<f64> {
        // A projection onto the penalty's domain comes first, since it does not depend on the step.
        self.apply_prox(&mut codes, 0.0)?;
        let projected = codes.clone();
        self.apply_prox(&mut codes, step)?;
        let count = projected.iter().filter(|code| !code.is_zero()).count().max(1);
        Ok((projected - codes).norm_l1().to_double() / count as f64 / step)
    }
}

/// The splitting of a loss from the convolution, in Douglas-Rachford form. It reduces every step to
/// least squares, with a target that moves. Under the squared loss the target is the signals, and
/// at a missing sample it is the last reconstruction.
pub(super) struct LossSplitting<'a, T> {
    loss: Term<'a, dyn Loss + 'a>,
    /// The factor from the solver's units to those of `loss`.
    unit: f64,
    is_complex: bool,
    signals: &'a Tensor<T, 3>,
    /// Empty if no sample is missing.
    missing: Vec<bool>,
    /// The step of the proximal map. Least squares minimizes the objective times this factor.
    pub(super) step: f64,
    /// The scaled dual variable, or `None` if the target never moves.
    dual: Option<Tensor<T, 3>>,
}

impl<'a, T: Real> LossSplitting<'a, T> {
    /// Creates the splitting for `signals` that were multiplied by `scale`.
    pub(super) fn new(
        data_term: DataTerm<'a>,
        signals: &'a Tensor<T, 3>,
        missing: Vec<bool>,
        scale: f64,
        is_complex: bool,
    ) -> Result<Self> {
        let (loss, unit) = match data_term {
            DataTerm::Squared => (Term::BuiltIn(Box::new(SquaredLoss) as Box<dyn Loss>), 1.0),
            DataTerm::Robust(loss) => (Term::BuiltIn(Box::new(loss.rescale(scale)) as _), 1.0),
            DataTerm::Custom(loss) => (Term::Custom(loss), scale.recip()),
        };
        let step = choose_step(loss.get(), unit * estimate_peak(signals.as_slice()));
        let is_constant = matches!(data_term, DataTerm::Squared) && missing.is_empty();
        let dual = (!is_constant).then(|| Tensor::try_zeros(signals.shape())).transpose()?;
        Ok(Self { loss, unit, is_complex, signals, missing, step, dual })
    }

    pub(super) fn is_target_constant(&self) -> bool {
        self.dual.is_none()
    }

    fn list_observed_offsets(&self) -> impl Iterator<Item = [usize; 2]> {
        list_part_offsets(self.signals.len(), self.signals.shape()[0], self.is_complex)
            .filter(|&[offset, _]| self.missing.get(offset) != Some(&true))
    }

    /// Updates the dual variable from the `reconstruction` of the signals, and returns the next target.
    pub(super) fn update_target(&mut self, reconstruction: &Tensor<T, 3>) -> Result<Tensor<T, 3>> {
        let Some(dual) = &self.dual else { return Ok(self.signals.clone()) };
        let point = self.signals - reconstruction + dual;
        let mut proximal = point.clone();
        let values = proximal.as_mut_slice();
        for offsets in self.list_observed_offsets() {
            let residual = self.unit * get_value_or_modulus(values, offsets);
            let sample = self.unit * get_value_or_modulus(self.signals.as_slice(), offsets);
            let result = self.loss.get().apply_prox(residual, sample, self.step);
            ensure!(
                result.is_finite() || !residual.is_finite(),
                Error::invalid_data(
                    "custom_loss",
                    format_args!("`apply_prox` returned {result} for the residual {residual}")
                )
            );
            set_value_or_modulus(values, offsets, result / self.unit);
        }
        let dual = self.dual.insert(point - &proximal);
        Ok(self.signals - &proximal + &*dual)
    }

    /// Returns the signals minus `reconstruction`, with zeros at the missing samples.
    pub(super) fn compute_residual(&self, reconstruction: &Tensor<T, 3>) -> Tensor<T, 3> {
        let mut residual = self.signals - reconstruction;
        let samples = residual.as_mut_slice().iter_mut().zip(&self.missing);
        samples.filter(|(_, is_missing)| **is_missing).for_each(|(value, _)| *value = T::zero());
        residual
    }

    pub(super) fn evaluate(&self, residual: &Tensor<T, 3>) -> Result<f64> {
        let evaluate_sample = |offsets| {
            let [residual, sample] = [residual, self.signals]
                .map(|values| self.unit * get_value_or_modulus(values.as_slice(), offsets));
            self.loss.get().evaluate(residual, sample)
        };
        let sum: f64 = self.list_observed_offsets().map(evaluate_sample).sum();
        ensure!(
            sum.is_finite() || matches!(self.loss, Term::BuiltIn(_)),
            Error::invalid_data("custom_loss", format_args!("`evaluate` sums to {sum}"))
        );
        Ok(sum / self.unit / self.unit)
    }
}

/// Returns the largest power of two at which the proximal map keeps at least half of a residual of
/// `magnitude`. That is 1 for the squared loss, and the fallback if there is none.
fn choose_step(loss: &dyn Loss, magnitude: f64) -> f64 {
    let keeps_half = |step: f64| {
        let [upper, lower] =
            [magnitude, -magnitude].map(|residual| loss.apply_prox(residual, magnitude, step));
        upper - lower >= magnitude
    };
    let mut steps = (f64::MIN_EXP..f64::MAX_EXP - 1).map(|exponent| f64::from(exponent).exp2());
    steps.find(|&step| keeps_half(step) && !keeps_half(2.0 * step)).unwrap_or(1.0)
}
