//! Locating a variable, or a field or cell of one, and reading its numeric array.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};

use super::selector::{
    find_sibling_rate, get_prefix, make_class_error, make_subscript_error, resolve_selector,
    select_cell, select_field, split_name,
};
use super::stream::ElementStream;
use super::{COMPLEX_FLAG, LOGICAL_FLAG, NUMERIC_TYPES, PREAMBLE_LEN, VERSION};
use crate::FileError;
use crate::dynamic::array::dense::interleave_chunks;
use crate::dynamic::{Array, Data, ElementType, SparseArray};
use crate::io::formats::source::OpenedInput;
use crate::support::memory;

/// The array classes that are not dense numeric arrays.
const CELL_CLASS: u8 = 1;
const STRUCT_CLASS: u8 = 2;
const OBJECT_CLASS: u8 = 3;
const CHAR_CLASS: u8 = 4;
const SPARSE_CLASS: u8 = 5;
const OPAQUE_CLASS: u8 = 17;

/// The version in the header of a file of version 7.3, whose contents are HDF5.
const HDF5_VERSION: u16 = 0x0200;

/// The maximum number of axes, as in NumPy.
const MAX_AXIS_COUNT: usize = 64;

/// Reads the array that `selector` names in MATLAB syntax, as in `EEG.data`, `s(2).x` or
/// `trials{3}`, and the sample rate that is stored beside it.
pub(in crate::io) fn read_data(
    mut input: OpenedInput<'_>,
    selector: Option<&str>,
) -> Result<Data, FileError> {
    let mut preamble = [0; PREAMBLE_LEN];
    input.source.read_exact(&mut preamble)?;
    let (version, is_big_endian) = match preamble {
        [.., low, high, b'I', b'M'] => (u16::from_le_bytes([low, high]), false),
        [.., high, low, b'M', b'I'] => (u16::from_be_bytes([high, low]), true),
        _ => (0, false),
    };
    match version {
        VERSION => read_version_5(input, is_big_endian != cfg!(target_endian = "big"), selector),
        #[cfg(feature = "hdf5")]
        HDF5_VERSION => super::version_7_3::read_data(input, selector),
        #[cfg(not(feature = "hdf5"))]
        HDF5_VERSION => Err(FileError::unsupported(
            "MAT version 7.3, without the feature `hdf5`,",
            crate::io::formats::unsupported::RESAVE_MAT_HINT,
        )),
        _ => Err(FileError::corrupt("its MAT header is corrupt")),
    }
}

fn read_version_5(
    OpenedInput { mut source, length, .. }: OpenedInput<'_>,
    is_byte_swapped: bool,
    selector: Option<&str>,
) -> Result<Data, FileError> {
    let mut names = Vec::new();
    let mut offsets = HashMap::new();
    let mut offset = PREAMBLE_LEN as u64;
    while offset < length {
        source.seek(SeekFrom::Start(offset))?;
        let (mut stream, variable_len) =
            ElementStream::open(&mut *source, length - offset, is_byte_swapped)?;
        let name = MatrixHeader::read(&mut stream)?.name;
        // MATLAB stores the data of objects in a final unnamed variable. A variable that was
        // appended again replaces the earlier one, as in `scipy.io.loadmat`.
        if !name.is_empty() && offsets.insert(name.clone(), offset).is_none() {
            names.push(name);
        }
        offset += variable_len;
    }
    let mut read_array = |selector: &str, verifies_checksum: bool| {
        let (name, subscripts) = split_name(selector);
        let offset = *offsets.get(name).ok_or_else(|| FileError::MissingMember {
            name: name.into(),
            available: names.clone(),
        })?;
        source.seek(SeekFrom::Start(offset))?;
        let (mut stream, _) = ElementStream::open(&mut *source, length - offset, is_byte_swapped)?;
        let array = read_selected(&mut stream, selector, subscripts)?;
        if verifies_checksum {
            stream.skip_to_end()?;
        }
        Ok::<_, FileError>(array)
    };
    let selector = resolve_selector(selector, &names)?;
    let mut data = Data::from(read_array(selector, true)?);
    // A field belongs to the variable that was just verified.
    data.form.sample_rate =
        find_sibling_rate(selector, |sibling| read_array(sibling, !sibling.contains('.')));
    Ok(data)
}

/// The subelements that precede a matrix's data.
struct MatrixHeader {
    class: u8,
    flags: u32,
    shape: Vec<usize>,
    name: String,
}

