//! Strict JPEG decoding. The image crate runs zune-jpeg in lenient mode, which fills in missing
//! data without an error.

mod progressive;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::raw;
use super::source::Source;
use crate::FileError;
use crate::dynamic::{Array, ElementType};

/// Reads the `length` bytes of `source` and rewinds it. A truncated file is an error.
pub(in crate::io) fn read_bytes(source: &mut dyn Source, length: u64) -> Result<Array, FileError> {
    let bytes = raw::read_row_major(source, &[length.try_into()?], ElementType::U8, false)?;
    if !has_end_marker(bytes.as_bytes()) {
        return Err(FileError::truncated("no JPEG end-of-image marker"));
    }
    source.rewind()?;
    Ok(bytes)
}

/// Decodes the file `bytes` into `pixels`, of shape `[H, W, sample_count]`.
pub(in crate::io) fn decode_pixels(
    bytes: &[u8],
    sample_count: usize,
    pixels: &mut [u8],
) -> Result<(), FileError> {
    let color_spaces = [ColorSpace::Luma, ColorSpace::LumaA, ColorSpace::RGB, ColorSpace::RGBA];
    let options = DecoderOptions::default()
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(color_spaces[sample_count - 1]);
    // Padding between header segments is common and loses no data, so only the scans are strict.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(FileError::from_codec)?;
    decoder.set_options(options.set_strict_mode(true));
    let cause = match decoder.decode_into(pixels) {
        Ok(()) if progressive::has_consistent_scans(bytes) => return Ok(()),
        Ok(()) => "a progressive scan has too few or too many blocks".into(),
        Err(error) => error.to_string(),
    };
    Err(FileError::corrupt(format!("the JPEG scan data is corrupt ({})", cause.trim())))
}

/// Returns true if an end-of-image marker follows the first scan. Earlier segments are skipped,
/// because a thumbnail has its own marker.
fn has_end_marker(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    let mut rest = &bytes[2..];
    while let [0xff, marker @ ..=0xfe, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == END_OF_IMAGE)
}
