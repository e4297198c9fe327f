//! Conversion of [`Data`] to images or video. Planning reads no values, so it can fail before a
//! computation starts.

use std::io::{Seek, Write};

use crate::FileError;
use crate::dynamic::array::dense::{interleave_chunks, to_fixed_order};
use crate::dynamic::{Array, Axes, Data, ElementType, Form, Length};
use crate::io::Format;
use crate::io::formats::pixels::get_full_scale;
use crate::io::formats::y4m::{self, Sampling};
use crate::io::formats::{png_jpeg, tiff};

/// The layout and the element type in which data is written.
pub(in crate::io) struct ImageWritePlan {
    /// The format of the file, or of each file in a directory.
    format: Format,
    axes: Axes,
    /// The numbers of frames, slices and channels that are written as separate pages.
    page_counts: [usize; 3],
    /// `[H, W, samples]` of a page, without alpha.
    page_shape: [usize; 3],
    element: ElementType,
    /// The values that map to black and white, or `None` if values are written unscaled.
    range: Option<[f64; 2]>,
    /// The alpha of an opaque pixel in the data, if alpha is written.
    opaque: Option<f64>,
    video: Option<Sampling>,
    /// The value that marks missing samples, if there are any and the file can mark them.
    nodata: Option<f64>,
    pixel_size: Vec<Length>,
}

impl ImageWritePlan {
    /// `range` overrides the values of black and white that `data.form` implies.
    pub fn new(data: &Data, format: Format, range: Option<[f64; 2]>) -> Result<Self, FileError> {
        let shape = data.array.shape();
        let form = &data.form;
        let describe_bad_shape =
            || format!("shape {shape:?} is not that of greyscale or colour images");
        let axes = match &form.axes {
            Some(axes) => axes.clone(),
            None => infer_axes(shape, format)
                .ok_or_else(|| FileError::invalid_output(describe_bad_shape()))?
                .parse()?,
        };
        axes.ensure_describes(shape)?;
        let find_axis = |letter| axes.as_str().find(letter);
        let [signals, frames, slices, height, width, channels] = ['n', 't', 'z', 'y', 'x', 'c']
            .map(|letter| find_axis(letter).map_or(1, |axis| shape[axis]));
        if find_axis('y').is_none() || find_axis('x').is_none() || shape.contains(&0) {
            return Err(FileError::invalid_output(format!(
                "axes {axes} of shape {shape:?} contain no image: use .npy"
            )));
        }
        if data.array.element().is_complex() {
            return Err(FileError::invalid_output(
                "an image cannot store complex values: use .npy or .mat",
            ));
        }

        let source_sampling = form.video.as_deref().map(str::parse::<Sampling>).transpose()?;
        let white =
            source_sampling.as_ref().map(Sampling::white).or(get_default_white(form.element));
        let range = range.or(white.map(|white| [0.0, white]));
        let is_grey_or_rgb = matches!(channels, 1 | 3);
        let nodata = data.array.nodata();
        let file_format = match format {
            Format::Folder if is_grey_or_rgb && range.is_some() && nodata.is_none() => Format::Png,
            Format::Folder => Format::Tiff,
            format => format,
        };
        if file_format != Format::Tiff && !is_grey_or_rgb {
            return Err(FileError::invalid_output(format!(
                "{}: use .tif, or name its axes",
                describe_bad_shape()
            )));
        }
        if file_format != Format::Tiff && range.is_none() {
            let advice = "set the black and white levels with --range LOW:HIGH, or use .tif";
            return Err(FileError::invalid_output(format!(
                "{} values have no known range: {advice}",
                form.element
            )));
        }
        ensure_stack_fits(format, [signals, frames, slices])?;

        let is_16_bit = form.element == ElementType::U16 && format != Format::Jpeg;
        // Video that keeps its sampling and its scale also keeps RGB values outside the gamut.
        let is_unclipped = source_sampling.as_ref().is_some_and(|sampling| {
            sampling.channels() == channels
                && range == Some([0.0, sampling.white()])
                && data.array.element() != sampling.element()
        });
        let video = (format == Format::Y4m).then(|| {
            let reused = source_sampling.filter(|sampling| sampling.channels() == channels);
            reused.unwrap_or_else(|| {
                Sampling::default_for_images(channels, is_16_bit, form.alpha.is_some())
            })
        });
        let element = match &video {
            Some(video) if is_unclipped => video.extended_element(),
            Some(video) => video.element(),
            None if range.is_none() => form.element,
            None if is_16_bit => ElementType::U16,
            None => ElementType::U8,
        };
        let has_alpha = video.as_ref().map_or(format != Format::Jpeg, Sampling::has_alpha);
        let opaque = form.alpha.as_ref().filter(|_| has_alpha);
        let opaque = opaque.map(|alpha| get_full_scale(alpha.element()));
        // Channels that were read as planes are written as planes, as ImageJ stores them.
        let is_planar =
            format == Format::Tiff && find_axis('c') < find_axis('y') && opaque.is_none();
        let (planes, samples) = if is_planar { (channels, 1) } else { (1, channels) };
        let page_counts = match slices {
            1 => [frames, signals, planes],
            _ => [frames * signals, slices, planes],
        };
        let page_shape = [height, width, samples];
        let pixel_size = form.pixel_size.clone();
        let mut plan = Self {
            format: file_format,
            axes,
            page_counts,
            page_shape,
            element,
            range,
            opaque,
            video,
            nodata,
            pixel_size,
        };
        let is_representable =
            |value: f64| element.integers().is_none_or(|[min, max]| (min..=max).contains(&value));
        plan.nodata = nodata.filter(|&value| {
            file_format == Format::Tiff
                && plan.get_rescaling_range().is_none()
                && is_representable(value)
        });
        Ok(plan)
    }

