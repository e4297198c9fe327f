//! Robust estimates of the data's offsets and of its spread about them, from a fixed-size sample.

use num_integer::gcd;
use rayon::prelude::*;

use crate::Real;
use crate::restore::low_rank::samples::SampleReader;
use crate::support::fork_join::EraseJoins;
use crate::tensor::compute_max_abs_part;

/// The number of known entries that the statistics are taken from.
const SAMPLE_SIZE: usize = 1024;
/// The number of known entries whose median is one offset.
pub(super) const MEDIAN_SAMPLE_SIZE: usize = 255;
/// The number of entries that are read in search of a known one to compare a sampled entry with.
const MAX_PAIR_ATTEMPTS: usize = 32;
/// The minimum size of a group with an offset of its own: outliers break the median of fewer.
pub(super) const MIN_GROUP_SIZE: usize = 8;
/// The maximum ratio of the data's magnitude to its spread that the solver is given.
const MAX_OFFSET_RATIO: f64 = 64.0;
/// The ratio from which offsets by channel, column or row are removed. It is above that of any
/// 8-bit data, such as the static background of a video.
const MIN_GROUP_OFFSET_RATIO: f64 = 256.0;
/// A grouping is preferred to a finer one unless its spread is this many times as large.
const MAX_SPREAD_RATIO: f64 = 8.0;
/// A constant row costs less in the L1 norm than in the nuclear norm once the ratio of its energy to
/// the mean reaches the shorter side. It is removed from this fraction of that ratio.
const MAX_COHERENCE_FRACTION: f64 = 0.5;
/// The number of entries of each row that this test reads.
const SCREENING_SAMPLE_SIZE: usize = 3;

/// Returns each index below `size` once, in a low-discrepancy order that starts `first_step` steps
/// from `origin`.
pub(super) fn list_scattered_indices(
    size: usize,
    origin: usize,
    first_step: usize,
) -> impl Iterator<Item = usize> {
    let golden_section = (size as f64 / std::f64::consts::GOLDEN_RATIO) as usize;
    let step = (golden_section..).find(|&step| gcd(step, size) == 1).unwrap_or(1);
    let first = (origin as u128 + first_step as u128 * step as u128) % size as u128;
    std::iter::successors(Some(first as usize), move |index| Some((index + step) % size)).take(size)
}

/// A partition of a tensor into groups of `size` entries that lie `stride` apart.
#[derive(Clone, Copy)]
struct Grouping {
    stride: usize,
    size: usize,
}

impl Grouping {
    /// Returns the known values of the group that has the entry at `offset`, in a low-discrepancy
    /// order that starts `first_step` steps from that entry. It ends after `max_count` entries.
    fn sample_group<T: Real>(
        self,
        data: SampleReader<T>,
        offset: usize,
        first_step: usize,
        max_count: usize,
    ) -> impl Iterator<Item = (usize, T)> {
        let Self { stride, size } = self;
        let index = offset / stride % size;
        let start = offset - index * stride;
        let read_entry = move |index: usize| {
            let offset = start + index * stride;
            let mut value = [T::zero()];
            data(offset, &mut value);
            (!value[0].is_nan()).then_some((offset, value[0]))
        };
        list_scattered_indices(size, index, first_step).take(max_count).filter_map(read_entry)
    }

    /// Returns the non-zero distances from each entry of `sample` to another of its group, sorted.
    /// Without the zeros, data that is mostly constant has the spread of the rest.
    fn sample_distances<T: Real>(self, data: SampleReader<T>, sample: &[(usize, T)]) -> Vec<f64> {
        let compute_distance = |(index, &(offset, value)): (usize, &(usize, T))| {
            let (_, other) =
                self.sample_group(data, offset, 1 + index, MAX_PAIR_ATTEMPTS).next()?;
            Some((value.to_double() - other.to_double()).abs()).filter(|&distance| distance > 0.0)
        };
        sort_values(sample.iter().enumerate().filter_map(compute_distance))
    }
}

