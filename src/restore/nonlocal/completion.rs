//! Nonlocal completion: from a smooth fill, ridge filters of a falling noise level, each with the
//! estimate as its own pilot and followed by a projection on the known values.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;

use super::blocks::{Block, Partition, Region};
use super::geometry::{Axes, DataKind, Layout, Search, SearchSettings};
use super::kernels::matching::{Groups, match_groups};
use super::kernels::packing::{PatchPacker, scatter_values};
use super::kernels::ridge::{RidgeFilter, compute_weighted_mean, weight_corrections};
use super::roughness::sample_offsets;
use super::smooth_fill::{clamp_finite, fill_smoothly};
use super::tiles::{Grid, Tile};
use crate::solver::{Observer, Step};
use crate::support::memory;
use crate::support::simd::{Kernel, Lanes, add_multiple, vectorize};
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_row_major_strides, increment_index};
use crate::{Real, Result};

/// The most channels that are stacked in one patch.
const MAX_STACKED_CHANNEL_COUNT: usize = 4;

/// The peak workspace in blocks: the values, the estimate, its predecessor, the sums, and the tiles.
const WORKSPACE_COPY_COUNT: f64 = 8.0;

/// The number of rounds is this budget over the number of values, within one of the ranges below.
const ROUND_BUDGET: usize = 200_000_000;

/// The rounds for a mask that is dense, and so has scattered known values everywhere. On
/// photographs, 24 rounds were 0.1 dB below 60.
const DENSE_ROUND_COUNTS: RangeInclusive<usize> = 20..=30;
/// The same in a [draft](FillControl::is_draft).
const DRAFT_ROUND_COUNTS: RangeInclusive<usize> = 16..=16;

/// The rounds for a mask below [`MIN_DENSE_FRACTION`], which are cheap and may have to cross wide
/// gaps. On a scratch 7 pixels wide, 16 rounds had 1.6 times the error of 48.
const SPARSE_ROUND_COUNTS: RangeInclusive<usize> = 24..=48;
const MIN_DENSE_FRACTION: f64 = 0.3;

/// The group size in the first and the last round. The reverse order loses 0.1 dB.
const GROUP_SIZES: [f64; 2] = [24.0, 48.0];

/// The same where [`ROUND_BUDGET`] limits the rounds.
const FAST_GROUP_SIZES: [f64; 2] = [20.0, 36.0];

/// The first and last [`Round::noise_level`]. A factor of 1.5 in either changes the result on
/// photographs by under 0.1 dB.
const NOISE_LEVELS: [f64; 2] = [0.14, 0.011];

/// Nesterov's momentum. With 0.6 and with 0.95, photographs lose 0.2 dB.
const MOMENTUM: f64 = 0.82;

/// The over-relaxation of a correction, just below the stability limit `(2 + 2m) / (1 + 2m)` for a
/// momentum `m`.
const STEP_SIZE: f64 = 1.35;

/// The bound on normalized values, which keeps the sum of the channels finite.
const MAX_NORMALIZED_VALUE: f64 = 1e30;

/// The effort of [`fill_missing_with`], and its observer.
#[derive(Clone, Copy, Default)]
pub(crate) struct FillControl<'a> {
    /// Whether to run few rounds, which is enough to estimate the error.
    pub(crate) is_draft: bool,
    /// Receives each round of each block, with its noise level as the objective. If it cancels,
    /// that block keeps its current estimate.
    pub(crate) observer: Option<&'a dyn Observer>,
}

/// Overwrites `values` where `missing` is true, from similar patches nearby. The other values keep
/// their bits, and must be finite. The cost is proportional to the area near missing values.
///
/// # Errors
///
/// [`InvalidData`](crate::Error::InvalidData) if a channel has no known value.
pub(crate) fn fill_missing<T: Real>(
    values: &mut [T],
    missing: &[bool],
    layout: Layout,
) -> Result<()> {
    fill_missing_with(values, missing, layout, FillControl::default())
}

