//! The ridge filter of a group, and the weighted overlap-add of its corrections.
//!
//! With the `k` centered pilot patches of `n` samples as the rows of `X`, the filter is
//! `Θ = I + 11ᵀ/k − nσ²(XXᵀ + nσ²I)⁻¹` (Herbreteau and Kervrann, "Towards a unified view of
//! unsupervised non-local methods for image denoising: the NL-Ridge approach", 2022).

use bytemuck::{Pod, Zeroable};

use super::matching::Batch;
use super::matrices::{
    LaneMatrix, Part, center_rows, compute_energy, invert_shifted, multiply, multiply_transposed,
};
use super::packing::{MAX_LANE_COUNT, PatchPacker};
use crate::support::simd::Lanes;
use crate::{Real, Result};

/// The extra weight of a reference patch, around which its group is centered. It adds 0.01 dB.
const REFERENCE_WEIGHT: f64 = 4.0;

/// The matrices of one batch of groups.
pub(crate) struct RidgeFilter<V> {
    /// The centered patches that were loaded last, `[k, n]`.
    patches: LaneMatrix<V>,
    /// Their mean.
    pub(crate) mean: Vec<V>,
    /// `-nσ²(XXᵀ + nσ²I)⁻¹`, which is `Θ − I` for centered patches.
    filter: LaneMatrix<V>,
    factor: LaneMatrix<V>,
    /// The change of each patch, `[k, n]`.
    pub(crate) corrections: LaneMatrix<V>,
    /// The aggregation weight of each patch: the inverse of the noise variance that it retains.
    pub(crate) weights: Vec<V>,
}

impl<V: Pod> RidgeFilter<V> {
    pub(crate) fn new(group_size: usize, patch_len: usize) -> Result<Self> {
        Ok(Self {
            patches: LaneMatrix::zeroed(group_size, patch_len)?,
            mean: vec![V::zeroed(); patch_len],
            filter: LaneMatrix::zeroed(group_size, group_size)?,
            factor: LaneMatrix::zeroed(group_size, group_size)?,
            corrections: LaneMatrix::zeroed(group_size, patch_len)?,
            weights: vec![V::zeroed(); group_size],
        })
    }

    /// Gathers and centers the patches of `batch` in `values`.
    #[inline(always)]
    pub(crate) fn load_patches<T: Real, L: Lanes<T, Vector = V>>(
        &mut self,
        lanes: L,
        packer: &PatchPacker,
        values: &[T],
        batch: Batch,
    ) {
        for (member, starts) in batch.members.iter().enumerate() {
            packer.gather(lanes, values, starts, self.patches.row_mut(member));
        }
        center_rows(lanes, &mut self.patches, &mut self.mean);
    }

    /// Multiplies the mean of each loaded patch by `factor`.
    #[inline(always)]
    pub(crate) fn scale_patch_means<T: Real, L: Lanes<T, Vector = V>>(
        &mut self,
        lanes: L,
        factor: f64,
    ) {
        let weight = lanes.splat(T::from_double((factor - 1.0) / self.mean.len() as f64));
        for member in 0..self.patches.row_count {
            let row = self.patches.row_mut(member);
            let mut sum = V::zeroed();
            for &entry in &*row {
                sum = lanes.add(sum, entry);
            }
            for entry in row {
                *entry = lanes.mul_add(sum, weight, *entry);
            }
        }
    }

    /// Computes the filter and the weights for noise of `variance`, with the loaded patches as the
    /// pilot. Lanes that are inactive in `batch`, or that overflow, get a weight of zero.
    #[inline(always)]
    pub(crate) fn fit_filter<T: Real, L: Lanes<T, Vector = V>>(
        &mut self,
        lanes: L,
        variance: V,
        batch: Batch,
    ) {
        let one = lanes.splat(T::one());
        let group_size = self.patches.row_count;
        let patch_len = lanes.splat(T::from_double(self.patches.column_count as f64));
        let shift = lanes.mul(variance, patch_len);
        multiply_transposed(lanes, &mut self.filter, [&self.patches; 2], Part::Lower);
        invert_shifted(lanes, &mut self.filter, &mut self.factor, shift);

        let scale = lanes.sub(V::zeroed(), shift);
        let mean_gain = lanes.splat(T::from_double(1.0 / group_size as f64));
        let activity = make_activity_mask(lanes, batch.active_count);
        for (member, weight) in self.weights.iter_mut().enumerate() {
            let row = self.filter.row_mut(member);
            for entry in row.iter_mut() {
                *entry = lanes.mul(*entry, scale);
            }
            // The squared norm of this row of Θ.
            let cross_terms = lanes.add(lanes.add(row[member], row[member]), one);
            let gain = lanes.add(lanes.add(compute_energy(lanes, row), cross_terms), mean_gain);
            let inverse_gain = lanes.div(activity, lanes.max(gain, mean_gain));
            *weight = lanes.if_greater([gain, V::zeroed()], [inverse_gain, V::zeroed()]);
        }
        self.weights[0] = lanes.mul(self.weights[0], lanes.splat(T::from_double(REFERENCE_WEIGHT)));
    }

    /// Computes the corrections of the loaded patches.
    #[inline(always)]
    pub(crate) fn apply_filter<T: Real, L: Lanes<T, Vector = V>>(&mut self, lanes: L) {
        multiply(lanes, &mut self.corrections, [&self.filter, &self.patches]);
    }
}

/// Returns 1 in the first `active_count` lanes, and 0 in the others.
#[inline(always)]
pub(crate) fn make_activity_mask<T: Real, L: Lanes<T>>(lanes: L, active_count: usize) -> L::Vector {
    let mut mask = [T::zero(); MAX_LANE_COUNT];
    mask[..active_count].fill(T::one());
    lanes.load(&mask)
}

/// Corrections are of the order of the noise. One beyond this bound comes from rounding errors of
/// huge values, and is discarded.
const MAX_CORRECTION: f64 = 1e6;

/// Replaces each of `corrections` with `weight * window * (correction + offset)`. It gives zero for
/// a correction that is not finite.
#[inline(always)]
pub(crate) fn weight_corrections<T: Real, L: Lanes<T>>(
    lanes: L,
    corrections: &mut [L::Vector],
    offsets: &[L::Vector],
    window: &[T],
    weight: L::Vector,
) {
    let bound = lanes.splat(T::from_double(MAX_CORRECTION * MAX_CORRECTION));
    for ((correction, &offset), &factor) in corrections.iter_mut().zip(offsets).zip(window) {
        let total = lanes.add(*correction, offset);
        let weighted = lanes.mul(total, lanes.mul(weight, lanes.splat(factor)));
        *correction =
            lanes.if_greater([bound, lanes.mul(total, total)], [weighted, L::Vector::zeroed()]);
    }
}

/// Returns the weighted mean of a sample's corrections, or zero if it has none.
#[inline(always)]
pub(crate) fn compute_weighted_mean<T: Real>(sum: T, weight: T) -> T {
    if weight > T::zero() { sum / weight } else { T::zero() }
}
