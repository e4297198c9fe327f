//! What the axes of an array are: which have an order, and which holds variables in mixed units.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::region::AxisStride;
use super::standardization::Standardization;
use crate::Real;
use crate::restore::nonlocal::sample_offsets;

/// The most channels that share patches, and so the longest axis that is taken for a color axis.
pub(super) const MAX_COLOR_COUNT: usize = 4;

/// The most positions at which the order of an axis is tested.
const MAX_PROBE_COUNT: usize = 1 << 15;
/// The test ends with this many comparisons, and needs the smaller number.
const MAX_COMPARISON_COUNT: usize = 4096;
const MIN_COMPARISON_COUNT: usize = 4;
/// The lags up to this are tried in turn. A regular mask may have no known pair at the first.
const MAX_LAG: usize = 16;
/// The comparisons are averaged in at most this many ranges of the axis, which are independent.
const MAX_GROUP_COUNT: usize = 32;
/// Student's t of those averages must exceed this. Its tail is 0.1% at 32 groups, and 1% at 7.
const MIN_T_STATISTIC: f64 = 3.3;
/// This suffices for a subsampled axis beside an ordered one, since only an ordered axis is likely to
/// be subsampled. Crops of a brick wall had 2.4 to 4.3 at every fourth column.
const MIN_SUBSAMPLED_T_STATISTIC: f64 = 1.0;

/// A mask is periodic if a longer lag, up to the maximum, joins two missing values more often than
/// a lag of 1 does, by this probability.
const MIN_PERIODIC_GAIN: f64 = 0.4;
const MAX_PERIOD: usize = 8;

/// Variables have mixed units if the deviation of all values is this many times the geometric mean
/// of their own.
const MIN_DEVIATION_RATIO: f64 = 1.7;
/// A matrix's longer axis holds no variables if its slices have a greater skewness, which explains
/// their different deviations. Lognormal tables of 8 columns had 0.7 to 1.5, and normal ones under 0.4.
const MAX_SAMPLE_SKEWNESS: f64 = 0.6;
/// The deviations need this many values of each variable, or they are biased low.
const MIN_VARIABLE_LEN: usize = 6;

/// What the caller knows about an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum AxisKind {
    /// The data decides whether it has an order.
    #[default]
    Unknown,
    /// Colors, bands or a table's columns.
    Channel,
    Space,
    Time,
    /// The real and the imaginary part. It is the last axis, and no method spans it.
    Parts,
}

/// The properties of each axis. One of length 1 has none of them.
pub(super) struct Structure<'a> {
    pub(super) shape: &'a [usize],
    pub(super) kinds: &'a [AxisKind],
    /// Whether neighbors are measurably more alike than distant values.
    pub(super) is_smooth: Vec<bool>,
    /// The axis whose slices differ most in their scale or offset, if they differ much.
    pub(super) units_axis: Option<usize>,
    /// Whether the mask repeats along some axis, as a checkerboard or a Bayer pattern does.
    pub(super) has_periodic_mask: bool,
    /// The mean kurtosis of the variables of a table or a recording. It is 0 for an image.
    pub(super) kurtosis: f64,
}