fn sort_values(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn get_quantile(sorted_values: &[f64], fraction: f64) -> Option<f64> {
    sorted_values.get((sorted_values.len() as f64 * fraction) as usize).copied()
}

/// A value for each group of entries, to be subtracted from them.
pub(super) struct Offsets<T> {
    grouping: Grouping,
    values: Vec<T>,
}

impl<T: Real> Offsets<T> {
    /// Returns `fraction` of each group's median, or of `default` for a group with no known value.
    fn new(
        data: SampleReader<T>,
        length: usize,
        grouping: Grouping,
        fraction: f64,
        default: f64,
        sample_size: usize,
    ) -> Self {
        let Grouping { stride, size } = grouping;
        let compute_offset = |group: usize| {
            let start = group / stride * stride * size + group % stride;
            let sample = grouping.sample_group(data, start, 0, size).take(sample_size);
            let values = sort_values(sample.map(|(_, value)| value.to_double()));
            T::from_double(fraction * get_quantile(&values, 0.5).unwrap_or(default))
        };
        Self {
            grouping,
            values: (0..length / size).into_par_iter().erase_joins().map(compute_offset).collect(),
        }
    }

    /// Returns the median of each row, if one is so bright that robust PCA would take it for
    /// outliers, as it would a lamp in a dark video.
    pub(super) fn find_coherent_background(
        data: SampleReader<T>,
        shape: [usize; 3],
    ) -> Option<Self> {
        let [rows, columns, tube_size] = shape;
        if columns < MIN_GROUP_SIZE {
            return None;
        }
        let grouping = Grouping { stride: tube_size, size: columns };
        let measure_rows =
            |sample_size| Self::new(data, shape.iter().product(), grouping, 1.0, 0.0, sample_size);
        let background = measure_rows(SCREENING_SAMPLE_SIZE).values;
        let peak = compute_max_abs_part(&background);
        let energies = background
            .chunks(tube_size)
            .map(|tube| tube.iter().map(|value| (value.to_double() / peak).powi(2)).sum::<f64>());
        let coherence = rows as f64 * energies.clone().fold(0.0, f64::max) / energies.sum::<f64>();
        (coherence > MAX_COHERENCE_FRACTION * rows.min(columns) as f64)
            .then(|| measure_rows(MEDIAN_SAMPLE_SIZE))
    }

    /// Subtracts these offsets from `values`, which starts at the row-major offset `start`.
    pub(super) fn subtract_offsets(&self, start: usize, values: &mut [T]) {
        self.apply_offsets(start, values, |value, offset| {
            num_traits::clamp(value - offset, T::min_value(), T::max_value())
        });
    }

    /// The inverse of [`subtract_offsets`](Self::subtract_offsets).
    pub(super) fn add_offsets(&self, start: usize, values: &mut [T]) {
        self.apply_offsets(start, values, |value, offset| value + offset);
    }

    /// Replaces each value of `values`, which starts at the row-major offset `start`, with
    /// `combine(value, group_offset)`.
    #[inline]
    fn apply_offsets(&self, mut start: usize, mut values: &mut [T], combine: impl Fn(T, T) -> T) {
        let Grouping { stride, size } = self.grouping;
        while !values.is_empty() {
            let offsets = &self.values[start / (stride * size) * stride..][..stride];
            let length = values.len().min(stride * size - start % (stride * size));
            let (segment, rest) = values.split_at_mut(length);
            if let [offset] = *offsets {
                segment.iter_mut().for_each(|value| *value = combine(*value, offset));
            } else {
                let offsets = offsets[start % stride..].iter().chain(offsets.iter().cycle());
                for (value, &offset) in segment.iter_mut().zip(offsets) {
                    *value = combine(*value, offset);
                }
            }
            start += length;
            values = rest;
        }
    }
}

/// The spreads of [`Statistics`] under one candidate grouping.
struct GroupingSpread {
    grouping: Grouping,
    spread: f64,
    tail_spread: f64,
}

/// The scale of the data's variation, and the offsets that would hide it from the solver.
pub(super) struct Statistics<T> {
    /// The median magnitude.
    pub(super) magnitude: f64,
    /// `None` unless `magnitude` exceeds `MAX_OFFSET_RATIO * spread`.
    pub(super) offsets: Option<Offsets<T>>,
    /// The median non-zero distance between two entries with the same offset. Infinite for
    /// constant data.
    pub(super) spread: f64,
    /// The 95th percentile of that distance.
    pub(super) tail_spread: f64,
}

impl<T: Real> Statistics<T> {
    /// `range_width` is the maximum known value of `data` minus the minimum. With
    /// `keeps_residual_offset`, subtracting the offsets leaves a residual offset of
    /// [`MAX_OFFSET_RATIO`] spreads.
    pub(super) fn new(
        data: SampleReader<T>,
        [rows, columns, tube_size]: [usize; 3],
        part_count: usize,
        range_width: f64,
        keeps_residual_offset: bool,
    ) -> Self {
        let length = rows * columns * tube_size;
        let global = Grouping { stride: 1, size: length };
        let sample = Vec::from_iter(global.sample_group(data, 0, 0, length).take(SAMPLE_SIZE));
        let compute_quantile = |transform: fn(f64) -> f64, fraction: f64| {
            let values = sample.iter().map(|(_, value)| transform(value.to_double()));
            get_quantile(&sort_values(values), fraction).unwrap_or(0.0)
        };
        let median = compute_quantile(|value| value, 0.5);
        // The offset of complex data may be in only one of the parts.
        let magnitude = compute_quantile(f64::abs, 1.0 - 0.5 / part_count as f64);

        // A sample can miss all the variation of data that is mostly constant.
        let default_spread = if range_width > 0.0 { range_width } else { f64::INFINITY };
        let measure_spreads = |grouping: Grouping| {
            let distances = grouping.sample_distances(data, &sample);
            let [spread, tail_spread] = [0.5, 0.95]
                .map(|fraction| get_quantile(&distances, fraction).unwrap_or(default_spread));
            GroupingSpread { grouping, spread, tail_spread }
        };
        // Offsets by tube index, column or row. Each of these has a tubal rank of 1.
        let finer_groupings = [
            Grouping { stride: tube_size, size: rows * columns },
            Grouping { stride: columns * tube_size, size: rows },
            Grouping { stride: tube_size, size: columns },
        ];
        let mut candidates = Vec::from_iter(
            finer_groupings
                .into_iter()
                .filter(|grouping| (MIN_GROUP_SIZE..length).contains(&grouping.size))
                .map(measure_spreads)
                .filter(|candidate| magnitude / MIN_GROUP_OFFSET_RATIO > candidate.spread),
        );
        candidates.insert(0, measure_spreads(global));
        let min_spread =
            candidates.iter().map(|candidate| candidate.spread).fold(f64::INFINITY, f64::min);
        let GroupingSpread { grouping, spread, tail_spread } = candidates
            .into_iter()
            .find(|candidate| candidate.spread / MAX_SPREAD_RATIO <= min_spread)
            .expect("the minimum is one of the spreads");

        let residual_fraction = MAX_OFFSET_RATIO * (spread / magnitude);
        let offsets = (residual_fraction < 1.0).then(|| {
            let fraction = if keeps_residual_offset { 1.0 - residual_fraction } else { 1.0 };
            Offsets::new(data, length, grouping, fraction, median, MEDIAN_SAMPLE_SIZE)
        });
        Self { magnitude, offsets, spread, tail_spread }
    }
}
