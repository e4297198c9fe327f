//! The transformed frontal slices of a real tensor, each contiguous in memory, and fused passes of
//! inverse transform, element-wise update and forward transform.
//!
//! A [`Spectrum`](crate::transform::Spectrum) is tube-major, so each iteration on one would
//! traverse memory seven times. It also stores real slices as complex, and some slices twice.

use rayon::prelude::*;

use super::domain::{SliceInfo, TransformDomain};
use super::samples::SampleReader;
use crate::support::buffer_pool::BufferPool;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Result};

/// The target number of values in a group of tubes that is transformed at once, to stay in cache.
const TARGET_GROUP_LEN: usize = 1 << 12;
/// The minimum number of tubes in a group, so that long tubes also fill cache lines of the slices.
const MIN_GROUP_TUBE_COUNT: usize = 8;
/// Groups shrink below both sizes so that a small tensor still has about this many of them.
const TARGET_MIN_GROUP_COUNT: usize = 8;
/// The minimum number of tubes in a parallel task, unless that is more than half of all tubes.
const MIN_TASK_TUBE_COUNT: usize = 4;

/// Whether a pass reads the slices (inverse transform), writes them (forward transform), or both.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PassMode {
    Read,
    Write,
    Update,
}

/// A callback `(offset, values, data, auxiliary)` on matching segments of the tensor, the input and
/// an auxiliary array, at a row-major `offset`. It returns three partial sums.
pub(crate) type Visitor<'a, T> = &'a (dyn Fn(usize, &mut [T], &[T], &mut [T]) -> [f64; 3] + Sync);

/// The buffers for one group of tubes.
struct GroupWorkspace<T> {
    values: Vec<T>,
    spectra: Vec<T>,
    scratch: Vec<T>,
}

/// A range of tubes that one parallel task of a pass processes.
struct PassTask<'a, T> {
    first_tube: usize,
    auxiliary: &'a mut [T],
    /// The entries of those tubes in each slice.
    segments: Vec<&'a mut [T]>,
}

pub(crate) struct TransformedSlices<'a, T> {
    domain: &'a TransformDomain<T>,
    data: SampleReader<'a, T>,
    /// A row-major matrix for each of the domain's slices.
    values: Vec<T>,
    tube_count: usize,
    group_size: usize,
    /// A pool holds no lock while a workspace is in use, so a `TubePlan` may wait for rayon.
    workspaces: BufferPool<GroupWorkspace<T>>,
}

impl<'a, T: Real> TransformedSlices<'a, T> {
    /// Creates zeroed slices. Each pass reads its input from `data`.
    pub(crate) fn zeros(
        domain: &'a TransformDomain<T>,
        [rows, columns]: [usize; 2],
        data: SampleReader<'a, T>,
    ) -> Result<Self> {
        let tube_count = rows * columns;
        let group_size = (TARGET_GROUP_LEN / domain.tube_size)
            .max(MIN_GROUP_TUBE_COUNT)
            .min(tube_count.div_ceil(TARGET_MIN_GROUP_COUNT));
        let values = domain.allocate_slices(tube_count)?;
        Ok(Self { domain, data, values, tube_count, group_size, workspaces: BufferPool::new() })
    }

    /// Returns a parallel iterator over the slices and their row-major matrices.
    pub(crate) fn par_matrices_mut(
        &mut self,
    ) -> impl IndexedParallelIterator<Item = (&SliceInfo, &mut [T])> {
        self.domain.slices.par_iter().zip(self.domain.split_by_slice(&mut self.values))
    }

    /// Overwrites the slices with the transform of `data * scale`.
    pub(crate) fn load_scaled(&mut self, scale: f64) {
        let scale = T::from_double(scale);
        self.run_pass(PassMode::Write, &mut [], &|_, values, data, _| {
            values.iter_mut().zip(data).for_each(|(value, &datum)| *value = datum * scale);
            [0.0; 3]
        });
    }

