//! Changes in the noise level of single channels, as after a change of gain or a loose contact.
//!
//! Each channel's level is piecewise constant on a logarithmic grid, and is fitted to the energies of
//! short blocks by the Viterbi algorithm. That locates steps, and approximates ramps by several.

use std::ops::Range;

use rayon::prelude::*;

use super::statistics::{compute_quantile, estimate_deviation};
use crate::Real;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::auto_vectorize;

/// The grid steps in a factor of 2 of the deviation, and the limit on the steps from the median.
const STEPS_PER_OCTAVE: f32 = 8.0;
const MAX_STEP_COUNT: f32 = 96.0;

/// The minimum length of a block, which is otherwise half a filter.
const MIN_BLOCK_LEN: usize = 16;

/// The limits on the negative log-likelihood of a block above and below its level, and the cost of a
/// change of level. A burst then lasts at least 10 blocks, and events may cover 2/3 of the blocks.
const MAX_LOUD_COST: f32 = 2.5;
const MAX_QUIET_COST: f32 = 6.0;
const CHANGE_COST: f32 = 12.0;

/// A channel's levels are relative to this quantile of them.
const REFERENCE_QUANTILE: f64 = 0.15;

/// A segment differs from the reference by at least the first number of steps, and a run of segments
/// by the second, a factor of 1.3, in `MIN_RUN_BLOCK_COUNT` blocks.
const MIN_SEGMENT_STEP_COUNT: f32 = 2.0;
const MIN_RUN_STEP_COUNT: f32 = 3.0;
const MIN_RUN_BLOCK_COUNT: usize = 6;

/// A channel is noise-free if its median block is below this fraction of its estimated deviation.
const MIN_NOISE_RATIO: f64 = 0.1;

/// A block has no level if half of its values are below this fraction of its root mean square. Its
/// noise is then below the quantization step.
const MIN_MAGNITUDE_RATIO: f64 = 1e-3;

/// A change that all channels have is sustained if it lasts this many blocks. A shorter one is an
/// artifact beyond `MAX_BURST_LEVEL`, and is ignored below 1.
const MIN_SUSTAINED_BLOCK_COUNT: usize = 48;
const MAX_BURST_LEVEL: f32 = 4.0;

/// The limit on the channels that encoding keeps out of its projection, which bounds its memory.
const MAX_UNSTEADY_COUNT: usize = 32;

/// Times at which the noise of one channel has another level than usual, beyond any change that all
/// channels have.
#[derive(Clone)]
pub(crate) struct LevelSegment {
    pub(crate) channel: usize,
    pub(crate) times: Range<usize>,
    /// The deviation of the noise, relative to the channel's quiet parts.
    pub(crate) level: f32,
}

/// Returns the times of the adjacent segments of `run`.
pub(crate) fn span_run(run: &[LevelSegment]) -> Range<usize> {
    run[0].times.start..run[run.len() - 1].times.end
}

/// The noise level of one channel in each block, as a grid index. It is NaN where missing.
pub(crate) struct LevelTrack {
    indices: Vec<f32>,
    reference: f32,
    block_len: usize,
    len: usize,
}

impl LevelTrack {
    /// Tracks `channel`, which has zero mean, for filters of length `support`.
    pub(crate) fn new<T: Real>(channel: &[T], support: usize) -> Self {
        let block_len = (support / 2).max(MIN_BLOCK_LEN);
        let deviation = estimate_deviation(channel);
        let to_index = |level: f64| (STEPS_PER_OCTAVE * level.log2() as f32).round();
        let mut block_count = 0;
        let measure_block = |block: &[T]| {
            let observed = block.iter().filter(|value| !value.is_nan());
            let count = observed.clone().count();
            let energy: f64 =
                observed.clone().map(|value| (value.to_double() / deviation).powi(2)).sum();
            let level = deviation * (energy / count as f64).sqrt();
            let min_magnitude = T::from_double(MIN_MAGNITUDE_RATIO * level);
            let non_zero_count = observed.filter(|value| value.abs() > min_magnitude).count();
            block_count += usize::from(2 * count > block_len);
            if 2 * non_zero_count > block_len { to_index(level) } else { f32::NAN }
        };
        let mut indices = Vec::from_iter(channel.chunks(block_len).map(measure_block));
        let select_quantile = |indices: &[f32], quantile: f64| {
            compute_quantile(indices.iter().copied().filter(|index| !index.is_nan()), quantile)
        };
        let observed_count = indices.iter().filter(|index| !index.is_nan()).count();
        let median = select_quantile(&indices, 0.5).round();
        if 2 * observed_count >= block_count && median > to_index(MIN_NOISE_RATIO * deviation) {
            let [min, max] = [median - MAX_STEP_COUNT, median + MAX_STEP_COUNT];
            indices.iter_mut().for_each(|index| *index = index.clamp(min, max));
            fit_piecewise_constant(&mut indices);
        } else {
            indices.fill(f32::NAN);
        }
        let reference = select_quantile(&indices, REFERENCE_QUANTILE).round();
        Self { indices, reference, block_len, len: channel.len() }
    }

