//! Detection of undeclared no-data markers, such as -9999 or netCDF's 9.97e36.

use crate::Real;
use crate::restore::low_rank::samples::{SEGMENT_LEN, SampleReader, map_segments};

/// The maximum number of distinct fill values at each end of the data's range.
const MAX_FILL_COUNT: usize = 4;
/// The minimum number of distinct inliers for their range to be a scale.
const MIN_INLIER_COUNT: usize = 8;
const EXTREME_COUNT: usize = MAX_FILL_COUNT + MIN_INLIER_COUNT;
/// A value of this many times the largest inlier's magnitude is a fill value wherever it occurs.
const MIN_MAGNITUDE_RATIO: f64 = 4096.0;
/// A value this many inlier ranges from the nearest inlier is a fill value if its entries are
/// scattered. A saturated region or a constant column is of low rank, and so is signal.
const MIN_GAP_RATIO: f64 = 16.0;
/// Replaces `MIN_GAP_RATIO` for values that occur `MIN_PATTERN_SIZE` times each, which no tail of a
/// continuous distribution does. -9999 is 3 ranges from elevations of 0 to 3000.
const MIN_REPEATED_GAP_RATIO: f64 = 2.0;
/// Replaces both ratios if there are fewer than `MIN_INLIER_COUNT` distinct inliers, in units
/// of their maximum magnitude. No 8-bit data reaches it.
const MIN_DISCRETE_GAP_RATIO: f64 = 256.0;
/// The maximum fraction of the known entries that scattered fill values take.
const MAX_SCATTERED_FRACTION: f64 = 0.25;
/// The maximum separability of scattered entries, in excess of their fraction.
const MAX_SCATTERED_SEPARABILITY: f64 = 0.2;
/// Fewer entries than this are scattered, whatever their separability.
const MIN_PATTERN_SIZE: f64 = 8.0;

/// A closed interval of values.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::restore) struct Interval<T> {
    pub(in crate::restore) low: T,
    pub(in crate::restore) high: T,
}

impl<T: Real> Interval<T> {
    /// Returns true if `value` is outside the interval, which NaN is not.
    #[inline(always)]
    pub(in crate::restore) fn excludes(&self, value: T) -> bool {
        (value < self.low) | (value > self.high)
    }

    pub(in crate::restore) fn max_magnitude(&self) -> f64 {
        self.low.abs().max(self.high.abs()).to_double()
    }

    pub(in crate::restore) fn width(&self) -> f64 {
        self.high.to_double() - self.low.to_double()
    }
}

/// The largest distinct values in descending order, padded with negative infinity.
#[derive(Clone, Copy)]
struct Maxima<T>([T; EXTREME_COUNT]);

impl<T: Real> Maxima<T> {
    fn new(values: impl Iterator<Item = T>) -> Self {
        let mut maxima = [T::neg_infinity(); EXTREME_COUNT];
        for value in values {
            if value > maxima[EXTREME_COUNT - 1] {
                let index = maxima.iter().filter(|&&maximum| maximum > value).count();
                if maxima[index] != value {
                    maxima.copy_within(index..EXTREME_COUNT - 1, index + 1);
                    maxima[index] = value;
                }
            }
        }
        Self(maxima)
    }
}

/// The range of the known values, with and without the fill values.
pub(in crate::restore) struct ValueRanges<T> {
    pub(in crate::restore) range: Interval<T>,
    pub(in crate::restore) inliers: Interval<T>,
}

