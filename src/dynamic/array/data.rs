//! An array with the metadata of its file.

use std::sync::Arc;

use super::table::TableForm;
use crate::dynamic::{Array, Axes, ElementType};
use crate::signal::Psf;
use crate::support::error::ensure;
use crate::tensor::Tensor;
use crate::{Error, Result, Scalar};

/// An array and its metadata: the result of [`read`](crate::io::read) and the input of
/// [`write`](crate::io::write).
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// The values, in the file's own units.
    pub array: Array,
    /// The metadata from the file.
    pub form: Form,
}

/// The metadata of an input, so that a result can be written in the same form.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Form {
    /// The axis labels. Images, videos, tables and WAV files provide them, and array files do not.
    pub axes: Option<Axes>,
    /// The element type in the file, in which an image result is also written.
    pub element: ElementType,
    /// The opacity of each pixel, with the array's axes but `c`.
    pub alpha: Option<Array>,
    /// The parameters of a Y4M header other than the size, as in `F25:1 C420p10 XCOLORRANGE=FULL`.
    pub video: Option<String>,
    /// A pixel's width and height and then, if known, the spacing of slices. Empty if unknown.
    pub pixel_size: Vec<Length>,
    /// The number of samples per second, if known.
    pub sample_rate: Option<f64>,
    /// The names of a table's columns, which are the array's last axis. Empty if unknown.
    pub channel_names: Vec<String>,
    /// The separators of a table, and its columns that are not in the array.
    pub(crate) table: Option<Arc<TableForm>>,
    /// The shape in tifffile's description, with alpha and the axes of length 1.
    pub(crate) array_shape: Option<Vec<usize>>,
}

/// A physical length.
#[derive(Clone, Debug, PartialEq)]
pub struct Length {
    /// The number of units.
    pub value: f64,
    /// The file's name for the unit, such as `µm` or `inch`. Empty if it has none.
    pub unit: String,
}

impl Form {
    /// The form of an array without metadata.
    pub(crate) fn new(element: ElementType) -> Self {
        Self {
            axes: None,
            element,
            alpha: None,
            video: None,
            pixel_size: Vec::new(),
            sample_rate: None,
            channel_names: Vec::new(),
            table: None,
            array_shape: None,
        }
    }

    /// Whether the axes include `y` and `x`, as those of images, stacks and videos do.
    pub fn is_image(&self) -> bool {
        self.axes.as_ref().is_some_and(|axes| ['y', 'x'].iter().all(|&a| axes.as_str().contains(a)))
    }
}

/// Returns `sample_rate`, or an error unless it is positive and finite.
pub(crate) fn validate_sample_rate(sample_rate: f64) -> Result<f64> {
    ensure!(
        sample_rate > 0.0 && sample_rate.is_finite(),
        Error::invalid_parameter("sample_rate", sample_rate, "must be positive and finite")
    );
    Ok(sample_rate)
}

impl From<Array> for Data {
    fn from(array: Array) -> Self {
        Self { form: Form::new(array.element()), array }
    }
}

impl<T: Scalar, const N: usize> From<Tensor<T, N>> for Data {
    fn from(tensor: Tensor<T, N>) -> Self {
        Array::from(tensor).into()
    }
}

impl Data {
    /// Converts the values to a tensor with the file's axes.
    ///
    /// # Errors
    ///
    /// As for [`Array::into_tensor`].
    pub fn into_tensor<T: Scalar, const N: usize>(self) -> Result<Tensor<T, N>> {
        self.array.into_tensor()
    }

    /// The array as it was saved. For a TIFF that tifffile described, that is
    /// [`into_samples`](Self::into_samples), and for any other file it is the field `array`.
    ///
    /// # Errors
    /// As for [`into_samples`](Self::into_samples).
    pub fn into_array(self) -> Result<Array> {
        if self.form.array_shape.is_some() { self.into_samples() } else { Ok(self.array) }
    }

    /// Sets the [`Axes`] from `letters`, as in `"yxc"`. Array files have no axis labels.
    ///
    /// # Errors
    ///
    /// If a letter is unknown or repeated, or there is not one letter for each axis.
    pub fn with_axes(mut self, letters: &str) -> Result<Self> {
        let axes: Axes = letters.parse()?;
        axes.ensure_describes(self.array.shape())?;
        self.form.axes = Some(axes);
        Ok(self)
    }