    /// Like [`new`](Self::new) for a `channel` that may drift, from its first differences.
    pub(crate) fn from_differences<T: Real>(channel: &[T], support: usize) -> Self {
        Self::new(&Vec::from_iter(channel.array_windows().map(|&[a, b]| b - a)), support)
    }

    /// Returns the deviation of the noise in the quiet parts of the tracked `channel`.
    pub(crate) fn estimate_quiet_deviation(&self, channel: &[f32]) -> f64 {
        let blocks = channel.chunks(self.block_len).zip(&self.indices);
        let quiet =
            blocks.filter(|(_, index)| (**index - self.reference).abs() < MIN_SEGMENT_STEP_COUNT);
        estimate_deviation(&Vec::from_iter(quiet.flat_map(|(block, _)| block).copied()))
    }

    fn is_sustained(&self, run: &[LevelSegment]) -> bool {
        span_run(run).len() >= MIN_SUSTAINED_BLOCK_COUNT * self.block_len
    }

    /// Returns true if `run` is short and loud enough to count as an artifact.
    pub(crate) fn is_loud_burst(&self, run: &[LevelSegment]) -> bool {
        !self.is_sustained(run) && run.iter().any(|segment| segment.level > MAX_BURST_LEVEL)
    }

    /// Returns the level at each time, or `None` if it is constant.
    pub(crate) fn expand_levels(&self) -> Option<Vec<f32>> {
        let mut levels = None;
        for run in self.split_runs(0, |_| 0.0) {
            if self.is_sustained(&run) || (run[0].level > 1.0 && !self.is_loud_burst(&run)) {
                let levels = levels.get_or_insert_with(|| memory::filled(1.0, self.len));
                run.into_iter().for_each(|segment| levels[segment.times].fill(segment.level));
            }
        }
        levels
    }

    /// Returns the runs of segments that differ from the reference, apart from the steps that
    /// `get_common_change` gives for each block.
    fn split_runs(
        &self,
        channel: usize,
        get_common_change: impl Fn(usize) -> f32,
    ) -> Vec<Vec<LevelSegment>> {
        let Self { block_len, len, .. } = *self;
        let counts = (0..self.indices.len()).map(|block| {
            let count = self.compute_step_count(block) - get_common_change(block);
            if count.abs() >= MIN_SEGMENT_STEP_COUNT { count } else { 0.0 }
        });
        let mut runs = Vec::new();
        let mut start = 0;
        for run in Vec::from_iter(counts).chunk_by(|a, b| a == b || a * b > 0.0) {
            let to_segment = |counts: &[f32]| {
                let times = start * block_len..len.min((start + counts.len()) * block_len);
                start += counts.len();
                LevelSegment { channel, times, level: (counts[0] / STEPS_PER_OCTAVE).exp2() }
            };
            let segments = Vec::from_iter(run.chunk_by(|a, b| a == b).map(to_segment));
            let count = run.iter().filter(|count| count.abs() >= MIN_RUN_STEP_COUNT).count();
            runs.extend((count >= MIN_RUN_BLOCK_COUNT).then_some(segments));
        }
        runs
    }

    /// Returns the level of `block` relative to the reference. It is the largest of the adjacent
    /// blocks, because a step can be anywhere in one.
    fn compute_step_count(&self, block: usize) -> f32 {
        let neighbours = &self.indices[block.saturating_sub(1)..self.indices.len().min(block + 2)];
        neighbours.iter().copied().fold(f32::NAN, f32::max) - self.reference
    }
}

