//! Whether the hidden values stand for the missing ones. If their neighborhoods differ, their errors
//! are reweighted by coarsened exact matching, or say nothing.

use std::collections::BTreeMap;

use crate::Real;
use crate::restore::complete::region::AxisStride;

/// A neighborhood ends at this distance along each axis.
const MAX_DISTANCE: usize = 1024;
/// Along a single axis, it has on each side about twice as many known values as its gap is long, up
/// to the first number. Along several, it has the second: a hole's values lie on many lines.
const MAX_NEIGHBOR_COUNTS: [usize; 2] = [128, 3];
/// A value beyond the last known one counts as lying in a gap of this many times its distance.
const EXTRAPOLATION_FACTOR: usize = 3;

/// Errors are reweighted if the mean gap length or the roughness differs by more than this factor.
const MAX_MISMATCH: f64 = 1.4;
/// A stratum needs as many hidden values as its gaps are long, times this.
const MIN_STRATUM_GAP_COUNT: usize = 3;
/// Strata without them may hold this fraction of the missing values, and of their roughness.
const MAX_UNMATCHED_FRACTION: f64 = 0.3;

/// The known values around a missing or hidden one, along the ordered axes.
#[derive(Clone, Copy)]
pub(super) struct Neighborhood {
    /// The length of its gap, along the axis on which that is shortest.
    gap_len: usize,
    /// The mean squared difference of consecutive ones, in deviations.
    roughness: f64,
}

impl Neighborhood {
    /// Returns `None` if no two known values lie on one side of `offset` along any of `axes`.
    pub(super) fn measure<T: Real>(
        values: &[T],
        axes: &[AxisStride],
        offset: usize,
        deviation: f64,
    ) -> Option<Self> {
        let iter_known = |axis: AxisStride, is_forward: bool| {
            let index = axis.get_index(offset);
            let length = if is_forward { axis.length - 1 - index } else { index };
            let read = move |step: usize| match is_forward {
                true => (step, values[offset + step * axis.stride]),
                false => (step, values[offset - step * axis.stride]),
            };
            (1..=length.min(MAX_DISTANCE)).map(read).filter(|(_, value)| !value.is_nan())
        };
        let measure_gap = |&axis: &AxisStride| match [false, true]
            .map(|is_forward| iter_known(axis, is_forward).next())
        {
            [Some((before, _)), Some((after, _))] => Some(before + after - 1),
            [Some((step, _)), _] | [_, Some((step, _))] => Some(EXTRAPOLATION_FACTOR * step),
            _ => None,
        };
        let gap_len = axes.iter().filter_map(measure_gap).min()?;
        let neighbor_count =
            (2 * gap_len + 2).min(MAX_NEIGHBOR_COUNTS[usize::from(axes.len() > 1)]);
        let [mut count, mut sum] = [0.0; 2];
        for side in axes.iter().flat_map(|&axis| [false, true].map(|it| iter_known(axis, it))) {
            let neighbors =
                side.take(neighbor_count).map(|(_, value)| value.to_double() / deviation);
            neighbors.reduce(|previous, value| {
                count += 1.0;
                sum += (value - previous).powi(2);
                value
            });
        }
        Some(Self { gap_len, roughness: sum / count }).filter(|it| it.roughness.is_finite())
    }

    /// Returns this neighborhood for a method whose error does not depend on the gap length.
    pub(super) fn without_gap_len(self) -> Self {
        Self { gap_len: 1, ..self }
    }
}

/// Returns true if the `hidden` errors differ so much between gaps, and the `missing` values form so
/// few, that their mean squared error has a coefficient of variation above 1. Each of them stands for
/// `weight` values, in gaps that extend along `axis_count` axes.
pub(super) fn has_too_few_gaps(
    missing: &[Neighborhood],
    weight: f64,
    axis_count: usize,
    hidden: &[(Neighborhood, f64)],
) -> bool {
    let counts = missing.iter().map(|it| weight / (it.gap_len as f64).powi(axis_count as i32));
    let [second, fourth] =
        [2, 4].map(|power| hidden.iter().map(|(_, error)| error.powi(power)).sum::<f64>());
    // A mixture of normal errors has the kurtosis 3 (1 + variance / mean²) of their variances.
    let kurtosis = hidden.len() as f64 * fourth / (second * second);
    !missing.is_empty() && kurtosis / 3.0 - 1.0 > counts.sum()
}

/// Returns the factor from the root mean square of the `hidden` errors to that of values with the
/// `missing` neighborhoods, or `None` if too many of those have no counterpart.
pub(super) fn estimate_matched_ratio(
    missing: &[Neighborhood],
    hidden: &[(Neighborhood, f64)],
) -> Option<f64> {
    let roughness = missing.iter().map(|it| it.roughness).sum::<f64>() / missing.len() as f64;
    // The mean of a higher root is less dominated by the few roughest neighborhoods.
    let summarize = |neighborhoods: &mut dyn ExactSizeIterator<Item = Neighborhood>| {
        let count = neighborhoods.len() as f64;
        let means = neighborhoods.fold([0.0; 3], |means, it| {
            let terms = [it.gap_len as f64, it.roughness, it.roughness.sqrt().sqrt()];
            std::array::from_fn(|index| means[index] + terms[index] / count)
        });
        [means[0], means[1].sqrt(), means[2].powi(2)]
    };
    let summaries = summarize(&mut missing.iter().copied()).into_iter();
    let mut pairs = summaries.zip(summarize(&mut hidden.iter().map(|it| it.0)));
    if missing.is_empty()
        || hidden.is_empty()
        || pairs.all(|(a, b)| a.max(b) <= MAX_MISMATCH * a.min(b))
    {
        return Some(1.0);
    }

    // A stratum is an octave of the gap length, and one of the root of the roughness about its mean.
    let get_key = |it: &Neighborhood| {
        (it.gap_len.ilog2(), (0.5 * (it.roughness / roughness).log2()).round() as i32)
    };
    let mut strata = BTreeMap::<_, (usize, f64)>::new();
    for (neighborhood, error) in hidden {
        let (count, sum) = strata.entry(get_key(neighborhood)).or_default();
        *count += 1;
        *sum += error * error;
    }
    let [mut matched_count, mut matched_roughness, mut matched_error] = [0.0; 3];
    for neighborhood in missing {
        if let Some(&(count, sum)) = strata.get(&get_key(neighborhood))
            && count >= MIN_STRATUM_GAP_COUNT * neighborhood.gap_len
        {
            matched_count += 1.0;
            matched_roughness += neighborhood.roughness;
            matched_error += sum / count as f64;
        }
    }
    let squared_error = hidden.iter().map(|(_, error)| error * error).sum::<f64>();
    let mean_error = (squared_error / hidden.len() as f64).max(f64::MIN_POSITIVE);
    let min_count = (1.0 - MAX_UNMATCHED_FRACTION) * missing.len() as f64;
    (matched_count >= min_count && matched_roughness >= min_count * roughness)
        .then(|| f64::sqrt(matched_error / matched_count / mean_error))
}
