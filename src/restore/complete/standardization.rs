//! The mean and the standard deviation of the known values, overall or for each slice across an axis.

use super::region::{AxisStride, to_finite};
use crate::Real;
use crate::restore::low_rank::samples::{compute_max_magnitude, make_slice_reader};

/// An affine map for each slice across one axis, to a mean of 0 and a deviation of 1.
pub(super) struct Standardization {
    pub(super) axis: AxisStride,
    means: Vec<f64>,
    /// A constant slice has the geometric mean of the others.
    pub(super) deviations: Vec<f64>,
}

impl Standardization {
    /// Measures the values that are not NaN, by Welford's algorithm. `None` makes them one slice.
    pub(super) fn measure<T: Real>(values: &[T], shape: &[usize], axis: Option<usize>) -> Self {
        let axis = AxisStride::new_or_whole(shape, axis);
        // The division by the largest magnitude prevents an overflow of the squares.
        let magnitude = compute_max_magnitude(&make_slice_reader(values), values.len());
        let magnitude = magnitude.max(f64::MIN_POSITIVE);
        let mut moments = vec![(0.0, 0.0, 0.0); axis.length];
        for (value, index) in values.iter().zip(axis.iter_indices()) {
            if !value.is_nan() {
                let (count, mean, sum_of_squares) = &mut moments[index];
                let difference = value.to_double() / magnitude - *mean;
                *count += 1.0;
                let step = difference * f64::recip(*count);
                *mean += step;
                *sum_of_squares += difference * (difference - step);
            }
        }
        let mut deviations = Vec::from_iter(moments.iter().map(|&(count, _, sum_of_squares)| {
            (sum_of_squares / f64::max(count, 1.0)).sqrt() * magnitude
        }));
        let typical = compute_geometric_mean(&deviations).unwrap_or(magnitude);
        deviations.iter_mut().filter(|value| **value == 0.0).for_each(|value| *value = typical);
        let means = moments.iter().map(|(_, mean, _)| mean * magnitude).collect();
        Self { axis, means, deviations }
    }

    /// Returns the geometric mean of the deviations.
    pub(super) fn compute_typical_deviation(&self) -> f64 {
        compute_geometric_mean(&self.deviations).expect("the deviations are positive")
    }

    /// Returns the mean of this `power` of the standardized `values`: the skewness or the kurtosis.
    pub(super) fn compute_moment<T: Real>(&self, values: &[T], power: i32) -> f64 {
        let known = values.iter().zip(self.axis.iter_indices()).filter(|pair| !pair.0.is_nan());
        let powers = known.map(|(&value, index)| self.normalize(index, value).powi(power));
        let [count, sum] = powers.fold([0.0; 2], |[count, sum], term| [count + 1.0, sum + term]);
        sum / count
    }

    /// Standardizes a `value` of the slice `index`.
    #[inline]
    pub(super) fn normalize<T: Real>(&self, index: usize, value: T) -> f64 {
        // The halves cannot overflow.
        (0.5 * value.to_double() - 0.5 * self.means[index]) / self.deviations[index] * 2.0
    }

    /// The inverse of [`normalize`](Self::normalize).
    #[inline]
    pub(super) fn denormalize<T: Real>(&self, index: usize, value: f64) -> T {
        to_finite(value.mul_add(self.deviations[index], self.means[index]))
    }
}

/// Returns the geometric mean of the positive `values`, if there are any.
fn compute_geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms = || values.iter().filter(|&&value| value > 0.0).map(|value| value.ln());
    let count = logarithms().count();
    (count > 0).then(|| (logarithms().sum::<f64>() / count as f64).exp())
}