/// [`fill_missing`] under `control`.
pub(crate) fn fill_missing_with<T: Real>(
    values: &mut [T],
    missing: &[bool],
    layout: Layout,
    control: FillControl,
) -> Result<()> {
    fill_smoothly(values, missing, layout)?;
    let set_count = layout.channel_count.div_ceil(MAX_STACKED_CHANNEL_COUNT);
    let set_len = layout.channel_count.div_ceil(set_count) * layout.plane_len();
    for (values, missing) in values.chunks_mut(set_len).zip(missing.chunks(set_len)) {
        let channel_count = values.len() / layout.plane_len();
        fill_stacked_channels(values, missing, Layout { channel_count, ..layout }, control)?;
    }
    Ok(())
}

fn fill_stacked_channels<T: Real>(
    values: &mut [T],
    missing: &[bool],
    layout: Layout,
    control: FillControl,
) -> Result<()> {
    let plane_len = layout.plane_len();
    let axes = Axes::new(layout, &values[..plane_len], Some(&missing[..plane_len]));
    let ranges: Vec<ValueRange> = values.chunks(plane_len).map(ValueRange::measure).collect();
    let missing_count = missing.iter().filter(|&&is_missing| is_missing).count();
    let round_counts = match missing_count as f64 / missing.len() as f64 {
        ..MIN_DENSE_FRACTION => SPARSE_ROUND_COUNTS,
        _ if control.is_draft => DRAFT_ROUND_COUNTS,
        _ => DENSE_ROUND_COUNTS,
    };
    let rounds = plan_rounds(axes.classify(), values.len(), round_counts);
    let search = Search::new(&axes.extent, axes.has_frames, rounds[0].settings);
    let partition = Partition::new(&axes, layout.channel_count, &search);
    let mut any_missing = memory::zeroed(&axes.extent)?;
    gather(&merge_masks(missing, plane_len), &axes.extent, &axes.strides, &mut any_missing);
    let cores = partition.split(&|region| find_bounding_box(&any_missing, &axes.extent, &region));
    let finished_count = AtomicUsize::new(0);
    let should_stop = &|round: &Round| {
        let iteration = finished_count.fetch_add(1, Relaxed) + 1;
        let step =
            Step { iteration, limit: cores.len() * rounds.len(), objective: round.noise_level };
        control.observer.is_some_and(|observer| observer.observe(step).is_break())
    };
    partition.process_blocks(&cores, values, WORKSPACE_COPY_COUNT, &|block, values| {
        let mut values = block.read_planes(values)?;
        fill_block(
            block,
            &mut values,
            &block.read_planes(missing)?,
            &ranges,
            &rounds,
            should_stop,
        )?;
        Ok(values)
    })
}

/// Returns whether any channel is missing, at each position.
fn merge_masks(missing: &[bool], plane_len: usize) -> Vec<bool> {
    let mut merged = memory::copy_to_vec(&missing[..plane_len]);
    for flags in missing.chunks(plane_len).skip(1) {
        merged.iter_mut().zip(flags).for_each(|(merged, flag)| *merged |= flag);
    }
    merged
}

/// Returns the bounding box of the true `flags` within `region`, if there are any.
fn find_bounding_box(flags: &[bool], extent: &[usize], region: &[Range<usize>]) -> Option<Region> {
    let strides = compute_row_major_strides(extent);
    let (columns, outer) = region.split_last()?;
    let outer_shape: Vec<usize> = outer.iter().map(Range::len).collect();
    let mut bounds: Region = region.iter().map(|range| range.end..range.start).collect();
    let mut index = vec![0; outer.len()];
    for _ in 0..outer_shape.iter().product() {
        let positions = outer.iter().zip(&index).map(|(range, step)| range.start + step);
        let start: usize = positions.clone().zip(&strides).map(|(at, stride)| at * stride).sum();
        let row = &flags[start..][columns.clone()];
        if let Some(first) = row.iter().position(|&flag| flag) {
            let last = row.iter().rposition(|&flag| flag).unwrap_or(first);
            let columns = columns.start + first..columns.start + last + 1;
            let ranges = positions.map(|at| at..at + 1).chain([columns]);
            for (bound, range) in bounds.iter_mut().zip(ranges) {
                *bound = bound.start.min(range.start)..bound.end.max(range.end);
            }
        }
        increment_index(&mut index, &outer_shape);
    }
    (!bounds[0].is_empty()).then_some(bounds)
}

