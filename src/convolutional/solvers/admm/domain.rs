//! Arrays of any order as tensors `[rows, columns, positions]`, with their extents merged.

use crate::algebra::product::transpose_under_dft;
use crate::convolutional::solvers::problem::ArrayRef;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::tensor::{Tensor, TensorView};
use crate::transform::{Dft, DynSpectrum};
use crate::{Complex, Real, Result};

pub(super) type FourierSpectrum<T> = DynSpectrum<T, Complex<T>>;

/// The signals' extent and the filters' support, for the operations that need the separate axes.
pub(super) struct Domain<'a> {
    extent: &'a [usize],
    /// The offset within the extent of each position of the support.
    support_offsets: Vec<usize>,
}

impl<'a> Domain<'a> {
    pub(super) fn new(signal_shape: &'a [usize], filter_shape: &[usize]) -> Self {
        let extent = &signal_shape[2..];
        let strides = compute_row_major_strides(extent);
        Self { extent, support_offsets: compute_offsets(&filter_shape[2..], &strides) }
    }

    /// Returns the shape of `tensor` with its positions split into the extents.
    pub(super) fn expand_shape<T: Real>(&self, tensor: &Tensor<T, 3>) -> Vec<usize> {
        [&tensor.shape()[..2], self.extent].concat()
    }

    /// Returns the DFT of `tensor` along all extents.
    pub(super) fn transform<T: Real>(&self, tensor: &Tensor<T, 3>) -> Result<FourierSpectrum<T>> {
        DynSpectrum::new(&self.expand_shape(tensor), tensor.as_slice(), &Dft)
    }

    /// Returns the adjoint of `tensor` under the t-product.
    pub(super) fn transpose<T: Real>(&self, tensor: &Tensor<T, 3>) -> Tensor<T, 3> {
        let transposed = transpose_under_dft(&self.expand_shape(tensor), tensor.as_slice());
        Tensor::from_row_major(merge_extents(&transposed.shape), transposed.values)
    }

    /// Zero-pads `filters` from the support to the extent.
    pub(super) fn pad_filters<T: Real>(&self, filters: &Tensor<T, 3>) -> Result<Tensor<T, 3>> {
        let [channel_count, filter_count, support_len] = filters.shape();
        let extent_len = self.extent.iter().product();
        let mut padded = Tensor::try_zeros([channel_count, filter_count, extent_len])?;
        let tubes = padded.as_mut_slice().chunks_mut(extent_len);
        for (tube, taps) in tubes.zip(filters.as_slice().chunks(support_len)) {
            self.support_offsets.iter().zip(taps).for_each(|(&offset, &tap)| tube[offset] = tap);
        }
        Ok(padded)
    }

    /// Crops `padded` filters from the extent to the support.
    pub(super) fn crop_filters<T: Real>(&self, padded: &Tensor<T, 3>) -> Tensor<T, 3> {
        let [channel_count, filter_count, _] = padded.shape();
        let shape = [channel_count, filter_count, self.support_offsets.len()];
        Tensor::from_fn(shape, |[channel, filter, tap]| {
            padded[[channel, filter, self.support_offsets[tap]]]
        })
    }
}

/// Returns the inverse DFT of `spectrum`.
pub(super) fn inverse_transform<T: Real>(spectrum: &FourierSpectrum<T>) -> Result<Tensor<T, 3>> {
    let tensor = spectrum.to_tensor()?;
    Ok(Tensor::from_row_major(merge_extents(&tensor.shape), tensor.values))
}

/// Views `array` as `[rows, columns, positions]`.
pub(super) fn view_merged<'a, T: Real>(array: &ArrayRef<'a, T>) -> TensorView<'a, T, 3> {
    Tensor::from_row_major(merge_extents(array.shape), array.values)
}

pub(super) fn merge_extents(shape: &[usize]) -> [usize; 3] {
    [shape[0], shape[1], shape[2..].iter().product()]
}
