//! Denoising of white noise by iterated ridge filters (Herbreteau and Kervrann's LIChI).
//!
//! Each round filters the current estimate. The output is the next pilot, and the estimate moves
//! only so far towards it that it retains a scheduled fraction of the noise.

use super::blocks::{Block, Partition};
use super::geometry::{Axes, DataKind, Layout, Search, SearchSettings};
use super::kernels::matching::match_groups;
use super::kernels::ridge::compute_weighted_mean;
use super::tiles::{Grid, Tile};
use super::white_kernel::{DenoiseKernel, RoundParameters, SUM_PLANE_COUNT};
use crate::signal::make_cosine_basis;
use crate::support::memory;
use crate::support::simd::{auto_vectorize, vectorize};
use crate::{Real, Result};

/// The peak workspace in blocks: the noisy values, the estimate, the pilot, the sums, and the tiles.
const WORKSPACE_COPY_COUNT: f64 = 10.0;

/// The effort for planes of at least `min_value_count` values.
struct Tier {
    min_value_count: usize,
    round_count: usize,
    max_group_size: usize,
    /// Whether an image's search window has half of its sides, which loses 0.05 dB.
    has_small_window: bool,
    ending: Ending,
}

/// On grey photographs these are about 0.15, 0.34 and 0.38 dB above BM3D.
const TIERS: [Tier; 3] = [
    Tier {
        min_value_count: 20_000_000,
        round_count: 4,
        max_group_size: 20,
        has_small_window: true,
        ending: FAST_ENDING,
    },
    Tier {
        min_value_count: 6_000_000,
        round_count: 6,
        max_group_size: 32,
        has_small_window: false,
        ending: ENDING,
    },
    Tier {
        min_value_count: 0,
        round_count: 8,
        max_group_size: usize::MAX,
        has_small_window: false,
        ending: ENDING,
    },
];

/// The end of the schedule, whose small, dense patches cost the most.
struct Ending {
    /// The part of the range of patch sides that the rounds traverse.
    side_range_fraction: f64,
    /// The last round's stride, in patch sides. In the other rounds the reference patches do not
    /// overlap, because more rounds gain more than more groups.
    stride_ratio: f64,
}

/// The overlap adds 0.03 dB.
const ENDING: Ending = Ending { side_range_fraction: 1.0, stride_ratio: 0.6 };

/// With four rounds this is as good, with half as many groups.
const FAST_ENDING: Ending = Ending { side_range_fraction: 0.8, stride_ratio: 0.8 };

/// The retained noise level is the fraction of the rounds that remain, to this power. From 0.7 to 1
/// the result changes by under 0.01 dB.
const TARGET_LEVEL_EXPONENT: f64 = 0.85;

/// The first and last [`RoundParameters::variance_factor`]. A constant 1 loses 0.06 dB.
const VARIANCE_FACTORS: [f64; 2] = [0.5, 0.9];

/// The first and last [`Round::guide_weight`]. Matching on the pilot alone loses 0.4 dB, because it
/// selects the patches that share the pilot's errors.
const GUIDE_WEIGHTS: [f64; 2] = [0.6, 1.1];

/// The options of [`remove_white_noise`]. `None` selects the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct FilterOptions {
    /// The number of rounds. The default falls with the size of the planes.
    pub(crate) round_count: Option<usize>,
    /// The patch's side in every round, at least 1. The default falls from round to round.
    pub(crate) patch_side: Option<usize>,
    /// Whether the last round omits the denser grid that smooths a final result.
    pub(crate) is_draft: bool,
}

/// One round of the schedule.
struct Round {
    settings: SearchSettings,
    parameters: RoundParameters,
    /// The estimate's weight in the plane that is matched. The remainder is the pilot's.
    guide_weight: f64,
    has_small_window: bool,
}

impl Round {
    /// Returns `search`, which was fitted to these settings, with this round's window.
    fn resize_window(&self, search: Search) -> Search {
        if self.has_small_window { search.halve_window() } else { search }
    }
}

/// Denoises `noisy`, whose channels have independent white noise of unit variance. `estimate` holds
/// a pilot on entry and the result on return. All channels use the groups of the first.
pub(crate) fn remove_white_noise<T: Real>(
    noisy: &[T],
    estimate: &mut [T],
    layout: Layout,
    options: &FilterOptions,
) -> Result<()> {
    let axes = Axes::new(layout, &estimate[..layout.plane_len()], None);
    let rounds = plan_rounds(axes.classify(), noisy.len(), options);
    run_rounds(noisy, estimate, &axes, layout.channel_count, &rounds)
}

fn run_rounds<T: Real>(
    noisy: &[T],
    estimate: &mut [T],
    axes: &Axes,
    channel_count: usize,
    rounds: &[Round],
) -> Result<()> {
    let search =
        rounds[0].resize_window(Search::new(&axes.extent, axes.has_frames, rounds[0].settings));
    let partition = Partition::new(axes, channel_count, &search);
    let cores = partition.split_all();
    partition.process_blocks(&cores, estimate, WORKSPACE_COPY_COUNT, &|block, pilot| {
        denoise_block(block, &block.read_planes(noisy)?, block.read_planes(pilot)?, rounds)
    })
}