/// The robust offset and scale of a channel.
#[derive(Clone, Copy)]
struct ValueRange {
    median: f64,
    /// The distance between two symmetric quantiles.
    spread: f64,
}

impl ValueRange {
    /// The lower quantiles that are tried in turn, until the spread is not zero. A page of text has
    /// one value almost everywhere.
    const QUANTILES: [f64; 4] = [0.05, 0.01, 0.001, 0.0];

    fn measure<T: Real>(plane: &[T]) -> Self {
        let mut samples: Vec<f64> =
            sample_offsets(plane.len()).map(|at| plane[at].to_double()).collect();
        samples.sort_unstable_by(f64::total_cmp);
        let last = samples.len() - 1;
        let mut spreads = Self::QUANTILES.iter().map(|quantile| {
            let rank = (quantile * last as f64) as usize;
            clamp_finite(samples[last - rank] - samples[rank])
        });
        let spread = spreads.find(|&spread| spread > 0.0).unwrap_or(f64::MIN_POSITIVE);
        Self { median: samples[last / 2], spread }
    }

    fn normalize<T: Real>(self, value: T) -> T {
        let normalized = (value.to_double() - self.median) / self.spread;
        T::from_double(normalized.clamp(-MAX_NORMALIZED_VALUE, MAX_NORMALIZED_VALUE))
    }

    fn denormalize<T: Real>(self, value: T) -> T {
        clamp_finite(T::from_double(value.to_double() * self.spread + self.median))
    }
}

/// One round of the schedule.
struct Round {
    settings: SearchSettings,
    /// The noise's standard deviation in the filter, relative to a channel's spread.
    noise_level: f64,
}

fn plan_rounds(
    kind: DataKind,
    value_count: usize,
    round_counts: RangeInclusive<usize>,
) -> Vec<Round> {
    // Large patches cross the gaps first, and small ones refine the result.
    let patch_sides = match kind {
        DataKind::Signal => [96.0, 24.0],
        DataKind::Image => [11.0, 6.5],
        DataKind::Video => [15.0, 8.0],
        DataKind::Volume => [6.0, 4.0],
        DataKind::HigherOrder => [3.0, 3.0],
    };
    let (min_count, max_count) = round_counts.into_inner();
    let round_count = (ROUND_BUDGET / value_count).clamp(min_count, max_count);
    let group_sizes = if round_count == max_count { GROUP_SIZES } else { FAST_GROUP_SIZES };
    let plan_round = |round: usize| {
        let progress = round as f64 / (round_count - 1) as f64;
        let interpolate = |[first, last]: [f64; 2]| first * (last / first).powf(progress);
        let patch_side = interpolate(patch_sides).round() as usize;
        // A multiple of the register block wastes no work.
        let group_size = 4 * (interpolate(group_sizes) / 4.0).round() as usize;
        Round {
            settings: SearchSettings { patch_side, stride: patch_side, group_size, kind },
            noise_level: interpolate(NOISE_LEVELS),
        }
    };
    (0..round_count).map(plan_round).collect()
}

