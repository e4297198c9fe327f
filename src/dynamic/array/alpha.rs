//! Merging an image's alpha into its array, for formats without a separate alpha.

use super::dense::interleave_chunks;
use crate::dynamic::{Array, Data};
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result};

impl Data {
    /// Returns all samples in one array, with alpha as the last channel. An array with a tifffile
    /// description gets the described shape, including axes of length 1.
    ///
    /// # Errors
    /// If the shape of alpha is neither the array's nor the array's without its last axis, or if
    /// the result does not fit in memory.
    pub fn into_samples(self) -> Result<Array> {
        let samples = match self.form.alpha {
            Some(alpha) => append_channel(&self.array, alpha)?,
            None => self.array,
        };
        let count_elements = |shape: &[usize]| memory::count_elements::<u8>(shape).ok();
        match self.form.array_shape {
            Some(shape) if count_elements(&shape) == count_elements(samples.shape()) => {
                samples.reshape(&shape)
            }
            _ => Ok(samples),
        }
    }
}

fn append_channel(array: &Array, alpha: Array) -> Result<Array> {
    let shape = array.shape();
    let pixel_shape = alpha.shape().to_vec();
    ensure!(
        shape.starts_with(&pixel_shape) && shape.len() <= pixel_shape.len() + 1,
        Error::shape_mismatch(
            ("alpha", &pixel_shape),
            ("array", shape),
            "`array` must have the shape of `alpha`, with at most one more axis"
        )
    );
    let channel_count = shape.get(pixel_shape.len()).unwrap_or(&1) + 1;
    let alpha = alpha.cast(array.element())?;
    let mut samples =
        Array::zeros(&[&pixel_shape[..], &[channel_count]].concat(), array.element())?;
    let pixel_count = pixel_shape.iter().product();
    interleave_chunks(array.as_bytes(), alpha.as_bytes(), pixel_count, samples.as_bytes_mut());
    samples.nodata = array.nodata;
    Ok(samples)
}