impl MatrixHeader {
    fn read(stream: &mut ElementStream<'_>) -> Result<Self, FileError> {
        let flags = stream.read_sizes()?.first().map_or(0, |&flags| flags as u32);
        let class = flags as u8;
        let shape = if class == OPAQUE_CLASS { Vec::new() } else { stream.read_sizes()? };
        if shape.len() > MAX_AXIS_COUNT {
            return Err(FileError::corrupt(format!("its header declares {} axes", shape.len())));
        }
        Ok(Self { class, flags, shape, name: stream.read_names(usize::MAX)?.concat() })
    }
}

/// Reads the array that `subscripts`, a suffix of `selector`, selects within the current matrix of
/// `stream`.
fn read_selected(
    stream: &mut ElementStream<'_>,
    selector: &str,
    mut subscripts: &str,
) -> Result<Array, FileError> {
    loop {
        let header = MatrixHeader::read(stream)?;
        let prefix = get_prefix(selector, subscripts);
        let shape = &header.shape;
        let count = memory::count_elements::<u8>(shape)?;
        let skip_count = match header.class {
            CELL_CLASS => select_cell(selector, &mut subscripts, count)?,
            STRUCT_CLASS | OBJECT_CLASS => {
                if header.class == OBJECT_CLASS {
                    stream.read_names(usize::MAX)?;
                }
                let field_name_len = stream.read_sizes()?.first().copied().unwrap_or(0);
                let fields = stream.read_names(field_name_len)?;
                let [index, field] = select_field(selector, &mut subscripts, count, &fields)?;
                index.saturating_mul(fields.len()).saturating_add(field)
            }
            _ if subscripts.is_empty() => return read_matrix(stream, &header, prefix),
            _ => Err(make_subscript_error(selector, subscripts))?,
        };
        stream.skip_matrices(skip_count)?;
        if stream.enter_matrix()? == 0 {
            return Err(FileError::invalid_input(format!(
                "{} is empty",
                get_prefix(selector, subscripts)
            )));
        }
    }
}

fn read_matrix(
    stream: &mut ElementStream<'_>,
    header: &MatrixHeader,
    name: &str,
) -> Result<Array, FileError> {
    let numeric_type = NUMERIC_TYPES.iter().find(|entry| entry.class == header.class);
    match (numeric_type, header.class) {
        (Some(entry), _) => {
            let real = stream.read_numbers(Some(&header.shape))?;
            read_values(stream, header, real, entry.element)
        }
        (_, SPARSE_CLASS) => read_sparse(stream, header),
        (_, class) => Err(make_class_error(name, class == CHAR_CLASS)),
    }
}

/// Casts `real` to `element`, the type of its class, and reads the imaginary parts if there are
/// any.
fn read_values(
    stream: &mut ElementStream<'_>,
    header: &MatrixHeader,
    real: Array,
    element: ElementType,
) -> Result<Array, FileError> {
    use ElementType::*;
    if header.flags & COMPLEX_FLAG == 0 {
        return Ok(real.cast(if header.flags & LOGICAL_FLAG == 0 { element } else { Bool })?);
    }
    let (part_element, complex_element) =
        if element.needs_double() { (F64, ComplexF64) } else { (F32, ComplexF32) };
    let imaginary = stream.read_numbers(Some(real.shape()))?.cast(part_element)?;
    let real = real.cast(part_element)?;
    let mut values = Array::zeros(imaginary.shape(), complex_element)?;
    let count = real.shape().iter().product();
    interleave_chunks(real.as_bytes(), imaginary.as_bytes(), count, values.as_bytes_mut());
    Ok(values)
}

fn read_sparse(stream: &mut ElementStream<'_>, header: &MatrixHeader) -> Result<Array, FileError> {
    let mut rows = stream.read_sizes()?;
    let starts = stream.read_sizes()?;
    // Row indices and values may be stored up to the capacity `nzmax`, which exceeds `entry_count`.
    let capacity = rows.len();
    let entry_count = starts.last().copied().unwrap_or(0);
    rows.truncate(entry_count);
    let real = match header.flags & LOGICAL_FLAG {
        0 => stream.read_numbers(None)?,
        _ => stream.read_logicals([entry_count, capacity])?,
    };
    // MATLAB's sparse matrices are doubles. SciPy also stores 64-bit integers, which f64 would
    // round.
    let element = match real.element() {
        integer @ (ElementType::I64 | ElementType::U64) => integer,
        _ => ElementType::F64,
    };
    let values = read_values(stream, header, real, element)?;
    let values = values.gather_elements(0..rows.len().min(values.shape()[0]))?;
    Ok(SparseArray::from_columns(header.shape.clone(), rows, &starts, values)?.to_dense()?)
}
