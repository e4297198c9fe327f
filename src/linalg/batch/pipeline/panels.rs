//! The transformed product of a tall tensor and a small one. Only the right operand is stored. Each
//! task takes a panel of rows from the transform to its inverse, within one core's cache.

use faer::MatMut;
use rayon::prelude::*;

use super::{ProductPipeline, ShapedBufferPool, TASK_COUNT, TubeTransformFn};
use crate::linalg::batch::packing::compute_pack_stride;
use crate::support::fork_join::EraseJoins;
use crate::{Result, Scalar};

/// The maximum size of the right operand's packs, which every panel reads. With 2 MB of L2 cache,
/// panels saved 10 to 25% of the time up to this size, and lost as much at twice this size.
const MAX_RIGHT_BYTES: usize = 1 << 20;

/// The row count of a panel is a multiple of the interleaved kernel's register block.
const ROW_MULTIPLE: usize = 4;

/// The minimum number of panels, for load balancing.
const MIN_PANEL_COUNT: usize = 4;

pub(super) struct PanelProduct<V> {
    row_count: usize,
    right_packs: ShapedBufferPool<V>,
    /// Each pack holds the left operand's rows, and then those of the result.
    panel_packs: ShapedBufferPool<V>,
}

impl<V: Scalar> PanelProduct<V> {
    /// Returns `None` unless the slices are interleaved, the right operand is small, and the left
    /// has enough rows.
    pub(super) fn new(
        [rows, inner, columns]: [usize; 3],
        pack_count: usize,
        lane_count: usize,
    ) -> Option<Self> {
        let right_len = (inner * columns).saturating_mul(lane_count);
        let is_applicable = lane_count > 1
            && right_len.saturating_mul(pack_count) <= MAX_RIGHT_BYTES / size_of::<V>()
            && rows >= MIN_PANEL_COUNT * ROW_MULTIPLE;
        let row_count = (rows / TASK_COUNT).clamp(1, columns).next_multiple_of(ROW_MULTIPLE);
        let make_packs = |len| ShapedBufferPool::new([pack_count, compute_pack_stride::<V>(len)]);
        is_applicable.then(|| Self {
            row_count,
            right_packs: make_packs(right_len),
            panel_packs: make_packs(row_count * (inner + columns) * lane_count),
        })
    }

    /// As [`ProductPipeline::run`], for a parallel `pipeline`.
    pub(super) fn run(
        &self,
        pipeline: &ProductPipeline<V>,
        [left, right]: [&[V::Real]; 2],
        target: &mut [V::Real],
        [forward, inverse]: [TubeTransformFn<V::Real>; 2],
    ) -> Result<bool> {
        let [_, inner, columns] = pipeline.dimensions;
        let tube_len = pipeline.tubes.size;
        let lane_count = pipeline.lane_count;
        let [pack_count, right_stride] = self.right_packs.shape;
        let panel_stride = self.panel_packs.shape[1];
        let load_packs = |tubes: &[V::Real], packs: &mut [V], chunk_len: usize| {
            let count = tubes.len() / tube_len;
            let stride = packs.len() / pack_count;
            let view = MatMut::from_column_major_slice_mut(packs, stride, pack_count);
            let get_tubes = &|entry: usize| &tubes[entry * tube_len..];
            let view = view.subrows_mut(0, count * lane_count);
            pipeline.transform_and_pack(view, 0..count, chunk_len, get_tubes, forward)
        };
        self.right_packs.with_buffer(|right_packs| {
            load_packs(right, right_packs, pipeline.compute_chunk_len(inner * columns))?;
            let multiply_panel = |(left, target): (&[V::Real], &mut [V::Real])| {
                let row_count = left.len() / (inner * tube_len);
                let result_offset = row_count * inner * lane_count;
                self.panel_packs.with_buffer(|packs| {
                    load_packs(left, packs, usize::MAX)?;
                    for (pack, right) in
                        packs.chunks_mut(panel_stride).zip(right_packs.chunks(right_stride))
                    {
                        let (left, result) = pack.split_at_mut(result_offset);
                        let dimensions = [row_count, inner, columns];
                        pipeline.multiply_pack(result, [left, right], dimensions, false);
                    }
                    let results = &packs[result_offset..];
                    pipeline.unpack_and_invert(results, panel_stride, target, inverse)
                })
            };
            left.par_chunks(self.row_count * inner * tube_len)
                .zip(target.par_chunks_mut(self.row_count * columns * tube_len))
                .with_max_len(1)
                .erase_joins()
                .map(multiply_panel)
                .try_reduce(|| true, |a, b| Ok(a && b))
        })
    }
}
