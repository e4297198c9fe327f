//! Huber and ℓ1 losses as least squares with an outlier for each sample.
//!
//! Huber's loss with threshold `t` is the minimum of `½ (s − e)² + t |e|` over `e`. So each sweep
//! fixes the outliers `e` and sees the clipped residual `s − e`, as it would a plain one.
//!
//! A sweep then changes a code by only about `t`. So `t` starts near the signals' peak and decreases
//! to a fraction of their typical magnitude, with the penalty in proportion. A loss whose own
//! threshold δ is lower, such as the ℓ1 norm, is reached by the method of multipliers: each round
//! moves a shift of the signals towards `1 − δ / t` times the last clipped residual.

use crate::Real;
use crate::convolutional::solvers::loss::RobustLoss;
use crate::convolutional::solvers::problem::ArrayRef;
use crate::signal::recording::estimate_peak;
use crate::solver::{Loss, compute_modulus};
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::compute_max_abs_part;

/// The first threshold, as a fraction of the largest sample. From 0.05 to 1 took equally long.
const INITIAL_THRESHOLD_RATIO: f64 = 0.25;

/// The lower bound on the last threshold, as a fraction of the samples' typical peak. Under the ℓ1
/// loss, 0.01 to 0.015 took the least time on images and recordings, and 0.25 several times as long.
const MIN_THRESHOLD_RATIO: f64 = 0.01;

/// The fraction of their update that the multipliers take, since a round is an inexact solve. A full
/// step took up to a third more rounds.
const MULTIPLIER_STEP: f64 = 0.5;

/// The first threshold of a warm start that needs multipliers, as a multiple of the last.
const WARM_START_THRESHOLD_RATIO: f64 = 16.0;

/// The factor on the threshold after each round.
const THRESHOLD_DECAY: f64 = 0.5;

/// The number of independent sums, which allows auto-vectorization.
const LANE_COUNT: usize = 16;

/// A robust loss, and the threshold of the Huber problem that stands for it in the current round.
#[derive(Clone, Copy)]
pub(in super::super) struct Continuation {
    loss: RobustLoss,
    threshold: f64,
    final_threshold: f64,
    is_complex: bool,
}

impl Continuation {
    /// Creates the continuation for `batches` that the solver multiplies by `scale`.
    pub(in super::super) fn new<T: Real>(
        loss: RobustLoss,
        batches: &[ArrayRef<'_, T>],
        scale: f64,
        is_complex: bool,
    ) -> Self {
        let compute_max = |measure: fn(&[T]) -> f64| {
            scale * batches.iter().map(|batch| measure(batch.values)).fold(0.0, f64::max)
        };
        let loss = loss.rescale(scale);
        // The scaled samples are below 2, so a larger threshold than this never clips.
        let max_threshold = T::epsilon().recip().to_double();
        let loss = loss.rescale((max_threshold / loss.threshold).min(1.0));
        let final_threshold = (MIN_THRESHOLD_RATIO * compute_max(estimate_peak))
            .max(loss.threshold)
            .max(T::epsilon().to_double());
        let threshold =
            (INITIAL_THRESHOLD_RATIO * compute_max(compute_max_abs_part)).max(final_threshold);
        Self { loss, threshold, final_threshold, is_complex }
    }

    pub(in super::super) fn is_final(&self) -> bool {
        self.threshold == self.final_threshold
    }

    /// Whether the loss has a lower threshold than the last Huber problem.
    pub(in super::super) fn ends_with_multipliers(&self) -> bool {
        self.final_threshold > self.loss.threshold
    }

    pub(in super::super) fn to_next(self) -> Self {
        Self { threshold: (THRESHOLD_DECAY * self.threshold).max(self.final_threshold), ..self }
    }

    /// Returns the first stage for codes that are near the optimum, but have no multipliers yet.
    pub(in super::super) fn to_warm_start(self) -> Self {
        let ratio = if self.ends_with_multipliers() { WARM_START_THRESHOLD_RATIO } else { 1.0 };
        Self { threshold: self.threshold.min(ratio * self.final_threshold), ..self }
    }

    /// The factor on the objective that gives the loss the slope of the current Huber problem.
    pub(in super::super) fn objective_factor(&self) -> f64 {
        self.threshold / self.loss.slope
    }
}

/// The loss of one signal, times the [factor](Continuation::objective_factor).
#[derive(Default)]
pub(in super::super) struct LossEvaluation {
    pub(in super::super) value: f64,
    /// The Fenchel-Young gap between the residual and the multipliers, which is zero at the optimum.
    pub(in super::super) gap: f64,
    /// The squared norm of the signal minus its reconstruction.
    pub(in super::super) residual_energy: f64,
}

/// The arrays have the layout of the clipped residual. The signal minus its reconstruction is that
/// residual, plus `values`, minus `shifts`.
pub(super) struct Outliers<T> {
    continuation: Continuation,
    /// Whether a round has clipped the residual.
    has_started: bool,
    signal: Vec<T>,
    values: Vec<T>,
    shifts: Vec<T>,
    /// The threshold times the ℓ1 norm of `values`.
    pub(super) cost: f64,
}

impl<T: Real> Outliers<T> {
    pub(super) fn new(continuation: Continuation, signal: &[T]) -> Self {
        let [values, shifts] = [(); 2].map(|()| memory::filled(T::zero(), signal.len()));
        Self {
            continuation,
            has_started: false,
            signal: memory::copy_to_vec(signal),
            values,
            shifts,
            cost: 0.0,
        }
    }