impl<'a> Structure<'a> {
    /// Measures a `sample` of `sample_shape` from an array of `shape`.
    pub(super) fn measure<T: Real>(
        sample: &[T],
        sample_shape: &[usize],
        shape: &'a [usize],
        kinds: &'a [AxisKind],
    ) -> Self {
        let tests = Vec::from_iter((0..shape.len()).map(|axis| {
            let axis = Some(axis).filter(|&axis| shape[axis] > MAX_COLOR_COUNT)?;
            test_order(sample, AxisStride::new(sample_shape, axis))
        }));
        let has_order = tests.iter().flatten().any(|test| test.t_statistic > MIN_T_STATISTIC);
        let is_smooth = tests.iter().zip(kinds).map(|(test, &kind)| {
            test.as_ref().is_some_and(|&OrderTest { lag, t_statistic }| {
                let is_subsampled = has_order && lag > 1 && kind == AxisKind::Unknown;
                t_statistic
                    > if is_subsampled { MIN_SUBSAMPLED_T_STATISTIC } else { MIN_T_STATISTIC }
            })
        });
        let has_periodic_mask = (0..shape.len())
            .any(|axis| test_periodicity(sample, AxisStride::new(sample_shape, axis)));
        let mut structure = Self {
            shape,
            kinds,
            is_smooth: is_smooth.collect(),
            units_axis: None,
            has_periodic_mask,
            kurtosis: 0.0,
        };
        let measure =
            |axis| Standardization::measure(sample, sample_shape, axis).compute_typical_deviation();
        let holds_skewed_samples = |axis: usize| {
            let units = || Standardization::measure(sample, sample_shape, Some(axis));
            kinds[axis] != AxisKind::Channel
                && matches!(*shape, [rows, columns] if shape[axis] > rows.min(columns))
                && units().compute_moment(sample, 3).abs() > MAX_SAMPLE_SKEWNESS
        };
        let deviations = structure.list_axes(|axis| {
            (kinds[axis] == AxisKind::Channel || !structure.is_ordered(axis))
                && sample.len() >= MIN_VARIABLE_LEN * sample_shape[axis]
                && !holds_skewed_samples(axis)
        });
        let deviations = deviations.into_iter().map(|axis| (axis, measure(Some(axis))));
        structure.units_axis = deviations
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|&(_, deviation)| measure(None) > MIN_DEVIATION_RATIO * deviation)
            .map(|(axis, _)| axis);
        if structure.list_extent_axes().len() < 2 {
            let units =
                Standardization::measure(sample, sample_shape, structure.find_variable_axis());
            structure.kurtosis = units.compute_moment(sample, 4);
        }
        structure
    }

    /// Returns the number of real numbers in an entry: 1 or 2.
    pub(super) fn count_parts(&self) -> usize {
        1 + usize::from(self.kinds.contains(&AxisKind::Parts))
    }

    /// Returns the tensor's axes that are longer than 1 and satisfy `predicate`.
    pub(super) fn list_axes(&self, predicate: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.shape.len())
            .filter(|&axis| {
                self.shape[axis] > 1 && self.kinds[axis] != AxisKind::Parts && predicate(axis)
            })
            .collect()
    }

    /// Returns true if values may be filled from their neighbors along `axis`.
    pub(super) fn is_ordered(&self, axis: usize) -> bool {
        let is_only_axis =
            self.shape[axis] * self.count_parts() == self.shape.iter().product::<usize>();
        match self.kinds[axis] {
            AxisKind::Space | AxisKind::Time => true,
            AxisKind::Unknown => self.is_smooth[axis] || is_only_axis,
            AxisKind::Channel => self.is_smooth[axis],
            AxisKind::Parts => false,
        }
    }

    /// Returns true if the slices across `axis` are different quantities.
    pub(super) fn holds_variables(&self, axis: usize) -> bool {
        self.kinds[axis] == AxisKind::Channel
            || self.units_axis == Some(axis)
            || self.shape[axis] <= MAX_COLOR_COUNT && !self.is_ordered(axis)
    }

    /// Returns the ordered axes that are not channels.
    pub(super) fn list_extent_axes(&self) -> Vec<usize> {
        self.list_axes(|axis| self.is_ordered(axis) && self.kinds[axis] != AxisKind::Channel)
    }

    /// Returns the ordered axes other than `variable_axis`, in an array or a crop of `shape`.
    pub(super) fn list_ordered_strides(
        &self,
        shape: &[usize],
        variable_axis: Option<usize>,
    ) -> Vec<AxisStride> {
        let axes = self.list_axes(|axis| self.is_ordered(axis) && Some(axis) != variable_axis);
        axes.into_iter().map(|axis| AxisStride::new(shape, axis)).collect()
    }

    /// Returns the axis of the variables of a table or a recording. An image has none.
    pub(super) fn find_variable_axis(&self) -> Option<usize> {
        let unlabeled = self.list_axes(|axis| self.kinds[axis] == AxisKind::Unknown);
        // Outliers can hide the units of a matrix, whose variables are usually its shorter axis.
        let shortest = unlabeled.into_iter().rev().min_by_key(|&axis| self.shape[axis]);
        let channels = self.list_axes(|axis| self.kinds[axis] == AxisKind::Channel).pop();
        let axis = channels.or(shortest.filter(|_| self.shape.len() == 2)).or(self.units_axis);
        axis.filter(|_| self.list_extent_axes().len() < 2)
    }

    pub(super) fn find_time_axis(&self) -> Option<usize> {
        self.kinds.iter().position(|&kind| kind == AxisKind::Time)
    }
}