fn fill_block<T: Real>(
    block: &Block,
    values: &mut [T],
    missing: &[bool],
    ranges: &[ValueRange],
    rounds: &[Round],
    should_stop: &dyn Fn(&Round) -> bool,
) -> Result<()> {
    let plane_len = block.plane_len();
    let any_missing: Vec<T> = merge_masks(missing, plane_len)
        .into_iter()
        .map(|flag| T::from_double(flag.into()))
        .collect();
    let mut estimate = memory::copy_to_vec(values);
    for (plane, range) in estimate.chunks_mut(plane_len).zip(ranges) {
        plane.iter_mut().for_each(|value| *value = range.normalize(*value));
    }
    let mut filtered = memory::copy_to_vec(&estimate);
    let mut totals = memory::zeroed(&[ranges.len() + 1, plane_len])?;
    let momentum = T::from_double(MOMENTUM);
    let step_size = T::from_double(STEP_SIZE);
    for (index, round) in rounds.iter().enumerate() {
        let search = &block.fit_search(round.settings);
        let grid = Grid { extent: &block.extent, search, round: index };
        grid.accumulate_tiles(&mut totals, &|tile| {
            filter_tile(tile, &estimate, &any_missing, round.noise_level)
        })?;
        let (corrections, weights) = totals.split_at(values.len());
        for start in (0..values.len()).step_by(plane_len) {
            let states = estimate[start..].iter_mut().zip(&mut filtered[start..]);
            let sums = corrections[start..].iter().zip(weights);
            for (((estimate, filtered), (&sum, &weight)), &is_missing) in
                states.zip(sums).zip(&missing[start..])
            {
                let correction = step_size * compute_weighted_mean(sum, weight);
                let next = *estimate + if is_missing { correction } else { T::zero() };
                *estimate = next + momentum * (next - *filtered);
                *filtered = next;
            }
        }
        if should_stop(round) {
            break;
        }
    }
    for (offset, value) in values.iter_mut().enumerate().filter(|&(offset, _)| missing[offset]) {
        *value = ranges[offset / plane_len].denormalize(filtered[offset]);
    }
    Ok(())
}

/// Filters the groups of the reference patches that have a missing value. Returns the weighted
/// corrections of each channel and then the weights, or nothing if there is no such patch.
fn filter_tile<T: Real>(
    tile: &mut Tile,
    estimate: &[T],
    any_missing: &[T],
    noise_level: f64,
) -> Result<Vec<T>> {
    let mut missing_counts = tile.read_planes(any_missing);
    tile.sum_patches(&mut missing_counts);
    tile.references.retain(|&start| missing_counts[start] > T::zero());
    if tile.references.is_empty() {
        return Ok(Vec::new());
    }
    let estimate = tile.read_planes(estimate);
    let mut guide = memory::filled(T::zero(), tile.padded_len());
    estimate.chunks(guide.len()).for_each(|plane| add_multiple(&mut guide, T::one(), plane));
    let groups = match_groups(&guide, &tile.shape, tile.search, &tile.references);
    vectorize(CompletionKernel { tile, groups: &groups, estimate: &estimate, noise_level })
}

struct CompletionKernel<'a, T> {
    tile: &'a Tile<'a>,
    groups: &'a Groups,
    estimate: &'a [T],
    noise_level: f64,
}

impl<T: Real> Kernel<T> for CompletionKernel<'_, T> {
    type Output = Result<Vec<T>>;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Result<Vec<T>> {
        let Self { tile, groups, estimate, noise_level } = self;
        let plane_len = tile.padded_len();
        let channel_count = estimate.len() / plane_len;
        let packer = PatchPacker::new(&tile.make_patch_stencil(channel_count), L::WIDTH);
        let window = tile.make_aggregation_window().repeat(channel_count);
        let mut filter = RidgeFilter::new(tile.search.group_size, window.len())?;
        let no_offsets = vec![L::Vector::zeroed(); window.len()];
        let variance = lanes.splat(T::from_double(noise_level * noise_level));
        let mut sums = memory::zeroed(&[channel_count + 1, plane_len])?;
        let (corrections, weights) = sums.split_at_mut(estimate.len());
        for batch in groups.iter_batches() {
            filter.load_patches(lanes, &packer, estimate, batch);
            filter.fit_filter(lanes, variance, batch);
            filter.apply_filter(lanes);
            for (member, starts) in batch.members.iter().enumerate() {
                // The pilot is not independent of the patches, so the weights are trusted less.
                let weight = lanes.sqrt(filter.weights[member]);
                let patch = filter.corrections.row_mut(member);
                weight_corrections(lanes, patch, &no_offsets, &window, weight);
                packer.scatter(lanes, corrections, starts, patch);
                scatter_values(weights, starts, weight);
            }
        }
        tile.spread_weights(weights);
        Ok(sums)
    }
}
