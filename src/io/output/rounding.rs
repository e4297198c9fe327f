//! Output of a denoised result whose precision is finer than its input's integers.

use super::Output;
use crate::Real;
use crate::dynamic::{Data, ElementType, select_scalar};
use crate::io::Format;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};

/// Rounding matters if the noise was below this many integer steps. Denoising leaves about a third
/// of the noise, to which rounding then adds over 0.7 dB.
const MAX_SENSITIVE_SIGMA: f64 = 2.0;

impl Output {
    /// Prepares the denoised `data` for [`write`](Self::write), so that rounding it to its input's
    /// integers does not undo the result. `sigmas` are the standard deviations of the removed noise.
    ///
    /// If one is positive and below 2, a TIFF file gets floats. Other image formats get integers
    /// that preserve the local mean, by error diffusion.
    ///
    /// ```
    /// use tubal::io::{Data, ElementType, Output, read};
    /// use tubal::prelude::*;
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// let output = Output::new(directory.path().join("photons.png"))?;
    /// let mut data = Data::from(Tensor::from_fn([50, 50], |_| 0.3f32)).with_axes("yx")?;
    /// data.form.element = ElementType::U16;
    /// output.write(output.adapt_to_noise(data, &[0.55]))?;
    /// assert!((read(output.path())?.into_tensor::<f32, 2>()?.sum() - 750.0).abs() < 20.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn adapt_to_noise(&self, mut data: Data, sigmas: &[f64]) -> Data {
        let is_sensitive = sigmas.iter().any(|&sigma| sigma > 0.0 && sigma < MAX_SENSITIVE_SIGMA);
        if !is_sensitive || self.rounds_to(&data).is_none() {
            return data;
        }
        if self.format == Format::Tiff && self.range.is_none() {
            data.form.element = select_scalar(None, &[data.form.element]);
            return data;
        }
        let letters = data.form.axes.as_ref().map_or("", |axes| axes.as_str());
        if let (Some(row_axis), Some(column_axis)) = (letters.find('y'), letters.find('x')) {
            let axes = [row_axis, column_axis];
            let shape = data.array.shape().to_vec();
            match data.array.element() {
                ElementType::F32 => diffuse_errors::<f32>(
                    bytemuck::cast_slice_mut(data.array.as_bytes_mut()),
                    &shape,
                    axes,
                ),
                ElementType::F64 => diffuse_errors::<f64>(
                    bytemuck::cast_slice_mut(data.array.as_bytes_mut()),
                    &shape,
                    axes,
                ),
                _ => {}
            }
        }
        data
    }
}

/// Rounds each image along `axes` of the row-major `values` by Floyd-Steinberg error diffusion.
/// Integers stay as they are, so that flat black or white gets no speckles.
fn diffuse_errors<T: Real>(values: &mut [T], shape: &[usize], axes: [usize; 2]) {
    let strides = compute_row_major_strides(shape);
    let [height, width] = axes.map(|axis| shape[axis]);
    let mut outer_shape = shape.to_vec();
    axes.iter().for_each(|&axis| outer_shape[axis] = 1);
    for origin in compute_offsets(&outer_shape, &strides) {
        // The errors for this row and the next, with one column of padding on each side.
        let mut errors = vec![0.0; width + 2];
        let mut next_errors = errors.clone();
        for row in 0..height {
            for column in 0..width {
                let target =
                    &mut values[origin + row * strides[axes[0]] + column * strides[axes[1]]];
                let value = target.to_double();
                if !value.is_finite() {
                    continue;
                }
                let corrected = value + errors[column + 1];
                let rounded = corrected.round().clamp(value.floor(), value.ceil());
                *target = T::from_double(rounded);
                let error = (corrected - rounded) / 16.0;
                errors[column + 2] += 7.0 * error;
                next_errors[column..]
                    .iter_mut()
                    .zip([3.0, 5.0, 1.0])
                    .for_each(|(sum, weight)| *sum += weight * error);
            }
            std::mem::swap(&mut errors, &mut next_errors);
            next_errors.fill(0.0);
        }
    }
}
