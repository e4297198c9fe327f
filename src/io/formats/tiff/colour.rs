//! The photometric interpretation of a TIFF page, and conversion of its samples to greyscale or
//! RGB.

use tiff::tags::Tag;

use super::decoder::Decoder;
use super::page::read_tag_u16;
use super::{REWRITE_COMMAND, jpeg};
use crate::dynamic::array::element::WideValue;
use crate::dynamic::{Array, ElementType};
use crate::io::formats::pixels;
use crate::{FileError, Result};

/// The values of the tag `ExtraSamples` for premultiplied and straight alpha.
const ASSOCIATED_ALPHA: u16 = 1;
pub(super) const UNASSOCIATED_ALPHA: u16 = 2;

enum ColourSpace {
    /// Greyscale or RGB, which needs no conversion.
    Direct,
    WhiteIsZero,
    /// All reds, then all greens, then all blues.
    Palette(Vec<u8>),
    Cmyk,
    YCbCr,
}

pub(super) struct ColourModel {
    space: ColourSpace,
    sample_count: usize,
    element: ElementType,
    /// The largest value of a stored sample.
    max_sample: f64,
    /// The index of the alpha sample, counted from the last sample.
    alpha_from_end: Option<usize>,
    is_premultiplied: bool,
}

impl ColourModel {
    pub fn new(
        decoder: &mut Decoder<'_>,
        sample_count: usize,
        bits: usize,
        element: ElementType,
    ) -> Result<Self, FileError> {
        use ElementType::*;
        let is_unsigned = matches!(element, U8 | U16 | U32 | U64);
        let photometric = read_tag_u16(decoder, Tag::PhotometricInterpretation, 1)?;
        // The JPEG decoder upsamples chroma itself.
        let has_all_chroma = read_tag_u16(decoder, Tag::Compression, 1)? == jpeg::COMPRESSION
            || decoder.find_tag_unsigned_vec(Tag::ChromaSubsampling)? == Some(vec![1u16, 1]);
        let (space, colour_sample_count) = match (photometric, sample_count) {
            // Signed and float types have no maximum from which to invert.
            (0, _) if is_unsigned => (ColourSpace::WhiteIsZero, 1),
            (0 | 1, _) => (ColourSpace::Direct, 1),
            (2, 3..) => (ColourSpace::Direct, 3),
            (3, _) if matches!(element, U8 | U16) => {
                (ColourSpace::Palette(read_palette(decoder, bits)?), 1)
            }
            (5, 4..) if is_unsigned => (ColourSpace::Cmyk, 4),
            (6, 3..) if bits == 8 && has_all_chroma => (ColourSpace::YCbCr, 3),
            _ => Err(FileError::unsupported(
                format!("colour space {photometric} with {sample_count} samples"),
                "PIL.Image.open(path).convert('RGB').save('out.png')",
            ))?,
        };
        let mut extra_samples: Vec<u16> =
            decoder.find_tag_unsigned_vec(Tag::ExtraSamples)?.unwrap_or_default();
        if extra_samples.is_empty() && (photometric, sample_count) == (2, 4) {
            // Old writers omit `ExtraSamples` for RGBA.
            extra_samples.push(UNASSOCIATED_ALPHA);
        }
        let mut from_end =
            extra_samples.iter().rev().take(sample_count - colour_sample_count).enumerate();
        let alpha =
            from_end.rfind(|(_, kind)| matches!(**kind, ASSOCIATED_ALPHA | UNASSOCIATED_ALPHA));
        Ok(Self {
            max_sample: if bits < 8 {
                f64::from((1 << bits) - 1)
            } else {
                pixels::get_full_scale(element)
            },
            alpha_from_end: alpha.map(|(index, _)| index),
            is_premultiplied: alpha.is_some_and(|(_, &kind)| kind == ASSOCIATED_ALPHA),
            space,
            sample_count,
            element,
        })
    }

    /// Treats the samples as measurements, for which a palette or an inversion is a display
    /// setting.
    pub fn ignore_lookup_table(&mut self) {
        if matches!(self.space, ColourSpace::Palette(_) | ColourSpace::WhiteIsZero) {
            self.space = ColourSpace::Direct;
        }
    }

