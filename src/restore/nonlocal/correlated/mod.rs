//! Denoising of stationary correlated noise: a pilot by DCT thresholding, and then Wiener filters
//! with the covariances of groups, as in NL-Bayes (Lebrun, Buades and Morel).

mod kernels;
mod noise;

use self::kernels::{ThresholdKernel, WienerKernel};
pub(crate) use self::noise::Autocovariance;
use self::noise::PatchNoise;
use super::blocks::{Block, Partition};
use super::geometry::{Axes, DataKind, Layout, Search, SearchSettings};
use super::kernels::matching::match_groups;
use super::kernels::ridge::compute_weighted_mean;
use super::smooth_fill::clamp_finite;
use super::tiles::{Grid, Tile};
use crate::support::memory;
use crate::support::simd::vectorize;
use crate::{Real, Result};

/// The peak workspace in blocks: the values, their scaled copy, the pilot, the sums, and the tiles.
const WORKSPACE_COPY_COUNT: f64 = 10.0;

/// The number of Wiener rounds and their group size. On photographs that is 0.45 dB above BM3D, and
/// a third round loses. Groups much smaller than this fit the noise that the pilot has retained.
const EFFORT: Effort =
    Effort { round_count: 2, group_size: 112, image_side: 8, threshold_overlap: 4 };

/// The same from [`MIN_FAST_VALUE_COUNT`] values up: 0.2 dB above BM3D, at a third of the cost.
const FAST_EFFORT: Effort =
    Effort { round_count: 1, group_size: 48, image_side: 6, threshold_overlap: 3 };
const MIN_FAST_VALUE_COUNT: usize = 20_000_000;

struct Effort {
    round_count: usize,
    group_size: usize,
    /// The patch side of the Wiener filter in images and video.
    image_side: usize,
    /// The patch side of thresholding over its stride.
    threshold_overlap: usize,
}

/// The patches of one of the two filters, and each channel's noise in them.
struct Stage<T> {
    search: Search,
    noises: Vec<PatchNoise<T>>,
}

struct Plan<T> {
    threshold: Stage<T>,
    wiener: Stage<T>,
    wiener_round_count: usize,
    /// The noise's standard deviation in each channel.
    deviations: Vec<T>,
}

/// Returns `noisy` without its stationary noise, which has one of `autocovariances` in each channel
/// and is independent between them. All channels use the groups of the first.
pub(crate) fn remove_correlated_noise<T: Real>(
    noisy: &[T],
    layout: Layout,
    autocovariances: &[Autocovariance],
) -> Result<Vec<T>> {
    let axes = Axes::new(layout, &noisy[..layout.plane_len()], None);
    let plan = Plan::new(&axes, noisy.len(), autocovariances)?;
    let partition = Partition::new(&axes, layout.channel_count, &plan.wiener.search);
    let mut denoised = memory::zeroed(&[noisy.len()])?;
    let cores = partition.split_all();
    partition.process_blocks(&cores, &mut denoised, WORKSPACE_COPY_COUNT, &|block, _| {
        plan.denoise_block(block, block.read_planes(noisy)?)
    })?;
    Ok(denoised)
}

impl<T: Real> Plan<T> {
    fn new(axes: &Axes, value_count: usize, autocovariances: &[Autocovariance]) -> Result<Self> {
        let kind = axes.classify();
        let effort = if value_count < MIN_FAST_VALUE_COUNT { EFFORT } else { FAST_EFFORT };
        let (threshold_side, wiener_side): (usize, usize) = match kind {
            DataKind::Signal => (64, 48),
            DataKind::Image | DataKind::Video => (12, effort.image_side),
            DataKind::Volume => (6, 4),
            DataKind::HigherOrder => (3, 3),
        };
        let create_stage = |patch_side, stride| {
            let settings =
                SearchSettings { patch_side, stride, group_size: effort.group_size, kind };
            let search = Search::new(&axes.extent, axes.has_frames, settings);
            let noises = autocovariances.iter().map(|autocovariance| {
                PatchNoise::new(autocovariance, &axes.indices, &search.patch)
            });
            noises.collect::<Result<_>>().map(|noises| Stage { search, noises })
        };
        let threshold_stride = threshold_side.div_ceil(effort.threshold_overlap).max(2);
        let mut threshold = create_stage(threshold_side, threshold_stride)?;
        threshold.search.window.fill(1);
        let variances = autocovariances.iter().map(Autocovariance::variance);
        Ok(Self {
            threshold,
            wiener: create_stage(wiener_side, wiener_side)?,
            wiener_round_count: effort.round_count,
            deviations: variances.map(|variance| T::from_double(variance.sqrt())).collect(),
        })
    }

    fn denoise_block(&self, block: &Block, mut values: Vec<T>) -> Result<Vec<T>> {
        let plane_len = block.plane_len();
        let mut noisy = memory::copy_to_vec(&values);
        for (plane, &deviation) in noisy.chunks_mut(plane_len).zip(&self.deviations) {
            if deviation > T::zero() {
                plane.iter_mut().for_each(|value| *value = clamp_finite(*value / deviation));
            }
        }
        let mut estimate = memory::copy_to_vec(&noisy);
        let mut totals = memory::zeroed(&[2, noisy.len()])?;
        for round in 0..=self.wiener_round_count {
            let stage = if round == 0 { &self.threshold } else { &self.wiener };
            let grid = Grid { extent: &block.extent, search: &stage.search, round };
            grid.accumulate_tiles(&mut totals, &|tile| {
                filter_tile(tile, &noisy, (round > 0).then_some(&estimate), &stage.noises)
            })?;
            let planes = estimate.chunks_mut(plane_len).zip(noisy.chunks(plane_len));
            for ((estimate, noisy), totals) in planes.zip(totals.chunks(2 * plane_len)) {
                for (at, (estimate, &noisy)) in estimate.iter_mut().zip(noisy).enumerate() {
                    *estimate = noisy + compute_weighted_mean(totals[at], totals[plane_len + at]);
                }
            }
        }
        let mut corrections = estimate.iter().zip(noisy).map(|(&estimate, noisy)| estimate - noisy);
        for (plane, &deviation) in values.chunks_mut(plane_len).zip(&self.deviations) {
            for (value, correction) in plane.iter_mut().zip(&mut corrections) {
                *value = clamp_finite(*value + deviation * correction);
            }
        }
        Ok(values)
    }
}

/// Returns the weighted corrections and the weights of each channel: of the Wiener filter if there
/// is a `pilot`, and otherwise of thresholding.
fn filter_tile<T: Real>(
    tile: &Tile,
    noisy: &[T],
    pilot: Option<&[T]>,
    noises: &[PatchNoise<T>],
) -> Result<Vec<T>> {
    let plane_len = tile.padded_len();
    let noisy = tile.read_planes(noisy);
    let pilot = pilot.map(|pilot| {
        let pilot = tile.read_planes(pilot);
        (match_groups(&pilot, &tile.shape, tile.search, &tile.references), pilot)
    });
    let mut sums = memory::zeroed(&[2, noisy.len()])?;
    for (channel, (sums, noise)) in sums.chunks_mut(2 * plane_len).zip(noises).enumerate() {
        let noisy = &noisy[channel * plane_len..][..plane_len];
        match &pilot {
            None => vectorize(ThresholdKernel { tile, noise, noisy, sums })?,
            Some((groups, pilot)) => {
                let pilot = &pilot[channel * plane_len..];
                vectorize(WienerKernel { tile, groups, noise, noisy, pilot, sums })?;
            }
        }
        tile.spread_weights(&mut sums[plane_len..]);
    }
    Ok(sums)
}
