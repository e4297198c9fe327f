//! Writing named arrays, uncompressed and in native byte order.

use std::io::{self, Write};

use bytemuck::cast_slice;

use super::{
    COMPLEX_FLAG, LOGICAL_FLAG, MATRIX_TAG, NUMERIC_TYPES, NumericType, PREAMBLE_LEN, VERSION,
};
use crate::FileError;
use crate::dynamic::Array;
use crate::io::ElementType::{self, *};

/// MATLAB loads variables below 2 GB from these versions. 4 KB is reserved for the matrix header.
const MAX_ARRAY_LEN: usize = (1 << 31) - (1 << 12);

/// Returns an error unless the size in bytes and each axis length are below [`MAX_ARRAY_LEN`].
pub(in crate::io) fn ensure_array_fits(array: &Array) -> Result<(), FileError> {
    let bytes = array.as_bytes().len();
    match array.shape().iter().chain([&bytes]).all(|&length| length < MAX_ARRAY_LEN) {
        true => Ok(()),
        false => Err(FileError::invalid_output(format!(
            "{array:?} exceeds the MAT limit of 2 GB per array: use .npy"
        ))),
    }
}

pub(in crate::io) fn write_variables(
    target: &mut impl Write,
    variables: &[(String, Array)],
) -> Result<(), FileError> {
    // The text is followed by the 8-byte offset of the subsystem data, where MATLAB stores objects.
    write!(target, "{:1$}", "MATLAB 5.0 MAT-file, written by tubal", PREAMBLE_LEN - 12)?;
    target.write_all(&[0; 8])?;
    target.write_all(cast_slice(&[VERSION, u16::from_be_bytes(*b"MI")]))?;
    variables.iter().try_for_each(|(name, array)| match array.element() {
        F16 => write_matrix(target, name, &array.rescaled(0.0, 1.0, F32)?),
        _ => write_matrix(target, name, array),
    })
}

fn write_matrix(target: &mut impl Write, name: &str, array: &Array) -> Result<(), FileError> {
    ensure_array_fits(array)?;
    let (part, flags) = match array.element() {
        Bool => (U8, LOGICAL_FLAG),
        ComplexF32 => (F32, COMPLEX_FLAG),
        ComplexF64 => (F64, COMPLEX_FLAG),
        real => (real, 0),
    };
    // MATLAB has no array of fewer than two axes, so a vector becomes a row.
    let shape = [&[1, 1][array.shape().len().min(2)..], array.shape()].concat();
    let size = part.size();
    let part_count = array.element().size() / part.size();
    let part_length = array.as_bytes().len() / part_count;
    let get_padded_len = |length: usize| 8 + length.next_multiple_of(8);
    let length = get_padded_len(8) + get_padded_len(4 * shape.len()) + get_padded_len(name.len());
    let length = length + part_count * get_padded_len(part_length);
    let shape = Vec::from_iter(shape.iter().map(|&length| length as i32));

    target.write_all(cast_slice(&[MATRIX_TAG, length as u32]))?;
    let flags = [flags | u32::from(get_numeric_type(part).class), 0];
    for (element, bytes) in
        [(U32, cast_slice(&flags)), (I32, cast_slice(&shape)), (I8, name.as_bytes())]
    {
        write_element(target, element, bytes.len(), [bytes].into_iter())?;
    }
    let column_major = array.to_permuted(&Vec::from_iter((0..array.shape().len()).rev()))?;
    let segment_len = if part_count == 1 { part_length.max(1) } else { size };
    for part_index in 0..part_count {
        let segments =
            column_major.as_bytes().chunks(segment_len).skip(part_index).step_by(part_count);
        write_element(target, part, part_length, segments)?;
    }
    Ok(())
}

fn write_element<'a>(
    target: &mut impl Write,
    element: ElementType,
    length: usize,
    mut segments: impl Iterator<Item = &'a [u8]>,
) -> io::Result<()> {
    target.write_all(cast_slice(&[get_numeric_type(element).tag, length as u32]))?;
    segments.try_for_each(|segment| target.write_all(segment))?;
    target.write_all(&[0; 8][..length.next_multiple_of(8) - length])
}

fn get_numeric_type(element: ElementType) -> NumericType {
    let entry = NUMERIC_TYPES.into_iter().find(|entry| entry.element == element);
    entry.expect("`element` is converted to a MAT numeric type before writing")
}
