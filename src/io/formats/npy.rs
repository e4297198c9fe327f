//! NPY files. The npyz crate handles the header, and the elements are copied as one block.

use std::io::{ErrorKind, Read, Take, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use super::raw;
use crate::FileError;
use crate::dynamic::{Array, ElementType};
use crate::support::memory;

/// The maximum length in bytes of a header. NumPy's own limit is 10,000.
const MAX_HEADER_LEN: u64 = 1 << 16;
/// The maximum length in bytes of a string. The longest are the names of a table's columns.
const MAX_TEXT_LEN: u64 = 1 << 26;

/// Reads an array from a source of `length` bytes.
pub(in crate::io) fn read_array(source: &mut dyn Read, length: u64) -> Result<Array, FileError> {
    let mut source = source.take(length);
    let (header, dtype) = read_header(&mut source)?;
    let code = format!("{}{}", dtype.type_char().to_str(), dtype.size_field());
    let Some(&element) = ElementType::ALL.iter().find(|element| element.type_code() == code) else {
        return Err(FileError::unsupported(
            format!("the element type {dtype}"),
            "a.astype(float) in NumPy",
        ));
    };

    let lengths = header.shape().iter().map(|&length| usize::try_from(length));
    let shape = lengths.collect::<Result<Vec<_>, _>>()?;
    raw::ensure_bytes_available(&shape, element, source.limit())?;
    let native = [Endianness::of_machine(), Endianness::Irrelevant];
    let read_elements =
        if header.order() == Order::Fortran { raw::read_column_major } else { raw::read_row_major };
    read_elements(&mut source, &shape, element, !native.contains(&dtype.endianness()))
}

/// Reads a byte string, in the format in which NumPy saves `numpy.array(b"text")`.
pub(in crate::io) fn read_text(source: &mut dyn Read, length: u64) -> Result<String, FileError> {
    let mut source = source.take(length);
    let (_, dtype) = read_header(&mut source)?;
    if dtype.type_char() != TypeChar::ByteStr {
        return Err(FileError::malformed(format!("expected a string of bytes, but found {dtype}")));
    }
    Ok(std::io::read_to_string(source.take(MAX_TEXT_LEN))?.trim_end_matches('\0').into())
}

fn read_header(source: &mut Take<&mut dyn Read>) -> Result<(NpyHeader, TypeStr), FileError> {
    let header = read_header_bytes(&mut source.take(MAX_HEADER_LEN))
        .and_then(|bytes| Ok(NpyHeader::from_reader(&bytes[..])?))
        .map_err(|error| match error {
            FileError::Io(error) if error.kind() == ErrorKind::InvalidData => {
                FileError::corrupt(format!("its NPY header is corrupt or truncated ({error})"))
            }
            error => error.with_location("NPY header"),
        })?;
    if header.uses_pickled_array() {
        return Err(FileError::unsupported(
            "an array of pickled objects",
            "save a.astype(float) instead",
        ));
    }
    match header.dtype() {
        DType::Plain(dtype) => Ok((header, dtype)),
        _ => Err(FileError::unsupported(
            "a record array",
            "save one field, as numpy.save(path, a['name'])",
        )),
    }
}

/// Reads the header and sanitizes it for npyz: removes the `L` suffix that Python 2 wrote after
/// lengths, and rejects a shape whose product overflows.
fn read_header_bytes(source: &mut dyn Read) -> Result<Vec<u8>, FileError> {
    let mut prefix = [0; 8];
    let mut length = [0; 4];
    source.read_exact(&mut prefix)?;
    let [.., version, _] = prefix;
    let length_size = if version == 1 { 2 } else { 4 };
    source.read_exact(&mut length[..length_size])?;
    let mut text = std::io::read_to_string(source.take(u32::from_le_bytes(length).into()))?;
    if let Some((before, after)) = text.rsplit_once("'shape'") {
        let (lengths, rest) = after.split_at(after.find(')').unwrap_or(0));
        let numbers = lengths.split(|character: char| !character.is_ascii_digit());
        memory::count_elements::<u8>(&Vec::from_iter(numbers.flat_map(str::parse)))?;
        text = format!("{before}'shape'{}{rest}", lengths.replace('L', " "));
    }
    Ok([&prefix, &length[..length_size], text.as_bytes()].concat())
}

pub(in crate::io) fn write_array(target: &mut dyn Write, array: &Array) -> Result<(), FileError> {
    let element = array.element();
    let order = if element.size() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let dtype = format!("{}{}", order.to_str(), element.type_code());
    write_raw(target, &dtype, array.shape(), array.as_bytes())
}

pub(in crate::io) fn write_text(target: &mut dyn Write, text: &str) -> Result<(), FileError> {
    write_raw(target, &format!("|S{}", text.len()), &[], text.as_bytes())
}

fn write_raw(
    target: &mut dyn Write,
    dtype: &str,
    shape: &[usize],
    bytes: &[u8],
) -> Result<(), FileError> {
    let shape = Vec::from_iter(shape.iter().map(|&length| length as u64));
    let options = WriteOptions::new_header_only()
        .dtype(DType::Plain(dtype.parse().map_err(FileError::from_codec)?));
    Ok(options.shape(&shape).writer(target).write_header_only()?.write_all(bytes)?)
}
