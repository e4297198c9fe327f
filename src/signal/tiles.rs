//! Overlap-add of the patches of a large array, one cache-sized tile at a time.

use rayon::prelude::*;

use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides, unravel_index};
use crate::{Real, Result};

/// The approximate number of positions in a tile.
const TILE_POSITION_COUNT: f64 = 16384.0;

/// The minimum number of positions along each axis of a tile.
const MIN_TILE_SIDE: usize = 32;

/// The number of tiles that are computed in parallel before their sums are accumulated in order.
const TILES_PER_BATCH: usize = 64;

/// Returns the patch starts along an axis: every `stride`th position, and the last valid one.
pub(crate) fn compute_patch_starts(length: usize, size: usize, stride: usize) -> Vec<usize> {
    (0..length - size).step_by(stride).chain([length - size]).collect()
}

/// The offsets of a patch's rows within a row-major array, and the row width.
pub(crate) struct Stencil {
    pub(crate) row_offsets: Vec<usize>,
    pub(crate) width: usize,
}

/// Runs `$body` with `$width` as a constant where it is small, so that a row is one instruction.
macro_rules! with_width {
    ($width:ident = $value:expr, $body:expr) => {
        with_width!($width = $value, $body, 4 5 6 8 10 12)
    };
    ($width:ident = $value:expr, $body:expr, $($constant:literal)+) => {
        match $value {
            $($constant => {
                let $width = $constant;
                $body
            })+
            $width => $body,
        }
    };
}

impl Stencil {
    pub(crate) fn new(extent: &[usize], size: &[usize]) -> Self {
        let (&width, outer) = size.split_last().unwrap_or((&1, &[]));
        Self { row_offsets: compute_offsets(outer, &compute_row_major_strides(extent)), width }
    }

    /// Returns the number of values in a patch.
    pub(crate) fn len(&self) -> usize {
        self.row_offsets.len() * self.width
    }

    /// Copies the patch at offset `start` of `values` to `patch`.
    #[inline(always)]
    pub(crate) fn extract_patch<T: Real>(&self, values: &[T], start: usize, patch: &mut [T]) {
        with_width!(width = self.width, {
            for (row, &offset) in patch.chunks_exact_mut(width).zip(&self.row_offsets) {
                row.copy_from_slice(&values[start + offset..][..width]);
            }
        })
    }

    /// Adds `weight * patch` to `sums` at offset `start`.
    #[inline(always)]
    fn add_patch<T: Real>(&self, sums: &mut [T], start: usize, patch: &[T], weight: T) {
        with_width!(width = self.width, {
            for (row, &offset) in patch.chunks_exact(width).zip(&self.row_offsets) {
                let sums = &mut sums[start + offset..][..width];
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += weight * value);
            }
        })
    }
}

/// A rectangular region of an array, with its patch accumulators. Offsets are relative to it.
pub(crate) struct Tile<T> {
    /// The tile's offset in the full array.
    origin: usize,
    /// The strides of the full array.
    strides: Vec<usize>,
    pub(crate) shape: Vec<usize>,
    pub(crate) stencil: Stencil,
    /// The start offsets of the patches that this tile owns.
    pub(crate) starts: Vec<usize>,
    sums: Vec<T>,
    /// The total weight per sample. Until `spread_weights`, it is nonzero only at patch starts.
    weights: Vec<T>,
}

impl<T: Real> Tile<T> {
    /// Copies this tile's region of `values`.
    pub(crate) fn read_region(&self, values: &[T]) -> Vec<T> {
        let mut region = memory::filled(T::zero(), self.sums.len());
        gather(&values[self.origin..], &self.shape, &self.strides, &mut region[..self.sums.len()]);
        region
    }

    /// Accumulates `patch` at offset `start`, with `weight` in the average.
    #[inline(always)]
    pub(crate) fn add_patch(&mut self, start: usize, patch: &[T], weight: T) {
        self.stencil.add_patch(&mut self.sums, start, patch, weight);
        self.weights[start] += weight;
    }

    /// Spreads each patch's weight from its start over its samples, with a separable box filter.
    fn spread_weights(&mut self, size: &[usize]) {
        for (&length, stride) in size.iter().zip(compute_row_major_strides(&self.shape)) {
            let previous_weights = self.weights.clone();
            auto_vectorize(
                #[inline(always)]
                || {
                    for step in 1..length {
                        self.weights[step * stride..]
                            .iter_mut()
                            .zip(&previous_weights)
                            .for_each(|(sum, &weight)| *sum += weight);
                    }
                },
            );
        }
    }
}

