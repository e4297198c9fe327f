//! The two filters for correlated noise, on one plane of one tile. Each adds the weighted
//! corrections to the first plane of `sums`, and the weights at the patches' starts to the second.

use bytemuck::Zeroable;

use super::noise::PatchNoise;
use crate::restore::nonlocal::kernels::matching::Groups;
use crate::restore::nonlocal::kernels::matrices::{
    LaneMatrix, Part, center_rows, invert_shifted, multiply, multiply_shared, multiply_transposed,
};
use crate::restore::nonlocal::kernels::packing::{
    LaneStarts, MAX_LANE_COUNT, PatchPacker, scatter_values,
};
use crate::restore::nonlocal::kernels::ridge::{make_activity_mask, weight_corrections};
use crate::restore::nonlocal::tiles::Tile;
use crate::support::simd::{Kernel, Lanes};
use crate::{Real, Result};

/// The number of patches in each lane that [`ThresholdKernel`] transforms at once.
const ROW_COUNT: usize = 4;

/// The threshold, in standard deviations of a coefficient. With 3, the pilot loses 0.5 dB.
const THRESHOLD: f64 = 2.6;

/// The factor on the pilot's covariance, which understates the signal. It adds 0.1 dB.
const SIGNAL_FACTOR: f64 = 1.4;

/// The noise variance of a group's mean patch, relative to that of independent patches. The members
/// overlap, and their noise is correlated. From 2 to 5 the result changes by 0.04 dB.
const MEAN_VARIANCE_FACTOR: f64 = 4.0;

/// Hard thresholding of the DCT of each reference patch.
pub(super) struct ThresholdKernel<'a, T> {
    pub(super) tile: &'a Tile<'a>,
    pub(super) noise: &'a PatchNoise<T>,
    pub(super) noisy: &'a [T],
    pub(super) sums: &'a mut [T],
}

impl<T: Real> Kernel<T> for ThresholdKernel<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let Self { tile, noise, noisy, sums } = self;
        let packer = PatchPacker::new(&tile.make_patch_stencil(1), L::WIDTH);
        let window = tile.make_aggregation_window();
        let mut patches = LaneMatrix::zeroed(ROW_COUNT, window.len())?;
        let mut coefficients = LaneMatrix::zeroed(ROW_COUNT, window.len())?;
        let zero = L::Vector::zeroed();
        let no_offsets = vec![zero; window.len()];
        let threshold = lanes.splat(T::from_double(THRESHOLD * THRESHOLD));
        for references in tile.references.chunks(ROW_COUNT * L::WIDTH) {
            let mut starts: [LaneStarts; ROW_COUNT] = [[0; MAX_LANE_COUNT]; ROW_COUNT];
            for (index, &reference) in references.iter().enumerate() {
                starts[index / L::WIDTH][index % L::WIDTH] = reference as u32;
            }
            for (row, starts) in starts.iter().enumerate() {
                packer.gather(lanes, noisy, starts, patches.row_mut(row));
            }
            multiply_shared(lanes, &mut coefficients, &patches, &noise.transposed_basis);
            let mut retained_variances = [lanes.splat(noise.variances[0]); ROW_COUNT];
            for (row, retained) in retained_variances.iter_mut().enumerate() {
                let changes = coefficients.row_mut(row);
                changes[0] = zero;
                for (change, &variance) in changes.iter_mut().zip(&noise.variances).skip(1) {
                    let variance = lanes.splat(variance);
                    let test = [lanes.mul(*change, *change), lanes.mul(threshold, variance)];
                    *retained = lanes.add(*retained, lanes.if_greater(test, [variance, zero]));
                    *change = lanes.if_greater(test, [zero, lanes.sub(zero, *change)]);
                }
            }
            multiply_shared(lanes, &mut patches, &coefficients, &noise.basis);
            for (row, references) in references.chunks(L::WIDTH).enumerate() {
                let activity = make_activity_mask(lanes, references.len());
                let weight = lanes.div(activity, retained_variances[row]);
                weight_corrections(lanes, patches.row_mut(row), &no_offsets, &window, weight);
                packer.scatter(lanes, sums, &starts[row], patches.row(row));
                scatter_values(&mut sums[noisy.len()..], &starts[row], weight);
            }
        }
        Ok(())
    }
}

