//! Blocks: the regions that run all their rounds independently, so that the workspace does not grow
//! with the data. Each has a halo, which is filtered too and then discarded.

use std::ops::Range;

use rayon::prelude::*;

use super::geometry::{Axes, Search, SearchSettings};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::Element;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::{Real, Result};

/// The most values in the core of a block, and in the blocks that run at one time. The halo adds
/// about 10% to the cost of a colour image, and the workspace is about 150 MB in `f32`.
const MAX_BLOCK_VALUE_COUNT: usize = 1 << 22;

/// An axis is split only if each half is at least this many halos long.
const MIN_CORE_HALO_RATIO: usize = 3;

/// A range of indices along each axis.
pub(super) type Region = Vec<Range<usize>>;

/// Returns the new values of a block, given all planes.
type BlockProcessor<'a, T> = &'a (dyn Fn(&Block, &[T]) -> Result<Vec<T>> + Sync);

/// The division of planes into blocks.
pub(super) struct Partition<'a> {
    pub(super) axes: &'a Axes,
    pub(super) channel_count: usize,
    /// The halo's width along each axis.
    halo: Vec<usize>,
}

/// One block of a [`Partition`].
pub(super) struct Block<'a> {
    axes: &'a Axes,
    core: &'a [Range<usize>],
    /// The first index along each axis, with the halo.
    origin: Vec<usize>,
    /// The length of each axis, with the halo.
    pub(super) extent: Vec<usize>,
}

impl<'a> Partition<'a> {
    /// The halo holds the search windows of the core's patches.
    pub(super) fn new(axes: &'a Axes, channel_count: usize, search: &Search) -> Self {
        let halo = search.window.iter().zip(&search.patch);
        let halo = halo.map(|(window, patch)| window / 2 + patch - 1).collect();
        Self { axes, channel_count, halo }
    }

    /// Returns the cores of blocks that cover the planes.
    pub(super) fn split_all(&self) -> Vec<Region> {
        self.split(&|region| Some(region))
    }

    /// Returns the cores of blocks that cover all that `shrink` retains. It returns the bounding box
    /// of the relevant part of a region, or `None` if there is none.
    pub(super) fn split(&self, shrink: &dyn Fn(Region) -> Option<Region>) -> Vec<Region> {
        let region = self.axes.extent.iter().map(|&length| 0..length).collect();
        shrink(region).map_or_default(|region| self.bisect(region, shrink))
    }

    /// Halves `region` recursively while it is too large, or its parts have fewer values than it.
    fn bisect(&self, region: Region, shrink: &dyn Fn(Region) -> Option<Region>) -> Vec<Region> {
        let count_halos = |&axis: &usize| region[axis].len() / self.halo[axis].max(1);
        let axis = (0..region.len()).min_by_key(|axis| usize::MAX - count_halos(axis));
        let Some(axis) = axis.filter(|axis| count_halos(axis) >= 2 * MIN_CORE_HALO_RATIO) else {
            return vec![region];
        };
        let Range { start, end } = region[axis];
        let middle = start.midpoint(end);
        let mut parts = Vec::new();
        for range in [start..middle, middle..end] {
            let mut half = region.clone();
            half[axis] = range;
            parts.extend(shrink(half).map_or_default(|half| self.bisect(half, shrink)));
        }
        let core_len: usize = region.iter().map(Range::len).product();
        let parts_value_count: usize = parts.iter().map(|part| self.count_values(part)).sum();
        let should_split = core_len * self.channel_count > MAX_BLOCK_VALUE_COUNT
            || parts_value_count < self.count_values(&region);
        if should_split { parts } else { vec![region] }
    }

    fn count_values(&self, core: &[Range<usize>]) -> usize {
        self.channel_count * self.create_block(core).plane_len()
    }

