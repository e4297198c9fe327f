//! The bounds that the known values show: counts and prices are not negative, and ratings and
//! saturated pixels accumulate at the ends of their range.

use super::region::AxisStride;
use super::standardization::Standardization;
use super::structure::Structure;
use crate::Real;

/// Beside variables with negative values, one without is bounded at zero if its mean is within this
/// many deviations of zero, and it has this many values. A normal one would have 7 negative ones.
const MAX_MEAN_RATIO: f64 = 1.5;
const MIN_VARIABLE_LEN: usize = 100;

/// An extreme is a bound if it occurs this often, and in this fraction of the known values.
const MIN_REPEAT_COUNT: usize = 8;
const MIN_REPEAT_FRACTION: f64 = 0.02;

/// The range of one variable's known values.
#[derive(Clone, Copy)]
struct KnownRange<T> {
    /// The minimum and the maximum, and how often each occurs.
    extremes: [T; 2],
    repeat_counts: [usize; 2],
    count: usize,
}

impl<T: Real> KnownRange<T> {
    #[inline]
    fn include_value(&mut self, value: T) {
        self.count += usize::from(!value.is_nan());
        let [low, high] = self.extremes;
        for (end, is_extreme) in [value <= low, value >= high].into_iter().enumerate() {
            if is_extreme {
                let is_repeated = value == self.extremes[end];
                self.repeat_counts[end] = 1 + if is_repeated { self.repeat_counts[end] } else { 0 };
                self.extremes[end] = value;
            }
        }
    }
}

/// The range of each variable. An image is one variable.
pub(super) struct Bounds<T> {
    variables: AxisStride,
    ranges: Vec<KnownRange<T>>,
    is_non_negative: Vec<bool>,
}

impl<T: Real> Bounds<T> {
    pub(super) fn measure(values: &[T], structure: &Structure) -> Self {
        let axis = structure.find_variable_axis();
        let variables = AxisStride::new_or_whole(structure.shape, axis);
        let extremes = [T::infinity(), T::neg_infinity()];
        let empty = KnownRange { extremes, repeat_counts: [0; 2], count: 0 };
        let mut ranges = vec![empty; variables.length];
        for (run, variable) in values.chunks(variables.stride).zip((0..variables.length).cycle()) {
            run.iter().for_each(|&value| ranges[variable].include_value(value));
        }
        let flags = ranges.iter().map(|range| range.extremes[0] >= T::zero());
        let mut is_non_negative = Vec::from_iter(flags);
        if is_non_negative.contains(&false) && is_non_negative.contains(&true) {
            let units = Standardization::measure(values, structure.shape, axis);
            for (variable, flag) in is_non_negative.iter_mut().enumerate() {
                *flag &= ranges[variable].count >= MIN_VARIABLE_LEN
                    && units.normalize(variable, T::zero()) > -MAX_MEAN_RATIO;
            }
        }
        Self { variables, ranges, is_non_negative }
    }

    /// Replaces each value beyond a bound by the nearest known one. If the missing values
    /// `are_censored`, they do lie beyond the known range, and only their sign is bounded.
    pub(super) fn clamp_values(&self, values: &mut [T], are_censored: bool) {
        let get_limits = |(range, &is_non_negative): (&KnownRange<T>, &bool)| {
            let [has_floor, has_ceiling] = range.repeat_counts.map(|count| {
                !are_censored
                    && count >= MIN_REPEAT_COUNT
                    && count as f64 >= MIN_REPEAT_FRACTION * range.count as f64
            });
            let [low, high] = range.extremes;
            let min =
                if is_non_negative && range.count > 0 { T::zero() } else { T::neg_infinity() };
            [if has_floor { low } else { min }, if has_ceiling { high } else { T::infinity() }]
        };
        let limits = Vec::from_iter(self.ranges.iter().zip(&self.is_non_negative).map(get_limits));
        let variables = limits.iter().zip(&self.ranges).cycle();
        for (run, (&[min, max], range)) in values.chunks_mut(self.variables.stride).zip(variables) {
            for value in run.iter_mut().filter(|value| **value < min || **value > max) {
                *value = num_traits::clamp(*value, range.extremes[0], range.extremes[1]);
            }
        }
    }
}