    /// Undoes tifffile's assumption that the last of four bands is alpha. Only interleaved bytes
    /// are likely to be an image with alpha.
    pub fn treat_as_array(&mut self, is_planar: bool) {
        let has_four_bands = self.sample_count == 4 && self.element != ElementType::U8;
        if is_planar || has_four_bands && !self.is_premultiplied {
            self.alpha_from_end = None;
            self.is_premultiplied = false;
        }
    }

    /// Returns true if [`convert_samples`](Self::convert_samples) returns the stored samples
    /// unchanged.
    fn is_identity(&self) -> bool {
        matches!(self.space, ColourSpace::Direct)
            && self.max_sample == pixels::get_full_scale(self.element)
            && !self.is_premultiplied
    }

    /// Returns true if GDAL_NODATA refers to the converted samples. GDAL converts only YCbCr.
    pub fn preserves_nodata(&self) -> bool {
        self.is_identity() || matches!(self.space, ColourSpace::YCbCr)
    }

    /// Returns the number of samples in a converted pixel, and their type.
    pub fn get_output_layout(&self) -> (usize, ElementType) {
        match self.space {
            ColourSpace::Palette(_) => (self.sample_count + 2, ElementType::U8),
            ColourSpace::Cmyk => (self.sample_count - 1, self.element),
            _ => (self.sample_count, self.element),
        }
    }

    /// Returns the index of alpha in a converted pixel.
    pub fn alpha_index(&self) -> Option<usize> {
        self.alpha_from_end.map(|index| self.get_output_layout().0 - 1 - index)
    }

    /// Converts `stored` samples to greyscale or RGB with straight alpha. Bit depths below 8 are
    /// scaled to 8.
    pub fn convert_samples(&self, stored: Array) -> Result<Array> {
        let (sample_count, element) = self.get_output_layout();
        let max_sample = self.max_sample;
        let max_output = pixels::get_full_scale(element);
        if self.is_identity() {
            return Ok(stored);
        }
        let scale = max_output / max_sample;
        let alpha = self.alpha_index().filter(|_| self.is_premultiplied);
        pixels::map_pixels(&stored, sample_count, element, &|input, output| {
            // Extra samples are last in both `input` and `output`.
            output
                .iter_mut()
                .rev()
                .zip(input.iter().rev())
                .for_each(|(output, input)| *output = input * scale);
            let invert = |sample: usize| (max_sample - input[sample].re) * scale;
            let mut set_rgb =
                |colour: [f64; 3]| output[..3].copy_from_slice(&colour.map(WideValue::from));
            match &self.space {
                ColourSpace::Direct => {}
                ColourSpace::WhiteIsZero => output[0] = invert(0).into(),
                ColourSpace::Palette(entries) => set_rgb([0, 1, 2].map(|component| {
                    entries[component * entries.len() / 3 + input[0].re as usize].into()
                })),
                ColourSpace::Cmyk => {
                    set_rgb([0, 1, 2].map(|ink| invert(ink) * invert(3) / max_output))
                }
                ColourSpace::YCbCr => {
                    let ycbcr = [input[0].re, input[1].re - 128.0, input[2].re - 128.0];
                    set_rgb(
                        pixels::ycbcr_to_rgb(ycbcr.map(|component| component as f32))
                            .map(f64::from),
                    );
                }
            }
            if let Some(alpha) = alpha.filter(|&alpha| output[alpha].re > 0.0) {
                let factor = max_output / output[alpha].re;
                output[..alpha].iter_mut().for_each(|value| *value *= factor);
            }
        })
    }
}

fn read_palette(decoder: &mut Decoder<'_>, bits: usize) -> Result<Vec<u8>, FileError> {
    let entries = decoder.get_tag_u16_vec(Tag::ColorMap)?;
    if entries.len() != 3 << bits {
        return Err(FileError::malformed(format!(
            "its palette has {} levels for {bits} bits. To convert it: {REWRITE_COMMAND}",
            entries.len()
        )));
    }
    // The specification requires 16-bit entries, but some writers store 8-bit values.
    let shift = if entries.iter().all(|&entry| entry < 256) { 0 } else { 8 };
    Ok(entries.iter().map(|entry| (entry >> shift) as u8).collect())
}
