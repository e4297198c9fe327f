//! Conversion between a frame's luma and chroma planes and RGB pixels.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_traits::AsPrimitive;
use rayon::prelude::*;

use super::sampling::{RangeMap, Sampling};
use crate::dynamic::ElementType;
use crate::io::formats::pixels::{rgb_to_ycbcr, ycbcr_to_rgb};
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::CHUNK_LEN;

/// The distance outside `0..=white` up to which a rounded value is clipped and still counts as in
/// gamut. Quantizing an RGB colour to Y′CbCr causes errors this large.
const GAMUT_TOLERANCE: f32 = 1.0;

/// The type of a Y′CbCr or RGB sample. The signed types represent RGB values outside the gamut.
pub(super) trait Sample: Pod + Send + Sync + AsPrimitive<f32> {
    const IS_SIGNED: bool;

    /// Rounds `value`, and clips it to the range from 0 to `white` if the type is unsigned.
    fn quantize(value: f32, white: f32) -> Self;
}

macro_rules! impl_sample {
    ($($type:ty),+) => {$(
        impl Sample for $type {
            const IS_SIGNED: bool = <$type>::MIN != 0;

            #[inline]
            fn quantize(value: f32, white: f32) -> Self {
                if Self::IS_SIGNED { (value + 0.5f32.copysign(value)) as Self } else { (value + 0.5).min(white) as Self }
            }
        }
    )+};
}

impl_sample!(u8, u16, i16, i32);

/// Calls `$function::<sample type, pixel type>`, for pixels of type `$element`.
macro_rules! dispatch {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element {
            ElementType::U8 => $function::<u8, u8> $arguments,
            ElementType::I16 => $function::<u8, i16> $arguments,
            ElementType::U16 => $function::<u16, u16> $arguments,
            _ => $function::<u16, i32> $arguments,
        }
    };
}

/// Fills `pixels` `[H, W, channels]` of type `element`, the sampling's normal or extended type.
/// Chroma is upsampled by replication. Returns false if a value was clipped by more than
/// [`GAMUT_TOLERANCE`].
pub(super) fn decode_frame(
    planes: &[u8],
    size: [usize; 2],
    sampling: &Sampling,
    element: ElementType,
    pixels: &mut [u8],
) -> bool {
    dispatch!(element, decode_frame_as(planes, size, sampling, pixels))
}

/// Fills `planes` from `pixels` `[H, W, samples]` of type `element`, the sampling's normal or
/// extended type. Chroma is downsampled with a box filter.
pub(super) fn encode_frame(
    pixels: &[u8],
    element: ElementType,
    page_shape: [usize; 3],
    sampling: &Sampling,
    planes: &mut [u8],
) {
    dispatch!(element, encode_frame_as(pixels, page_shape, sampling, planes))
}

fn decode_frame_as<T: Sample, P: Sample>(
    planes: &[u8],
    size: [usize; 2],
    sampling: &Sampling,
    pixels: &mut [u8],
) -> bool {
    let [height, width] = size;
    let [chroma_height, chroma_width] = sampling.chroma_shape(size);
    let (luma, chroma) = cast_slice::<u8, T>(planes).split_at(height * width);
    let [decode_luma, decode_chroma] =
        sampling.get_range_maps().map(|RangeMap { offset, gain }| {
            let factor = 1.0 / gain;
            move |value: T| (value.as_() - offset) * factor
        });
    let white = sampling.white() as f32;
    let lines = cast_slice_mut::<u8, P>(pixels).par_chunks_mut(width * sampling.channels());
    lines.enumerate().with_min_len(CHUNK_LEN.div_ceil(width)).erase_joins().all(|(y, line)| {
        let luma = &luma[y * width..][..width];
        let mut is_in_gamut = true;
        let mut quantize = |value: f32| {
            is_in_gamut &= (value - white / 2.0).abs() < white / 2.0 + GAMUT_TOLERANCE + 0.5;
            P::quantize(value, white)
        };
        if let Some([_, column_shift]) = sampling.chroma {
            let chroma_row = sampling.get_chroma_row(y, height);
            let [blue, red] = [0, chroma_height]
                .map(|top| &chroma[(top + chroma_row) * chroma_width..][..chroma_width]);
            for (x, (pixel, &luma)) in line.as_chunks_mut().0.iter_mut().zip(luma).enumerate() {
                let ycbcr = [
                    decode_luma(luma),
                    decode_chroma(blue[x >> column_shift]),
                    decode_chroma(red[x >> column_shift]),
                ];
                *pixel = ycbcr_to_rgb(ycbcr).map(&mut quantize);
            }
        } else {
            line.iter_mut()
                .zip(luma)
                .for_each(|(pixel, &grey)| *pixel = quantize(decode_luma(grey)));
        }
        is_in_gamut || P::IS_SIGNED
    })
}

fn encode_frame_as<T: Sample, P: Sample>(
    pixels: &[u8],
    page_shape: [usize; 3],
    sampling: &Sampling,
    planes: &mut [u8],
) {
    let [height, width, samples] = page_shape;
    let pixels = cast_slice::<u8, P>(pixels);
    let [chroma_height, chroma_width] = sampling.chroma_shape([height, width]);
    let (luma, rest) = cast_slice_mut::<u8, T>(planes).split_at_mut(height * width);
    let (chroma, alpha) = rest.split_at_mut(2 * chroma_height * chroma_width);
    let white = sampling.white() as f32;
    let [encode_luma, encode_chroma] =
        (sampling.get_range_maps()).map(|RangeMap { offset, gain }| {
            move |value: f32| T::quantize(offset + gain * value, white)
        });
    let channel_stride = usize::from(sampling.chroma.is_some());
    let get_ycbcr = |y: usize, x: usize| {
        rgb_to_ycbcr(
            [0, channel_stride, 2 * channel_stride]
                .map(|component| pixels[(y * width + x) * samples + component].as_()),
        )
    };
    let fill_plane = |plane: &mut [T],
                      width: usize,
                      fill_row: &(dyn Fn(usize, &mut [T]) + Sync)| {
        let lines = plane.par_chunks_mut(width).enumerate().with_min_len(CHUNK_LEN.div_ceil(width));
        lines.erase_joins().for_each(|(y, line)| fill_row(y, line));
    };

    fill_plane(luma, width, &|y, line| {
        line.iter_mut().enumerate().for_each(|(x, luma)| *luma = encode_luma(get_ycbcr(y, x)[0]));
    });
    let Some([_, column_shift]) = sampling.chroma else { return };
    fill_plane(chroma, chroma_width, &|row, line| {
        let component = 1 + row / chroma_height;
        let luma_rows = sampling.list_luma_rows(row % chroma_height, height);
        for (column, chroma) in line.iter_mut().enumerate() {
            let mut sum = 0.0;
            let mut count = 0.0;
            for &y in &luma_rows {
                for x in column << column_shift..width.min((column + 1) << column_shift) {
                    sum += get_ycbcr(y, x)[component];
                    count += 1.0;
                }
            }
            *chroma = encode_chroma(sum / count);
        }
    });
    for (alpha, pixel) in alpha.iter_mut().zip(pixels.chunks_exact(samples)) {
        *alpha = T::quantize(pixel.get(3).map_or(white, |alpha| alpha.as_()), white);
    }
}