/// The evidence that an axis has an order.
struct OrderTest {
    /// The least lag at which there are pairs of known values.
    lag: usize,
    /// It is infinite if all lines are constant.
    t_statistic: f64,
}

/// Tests whether a value is nearer to its successor along `axis` than to a random value of the same
/// line. Each comparison is relative, so that no scale and no outlier decides.
fn test_order<T: Real>(values: &[T], axis: AxisStride) -> Option<OrderTest> {
    let AxisStride { length, stride } = axis;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut compare_neighbors = |lag: usize| {
        let offset = rng.random_range(0..values.len() as u64) as usize;
        let index = axis.get_index(offset);
        let measure_distance = |other: usize| {
            let other = values[offset - index * stride + other * stride];
            Some((0.5 * other.to_double() - 0.5 * values[offset].to_double()).abs())
                .filter(|distance| !distance.is_nan())
        };
        let near = measure_distance(Some(index + lag).filter(|&next| next < length)?)?;
        let others = (0..MAX_GROUP_COUNT).map(|_| rng.random_range(0..length as u64) as usize);
        let far = others
            .filter(|&other| other != index && other != index + lag)
            .find_map(measure_distance)?;
        Some((index, (far - near) / (far + near)))
    };
    let (lag, mut comparisons) = (1..=MAX_LAG).find_map(|lag| {
        let probes =
            (0..MAX_PROBE_COUNT.min(8 * values.len())).filter_map(|_| compare_neighbors(lag));
        let comparisons = Vec::from_iter(probes.take(MAX_COMPARISON_COUNT));
        (comparisons.len() >= MIN_COMPARISON_COUNT).then_some((lag, comparisons))
    })?;
    // Three equal values give NaN.
    comparisons.retain(|(_, contrast)| !contrast.is_nan());
    if comparisons.is_empty() {
        return Some(OrderTest { lag, t_statistic: f64::INFINITY });
    }
    let mut groups = [[0.0; 2]; MAX_GROUP_COUNT];
    for (index, contrast) in comparisons {
        let [count, sum] = &mut groups[index * MAX_GROUP_COUNT / length];
        *count += 1.0;
        *sum += contrast;
    }
    let groups = groups.iter().filter(|[count, _]| *count > 0.0);
    let means = Vec::from_iter(groups.map(|[count, sum]| sum / count));
    let count = means.len() as f64;
    let mean = means.iter().sum::<f64>() / count;
    let variance = means.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    Some(OrderTest { lag, t_statistic: mean / (variance / count).sqrt() })
}

/// Returns true if the autocorrelation/// Returns true if the autocorrelation of the NaN in `values` rises with the lag along `axis`.
fn test_periodicity<T: Real>(values: &[T], axis: AxisStride) -> bool {
    let max_lag = MAX_PERIOD.min(axis.length / 3);
    // The rarer of missing and known values shows the pattern more clearly.
    let offsets = || sample_offsets(values.len());
    let is_sparse = 2 * offsets().filter(|&at| values[at].is_nan()).count() < offsets().count();
    let is_marked = |offset: usize| values[offset].is_nan() == is_sparse;
    let starts =
        offsets().filter(|&at| is_marked(at) && axis.get_index(at) + max_lag < axis.length);
    let starts = Vec::from_iter(starts.take(MAX_COMPARISON_COUNT));
    let count_pairs =
        |lag| starts.iter().filter(|&at| is_marked(at + lag * axis.stride)).count() as f64;
    let min_gain = MIN_PERIODIC_GAIN * starts.len().max(MAX_GROUP_COUNT) as f64;
    (2..=max_lag).any(|lag| count_pairs(lag) - count_pairs(1) > min_gain)
}
