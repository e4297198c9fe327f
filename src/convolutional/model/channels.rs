//! The baselines of Bibi and Ghanem (2017) that encode or learn each channel independently.
//!
//! Encoding channels independently is TCSC with filters that are zero in all channels but one, so
//! each baseline is an ordinary model.

use super::{ModelParts, TcscModel};
use crate::convolutional::array::CowArray;
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result, Scalar};

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Makes each channel of each filter a separate filter, so that channels are encoded
    /// independently (the paper's TDSC). Channel `c` of filter `k` gets the index `c * filters +
    /// k`.
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if the result would have more than 2²⁰
    ///   filters.
    /// - [`TooLarge`](crate::Error::TooLarge) if it does not fit in memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::<f32, 4>::random([3, 10, 5, 5], 0))?;
    /// assert_eq!(model.split_channels()?.filters().shape(), [3, 30, 5, 5]);
    /// assert_eq!(model.split_channels()?.stack_channels()?.filters().shape(), [3, 10, 5, 5]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn split_channels(&self) -> Result<Self> {
        self.as_parts().split_channels().map(Self::from_parts)
    }

    /// Merges the `k`th filters of all channels into one filter, so that channels are encoded
    /// jointly (the paper's SDTC). The model must have been learned
    /// [`per_channel`](crate::convolutional::Tcsc::per_channel).
    ///
    /// # Errors
    ///
    /// [`InvalidData`](crate::Error::InvalidData) if the filters do not have the structure that
    /// [`split_channels`](Self::split_channels) produces.
    pub fn stack_channels(&self) -> Result<Self> {
        self.as_parts().stack_channels().map(Self::from_parts)
    }
}

impl<T: Scalar> ModelParts<'_, T> {
    /// See [`TcscModel::split_channels`].
    pub(crate) fn split_channels(&self) -> Result<ModelParts<'static, T>> {
        let mut shape = self.filters.shape.clone();
        let channel_count = shape[0];
        let channel_len = self.filters.values.len() / channel_count;
        shape[1] *= channel_count;
        let mut split: Vec<T> = memory::zeroed(&shape)?;
        let diagonal_blocks = split.chunks_mut(channel_len).step_by(channel_count + 1);
        for (block, channel) in diagonal_blocks.zip(self.filters.values.chunks(channel_len)) {
            block.copy_from_slice(channel);
        }
        ModelParts::new(CowArray::new(&shape, split), self.settings.resize_filters(shape[1]))
    }

    /// See [`TcscModel::stack_channels`].
    pub(crate) fn stack_channels(&self) -> Result<ModelParts<'static, T>> {
        let (split_shape, values) = self.filters.as_parts();
        let channel_count = split_shape[0];
        let make_error = || {
            Error::invalid_data(
                "filters",
                format_args!(
                    "the filters of shape {split_shape:?} were not learned per channel, so they cannot be stacked"
                ),
            )
        };
        ensure!(split_shape[1].is_multiple_of(channel_count), make_error());
        let mut shape = split_shape.to_vec();
        shape[1] /= channel_count;
        let mut stacked = memory::with_capacity(values.len() / channel_count);
        let blocks = values.chunks(values.len() / channel_count / channel_count);
        for (index, block) in blocks.enumerate() {
            if index.is_multiple_of(channel_count + 1) {
                stacked.extend_from_slice(block);
            } else {
                ensure!(block.iter().all(|value| value.is_zero()), make_error());
            }
        }
        ModelParts::new(CowArray::new(&shape, stacked), self.settings.resize_filters(shape[1]))
    }
}
