//! Gathers one patch for each lane into a row of vectors, and scatters such a row back, by
//! transposing blocks in registers.

use bytemuck::{Pod, Zeroable, cast_slice};

use crate::Real;
use crate::signal::Stencil;
use crate::support::simd::Lanes;

/// The largest number of lanes in a vector. Planes are padded with this many values.
pub(crate) const MAX_LANE_COUNT: usize = 16;

/// The most adjacent samples that move together. Patches are about this wide.
const MAX_SEGMENT_LEN: usize = 8;

/// The start offset of one patch for each lane.
pub(crate) type LaneStarts = [u32; MAX_LANE_COUNT];

/// Adjacent samples of a patch.
#[derive(Clone, Copy)]
struct Segment {
    /// The offset in the array, from the patch's start.
    offset: usize,
    /// The index of the first sample in the patch.
    first_sample: usize,
    len: usize,
}

/// The segments of a patch, for one vector width.
pub(crate) struct PatchPacker {
    segments: Vec<Segment>,
}

impl PatchPacker {
    pub(crate) fn new(stencil: &Stencil, lane_count: usize) -> Self {
        let max_len = lane_count.min(MAX_SEGMENT_LEN);
        let mut segments = Vec::new();
        for (row, &row_offset) in stencil.row_offsets.iter().enumerate() {
            segments.extend((0..stencil.width).step_by(max_len).map(|column| Segment {
                offset: row_offset + column,
                first_sample: row * stencil.width + column,
                len: max_len.min(stencil.width - column),
            }));
        }
        Self { segments }
    }

    /// Copies the patches of `values` at `starts` to the lanes of `patch`.
    #[inline(always)]
    pub(crate) fn gather<T: Real, L: Lanes<T>>(
        &self,
        lanes: L,
        values: &[T],
        starts: &LaneStarts,
        patch: &mut [L::Vector],
    ) {
        for segment in &self.segments {
            let values = &values[segment.offset..];
            let mut block = [L::Vector::zeroed(); MAX_LANE_COUNT];
            for lane in 0..L::WIDTH {
                let start = starts[lane] as usize;
                block[lane] = lanes.load(&values[start..start + L::WIDTH]);
            }
            let block = transpose_block(lanes, block);
            let samples = &mut patch[segment.first_sample..][..segment.len];
            #[expect(clippy::needless_range_loop, reason = "a constant range stays in registers")]
            for index in 0..L::WIDTH.min(MAX_SEGMENT_LEN) {
                if let Some(sample) = samples.get_mut(index) {
                    *sample = block[index];
                }
            }
        }
    }

    /// Adds the lanes of `patch` to the patches of `sums` at `starts`.
    #[inline(always)]
    pub(crate) fn scatter<T: Real, L: Lanes<T>>(
        &self,
        lanes: L,
        sums: &mut [T],
        starts: &LaneStarts,
        patch: &[L::Vector],
    ) {
        for segment in &self.segments {
            let samples = &patch[segment.first_sample..][..segment.len];
            let mut block = [L::Vector::zeroed(); MAX_LANE_COUNT];
            #[expect(clippy::needless_range_loop, reason = "a constant range stays in registers")]
            for index in 0..L::WIDTH.min(MAX_SEGMENT_LEN) {
                if let Some(&sample) = samples.get(index) {
                    block[index] = sample;
                }
            }
            let block = transpose_block(lanes, block);
            let sums = &mut sums[segment.offset..];
            for lane in 0..L::WIDTH {
                let start = starts[lane] as usize;
                let sums = &mut sums[start..start + L::WIDTH];
                lanes.store(sums, lanes.add(lanes.load(sums), block[lane]));
            }
        }
    }
}

/// Transposes the first `L::WIDTH` vectors of `block`, by one perfect shuffle for each bit of a
/// lane's index.
#[inline(always)]
fn transpose_block<T: Real, L: Lanes<T>>(
    lanes: L,
    mut block: [L::Vector; MAX_LANE_COUNT],
) -> [L::Vector; MAX_LANE_COUNT] {
    for _ in 0..L::WIDTH.ilog2() {
        let source = block;
        for index in 0..L::WIDTH / 2 {
            [block[2 * index], block[2 * index + 1]] =
                lanes.zip(source[index], source[index + L::WIDTH / 2]);
        }
    }
    block
}

/// Returns `values[start]` for each lane.
#[inline(always)]
pub(crate) fn gather_values<T: Real, L: Lanes<T>>(
    lanes: L,
    values: &[T],
    starts: &LaneStarts,
) -> L::Vector {
    let mut gathered = [T::zero(); MAX_LANE_COUNT];
    for lane in 0..L::WIDTH {
        gathered[lane] = values[starts[lane] as usize];
    }
    lanes.load(&gathered)
}

/// Adds each lane of `vector` to `sums[start]`.
#[inline(always)]
pub(crate) fn scatter_values<T: Real, V: Pod>(sums: &mut [T], starts: &LaneStarts, vector: V) {
    for (&value, &start) in cast_slice::<_, T>(&[vector]).iter().zip(starts) {
        sums[start as usize] += value;
    }
}

#[cfg(test)]
mod tests;