    /// Sets the number of samples per second.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidParameter`] unless `sample_rate` is positive and finite.
    pub fn with_sample_rate(mut self, sample_rate: f64) -> Result<Self> {
        self.form.sample_rate = Some(validate_sample_rate(sample_rate)?);
        Ok(self)
    }

    /// Sets `axes` on an array without labels, on a recording, or on a stack or a video, whose pages
    /// may be signals or channels. Single images and sets of them keep their own axes.
    ///
    /// # Errors
    ///
    /// If `axes` applies, and does not have one letter for each axis.
    pub fn relabel_axes(self, axes: &Axes) -> Result<Self> {
        let is_stack = |file_axes: &Axes| file_axes.as_str().contains(['t', 'z']);
        if self.form.axes.as_ref().is_none_or(is_stack) {
            self.with_axes(axes.as_str())
        } else {
            Ok(self)
        }
    }

    /// Returns the values as `[channels, signals, extent...]`, and their form.
    ///
    /// # Errors
    ///
    /// If the form has no axes, or [`Axes::arrange`] fails.
    pub fn into_signals(self) -> Result<(Array, Form)> {
        let Some(axes) = &self.form.axes else {
            return Err(Error::invalid_data(
                "data",
                format_args!("the axes of {:?} have no labels: see `with_axes`", self.array),
            ));
        };
        Ok((axes.arrange(self.array, &axes.of_signals())?, self.form))
    }

    /// Converts the values to a tensor `[channels, signals, extent...]`, of order 4 for images and
    /// 5 for video.
    ///
    /// # Errors
    ///
    /// As for [`into_signals`](Self::into_signals) and [`Array::into_tensor`].
    pub fn into_signal_tensor<T: Scalar, const N: usize>(self) -> Result<Tensor<T, N>> {
        self.into_signals()?.0.into_tensor()
    }

    /// The inverse of [`into_signals`](Self::into_signals). If `form` has no axes, `signals` keeps
    /// its shape.
    ///
    /// # Errors
    ///
    /// If the shape of `signals` does not match the axes of `form`.
    pub fn from_signals(signals: impl Into<Array>, form: Form) -> Result<Self> {
        let signals = signals.into();
        let array = match &form.axes {
            Some(axes) => axes.of_signals().arrange(signals, axes)?,
            None => signals,
        };
        Ok(Self { array, form })
    }

    /// Converts a greyscale image to RGB with three equal channels. Other data is returned
    /// unchanged.
    ///
    /// # Errors
    ///
    /// If the result does not fit in memory.
    #[doc(alias("gray2rgb"))]
    pub fn into_colour(mut self) -> Result<Self> {
        if self.form.axes.as_ref().is_some_and(|axes| axes.as_str() == "yx") {
            let shape = [self.array.shape(), &[3]].concat();
            self.array = self
                .array
                .gather_elements((0..shape.iter().product()).map(|offset: usize| offset / 3))?
                .reshape(&shape)?;
            self.form.axes = Some("yxc".parse()?);
        }
        Ok(self)
    }

    /// Converts to a point spread function. Colour channels, if there are any, are added.
    pub(crate) fn into_psf(self) -> Result<Psf> {
        let is_real = !self.array.element().is_complex();
        ensure!(is_real, Error::invalid_data("psf", "the PSF is complex, but must be real"));
        let has_colour = self.form.axes.as_ref().is_some_and(|axes| axes.as_str().ends_with('c'));
        let array = self.array.into_scalar::<f64>()?;
        let (shape, colour_shape) =
            array.shape().split_at(array.shape().len() - usize::from(has_colour));
        let pixels = array.as_slice::<f64>().chunks(colour_shape.iter().product::<usize>().max(1));
        Psf::from_values(shape, &Vec::from_iter(pixels.map(|pixel| pixel.iter().sum::<f64>())))
    }

    /// Relabels the leading axis `n` of a set of images, as read from a directory, as the time axis
    /// `t` of one video.
    ///
    /// # Errors
    ///
    /// If the first axis is not `n`, or there is already an axis `t`.
    pub fn into_frames(mut self) -> Result<Self> {
        let letters = self.form.axes.as_ref().and_then(|axes| axes.as_str().strip_prefix('n'));
        let error = || {
            Error::invalid_data(
                "data",
                "only a set of images, with first axis n, can be video frames",
            )
        };
        self.form.axes = Some(format!("t{}", letters.ok_or_else(error)?).parse()?);
        Ok(self)
    }
}
