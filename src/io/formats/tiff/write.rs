//! Writing pages uncompressed and contiguously, as ImageJ expects of a stack.

use std::io::{Seek, Write};

use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::Tag;

use super::colour::UNASSOCIATED_ALPHA;
use super::{SAMPLE_FORMATS, imagej, resolution};
use crate::FileError;
use crate::dynamic::{ElementType, Length};
use crate::support::memory;

/// An upper bound on the size of one page's directory and its values.
const MAX_DIRECTORY_BYTES: usize = 1024;

/// The pixels and metadata of a TIFF file to write.
pub(in crate::io) struct Stack<'a> {
    pub bytes: &'a [u8],
    /// The numbers of frames, slices and channels that are separate pages.
    pub page_counts: [usize; 3],
    /// `[H, W, samples]`.
    pub page_shape: [usize; 3],
    pub element: ElementType,
    /// Whether the last sample is alpha.
    pub has_alpha: bool,
    /// The value of the samples that are missing.
    pub nodata: Option<f64>,
    pub pixel_size: &'a [Length],
}

impl Stack<'_> {
    /// Writes BigTIFF only where the file may pass 4 GB, because fewer programs open it.
    pub fn write(&self, target: impl Write + Seek) -> Result<(), FileError> {
        let directory_bytes =
            self.compute_layout().0.iter().product::<usize>() * MAX_DIRECTORY_BYTES;
        match u32::try_from(self.bytes.len() + directory_bytes) {
            Ok(_) => self.write_as::<TiffKindStandard>(target),
            Err(_) => self.write_as::<TiffKindBig>(target),
        }
    }

    /// The frames, slices and channels that get a page, and the samples per pixel of a page. ImageJ
    /// opens interleaved samples reliably only as 8-bit RGB or RGBA, so others become planes.
    fn compute_layout(&self) -> ([usize; 3], usize) {
        let [frames, slices, channels] = self.page_counts;
        let samples = self.page_shape[2];
        match self.has_three_colours() && self.element == ElementType::U8 {
            true => (self.page_counts, samples),
            false => ([frames, slices, channels * samples], 1),
        }
    }

    fn has_three_colours(&self) -> bool {
        self.page_shape[2] - usize::from(self.has_alpha) == 3
    }

    /// ImageJ's description, unless the tags of a single page are sufficient.
    fn format_description(&self) -> Option<String> {
        let (page_counts, samples) = self.compute_layout();
        let is_split = samples < self.page_shape[2];
        let mode = if is_split && self.has_three_colours() { "composite" } else { "grayscale" };
        let mut text = imagej::format_description(page_counts, mode);
        if is_split {
            let channels_key = imagej::CHANNELS_LAST_KEY;
            let alpha_key = imagej::ALPHA_KEY;
            text += &format!("{channels_key}=true\n{alpha_key}={}\n", self.has_alpha);
        }
        text += &resolution::format_entries(self.pixel_size);
        (page_counts != [1; 3] || resolution::needs_description(self.pixel_size)).then_some(text)
    }

    /// Writes the samples of all pages contiguously, and returns their offset.
    fn write_samples<K: TiffKind>(
        &self,
        directory: &mut DirectoryEncoder<'_, impl Write + Seek, K>,
    ) -> Result<u64, FileError> {
        let [height, width, samples] = self.page_shape;
        let size = self.element.size();
        let start = directory.write_data(&[0u8; 0][..])?;
        if self.compute_layout().1 == samples {
            directory.write_data(self.bytes)?;
        } else {
            let mut plane: Vec<u8> = memory::zeroed(&[height, width, size])?;
            for image in self.bytes.chunks(plane.len() * samples) {
                for channel in 0..samples {
                    let sources = image.chunks_exact(size).skip(channel).step_by(samples);
                    for (target, source) in plane.chunks_exact_mut(size).zip(sources) {
                        target.copy_from_slice(source);
                    }
                    directory.write_data(&plane[..])?;
                }
            }
        }
        // Directories and values must start at even offsets, and the encoder does not pad.
        directory.write_data(&[0u8][..self.bytes.len() % 2])?;
        Ok(start)
    }

    fn write_as<K: TiffKind>(&self, target: impl Write + Seek) -> Result<(), FileError> {
        let [height, width, _] = self.page_shape;
        let (page_counts, samples) = self.compute_layout();
        let page_count = page_counts.iter().product::<usize>();
        let entry = SAMPLE_FORMATS.iter().find(|entry| entry.0 == self.element);
        let &(_, format) = entry.ok_or_else(|| {
            FileError::invalid_output(format!("TIFF cannot hold {}", self.element))
        })?;
        let is_colour = samples > 1;

        let mut encoder = TiffEncoder::<_, K>::new_generic(target)?;
        let mut start = 0;
        let page_len = (self.bytes.len() / page_count) as u64;
        for index in 0..page_count as u64 {
            let mut page = encoder.image_directory()?;
            if index == 0 {
                start = self.write_samples(&mut page)?;
                if let Some(text) = self.format_description() {
                    page.write_tag(Tag::ImageDescription, &*pad_text(&text))?;
                }
            }
            page.write_tag(Tag::ImageWidth, u32::try_from(width)?)?;
            page.write_tag(Tag::ImageLength, u32::try_from(height)?)?;
            page.write_tag(Tag::RowsPerStrip, u32::try_from(height)?)?;
            page.write_tag(Tag::StripOffsets, K::convert_offset(start + index * page_len)?)?;
            page.write_tag(Tag::StripByteCounts, K::convert_offset(page_len)?)?;
            page.write_tag(Tag::Compression, 1u16)?;
            page.write_tag(Tag::PhotometricInterpretation, if is_colour { 2u16 } else { 1 })?;
            page.write_tag(Tag::SamplesPerPixel, samples as u16)?;
            page.write_tag(Tag::BitsPerSample, &vec![8 * self.element.size() as u16; samples][..])?;
            page.write_tag(Tag::SampleFormat, &vec![format; samples][..])?;
            if is_colour && self.has_alpha {
                page.write_tag(Tag::ExtraSamples, UNASSOCIATED_ALPHA)?;
            }
            if let Some(value) = self.nodata {
                page.write_tag(Tag::GdalNodata, &*pad_text(&value.to_string().to_lowercase()))?;
            }
            resolution::write_tags(&mut page, self.pixel_size)?;
            page.finish()?;
        }
        Ok(())
    }
}

/// Pads ASCII `text` so that its length, with the terminating NUL, is even.
fn pad_text(text: &str) -> String {
    format!("{text:0$}", text.len() | 1)
}
