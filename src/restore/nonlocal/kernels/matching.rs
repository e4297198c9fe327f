//! Block matching: the nearest neighbors of each reference patch within its search window.

use bytemuck::Zeroable;

use super::packing::{LaneStarts, MAX_LANE_COUNT};
use crate::Real;
use crate::restore::nonlocal::geometry::Search;
use crate::signal::Stencil;
use crate::support::simd::{Kernel, Lanes, vectorize};
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};

/// The number of SIMD accumulators for distances.
const ACCUMULATOR_COUNT: usize = 8;

/// The number of sort keys that are compared with their bound at once.
const KEY_CHUNK_LEN: usize = 32;

/// The groups of a tile, in batches of one group for each lane.
pub(crate) struct Groups {
    /// `[batches, group_size]`. The first member of a group is its reference patch.
    starts: Vec<LaneStarts>,
    group_size: usize,
    group_count: usize,
    lane_count: usize,
}

/// One group for each lane.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub(crate) members: &'a [LaneStarts],
    /// The number of lanes that hold a group. The others have starts of zero.
    pub(crate) active_count: usize,
}

impl Groups {
    pub(crate) fn iter_batches(&self) -> impl Iterator<Item = Batch<'_>> {
        self.starts.chunks(self.group_size).enumerate().map(|(index, members)| Batch {
            members,
            active_count: self.lane_count.min(self.group_count - index * self.lane_count),
        })
    }
}

/// Finds the group of each of `references` in `guide`, a padded plane of `shape`.
pub(crate) fn match_groups<T: Real>(
    guide: &[T],
    shape: &[usize],
    search: &Search,
    references: &[usize],
) -> Groups {
    vectorize(MatchKernel { guide, shape, search, references })
}

struct MatchKernel<'a, T> {
    guide: &'a [T],
    shape: &'a [usize],
    search: &'a Search,
    references: &'a [usize],
}

impl<T: Real> Kernel<T> for MatchKernel<'_, T> {
    type Output = Groups;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Groups {
        let Self { guide, shape, search, references } = self;
        let group_size = search.group_size;
        let strides = compute_row_major_strides(shape);
        let sample_offsets = compute_offsets(&search.patch, &strides);
        let mut window = Window::new(shape, search, L::WIDTH);
        let mut distances = vec![T::zero(); window.keys.len()];
        let mut starts =
            vec![[0; MAX_LANE_COUNT]; references.len().div_ceil(L::WIDTH) * group_size];
        for (index, &reference) in references.iter().enumerate() {
            let window_start = search.find_window_start(shape, &strides, reference);
            compute_distances(
                lanes,
                [&guide[reference..], &guide[window_start..]],
                [&sample_offsets, &window.span_offsets],
                &mut distances,
            );
            let members = &mut starts[index / L::WIDTH * group_size..][..group_size];
            let lane = index % L::WIDTH;
            members[0][lane] = reference as u32;
            window.select_nearest(&distances, group_size);
            let mut member = 1;
            for &key in &window.candidates[..group_size] {
                let position = (key & window.index_mask) as usize;
                let start =
                    window_start + window.span_offsets[position / L::WIDTH] + position % L::WIDTH;
                if start != reference && member < group_size {
                    members[member][lane] = start as u32;
                    member += 1;
                }
            }
        }
        Groups { starts, group_size, group_count: references.len(), lane_count: L::WIDTH }
    }
}

/// The positions of a search window, and the buffers that rank them.
///
/// A position's sort key is the bits of its `f32` distance, with its index in the lowest ones. So
/// keys are distinct, and totally ordered even if a distance overflows.
struct Window {
    /// The offset of each span, which is one vector of adjacent positions.
    span_offsets: Vec<usize>,
    /// The index of each position, or `u32::MAX` for padding.
    indices: Vec<u32>,
    index_mask: u32,
    keys: Vec<u32>,
    bin_minima: Vec<u32>,
    candidates: Vec<u32>,
}

