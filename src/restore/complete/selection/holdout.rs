//! The choice of known values to hide. They must be as hard to predict as the missing ones, so they
//! have the same pattern: that of the mask, shifted cyclically.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::restore::complete::region::{AxisStride, list_other_axes};

/// Shifted masks are added until they hide this many values, or this fraction of the known ones.
const MIN_HIDDEN_COUNT: usize = 2048;
const MIN_HIDDEN_FRACTION: f64 = 0.05;

/// A mask up to this density is used whole, which keeps the size of its gaps.
const MAX_SPARSE_DENSITY: f64 = 0.25;

/// So is a mask of wide gaps, which has fewer edges than this for each known value. Scattered values
/// or lines above [`MAX_SPARSE_DENSITY`] have at least 0.25.
const MAX_EDGE_RATIO: f64 = 0.05;

/// Any other mask is thinned to this fraction of the known values, by intersecting it with its
/// shifts. That keeps whole lines whole, and scattered values scattered.
const MAX_THINNED_FRACTION: f64 = 0.08;

/// The most shifts in a union or in an intersection, and the most that may change nothing.
const MAX_SHIFT_COUNT: usize = 64;
const MAX_FAILURE_COUNT: usize = 4;

/// Returns the ascending offsets of known values to hide. The mask is not shifted along
/// `variable_axes` unless it has to be, so that the same variables lose values.
pub(super) fn select_hidden_values(
    missing: &[bool],
    shape: &[usize],
    variable_axes: &[usize],
    seed: u64,
) -> Vec<usize> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut hidden = Pattern::new(missing, shape, variable_axes).draw_union(&mut rng);
    if hidden.is_empty() {
        hidden = Pattern::new(missing, shape, &[]).draw_union(&mut rng);
    }
    hidden
}

/// The part of a mask that shifts can reproduce.
struct Pattern<'a> {
    missing: &'a [bool],
    shifted_axes: Vec<AxisStride>,
    /// The missing values of the variables that also have known ones.
    offsets: Vec<usize>,
    /// The fraction of a variable that is missing, averaged over `offsets`.
    density: f64,
    /// The number of known values that follow one of `offsets` along a shifted axis.
    edge_count: usize,
}

impl<'a> Pattern<'a> {
    fn new(missing: &'a [bool], shape: &[usize], fixed_axes: &[usize]) -> Self {
        let variables = AxisStride::new_or_whole(shape, fixed_axes.first().copied());
        let variable_len = missing.len() / variables.length;
        let mut offsets = Vec::from_iter((0..missing.len()).filter(|&offset| missing[offset]));
        let mut counts = vec![0; variables.length];
        offsets.iter().for_each(|&offset| counts[variables.get_index(offset)] += 1);
        if counts.contains(&variable_len) {
            offsets.retain(|&offset| counts[variables.get_index(offset)] < variable_len);
        }
        let counts = counts.iter().filter(|&&count| count < variable_len);
        let sum_of_squares: f64 = counts.map(|&count| (count as f64).powi(2)).sum();
        let density = sum_of_squares / (offsets.len().max(1) * variable_len) as f64;
        let shifted_axes = list_other_axes(shape.len(), fixed_axes).into_iter();
        let shifted_axes = Vec::from_iter(shifted_axes.map(|axis| AxisStride::new(shape, axis)));
        let count_edges = |axis: &AxisStride| {
            let is_edge =
                |&&at: &&usize| axis.get_index(at) + 1 < axis.length && !missing[at + axis.stride];
            offsets.iter().filter(is_edge).count()
        };
        let edge_count = shifted_axes.iter().map(count_edges).sum();
        Self { missing, shifted_axes, offsets, density, edge_count }
    }

    /// Returns the number of known values in the variables that have missing ones.
    fn count_known(&self) -> f64 {
        self.offsets.len() as f64 * (1.0 - self.density) / self.density
    }

    fn draw_union(&self, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let min_count = MIN_HIDDEN_COUNT.min((MIN_HIDDEN_FRACTION * self.count_known()) as usize);
        let mut hidden = Vec::new();
        for attempt in 0..MAX_SHIFT_COUNT {
            if hidden.len() > min_count || hidden.is_empty() && attempt > 4 * MAX_FAILURE_COUNT {
                break;
            }
            hidden.extend(self.draw_thinned(rng));
            hidden.sort_unstable();
            hidden.dedup();
        }
        hidden
    }

    /// Returns the known values under one shift of the mask, thinned if they are too many.
    fn draw_thinned(&self, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let shifted = self.offsets.iter().copied().map(self.draw_map(rng, false));
        let mut hidden = Vec::from_iter(shifted.filter(|&offset| !self.missing[offset]));
        let has_wide_gaps = (self.edge_count as f64) < MAX_EDGE_RATIO * self.count_known();
        let fraction = if self.density <= MAX_SPARSE_DENSITY || has_wide_gaps {
            0.5
        } else {
            MAX_THINNED_FRACTION
        };
        let max_count = (fraction * self.count_known()).ceil() as usize;
        let mut failure_count = 0;
        for _ in 0..MAX_SHIFT_COUNT {
            if hidden.len() <= max_count {
                break;
            }
            // A shift of a periodic mask covers all of them or none, but a shuffle does not.
            let map = self.draw_map(rng, failure_count >= MAX_FAILURE_COUNT);
            let kept = Vec::from_iter(hidden.iter().copied().filter(|&at| self.missing[map(at)]));
            match kept.is_empty() || kept.len() == hidden.len() {
                true => failure_count += 1,
                false => hidden = kept,
            }
        }
        if hidden.len() > 2 * max_count {
            let probability = max_count as f64 / hidden.len() as f64;
            hidden.retain(|_| rng.random_bool(probability));
        }
        hidden
    }

    /// Returns the map of offsets under a random cyclic shift, or shuffle, of each axis.
    fn draw_map(&self, rng: &mut ChaCha8Rng, shuffles: bool) -> impl Fn(usize) -> usize + use<> {
        let tables = Vec::from_iter(self.shifted_axes.iter().map(|&axis| {
            let mut targets = Vec::from_iter(0..axis.length);
            match shuffles {
                true => targets.shuffle(rng),
                false => targets.rotate_left(rng.random_range(0..axis.length as u64) as usize),
            }
            (axis, targets)
        }));
        move |offset| {
            tables.iter().fold(offset, |mapped, (axis, targets)| {
                let index = axis.get_index(offset);
                mapped + targets[index] * axis.stride - index * axis.stride
            })
        }
    }
}

#[cfg(test)]
mod tests;
