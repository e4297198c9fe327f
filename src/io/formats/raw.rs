//! Reading raw elements in either byte order, in row-major or column-major order.

use std::io::Read;

use rayon::prelude::*;

use crate::FileError;
use crate::dynamic::{Array, ElementType};
use crate::support::fork_join::EraseJoins;
use crate::support::memory::{self, CACHE_LINE};
use crate::tensor::strided::CHUNK_LEN;

/// The maximum ratio of inflated to deflated size.
pub(in crate::io) const MAX_DEFLATE_RATIO: u64 = 1032;

/// Returns an error if an array of `shape` and `element` needs more than `available_bytes`.
pub(in crate::io) fn ensure_bytes_available(
    shape: &[usize],
    element: ElementType,
    available_bytes: u64,
) -> Result<(), FileError> {
    let required_bytes =
        shape.iter().fold(element.size() as f64, |bytes, &length| bytes * length as f64);
    if required_bytes > available_bytes as f64 {
        let claim = match shape {
            [_] => format!("its header declares {required_bytes} bytes"),
            _ => format!("its header declares {element} {shape:?}, or {required_bytes} bytes"),
        };
        return Err(FileError::truncated(format!(
            "{claim}, but at most {available_bytes} are available"
        )));
    }
    Ok(())
}

/// Reads a row-major array, and converts it to native byte order if `is_byte_swapped` is true.
pub(in crate::io) fn read_row_major(
    source: &mut dyn Read,
    shape: &[usize],
    element: ElementType,
    is_byte_swapped: bool,
) -> Result<Array, FileError> {
    let mut array = Array::zeros(shape, element)?;
    source.read_exact(array.as_bytes_mut())?;
    if is_byte_swapped {
        swap_byte_order(&mut array);
    }
    Ok(array)
}

/// [`read_row_major`] for a column-major array. A large array is transposed in slabs along its last
/// axis, so that it is not in memory twice.
pub(in crate::io) fn read_column_major(
    source: &mut dyn Read,
    shape: &[usize],
    element: ElementType,
    is_byte_swapped: bool,
) -> Result<Array, FileError> {
    /// More slabs need less temporary memory. A slab is at least one cache line wide.
    const MAX_SLAB_COUNT: usize = 32;
    let mut read_transposed = |shape: &[usize]| -> Result<Array, FileError> {
        let stored_shape = Vec::from_iter(shape.iter().rev().copied());
        let axes = Vec::from_iter((0..shape.len()).rev());
        Ok(read_row_major(source, &stored_shape, element, is_byte_swapped)?.permute_axes(&axes)?)
    };
    let size = element.size();
    let element_count = memory::count_elements::<u8>(shape)?;
    let (&last_len, leading_shape) = shape.split_last().unwrap_or((&1, &[]));
    let slab_width = last_len.div_ceil(MAX_SLAB_COUNT).max(CACHE_LINE / size);
    if element_count < CHUNK_LEN || last_len < 2 * slab_width {
        return read_transposed(shape);
    }
    let mut array = Array::zeros(shape, element)?;
    for start in (0..last_len).step_by(slab_width) {
        let width = slab_width.min(last_len - start);
        let slab = read_transposed(&[leading_shape, &[width]].concat())?;
        let rows = array.as_bytes_mut().par_chunks_mut(last_len * size);
        rows.zip(slab.as_bytes().par_chunks(width * size))
            .with_min_len(CHUNK_LEN.div_ceil(width))
            .erase_joins()
            .for_each(|(row, segment)| {
                row[start * size..][..segment.len()].copy_from_slice(segment)
            });
    }
    Ok(array)
}

/// Reverses the byte order of each real or imaginary part.
pub(in crate::io) fn swap_byte_order(array: &mut Array) {
    fn reverse_parts<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|part| part.reverse());
    }
    match array.element().part_size() {
        1 => {}
        2 => reverse_parts::<2>(array.as_bytes_mut()),
        4 => reverse_parts::<4>(array.as_bytes_mut()),
        _ => reverse_parts::<8>(array.as_bytes_mut()),
    }
}
