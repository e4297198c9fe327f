//! The data terms that the solvers take.

use crate::solver::Loss;

#[derive(Clone, Copy)]
pub(crate) enum DataTerm<'a> {
    Squared,
    Robust(RobustLoss),
    /// Only ADMM takes it.
    Custom(&'a dyn Loss),
}

/// Half the squared residual.
pub(crate) struct SquaredLoss;

impl Loss for SquaredLoss {
    fn evaluate(&self, residual: f64, _: f64) -> f64 {
        residual * residual / 2.0
    }

    fn apply_prox(&self, residual: f64, _: f64, step: f64) -> f64 {
        residual / (1.0 + step)
    }
}

/// A loss that is quadratic up to `threshold`, and linear beyond it. Huber's has a `slope` of
/// `threshold`, and the ℓ1 norm has the threshold 0 and the slope 1.
#[derive(Clone, Copy)]
pub(crate) struct RobustLoss {
    pub(crate) threshold: f64,
    pub(crate) slope: f64,
    /// Whether a search for λ scales the loss with it.
    pub(crate) follows_lambda: bool,
}

impl RobustLoss {
    /// Returns the loss of residuals that are multiplied by `scale`, which is `scale²` times this one.
    pub(crate) fn rescale(self, scale: f64) -> Self {
        Self { threshold: self.threshold * scale, slope: self.slope * scale, ..self }
    }
}

impl Loss for RobustLoss {
    #[inline]
    fn evaluate(&self, residual: f64, _: f64) -> f64 {
        let magnitude = residual.abs();
        if magnitude >= self.threshold {
            self.slope * (magnitude - self.threshold / 2.0)
        } else {
            self.slope / self.threshold * magnitude * magnitude / 2.0
        }
    }

    fn apply_prox(&self, residual: f64, _: f64, step: f64) -> f64 {
        let max_shrinkage = step * self.slope;
        residual - max_shrinkage * (residual / (self.threshold + max_shrinkage)).clamp(-1.0, 1.0)
    }
}

impl DataTerm<'_> {
    pub(crate) fn as_robust(&self) -> Option<RobustLoss> {
        if let Self::Robust(loss) = *self { Some(loss) } else { None }
    }

    /// Returns the threshold of a Huber loss.
    pub(crate) fn huber_threshold(&self) -> Option<f64> {
        self.as_robust().map(|loss| loss.threshold).filter(|&threshold| threshold > 0.0)
    }
}
