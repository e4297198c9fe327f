//! One round over a block: a shifted grid of reference patches, cut into tiles that run in parallel,
//! and the overlap-add of their results in a fixed order.

use rayon::prelude::*;

use super::geometry::Search;
use super::kernels::packing::MAX_LANE_COUNT;
use crate::signal::Stencil;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize};
use crate::tensor::strided::{compute_row_major_strides, unravel_index};
use crate::{Real, Result};

/// The number of reference patches along each axis of a tile, for one, two, three, and four or more
/// axes. A tile's planes and matrices then fit the second-level cache.
const TILE_SIDES: [usize; 4] = [128, 16, 8, 4];

/// The number of tiles that are computed in parallel before their sums are accumulated in order.
const TILES_PER_BATCH: usize = 48;

/// The grid's shift per round, in strides, for the last axes: an additive recurrence of low
/// discrepancy.
const GRID_SHIFTS: [f64; 3] = [0.57, 0.38, 0.755];

/// A region of a block that holds the search windows of some reference patches. Its planes are
/// padded to [`padded_len`](Self::padded_len), so that a whole vector can start at any sample.
pub(super) struct Tile<'a> {
    pub(super) search: &'a Search,
    pub(super) shape: Vec<usize>,
    /// The start offsets of the reference patches, in the tile.
    pub(super) references: Vec<usize>,
    /// The tile's offset in the block.
    origin: usize,
    /// The tile's rows in the block.
    rows: Stencil,
    block_plane_len: usize,
}

impl Tile<'_> {
    pub(super) fn padded_len(&self) -> usize {
        self.rows.len() + MAX_LANE_COUNT
    }

    /// Returns the rows of a patch that spans `plane_count` of this tile's planes.
    pub(super) fn make_patch_stencil(&self, plane_count: usize) -> Stencil {
        let Stencil { row_offsets, width } = Stencil::new(&self.shape, &self.search.patch);
        let starts = (0..plane_count).map(|plane| plane * self.padded_len());
        let rows = starts.flat_map(|start| row_offsets.iter().map(move |offset| start + offset));
        Stencil { row_offsets: rows.collect(), width }
    }

    /// Copies this tile's region of each of a block's `planes`.
    pub(super) fn read_planes<T: Real>(&self, planes: &[T]) -> Vec<T> {
        let plane_len = self.block_plane_len;
        let mut regions = memory::filled(T::zero(), planes.len() / plane_len * self.padded_len());
        for (plane, region) in planes.chunks(plane_len).zip(regions.chunks_mut(self.padded_len())) {
            self.rows.extract_patch(plane, self.origin, region);
        }
        regions
    }

    /// Replaces the value at each patch's start with the sum of the patch.
    pub(super) fn sum_patches<T: Real>(&self, plane: &mut [T]) {
        let strides = compute_row_major_strides(&self.shape);
        for (&side, stride) in self.search.patch.iter().zip(strides) {
            let source = memory::copy_to_vec(plane);
            auto_vectorize(
                #[inline(always)]
                || {
                    for step in 1..side {
                        add_multiple(plane, T::one(), &source[step * stride..]);
                    }
                },
            );
        }
    }

    /// Spreads the value at each patch's start over the patch, under the aggregation window.
    pub(super) fn spread_weights<T: Real>(&self, plane: &mut [T]) {
        let strides = compute_row_major_strides(&self.shape);
        for (&side, stride) in self.search.patch.iter().zip(strides) {
            let source = memory::copy_to_vec(plane);
            auto_vectorize(
                #[inline(always)]
                || {
                    for step in 1..side {
                        let factor = T::from_double(compute_window_value(side, step));
                        add_multiple(&mut plane[step * stride..], factor, &source);
                    }
                },
            );
        }
    }

    /// Returns the weight of each sample of a patch in the average of overlapping patches.
    pub(super) fn make_aggregation_window<T: Real>(&self) -> Vec<T> {
        let mut window = vec![1.0];
        for &side in &self.search.patch {
            let expand =
                |outer| (0..side).map(move |step| outer * compute_window_value(side, step));
            window = window.into_iter().flat_map(expand).collect();
        }
        window.into_iter().map(T::from_double).collect()
    }
}

