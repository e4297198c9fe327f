//! Encoding through a known blur, with the filters convolved with the PSF.
//!
//! Under an open boundary, the blur also reads the sharp signal beyond its edges. The solver then has
//! extra codes, in the middle of the gap that follows the signal. They decode to no sample of it, and
//! are dropped.

use super::conditioning::ConditionedProblem;
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::{Boundary, SignalBatch};
use crate::signal::{Psf, remap_axes};
use crate::tensor::Entries;
use crate::tensor::strided::compute_row_major_strides;
use crate::{Real, Result};

impl<T: Real> ConditionedProblem<'_, T> {
    /// Blurs the filters. Decoding adds the offset to the sharp signals, so this also subtracts its
    /// blurred version from the signals in place of itself.
    pub(super) fn apply_blur(&mut self, psf: &Psf, boundary: Boundary) -> Result<()> {
        let (sharp_shape, sharp) = self.filters.as_parts();
        let shape = psf.extend_shape(sharp_shape);
        let padded = remap_axes(sharp, sharp_shape, &shape, &|axis, index| {
            (index < sharp_shape[axis]).then_some(index)
        })?;
        let strides = compute_row_major_strides(&shape[2..]);
        self.filters = CowArray::new(&shape, psf.convolve_flat(&padded, &strides, false));
        if let [Some(offset), _] = &self.removed {
            let blurred =
                psf.blur_planes(&self.batch.shape, offset, boundary == Boundary::Circular)?;
            self.batch.update_observed(|index, value| value + (offset[index] - blurred[index]));
        }
        Ok(())
    }
}

/// Rolls the padded `batch` by the origin of `psf`, so that its codes are those of the sharp signals.
pub(super) fn align_signals<T: Real>(batch: &mut SignalBatch<'_, T>, psf: &Psf) -> Result<()> {
    let SignalBatch { shape, values, missing } = batch;
    let find_source = &|axis: usize, index: usize| {
        Some((index + shape[axis] - psf.shape[axis - 2] / 2) % shape[axis])
    };
    *values = remap_axes(values, shape, shape, find_source)?.into();
    if let Some(missing) = missing {
        *missing = remap_axes(missing, shape, shape, find_source)?;
    }
    Ok(())
}

/// The shapes of the codes without and with those that only the blur reads.
pub(super) struct CodeLayout<'a> {
    pub(super) signal_shape: &'a [usize],
    pub(super) shape: &'a [usize],
    pub(super) solver_shape: &'a [usize],
}

impl CodeLayout<'_> {
    /// Converts `codes` to the solver's shape.
    pub(super) fn insert_extra_codes<T: Copy>(&self, codes: &Entries<T>) -> Entries<T> {
        self.resize_gaps(codes, self.shape, self.solver_shape)
    }

    /// The inverse of [`insert_extra_codes`](Self::insert_extra_codes).
    pub(super) fn drop_extra_codes<T: Copy>(&self, codes: &Entries<T>) -> Entries<T> {
        self.resize_gaps(codes, self.solver_shape, self.shape)
    }

    /// Converts `weights` that broadcast to the codes. An extra code has the weight of the last sample.
    pub(super) fn insert_extra_weights<T: Real>(
        &self,
        (weight_shape, weights): (&[usize], &[T]),
    ) -> Result<CowArray<'static, T>> {
        let lengths = weight_shape.iter().zip(self.solver_shape);
        let shape = Vec::from_iter(lengths.map(|(&old, &new)| if old == 1 { 1 } else { new }));
        let values = remap_axes(weights, weight_shape, &shape, &|axis, index| {
            let last_sample = self.signal_shape[axis] - 1;
            Some(
                self.move_index(axis, index, shape[axis], weight_shape[axis])
                    .unwrap_or(last_sample),
            )
        })?;
        Ok(CowArray::new(&shape, values))
    }

    /// An index beyond the signal is a negative position, which counts from the end of its axis.
    fn move_index(
        &self,
        axis: usize,
        index: usize,
        length: usize,
        new_length: usize,
    ) -> Option<usize> {
        let signal_len = self.signal_shape[axis];
        if length == new_length || index < signal_len {
            return Some(index);
        }
        (index + new_length).checked_sub(length).filter(|&index| index >= signal_len)
    }

    fn resize_gaps<T: Copy>(
        &self,
        codes: &Entries<T>,
        shape: &[usize],
        new_shape: &[usize],
    ) -> Entries<T> {
        let move_code = |(&offset, &value): (&usize, &T)| {
            let mut quotient = offset;
            let mut new_offset = 0;
            let mut stride = 1;
            for (axis, (&length, &new_length)) in shape.iter().zip(new_shape).enumerate() {
                new_offset +=
                    stride * self.move_index(axis, quotient % length, length, new_length)?;
                quotient /= length;
                stride *= new_length;
            }
            Some((new_offset, value))
        };
        let (offsets, values) =
            codes.offsets.iter().zip(&codes.values).filter_map(move_code).unzip();
        Entries { offsets, values }
    }
}
