//! TIFF images and stacks. This is the only module that uses the tiff crate.

mod colour;
mod decoder;
mod description;
mod extensions;
mod imagej;
mod jpeg;
mod lossy;
mod ome;
mod page;
mod resolution;
mod write;

use std::io::ErrorKind;

pub(in crate::io) use lossy::is_jpeg_compressed;
use tiff::decoder::IfdDecoder;
use tiff::tags::{ByteOrder, Tag, Type, ValueBuffer};
use tiff::{TiffError, TiffFormatError};
pub(in crate::io) use write::Stack;

use super::pixels::{self, ImageHeader, StackAxis};
use super::raw;
use super::source::Source;
use crate::FileError;
use crate::dynamic::{Array, Data, Length};
use crate::io::ElementType::{self, *};
use decoder::Decoder;
use imagej::{Calibration, ImageJ};
use ome::Ome;
use page::Page;

const REWRITE_COMMAND: &str = "tifffile.imwrite('out.tif', tifffile.imread(path))";
const SELECT_SERIES_COMMAND: &str = "tifffile.imwrite('out.tif', tifffile.imread(path, series=0))";

/// Each sample type, with its value of the tag `SampleFormat`.
const SAMPLE_FORMATS: [(ElementType, u16); 11] = [
    (U8, 1),
    (U16, 1),
    (U32, 1),
    (U64, 1),
    (I8, 2),
    (I16, 2),
    (I32, 2),
    (I64, 2),
    (F16, 3),
    (F32, 3),
    (F64, 3),
];

pub(in crate::io) fn read_image(source: &mut dyn Source, length: u64) -> Result<Data, FileError> {
    TiffFile::open(source, length).and_then(|file| file.read_data(length)).map_err(add_error_advice)
}

/// Reads the shape, the element type and the stack axes, without decoding pixels.
pub(in crate::io) fn read_header(
    source: &mut dyn Source,
    length: u64,
) -> Result<ImageHeader, FileError> {
    let TiffFile { pages, images_per_page, stack, alpha_index, calibration, .. } =
        TiffFile::open(source, length).map_err(add_error_advice)?;
    let ([height, width, samples], element) = pages[0].get_output_layout();
    let element = calibration.map_or(element, |calibration| calibration.element);
    let (planes, stack): (Vec<_>, Vec<_>) = stack.iter().partition(|axis| axis.label == 'c');
    let channels = (samples / images_per_page).saturating_mul(description::count_images(&planes));
    let channels = channels - usize::from(alpha_index.is_some());
    let stack = stack.iter().map(|axis| axis.length).collect();
    Ok(ImageHeader { shape: [height, width, channels], element, stack })
}

/// Appends advice on converting or recopying the file to the decoder's errors.
fn add_error_advice(error: FileError) -> FileError {
    let make_corrupt = |error: &FileError| FileError::corrupt(format!("it is corrupt ({error})"));
    match &error {
        FileError::Codec(source) => match source.downcast_ref() {
            Some(TiffError::UnsupportedError(feature)) => {
                FileError::unsupported(format!("a TIFF feature ({feature})"), REWRITE_COMMAND)
            }
            // The decoder checks this before the tag ImageDepth can be read.
            Some(TiffError::FormatError(TiffFormatError::InconsistentSizesEncountered)) => {
                FileError::unsupported(
                    "a strip or tile count that does not match the image size, as in a corrupt \
                     file or a volume (ImageDepth),",
                    REWRITE_COMMAND,
                )
            }
            Some(_) => make_corrupt(&error),
            None => error,
        },
        // Decompressors report invalid streams with these kinds.
        FileError::Io(source)
            if matches!(source.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput) =>
        {
            make_corrupt(&error)
        }
        _ => error,
    }
}

/// Returns the bytes of `tag` in the current page, or an empty vector if it is absent.
fn read_tag_bytes(decoder: &mut Decoder<'_>, tag: Tag) -> Result<Vec<u8>, FileError> {
    let mut buffer = ValueBuffer::empty(Type::BYTE);
    decoder.image_ifd().find_tag_buf(tag, &mut buffer)?;
    Ok(buffer.as_bytes().to_vec())
}

/// [`read_tag_bytes`] as trimmed text. The decoder's own strings must be UTF-8, and many are not.
fn read_tag_text(decoder: &mut Decoder<'_>, tag: Tag) -> Result<String, FileError> {
    let bytes = read_tag_bytes(decoder, tag)?;
    Ok(String::from_utf8_lossy(&bytes).trim_matches(['\0', '\u{feff}']).trim().into())
}

