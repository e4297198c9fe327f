//! Index and stride arithmetic for arrays whose order is known only at run time.

use crate::support::error::ensure;
use crate::{Error, Result};

/// The element count of one parallel task in a pass over memory. Smaller arrays use one thread.
pub(crate) const CHUNK_LEN: usize = 1 << 16;

/// Advances `index` in row-major order, wrapping from the last index of `shape` to the first.
#[inline]
pub(crate) fn increment_index(index: &mut [usize], shape: &[usize]) {
    for (coordinate, &length) in index.iter_mut().zip(shape).rev() {
        *coordinate += 1;
        if *coordinate < length {
            return;
        }
        *coordinate = 0;
    }
}

/// Converts a row-major `offset` to an index into `shape`.
pub(crate) fn unravel_index(mut offset: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &length) in index.iter_mut().zip(shape).rev() {
        (offset, *coordinate) = (offset / length, offset % length);
    }
    index
}

/// Returns `values[axis]` for each of `axes`.
pub(crate) fn permute_values(values: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| values[axis]).collect()
}

/// Returns the permutation that undoes `axes`.
pub(crate) fn invert_permutation(axes: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; axes.len()];
    axes.iter().enumerate().for_each(|(index, &axis)| inverse[axis] = index);
    inverse
}

/// The strides of a row-major array.
pub(crate) fn compute_row_major_strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The strides that broadcast a row-major array of `source_shape` to `shape`: 0 along its axes of
/// length 1. `name` identifies the array in the error if the shapes are incompatible.
pub(crate) fn compute_broadcast_strides(
    name: &'static str,
    source_shape: &[usize],
    shape: &[usize],
) -> Result<Vec<usize>> {
    ensure!(
        source_shape.len() == shape.len(),
        Error::shape_mismatch(
            (name, source_shape),
            ("target", shape),
            "broadcasting requires equal axis counts"
        )
    );
    let is_broadcastable = source_shape
        .iter()
        .zip(shape)
        .all(|(&source_len, &length)| source_len == length || source_len == 1);
    ensure!(
        is_broadcastable,
        Error::shape_mismatch(
            (name, source_shape),
            ("target", shape),
            format_args!("each axis of `{name}` must have length 1 or the target's length")
        )
    );
    Ok(compute_row_major_strides(source_shape)
        .into_iter()
        .zip(source_shape)
        .map(|(stride, &length)| if length == 1 { 0 } else { stride })
        .collect())
}

/// The offset of every index of `shape` under `strides`, in row-major order.
pub(crate) fn compute_offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![0], |starts, (&length, &stride)| {
        starts.iter().flat_map(|start| (0..length).map(move |step| start + step * stride)).collect()
    })
}
