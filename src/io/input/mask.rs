//! Reading masks, without the artifacts of lossy formats.

use std::path::Path;

use super::{Contents, decode};
use crate::dynamic::Data;
use crate::io::Format;
use crate::io::formats::pixels::{get_full_scale, rgb_to_ycbcr};
use crate::io::formats::source::OpenedInput;
use crate::io::formats::tiff;
use crate::io::formats::y4m::Sampling;
use crate::{FileError, Result};

/// The minimum peak value of a lossy mask, as a fraction of white. JPEG's quantization steps at
/// common qualities are larger than this, so darker marks cannot be separated from artifacts.
const MIN_PEAK_FRACTION: f32 = 1.0 / 32.0;

/// Reads a mask: [`read`](crate::io::read), with zero for every value that is not marked.
///
/// Lossless files are returned unchanged. JPEG, in a TIFF file too, and Y4M with subsampled chroma
/// spread small values around each mark. There a pixel becomes 1 if its luma exceeds half of the
/// file's maximum, or one of its channels exceeds half of white. Other pixels become 0.
///
/// # Errors
///
/// As for [`read`](crate::io::read), and if the marks of a lossy file are too dark to separate from
/// its artifacts.
pub fn read_mask(path: impl AsRef<Path>) -> Result<Data> {
    Contents::open_with(path.as_ref(), decode_mask)?.into_data()?.into_gamut()
}

fn decode_mask<'a>(
    mut input: OpenedInput<'a>,
    path: &Path,
    variable: Option<&str>,
) -> Result<Contents<'a>, FileError> {
    let is_jpeg = match input.format {
        Format::Tiff => tiff::is_jpeg_compressed(&mut *input.source)?,
        format => format == Format::Jpeg,
    };
    let mut contents = decode(input, path, variable)?;
    if let Contents::Data(data) = &mut contents {
        if data.form.axes.is_some() && !data.form.is_image() {
            // The channels of a table are separate masks, unlike the colours of an image. A single
            // column serves all channels.
            data.form.axes = None;
            if let [row_count, 1] = *data.array.shape() {
                data.array = data.array.clone().reshape(&[row_count])?;
            }
        }
        let sampling = data.form.video.as_deref().map(str::parse::<Sampling>).transpose()?;
        if is_jpeg || sampling.as_ref().is_some_and(Sampling::is_subsampled) {
            let white = sampling.map_or(get_full_scale(data.form.element), |video| video.white());
            binarize_pixels(data, white as f32)?;
        }
    }
    Ok(contents)
}

/// Thresholds `data` as [`read_mask`] describes. Luma decides first, since it has full resolution.
fn binarize_pixels(data: &mut Data, white: f32) -> Result<(), FileError> {
    let is_rgb = data.form.axes.as_ref().is_some_and(|axes| axes.as_str().ends_with('c'))
        && data.array.shape().last() == Some(&3);
    let channel_count = if is_rgb { 3 } else { 1 };
    let element = data.array.element();
    let pixel_len = channel_count * element.size();
    // Returns the luma and the largest channel.
    let measure_pixel = |bytes: &[u8]| {
        let mut rgb = [0.0f32; 3];
        element.load_values(bytes, &mut rgb[..channel_count]);
        (if is_rgb { rgb_to_ycbcr(rgb)[0] } else { rgb[0] }, rgb.into_iter().fold(0.0, f32::max))
    };
    let (max_luma, max_value) = (data.array.as_bytes().chunks(pixel_len).map(measure_pixel))
        .fold((0.0f32, 0.0f32), |max, pixel| (max.0.max(pixel.0), max.1.max(pixel.1)));
    if max_value > 0.0 && max_value < MIN_PEAK_FRACTION * white {
        return Err(FileError::invalid_input(format!(
            "the mask's maximum is {max_value} of {white}, too dark to separate from compression \
             artifacts: save it as PNG, or as white on black"
        )));
    }
    for pixel in data.array.as_bytes_mut().chunks_mut(pixel_len) {
        let (luma, value) = measure_pixel(pixel);
        let is_marked = luma > max_luma / 2.0 || value > white / 2.0;
        element.store_values(&[f32::from(is_marked); 3][..channel_count], pixel);
    }
    Ok(())
}
