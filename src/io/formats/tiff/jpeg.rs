//! JPEG-compressed strips and tiles. The tiff crate's decoder limits their sides to 16,384 pixels.

use tiff::tags::Tag;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::decoder::Decoder;
use super::{REWRITE_COMMAND, read_tag_bytes};
use crate::FileError;
use crate::dynamic::ElementType;
use crate::io::formats::raw;
use crate::support::memory;

/// The value of the tag `Compression`.
pub(super) const COMPRESSION: u16 = 7;

/// The length of the markers that start and end a JPEG stream.
const MARKER_LEN: usize = 2;

/// Fills `target` with the first rows of the chunk at `[offset, byte_count]`, without colour
/// conversion. Each row must have `row_len` bytes.
pub(super) fn decode_chunk(
    decoder: &mut Decoder<'_>,
    [offset, byte_count]: [u64; 2],
    row_len: usize,
    target: &mut [u8],
) -> Result<(), FileError> {
    let tables = read_tag_bytes(decoder, Tag::JPEGTables)?;
    decoder.goto_offset_u64(offset)?;
    let chunk =
        raw::read_row_major(decoder.inner(), &[byte_count.try_into()?], ElementType::U8, false)?;
    // Shared tables are a stream of their own: join the two without the inner end and start
    // markers.
    let stream = match tables.len().checked_sub(MARKER_LEN) {
        Some(end) => [&tables[..end], chunk.as_bytes().get(MARKER_LEN..).unwrap_or(&[])].concat(),
        None => chunk.as_bytes().to_vec(),
    };

    let max_side = usize::from(u16::MAX);
    let options = DecoderOptions::default()
        .set_max_width(max_side)
        .set_max_height(max_side)
        .set_strict_mode(true);
    let describe_error = |error| {
        FileError::malformed(format!(
            "cannot decode its JPEG data ({error}). To convert it: {REWRITE_COMMAND}"
        ))
    };
    // A slice, as for JPEG files, so that the decoder is compiled once.
    let mut jpeg = JpegDecoder::new_with_options(ZCursor::new(stream.as_slice()), options);
    jpeg.decode_headers().map_err(describe_error)?;
    let (space, info) = jpeg
        .input_colorspace()
        .zip(jpeg.info())
        .ok_or_else(|| FileError::malformed("no JPEG frame header"))?;
    jpeg.set_options(options.jpeg_set_out_colorspace(space));

    let height = usize::from(info.height);
    let expected_height = target.len() / row_len;
    if height < expected_height || jpeg.output_buffer_size() != Some(height * row_len) {
        let width = info.width;
        Err(FileError::malformed(format!(
            "a JPEG chunk of {height} by {width} pixels does not match the {expected_height} rows \
             of {row_len} bytes in its tags. To convert it: {REWRITE_COMMAND}"
        )))?;
    }
    let mut rows: Vec<u8> = memory::zeroed(&[height, row_len])?;
    jpeg.decode_into(&mut rows).map_err(describe_error)?;
    target.copy_from_slice(&rows[..target.len()]);
    Ok(())
}
