//! How far sparse codes are from satisfying the optimality (KKT) conditions.
//!
//! By convexity the objective exceeds its minimum by at most `Σ |vᵢ| |xᵢ − xᵢ*|`, where `v` is the
//! subgradient of least norm. Taking each code's own magnitude for its distance gives the
//! *first-order gap* `Σ |vᵢ| |xᵢ|`. It is tight where the objective is nearly linear, as between
//! coherent filters, which is where the decrease per iteration says nothing about the distance.

use std::iter::Sum;
use std::ops::Add;

use crate::Real;

/// The largest ratio of the violations' norm to that of the penalty's gradient. Above it the codes
/// may still grow by orders of magnitude, so the first-order gap bounds nothing. Natural images
/// stop near 0.005.
const MAX_RELATIVE_VIOLATION: f64 = 0.05;

/// Sums over the codes of one sweep or iteration.
#[derive(Clone, Copy, Default)]
pub(crate) struct KktResidual {
    pub(crate) first_order_gap: f64,
    violation_energy: f64,
    penalty_gradient_energy: f64,
    pub(crate) code_energy: f64,
}

impl KktResidual {
    /// The terms of one code, or of one group of codes, given absolute values.
    #[inline(always)]
    pub(crate) fn from_code<T: Real>(magnitude: T, violation: T, penalty_gradient: T) -> Self {
        let [magnitude, violation, penalty_gradient] =
            [magnitude, violation, penalty_gradient].map(T::to_double);
        Self {
            first_order_gap: violation * magnitude,
            violation_energy: violation * violation,
            penalty_gradient_energy: if magnitude > 0.0 { penalty_gradient.powi(2) } else { 0.0 },
            code_energy: magnitude * magnitude,
        }
    }

    /// Whether the violations are small against the penalty. Without a penalty they have no scale
    /// to be compared with, and this is true.
    pub(crate) fn is_dual_feasible(&self) -> bool {
        self.penalty_gradient_energy == 0.0
            || self.violation_energy
                <= MAX_RELATIVE_VIOLATION.powi(2) * self.penalty_gradient_energy
    }
}

impl Add for KktResidual {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            first_order_gap: self.first_order_gap + other.first_order_gap,
            violation_energy: self.violation_energy + other.violation_energy,
            penalty_gradient_energy: self.penalty_gradient_energy + other.penalty_gradient_energy,
            code_energy: self.code_energy + other.code_energy,
        }
    }
}

impl Sum for KktResidual {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

/// The objective, or a part of it, after a sweep, with the violations that the sweep corrected.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evaluation {
    pub(crate) objective: f64,
    pub(crate) kkt: KktResidual,
}

impl Sum for Evaluation {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |total, term| Self {
            objective: total.objective + term.objective,
            kkt: total.kkt + term.kkt,
        })
    }
}