    /// Updates the multipliers, and changes to the threshold of `next`. `previous` is the unclipped
    /// residual one sweep earlier.
    pub(super) fn start_round(
        &mut self,
        next: Continuation,
        residual: &mut [T],
        previous: &mut [T],
    ) {
        let last = std::mem::replace(&mut self.continuation, next);
        if !std::mem::replace(&mut self.has_started, true) {
            return;
        }
        let residual_weight =
            MULTIPLIER_STEP * (next.threshold - next.loss.threshold) / last.threshold;
        let shift_weight = (1.0 - MULTIPLIER_STEP) * next.threshold / last.threshold - 1.0;
        let shift_weight = if next.threshold > next.loss.threshold { shift_weight } else { -1.0 };
        let [residual_weight, shift_weight] = [residual_weight, shift_weight].map(T::from_double);
        for ((shift, residual), previous) in self.shifts.iter_mut().zip(residual).zip(previous) {
            let change = residual_weight * *residual + shift_weight * *shift;
            *shift += change;
            *residual += change;
            *previous += change;
        }
    }

    /// Extrapolates the unclipped residual by `momentum` times its change from `previous`, and stores
    /// its old value there.
    pub(super) fn extrapolate(&mut self, residual: &mut [T], previous: &mut [T], momentum: T) {
        for ((residual, previous), &outlier) in residual.iter_mut().zip(previous).zip(&self.values)
        {
            let current = *residual + outlier;
            *residual += momentum * (current - std::mem::replace(previous, current));
        }
        self.clip_residual(residual);
    }

    /// Sets `residual` to what it would be without codes.
    pub(super) fn load_signal(&self, residual: &mut [T]) {
        let terms = self.signal.iter().zip(&self.values).zip(&self.shifts);
        for (residual, ((&sample, &outlier), &shift)) in residual.iter_mut().zip(terms) {
            *residual = sample - outlier + shift;
        }
    }

    /// Minimizes the objective over the outliers.
    pub(super) fn clip_residual(&mut self, residual: &mut [T]) {
        let threshold = self.continuation.threshold;
        let clip =
            if self.continuation.is_complex { clip_samples::<T, 2> } else { clip_samples::<T, 1> };
        self.cost = threshold * clip(residual, &mut self.values, T::from_double(threshold));
    }

    pub(super) fn evaluate_loss(&self, residual: &[T]) -> LossEvaluation {
        let Continuation { loss, threshold, is_complex, .. } = self.continuation;
        let loss = RobustLoss { slope: threshold, ..loss };
        let conjugate_weight = loss.threshold / threshold / 2.0;
        let mut sums = LossEvaluation::default();
        let mut square = 0.0;
        let samples = residual.iter().zip(&self.values).zip(&self.shifts);
        for (offset, ((clipped, outlier), shift)) in samples.enumerate() {
            let dual = clipped.to_double();
            let error = dual + outlier.to_double() - shift.to_double();
            sums.gap += dual * (conjugate_weight * dual - error);
            square += error * error;
            if !is_complex || offset % 2 == 1 {
                let modulus = if is_complex { square.sqrt() } else { error };
                sums.value += loss.evaluate(modulus, 0.0);
                sums.residual_energy += std::mem::take(&mut square);
            }
        }
        LossEvaluation { gap: (sums.gap + sums.value).max(0.0), ..sums }
    }
}

/// Splits `residual + outliers` into its part up to a modulus of `threshold` and the rest, and returns
/// the ℓ1 norm of the rest.
fn clip_samples<T: Real, const PARTS: usize>(
    residual: &mut [T],
    outliers: &mut [T],
    threshold: T,
) -> f64 {
    auto_vectorize(
        #[inline(always)]
        move || {
            let mut sums = [0.0; LANE_COUNT];
            let residual = residual.as_chunks_mut::<PARTS>().0.chunks_mut(LANE_COUNT);
            let outliers = outliers.as_chunks_mut::<PARTS>().0.chunks_mut(LANE_COUNT);
            for (residual, outliers) in residual.zip(outliers) {
                for ((residual, outlier), sum) in residual.iter_mut().zip(outliers).zip(&mut sums) {
                    let total: [T; PARTS] =
                        std::array::from_fn(|part| residual[part] + outlier[part]);
                    let modulus = compute_modulus(total);
                    let bound = if modulus > threshold { modulus } else { threshold };
                    for part in 0..PARTS {
                        residual[part] = total[part] * (threshold / bound);
                        outlier[part] = total[part] - residual[part];
                    }
                    *sum += (bound - threshold).to_double();
                }
            }
            sums.iter().sum()
        },
    )
}
