//! One page of a TIFF file: its tags and the decoding of its samples.

use tiff::decoder::ChunkType;
use tiff::tags::Tag;

use super::colour::ColourModel;
use super::decoder::{self, Decoder};
use super::{REWRITE_COMMAND, SAMPLE_FORMATS, extensions, jpeg};
use crate::FileError;
use crate::dynamic::{Array, ElementType};
use crate::io::formats::pixels;
use crate::io::formats::raw;
use crate::support::error::ensure;
use crate::support::memory;

const UNCOMPRESSED: u16 = 1;

pub(super) struct Page {
    /// The index among all pages, including thumbnails.
    pub index: usize,
    /// `[H, W, samples]` as stored.
    pub stored_shape: [usize; 3],
    /// The type that holds a stored sample.
    pub element: ElementType,
    bits: usize,
    pub is_planar: bool,
    /// The offset and the byte count of each strip or tile, if they are JPEG streams.
    jpeg_chunks: Option<Vec<[u64; 2]>>,
    /// The value of the tag GDAL_NODATA.
    pub nodata: Option<f64>,
    /// The file offset of the samples, if they are stored as one uncompressed, interleaved array.
    pub contiguous_offset: Option<u64>,
    pub colour: ColourModel,
    pub orientation: u16,
}

/// Reads the first value of `tag`, or returns `default` if it is absent.
pub(super) fn read_tag_u16(
    decoder: &mut Decoder<'_>,
    tag: Tag,
    default: u16,
) -> Result<u16, FileError> {
    Ok(decoder
        .find_tag_unsigned_vec(tag)?
        .and_then(|values| values.first().copied())
        .unwrap_or(default))
}

impl Page {
    /// Reads the tags of the current page of `decoder`, in a file of `length` bytes.
    pub fn new(decoder: &mut Decoder<'_>, index: usize, length: u64) -> Result<Self, FileError> {
        extensions::ensure_single_plane(decoder)?;
        let (width, height) = decoder.dimensions()?;
        let sample_count = usize::from(read_tag_u16(decoder, Tag::SamplesPerPixel, 1)?);
        let stored_shape = [height as usize, width as usize, sample_count];
        let bits = usize::from(read_tag_u16(decoder, Tag::BitsPerSample, 1)?);
        let sample_format = read_tag_u16(decoder, Tag::SampleFormat, 1)?;
        let storage_bits = if sample_format == 1 && matches!(bits, 1 | 2 | 4) { 8 } else { bits };
        let Some(&(element, _)) = SAMPLE_FORMATS
            .iter()
            .find(|entry| (8 * entry.0.size(), entry.1) == (storage_bits, sample_format))
        else {
            Err(FileError::unsupported(
                format!("a sample of {bits} bits in format {sample_format}"),
                REWRITE_COMMAND,
            ))?
        };
        if read_tag_u16(decoder, Tag::FillOrder, 1)? != 1 {
            return Err(FileError::unsupported("reversed bit order (FillOrder)", REWRITE_COMMAND));
        }

        let is_tiled = decoder.get_chunk_type() == ChunkType::Tile;
        let [offsets, byte_counts] = match is_tiled {
            true => [Tag::TileOffsets, Tag::TileByteCounts],
            false => [Tag::StripOffsets, Tag::StripByteCounts],
        }
        .map(|tag| decoder.get_tag_u64_vec(tag));
        let offsets = offsets?;
        let byte_counts = byte_counts?;
        let ends =
            offsets.iter().zip(&byte_counts).map(|(start, length)| start.saturating_add(*length));
        if let Some(end) = ends.max().filter(|&end| end > length) {
            let claim = format!("page {} ends at byte {end}", index + 1);
            return Err(FileError::truncated(format!("{claim}, but the file has {length} bytes")));
        }
        let compression = read_tag_u16(decoder, Tag::Compression, UNCOMPRESSED)?;
        if compression == UNCOMPRESSED {
            let available_bytes =
                byte_counts.iter().fold(0, |sum: u64, &length| sum.saturating_add(length));
            raw::ensure_bytes_available(
                &stored_shape,
                element,
                available_bytes.min(length) * (storage_bits / bits) as u64,
            )?;
        }

        let is_planar =
            sample_count > 1 && read_tag_u16(decoder, Tag::PlanarConfiguration, 1)? == 2;
        let is_contiguous =
            compression == UNCOMPRESSED && !is_tiled && !is_planar && bits == storage_bits;
        Ok(Self {
            contiguous_offset: offsets.first().copied().filter(|_| is_contiguous),
            colour: ColourModel::new(decoder, sample_count, bits, element)?,
            orientation: read_tag_u16(decoder, Tag::Orientation, 1)?,
            jpeg_chunks: (compression == jpeg::COMPRESSION)
                .then(|| offsets.into_iter().zip(byte_counts).map(Into::into).collect()),
            nodata: extensions::read_nodata(decoder)?,
            index,
            stored_shape,
            element,
            bits,
            is_planar,
        })
    }

