//! A decoder that returns the samples of every page as they are stored.
//!
//! The tiff crate rejects palettes, drops the extra samples of colour pages, and inverts only some
//! white-is-zero pages. It does none of that to a black-is-zero page, so each page's tag is patched
//! to black-is-zero. Its LZW decoder can fail on a tile that it crops, so the width is patched to a
//! multiple of the tile width.

use std::io::{self, Read, Seek, SeekFrom};

use tiff::decoder::Limits;
use tiff::tags::{ByteOrder, PhotometricInterpretation, Tag, Type};

use crate::FileError;
use crate::io::formats::source::Source;

pub(super) type Decoder<'a> = tiff::decoder::Decoder<PatchedSource<'a>>;

/// A source in which `patches` overrides the bytes at some offsets.
pub(super) struct PatchedSource<'a> {
    source: &'a mut dyn Source,
    position: u64,
    patches: Vec<(u64, u8)>,
    is_big_tiff: bool,
}

/// Opens a decoder at the first page, with no limit on the size of a strip.
pub(super) fn open_decoder(source: &mut dyn Source) -> Result<Decoder<'_>, FileError> {
    let is_big_tiff = source.fill_buf()?.iter().take(4).any(|&byte| byte == b'+');
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = usize::MAX;
    Ok(Decoder::new(PatchedSource { source, position: 0, patches: Vec::new(), is_big_tiff })?
        .with_limits(limits))
}

/// Seeks to the page `index`, which the decoder has already visited, and patches its photometric
/// interpretation and width.
pub(super) fn seek_to_page(decoder: &mut Decoder<'_>, index: usize) -> Result<(), FileError> {
    decoder.seek_to_image(index)?;
    let width = decoder.dimensions()?.0.checked_next_multiple_of(decoder.chunk_dimensions().0);
    let black_is_zero = PhotometricInterpretation::BlackIsZero.to_u16().into();
    let mut changes = vec![
        (
            Tag::ImageWidth,
            width.ok_or_else(|| {
                FileError::malformed(
                    "its width overflows when padded to a multiple of the tile width",
                )
            })?,
        ),
        (Tag::PhotometricInterpretation, black_is_zero),
    ];
    let is_big_endian = decoder.byte_order() == ByteOrder::BigEndian;
    let encode_integer = |value: u32, size: usize| match is_big_endian {
        true => u64::from(value).to_be_bytes()[8 - size..].to_vec(),
        false => u64::from(value).to_le_bytes()[..size].to_vec(),
    };
    // An IFD is an entry count, then entries of a tag, a type, a count, and a value field as wide
    // as that count field.
    let (entry_count_len, field_len) = if decoder.inner().is_big_tiff { (8, 8) } else { (2, 4) };
    let mut offset =
        decoder.ifd_pointer().ok_or_else(|| FileError::malformed("it has no pages"))?.0
            + entry_count_len;
    decoder.goto_offset_u64(offset)?;
    let entry = &mut [0; 20][..4 + 2 * field_len];
    let mut patches = Vec::new();
    while !changes.is_empty() {
        decoder.inner().read_exact(entry)?;
        for (_, value) in
            changes.extract_if(.., |(tag, _)| entry[..2] == encode_integer(tag.to_u16().into(), 2))
        {
            let long_entry = [
                encode_integer(Type::LONG.to_u16().into(), 2),
                encode_integer(1, field_len),
                encode_integer(value, 4),
            ];
            patches.extend((offset + 2..).zip(long_entry.concat()));
        }
        offset += entry.len() as u64;
    }
    decoder.inner().patches = patches;
    let result = decoder.seek_to_image(index);
    decoder.inner().patches.clear();
    Ok(result?)
}

impl Read for PatchedSource<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position;
        let count = self.source.read(buffer)?;
        self.position += count as u64;
        for &(offset, byte) in &self.patches {
            if (start..self.position).contains(&offset) {
                buffer[(offset - start) as usize] = byte;
            }
        }
        Ok(count)
    }
}

impl Seek for PatchedSource<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.source.seek(to)?;
        Ok(self.position)
    }
}
