//! Preparation of input signals for a solver: masking, preprocessing and padding.

use std::borrow::Cow;

use rayon::prelude::*;

use super::array::CowArray;
use super::solvers::complex::{has_nan_part, split_parts, to_real_shape};
use super::solvers::problem::ArrayRef;
use super::validation::validate_signal_shape;
use crate::signal::Preprocess;
use crate::signal::recording::find_constant_runs;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::names::impl_names;
use crate::tensor::copy::broadcast_mask;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::tensor::{compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The boundary condition of the convolution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Boundary {
    /// Periodic, as in the t-product. Codes have the signals' extent.
    #[default]
    #[cfg_attr(
        feature = "cli",
        value(help = "Periodic: the signal wraps around to the opposite edge")
    )]
    Circular,
    /// Samples outside the signal are unknown. Filters may extend past any edge, so codes are
    /// `support − 1` longer than the signals along each extent. The extra positions represent
    /// −(`support` − 1) to −1.
    #[cfg_attr(
        feature = "cli",
        value(
            help = "Samples outside the signal are unknown, and filters may extend past the edges"
        )
    )]
    Open,
}

impl_names!(Boundary, "boundary", { Circular: "circular", Open: "open" });

impl Boundary {
    /// Returns the length of the codes minus that of the signals, along an axis where the filters
    /// have length `support`.
    pub(super) fn compute_margin(self, support: usize) -> usize {
        if self == Self::Open { support - 1 } else { 0 }
    }

    /// Returns `shape` with each extent increased to that of the codes.
    pub(super) fn extend_shape(self, shape: &[usize], filter_shape: &[usize]) -> Vec<usize> {
        let compute_length = |axis: usize| {
            shape[axis] + if axis < 2 { 0 } else { self.compute_margin(filter_shape[axis]) }
        };
        (0..shape.len()).map(compute_length).collect()
    }
}

/// Signals `[channels, signals, extent...]`, some of whose values may be missing.
pub(crate) struct SignalBatch<'a, T: Clone> {
    pub(super) shape: Vec<usize>,
    pub(super) values: Cow<'a, [T]>,
    pub(super) missing: Option<Vec<bool>>,
}

impl<'a, T: Scalar> SignalBatch<'a, T> {
    /// Validates the signals against `filter_shape`, and zeroes the missing values. `mask` is a
    /// shape and its values, which are true where the signals are missing. In recordings, which have
    /// one extent, so is NaN.
    pub(crate) fn new(
        filter_shape: &[usize],
        CowArray { shape, mut values }: CowArray<'a, T>,
        mask: Option<(&[usize], &[bool])>,
    ) -> Result<Self> {
        let shape = &shape[..];
        validate_signal_shape(filter_shape, shape)?;
        let mut missing = None;
        if let Some((mask_shape, mask)) = mask {
            let broadcast_mask = broadcast_mask(mask, mask_shape, shape)?;
            ensure!(
                broadcast_mask.contains(&false),
                Error::invalid_data(
                    "missing",
                    format_args!(
                        "the mask of shape {mask_shape:?} is true for all {} samples; at least one must be observed",
                        values.len()
                    )
                )
            );
            values
                .to_mut()
                .iter_mut()
                .zip(&broadcast_mask)
                .filter(|(_, is_missing)| **is_missing)
                .for_each(|(value, _)| *value = T::zero());
            missing = broadcast_mask.contains(&true).then_some(broadcast_mask);
        }
        let mut batch = Self { shape: shape.to_vec(), values, missing };
        if shape.len() == 3 && compute_max_abs_part(&batch.values).is_nan() {
            batch.mask_nan_samples();
            ensure!(
                batch.missing.as_ref().is_none_or(|missing| missing.contains(&false)),
                Error::invalid_data(
                    "signals",
                    format_args!(
                        "all {} samples are NaN or masked; at least one must be observed",
                        batch.values.len()
                    )
                )
            );
        }
        ensure_finite("the signals", shape, &batch.values)?;
        Ok(batch)
    }

    /// Marks the NaN samples as missing, and sets them to zero.
    pub(super) fn mask_nan_samples(&mut self) {
        let is_nan = |value: &T| has_nan_part(*value);
        if !self.values.iter().any(is_nan) {
            return;
        }
        let missing = self.missing.get_or_insert_with(|| memory::filled(false, self.values.len()));
        for (value, is_missing) in
            self.values.to_mut().iter_mut().zip(missing).filter(|(value, _)| is_nan(value))
        {
            *value = T::zero();
            *is_missing = true;
        }
    }

