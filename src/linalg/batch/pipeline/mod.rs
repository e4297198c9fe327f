//! The product `C = L⁻¹(L(A) L(B))`, where `L` transforms each tube and the frontal slices are
//! multiplied as matrices, in buffers that are allocated once.
//!
//! Tubes are transformed in small groups and copied directly into packs. Each pack holds one slice,
//! or a cache line of interleaved slices, of the left operand, the right operand and the result.
//! The inner dimension is processed in blocks, so that the packs of a long product stay in cache.

mod panels;
mod thin;

use std::ops::Range;

use faer::MatMut;
use rayon::prelude::*;

use self::panels::PanelProduct;
use self::thin::ThinProduct;
use super::packing::{
    MIN_PARALLEL_COST, MIN_TILE_COUNT, compute_pack_stride, get_pack_width, pack_spectra,
    unpack_spectra,
};
use super::product::{MAX_INTERLEAVED_ENTRIES, multiply_interleaved};
use crate::linalg::dense::{Matrix, MatrixMut, multiply, multiply_in_parallel};
use crate::scalar::{as_real_parts_mut, precompiled};
use crate::support::buffer_pool::BufferPool;
use crate::support::fork_join::EraseJoins;
use crate::support::memory::Aligned;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Result, Scalar};

/// The size of the operands' spectra for one block of the inner dimension, chosen to fit in the
/// shared cache.
const BLOCK_BYTES: usize = 6 << 20;

/// If all three dimensions reach this length, faer is faster than the interleaved kernel.
const MIN_DENSE_DIMENSION: usize = 48;

/// The number of tubes to pack at once, if they fit in `CHUNK_LEN`, so that each pack receives
/// consecutive cache lines.
const STAGED_TUBE_COUNT: usize = 8;

/// The minimum length of a block of the inner dimension.
const MIN_BLOCK_LEN: usize = 4;

/// The minimum number of real numbers in the tubes of one row of a block.
const MIN_BLOCK_ROW_VALUES: usize = 512;

/// The number of tasks that a parallel phase is divided into, if it is large enough.
const TASK_COUNT: usize = 4 * MIN_TILE_COUNT;

/// A forward or inverse tube transform, called with `(source, target, scratch)` as real numbers.
pub(crate) type TubeTransformFn<'a, R> = &'a (dyn Fn(&[R], &mut [R], &mut [R]) + Sync);

/// The input, output and scratch sizes of a tube transform.
#[derive(Clone, Copy)]
pub(crate) struct TubeRequirements {
    /// The number of real numbers in a tube.
    pub(crate) size: usize,
    /// The number of values in a transformed tube.
    pub(crate) slices: usize,
    /// The maximum number of tubes in one call.
    pub(crate) group: usize,
    /// The number of scratch values for a call on `group` tubes.
    pub(crate) scratch: usize,
}

/// The product of non-empty tensors whose transformed tubes hold values of type `V`.
pub(crate) struct ProductPipeline<V> {
    dimensions: [usize; 3],
    tubes: TubeRequirements,
    /// The length of a block of the inner dimension.
    block_len: usize,
    /// The number of slices in a pack.
    lane_count: usize,
    /// The number of transformed tubes in a staging buffer, which are packed or unpacked together.
    staged_count: usize,
    is_parallel: bool,
    packs: ShapedBufferPool<V>,
    staging_buffers: ShapedBufferPool<V>,
    /// Replaces the packs if the result has very few columns.
    thin: Option<ThinProduct<V>>,
    /// Replaces the packs if the right operand is small.
    panels: Option<PanelProduct<V>>,
}

/// A pool of buffers of one `shape`.
struct ShapedBufferPool<V> {
    shape: [usize; 2],
    pool: BufferPool<Aligned<V>>,
}

impl<V: Scalar> ShapedBufferPool<V> {
    fn new(shape: [usize; 2]) -> Self {
        Self { shape, pool: BufferPool::new() }
    }

    fn with_buffer<R>(&self, process: impl FnOnce(&mut [V]) -> Result<R>) -> Result<R> {
        self.pool.with_buffer(|| Aligned::zeroed(&self.shape), |buffer| process(buffer))
    }
}