fn plan_rounds(kind: DataKind, value_count: usize, options: &FilterOptions) -> Vec<Round> {
    // The patch sides before the first round and after the last, and the group size.
    let (patch_sides, group_size) = match kind {
        DataKind::Signal => ([128.0, 16.0], 24),
        DataKind::Image => ([8.5, 5.0], 40),
        DataKind::Video => ([12.5, 7.5], 32),
        DataKind::Volume => ([5.2, 3.5], 40),
        DataKind::HigherOrder => ([3.0, 3.0], 32),
    };
    let tier = TIERS.iter().find(|tier| value_count >= tier.min_value_count).unwrap_or(&TIERS[0]);
    let round_count = options.round_count.unwrap_or(tier.round_count).max(1);
    let plan_round = |round: usize| {
        let progress = (round as f64 + 0.5) / round_count as f64;
        let interpolate = |[first, last]: [f64; 2]| first + (last - first) * progress;
        let [first_side, last_side] = patch_sides;
        let last_side = first_side + (last_side - first_side) * tier.ending.side_range_fraction;
        let default_side = interpolate([first_side, last_side]).round() as usize;
        let patch_side = options.patch_side.unwrap_or(default_side);
        let remaining_fraction = 1.0 - (round + 1) as f64 / round_count as f64;
        let stride_ratio = if round + 1 == round_count && !options.is_draft {
            tier.ending.stride_ratio
        } else {
            1.0
        };
        Round {
            settings: SearchSettings {
                patch_side,
                stride: (patch_side as f64 * stride_ratio).ceil() as usize,
                group_size: tier.max_group_size.min(group_size),
                kind,
            },
            parameters: RoundParameters {
                target_level: remaining_fraction.powf(TARGET_LEVEL_EXPONENT),
                variance_factor: interpolate(VARIANCE_FACTORS),
            },
            guide_weight: if round == 0 { 0.0 } else { interpolate(GUIDE_WEIGHTS) },
            has_small_window: tier.has_small_window && kind == DataKind::Image,
        }
    };
    (0..round_count).map(plan_round).collect()
}

fn denoise_block<T: Real>(
    block: &Block,
    noisy: &[T],
    mut pilot: Vec<T>,
    rounds: &[Round],
) -> Result<Vec<T>> {
    let plane_len = block.plane_len();
    let mut estimate = memory::copy_to_vec(noisy);
    let mut totals = memory::zeroed(&[SUM_PLANE_COUNT, noisy.len()])?;
    for (index, round) in rounds.iter().enumerate() {
        let search = &round.resize_window(block.fit_search(round.settings));
        let basis = make_cosine_basis(&search.patch)?;
        let grid = Grid { extent: &block.extent, search, round: index };
        grid.accumulate_tiles(&mut totals, &|tile| {
            let planes = [noisy, &estimate, &pilot].map(|planes| tile.read_planes(planes));
            denoise_tile(tile, planes, round, basis.as_slice())
        })?;
        let planes = estimate.chunks_mut(plane_len).zip(pilot.chunks_mut(plane_len));
        for ((estimate, pilot), totals) in planes.zip(totals.chunks(SUM_PLANE_COUNT * plane_len)) {
            apply_corrections(estimate, pilot, totals);
        }
    }
    Ok(pilot)
}

/// Returns the sums of [`DenoiseKernel`].
fn denoise_tile<T: Real>(
    tile: &Tile,
    [noisy, estimate, pilot]: [Vec<T>; 3],
    round: &Round,
    basis: &[T],
) -> Result<Vec<T>> {
    let weight = T::from_double(round.guide_weight);
    let pairs = pilot[..tile.padded_len()].iter().zip(&estimate);
    let guide: Vec<T> = pairs.map(|(&pilot, &value)| pilot + weight * (value - pilot)).collect();
    let mut removed_energies = noisy;
    for (energy, &value) in removed_energies.iter_mut().zip(&estimate) {
        *energy = (*energy - value).modulus_squared();
    }
    removed_energies.chunks_mut(tile.padded_len()).for_each(|plane| tile.sum_patches(plane));
    vectorize(DenoiseKernel {
        tile,
        groups: &match_groups(&guide, &tile.shape, tile.search, &tile.references),
        parameters: round.parameters,
        estimate: &estimate,
        pilot: &pilot,
        removed_energies: &removed_energies,
        basis,
    })
}

/// Updates one channel's `estimate` and `pilot` from the `totals` of [`DenoiseKernel`].
fn apply_corrections<T: Real>(estimate: &mut [T], pilot: &mut [T], totals: &[T]) {
    let (corrections, totals) = totals.split_at(estimate.len());
    let (weights, steps) = totals.split_at(estimate.len());
    auto_vectorize(
        #[inline(always)]
        || {
            for index in 0..estimate.len() {
                let correction = compute_weighted_mean(corrections[index], weights[index]);
                pilot[index] = estimate[index] + correction;
                estimate[index] += correction * compute_weighted_mean(steps[index], weights[index]);
            }
        },
    );
}

#[cfg(test)]
mod tests;