    /// Returns a batch that borrows these values, and copies them only when it modifies them.
    pub(super) fn to_borrowed(&self) -> SignalBatch<'_, T> {
        let values = Cow::Borrowed(&self.values[..]);
        SignalBatch { shape: self.shape.clone(), values, missing: self.missing.clone() }
    }

    /// Returns the [real form](super::solvers::complex).
    pub(super) fn into_real(self) -> SignalBatch<'a, T::Real> {
        let Self { shape, values, mut missing } = self;
        if let Some(missing) = missing.as_mut().filter(|_| T::IS_COMPLEX) {
            let channels = missing.chunks(missing.len() / shape[0]);
            *missing = Vec::from_iter(channels.flat_map(|channel| [channel; 2])).concat();
        }
        let values = split_parts(values, shape[0]);
        SignalBatch { shape: to_real_shape::<T>(&shape, 1), values, missing }
    }

    pub(super) fn is_observed(&self, offset: usize) -> bool {
        self.missing.as_ref().is_none_or(|missing| !missing[offset])
    }
}

impl<T: Real> SignalBatch<'_, T> {
    /// Replaces each observed value by the result of `update` for its offset and it.
    pub(super) fn update_observed(&mut self, update: impl Fn(usize, T) -> T) {
        let missing = self.missing.as_deref();
        for (offset, value) in self.values.to_mut().iter_mut().enumerate() {
            if missing.is_none_or(|missing| !missing[offset]) {
                *value = update(offset, *value);
            }
        }
    }

    /// Marks the constant runs in the noisy channels of a recording as missing, for filters of length
    /// `support`. Their values are not set to zero, which would copy borrowed signals.
    pub(super) fn mask_constant_runs(&mut self, support: usize) {
        let len = self.values.len() / self.shape[0];
        let channels = self.values.par_chunks(len).erase_joins();
        let runs: Vec<_> = channels.map(|channel| find_constant_runs(channel, support)).collect();
        for (channel, runs) in runs.into_iter().enumerate() {
            for run in runs {
                let missing =
                    self.missing.get_or_insert_with(|| memory::filled(false, self.values.len()));
                missing[channel * len..][run].fill(true);
            }
        }
    }

    pub(super) fn as_array(&self) -> ArrayRef<'_, T> {
        ArrayRef { shape: &self.shape, values: &self.values, missing: self.missing.as_deref() }
    }

    /// Returns the region of `shape` that starts at `origin`.
    pub(super) fn crop(&self, origin: &[usize], shape: &[usize]) -> SignalBatch<'static, T> {
        let values = Cow::Owned(crop_array(&self.values, &self.shape, origin, shape));
        let missing =
            self.missing.as_ref().map(|missing| crop_array(missing, &self.shape, origin, shape));
        SignalBatch { shape: shape.to_vec(), values, missing }
    }

    /// Preprocesses the signals in place, and returns the offset and the gain that were removed.
    pub(super) fn apply_preprocess(
        &mut self,
        preprocess: Preprocess,
        support: &[usize],
    ) -> Result<[Option<Vec<T>>; 2]> {
        preprocess.split(&self.shape, &mut self.values, self.missing.as_deref(), support)
    }

    /// Pads the signals to the codes' extent. An open boundary is equivalent to a circular one with
    /// a gap of missing samples that no filter spans.
    pub(super) fn pad(&mut self, boundary: Boundary, filter_shape: &[usize]) -> Result<()> {
        let shape = boundary.extend_shape(&self.shape, filter_shape);
        if shape == self.shape {
            return Ok(());
        }
        let mut values = memory::zeroed(&shape)?;
        let mut missing = memory::zeroed(&shape)?;
        missing.fill(true);
        let (&width, outer_shape) = self.shape.split_last().unwrap_or((&1, &[]));
        for (row, start) in
            compute_offsets(outer_shape, &compute_row_major_strides(&shape)).into_iter().enumerate()
        {
            values[start..][..width].copy_from_slice(&self.values[row * width..][..width]);
            match &self.missing {
                Some(source_missing) => missing[start..][..width]
                    .copy_from_slice(&source_missing[row * width..][..width]),
                None => missing[start..][..width].fill(false),
            }
        }
        *self = Self { shape, values: Cow::Owned(values), missing: Some(missing) };
        Ok(())
    }
}

/// Copies the region of `shape` that starts at `origin` from a row-major array of `source_shape`.
pub(super) fn crop_array<T: Copy + Send + Sync>(
    values: &[T],
    source_shape: &[usize],
    origin: &[usize],
    shape: &[usize],
) -> Vec<T> {
    let strides = compute_row_major_strides(source_shape);
    let start: usize = origin.iter().zip(&strides).map(|(index, stride)| index * stride).sum();
    let mut region = memory::filled(values[0], shape.iter().product());
    gather(&values[start..], shape, &strides, &mut region);
    region
}
