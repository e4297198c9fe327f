//! Alternating minimization, shared by the learners: encode the patches by OMP, then update the
//! dictionary for those codes.

use super::batch::CodedPatches;
use super::modes::Modes;
use super::{Odct, PatchModel};
use crate::pursuit::Omp;
use crate::scalar::compute_power_of_two_scale;
use crate::solver::{Control, Fit, Trend};
use crate::support::error::ensure;
use crate::tensor::{compute_max_abs_part, compute_sum_of_squares};
use crate::{Error, Real, Result};

/// The weight of batch `t` in the accumulated statistics is proportional to `t` to this power.
const FORGETTING_EXPONENT: f64 = 4.0;

/// The default pursuit selects one atom for this many values of a patch.
const DEFAULT_VALUES_PER_ATOM: usize = 8;

/// Returns the learners' default pursuit for patches of `patch_len` values: one atom for every 8.
///
/// ```
/// assert_eq!(tubal::dictionary::make_default_pursuit(64).atoms, Some(8));
/// ```
pub fn make_default_pursuit(patch_len: usize) -> Omp {
    Omp::new().atoms(patch_len.div_ceil(DEFAULT_VALUES_PER_ATOM))
}

/// The dictionary update step of a learner.
pub(super) trait DictionaryUpdate<T: Real> {
    /// Returns a model that fits `batch` better than `model`, which encoded it. The statistics of
    /// earlier batches must be multiplied by `forgetting_factor`.
    fn update_dictionary(
        &mut self,
        model: &PatchModel<T>,
        batch: CodedPatches<'_, T>,
        forgetting_factor: f64,
    ) -> Result<PatchModel<T>>;
}

/// The settings of the alternating minimization.
pub(super) struct Alternation<'a> {
    pub(super) modes: Modes,
    pub(super) pursuit: Option<Omp>,
    pub(super) batch_size: usize,
    pub(super) control: Control<'a>,
}

impl Alternation<'_> {
    /// Learns from validated `patches` of shape `[patch_count, patch_len]`.
    pub(super) fn learn_dictionary<T: Real>(
        &self,
        patches: &[T],
        learner: &mut dyn DictionaryUpdate<T>,
    ) -> Result<Fit<PatchModel<T>>> {
        self.control.validate()?;
        ensure!(
            self.batch_size > 0,
            Error::invalid_parameter("batch", self.batch_size, "must be at least 1")
        );
        let [patch_len, _] = self.modes.shape();
        let pursuit = self.pursuit.unwrap_or(make_default_pursuit(patch_len));
        let patch_count = patches.len() / patch_len;
        let batch_size = self.batch_size.min(patch_count);
        let scale = T::from_double(compute_power_of_two_scale::<T>(compute_max_abs_part(patches)));

        let mut model = Odct::new(&self.modes.0).model()?;
        let mut update_count = 0.0f64;
        let batch_count = patch_count.div_ceil(batch_size);
        let mut stopping_rule = (self.control.tolerance > 0.0)
            .then(|| EpochTrend::new(patches, batch_count, self.control.tolerance));
        let report = self.control.iterate(|iteration| {
            let first_patch = (iteration % batch_count * batch_size).min(patch_count - batch_size);
            let patches = &patches[first_patch * patch_len..][..batch_size * patch_len];
            let batch =
                CodedPatches::new(patches, &pursuit.prepare(&model)?.encode_rows(patches)?, scale);
            let objective = batch.compute_objective(model.matrix().batched_adjoint().as_slice());
            let has_converged =
                stopping_rule.as_mut().is_some_and(|rule| rule.record_batch(iteration, objective));
            if batch.is_all_zero() {
                return Ok((objective, has_converged || batch_size == patch_count));
            }
            // The factor is capped at a window of one epoch: older codes are for the same patches,
            // with an outdated dictionary.
            let decay = (update_count / (update_count + 1.0)).powf(FORGETTING_EXPONENT);
            model = learner.update_dictionary(
                &model,
                batch,
                decay.min(1.0 - batch_size as f64 / patch_count as f64),
            )?;
            update_count += 1.0;
            Ok((objective, has_converged))
        })?;
        Ok(Fit { model, report })
    }
}

/// The [`Trend`] of the objective's sum over each epoch. The objectives of different batches are
/// not comparable.
struct EpochTrend {
    trend: Trend,
    batch_count: usize,
    epoch_objective: f64,
    /// Objectives below this are rounding error, and count as equal.
    floor: f64,
}

impl EpochTrend {
    fn new<T: Real>(patches: &[T], batch_count: usize, tolerance: f64) -> Self {
        let floor = 0.5 * compute_sum_of_squares(patches) * T::epsilon().to_double();
        Self { trend: Trend::new(tolerance), batch_count, epoch_objective: 0.0, floor }
    }

    /// Records the `objective` of the zero-based `iteration`, and returns true on convergence.
    fn record_batch(&mut self, iteration: usize, objective: f64) -> bool {
        self.epoch_objective += objective;
        if (iteration + 1).is_multiple_of(self.batch_count) {
            self.trend.record(std::mem::take(&mut self.epoch_objective).max(self.floor));
        }
        self.trend.has_converged()
    }
}

/// Generates the shared methods of a learner with the fields `options` and `observer`.
macro_rules! alternation_setters {
    ($lifetime:lifetime) => {
        /// Sets the pursuit that encodes the patches. The default selects one atom for every 8
        /// values of a patch.
        pub fn pursuit(mut self, pursuit: $crate::pursuit::Omp) -> Self {
            self.options.pursuit = Some(pursuit);
            self
        }

        /// Sets the number of alternations between codes and dictionary.
        pub fn iterations(mut self, count: usize) -> Self {
            self.options.iterations = Some(count);
            self
        }

        /// Stops early once the objective's relative change per epoch, averaged over the last 5,
        /// is at most `tolerance`. An epoch is one iteration, unless there are mini-batches. The
        /// default is 0, which runs all iterations.
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.options.tolerance = Some(tolerance);
            self
        }

        /// Reports each iteration to `observer`, which may cancel. The objective, here and in the
        /// report, is half the squared error with which the iteration encoded its patches.
        pub fn observer(mut self, observer: &$lifetime dyn $crate::solver::Observer) -> Self {
            self.observer = Some(observer);
            self
        }

        fn make_alternation(&self, default_iterations: usize, batch_size: Option<usize>) -> Alternation<$lifetime> {
            let limit = self.options.iterations.unwrap_or(default_iterations);
            let tolerance = self.options.tolerance.unwrap_or(0.0);
            Alternation {
                modes: $crate::dictionary::modes::Modes(self.options.modes.clone()),
                pursuit: self.options.pursuit,
                batch_size: batch_size.unwrap_or(usize::MAX),
                control: $crate::solver::Control { limit, tolerance, observer: self.observer },
            }
        }
    };
}
pub(super) use alternation_setters;
