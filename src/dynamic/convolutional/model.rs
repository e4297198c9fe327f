//! Operations on a stored model alone: regrouping its channels, and rendering it.

use crate::convolutional::runtime::ModelParts;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, ElementType, StoredModel, select_scalar};
use crate::signal::render_preview;
use crate::support::names::impl_names;
use crate::tensor::Tensor;
use crate::{Real, Result, Scalar};

/// A regrouping of a model's channels, for the baselines of Bibi and Ghanem (2017).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum ChannelMode {
    /// Encode each channel separately, with that channel of each filter (TDSC).
    Split,
    /// Encode the channels jointly, with a model that was learned per channel (SDTC).
    Stacked,
}

impl_names!(ChannelMode, "channels", { Split: "split", Stacked: "stacked" });

impl StoredModel {
    /// [Splits](crate::convolutional::TcscModel::split_channels) or
    /// [stacks](crate::convolutional::TcscModel::stack_channels) the channels of the filters.
    ///
    /// ```
    /// use tubal::dynamic::ChannelMode;
    /// use tubal::io::StoredModel;
    /// use tubal::prelude::*;
    ///
    /// let filters = Tensor::<f32, 4>::random([3, 16, 5, 5], 0);
    /// let model = StoredModel::new(filters.into(), Default::default())?;
    /// assert_eq!(model.regroup_channels(ChannelMode::Split)?.filters().shape(), [3, 48, 5, 5]);
    /// assert_eq!(model.mosaic()?.shape(), [25, 25, 3]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for those methods, and for [`new`](Self::new).
    pub fn regroup_channels(&self, mode: ChannelMode) -> Result<Self> {
        fn regroup<T: Scalar>(model: &StoredModel, mode: ChannelMode) -> Result<StoredModel> {
            model.to_regrouped_parts::<T>(Some(mode)).map(StoredModel::from_parts)
        }
        dispatch!(Scalar, self.select_own_scalar(), regroup(self, mode))
    }

    /// [Tiles](crate::convolutional::TcscModel::mosaic) the filters into an image
    /// `[height, width, 1 or 3]` with values from 0 to 1.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn mosaic(&self) -> Result<Tensor<f32, 3>> {
        fn render<T: Scalar>(model: &StoredModel) -> Result<Tensor<f32, 3>> {
            Ok(model.to_parts::<T>()?.render_mosaic())
        }
        dispatch!(Scalar, self.select_own_scalar(), render(self))
    }

    /// Draws the filters with their indices and scales, as an image `[height, width, 3]` with values
    /// from 0 to 1.
    ///
    /// Each title is a filter's index and its largest absolute value. Filters with one extent are
    /// curves over a sample axis, one for each channel. From 9 channels they are overlaid, above a
    /// heat map of channels by samples. If the image would exceed 16 megapixels, it is the
    /// [`mosaic`](Self::mosaic).
    ///
    /// ```
    /// use tubal::io::StoredModel;
    /// use tubal::prelude::*;
    ///
    /// let filters = Tensor::<f32, 3>::random([60, 4, 100], 0);
    /// let image = StoredModel::new(filters.into(), Default::default())?.preview()?;
    /// assert_eq!(image.shape()[2], 3);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn preview(&self) -> Result<Tensor<f32, 3>> {
        fn render<T: Scalar>(model: &StoredModel) -> Result<Tensor<f32, 3>> {
            Ok(model.to_parts::<T>()?.render_filters(render_preview))
        }
        dispatch!(Scalar, self.select_own_scalar(), render(self))
    }

    /// Returns the [channel patterns and waveforms](crate::convolutional::TcscModel::factorize_filters)
    /// of the filters, as `[channels, filters]` and `[filters, support...]`.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), and if the filters are complex.
    pub fn factorize_filters(&self) -> Result<(Array, Array)> {
        fn factorize<T: Real>(model: &StoredModel) -> Result<(Array, Array)> {
            let [patterns, mut waveforms] = model.to_parts::<T>()?.factorize_filters();
            waveforms.shape.remove(0);
            Ok((Array::from_cow(patterns), Array::from_cow(waveforms)))
        }
        dispatch!(Real, self.select_own_scalar(), factorize(self))
    }

    /// Returns the indices of the [unused](crate::convolutional::TcscModel::find_unused_filters)
    /// filters.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn find_unused_filters(&self) -> Result<Vec<usize>> {
        fn find<T: Scalar>(model: &StoredModel) -> Result<Vec<usize>> {
            Ok(model.to_parts::<T>()?.find_unused_filters())
        }
        dispatch!(Scalar, self.select_own_scalar(), find(self))
    }

    /// Returns the scalar type that holds the filters exactly.
    pub(crate) fn select_own_scalar(&self) -> ElementType {
        select_scalar(None, &[self.filters.element()])
    }

    pub(super) fn to_regrouped_parts<T: Scalar>(
        &self,
        mode: Option<ChannelMode>,
    ) -> Result<ModelParts<'_, T>> {
        let model = self.to_parts()?;
        match mode {
            Some(ChannelMode::Split) => model.split_channels(),
            Some(ChannelMode::Stacked) => model.stack_channels(),
            None => Ok(model),
        }
    }
}
