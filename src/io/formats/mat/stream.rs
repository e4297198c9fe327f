//! A sequential reader of the data elements of one variable.

use std::io::{self, Read, Take};

use flate2::bufread::ZlibDecoder;

use super::{COMPRESSED_TAG, MATRIX_TAG, NUMERIC_TYPES};
use crate::FileError;
use crate::dynamic::array::sparse;
use crate::dynamic::{Array, ElementType};
use crate::io::formats::raw::{self, MAX_DEFLATE_RATIO};
use crate::io::formats::source::Source;
use crate::support::memory;

/// The tag of UTF-8 text, which some writers use for names.
const UTF_8_TAG: u32 = 16;

/// The header of a numeric element. `length` and `alignment` are in bytes.
struct Tag {
    element: ElementType,
    length: usize,
    alignment: usize,
}

pub(super) struct ElementStream<'a> {
    bytes: Take<Box<dyn Read + 'a>>,
    is_byte_swapped: bool,
}

impl<'a> ElementStream<'a> {
    /// Opens the variable at the position of `source`, which has `remaining_len` bytes left. Also
    /// returns the variable's length in the file, in bytes.
    pub fn open(
        source: &'a mut dyn Source,
        remaining_len: u64,
        is_byte_swapped: bool,
    ) -> Result<(Self, u64), FileError> {
        let kind = read_word(source, is_byte_swapped)?;
        let length = read_word(source, is_byte_swapped)?;
        raw::ensure_bytes_available(
            &[length as usize],
            ElementType::U8,
            remaining_len.saturating_sub(8),
        )?;
        let length = u64::from(length);
        let stored = source.take(length);
        let (bytes, max_len): (Box<dyn Read>, _) = match kind {
            MATRIX_TAG => (Box::new(stored), length),
            COMPRESSED_TAG => (Box::new(ZlibDecoder::new(stored)), length * MAX_DEFLATE_RATIO),
            _ => return Err(make_tag_error("a variable", kind)),
        };
        let mut stream = Self { bytes: bytes.take(max_len), is_byte_swapped };
        if kind == COMPRESSED_TAG {
            stream.enter_matrix()?;
        }
        Ok((stream, 8 + length))
    }

    /// Reads the tag of the next matrix, and returns the matrix's length in bytes.
    pub fn enter_matrix(&mut self) -> Result<u64, FileError> {
        match (self.read_word()?, self.read_word()?) {
            (MATRIX_TAG, length) => Ok(length.into()),
            (kind, _) => Err(make_tag_error("a matrix", kind)),
        }
    }

    pub fn skip_matrices(&mut self, count: usize) -> Result<(), FileError> {
        for _ in 0..count {
            let length = self.enter_matrix()?;
            self.skip_bytes(length)?;
        }
        Ok(())
    }

    /// Reads to the end, where a deflated variable has its checksum.
    pub fn skip_to_end(mut self) -> Result<(), FileError> {
        self.skip_bytes(u64::MAX)
    }

    /// Reads the next data element in its stored type, with `shape`, or as a vector if that is
    /// `None`.
    pub fn read_numbers(&mut self, shape: Option<&[usize]>) -> Result<Array, FileError> {
        let tag = self.read_tag()?;
        self.read_payload(tag, shape)
    }

    /// Reads the values of a logical sparse matrix. MATLAB tags them as doubles but writes one byte
    /// each, so a payload whose length in bytes is one of `value_counts` is read as bytes.
    pub fn read_logicals(&mut self, value_counts: [usize; 2]) -> Result<Array, FileError> {
        let tag = self.read_tag()?;
        let element =
            if value_counts.contains(&tag.length) { ElementType::U8 } else { tag.element };
        self.read_payload(Tag { element, ..tag }, None)
    }

    fn read_tag(&mut self) -> Result<Tag, FileError> {
        // In the small data element format (up to four bytes), the length shares a word with the
        // tag.
        let (kind, length, alignment) = match self.read_word()? {
            kind @ ..=0xffff => (kind, self.read_word()? as usize, 8),
            packed => (packed & 0xffff, packed as usize >> 16, 4),
        };
        let element =
            NUMERIC_TYPES.iter().find(|entry| entry.tag == kind).map(|entry| entry.element);
        let element = element.or((kind == UTF_8_TAG).then_some(ElementType::U8));
        let element = element.ok_or_else(|| make_tag_error("numbers", kind))?;
        Ok(Tag { element, length, alignment })
    }

    fn read_payload(&mut self, tag: Tag, shape: Option<&[usize]>) -> Result<Array, FileError> {
        let Tag { element, length, alignment } = tag;
        let vector_shape = [length / element.size()];
        let shape = shape.unwrap_or(&vector_shape);
        if memory::count_elements::<u8>(shape)?.checked_mul(element.size()) != Some(length) {
            let claim = format!("its header declares {element} {shape:?}");
            return Err(FileError::corrupt(format!("{claim}, but {length} bytes follow")));
        }
        raw::ensure_bytes_available(shape, element, self.bytes.limit())?;
        let array = raw::read_column_major(&mut self.bytes, shape, element, self.is_byte_swapped)?;
        self.skip_bytes((length.next_multiple_of(alignment) - length) as u64)?;
        Ok(array)
    }

    /// Reads the next data element as lengths, indices or flags.
    pub fn read_sizes(&mut self) -> Result<Vec<usize>, FileError> {
        sparse::to_indices(self.read_numbers(None)?, "a list of sizes")
    }

    /// Reads the next data element as NUL-padded names of `width` bytes each.
    pub fn read_names(&mut self, width: usize) -> Result<Vec<String>, FileError> {
        let decode_name = |bytes: &[u8]| {
            let name_bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
            String::from_utf8_lossy(name_bytes).into_owned()
        };
        Ok(self.read_numbers(None)?.as_bytes().chunks(width.max(1)).map(decode_name).collect())
    }

    fn read_word(&mut self) -> io::Result<u32> {
        read_word(&mut self.bytes, self.is_byte_swapped)
    }

    fn skip_bytes(&mut self, length: u64) -> Result<(), FileError> {
        io::copy(&mut self.bytes.by_ref().take(length), &mut io::sink())?;
        Ok(())
    }
}

fn read_word(source: &mut (impl Read + ?Sized), is_byte_swapped: bool) -> io::Result<u32> {
    let mut bytes = [0; 4];
    source.read_exact(&mut bytes)?;
    let value = u32::from_ne_bytes(bytes);
    Ok(if is_byte_swapped { value.swap_bytes() } else { value })
}

fn make_tag_error(expected: &str, kind: u32) -> FileError {
    FileError::corrupt(format!("it has an element of type {kind} instead of {expected}"))
}