    /// Calls `visit` on each segment of the tensor and of `auxiliary`, which may be empty. Returns
    /// the totals of its partial sums.
    pub(crate) fn run_pass(
        &mut self,
        mode: PassMode,
        auxiliary: &mut [T],
        visit: Visitor<T>,
    ) -> [f64; 3] {
        let Self { domain, data, tube_count, group_size, ref workspaces, .. } = *self;
        let TransformDomain { plan, slices, tube_size, .. } = domain;
        let spectrum_len = domain.plan.slices();
        let tubes_per_task = (CHUNK_LEN / tube_size)
            .max(tube_count.div_ceil(2).min(MIN_TASK_TUBE_COUNT))
            .next_multiple_of(group_size);
        let mut auxiliary_chunks = auxiliary.chunks_mut(tubes_per_task * tube_size);
        let make_task = |first_tube| PassTask {
            first_tube,
            auxiliary: auxiliary_chunks.next().unwrap_or_default(),
            segments: Vec::with_capacity(slices.len()),
        };
        let mut tasks = Vec::from_iter((0..tube_count).step_by(tubes_per_task).map(make_task));
        let mut remaining_values = &mut self.values[..];
        for slice in slices {
            let matrix = remaining_values
                .split_off_mut(..tube_count * slice.part_count())
                .expect("each slice has a matrix");
            let segments =
                tasks.iter_mut().zip(matrix.chunks_mut(tubes_per_task * slice.part_count()));
            segments.for_each(|(task, segment)| task.segments.push(segment));
        }
        let create_workspace = || GroupWorkspace {
            values: memory::filled(T::zero(), group_size * tube_size),
            spectra: memory::filled(T::zero(), group_size * spectrum_len),
            scratch: memory::filled(T::zero(), plan.scratch_len(group_size)),
        };
        let run_task = |PassTask { first_tube, auxiliary, segments }: &mut PassTask<T>| {
            let length = tubes_per_task.min(tube_count - *first_tube);
            let mut auxiliary_chunks = auxiliary.chunks_mut(group_size * tube_size);
            let sums = workspaces.with_buffer(
                || Ok(create_workspace()),
                |GroupWorkspace { values, spectra, scratch }| {
                    let process_group = |start: usize| {
                        let count = group_size.min(length - start);
                        let values = &mut values[..count * tube_size];
                        let spectra = &mut spectra[..count * spectrum_len];
                        let compute_range = |slice: &SliceInfo| {
                            start * slice.part_count()..(start + count) * slice.part_count()
                        };
                        if mode != PassMode::Write {
                            for (slice, segment) in slices.iter().zip(&*segments) {
                                domain.unpack_slice(slice, &segment[compute_range(slice)], spectra);
                            }
                            plan.inverse(spectra, values, scratch);
                        }
                        // `spectra` is unused between the two transforms, so it buffers the input.
                        let offset = (*first_tube + start) * tube_size;
                        let input = &mut spectra[..count * tube_size];
                        data(offset, input);
                        let sums = visit(
                            offset,
                            values,
                            input,
                            auxiliary_chunks.next().unwrap_or_default(),
                        );
                        if mode != PassMode::Read {
                            plan.forward(values, spectra, scratch);
                            for (slice, segment) in slices.iter().zip(&mut *segments) {
                                domain.pack_slice(
                                    slice,
                                    spectra,
                                    &mut segment[compute_range(slice)],
                                );
                            }
                        }
                        sums
                    };
                    Ok(add_partial_sums((0..length).step_by(group_size).map(process_group)))
                },
            );
            sums.expect("neither closure returns an error")
        };
        add_partial_sums(tasks.par_iter_mut().erase_joins().map(run_task).collect::<Vec<_>>())
    }
}

fn add_partial_sums(sums: impl IntoIterator<Item = [f64; 3]>) -> [f64; 3] {
    sums.into_iter().fold([0.0; 3], |[a, b, c], [x, y, z]| [a + x, b + y, c + z])
}
