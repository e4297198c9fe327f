//! A monotone map that makes a skewed or heavy-tailed variable nearly normal: Johnson's
//! `asinh((x - center) / scale)`, which ranges from linear to logarithmic.

use crate::Real;
use crate::restore::complete::region::to_finite;

/// The likelihood is that of at most this many quantiles.
const MAX_QUANTILE_COUNT: usize = 128;
/// The scales that are tried are the interquartile range times these powers of the ratio.
const SCALE_RATIO: f64 = 3.0;
const SCALE_EXPONENTS: std::ops::RangeInclusive<i32> = -11..=4;
/// The bound on the argument of `asinh`, which keeps it finite.
const MAX_ARGUMENT: f64 = 1e150;

/// The mean of the inverse is a sum over this many nodes on each side, at this step in deviations.
const NODE_COUNT: i32 = 8;
const NODE_STEP: f64 = 0.5;

/// The map of one variable. Its parameters refer to halved values, whose differences are finite.
#[derive(Clone, Copy)]
pub(super) struct Warp {
    center: f64,
    scale: f64,
    /// The range of the known values.
    bounds: [f64; 2],
}

impl Warp {
    /// Returns the map of maximum likelihood for `values`, without their NaN. Its center is their
    /// median or the extreme that is nearer to that.
    pub(super) fn fit<T: Real>(values: impl Iterator<Item = T>) -> Self {
        let known = values.filter(|value| !value.is_nan());
        let mut sorted = Vec::from_iter(known.map(|value| 0.5 * value.to_double()));
        sorted.sort_unstable_by(f64::total_cmp);
        let bounds = [sorted.first(), sorted.last()].map(|bound| bound.copied().unwrap_or(0.0));
        let [low, high] = bounds;
        if low == high {
            return Self { center: low, scale: 1.0, bounds };
        }
        let count = sorted.len().min(MAX_QUANTILE_COUNT);
        let get_quantile = |index: usize| sorted[index * (sorted.len() - 1) / (count - 1)];
        let quantiles = Vec::from_iter((0..count).map(get_quantile));
        let median = quantiles[count / 2];
        sorted.dedup();
        let spread = sorted[sorted.len() - 1 - sorted.len() / 4] - sorted[sorted.len() / 4];

        let centers = [median, if median - low <= high - median { low } else { high }];
        let warps = centers.into_iter().flat_map(|center| {
            // The likelihood is unbounded as the scale vanishes, more so if the center repeats.
            let distances = sorted.iter().map(|value| (value - center).abs());
            let min_scale = match quantiles.iter().filter(|&&value| value == center).count() {
                1 => distances.filter(|&distance| distance > 0.0).fold(spread, f64::min),
                _ => 0.5 * spread,
            };
            let scales = SCALE_EXPONENTS.map(|exponent| spread * SCALE_RATIO.powi(exponent));
            let scales = scales.filter(move |&scale| scale >= min_scale && scale.is_finite());
            scales.map(move |scale| Self { center, scale, bounds })
        });
        let costs = warps.map(|warp| (warp.compute_cost(&quantiles), warp));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the spread is one of the scales").1
    }

    /// Returns the mean negative log-likelihood of the halved `values`, up to a constant.
    fn compute_cost(self, values: &[f64]) -> f64 {
        let [mut sum, mut sum_of_squares, mut log_jacobian] = [0.0; 3];
        for &value in values {
            let warped = self.apply(2.0 * value);
            sum += warped;
            sum_of_squares += warped * warped;
            log_jacobian += warped.cosh().ln();
        }
        let count = values.len() as f64;
        let variance = sum_of_squares / count - (sum / count).powi(2);
        0.5 * variance.max(f64::MIN_POSITIVE).ln() + self.scale.ln() + log_jacobian / count
    }

    /// Maps `value`, which may be NaN.
    pub(super) fn apply(self, value: f64) -> f64 {
        ((0.5 * value - self.center) / self.scale).clamp(-MAX_ARGUMENT, MAX_ARGUMENT).asinh()
    }

    /// Returns the mean of the inverse of a normal variable. The inverse is clamped to the range of
    /// the known values, since it would magnify an extrapolation exponentially.
    pub(super) fn compute_inverse_mean<T: Real>(self, mean: f64, deviation: f64) -> T {
        let [low, high] = self.bounds;
        let [mut average, mut total_weight] = [0.0; 2];
        for node in (-NODE_COUNT..=NODE_COUNT).map(|index| NODE_STEP * f64::from(index)) {
            let value = self.center + self.scale * (mean + deviation * node).sinh();
            let weight = (-0.5 * node * node).exp();
            total_weight += weight;
            average += (value.clamp(low, high) - average) * (weight / total_weight);
        }
        to_finite(2.0 * average)
    }
}

#[cfg(test)]
mod tests;
