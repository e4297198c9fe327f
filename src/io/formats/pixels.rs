//! Pixel operations that the image formats share, on arrays `[pages, H, W, samples]`.

use rayon::prelude::*;

use crate::dynamic::array::dense::to_fixed_order;
use crate::dynamic::array::element::WideValue;
use crate::dynamic::{Array, Data, ElementType, Form};
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::CHUNK_LEN;
use crate::{FileError, Result};

/// The metadata of an image file that can be read without decoding pixels.
pub(in crate::io) struct ImageHeader {
    /// `[H, W, channels]` after applying the orientation, excluding alpha.
    pub shape: [usize; 3],
    pub element: ElementType,
    /// The frame and slice counts of a TIFF stack.
    pub stack: Vec<usize>,
}

/// An axis that the pages of a stack span.
#[derive(Clone, Copy)]
pub(in crate::io) struct StackAxis {
    /// `t`, `z` or `c`, as in [`Axes`](crate::io::Axes).
    pub label: char,
    pub length: usize,
}

/// The BT.601 luma weights.
const RED_WEIGHT: f32 = 0.299;
const BLUE_WEIGHT: f32 = 0.114;
const GREEN_WEIGHT: f32 = 1.0 - RED_WEIGHT - BLUE_WEIGHT;

/// Converts Y′CbCr, with chroma centred on zero, to RGB.
#[inline]
pub(in crate::io) fn ycbcr_to_rgb([luma, blue, red]: [f32; 3]) -> [f32; 3] {
    let red = red * (2.0 - 2.0 * RED_WEIGHT);
    let blue = blue * (2.0 - 2.0 * BLUE_WEIGHT);
    [
        luma + red,
        luma - red * (RED_WEIGHT / GREEN_WEIGHT) - blue * (BLUE_WEIGHT / GREEN_WEIGHT),
        luma + blue,
    ]
}

/// The inverse of [`ycbcr_to_rgb`].
#[inline]
pub(in crate::io) fn rgb_to_ycbcr([red, green, blue]: [f32; 3]) -> [f32; 3] {
    let luma = RED_WEIGHT * red + GREEN_WEIGHT * green + BLUE_WEIGHT * blue;
    [luma, (blue - luma) * (0.5 / (1.0 - BLUE_WEIGHT)), (red - luma) * (0.5 / (1.0 - RED_WEIGHT))]
}

/// Returns the alpha of an opaque pixel: the maximum of an integer type, or else 1.
pub(in crate::io) fn get_full_scale(element: ElementType) -> f64 {
    use ElementType::*;
    let bits = 8 * element.size() as i32;
    match element {
        U8 | U16 | U32 | U64 => 2f64.powi(bits) - 1.0,
        I8 | I16 | I32 | I64 => 2f64.powi(bits - 1) - 1.0,
        _ => 1.0,
    }
}

/// Returns true if the EXIF `orientation` swaps height and width.
pub(in crate::io) fn is_transposed(orientation: u16) -> bool {
    matches!(orientation, 5..=8)
}

/// Transposes and flips `pixels` according to the EXIF `orientation`.
pub(in crate::io) fn apply_orientation(pixels: Array, orientation: u16) -> Result<Array> {
    let mut pixels =
        if is_transposed(orientation) { pixels.permute_axes(&[0, 2, 1, 3])? } else { pixels };
    let [_, height, width, sample_count] = to_fixed_order(pixels.shape())?;
    let pixel_len = sample_count * pixels.element().size();
    let mut reverse_items = |block_len: usize, item_len: usize| {
        for block in pixels.as_bytes_mut().chunks_exact_mut(block_len) {
            block.reverse();
            block.chunks_exact_mut(item_len).for_each(<[u8]>::reverse);
        }
    };
    if matches!(orientation, 2 | 3 | 6 | 7) {
        reverse_items(width * pixel_len, pixel_len);
    }
    if matches!(orientation, 3 | 4 | 7 | 8) {
        reverse_items(height * width * pixel_len, width * pixel_len);
    }
    Ok(pixels)
}

