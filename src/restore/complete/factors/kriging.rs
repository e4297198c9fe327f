//! Interpolation of a model's residuals along the axis on which they are most correlated.

use crate::Real;
use crate::restore::complete::region::AxisStride;

/// The two lags at which the correlation is measured.
const LAGS: [usize; 2] = [1, 4];

/// The correlation of all variables counts as this many pairs of each.
const PRIOR_PAIR_COUNT: f64 = 50.0;

/// A correlation at the first lag below this explains under 1% of the variance.
const MIN_CORRELATION: f64 = 0.1;

/// The bound on [`Correlogram::decay`], which keeps the weights finite.
const MAX_DECAY: f64 = 0.9999;

/// The correlation `gain · decay^lag` of a first-order autoregressive process in white noise.
#[derive(Clone, Copy)]
struct Correlogram {
    gain: f64,
    decay: f64,
}

impl Correlogram {
    /// Fits the `correlations` at [`LAGS`].
    fn new([near, far]: [f64; 2]) -> Self {
        if near < MIN_CORRELATION {
            return Self { gain: 0.0, decay: 0.0 };
        }
        let decay = (far / near).max(0.0).powf(((LAGS[1] - LAGS[0]) as f64).recip());
        let decay = decay.max(near.min(0.5)).min(MAX_DECAY);
        Self { gain: (near / decay).min(1.0), decay }
    }

    fn evaluate(self, lag: usize) -> f64 {
        self.gain * self.decay.powi(lag.min(i32::MAX as usize) as i32)
    }
}

/// Calls `correct(offset, correction)` with the simple kriging estimate at missing values, from the
/// nearest known residual on each side. `residuals` holds the standardized residual at a known value,
/// and at a missing one its deviation, which this reduces. The last axis of `shape` holds the variables.
pub(super) fn interpolate_residuals<T: Real>(
    residuals: &mut [T],
    missing: &[bool],
    shape: &[usize],
    mut correct: impl FnMut(usize, f64),
) {
    let variable_count = shape[shape.len() - 1];
    let measure = |axis, lag| measure_correlations(residuals, missing, variable_count, axis, lag);
    let axes = (0..shape.len() - 1).map(|axis| AxisStride::new(shape, axis));
    let measured = axes.map(|axis| (axis, measure(axis, LAGS[0])));
    let sum = |correlations: &[f64]| correlations.iter().sum::<f64>();
    let Some((axis, near)) = measured.max_by(|a, b| sum(&a.1).total_cmp(&sum(&b.1))) else {
        return;
    };
    let pairs = near.into_iter().zip(measure(axis, LAGS[1]));
    let correlograms = Vec::from_iter(pairs.map(|pair| Correlogram::new(pair.into())));
    axis.for_each_missing(missing, |start, known, position, index| {
        let correlogram = correlograms[start % variable_count];
        let neighbors = [known[..position].last(), known.get(position)];
        let [(left, left_residual), (right, right_residual)] = neighbors.map(|neighbor| {
            neighbor.map_or((0.0, 0.0), |&at| {
                let residual = residuals[start + at * axis.stride].to_double();
                (correlogram.evaluate(at.abs_diff(index)), residual)
            })
        });
        let mutual = left * right / correlogram.gain.max(f64::MIN_POSITIVE);
        let [left_weight, right_weight] = [left - mutual * right, right - mutual * left]
            .map(|weight| weight / (1.0 - mutual * mutual));
        let offset = start + index * axis.stride;
        let deviation = residuals[offset].to_double();
        correct(offset, deviation * (left_weight * left_residual + right_weight * right_residual));
        let variance_ratio = (1.0 - left_weight * left - right_weight * right).max(0.0);
        residuals[offset] = T::from_double(deviation * variance_ratio.sqrt());
    });
}

/// Returns each variable's correlation at `lag` along `axis`, shrunk toward that of all.
fn measure_correlations<T: Real>(
    residuals: &[T],
    missing: &[bool],
    variable_count: usize,
    axis: AxisStride,
    lag: usize,
) -> Vec<f64> {
    // The sums of products and of mean squares. The latter is about the number of pairs.
    let mut sums = vec![[0.0; 2]; variable_count];
    let distance = lag * axis.stride;
    for start in (0..missing.len()).step_by(axis.length * axis.stride) {
        let offsets = start..start + axis.length.saturating_sub(lag) * axis.stride;
        for (offset, variable) in offsets.zip((0..variable_count).cycle()) {
            if !missing[offset] & !missing[offset + distance] {
                let [left, right] = [offset, offset + distance].map(|at| residuals[at].to_double());
                sums[variable][0] += left * right;
                sums[variable][1] += 0.5 * (left * left + right * right);
            }
        }
    }
    let [product, energy] = [0, 1].map(|part| sums.iter().map(|sums| sums[part]).sum::<f64>());
    let pooled = product / (energy + PRIOR_PAIR_COUNT);
    let shrink = |&[product, energy]: &[f64; 2]| {
        // The sampling error of a correlation falls as that approaches 1.
        let correlation = product / energy.max(f64::MIN_POSITIVE);
        let prior_count = (PRIOR_PAIR_COUNT * (1.0 - correlation * correlation))
            .max(PRIOR_PAIR_COUNT / (1.0 + energy));
        (product + prior_count * pooled) / (energy + prior_count)
    };
    sums.iter().map(shrink).collect()
}