    /// Returns the shape `[H, W, samples]` and the element type of the result of
    /// [`convert_pixels`](Self::convert_pixels).
    pub fn get_output_layout(&self) -> ([usize; 3], ElementType) {
        let [height, width, _] = self.stored_shape;
        let (samples, element) = self.colour.get_output_layout();
        match pixels::is_transposed(self.orientation) {
            true => ([width, height, samples], element),
            false => ([height, width, samples], element),
        }
    }

    /// Converts `stored` samples `[pages, H, W, samples]` to greyscale or RGB, and applies the
    /// orientation.
    pub fn convert_pixels(&self, stored: Array) -> Result<Array, FileError> {
        if let Some(value) = self.nodata.filter(|_| !self.colour.preserves_nodata()) {
            ensure!(
                !stored.contains_nodata(value),
                FileError::unsupported(
                    format!(
                        "GDAL_NODATA ({value:?}) with a palette, packed bits or a colour conversion"
                    ),
                    "gdal_translate -ot Float32 IN out.tif"
                )
            );
        }
        Ok(pixels::apply_orientation(self.colour.convert_samples(stored)?, self.orientation)?)
    }

    /// Decodes the stored samples, `[1, H, W, samples]`.
    ///
    /// Strips and tiles are assembled here, because the tiff crate overruns its buffer at the lower
    /// edge of planar tiles.
    pub fn decode_samples(&self, decoder: &mut Decoder<'_>) -> Result<Array, FileError> {
        decoder::seek_to_page(decoder, self.index)?;
        let [height, width, sample_count] = self.stored_shape;
        let size = self.element.size();
        let mut array = Array::zeros(&[1, height, width, sample_count], self.element)?;
        let (plane_count, chunk_sample_count) =
            if self.is_planar { (sample_count, 1) } else { (1, sample_count) };
        let (chunk_width, chunk_height) = decoder.chunk_dimensions();
        let is_tiled = decoder.get_chunk_type() == ChunkType::Tile;
        let chunk_width = chunk_width as usize;
        let chunk_height =
            if is_tiled { chunk_height as usize } else { height.min(chunk_height as usize) };
        let chunk_column_count = width.div_ceil(chunk_width);
        let chunk_row_count = height.div_ceil(chunk_height);
        let pixel_len = sample_count * size;
        let target = array.as_bytes_mut();
        if !is_tiled && plane_count == 1 && self.bits >= 8 {
            for (strip, target) in (0..).zip(target.chunks_mut(chunk_height * width * pixel_len)) {
                let row_len = width * pixel_len;
                self.read_chunk(decoder, strip, [target.len() / row_len, row_len], target)?;
            }
            return Ok(array);
        }

        let mut chunk: Vec<u8> =
            memory::zeroed(&[chunk_height, chunk_width, chunk_sample_count * size])?;
        let row_len = (chunk_width * chunk_sample_count * self.bits).div_ceil(8);
        for index in 0..plane_count * chunk_row_count * chunk_column_count {
            let plane = index / (chunk_row_count * chunk_column_count);
            let top = index / chunk_column_count % chunk_row_count * chunk_height;
            let left = index % chunk_column_count * chunk_width;
            let column_count = chunk_width.min(width - left);
            let row_count = chunk_height.min(height - top);
            self.read_chunk(decoder, index, [row_count, row_len], &mut chunk)?;
            for (y, row) in (top..top + row_count).zip(chunk.chunks(row_len)) {
                let line =
                    &mut target[(y * width + left) * pixel_len..][..column_count * pixel_len];
                self.copy_row(row, &mut line[plane * size..]);
            }
        }
        Ok(array)
    }

    /// Decompresses at least the first `row_count` rows of a strip or a tile, of `row_len` bytes.
    fn read_chunk(
        &self,
        decoder: &mut Decoder<'_>,
        index: usize,
        [row_count, row_len]: [usize; 2],
        target: &mut [u8],
    ) -> Result<(), FileError> {
        let Some(chunks) = &self.jpeg_chunks else {
            return Ok(decoder.read_chunk_bytes(index.try_into()?, target)?);
        };
        let chunk = chunks
            .get(index)
            .ok_or_else(|| FileError::corrupt(format!("it has no chunk {index}")))?;
        jpeg::decode_chunk(decoder, *chunk, row_len, &mut target[..row_count * row_len])
    }

    /// Copies `row`, from a strip or a tile, into `line`, which starts at the first sample that it
    /// fills. Samples below 8 bits are unpacked.
    fn copy_row(&self, row: &[u8], line: &mut [u8]) {
        let size = self.element.size();
        let bits = self.bits;
        let step = if self.is_planar { self.stored_shape[2] * size } else { size };
        if bits < 8 {
            for (index, sample) in line.iter_mut().step_by(step).enumerate() {
                *sample = row[index * bits / 8] << (index * bits % 8) >> (8 - bits);
            }
        } else if self.is_planar {
            for (pixel, sample) in line.chunks_mut(step).zip(row.chunks_exact(size)) {
                pixel[..size].copy_from_slice(sample);
            }
        } else {
            line.copy_from_slice(&row[..line.len()]);
        }
    }
}