/// Applies `map_pixel` to each pixel in parallel. Each output pixel has `sample_count` samples of
/// type `element`.
pub(in crate::io) fn map_pixels(
    pixels: &Array,
    sample_count: usize,
    element: ElementType,
    map_pixel: &(dyn Fn(&[WideValue], &mut [WideValue]) + Sync),
) -> Result<Array> {
    let [pages, height, width, source_sample_count] = to_fixed_order(pixels.shape())?;
    let source_element = pixels.element();
    let mut result = Array::zeros(&[pages, height, width, sample_count], element)?;
    let pixels_per_chunk = CHUNK_LEN.div_ceil(source_sample_count);
    let targets =
        result.as_bytes_mut().par_chunks_mut(pixels_per_chunk * sample_count * element.size());
    targets
        .zip(
            pixels
                .as_bytes()
                .par_chunks(pixels_per_chunk * source_sample_count * source_element.size()),
        )
        .erase_joins()
        .for_each(|(target, bytes)| {
            let [mut input, mut output] = [source_sample_count, sample_count]
                .map(|length| vec![WideValue::ZERO; pixels_per_chunk * length]);
            source_element.load_values(bytes, &mut input);
            input
                .chunks(source_sample_count)
                .zip(output.chunks_mut(sample_count))
                .for_each(|(input, output)| map_pixel(input, output));
            element.store_values(&output, target);
        });
    Ok(result)
}

/// Converts `pixels` to labelled [`Data`]. Sample `alpha` is opacity, and `stack` has the labels
/// and lengths of the axes that the pages span.
pub(in crate::io) fn into_data(
    pixels: Array,
    alpha: Option<usize>,
    stack: &[StackAxis],
) -> Result<Data, FileError> {
    let [_, height, width, sample_count] = to_fixed_order(pixels.shape())?;
    let element = pixels.element();
    let (mut letters, mut shape): (String, Vec<_>) = stack
        .iter()
        .map(|axis| (axis.label, axis.length))
        .chain([('y', height), ('x', width)])
        .unzip();
    let channel_count = sample_count - usize::from(alpha.is_some());
    if letters.contains('c') && sample_count > 1 {
        return Err(FileError::unsupported(
            format!("a channel with {sample_count} samples per pixel"),
            "split its channels in ImageJ",
        ));
    }
    let (array, alpha) = match alpha {
        Some(sample_index) => {
            let (colours, alpha) = extract_sample(&pixels, sample_index)?;
            (colours, Some(alpha.reshape(&shape)?))
        }
        None => (pixels, None),
    };
    if channel_count > 1 {
        letters.push('c');
        shape.push(channel_count);
    }
    let form = Form { axes: Some(letters.parse()?), alpha, ..Form::new(element) };
    Ok(Data { array: array.reshape(&shape)?, form })
}

/// Returns `pixels` without the sample at `sample_index`, and that sample as a separate array.
fn extract_sample(pixels: &Array, sample_index: usize) -> Result<(Array, Array)> {
    let [pages, height, width, sample_count] = to_fixed_order(pixels.shape())?;
    let element = pixels.element();
    let mut remaining = Array::zeros(&[pages, height, width, sample_count - 1], element)?;
    let mut extracted = Array::zeros(&[pages, height, width], element)?;
    let size = element.size();
    let sample_offset = sample_index * element.size();
    let parts = remaining.as_bytes_mut().chunks_exact_mut((sample_count - 1) * size);
    let parts = parts.zip(extracted.as_bytes_mut().chunks_exact_mut(size));
    for (pixel, (remaining, extracted)) in
        pixels.as_bytes().chunks_exact(sample_count * size).zip(parts)
    {
        remaining[..sample_offset].copy_from_slice(&pixel[..sample_offset]);
        extracted.copy_from_slice(&pixel[sample_offset..][..size]);
        remaining[sample_offset..].copy_from_slice(&pixel[sample_offset + size..]);
    }
    Ok((remaining, extracted))
}