    fn create_block<'b>(&'b self, core: &'b [Range<usize>]) -> Block<'b> {
        let mut origin = Vec::new();
        let mut extent = Vec::new();
        for ((range, &halo), &length) in core.iter().zip(&self.halo).zip(&self.axes.extent) {
            let side = length.min(range.len() + 2 * halo);
            origin.push(range.start.saturating_sub(halo).min(length - side));
            extent.push(side);
        }
        Block { axes: self.axes, core, origin, extent }
    }

    /// Overwrites each of `cores` in `planes` with its part of the block that `process_block`
    /// returns. That reads `planes`, in which earlier batches of blocks are already final, and needs
    /// a workspace of `copy_count` blocks.
    pub(super) fn process_blocks<T: Real>(
        &self,
        mut cores: &[Region],
        planes: &mut [T],
        copy_count: f64,
        process_block: BlockProcessor<T>,
    ) -> Result<()> {
        while let Some(first_core) = cores.first() {
            let mut value_count = self.count_values(first_core);
            let mut block_count = 1;
            while let Some(core) = cores.get(block_count)
                && value_count + self.count_values(core) <= MAX_BLOCK_VALUE_COUNT
            {
                value_count += self.count_values(core);
                block_count += 1;
            }
            let bytes = copy_count * (value_count * size_of::<T>()) as f64;
            memory::ensure_memory_available(&self.axes.extent, bytes)?;
            let (batch, remaining_cores) = cores.split_at(block_count);
            let results = batch.par_iter().with_max_len(1).erase_joins();
            let results = results.map(|core| process_block(&self.create_block(core), planes));
            for (core, result) in batch.iter().zip(results.collect::<Result<Vec<_>>>()?) {
                self.create_block(core).write_core(&result, planes);
            }
            cores = remaining_cores;
        }
        Ok(())
    }
}

impl Block<'_> {
    pub(super) fn plane_len(&self) -> usize {
        self.extent.iter().product()
    }

    pub(super) fn fit_search(&self, settings: SearchSettings) -> Search {
        Search::new(&self.extent, self.axes.has_frames, settings)
    }

    /// Copies this block of each of `planes`, with its axes in the order of [`Axes`].
    pub(super) fn read_planes<T: Element + bytemuck::Zeroable>(
        &self,
        planes: &[T],
    ) -> Result<Vec<T>> {
        let Axes { extent, strides, .. } = self.axes;
        let source_len: usize = extent.iter().product();
        let start: usize =
            self.origin.iter().zip(strides).map(|(index, stride)| index * stride).sum();
        let mut block = memory::zeroed(&[planes.len() / source_len, self.plane_len()])?;
        for (plane, target) in planes.chunks(source_len).zip(block.chunks_mut(self.plane_len())) {
            gather(&plane[start..], &self.extent, strides, target);
        }
        Ok(block)
    }

    /// Copies the core of `block` to `planes`.
    fn write_core<T: Real>(&self, block: &[T], planes: &mut [T]) {
        let Axes { extent, strides, .. } = self.axes;
        let block_strides = compute_row_major_strides(&self.extent);
        let mut source_start = 0;
        let mut target_start = 0;
        for (axis, range) in self.core.iter().enumerate() {
            source_start += (range.start - self.origin[axis]) * block_strides[axis];
            target_start += range.start * strides[axis];
        }
        let last_axis = extent.len() - 1;
        let outer_shape: Vec<usize> = self.core[..last_axis].iter().map(Range::len).collect();
        let source_rows = compute_offsets(&outer_shape, &block_strides);
        let target_rows = compute_offsets(&outer_shape, strides);
        let targets = planes.chunks_mut(extent.iter().product());
        for (source, target) in block.chunks(self.plane_len()).zip(targets) {
            for (source_row, target_row) in source_rows.iter().zip(&target_rows) {
                let values = &source[source_start + source_row..][..self.core[last_axis].len()];
                let targets = target[target_start + target_row..].iter_mut();
                targets
                    .step_by(strides[last_axis])
                    .zip(values)
                    .for_each(|(target, &value)| *target = value);
            }
        }
    }
}

#[cfg(test)]
mod tests;