impl<V: Scalar> ProductPipeline<V> {
    /// Plans a product of dimensions `[rows, inner, columns]`. The element counts of both operands
    /// and of the result must be addressable.
    pub(crate) fn new(
        dimensions @ [rows, inner, columns]: [usize; 3],
        tubes: TubeRequirements,
    ) -> Self {
        let TubeRequirements {
            size: tube_len,
            slices: slice_count,
            group: group_len,
            scratch: scratch_len,
        } = tubes;
        let line_len = get_pack_width::<V, true>();
        // Shorter blocks would be dominated by updates of the result, or by the overhead of
        // transforming a few short tubes.
        let min_block_len = (rows * columns / (rows + columns))
            .max(MIN_BLOCK_ROW_VALUES / tube_len)
            .max(MIN_BLOCK_LEN);
        let cache_block_len = BLOCK_BYTES / size_of::<V>() / slice_count / (rows + columns);
        let block_len = inner.div_ceil(inner.div_ceil(cache_block_len.max(min_block_len)));
        let entry_count = (rows + columns) * block_len + rows * columns;

        let padded_bytes = slice_count.next_multiple_of(line_len) * size_of::<V>();
        let is_compact = padded_bytes <= 2 * tube_len * size_of::<V::Real>()
            || entry_count <= MAX_INTERLEAVED_ENTRIES;
        let is_small = rows.min(block_len).min(columns) < MIN_DENSE_DIMENSION
            && block_len * columns <= MAX_INTERLEAVED_ENTRIES;
        let lane_count = if is_compact && is_small { line_len } else { 1 };
        let staged_count =
            (CHUNK_LEN / tube_len).clamp(1, STAGED_TUBE_COUNT).max(group_len).min(entry_count);
        let multiplication_count =
            (rows * columns).saturating_mul(inner).saturating_mul(slice_count);
        let value_count = ((rows + columns) * inner + rows * columns).saturating_mul(tube_len);
        let is_parallel = value_count >= CHUNK_LEN || multiplication_count >= MIN_PARALLEL_COST;
        let pack_count = slice_count.div_ceil(lane_count);
        Self {
            dimensions,
            tubes,
            block_len,
            lane_count,
            staged_count,
            is_parallel,
            packs: ShapedBufferPool::new([
                pack_count,
                compute_pack_stride::<V>(entry_count * lane_count),
            ]),
            staging_buffers: ShapedBufferPool::new([1, staged_count * slice_count + scratch_len]),
            thin: ThinProduct::new(dimensions, tubes),
            panels: PanelProduct::new(dimensions, pack_count, lane_count).filter(|_| is_parallel),
        }
    }

    /// Writes the product of `operands` to `target`, and returns true if it is finite. `transforms`
    /// is `[forward, inverse]`.
    pub(crate) fn run(
        &self,
        operands: [&[V::Real]; 2],
        target: &mut [V::Real],
        transforms: [TubeTransformFn<V::Real>; 2],
    ) -> Result<bool> {
        fn run_pipeline<V: Scalar>(
            pipeline: &ProductPipeline<V>,
            operands: [&[V::Real]; 2],
            target: &mut [V::Real],
            transforms: [TubeTransformFn<V::Real>; 2],
        ) -> Result<bool> {
            let mut compute = || {
                if let Some(thin) = &pipeline.thin {
                    return thin.run(operands, target, transforms, pipeline.is_parallel);
                }
                if let Some(panels) = &pipeline.panels {
                    return panels.run(pipeline, operands, target, transforms);
                }
                pipeline.packs.with_buffer(|packs| {
                    pipeline.multiply_blocks(packs, operands, target, transforms)
                })
            };
            // Entering the thread pool once avoids a sleep and a wake-up for each phase.
            if pipeline.is_parallel { rayon::scope(|_| compute()) } else { compute() }
        }
        let pipeline = self;
        precompiled!(V: Scalar, run_pipeline(
            pipeline: &ProductPipeline<V>,
            operands: [&[<V as Scalar>::Real]; 2],
            target: &mut [<V as Scalar>::Real],
            transforms: [TubeTransformFn<<V as Scalar>::Real>; 2],
        ) -> Result<bool>)
    }