/// Replaces the grid `indices` that are not NaN by their most likely piecewise constant levels.
fn fit_piecewise_constant(indices: &mut [f32]) {
    let mut observed = Vec::from_iter(indices.iter_mut().filter(|index| !index.is_nan()));
    let [min, max] = [f32::min as fn(f32, f32) -> f32, f32::max]
        .map(|select| observed.iter().map(|index| **index).fold(f32::NAN, select));
    let state_count = (max - min) as usize + 1;
    let compute_cost = |offset: usize| {
        let ratio = (2.0 * (max - min - offset as f32) / STEPS_PER_OCTAVE).exp2();
        let limit = if ratio > 1.0 { MAX_LOUD_COST } else { MAX_QUIET_COST };
        (MIN_BLOCK_LEN as f32 / 2.0 * (ratio - 1.0 - ratio.ln())).min(limit)
    };
    let block_costs = Vec::from_iter((0..2 * state_count).map(compute_cost));
    // For each state, the cost above that of the best path, and the start of its last segment.
    let mut costs = vec![0.0f32; state_count];
    let mut starts = vec![0u32; state_count];
    let mut best_states = Vec::with_capacity(observed.len());
    auto_vectorize(
        #[inline(always)]
        || {
            let mut min_cost = 0.0;
            for (block, index) in (0..).zip(&observed) {
                let states = costs.iter_mut().zip(&mut starts);
                for ((cost, start), added) in states.zip(&block_costs[(max - **index) as usize..]) {
                    *start = if *cost - min_cost > CHANGE_COST { block } else { *start };
                    *cost = (*cost - min_cost).min(CHANGE_COST) + added;
                }
                // The bits of non-negative floats have the order of their values.
                min_cost =
                    f32::from_bits(costs.iter().map(|cost| cost.to_bits()).min().unwrap_or(0));
                let state = costs.iter().position(|&cost| cost == min_cost).unwrap_or(0);
                best_states.push((state, starts[state] as usize));
            }
        },
    );
    while let Some(&(state, start)) = best_states.get(observed.len().wrapping_sub(1)) {
        observed.drain(start..).for_each(|index| *index = min + state as f32);
    }
}

/// Returns the runs of adjacent segments of the channels of `tracks`, sorted by channel and time. The
/// segments of a run are all louder or all quieter than the reference.
pub(crate) fn find_level_runs(tracks: &[LevelTrack]) -> Vec<Vec<LevelSegment>> {
    let find_common_change = |block: usize| {
        let counts = tracks.iter().map(|track| track.compute_step_count(block));
        let min = counts.clone().fold(f32::NAN, f32::min);
        if min > 0.0 { min } else { counts.fold(f32::NAN, f32::max).min(0.0) }
    };
    let common: Vec<f32> = (0..tracks[0].indices.len())
        .into_par_iter()
        .erase_joins()
        .map(find_common_change)
        .collect();
    let tracks = tracks.iter().enumerate();
    tracks.flat_map(|(channel, track)| track.split_runs(channel, |block| common[block])).collect()
}

/// Returns up to `MAX_UNSTEADY_COUNT` channels of the raw `values` whose levels change most.
pub(crate) fn list_unsteady_channels<T: Real>(
    values: &[T],
    missing: Option<&[bool]>,
    channel_count: usize,
    support: usize,
) -> Vec<usize> {
    let len = values.len() / channel_count;
    let track_channel = |(index, channel): (usize, &[T])| {
        let missing = missing.map(|missing| &missing[index * len..][..len]);
        LevelTrack::from_differences(&super::mark_missing(channel, missing), support)
    };
    let tracks: Vec<_> =
        values.par_chunks(len).enumerate().erase_joins().map(track_channel).collect();
    let mut scores = vec![0.0; channel_count];
    for LevelSegment { channel, times, level } in find_level_runs(&tracks).into_iter().flatten() {
        scores[channel] += times.len() as f32 * level.ln().abs();
    }
    let mut channels = Vec::from_iter((0..channel_count).filter(|&channel| scores[channel] > 0.0));
    channels.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    channels.truncate(MAX_UNSTEADY_COUNT);
    channels
}