/// The Wiener filter `C(C + N)⁻¹` on each patch of a group, for the covariance `C` of the group in
/// the pilot and that of the noise, `N`.
pub(super) struct WienerKernel<'a, T> {
    pub(super) tile: &'a Tile<'a>,
    pub(super) groups: &'a Groups,
    pub(super) noise: &'a PatchNoise<T>,
    pub(super) noisy: &'a [T],
    pub(super) pilot: &'a [T],
    pub(super) sums: &'a mut [T],
}

impl<T: Real> Kernel<T> for WienerKernel<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let Self { tile, groups, noise, noisy, pilot, sums } = self;
        let group_size = tile.search.group_size;
        let patch_len = tile.search.patch_len();
        let packer = PatchPacker::new(&tile.make_patch_stencil(1), L::WIDTH);
        let window = tile.make_aggregation_window();
        let zero = L::Vector::zeroed();
        let mut patches = LaneMatrix::zeroed(group_size, patch_len)?;
        let mut solutions = LaneMatrix::zeroed(group_size, patch_len)?;
        let mut transposed = LaneMatrix::zeroed(patch_len, group_size)?;
        let mut inverse = LaneMatrix::zeroed(patch_len, patch_len)?;
        let mut factor = LaneMatrix::zeroed(patch_len, patch_len)?;
        let mut means = LaneMatrix::zeroed(2, patch_len)?;
        let mut mean_coefficients = LaneMatrix::zeroed(2, patch_len)?;
        let signal_factor = lanes.splat(T::from_double(SIGNAL_FACTOR / group_size as f64));
        let mean_factor = T::from_double(MEAN_VARIANCE_FACTOR / group_size as f64);
        for batch in groups.iter_batches() {
            for (member, starts) in batch.members.iter().enumerate() {
                packer.gather(lanes, pilot, starts, patches.row_mut(member));
            }
            center_rows(lanes, &mut patches, means.row_mut(0));
            transposed.copy_transposed(&patches);
            multiply_transposed(lanes, &mut inverse, [&transposed; 2], Part::Lower);
            for row in 0..patch_len {
                let entries = inverse.row_mut(row)[..=row].iter_mut();
                for (entry, &covariance) in entries.zip(noise.covariance.row(row)) {
                    *entry = lanes.mul_add(*entry, signal_factor, lanes.splat(covariance));
                }
            }
            invert_shifted(lanes, &mut inverse, &mut factor, zero);

            for (member, starts) in batch.members.iter().enumerate() {
                packer.gather(lanes, noisy, starts, patches.row_mut(member));
            }
            center_rows(lanes, &mut patches, means.row_mut(1));
            // The noise of the centered patches `Y` is `Y(C + N)⁻¹N`.
            multiply(lanes, &mut solutions, [&patches, &inverse]);
            multiply_shared(lanes, &mut patches, &solutions, &noise.covariance);

            // The noise of the mean patch, by a Wiener filter in the DCT.
            multiply_shared(lanes, &mut mean_coefficients, &means, &noise.transposed_basis);
            mean_coefficients.row_mut(0)[0] = zero;
            for (index, &variance) in noise.variances.iter().enumerate().skip(1) {
                let variance = lanes.splat(variance * mean_factor);
                let [pilot, noisy] =
                    [mean_coefficients.row(0)[index], mean_coefficients.row(1)[index]];
                let power = lanes.mul_add(pilot, pilot, variance);
                mean_coefficients.row_mut(0)[index] = lanes.div(lanes.mul(noisy, variance), power);
            }
            multiply_shared(lanes, &mut means, &mean_coefficients, &noise.basis);

            // Weights by the degrees of freedom of a group gained nothing.
            let weight = make_activity_mask(lanes, batch.active_count);
            for (member, starts) in batch.members.iter().enumerate() {
                let patch_noise = patches.row_mut(member);
                weight_corrections(
                    lanes,
                    patch_noise,
                    means.row(0),
                    &window,
                    lanes.sub(zero, weight),
                );
                packer.scatter(lanes, sums, starts, patch_noise);
                scatter_values(&mut sums[noisy.len()..], starts, weight);
            }
        }
        Ok(())
    }
}