    /// Accumulates the product in `packs`, block by block, and inverse-transforms it into `target`.
    fn multiply_blocks(
        &self,
        packs: &mut [V],
        [left, right]: [&[V::Real]; 2],
        target: &mut [V::Real],
        [forward, inverse]: [TubeTransformFn<V::Real>; 2],
    ) -> Result<bool> {
        let [rows, inner, columns] = self.dimensions;
        let tube_len = self.tubes.size;
        let lane_count = self.lane_count;
        let [pack_count, pack_stride] = self.packs.shape;
        let result_offset = (rows + columns) * self.block_len * lane_count;
        for block_start in (0..inner).step_by(self.block_len) {
            let block_len = self.block_len.min(inner - block_start);
            let entry_count = (rows + columns) * block_len;
            // Returns the operand's tubes from pack entry `entry` on, as far as they are contiguous
            // in both the operand and the pack.
            let get_tubes = |entry: usize| match entry.checked_sub(rows * block_len) {
                Some(entry) => &right[(block_start * columns + entry) * tube_len..],
                None => {
                    let row = entry / block_len;
                    let end = if block_len == inner {
                        rows * inner
                    } else {
                        row * inner + block_start + block_len
                    };
                    &left
                        [(row * inner + block_start + entry % block_len) * tube_len..end * tube_len]
                }
            };
            let start = result_offset - entry_count * lane_count;
            let view = MatMut::from_column_major_slice_mut(packs, pack_stride, pack_count);
            let view = view.subrows_mut(start, entry_count * lane_count);
            let chunk_len = self.compute_chunk_len(entry_count);
            self.transform_and_pack(view, 0..entry_count, chunk_len, &get_tubes, forward)?;

            let process = |pack: &mut [V]| {
                let (operands, result) = pack.split_at_mut(result_offset);
                let operands = operands[start..].split_at(rows * block_len * lane_count).into();
                self.multiply_pack(result, operands, [rows, block_len, columns], block_start > 0)
            };
            if self.is_parallel {
                packs
                    .par_chunks_mut(pack_stride)
                    .with_max_len(pack_count.div_ceil(TASK_COUNT))
                    .erase_joins()
                    .for_each(process);
            } else {
                packs.chunks_mut(pack_stride).for_each(process);
            }
        }
        let chunk_len = self.compute_chunk_len(rows * columns);
        let unpack_chunk = |(chunk_index, target): (usize, &mut [V::Real])| {
            self.unpack_and_invert(
                &packs[result_offset + chunk_index * chunk_len * lane_count..],
                pack_stride,
                target,
                inverse,
            )
        };
        if self.is_parallel {
            let chunks = target.par_chunks_mut(chunk_len * tube_len).enumerate().with_max_len(1);
            chunks.erase_joins().map(unpack_chunk).try_reduce(|| true, |a, b| Ok(a && b))
        } else {
            unpack_chunk((0, target))
        }
    }

    /// Returns the number of tubes in one task, out of `count` in total.
    fn compute_chunk_len(&self, count: usize) -> usize {
        if self.is_parallel {
            count.div_ceil(TASK_COUNT).max(self.staged_count.min(count.div_ceil(MIN_TILE_COUNT)))
        } else {
            count
        }
    }

