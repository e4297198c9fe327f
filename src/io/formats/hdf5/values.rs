//! Reading the numbers of an HDF5 dataset or attribute.

use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, Hdf5File};

use crate::FileError;
use crate::dynamic::{Array, ElementType};
use crate::io::formats::raw;
use crate::io::formats::unsupported::HDF5_HINT;

/// The size in bytes of the reads of a contiguous dataset.
const READ_LEN: usize = 1 << 22;

/// How the numbers of a datatype are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Encoding {
    /// The type of a number, or of each part of a complex number.
    part: ElementType,
    is_complex: bool,
    is_byte_swapped: bool,
}

impl Encoding {
    /// Returns `None` unless `datatype` is a number of a supported type.
    pub fn new(datatype: &Datatype) -> Option<Self> {
        let (kind, size, byte_order) = match datatype {
            Datatype::FixedPoint { size, signed: true, byte_order } => ('i', size, byte_order),
            Datatype::FixedPoint { size, byte_order, .. }
            | Datatype::Bitfield { size, byte_order } => ('u', size, byte_order),
            Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
            Datatype::Enum { base, members } => {
                let encoding = Self::new(base)?;
                // h5py stores booleans as this enumeration.
                let is_bool = (members.iter().map(|member| (&*member.name, &*member.value)))
                    .eq([("FALSE", &[0u8][..]), ("TRUE", &[1])]);
                return Some(if is_bool {
                    Self { part: ElementType::Bool, ..encoding }
                } else {
                    encoding
                });
            }
            Datatype::Compound { size, fields } => {
                let [real, imaginary] = &fields[..] else { return None };
                let encoding = Self::new(&real.datatype).filter(|encoding| !encoding.is_complex)?;
                let part_size = encoding.part.size() as u32;
                let names = [real, imaginary].map(|field| field.name.to_lowercase());
                let is_complex =
                    [["r", "i"], ["re", "im"], ["real", "imag"]].iter().any(|pair| names == *pair)
                        && real.datatype == imaginary.datatype
                        && [real.byte_offset, imaginary.byte_offset, *size]
                            == [0, part_size, 2 * part_size];
                return is_complex.then_some(Self { is_complex, ..encoding });
            }
            _ => return None,
        };
        let code = format!("{kind}{size}");
        Some(Self {
            part: *ElementType::ALL.iter().find(|element| element.type_code() == code)?,
            is_complex: false,
            is_byte_swapped: (*byte_order == ByteOrder::BigEndian) != cfg!(target_endian = "big"),
        })
    }

    /// Returns an array of `shape`, whose stored bytes `read_bytes` supplies.
    fn decode(
        self,
        shape: &[u64],
        read_bytes: impl FnOnce(&mut [u8]) -> Result<(), FileError>,
    ) -> Result<Array, FileError> {
        use ElementType::*;
        let shape: Vec<usize> =
            shape.iter().map(|&length| length.try_into()).collect::<Result<_, _>>()?;
        let (float, complex) =
            if self.part.needs_double() { (F64, ComplexF64) } else { (F32, ComplexF32) };
        let needs_cast = self.is_complex && self.part != float;
        let mut array = match (self.is_complex, needs_cast) {
            (false, _) => Array::zeros(&shape, self.part)?,
            (true, false) => Array::zeros(&shape, complex)?,
            (true, true) => Array::zeros(&[&shape[..], &[2]].concat(), self.part)?,
        };
        read_bytes(array.as_bytes_mut())?;
        if self.is_byte_swapped {
            raw::swap_byte_order(&mut array);
        }
        if needs_cast {
            let parts = array.cast(float)?;
            array = Array::zeros(&shape, complex)?;
            array.as_bytes_mut().copy_from_slice(parts.as_bytes());
        }
        Ok(array)
    }
}

