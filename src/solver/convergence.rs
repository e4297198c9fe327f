//! Stopping rules.
//!
//! A lasso's duality gap would prove convergence, but is hundreds of times too pessimistic for
//! convolutional codes. So two estimates must both be within the tolerance: the remaining decrease,
//! extrapolated as a geometric series, and the [first-order gap](super::optimality), which detects
//! slow directions that the series cannot.

use super::optimality::{Evaluation, KktResidual};
use crate::Real;

/// By how much the series may underestimate, since convergence slows down.
const SAFETY_FACTOR: f64 = 2.5;

/// The slowest rate of decrease that is extrapolated.
const MAX_RATE: f64 = 0.99;

/// The rate at which the first-order gap decreases per iteration in well-conditioned directions.
/// On natural images, which have few others, it is 0.4 to 0.65 overall.
const FAST_GAP_RATE: f64 = 0.3;

/// A first-order gap that decreases by less than this factor per iteration converges slowly.
const SLOW_GAP_RATE: f64 = 0.72;

/// The smallest fraction of the first-order gap that is attributed to slow directions.
const MIN_SLOW_FRACTION: f64 = 0.35;

/// The KKT violation of a code that is only rounding error, relative to the code and in units of ε.
const ROUNDING_VIOLATION: f64 = 16.0;

/// The outcome of the stopping rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Running,
    Converged,
    /// The codes are stationary to rounding error, which is too coarse to certify the tolerance.
    PrecisionLimit,
}

pub(crate) struct Convergence {
    objective: f64,
    /// The last three decreases of the objective, the latest first.
    decreases: [f64; 3],
    kkt: KktResidual,
    /// The two first-order gaps before that of `kkt`, the latest first.
    previous_gaps: [f64; 2],
    tolerance: f64,
    precision: f64,
    /// Objectives below this are rounding error.
    floor: f64,
}

impl Convergence {
    /// For an objective that starts at `objective` and is computed from values of type `T`.
    pub(crate) fn new<T: Real>(objective: f64, tolerance: f64) -> Self {
        let precision = T::epsilon().to_double();
        Self {
            objective,
            decreases: [f64::INFINITY; 3],
            kkt: KktResidual::default(),
            previous_gaps: [0.0; 2],
            tolerance,
            precision,
            floor: objective * precision,
        }
    }

    pub(crate) fn record(&mut self, Evaluation { objective, kkt }: Evaluation) {
        self.decreases = [(self.objective - objective).abs(), self.decreases[0], self.decreases[1]];
        self.previous_gaps = [self.kkt.first_order_gap, self.previous_gaps[0]];
        self.objective = objective;
        self.kkt = kkt;
    }

    pub(crate) fn objective(&self) -> f64 {
        self.objective
    }

    /// Whether the first-order gap has decreased slowly over the last two iterations.
    pub(crate) fn is_slow(&self) -> bool {
        self.kkt.first_order_gap > SLOW_GAP_RATE.powi(2) * self.previous_gaps[1]
    }

    pub(crate) fn status(&self) -> Status {
        if !self.has_objective_settled() {
            return Status::Running;
        }
        let KktResidual { first_order_gap: gap, code_energy, .. } = self.kkt;
        let allowed_excess = self.tolerance * self.objective.max(self.floor);
        // Both the codes and the residual, whose energy is at most twice the objective, are rounded.
        let rounding_gap = ROUNDING_VIOLATION
            * self.precision
            * (code_energy + (2.0 * self.objective * code_energy).sqrt());
        let is_certified = self.estimate_slow_gap().max(rounding_gap) <= allowed_excess
            && self.kkt.is_dual_feasible();
        // No objective is negative, so the objective itself bounds the excess.
        if is_certified || self.objective <= allowed_excess {
            Status::Converged
        } else if gap <= rounding_gap {
            Status::PrecisionLimit
        } else {
            Status::Running
        }
    }

    /// The part of the first-order gap that is not decaying quickly. That part is 1 to 2 times the
    /// excess objective that it stands for, and the rest 10 to 40 times.
    fn estimate_slow_gap(&self) -> f64 {
        let gap = self.kkt.first_order_gap;
        let [previous, earliest] = self.previous_gaps;
        if !(earliest > previous && previous > gap) {
            return gap;
        }
        // Aitken's Δ² finds a plateau under a geometric decay of any rate.
        let second_difference = earliest - 2.0 * previous + gap;
        let plateau = if second_difference > 0.0 {
            gap - (previous - gap).powi(2) / second_difference
        } else {
            0.0
        };
        let rate = (gap / previous).max(previous / earliest);
        let slow_fraction = (rate - FAST_GAP_RATE) / (1.0 - FAST_GAP_RATE);
        plateau.max(gap * slow_fraction.max(MIN_SLOW_FRACTION))
    }

    fn has_objective_settled(&self) -> bool {
        let [last, earlier, earliest] = self.decreases;
        let size = self.objective.max(self.floor);
        // The slower of two rates, so that one short step does not end the run.
        let rate = (last / earlier).max(earlier / earliest).min(MAX_RATE);
        let remaining = last.max(earlier * rate) * rate / (1.0 - rate);
        // The first decreases are so steep that their rate says little, so the last must be small too.
        let is_near =
            earliest.is_finite() && last.max(SAFETY_FACTOR * remaining) <= self.tolerance * size;
        size.is_finite() && (last <= self.precision * size || is_near)
    }
}

/// The stopping rule of an alternating minimization, whose problem is not convex.
pub(crate) struct Trend {
    objectives: Vec<f64>,
    tolerance: f64,
}

impl Trend {
    /// The number of iterations over which the change of the objective is averaged.
    const WINDOW_LEN: usize = 5;

    pub(crate) fn new(tolerance: f64) -> Self {
        Self { objectives: Vec::new(), tolerance }
    }

    pub(crate) fn record(&mut self, objective: f64) {
        self.objectives.push(objective);
    }

    /// The number of iterations since the objective last increased.
    pub(crate) fn count_consecutive_decreases(&self) -> usize {
        self.objectives.array_windows().rev().take_while(|[before, after]| after <= before).count()
    }

    /// Whether the relative change per iteration over the last `WINDOW_LEN` is within the tolerance.
    pub(crate) fn has_converged(&self) -> bool {
        let window = self.objectives.last_chunk::<{ Self::WINDOW_LEN + 1 }>();
        window.is_some_and(|[earlier @ .., latest]| {
            let max_change = self.tolerance * Self::WINDOW_LEN as f64 * latest;
            earlier.iter().all(|objective| (objective - latest).abs() <= max_change)
        })
    }
}

#[cfg(test)]
mod tests;