impl Window {
    fn new(shape: &[usize], search: &Search, lane_count: usize) -> Self {
        let Stencil { row_offsets, width } = Stencil::new(shape, &search.window);
        let mut span_offsets = Vec::new();
        let mut indices = Vec::new();
        for row_offset in row_offsets {
            span_offsets.extend((row_offset..row_offset + width).step_by(lane_count));
            let first_index = indices.len();
            indices.extend((first_index..first_index + width).map(|index| index as u32));
            indices.resize(span_offsets.len() * lane_count, u32::MAX);
        }
        // The bin count is an odd multiple of the chunk length, so that a column of the window, along
        // which distances are correlated, is spread over several bins.
        let bin_count = ((2 * search.group_size).div_ceil(KEY_CHUNK_LEN) | 1) * KEY_CHUNK_LEN;
        span_offsets.resize(span_offsets.len().next_multiple_of(ACCUMULATOR_COUNT), 0);
        let len = (span_offsets.len() * lane_count).next_multiple_of(bin_count);
        indices.resize(len, u32::MAX);
        Self {
            span_offsets,
            indices,
            index_mask: len.next_power_of_two() as u32 - 1,
            keys: vec![0; len],
            bin_minima: vec![0; bin_count],
            candidates: vec![0; len],
        }
    }

    /// Writes the keys of the `count` smallest `distances` to the start of `candidates`, with the
    /// largest of them last.
    #[inline(always)]
    fn select_nearest<T: Real>(&mut self, distances: &[T], count: usize) {
        for ((key, distance), index) in self.keys.iter_mut().zip(distances).zip(&self.indices) {
            *key = (distance.to_double() as f32).to_bits() & !self.index_mask | index;
        }
        // The minima of the bins are distinct keys, so the `count`th smallest bounds all matches.
        self.bin_minima.fill(u32::MAX);
        for keys in self.keys.chunks_exact(self.bin_minima.len()) {
            let minima = self.bin_minima.as_chunks_mut::<KEY_CHUNK_LEN>().0;
            for (minima, &keys) in minima.iter_mut().zip(keys.as_chunks::<KEY_CHUNK_LEN>().0) {
                for index in 0..KEY_CHUNK_LEN {
                    minima[index] = minima[index].min(keys[index]);
                }
            }
        }
        let bound = *self.bin_minima.select_nth_unstable(count - 1).1;
        let mut candidate_count = 0;
        for keys in self.keys.as_chunks::<KEY_CHUNK_LEN>().0 {
            let mut candidate_bits = 0u32;
            for (index, &key) in keys.iter().enumerate() {
                candidate_bits |= u32::from(key <= bound) << index;
            }
            while candidate_bits != 0 {
                self.candidates[candidate_count] = keys[candidate_bits.trailing_zeros() as usize];
                candidate_count += 1;
                candidate_bits &= candidate_bits - 1;
            }
        }
        self.candidates[..candidate_count].select_nth_unstable(count - 1);
    }
}

/// Computes the squared distance from the patch at the start of `reference` to each patch of the
/// window at the start of `values`.
#[inline(always)]
fn compute_distances<T: Real, L: Lanes<T>>(
    lanes: L,
    [reference, values]: [&[T]; 2],
    [sample_offsets, span_offsets]: [&[usize]; 2],
    distances: &mut [T],
) {
    // Slices of one length need one bounds check for all accumulators.
    let len = sample_offsets[sample_offsets.len() - 1] + L::WIDTH;
    let reference = &reference[..len];
    let blocks = span_offsets.as_chunks::<ACCUMULATOR_COUNT>().0;
    for (block, distances) in blocks.iter().zip(distances.chunks_mut(ACCUMULATOR_COUNT * L::WIDTH))
    {
        let mut neighbors = [reference; ACCUMULATOR_COUNT];
        for (neighbor, &offset) in neighbors.iter_mut().zip(block) {
            *neighbor = &values[offset..][..len];
        }
        let mut sums = [L::Vector::zeroed(); ACCUMULATOR_COUNT];
        for &offset in sample_offsets {
            let value = lanes.splat(reference[offset..offset + L::WIDTH][0]);
            for (sum, neighbor) in sums.iter_mut().zip(neighbors) {
                let samples = lanes.load(&neighbor[..len][offset..offset + L::WIDTH]);
                let difference = lanes.sub(value, samples);
                *sum = lanes.mul_add(difference, difference, *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            lanes.store(&mut distances[index * L::WIDTH..], sum);
        }
    }
}

#[cfg(test)]
mod tests;