    /// Transforms the tubes of `entries` into `packs`, which has a column for each pack.
    fn transform_and_pack<'a>(
        &self,
        mut packs: MatMut<V>,
        entries: Range<usize>,
        chunk_len: usize,
        get_tubes: &(dyn Fn(usize) -> &'a [V::Real] + Sync),
        forward: TubeTransformFn<V::Real>,
    ) -> Result<()> {
        let TubeRequirements { size: tube_len, slices: slice_count, group: group_len, .. } =
            self.tubes;
        let lane_count = self.lane_count;
        if entries.len() > chunk_len {
            let half = entries.len() / 2;
            let (top, bottom) = packs.split_at_row_mut(half * lane_count);
            let middle = entries.start + half;
            let (top_result, bottom_result) = rayon::join(
                || {
                    self.transform_and_pack(
                        top,
                        entries.start..middle,
                        chunk_len,
                        get_tubes,
                        forward,
                    )
                },
                || {
                    self.transform_and_pack(
                        bottom,
                        middle..entries.end,
                        chunk_len,
                        get_tubes,
                        forward,
                    )
                },
            );
            return top_result.and(bottom_result);
        }
        self.staging_buffers.with_buffer(|staging| {
            let (staging, scratch) = staging.split_at_mut(self.staged_count * slice_count);
            for first in entries.clone().step_by(self.staged_count) {
                let count = self.staged_count.min(entries.end - first);
                let mut transformed_count = 0;
                while transformed_count < count {
                    let tubes = get_tubes(first + transformed_count);
                    let tube_count =
                        (tubes.len() / tube_len).min(group_len).min(count - transformed_count);
                    let spectra =
                        &mut staging[transformed_count * slice_count..][..tube_count * slice_count];
                    forward(
                        &tubes[..tube_count * tube_len],
                        as_real_parts_mut(spectra),
                        as_real_parts_mut(scratch),
                    );
                    transformed_count += tube_count;
                }
                let packs = packs
                    .as_mut()
                    .subrows_mut((first - entries.start) * lane_count, count * lane_count);
                if lane_count == 1 {
                    pack_spectra::<V, false>(staging, slice_count, packs)
                } else {
                    pack_spectra::<V, true>(staging, slice_count, packs)
                }
            }
            Ok(())
        })
    }

    /// Multiplies one pack of each operand, and stores or `accumulates` the product in `target`.
    fn multiply_pack(
        &self,
        target: &mut [V],
        [left, right]: [&[V]; 2],
        dimensions @ [rows, block_len, columns]: [usize; 3],
        accumulates: bool,
    ) {
        if self.lane_count > 1 {
            return multiply_interleaved(target, [left, right], dimensions, accumulates);
        }
        let target = MatrixMut::new(target, [rows, columns]);
        let target = if accumulates { target.with_accumulation(V::one()) } else { target };
        let multiply_dense =
            if self.tubes.slices < MIN_TILE_COUNT { multiply_in_parallel } else { multiply };
        multiply_dense(
            target,
            Matrix::new(left, [rows, block_len]),
            Matrix::new(right, [block_len, columns]),
        );
    }

    /// Inverse-transforms the entries at the start of each pack into the tubes of `target`. Returns
    /// true if they are finite.
    fn unpack_and_invert(
        &self,
        packs: &[V],
        pack_stride: usize,
        target: &mut [V::Real],
        inverse: TubeTransformFn<V::Real>,
    ) -> Result<bool> {
        let TubeRequirements { size: tube_len, slices: slice_count, group: group_len, .. } =
            self.tubes;
        self.staging_buffers.with_buffer(|staging| {
            let (staging, scratch) = staging.split_at_mut(self.staged_count * slice_count);
            let mut is_finite = true;
            for (chunk_index, target) in target.chunks_mut(self.staged_count * tube_len).enumerate()
            {
                let staging = &mut staging[..target.len() / tube_len * slice_count];
                let unpack = if self.lane_count == 1 {
                    unpack_spectra::<V, false>
                } else {
                    unpack_spectra::<V, true>
                };
                unpack(
                    &packs[chunk_index * self.staged_count * self.lane_count..],
                    pack_stride,
                    staging,
                    slice_count,
                );
                let groups = staging
                    .chunks_mut(group_len * slice_count)
                    .zip(target.chunks_mut(group_len * tube_len));
                for (spectra, tubes) in groups {
                    inverse(as_real_parts_mut(spectra), tubes, as_real_parts_mut(scratch));
                    is_finite &= tubes
                        .chunks(CHUNK_LEN)
                        .all(|chunk| compute_max_abs_part(chunk).is_finite());
                }
            }
            Ok(is_finite)
        })
    }
}
