//! Point spread functions: their validation, and direct convolution with them.

use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize};
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::tensor::{Storage, Tensor, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result};

/// A PSF sums to zero if its sum is below this fraction of its L1 norm.
const MIN_RELATIVE_SUM: f64 = 1e-3;

/// A known blur, with one axis for each extent of the signals. Its origin is at index `shape / 2`, it
/// is divided by its sum, and all channels share it.
///
/// ```
/// use tubal::prelude::*;
/// use tubal::signal::Psf;
///
/// assert!(Psf::new(&Tensor::from_vec([3], vec![1.0, 2.0, 1.0])?).is_ok());
/// assert!(Psf::new(&Tensor::from_vec([2], vec![1.0, -1.0])?).is_err());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Psf {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f64>,
}

impl Psf {
    /// Creates a point spread function from its samples.
    ///
    /// # Errors
    ///
    /// [`NotFinite`](Error::NotFinite) if a value is NaN or infinite, and
    /// [`InvalidData`](Error::InvalidData) if the values sum to zero.
    pub fn new<T: Real, const M: usize>(values: &Tensor<T, M, impl Storage<T>>) -> Result<Self> {
        Self::from_values(&values.shape(), &Vec::from_iter(values.iter().map(T::to_double)))
    }

    /// [`new`](Self::new) for a run-time `shape`.
    pub(crate) fn from_values(shape: &[usize], values: &[f64]) -> Result<Self> {
        ensure_finite("the PSF", shape, values)?;
        let peak = compute_max_abs_part(values);
        let sum: f64 = values.iter().map(|value| value / peak).sum();
        let norm: f64 = values.iter().map(|value| value.abs() / peak).sum();
        ensure!(
            sum.abs() > MIN_RELATIVE_SUM * norm,
            Error::invalid_data("psf", "the PSF sums to zero, so it is not a blur")
        );
        let values = values.iter().map(|value| value / peak / sum).collect();
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// Returns an error unless this PSF can blur signals of `extent`.
    pub(crate) fn ensure_fits(&self, extent: &[usize]) -> Result<()> {
        let make_mismatch =
            |reason| Error::shape_mismatch(("psf", &self.shape), ("extent", extent), reason);
        ensure!(
            self.shape.len() == extent.len(),
            make_mismatch("the PSF must have one axis for each extent")
        );
        let fits = self.shape.iter().zip(extent).all(|(side, length)| side <= length);
        ensure!(fits, make_mismatch("the PSF must not be larger than the input"));
        Ok(())
    }

    /// Returns the shape `[rows, columns, extent...]` of the full convolution of an array of `shape`.
    pub(crate) fn extend_shape(&self, shape: &[usize]) -> Vec<usize> {
        let lengths = shape[2..].iter().zip(&self.shape).map(|(length, side)| length + side - 1);
        shape[..2].iter().copied().chain(lengths).collect()
    }

    /// Convolves flattened `values`, in which the PSF's axes have `strides`, with the PSF's first
    /// element as the origin. The result is exact at each index from which no tap crosses an edge, and
    /// everywhere if `values` are zero-padded. `is_adjoint` selects correlation.
    pub(crate) fn convolve_flat<T: Real>(
        &self,
        values: &[T],
        strides: &[usize],
        is_adjoint: bool,
    ) -> Vec<T> {
        let mut result = memory::filled(T::zero(), values.len());
        for (offset, &tap) in compute_offsets(&self.shape, strides).into_iter().zip(&self.values) {
            let (target, source) = match is_adjoint {
                true => (&mut result[..values.len() - offset], &values[offset..]),
                false => (&mut result[offset..], values),
            };
            auto_vectorize(
                #[inline(always)]
                || add_multiple(target, T::from_double(tap), source),
            );
        }
        result
    }

    /// Blurs `values` of `shape`, `[rows, columns, extent...]`. They continue periodically if
    /// `is_circular`, and otherwise with their edge values.
    pub(crate) fn blur_planes<T: Real>(
        &self,
        shape: &[usize],
        values: &[T],
        is_circular: bool,
    ) -> Result<Vec<T>> {
        let padded_shape = &self.extend_shape(shape);
        let padded = remap_axes(values, shape, padded_shape, &|axis, index| {
            let margin = (self.shape[axis - 2] - 1) / 2;
            Some(match is_circular {
                true => (index + shape[axis] - margin) % shape[axis],
                false => index.saturating_sub(margin).min(shape[axis] - 1),
            })
        })?;
        let strides = compute_row_major_strides(&padded_shape[2..]);
        let blurred = self.convolve_flat(&padded, &strides, false);
        remap_axes(&blurred, padded_shape, shape, &|axis, index| {
            Some(index + self.shape[axis - 2] - 1)
        })
    }
}

/// Pads, crops or rolls the extents of `values` from `shape` to `new_shape`, which are
/// `[rows, columns, extent...]`. `find_source` maps an axis and a new index along it to the old index,
/// or to `None` for a zero.
pub(crate) fn remap_axes<T: bytemuck::Zeroable + Copy>(
    values: &[T],
    shape: &[usize],
    new_shape: &[usize],
    find_source: &dyn Fn(usize, usize) -> Option<usize>,
) -> Result<Vec<T>> {
    let mut result: Vec<T> = memory::zeroed(new_shape)?;
    let mut offsets = vec![Some(0)];
    for axis in 2..shape.len() {
        let indices = Vec::from_iter((0..new_shape[axis]).map(|index| find_source(axis, index)));
        let extend_offset = |&offset: &Option<usize>| {
            indices.iter().map(move |&index| Some(offset? * shape[axis] + index?))
        };
        offsets = offsets.iter().flat_map(extend_offset).collect();
    }
    let planes = values.chunks(shape[2..].iter().product());
    for (target, plane) in result.chunks_mut(offsets.len()).zip(planes) {
        for (value, offset) in target.iter_mut().zip(&offsets) {
            *value = offset.map_or(*value, |offset| plane[offset]);
        }
    }
    Ok(result)
}
