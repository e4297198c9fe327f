//! Keeping outliers out of what precedes a solve under a robust loss: the local means, the default λ
//! and the solver's scale.

use std::borrow::Cow;

use rayon::prelude::*;

use super::batch::SignalBatch;
use super::objective::Objective;
use super::solvers::complex::{get_value_or_modulus, list_part_offsets, set_value_or_modulus};
use super::solvers::loss::RobustLoss;
use crate::signal::Preprocess;
use crate::signal::recording::estimate_deviation;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Result};

/// The radius of the median filter along an axis is the filters' length divided by this, within
/// `MEDIAN_RADII`.
const MEDIAN_RADIUS_DIVISOR: usize = 8;
const MEDIAN_RADII: [usize; 2] = [2, 16];

/// A sample this many standard deviations from its local median is an impulse.
const IMPULSE_DEVIATIONS: f64 = 5.0;

/// Samples are clipped at this multiple of the largest inlier.
const CLIP_RATIO: f64 = 4.0;

/// The same for complex samples. Clipping one turns its residual by up to the inverse of this angle.
const COMPLEX_CLIP_RATIO: f64 = 256.0;

/// The offset and the gain that preprocessing removed.
type RemovedParts<T> = [Option<Vec<T>>; 2];

impl<T: Real> SignalBatch<'_, T> {
    /// [`apply_preprocess`](Self::apply_preprocess), which under a robust loss ignores impulses. It then
    /// also returns the *inliers*: the result with its impulses replaced by their local medians.
    pub(super) fn apply_preprocess_for(
        &mut self,
        objective: &Objective<'_>,
        preprocess: Preprocess,
        support: &[usize],
    ) -> Result<(RemovedParts<T>, Option<SignalBatch<'static, T>>)> {
        if !objective.is_robust() {
            return Ok((self.apply_preprocess(preprocess, support)?, None));
        }
        let values = Cow::Owned(self.replace_impulses(support));
        let mut inliers =
            SignalBatch { shape: self.shape.clone(), values, missing: self.missing.clone() };
        let removed = inliers.apply_preprocess(preprocess, support)?;
        if let [Some(offset), gain] = &removed {
            self.update_observed(|index, value| {
                (value - offset[index]) / gain.as_ref().map_or(T::one(), |gain| gain[index])
            });
        }
        if compute_max_abs_part(&inliers.values) == 0.0 {
            inliers.values.to_mut().copy_from_slice(&self.values);
        }
        Ok((removed, Some(inliers)))
    }

    /// Applies a Hampel filter along the axes on which `support` is above 1.
    fn replace_impulses(&self, support: &[usize]) -> Vec<T> {
        let mut result = memory::copy_to_vec(&self.values);
        for (axis, &length) in (2..).zip(support).filter(|(_, length)| **length > 1) {
            let radius = (length / MEDIAN_RADIUS_DIVISOR).clamp(MEDIAN_RADII[0], MEDIAN_RADII[1]);
            result = self.compute_medians(&result, axis, radius);
        }
        let channel_len = result.len() / self.shape[0];
        let channels = result.chunks_mut(channel_len).zip(self.values.chunks(channel_len));
        for (start, (medians, values)) in (0..).step_by(channel_len).zip(channels) {
            let observed = (0..channel_len).filter(|index| self.is_observed(start + index));
            let differences = Vec::from_iter(observed.map(|index| values[index] - medians[index]));
            let limit = IMPULSE_DEVIATIONS * estimate_deviation(&differences);
            for (median, &value) in medians.iter_mut().zip(values) {
                *median = if (value - *median).abs().to_double() > limit { *median } else { value };
            }
        }
        result
    }

    /// Returns the running medians of the observed `values` along `axis`, and zero at the others.
    fn compute_medians(&self, values: &[T], axis: usize, radius: usize) -> Vec<T> {
        let length = self.shape[axis];
        let stride: usize = self.shape[axis + 1..].iter().product();
        let window_len = length.min(2 * radius + 1);
        let mut medians = memory::filled(T::zero(), values.len());
        medians.par_chunks_mut(CHUNK_LEN).enumerate().erase_joins().for_each(|(chunk, medians)| {
            let mut window = Vec::with_capacity(window_len);
            let targets = (chunk * CHUNK_LEN..).zip(medians);
            for (offset, median) in targets.filter(|&(offset, _)| self.is_observed(offset)) {
                let index = offset / stride % length;
                let first_index = index.saturating_sub(radius).min(length - window_len);
                let start = offset - (index - first_index) * stride;
                let offsets = (0..window_len).map(|step| start + step * stride);
                window.clear();
                window.extend(
                    offsets
                        .filter(|&offset| self.is_observed(offset))
                        .map(|offset| values[offset].to_double()),
                );
                let middle = window.len() / 2;
                *median = T::from_double(*window.select_nth_unstable_by(middle, f64::total_cmp).1);
            }
        });
        medians
    }
}

/// Returns the modulus at which to clip samples whose inliers reach `inlier_peak`. Clipping a sample
/// that remains an outlier keeps the optimum. Without it, gross outliers would dominate the objective
/// to which the tolerance refers.
pub(super) fn compute_clip_bound(inlier_peak: f64, loss: RobustLoss, is_complex: bool) -> f64 {
    inlier_peak.max(loss.threshold) * if is_complex { COMPLEX_CLIP_RATIO } else { CLIP_RATIO }
}

/// Limits the modulus of each of the `values` of `channel_count` real channels to `bound`. Returns the
/// offsets of those that changed, with their excess.
pub(super) fn clip_samples<T: Real>(
    values: &mut Cow<'_, [T]>,
    channel_count: usize,
    bound: f64,
    is_complex: bool,
) -> Vec<([usize; 2], f64)> {
    let offsets = list_part_offsets(values.len(), channel_count, is_complex);
    let clip_sample = |offsets| {
        let value = get_value_or_modulus(values, offsets);
        (value.abs() > bound).then(|| {
            set_value_or_modulus(values.to_mut(), offsets, bound.copysign(value));
            (offsets, value.abs() - bound)
        })
    };
    offsets.filter_map(clip_sample).collect()
}
