//! Files of compressed tensors.

use std::io::Cursor;
use std::path::Path;

use super::compressed_v1::{add_version_1, read_version_1};
use super::impl_readers;
use crate::dynamic::stored::compressed::{Arrangement, Metadata, Payload};
use crate::dynamic::{
    Array, CompressedData, Data, ElementType, Form, LowRankOptions, Roles, StoredCompressed,
    compress_data,
};
use crate::io::input::Contents;
use crate::io::{Archive, Members, Output, with_path_context};
use crate::restore::Compression;
use crate::restore::compress::codec::Encoded;
use crate::support::memory;
use crate::{Error, FileError, Result};

const KIND: &str = "compressed";
const FORMAT_VERSION: i64 = 2;
/// The element types that a header can name, by their index plus 1. The order is part of the format.
const ELEMENT_TYPES: [ElementType; 12] = {
    use ElementType::*;
    [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]
};

/// Compresses `data` to the target in `compression`, as [`Compression::run_auto`] does. If `options`
/// set the rows, the columns or the transform, it uses that t-SVD.
///
/// A size or a ratio counts the whole file that
/// [`StoredCompressed::write`] creates, with its headers. Integer data is decompressed to integers
/// of its type. [`dynamic::decompress`](crate::dynamic::decompress) is the inverse.
///
/// ```
/// use tubal::dynamic::LowRankOptions;
/// use tubal::prelude::*;
///
/// let cube = Tensor::<f64, 3>::random([40, 30, 20], 0);
/// let target = Compression::to_bytes(10_000);
/// let compressed = tubal::io::compress(cube.into(), &target, &LowRankOptions::default())?;
/// assert!(compressed.file_bytes <= 10_000);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidParameter`] if the target size is below that of the headers, and the errors of
/// [`LowRankOptions::resolve_roles`] and [`Arranged::compress`](crate::io::Arranged::compress).
pub fn compress(
    data: Data,
    compression: &Compression,
    options: &LowRankOptions,
) -> Result<CompressedData> {
    compress_data(data, compression, options, count_header_bytes)
}

impl_readers!(
    /// Reads an NPZ file that holds a compressed tensor.
    StoredCompressed
);

impl StoredCompressed {
    fn decode(contents: Contents<'_>) -> Result<Self> {
        let Contents::Archive(mut archive) = contents else {
            return Err(Error::invalid_data(
                "compressed",
                "it is an array, not an NPZ file with a compressed tensor",
            ));
        };
        archive.with_path_context(|archive| {
            if !archive.has_header() {
                Err(FileError::invalid_input(
                    "it is not a compressed tensor: it has no format version",
                ))?;
            }
            archive.validate_versioned_header(KIND, FORMAT_VERSION)?;
            match archive.number("format_version")? > 1.0 {
                true => read_version_2(archive),
                false => read_version_1(archive),
            }
        })
    }

    /// Writes the tensor to an NPZ file.
    ///
    /// # Errors
    ///
    /// If `output` has another format, or the write fails.
    pub fn write(self, output: &Output) -> Result<()> {
        output.write_archive("a compressed tensor", &self.into_members())
    }

    /// Returns the contents of the file that [`write`](Self::write) creates.
    ///
    /// # Errors
    ///
    /// If serialization fails.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let mut file = Cursor::new(Vec::new());
        with_path_context(Path::new(crate::io::IN_MEMORY_PATH), || {
            self.into_members().write_npz(&mut file)
        })?;
        Ok(file.into_inner())
    }

    /// Returns the size in bytes of a file with these `roles` and `form`, excluding the tensor's
    /// [`bytes`](Self::bytes).
    ///
    /// # Errors
    ///
    /// If serializing the metadata fails.
    pub fn overhead(roles: Roles, form: Form) -> Result<usize> {
        let arrangement = Arrangement::Requested { roles, is_dct: false };
        count_header_bytes(Metadata::new(arrangement, Some(form), ElementType::F64, None))
    }

    fn into_members(self) -> Members {
        let Self { metadata, payload } = self;
        match payload {
            Payload::Version1 { terms, float_vectors, error } => {
                let members = Members::default().with_header(KIND).with_form(metadata.form);
                add_version_1(members, metadata.arrangement, terms, float_vectors, error)
            }
            Payload::Version2(encoded) => to_version_2(metadata, encoded),
        }
    }
}