/// Returns the value of `attribute`, or `None` unless it is numeric.
pub(in crate::io::formats) fn read_attribute(attribute: &Attribute) -> Option<Array> {
    let encoding = Encoding::new(&attribute.datatype).filter(|encoding| !encoding.is_complex)?;
    let count = attribute.num_elements().ok()?;
    let bytes = attribute
        .raw_data
        .get(..usize::try_from(count).ok()?.checked_mul(encoding.part.size())?)?;
    let copy_bytes = |target: &mut [u8]| {
        target.copy_from_slice(bytes);
        Ok(())
    };
    encoding.decode(&[count], copy_bytes).ok()
}

/// Reads `dataset` with its axes in the order of the file.
pub(in crate::io::formats) fn read_dataset(
    file: &Hdf5File,
    dataset: &Dataset,
) -> Result<Array, FileError> {
    let name = dataset.name();
    let Some(encoding) = Encoding::new(dataset.dtype()) else {
        let description = match dataset.dtype() {
            Datatype::String { .. } | Datatype::VarLen { .. } => "text or sequences",
            Datatype::Compound { .. } => "records",
            _ => "a type that is not a plain number",
        };
        let feature = format!("the dataset {name:?} of {description}");
        return Err(FileError::unsupported(feature, HDF5_HINT));
    };
    if !has_standard_bit_layout(&dataset.raw_datatype()?, encoding.part) {
        let feature = format!("the dataset {name:?} of numbers with a custom bit layout");
        return Err(FileError::unsupported(feature, HDF5_HINT));
    }
    let header = file.get_or_parse_header(dataset.address())?;
    let layout = header.messages.iter().find_map(|message| match message {
        HdfMessage::DataLayout(message) => Some(&message.layout),
        _ => None,
    });
    if layout.is_some_and(|layout| has_wider_chunk_index(layout, dataset)) {
        let feature =
            format!("the dataset {name:?}, whose finite maximum shape exceeds its shape,");
        return Err(FileError::unsupported(feature, HDF5_HINT));
    }
    encoding.decode(dataset.shape(), |target| {
        // The crate would hold a second copy of a contiguous dataset.
        let address = match layout {
            Some(&DataLayout::Contiguous { address, size })
                if size == target.len() as u64 && address < file.storage().len() =>
            {
                address
            }
            _ => return Ok(dataset.read_raw_bytes_into(target)?),
        };
        for (block, offset) in target.chunks_mut(READ_LEN).zip((address..).step_by(READ_LEN)) {
            block.copy_from_slice(&file.storage().read_range(offset, block.len())?);
        }
        Ok(())
    })
}

/// Checks the fields of a datatype `message` that the crate ignores. They differ for the integers
/// of the N-bit filter, and for bfloat16.
fn has_standard_bit_layout(message: &[u8], element: ElementType) -> bool {
    const INTEGER_CLASS: u8 = 0;
    const FLOAT_CLASS: u8 = 1;
    let bit_count = 8 * element.size() as u8;
    let exponent_len = match bit_count {
        16 => 5,
        32 => 8,
        _ => 11,
    };
    // The properties start at byte 8: the bit offset and the precision, and for floats the
    // position and the length of the exponent.
    let uses_all_bits = message.get(8..12) == Some(&[0, 0, bit_count, 0]);
    match message.first().map(|byte| byte & 0x0f) {
        Some(INTEGER_CLASS) => uses_all_bits,
        Some(FLOAT_CLASS) => uses_all_bits && message.get(13) == Some(&exponent_len),
        _ => true,
    }
}

/// Returns true if the chunks are indexed by their position in the maximum shape, and that differs
/// from their position in the shape, which hdf5-reader 0.13 assumes.
fn has_wider_chunk_index(layout: &DataLayout, dataset: &Dataset) -> bool {
    use ChunkIndexing::{FixedArray, Implicit};
    let DataLayout::Chunked { dims, chunk_indexing: Some(FixedArray { .. } | Implicit), .. } =
        layout
    else {
        return false;
    };
    let axes = dataset.shape().iter().zip(dataset.max_dims().unwrap_or_default()).zip(dims);
    axes.skip(1).any(|((length, max_length), &chunk_len)| {
        let chunk_len = u64::from(chunk_len.max(1));
        length.div_ceil(chunk_len) != max_length.div_ceil(chunk_len)
    })
}