/// Returns the ranges of `data`, which are both `[0, 0]` if all values are NaN. `shape` is
/// `[rows, columns, tube_size]`.
///
/// Fill values are a few distinct values that a gap separates from all others. The large values
/// of a heavy-tailed signal are many and distinct.
pub(in crate::restore) fn find_ranges<T: Real>(
    data: SampleReader<T>,
    shape: [usize; 3],
) -> ValueRanges<T> {
    let maxima_by_segment = map_segments(data, shape.iter().product(), |_, segment| {
        [Maxima::new(segment.iter().map(|&value| -value)), Maxima::new(segment.iter().copied())]
    });
    let merge_maxima =
        |end: usize| Maxima::new(maxima_by_segment.iter().flat_map(|ends| ends[end].0)).0;
    let lows = merge_maxima(0).map(|value| -value);
    let highs = merge_maxima(1);
    if lows[0] > highs[0] {
        let range = Interval { low: T::zero(), high: T::zero() };
        return ValueRanges { range, inliers: range };
    }

    let are_fill_values = |&(low_count, high_count): &(usize, usize)| {
        let inliers = Interval { low: lows[low_count], high: highs[high_count] };
        let outliers = || lows[..low_count].iter().chain(&highs[..high_count]).copied();
        let exceeds_magnitude =
            |value: T| value.abs().to_double() / MIN_MAGNITUDE_RATIO > inliers.max_magnitude();
        let is_continuous = highs[high_count + MIN_INLIER_COUNT - 1] >= inliers.low;
        let exceeds_gap = |ratio: f64| {
            let min_gap = match is_continuous {
                true => ratio * inliers.width(),
                false => MIN_DISCRETE_GAP_RATIO * inliers.max_magnitude(),
            };
            outliers()
                .all(|value| (inliers.low - value).max(value - inliers.high).to_double() > min_gap)
        };
        let min_count = match exceeds_gap(MIN_GAP_RATIO) {
            true => 0.0,
            false => MIN_PATTERN_SIZE * (low_count + high_count) as f64,
        };
        if inliers.low > inliers.high || inliers.max_magnitude() == 0.0 {
            return false;
        }
        outliers().all(exceeds_magnitude)
            || exceeds_gap(MIN_REPEATED_GAP_RATIO)
                && are_outliers_scattered(data, shape, inliers, min_count)
    };
    // The largest set of fill values is tried first.
    let counts = || (0..=MAX_FILL_COUNT).rev();
    let (low_count, high_count) = counts()
        .flat_map(|low_count| counts().map(move |high_count| (low_count, high_count)))
        .find(are_fill_values)
        .unwrap_or_default();
    ValueRanges {
        range: Interval { low: lows[0], high: highs[0] },
        inliers: Interval { low: lows[low_count], high: highs[high_count] },
    }
}

/// Returns true if the entries outside `inliers` are at least `min_count`, and a minority with no
/// low-rank pattern.
///
/// For `k` entries whose counts by row, column and tube index are `r`, `c` and `t`, the
/// separability `‖r‖²‖c‖²‖t‖² / k⁵` is 1 for a block, and their density for random positions.
fn are_outliers_scattered<T: Real>(
    data: SampleReader<T>,
    shape @ [_, columns, tube_size]: [usize; 3],
    inliers: Interval<T>,
    min_count: f64,
) -> bool {
    let length: usize = shape.iter().product();
    let mut counts = shape.map(|side| vec![0.0; side]);
    let mut known_count = 0.0;
    let mut buffer = [T::zero(); SEGMENT_LEN];
    for start in (0..length).step_by(SEGMENT_LEN) {
        let segment = &mut buffer[..SEGMENT_LEN.min(length - start)];
        data(start, segment);
        known_count += segment.iter().filter(|value| !value.is_nan()).count() as f64;
        for (_, offset) in
            segment.iter().zip(start..).filter(|&(&value, _)| inliers.excludes(value))
        {
            let tube = offset / tube_size;
            let index = [tube / columns, tube % columns, offset % tube_size];
            counts.iter_mut().zip(index).for_each(|(counts, index)| counts[index] += 1.0);
        }
    }
    let outlier_count: f64 = counts[0].iter().sum();
    let squared_norms = counts.map(|counts| counts.iter().map(|count| count * count).sum::<f64>());
    // Missing entries thin a block out, which lowers its separability by the known fraction.
    let separability = squared_norms.iter().product::<f64>() / outlier_count.powi(5)
        * (length as f64 / known_count);
    let fraction = outlier_count / known_count;
    outlier_count >= min_count
        && fraction < MAX_SCATTERED_FRACTION
        && (outlier_count < MIN_PATTERN_SIZE
            || separability < fraction + MAX_SCATTERED_SEPARABILITY)
}