fn count_header_bytes(metadata: Metadata) -> Result<usize> {
    let payload = Payload::Version2(Encoded { words: Vec::new(), triplet_count: 0, error: 0.0 });
    Ok(StoredCompressed { metadata, payload }.into_bytes()?.len())
}

/// Each member of an NPZ file takes about 300 bytes, so the header's fields precede the coded words
/// in one array.
fn to_version_2(metadata: Metadata, encoded: Encoded) -> Members {
    let Metadata { arrangement, form, precision, integer_element, nodata } = metadata;
    let to_code = |element| {
        ELEMENT_TYPES
            .iter()
            .position(|&known| Some(known) == element)
            .map_or(0, |index| index as u8 + 1)
    };
    let (transform, axis_lists) = match arrangement {
        Arrangement::Original(shape) => (0, vec![shape]),
        Arrangement::Requested { roles, is_dct } => {
            (1 + u8::from(is_dct), vec![roles.shape, roles.rows, roles.columns])
        }
    };
    let element = form.as_ref().map(|form| form.element);
    let [element, precision, integer_element] =
        [element, Some(precision), integer_element].map(to_code);
    let codes = [element, precision, integer_element, transform, nodata.is_some().into(), 0, 0, 0];
    let mut fields = vec![
        u64::from_le_bytes(codes),
        nodata.unwrap_or_default().to_bits(),
        encoded.error.to_bits(),
        encoded.triplet_count as u64,
    ];
    for list in axis_lists {
        fields.extend([list.len()].into_iter().chain(list).map(|value| value as u64));
    }
    let mut words = memory::with_capacity(2 * fields.len() + encoded.words.len());
    words.extend(fields.into_iter().flat_map(|field| [field as u32, (field >> 32) as u32]));
    words.extend(encoded.words);
    Members::default()
        .with_versioned_header(KIND, FORMAT_VERSION)
        .with_form(form.filter(|form| *form != Form::new(form.element)))
        .array("data", Array::new(&[words.len()], ElementType::U32, words))
}

fn read_version_2(archive: &mut Archive) -> Result<StoredCompressed, FileError> {
    let mut words: Vec<u32> = archive.array("data")?.into_vec(ElementType::U32)?;
    let malformed = || FileError::malformed("the header in its member \"data\" is invalid");
    let mut fields =
        words.as_chunks().0.iter().map(|&[low, high]| u64::from(low) | u64::from(high) << 32);
    let [codes, nodata, error, triplet_count] =
        std::array::from_fn(|_| fields.next().ok_or_else(malformed));
    let [element, precision, integer_element, transform, has_nodata, ..] = codes?.to_le_bytes();
    let [element, precision, integer_element] = [element, precision, integer_element].map(|code| {
        code.checked_sub(1)
            .map(|index| ELEMENT_TYPES.get(usize::from(index)).copied().ok_or_else(malformed))
            .transpose()
    });
    let mut read_list = || {
        let len = fields.next()?;
        (0..len).map(|_| usize::try_from(fields.next()?).ok()).collect::<Option<Vec<_>>>()
    };
    let shape = read_list()
        .filter(|shape| !shape.is_empty() && !shape.contains(&0))
        .ok_or_else(malformed)?;
    let arrangement = match transform {
        0 => Arrangement::Original(shape),
        1 | 2 => {
            let [rows, columns] = std::array::from_fn(|_| read_list().ok_or_else(malformed));
            Arrangement::Requested {
                roles: Roles::new(&shape, &rows?, &columns?)?,
                is_dct: transform == 2,
            }
        }
        _ => return Err(malformed()),
    };
    let header_len = 2 * (words.len() / 2 - fields.len());
    words.drain(..header_len);
    let metadata = Metadata {
        arrangement,
        form: archive.read_form()?.or(element?.map(Form::new)),
        precision: precision?.ok_or_else(malformed)?,
        integer_element: integer_element?,
        nodata: (has_nodata != 0).then_some(f64::from_bits(nodata?)),
    };
    let encoded =
        Encoded { words, triplet_count: triplet_count? as usize, error: f64::from_bits(error?) };
    Ok(StoredCompressed { metadata, payload: Payload::Version2(encoded) })
}
