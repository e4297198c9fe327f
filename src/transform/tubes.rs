//! Applies a [`TubePlan`] to all tubes of a tensor, in parallel over cache-sized groups of tubes.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::TubePlan;
use crate::linalg::{TubeRequirements, TubeTransformFn};
use crate::scalar::{as_real_parts, as_real_parts_mut, precompiled};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Scalar};

/// The target count of real numbers in a group of tubes, so that a plan's passes over it stay in
/// cache.
const GROUP_LEN: usize = 1 << 12;

/// The count of real numbers below which a parallel task is not split further.
const MIN_TASK_LEN: usize = CHUNK_LEN / 4;

/// The buffer lengths for one group of tubes, in real numbers.
struct GroupLengths {
    source: usize,
    target: usize,
    scratch: usize,
}

/// The buffer sizes that `plan` needs for `tube_count` tubes of `tube_len` elements.
pub(crate) fn compute_tube_requirements<T: Scalar, V>(
    plan: &dyn TubePlan<T, V>,
    tube_len: usize,
    tube_count: usize,
) -> TubeRequirements {
    let real_len = tube_len * (size_of::<T>() / size_of::<T::Real>());
    let group = compute_group_size(real_len, tube_count);
    TubeRequirements {
        size: real_len,
        slices: plan.slices(),
        group,
        scratch: plan.scratch_len(group),
    }
}

/// The number of tubes in a group, given `tube_count` tubes of `tube_len` real numbers.
fn compute_group_size(tube_len: usize, tube_count: usize) -> usize {
    (GROUP_LEN / tube_len).clamp(1, tube_count)
}

/// Transforms every tube of a row-major tensor.
pub(super) fn transform_tubes<T: Scalar, V: Scalar<Real = T::Real>>(
    plan: &dyn TubePlan<T, V>,
    tubes: &[T],
    spectra: &mut [V],
) {
    dispatch_groups(
        plan,
        spectra.len(),
        as_real_parts(tubes),
        as_real_parts_mut(spectra),
        &|tubes, spectra, scratch| {
            plan.forward(cast_slice(tubes), cast_slice_mut(spectra), cast_slice_mut(scratch));
        },
    );
}

/// The inverse of [`transform_tubes`].
pub(super) fn inverse_transform_tubes<T: Scalar, V: Scalar<Real = T::Real>>(
    plan: &dyn TubePlan<T, V>,
    spectra: &[V],
    tubes: &mut [T],
) {
    dispatch_groups(
        plan,
        spectra.len(),
        as_real_parts(spectra),
        as_real_parts_mut(tubes),
        &|spectra, tubes, scratch| {
            plan.inverse(cast_slice(spectra), cast_slice_mut(tubes), cast_slice_mut(scratch));
        },
    );
}

fn dispatch_groups<T, R: Real, V: Scalar<Real = R>>(
    plan: &dyn TubePlan<T, V>,
    spectra_len: usize,
    source: &[R],
    target: &mut [R],
    transform: TubeTransformFn<R>,
) {
    if source.is_empty() || target.is_empty() {
        return;
    }
    let tube_count = spectra_len / plan.slices();
    let group_size = compute_group_size(source.len() / tube_count, tube_count);
    let lengths = GroupLengths {
        source: source.len() / tube_count * group_size,
        target: target.len() / tube_count * group_size,
        scratch: plan.scratch_len(group_size) * (size_of::<V>() / size_of::<R>()),
    };
    precompiled!(R: Real, transform_groups(source: &[R], target: &mut [R], lengths: GroupLengths, transform: TubeTransformFn<R>));
}

fn transform_groups<R: Real>(
    source: &[R],
    target: &mut [R],
    lengths: GroupLengths,
    transform: TubeTransformFn<R>,
) {
    let allocate_scratch = || memory::filled(R::zero(), lengths.scratch);
    let transform_group =
        |scratch: &mut Vec<R>, (source, target)| transform(source, target, scratch);
    if source.len() < CHUNK_LEN {
        let mut scratch = allocate_scratch();
        source
            .chunks(lengths.source)
            .zip(target.chunks_mut(lengths.target))
            .for_each(|pair| transform_group(&mut scratch, pair));
    } else {
        let groups = source.par_chunks(lengths.source).zip(target.par_chunks_mut(lengths.target));
        groups
            .with_min_len(MIN_TASK_LEN / lengths.source)
            .erase_joins()
            .for_each_init(allocate_scratch, transform_group);
    }
}
