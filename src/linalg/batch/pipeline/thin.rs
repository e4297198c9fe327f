//! The transformed product of a tensor and one or two columns. Each tube of the left operand is
//! used while its spectrum is in the first-level cache, so only the right operand is stored.

use rayon::prelude::*;

use super::{ShapedBufferPool, TASK_COUNT, TubeRequirements, TubeTransformFn};
use crate::linalg::batch::packing::{MIN_TILE_COUNT, get_pack_width};
use crate::linalg::batch::streamed::{MAX_STREAMED_WIDTH, accumulate_streamed};
use crate::scalar::as_real_parts_mut;
use crate::support::fork_join::EraseJoins;
use crate::tensor::compute_max_abs_part;
use crate::{Result, Scalar};

/// The minimum number of real numbers in a row of the left operand, which amortizes the calls of
/// the transforms.
const MIN_ROW_VALUES: usize = 512;

pub(super) struct ThinProduct<V> {
    dimensions: [usize; 3],
    tubes: TubeRequirements,
    right_spectra: ShapedBufferPool<V>,
    /// The spectra of a group of tubes and of a row of the result, and the transforms' scratch.
    workspaces: ShapedBufferPool<V>,
}

impl<V: Scalar> ThinProduct<V> {
    /// Returns `None` unless the product is thin, and has enough rows to share among threads.
    pub(super) fn new(
        dimensions @ [rows, inner, columns]: [usize; 3],
        tubes: TubeRequirements,
    ) -> Option<Self> {
        let is_applicable = columns <= MAX_STREAMED_WIDTH
            && rows >= 2 * MIN_TILE_COUNT
            && inner * tubes.size >= MIN_ROW_VALUES
            && tubes.slices >= 2 * get_pack_width::<V, true>();
        is_applicable.then(|| Self {
            dimensions,
            tubes,
            right_spectra: ShapedBufferPool::new([inner * columns, tubes.slices]),
            workspaces: ShapedBufferPool::new([
                1,
                (tubes.group + columns) * tubes.slices + tubes.scratch,
            ]),
        })
    }

    /// As [`ProductPipeline::run`](super::ProductPipeline::run).
    pub(super) fn run(
        &self,
        [left, right]: [&[V::Real]; 2],
        target: &mut [V::Real],
        [forward, inverse]: [TubeTransformFn<V::Real>; 2],
        is_parallel: bool,
    ) -> Result<bool> {
        let [rows, inner, columns] = self.dimensions;
        let TubeRequirements { size: tube_len, slices: slice_count, group: group_len, .. } =
            self.tubes;
        self.right_spectra.with_buffer(|right_spectra| {
            self.workspaces.with_buffer(|scratch| {
                let groups = right.chunks(group_len * tube_len);
                for (tubes, spectra) in
                    groups.zip(right_spectra.chunks_mut(group_len * slice_count))
                {
                    forward(tubes, as_real_parts_mut(spectra), as_real_parts_mut(scratch));
                }
                Ok(())
            })?;
            let right_spectra = &*right_spectra;
            let multiply_rows = |(left, target): (&[V::Real], &mut [V::Real])| {
                self.workspaces.with_buffer(|workspace| {
                    let (staging, rest) = workspace.split_at_mut(group_len * slice_count);
                    let (sums, scratch) = rest.split_at_mut(columns * slice_count);
                    let scratch = as_real_parts_mut(scratch);
                    for (left, target) in
                        left.chunks(inner * tube_len).zip(target.chunks_mut(columns * tube_len))
                    {
                        sums.fill(V::zero());
                        let right_groups = right_spectra.chunks(group_len * columns * slice_count);
                        for (tubes, right) in left.chunks(group_len * tube_len).zip(right_groups) {
                            let tube_count = tubes.len() / tube_len;
                            let spectra = &mut staging[..tube_count * slice_count];
                            forward(tubes, as_real_parts_mut(spectra), scratch);
                            accumulate_streamed(
                                sums,
                                [spectra, right],
                                0,
                                [tube_count, columns, slice_count],
                            );
                        }
                        for (spectrum, tube) in
                            sums.chunks_mut(slice_count).zip(target.chunks_mut(tube_len))
                        {
                            inverse(as_real_parts_mut(spectrum), tube, scratch);
                        }
                    }
                    Ok(compute_max_abs_part(target).is_finite())
                })
            };
            if !is_parallel {
                return multiply_rows((left, target));
            }
            let task_rows = rows.div_ceil(TASK_COUNT);
            let tasks = left
                .par_chunks(task_rows * inner * tube_len)
                .zip(target.par_chunks_mut(task_rows * columns * tube_len));
            tasks
                .with_max_len(1)
                .erase_joins()
                .map(multiply_rows)
                .try_reduce(|| true, |a, b| Ok(a && b))
        })
    }
}