/// Returns true for the directory of a reduced-resolution image or of a transparency mask.
fn is_auxiliary(tags: &mut IfdDecoder<'_>) -> Result<bool, FileError> {
    const THUMBNAIL_OR_MASK: u32 = 0b101;
    Ok(tags.find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0u32) & THUMBNAIL_OR_MASK != 0)
}

/// All pages that are not auxiliary, of which there is at least one, with a common no-data value.
fn list_pages(decoder: &mut Decoder<'_>, length: u64) -> Result<Vec<Page>, FileError> {
    let mut pages = Vec::new();
    let mut series_count = 0;
    for index in 0.. {
        if !is_auxiliary(&mut decoder.image_ifd())? {
            pages.push(Page::new(decoder, index, length)?);
            let text = read_tag_text(decoder, Tag::ImageDescription)?;
            series_count += usize::from(text.starts_with(description::TIFFFILE_PREFIX));
        }
        if !decoder.more_images() {
            break;
        }
        decoder.next_image()?;
    }
    if pages.is_empty() {
        Err(FileError::invalid_input("its pages are only thumbnails, as in a camera's raw file"))?;
    }
    // Frames that tifffile appended one at a time are a series each, and form one stack.
    if series_count > 1 && series_count < pages.len() {
        Err(FileError::unsupported(
            format!("a file with {series_count} series (arrays)"),
            SELECT_SERIES_COMMAND,
        ))?;
    }
    let nodata = pages.iter().find_map(|page| page.nodata);
    for page in &mut pages {
        if page.nodata.is_some() && page.nodata.map(f64::to_bits) != nodata.map(f64::to_bits) {
            Err(FileError::unsupported(
                "a stack whose pages have different GDAL_NODATA values",
                "gdal_translate GTIFF_DIR:1:IN out.tif",
            ))?;
        }
        page.nodata = nodata;
    }
    Ok(pages)
}

fn ensure_uniform(pages: &[Page]) -> Result<(), FileError> {
    let get_layout = |page: &Page| (page.get_output_layout(), page.colour.alpha_index());
    let Some(index) = pages.iter().position(|page| get_layout(page) != get_layout(&pages[0]))
    else {
        return Ok(());
    };
    let [first, other] = [&pages[0], &pages[index]].map(|page| {
        let (shape, element) = page.get_output_layout();
        format!("page {} is {element} {shape:?}", page.index + 1)
    });
    Err(FileError::unsupported(
        format!("a stack whose pages differ ({first}, but {other})"),
        "tifffile.imwrite('out.tif', tifffile.imread(path, key=[0]))",
    ))?
}

struct TiffFile<'a> {
    decoder: Decoder<'a>,
    /// At least one page, all with the same output layout, in the order of `stack`.
    pages: Vec<Page>,
    /// The number of the stack's images in each page.
    images_per_page: usize,
    /// The axes that the images span, the slowest first, without those of length 1.
    stack: Vec<StackAxis>,
    /// Whether the last axis of `stack` is the channels, and is moved after the height and width.
    has_channels_last: bool,
    /// The index of the channel that is alpha.
    alpha_index: Option<usize>,
    calibration: Option<Calibration>,
    pixel_size: Vec<Length>,
    array_shape: Option<Vec<usize>>,
}

impl<'a> TiffFile<'a> {
    fn open(source: &'a mut dyn Source, length: u64) -> Result<Self, FileError> {
        let mut decoder = decoder::open_decoder(source)?;
        let text = read_tag_text(&mut decoder, Tag::ImageDescription)?;
        let is_from_microscope = extensions::is_from_microscope(&mut decoder);
        let imagej = ImageJ::new(&text);
        let ome = Ome::parse(&text)?;
        let mut pixel_size = (ome.as_ref().map(Ome::parse_pixel_size))
            .filter(|lengths| lengths.len() >= 2)
            .unwrap_or_else(|| resolution::read_pixel_size(&mut decoder, imagej));
        let mut pages = list_pages(&mut decoder, length)?;
        if pixels::is_transposed(pages[0].orientation) && !pixel_size.is_empty() {
            pixel_size.swap(0, 1);
        }

        let is_array = text.starts_with(description::TIFFFILE_PREFIX) || ome.is_some();
        let had_alpha = pages[0].colour.alpha_index().is_some();
        for page in &mut pages {
            if is_array || imagej.is_some() || is_from_microscope {
                page.colour.ignore_lookup_table();
            }
            if is_array {
                page.colour.treat_as_array(page.is_planar);
            }
        }
        ensure_uniform(&pages)?;

        // An array's planar samples are an axis before its height, as tifffile reads them.
        let ([height, width, samples], element) = pages[0].get_output_layout();
        let images_per_page = if is_array && pages[0].is_planar { samples } else { 1 };
        // tifffile stores four frames as the planes of one RGBA page.
        let has_frame_layers = images_per_page == 4 && had_alpha && ome.is_none();
        let mut stack = match &ome {
            Some(ome) => ome.sort_pages(&mut pages)?,
            None if has_frame_layers => description::parse_stack_axes(
                &text,
                pages.len() * images_per_page,
                [height, width, 1],
            )?,
            None => description::parse_stack_axes(&text, pages.len(), pages[0].stored_shape)?,
        };
        stack.retain(|axis| axis.length > 1);
        match stack.last_mut() {
            _ if images_per_page == 1 || has_frame_layers => {}
            Some(StackAxis { label: 'c', length: channel_count }) => {
                *channel_count *= images_per_page
            }
            _ => stack.push(StackAxis { label: 'c', length: images_per_page }),
        }

        let mut alpha_index = pages[0].colour.alpha_index();
        let mut has_channels_last = false;
        let mut calibration = None;
        if let Some(imagej) = imagej.filter(|_| samples == 1) {
            calibration = imagej.parse_calibration(element)?;
            if let Some(&StackAxis { label: 'c', length: channel_count }) = stack.last() {
                has_channels_last = imagej.is_enabled(imagej::CHANNELS_LAST_KEY);
                let has_alpha = has_channels_last && imagej.is_enabled(imagej::ALPHA_KEY);
                alpha_index = has_alpha.then_some(channel_count - 1);
            }
        }
        let array_shape = description::parse_array_shape(&text);
        Ok(Self {
            decoder,
            pages,
            images_per_page,
            stack,
            has_channels_last,
            alpha_index,
            calibration,
            pixel_size,
            array_shape,
        })
    }