    /// Returns true if the data's alpha is written.
    pub fn has_alpha(&self) -> bool {
        self.opaque.is_some()
    }

    /// The number of pages.
    pub fn page_count(&self) -> usize {
        self.page_counts.iter().product()
    }

    /// The extension of each file in a directory.
    pub fn extension(&self) -> &'static str {
        if self.format == Format::Tiff { "tif" } else { "png" }
    }

    /// Returns the integer type that values are rounded to, or `None` if they are rescaled or stay
    /// floats.
    pub fn get_rounding_element(&self) -> Option<ElementType> {
        (!self.element.is_float() && self.get_rescaling_range().is_none()).then_some(self.element)
    }

    fn white(&self) -> f64 {
        self.video.as_ref().map_or(get_full_scale(self.element), Sampling::white)
    }

    /// Returns `range` if it differs from the file's own black and white, so that values must be
    /// rescaled.
    fn get_rescaling_range(&self) -> Option<[f64; 2]> {
        self.range.filter(|&range| range != [0.0, self.white()])
    }

    /// Converts the data to `[pages, H, W, samples]`, with alpha as the last sample.
    pub fn convert_pixels(
        &self,
        Data { array, form: Form { alpha, .. } }: Data,
    ) -> Result<Array, FileError> {
        let element = self.element;
        let array = if self.nodata.is_some() { array.restore_nodata() } else { array };
        if !element.is_float() {
            array.ensure_finite("the image's values")?;
        }
        let white = self.white();
        let array = match self.get_rescaling_range() {
            Some([low, high]) => array.rescaled(low, white / (high - low), element),
            None => array.cast(element),
        }?;
        let order = if self.page_counts[2] > 1 { "tnzcyx" } else { "tnzyxc" };
        let colours = self.axes.arrange(array, &order.parse()?)?;
        let [height, width, samples] = self.page_shape;
        let Some((alpha, opaque)) = alpha.zip(self.opaque) else {
            return Ok(colours.reshape(&[self.page_count(), height, width, samples])?);
        };
        let alpha = alpha.rescaled(0.0, white / opaque, element)?;
        let axes: Axes = self.axes.as_str().replace('c', "").parse()?;
        let alpha =
            axes.arrange(alpha, &"tnzyx".parse()?)?.reshape(&[self.page_count(), height, width])?;
        let mut pixels = Array::zeros(&[self.page_count(), height, width, samples + 1], element)?;
        let pixel_count = self.page_count() * height * width;
        interleave_chunks(colours.as_bytes(), alpha.as_bytes(), pixel_count, pixels.as_bytes_mut());
        Ok(pixels)
    }

    /// Writes the result of [`convert_pixels`](Self::convert_pixels): the page at `page_index`, or
    /// all pages if that is `None`.
    pub fn write_pages(
        &self,
        target: &mut (impl Write + Seek),
        pixels: &Array,
        page_index: Option<usize>,
    ) -> Result<(), FileError> {
        let [page_count, page_shape @ ..] = to_fixed_order::<4>(pixels.shape())?;
        let all_bytes = pixels.as_bytes();
        let page_len = pixels.as_bytes().len() / page_count;
        let (bytes, page_counts) = page_index.map_or((all_bytes, self.page_counts), |index| {
            (&all_bytes[index * page_len..][..page_len], [1; 3])
        });
        let element = self.element;
        let has_alpha = self.has_alpha();
        match (&self.video, self.format) {
            (Some(video), _) => y4m::write_video(target, bytes, element, page_shape, video),
            (_, Format::Tiff) => tiff::Stack {
                bytes,
                page_counts,
                page_shape,
                element,
                has_alpha,
                nodata: self.nodata,
                pixel_size: &self.pixel_size,
            }
            .write(target),
            (_, format) => png_jpeg::write_image(target, bytes, page_shape, format),
        }
    }
}

/// Returns the value of white for the common image types `bool`, `uint8` and `uint16`.
fn get_default_white(element: ElementType) -> Option<f64> {
    use ElementType::*;
    matches!(element, Bool | U8 | U16).then(|| get_full_scale(element))
}

/// Returns default labels for an unlabelled `shape`: those that reading `format` would produce.
fn infer_axes(shape: &[usize], format: Format) -> Option<&'static str> {
    Some(match (shape, format) {
        ([_, _], _) => "yx",
        ([_, _, 3], _) | ([_, _, _], Format::Png | Format::Jpeg) => "yxc",
        ([_, _, _], _) => "nyx",
        ([_, _, _, 2 | 4..], Format::Tiff) => "tzyx",
        ([_, _, _, _], _) => "nyxc",
        ([_, _, _, _, _], Format::Tiff) => "tzcyx",
        _ => return None,
    })
}

/// Returns an error if more of the stack's `lengths` exceed 1 than `format` has stack axes.
fn ensure_stack_fits(format: Format, lengths: [usize; 3]) -> Result<(), FileError> {
    let stack_lengths = Vec::from_iter(lengths.into_iter().filter(|&length| length > 1));
    match (&stack_lengths[..], format) {
        ([], _) | ([_], Format::Folder | Format::Y4m) | ([_] | [_, _], Format::Tiff) => Ok(()),
        ([count], _) => Err(FileError::invalid_output(format!(
            "one file cannot store {count} images: use .tif, .y4m or a directory, as in out/"
        ))),
        ([_, _], _) => Err(FileError::invalid_output(format!(
            "the format cannot store {stack_lengths:?} images: use .tif or .npy"
        ))),
        _ => Err(FileError::invalid_output(format!(
            "the format cannot store {stack_lengths:?} images: use .npy"
        ))),
    }
}
