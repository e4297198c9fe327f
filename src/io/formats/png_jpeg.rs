//! PNG and JPEG images. This is the only module that uses the image crate.

use std::io::Write;

use image::codecs::jpeg::{JpegDecoder, JpegEncoder};
use image::codecs::png::{PngDecoder, PngEncoder};
use image::{ColorType, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, Limits};

use super::jpeg;
use super::pixels::{self, ImageHeader};
use super::raw::MAX_DEFLATE_RATIO;
use super::source::Source;
use super::unsupported::ANIMATION_HINT;
use crate::FileError;
use crate::dynamic::{Array, Data, ElementType};
use crate::io::Format;

const JPEG_QUALITY: u8 = 95;

/// JPEG needs at least one bit for each block of 8 by 8 pixels.
const MAX_JPEG_PIXELS_PER_BIT: u64 = 64;

pub(in crate::io) fn read_image(
    source: &mut dyn Source,
    length: u64,
    format: Format,
) -> Result<Data, FileError> {
    let jpeg_bytes =
        (format == Format::Jpeg).then(|| jpeg::read_bytes(source, length)).transpose()?;
    let mut decoder = open_decoder(source, format)?;
    let colour = decoder.color_type();
    let (width, height) = decoder.dimensions();
    // Bound the allocation by the file's length. PNG needs at least one bit a pixel before
    // deflating.
    let max_pixel_count = 8
        * length
        * if format == Format::Jpeg { MAX_JPEG_PIXELS_PER_BIT } else { MAX_DEFLATE_RATIO };
    if u64::from(width) * u64::from(height) > max_pixel_count {
        let claim = format!("its header declares {height} by {width} pixels");
        return Err(FileError::corrupt(format!(
            "{claim}, more than its {length} bytes can encode"
        )));
    }
    let sample_count = usize::from(colour.channel_count());
    let mut array = Array::zeros(
        &[1, height as usize, width as usize, sample_count],
        get_element_type(colour),
    )?;
    let orientation = decoder.orientation()?.to_exif().into();
    match jpeg_bytes {
        Some(bytes) => {
            drop(decoder);
            jpeg::decode_pixels(bytes.as_bytes(), sample_count, array.as_bytes_mut())?;
        }
        None => decoder.read_image(array.as_bytes_mut()).map_err(add_error_advice)?,
    }
    let alpha_index = colour.has_alpha().then_some(sample_count - 1);
    pixels::into_data(pixels::apply_orientation(array, orientation)?, alpha_index, &[])
}

/// Reads the shape and the element type, without decoding pixels.
pub(in crate::io) fn read_header(
    source: &mut dyn Source,
    format: Format,
) -> Result<ImageHeader, FileError> {
    let mut decoder = open_decoder(source, format)?;
    let colour = decoder.color_type();
    let (mut width, mut height) = decoder.dimensions();
    if pixels::is_transposed(decoder.orientation()?.to_exif().into()) {
        (width, height) = (height, width);
    }
    let shape = [height as usize, width as usize, if colour.has_color() { 3 } else { 1 }];
    Ok(ImageHeader { shape, element: get_element_type(colour), stack: Vec::new() })
}

fn open_decoder(
    source: &mut dyn Source,
    format: Format,
) -> Result<Box<dyn ImageDecoder + '_>, FileError> {
    if format == Format::Jpeg {
        return Ok(Box::new(JpegDecoder::new(source).map_err(add_error_advice)?));
    }
    // The limits apply to the decoder's row buffers and metadata, not to the image size.
    let decoder = PngDecoder::with_limits(source, Limits::default()).map_err(add_error_advice)?;
    if decoder.is_apng()? {
        return Err(FileError::unsupported("an animated PNG", ANIMATION_HINT));
    }
    Ok(Box::new(decoder))
}

/// Appends conversion advice to a decoder error, unless it is an I/O error.
fn add_error_advice(error: ImageError) -> FileError {
    let advice = "open it in another program and save it as PNG";
    match error {
        ImageError::IoError(error) => error.into(),
        ImageError::Unsupported(error) => {
            FileError::unsupported(format!("a feature of the image ({error})"), advice)
        }
        error => FileError::malformed(format!("{error}: {advice}")),
    }
}

fn get_element_type(colour: ColorType) -> ElementType {
    if colour.bytes_per_pixel() > colour.channel_count() {
        ElementType::U16
    } else {
        ElementType::U8
    }
}

/// Writes 8-bit or 16-bit pixels `[H, W, sample_count]`, with 1 to 4 samples. If `sample_count` is
/// even, the last sample is alpha.
pub(in crate::io) fn write_image(
    target: &mut dyn Write,
    bytes: &[u8],
    [height, width, sample_count]: [usize; 3],
    format: Format,
) -> Result<(), FileError> {
    use ExtendedColorType::*;
    let is_16_bit = bytes.len() > height * width * sample_count;
    let colour = if is_16_bit { [L16, La16, Rgb16, Rgba16] } else { [L8, La8, Rgb8, Rgba8] };
    let width = width.try_into()?;
    let height = height.try_into()?;
    let colour = colour[sample_count - 1];
    Ok(match format {
        Format::Jpeg => JpegEncoder::new_with_quality(target, JPEG_QUALITY)
            .write_image(bytes, width, height, colour),
        _ => PngEncoder::new(target).write_image(bytes, width, height, colour),
    }?)
}
