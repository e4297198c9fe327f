//! The input of encoding and learning, and its arrangement as `[channels, signals, extent...]`.

use crate::convolutional::runtime::{CowArray, SignalBatch};
use crate::dynamic::{Array, Axes, Data, ElementType, Form, Mask};
use crate::support::error::ensure;
use crate::{Error, Result, Scalar};

/// Signals to encode or to learn from, with an optional mask of the samples to ignore. Those may be
/// NaN.
///
/// An [`Array`] or a [`Data`] without a mask converts to it with `into`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SignalInput {
    /// An array in the order of the solvers.
    Signals {
        /// `[channels, signals, extent...]`.
        values: Array,
        /// Non-zero at the missing samples. Each axis has the length of `values` or 1.
        missing: Option<Array>,
    },
    /// An array whose axes are [labelled](Data::with_axes). Results and errors use its axis order.
    Data {
        /// The labelled values.
        data: Data,
        /// The missing samples.
        missing: Option<Mask>,
    },
    /// Like [`Data`](Self::Data), for images, stacks and videos. The default boundary is open, and
    /// a greyscale image is converted to colour for filters with three channels.
    Image {
        /// The labelled values.
        data: Data,
        /// The missing samples.
        missing: Option<Mask>,
    },
}

impl From<Array> for SignalInput {
    fn from(values: Array) -> Self {
        Self::Signals { values, missing: None }
    }
}

impl From<Data> for SignalInput {
    fn from(data: Data) -> Self {
        Self::Data { data, missing: None }
    }
}

/// A [`SignalInput`] as `[channels, signals, extent...]`.
#[derive(Clone)]
pub(super) struct ArrangedSignals {
    pub(super) values: Array,
    pub(super) layout: SignalLayout,
}

/// What [`ArrangedSignals`] hold besides their values.
#[derive(Clone)]
pub(super) struct SignalLayout {
    /// Booleans whose axes have the signals' length or 1.
    missing: Option<Array>,
    /// The form of a labelled input.
    pub(super) form: Option<Form>,
    /// The element type that the precision is inferred from.
    pub(super) element: ElementType,
    pub(super) is_image: bool,
}

impl SignalInput {
    /// Converts a greyscale image to colour if `channel_count` is 3.
    pub(super) fn promote_channels(self, channel_count: usize) -> Result<Self> {
        match self {
            Self::Image { data, missing } if channel_count == 3 => {
                Ok(Self::Image { data: data.into_colour()?, missing })
            }
            input => Ok(input),
        }
    }

    /// Returns the order of the input as `[channels, signals, extent...]`, or 0 if that is unknown.
    fn count_signal_axes(&self) -> usize {
        match self {
            Self::Signals { values, .. } => values.shape().len(),
            Self::Data { data, .. } | Self::Image { data, .. } => {
                data.form.axes.as_ref().map_or(0, |axes| axes.of_signals().as_str().len())
            }
        }
    }

    /// Permutes the values and the mask. Without a mask, values that are not finite are an error
    /// unless `allows_nan` is true or the input is a recording, whose NaN samples are missing.
    pub(super) fn arrange(self, allows_nan: bool) -> Result<ArrangedSignals> {
        let is_image = matches!(self, Self::Image { .. });
        let allows_nan = allows_nan || self.count_signal_axes() == 3;
        let check_values = |values: Array, has_mask: bool| {
            if has_mask || allows_nan {
                return Ok(values.clear_nodata());
            }
            values.ensure_finite("the signals").map(|()| values)
        };
        let (values, missing, form) = match self {
            Self::Signals { values, missing } => {
                let requirement = "must have the axes [channels, signals, extent...]";
                let shape = values.shape();
                ensure!(shape.len() >= 2, Error::invalid_shape("signals", shape, requirement));
                missing.iter().try_for_each(|mask| mask.ensure_finite("the mask"))?;
                let missing = missing.map(|mask| mask.cast(ElementType::Bool)).transpose()?;
                (check_values(values, missing.is_some())?, missing, None)
            }
            Self::Data { data, missing } | Self::Image { data, missing } => {
                let array = check_values(data.array, missing.is_some())?;
                let (values, form) = Data { array, ..data }.into_signals()?;
                let missing = missing.zip(form.axes.as_ref()).map(|(mask, axes)| {
                    // One mask serves a set that mixes greyscale and colour images.
                    let is_greyscale = is_image && axes.as_str() == "yx";
                    mask.to_signals(&if is_greyscale { "yxc".parse()? } else { axes.clone() })
                });
                (values, missing.transpose()?, Some(form))
            }
        };
        let element = form.as_ref().map_or(values.element(), |form| form.element);
        Ok(ArrangedSignals { values, layout: SignalLayout { missing, form, element, is_image } })
    }
}

impl SignalLayout {
    pub(super) fn to_mask(&self) -> Option<CowArray<'static, bool>> {
        self.missing.as_ref().map(|mask| {
            let flags = Vec::from_iter(mask.as_bytes().iter().map(|&flag| flag != 0));
            CowArray::new(mask.shape(), flags)
        })
    }

    /// Validates `signals` for filters of `filter_shape`. The index of a value that is not finite
    /// is reported in the input's axis order.
    pub(super) fn build_batch<'a, T: Scalar>(
        &self,
        filter_shape: &[usize],
        signals: CowArray<'a, T>,
        mask: Option<CowArray<'_, bool>>,
    ) -> Result<SignalBatch<'a, T>> {
        let mut batch =
            SignalBatch::new(filter_shape, signals, mask.as_ref().map(CowArray::as_parts));
        if let Err(Error::NotFinite { index, .. }) = &mut batch
            && let Some(axes) = self.form.as_ref().and_then(|form| form.axes.as_ref())
        {
            *index = to_data_index(axes, index);
        }
        batch
    }
}

/// Converts an `index` into `[channels, signals, extent...]` to one into data with `axes`.
fn to_data_index(axes: &Axes, index: &[usize]) -> Vec<usize> {
    let signal_axes = axes.of_signals();
    let permutation = axes.as_str().chars().filter_map(|letter| signal_axes.as_str().find(letter));
    permutation.map(|axis| index[axis]).collect()
}
