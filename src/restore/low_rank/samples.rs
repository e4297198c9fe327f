//! Segment-wise access to the input, so that conversion, windowing and masking need no full copy.

use num_traits::Float;
use rayon::prelude::*;

use crate::scalar::{as_real_parts, count_parts};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::{CHUNK_LEN, unravel_index};
use crate::{Complex, Error, Real, Result, Scalar};

/// The number of values per read. A segment fits on the stack and in the L1 cache.
pub(crate) const SEGMENT_LEN: usize = 1 << 11;

/// A callback `(offset, segment)` that fills `segment` with a tensor's values, starting at the
/// row-major `offset`.
pub(crate) type SampleReader<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// Returns a [`SampleReader`] for the real parts of the row-major array `values`. If one part of a
/// complex value is NaN, it reads both as NaN.
pub(crate) fn make_slice_reader<T: Scalar>(values: &[T]) -> impl Fn(usize, &mut [T::Real]) + Sync {
    |offset, segment| {
        segment.copy_from_slice(&as_real_parts(values)[offset..][..segment.len()]);
        if T::IS_COMPLEX {
            for (part, offset) in segment.iter_mut().zip(offset..) {
                let Complex { re, im } = values[offset / count_parts::<T>()].to_complex();
                if re.is_nan() || im.is_nan() {
                    *part = Float::nan();
                }
            }
        }
    }
}

/// Returns the shape of the real numbers in a tensor of `shape`, whose entries have `part_count`.
pub(crate) fn append_part_axis(shape: &[usize], part_count: usize) -> Vec<usize> {
    shape.iter().copied().chain((part_count > 1).then_some(part_count)).collect()
}

/// Returns `measure(offset, segment)` for each segment of the first `count` values of `data`.
pub(crate) fn map_segments<T: Real, R: Send>(
    data: SampleReader<T>,
    count: usize,
    measure: impl Fn(usize, &[T]) -> R + Sync,
) -> Vec<R> {
    let measure_segment = |offset: usize| {
        let segment = &mut [T::zero(); SEGMENT_LEN][..SEGMENT_LEN.min(count - offset)];
        data(offset, segment);
        measure(offset, segment)
    };
    (0..count)
        .into_par_iter()
        .step_by(SEGMENT_LEN)
        .with_min_len(CHUNK_LEN / SEGMENT_LEN)
        .erase_joins()
        .map(measure_segment)
        .collect()
}

/// Returns the maximum magnitude of the first `count` values of `data`, ignoring NaN.
pub(crate) fn compute_max_magnitude<T: Real>(data: SampleReader<T>, count: usize) -> f64 {
    let update_max = |max: T, value: &T| if value.abs() > max { value.abs() } else { max };
    let maxima = map_segments(data, count, |_, segment| segment.iter().fold(T::zero(), update_max));
    maxima.iter().fold(T::zero(), update_max).to_double()
}

/// Returns [`Error::NotFinite`] for the first value that satisfies `is_invalid`, with its index in
/// `shape` and the input's `name`.
pub(crate) fn ensure_no_invalid_value<T: Real>(
    name: &str,
    shape: &[usize],
    data: SampleReader<T>,
    is_invalid: impl Fn(T) -> bool + Sync,
) -> Result<()> {
    let find_invalid = |offset, segment: &[T]| {
        segment.iter().copied().zip(offset..).find(|&(value, _)| is_invalid(value))
    };
    let Some((value, offset)) =
        map_segments(data, shape.iter().product(), find_invalid).into_iter().flatten().next()
    else {
        return Ok(());
    };
    Err(Error::NotFinite {
        what: name.into(),
        value: value.to_string(),
        index: unravel_index(offset, shape),
    })
}

/// Returns the number of NaN entries in `data`, or an error with its `name` if all entries are NaN or
/// one is infinite. Each entry of `shape` has `part_count` real numbers.
pub(crate) fn count_missing_values<T: Real>(
    name: &str,
    shape: &[usize],
    part_count: usize,
    data: SampleReader<T>,
) -> Result<usize> {
    let part_shape = &append_part_axis(shape, part_count);
    let mut validation = ensure_no_invalid_value(name, part_shape, data, T::is_infinite);
    if let Err(Error::NotFinite { index, .. }) = &mut validation {
        index.truncate(shape.len());
    }
    validation?;
    let count_missing = |_, segment: &[T]| segment.iter().filter(|value| value.is_nan()).count();
    let length = part_shape.iter().product();
    let missing_count: usize = map_segments(data, length, count_missing).into_iter().sum();
    ensure!(
        missing_count < length,
        Error::invalid_data(
            "tensor",
            format_args!("no entry is observed: all entries of shape {shape:?} are NaN or masked")
        )
    );
    Ok(missing_count / part_count)
}
