//! Rendering of a model's filters as an image.

use super::{ModelParts, TcscModel};
use crate::convolutional::array::CowArray;
use crate::convolutional::solvers::complex::split_parts;
use crate::signal::mosaic;
use crate::tensor::Tensor;
use crate::{Real, Scalar};

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Tiles the filters into an image `[height, width, 1 or 3]` with values from 0 to 1.
    ///
    /// Each filter is scaled separately, with zero as middle grey. Three channels are colours, and
    /// any other number are stacked. Video filters show their frames in a row, and filters with
    /// one extent are drawn as curves. If there are more than three channels and each filter uses only
    /// one, as after [`split_channels`](Self::split_channels), only that channel is drawn.
    /// A complex filter is drawn as two: its real and its imaginary part.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::<f32, 4>::random([3, 16, 5, 5], 0))?;
    /// assert_eq!(model.mosaic().shape(), [25, 25, 3]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn mosaic(&self) -> Tensor<f32, 3> {
        self.as_parts().render_mosaic()
    }
}

impl<T: Scalar> ModelParts<'_, T> {
    /// See [`TcscModel::mosaic`].
    pub(crate) fn render_mosaic(&self) -> Tensor<f32, 3> {
        self.render_filters(mosaic)
    }

    /// Calls `render` with the shape and the values of the channels that are worth drawing.
    pub(crate) fn render_filters<R>(&self, render: fn(&[usize], &[f32]) -> R) -> R {
        let mut shape = self.filters.shape.clone();
        let values = split_parts(self.filters.values[..].into(), shape[0] * shape[1]);
        shape[1] *= values.len() / self.filters.values.len();
        let filters = CowArray::new(&shape, values);
        match filters.extract_active_channels() {
            Some(values) => {
                shape[0] = 1;
                render(&shape, &values)
            }
            None => {
                let values = filters.values.iter().map(|value| value.to_double() as f32);
                render(&shape, &Vec::from_iter(values))
            }
        }
    }
}

impl<T: Real> CowArray<'_, T> {
    /// Returns each filter's one non-zero channel, as `[filters, support...]`. Drawing the zero
    /// channels too would take space quadratic in the channel count. Returns `None` if a filter has
    /// several, or if the channels take no extra space: as colours, or as the samples of one curve.
    fn extract_active_channels(&self) -> Option<Vec<f32>> {
        let (shape, values) = self.as_parts();
        let channel_count = shape[0];
        let filter_count = shape[1];
        let support_len: usize = shape[2..].iter().product();
        if channel_count <= 3 || support_len == 1 {
            return None;
        }
        let mut active_values = Vec::with_capacity(filter_count * support_len);
        for filter in 0..filter_count {
            let channels = values.chunks(support_len).skip(filter).step_by(filter_count);
            let mut nonzero_channels =
                channels.filter(|channel| channel.iter().any(|value| !value.is_zero()));
            match (nonzero_channels.next(), nonzero_channels.next()) {
                (Some(channel), None) => {
                    active_values.extend(channel.iter().map(|value| value.to_double() as f32))
                }
                (None, _) => active_values.resize(active_values.len() + support_len, 0.0),
                _ => return None,
            }
        }
        Some(active_values)
    }
}
