//! The transfer of a noise model from a sample of a data set to all of it.

use super::NoiseModel;
use crate::support::error::ensure;
use crate::{Error, Result};

impl NoiseModel {
    /// Returns the model with its level stretched over `extent`. If this model was estimated from a
    /// mosaic of evenly spaced crops, the result applies to the array that they are from.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](Error::InvalidParameter) if the level varies, and `extent` has a zero or
    /// another number of axes than the model's.
    pub fn resize(&self, extent: &[usize]) -> Result<Self> {
        let mut resized = self.clone();
        for map in resized.signals.iter_mut().filter_map(|signal| signal.levels.as_mut()) {
            let requirement = format_args!("must be {} positive lengths", map.axes.len());
            ensure!(
                extent.len() == map.axes.len() && !extent.contains(&0),
                Error::invalid_parameter("extent", extent, requirement)
            );
            for (axis, &length) in map.axes.iter_mut().zip(extent) {
                let ratio = length as f64 / axis.length as f64;
                let scale_index = |index: usize| (index as f64 * ratio).round() as usize;
                axis.start = scale_index(axis.start);
                axis.full_length = scale_index(axis.full_length).max(axis.start + length);
                axis.length = length;
            }
        }
        Ok(resized)
    }
}