    fn read_data(mut self, length: u64) -> Result<Data, FileError> {
        let image_count = description::count_images(&self.stack) / self.images_per_page;
        let mut pixels = match &self.pages[..] {
            pages if image_count > pages.len() => {
                self.read_contiguous_images(image_count, length)?
            }
            [page] => page.convert_pixels(page.decode_samples(&mut self.decoder)?)?,
            pages => {
                let (shape, element) = pages[0].get_output_layout();
                let mut pixels = Array::zeros(&[&[image_count], &shape[..]].concat(), element)?;
                let image_len = pixels.as_bytes().len() / image_count;
                for (page, target) in pages.iter().zip(pixels.as_bytes_mut().chunks_mut(image_len))
                {
                    target.copy_from_slice(
                        page.convert_pixels(page.decode_samples(&mut self.decoder)?)?.as_bytes(),
                    );
                }
                pixels
            }
        };
        let ([height, width, _], _) = self.pages[0].get_output_layout();
        if self.images_per_page > 1 {
            pixels = pixels.permute_axes(&[0, 3, 1, 2])?.reshape(&[
                image_count * self.images_per_page,
                height,
                width,
                1,
            ])?;
        }
        if let Some(StackAxis { length: channel_count, .. }) =
            self.stack.pop_if(|_| self.has_channels_last)
        {
            let planes =
                pixels.reshape(&[image_count / channel_count, channel_count, height, width])?;
            pixels = planes.permute_axes(&[0, 2, 3, 1])?;
        }
        let Data { mut array, mut form } =
            pixels::into_data(pixels, self.alpha_index, &self.stack)?;
        let page = &self.pages[0];
        if let Some(value) = page.nodata.filter(|_| page.colour.preserves_nodata()) {
            array = array.mark_nodata(value)?;
        }
        if let Some(calibration) = self.calibration {
            array = calibration.apply(array)?;
            form.element = calibration.element;
        }
        form.pixel_size = self.pixel_size;
        form.array_shape = self.array_shape;
        Ok(Data { array, form })
    }

    /// Reads a stack with more images than pages. Above 4 GB, ImageJ writes one page, and the other
    /// images contiguously after its samples.
    fn read_contiguous_images(
        &mut self,
        image_count: usize,
        length: u64,
    ) -> Result<Array, FileError> {
        let directory = self.decoder.ifd_pointer().map_or(0, |pointer| pointer.0);
        let page = &self.pages[0];
        let page_count = self.pages.len();
        let Some(start) =
            page.contiguous_offset.filter(|&start| page_count == 1 && directory < start)
        else {
            let claim = format!("its description lists {image_count} images");
            return Err(FileError::truncated(format!("{claim}, but it has {page_count}")));
        };
        let shape = [&[image_count], &page.stored_shape[..]].concat();
        raw::ensure_bytes_available(&shape, page.element, length - start)?;
        let is_byte_swapped = self.decoder.byte_order() != ByteOrder::native();
        self.decoder.goto_offset_u64(start)?;
        page.convert_pixels(raw::read_row_major(
            self.decoder.inner(),
            &shape,
            page.element,
            is_byte_swapped,
        )?)
    }
}
