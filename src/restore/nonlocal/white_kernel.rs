//! One round of denoising in one tile.

use bytemuck::Zeroable;

use super::kernels::matching::Groups;
use super::kernels::packing::{PatchPacker, gather_values, scatter_values};
use super::kernels::ridge::{RidgeFilter, weight_corrections};
use super::tiles::Tile;
use crate::support::memory;
use crate::support::simd::{Kernel, Lanes};
use crate::{Real, Result};

/// The smallest noise level that a group is taken to have, as a fraction of the original one. From
/// 0.25 to 0.45 the result changes by 0.01 dB.
const MIN_NOISE_LEVEL: f64 = 0.35;

/// The factor on each pilot patch's mean. The pilot has retained the noise of the lowest
/// frequencies, so they are filtered more than it suggests. This adds 0.03 dB.
const PATCH_MEAN_FACTOR: f64 = 0.75;

/// The noise variance of the Wiener filter on a group's mean patch, relative to that of independent
/// patches. The filter adds 0.17 dB.
const MEAN_VARIANCE_FACTOR: f64 = 0.45;

/// The planes that [`DenoiseKernel`] returns for each channel: the weighted sums of the corrections,
/// of 1, and of the fraction of its correction that the estimate takes.
pub(super) const SUM_PLANE_COUNT: usize = 3;

/// The parameters of one round.
#[derive(Clone, Copy)]
pub(super) struct RoundParameters {
    /// The standard deviation of the noise that the estimate should retain after this round.
    pub(super) target_level: f64,
    /// The factor on the noise variance in the ridge filter. The pilot understates the signal.
    pub(super) variance_factor: f64,
}

/// Filters the groups of a tile, one channel at a time. All planes are the tile's padded ones.
pub(super) struct DenoiseKernel<'a, T> {
    pub(super) tile: &'a Tile<'a>,
    pub(super) groups: &'a Groups,
    pub(super) parameters: RoundParameters,
    pub(super) estimate: &'a [T],
    pub(super) pilot: &'a [T],
    /// The energy that earlier rounds removed from the patch at each start.
    pub(super) removed_energies: &'a [T],
    /// The DCT of a patch, with one basis patch in each row.
    pub(super) basis: &'a [T],
}

impl<T: Real> Kernel<T> for DenoiseKernel<'_, T> {
    type Output = Result<Vec<T>>;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Result<Vec<T>> {
        let Self { tile, groups, parameters, estimate, pilot, removed_energies, basis } = self;
        let group_size = tile.search.group_size;
        let patch_len = tile.search.patch_len();
        let plane_len = tile.padded_len();
        let packer = PatchPacker::new(&tile.make_patch_stencil(1), L::WIDTH);
        let window = tile.make_aggregation_window();
        let mut filter = RidgeFilter::new(group_size, patch_len)?;
        let mut pilot_mean = filter.mean.clone();
        let mut mean_correction = filter.mean.clone();
        let mut sums = memory::zeroed(&[SUM_PLANE_COUNT, estimate.len()])?;

        let one = lanes.splat(T::one());
        let target_level = lanes.splat(T::from_double(parameters.target_level));
        let min_level = lanes.max(target_level, lanes.splat(T::from_double(MIN_NOISE_LEVEL)));
        let value_count = lanes.splat(T::from_double((group_size * patch_len) as f64));
        let variance_factor = lanes.splat(T::from_double(parameters.variance_factor));
        let mean_factor = lanes.splat(T::from_double(MEAN_VARIANCE_FACTOR / group_size as f64));
        for (channel, sums) in sums.chunks_mut(SUM_PLANE_COUNT * plane_len).enumerate() {
            let start = channel * plane_len;
            for batch in groups.iter_batches() {
                let mut removed_energy = L::Vector::zeroed();
                for starts in batch.members {
                    let energy = gather_values(lanes, &removed_energies[start..], starts);
                    removed_energy = lanes.add(removed_energy, energy);
                }
                let removed_level = lanes.sqrt(lanes.div(removed_energy, value_count));
                let level = lanes.max(lanes.sub(one, removed_level), min_level);
                let variance = lanes.mul(level, level);
                let step = lanes.sub(one, lanes.div(target_level, level));

                filter.load_patches(lanes, &packer, &pilot[start..], batch);
                pilot_mean.copy_from_slice(&filter.mean);
                filter.scale_patch_means(lanes, PATCH_MEAN_FACTOR);
                filter.fit_filter(lanes, lanes.mul(variance, variance_factor), batch);
                filter.load_patches(lanes, &packer, &estimate[start..], batch);
                filter.apply_filter(lanes);
                compute_wiener_correction(
                    lanes,
                    basis,
                    [&pilot_mean, &filter.mean],
                    lanes.mul(variance, mean_factor),
                    &mut mean_correction,
                );

                for (member, starts) in batch.members.iter().enumerate() {
                    let weight = filter.weights[member];
                    let corrections = filter.corrections.row_mut(member);
                    weight_corrections(lanes, corrections, &mean_correction, &window, weight);
                    packer.scatter(lanes, sums, starts, corrections);
                    scatter_values(&mut sums[plane_len..], starts, weight);
                    scatter_values(&mut sums[2 * plane_len..], starts, lanes.mul(weight, step));
                }
            }
            sums[plane_len..].chunks_mut(plane_len).for_each(|plane| tile.spread_weights(plane));
        }
        Ok(sums)
    }
}

/// Writes the change that a Wiener filter in the DCT `basis` makes to the patch `noisy`. The DC
/// coefficient is exempt, so that an offset has no effect.
#[inline(always)]
fn compute_wiener_correction<T: Real, L: Lanes<T>>(
    lanes: L,
    basis: &[T],
    [pilot, noisy]: [&[L::Vector]; 2],
    variance: L::Vector,
    correction: &mut [L::Vector],
) {
    correction.fill(L::Vector::zeroed());
    for atom in basis.chunks(pilot.len()).skip(1) {
        let mut pilot_coefficient = L::Vector::zeroed();
        let mut coefficient = L::Vector::zeroed();
        for ((&weight, &pilot), &noisy) in atom.iter().zip(pilot).zip(noisy) {
            pilot_coefficient = lanes.mul_add(lanes.splat(weight), pilot, pilot_coefficient);
            coefficient = lanes.mul_add(lanes.splat(weight), noisy, coefficient);
        }
        let power = lanes.mul_add(pilot_coefficient, pilot_coefficient, variance);
        let removed = lanes.div(lanes.mul(coefficient, variance), power);
        for (&weight, correction) in atom.iter().zip(&mut *correction) {
            *correction = lanes.mul_add(lanes.splat(-weight), removed, *correction);
        }
    }
}