/// The patches of `size` at `stride` in an array of `extent`, which they must fit.
pub(crate) struct Tiling<'a> {
    pub(crate) extent: &'a [usize],
    pub(crate) size: &'a [usize],
    pub(crate) stride: &'a [usize],
}

impl Tiling<'_> {
    /// Calls `process_tile` to add patches to each tile, and returns the sums over all tiles.
    pub(crate) fn accumulate_patches<T: Real>(
        &self,
        process_tile: &(dyn Fn(&mut Tile<T>) -> Result<()> + Sync),
    ) -> Result<WeightedSums<T>> {
        let axes = 0..self.extent.len();
        let long_axis_count =
            axes.clone().filter(|&axis| self.extent[axis] > 2 * self.size[axis]).count();
        let side = (TILE_POSITION_COUNT.powf(1.0 / long_axis_count.max(1) as f64).round() as usize)
            .max(MIN_TILE_SIDE);
        let starts: Vec<_> = axes
            .map(|axis| compute_patch_starts(self.extent[axis], self.size[axis], self.stride[axis]))
            .collect();
        let start_chunks: Vec<Vec<&[usize]>> = starts
            .iter()
            .zip(self.stride)
            .map(|(starts, &stride)| starts.chunks(side.div_ceil(stride)).collect())
            .collect();
        let tile_counts: Vec<usize> = start_chunks.iter().map(Vec::len).collect();
        let compute_tile = |tile_index: usize| {
            let starts_by_axis = start_chunks
                .iter()
                .zip(unravel_index(tile_index, &tile_counts))
                .map(|(start_chunks, chunk_index)| start_chunks[chunk_index]);
            let mut tile = self.create_tile(&starts_by_axis.collect::<Vec<_>>());
            process_tile(&mut tile)?;
            tile.spread_weights(self.size);
            Ok(tile)
        };

        let mut totals = WeightedSums {
            sums: memory::zeroed(self.extent)?,
            weights: memory::zeroed(self.extent)?,
        };
        let tile_count: usize = tile_counts.iter().product();
        for first_tile in (0..tile_count).step_by(TILES_PER_BATCH) {
            let batch = (first_tile..tile_count.min(first_tile + TILES_PER_BATCH))
                .into_par_iter()
                .with_max_len(1)
                .map(compute_tile);
            for tile in batch.erase_joins().collect::<Result<Vec<Tile<T>>>>()? {
                let tile_stencil = Stencil::new(self.extent, &tile.shape);
                tile_stencil.add_patch(&mut totals.sums, tile.origin, &tile.sums, T::one());
                tile_stencil.add_patch(&mut totals.weights, tile.origin, &tile.weights, T::one());
            }
        }
        Ok(totals)
    }

    /// Creates the tile that owns the patches with `starts_by_axis`.
    fn create_tile<T: Real>(&self, starts_by_axis: &[&[usize]]) -> Tile<T> {
        let strides = compute_row_major_strides(self.extent);
        let mut origin = 0;
        let mut shape = Vec::new();
        let mut starts = vec![0];
        for (axis, axis_starts) in starts_by_axis.iter().enumerate() {
            let low = axis_starts[0];
            let length =
                self.extent[axis].min(axis_starts[axis_starts.len() - 1] + self.size[axis]) - low;
            starts = starts
                .iter()
                .flat_map(|outer| axis_starts.iter().map(move |start| outer * length + start - low))
                .collect();
            origin += low * strides[axis];
            shape.push(length);
        }
        let sums = memory::filled(T::zero(), shape.iter().product());
        Tile {
            origin,
            strides,
            stencil: Stencil::new(&shape, self.size),
            shape,
            starts,
            weights: sums.clone(),
            sums,
        }
    }
}

/// The weighted sum of the overlapping patches at each sample, and the total weight.
pub(crate) struct WeightedSums<T> {
    pub(crate) sums: Vec<T>,
    pub(crate) weights: Vec<T>,
}

impl<T: Real> WeightedSums<T> {
    /// Divides each sum by its weight.
    pub(crate) fn into_averages(self) -> Vec<T> {
        let Self { mut sums, weights } = self;
        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum /= weight);
        sums
    }
}
