//! Values that are missing because they are extreme, such as clipped peaks. No known value is as hard
//! to predict, so their error cannot be estimated.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Real;
use crate::restore::complete::region::{AxisStride, count_missing};
use crate::restore::complete::structure::Structure;

/// The most missing values that are examined.
const MAX_MISSING_COUNT: usize = 512;
/// A value's rank is estimated from this many draws of its variable.
const RANK_DRAW_COUNT: usize = 256;
/// Each tail of a variable is this multiple of the fraction that is examined, within the bounds.
const TAIL_RATIO: f64 = 8.0;
const TAIL_FRACTIONS: [f64; 2] = [0.02, 0.1];
/// Values are censored if more than these fractions of them lie in one tail, or in both. Only the
/// second applies to an image, where a scratch often crosses the darkest or the brightest region.
const MAX_TAIL_FRACTIONS: [f64; 2] = [0.3, 0.45];
/// That test needs this many values.
const MIN_TESTED_COUNT: usize = 8;

/// Missing values from all over an array.
pub(in crate::restore::complete) struct MissingSample<T> {
    pub(super) offsets: Vec<usize>,
    /// For each of them, random known values of its variable.
    references: Vec<Vec<T>>,
    /// Their known neighbors along the ordered axes, each with an index into `offsets`.
    neighbors: Vec<(usize, T)>,
    /// The number of missing values that each one stands for.
    pub(super) weight: f64,
    is_image: bool,
}

impl<T: Real> MissingSample<T> {
    pub(in crate::restore::complete) fn draw(values: &[T], structure: &Structure) -> Self {
        let interval = count_missing(values).div_ceil(MAX_MISSING_COUNT).max(1);
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut draw_index = |length: usize| rng.random_range(0..length as u64) as usize;
        let mut missing = (0..values.len()).filter(|&offset| values[offset].is_nan());
        // One from each interval, at random, so that no period of the mask resonates.
        let offsets = Vec::from_iter(std::iter::from_fn(|| {
            let index = draw_index(interval);
            let offset = missing.nth(index);
            missing.by_ref().take(interval - 1 - index).for_each(drop);
            offset
        }));

        let variable_axis = structure.units_axis.or(structure.find_variable_axis());
        let variables = AxisStride::new_or_whole(structure.shape, variable_axis);
        let get_start = |offset: usize| variables.get_index(offset) * variables.stride;
        let draws = (0..RANK_DRAW_COUNT).map(|_| draw_index(values.len()));
        let draws = Vec::from_iter(draws.map(|offset| offset - get_start(offset)));
        let read_references = |&offset: &usize| {
            let start = get_start(offset);
            draws.iter().map(|at| values[start + at]).filter(|value| !value.is_nan()).collect()
        };
        let references = offsets.iter().map(read_references).collect();

        let mut neighbors = Vec::new();
        for axis in structure.list_ordered_strides(structure.shape, variable_axis) {
            for (index, &offset) in offsets.iter().enumerate() {
                let position = axis.get_index(offset);
                neighbors.extend((position > 0).then(|| (index, values[offset - axis.stride])));
                let has_next = position + 1 < axis.length;
                neighbors.extend(has_next.then(|| (index, values[offset + axis.stride])));
            }
        }
        let is_image = structure.list_extent_axes().len() > 1;
        Self { offsets, references, neighbors, weight: interval as f64, is_image }
    }

    /// Returns true if these values in `filled`, or their known neighbors, are mostly among the
    /// extremes of their variables.
    pub(in crate::restore::complete) fn is_censored(&self, filled: &[T]) -> bool {
        let fills = Vec::from_iter(self.offsets.iter().map(|&offset| filled[offset]).enumerate());
        let compute_rank = |&(index, value): &(usize, T)| {
            let references = &self.references[index];
            let signs = references.iter().map(|&it| i32::from(value > it) - i32::from(value < it));
            (!value.is_nan() && !references.is_empty())
                .then(|| 0.5 + 0.5 * f64::from(signs.sum::<i32>()) / references.len() as f64)
        };
        [&fills, &self.neighbors].into_iter().any(|entries| {
            let ranks = Vec::from_iter(entries.iter().filter_map(compute_rank));
            let count = ranks.len() as f64;
            let tail = (TAIL_RATIO * self.weight * count / filled.len() as f64)
                .clamp(TAIL_FRACTIONS[0], TAIL_FRACTIONS[1]);
            let [low, high] = [0.0, 1.0].map(|end: f64| {
                ranks.iter().filter(|&rank| (rank - end).abs() < tail).count() as f64 / count
            });
            ranks.len() >= MIN_TESTED_COUNT
                && (!self.is_image && low.max(high) > MAX_TAIL_FRACTIONS[0]
                    || low + high > MAX_TAIL_FRACTIONS[1])
        })
    }
}