/// Returns the aggregation window of length `side` at `index`: a parabola that is 1 at both ends.
fn compute_window_value(side: usize, index: usize) -> f64 {
    1.0 + 4.0 * (index * (side - 1 - index)) as f64 / (side * side) as f64
}

/// The reference patches of one round in a block of `extent`. They cover every sample.
pub(super) struct Grid<'a> {
    pub(super) extent: &'a [usize],
    pub(super) search: &'a Search,
    pub(super) round: usize,
}

impl Grid<'_> {
    /// Overwrites the block's planes `totals` with the sums of the padded planes that `process_tile`
    /// returns. It may return none.
    pub(super) fn accumulate_tiles<T: Real>(
        &self,
        totals: &mut [T],
        process_tile: &(dyn Fn(&mut Tile) -> Result<Vec<T>> + Sync),
    ) -> Result<()> {
        let order = self.extent.len();
        let side = TILE_SIDES[order.min(TILE_SIDES.len()) - 1];
        let starts: Vec<Vec<usize>> = (0..order).map(|axis| self.compute_starts(axis)).collect();
        let tile_counts: Vec<usize> =
            starts.iter().map(|starts| starts.len().div_ceil(side)).collect();
        let compute_tile = |tile_index: usize| {
            let starts_by_axis: Vec<&[usize]> = starts
                .iter()
                .zip(unravel_index(tile_index, &tile_counts))
                .map(|(starts, index)| &starts[index * side..starts.len().min((index + 1) * side)])
                .collect();
            let mut tile = self.create_tile(&starts_by_axis);
            process_tile(&mut tile).map(|sums| (tile, sums))
        };

        totals.fill(T::zero());
        let plane_len = self.extent.iter().product();
        let tile_count: usize = tile_counts.iter().product();
        for first_tile in (0..tile_count).step_by(TILES_PER_BATCH) {
            let tile_indices = first_tile..tile_count.min(first_tile + TILES_PER_BATCH);
            let tiles = tile_indices.into_par_iter().with_max_len(1).map(compute_tile);
            let tiles = tiles.erase_joins().collect::<Result<Vec<_>>>()?;
            totals.par_chunks_mut(plane_len).enumerate().erase_joins().for_each(
                |(index, total)| {
                    for (tile, sums) in tiles.iter().filter(|(_, sums)| !sums.is_empty()) {
                        let rows = sums[index * tile.padded_len()..].chunks(tile.rows.width);
                        for (row, offset) in rows.zip(&tile.rows.row_offsets) {
                            add_multiple(&mut total[tile.origin + offset..], T::one(), row);
                        }
                    }
                },
            );
        }
        Ok(())
    }

    /// Returns the starts of the reference patches along `axis`, with the first and last valid one.
    fn compute_starts(&self, axis: usize) -> Vec<usize> {
        let stride = self.search.stride[axis];
        let last_start = self.extent[axis] - self.search.patch[axis];
        let shift = GRID_SHIFTS[(self.extent.len() - 1 - axis) % GRID_SHIFTS.len()];
        let first_start = ((self.round as f64 * shift).fract() * stride as f64) as usize;
        let mut starts = vec![0];
        starts.extend((first_start..last_start).step_by(stride).chain([last_start]));
        starts.dedup();
        starts
    }

    /// Creates the tile of the reference patches with `starts_by_axis`.
    fn create_tile(&self, starts_by_axis: &[&[usize]]) -> Tile<'_> {
        let search = self.search;
        let mut origin = 0;
        let mut shape = Vec::new();
        let mut references = vec![0];
        for (axis, (starts, &length)) in starts_by_axis.iter().zip(self.extent).enumerate() {
            let low = search.clamp_window(axis, length, starts[0]);
            let last_window = search.clamp_window(axis, length, starts[starts.len() - 1]);
            let side = last_window + search.window[axis] + search.patch[axis] - 1 - low;
            references = references
                .iter()
                .flat_map(|outer| starts.iter().map(move |start| outer * side + start - low))
                .collect();
            origin = origin * length + low;
            shape.push(side);
        }
        let rows = Stencil::new(self.extent, &shape);
        let block_plane_len = self.extent.iter().product();
        Tile { search, shape, references, origin, rows, block_plane_len }
    }
}
