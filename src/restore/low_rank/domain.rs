//! A type-erased transform of tubes, and its non-redundant frontal slices.
//!
//! The solvers store a complex tensor as a real one with a last axis of its two parts.

use std::num::NonZeroU32;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::linalg::estimate_svd_bytes;
use crate::scalar::count_parts;
use crate::support::error::ensure;
use crate::support::memory;
use crate::transform::{Dct, Dft, SliceSymmetry, Transform, TubePlan, classify_slice};
use crate::{Complex, Error, Real, Result, Scalar};

/// The approximate number of tubes in the scratch buffers of a pass.
const TUBE_BUFFER_COUNT: usize = 12;

/// A plan that reads and writes complex values as pairs of real ones.
struct RealPairPlan<T, V>(Arc<dyn TubePlan<T, V>>);

impl<T: Real, E: Scalar<Real = T>, V: Scalar<Real = T>> TubePlan<T, T> for RealPairPlan<E, V> {
    fn slices(&self) -> usize {
        self.0.slices() * count_parts::<V>()
    }

    fn scratch_len(&self, count: usize) -> usize {
        self.0.scratch_len(count) * count_parts::<V>()
    }

    fn forward(&self, tubes: &[T], spectra: &mut [T], scratch: &mut [T]) {
        self.0.forward(cast_slice(tubes), cast_slice_mut(spectra), cast_slice_mut(scratch));
    }

    fn inverse(&self, spectra: &[T], tubes: &mut [T], scratch: &mut [T]) {
        self.0.inverse(cast_slice(spectra), cast_slice_mut(tubes), cast_slice_mut(scratch));
    }
}

/// A frontal slice that is not the conjugate of an earlier one. The fields are narrow because there
/// may be millions of slices.
#[derive(Clone, Copy)]
pub(crate) struct SliceInfo {
    /// The index among the plan's slices.
    pub(crate) index: u32,
    /// The index of the conjugate slice, if the plan also stores it.
    mirror_index: Option<NonZeroU32>,
    pub(crate) is_complex: bool,
    /// The number of frequencies that the slice represents.
    frequency_count: u16,
}

impl SliceInfo {
    /// Returns the number of real values per entry: 1 or 2.
    pub(crate) fn part_count(&self) -> usize {
        1 + usize::from(self.is_complex)
    }
}

/// An orthogonal transform for one tube shape, with the transform's type erased.
pub(crate) struct TransformDomain<T> {
    pub(crate) plan: Box<dyn TubePlan<T, T>>,
    is_complex: bool,
    /// The real slices followed by the complex ones, each group sorted by `index`.
    pub(crate) slices: Vec<SliceInfo>,
    real_slice_count: usize,
    /// The number of real numbers in an entry of the tensor: 1 or 2.
    pub(crate) part_count: usize,
    /// The number of real numbers in a tube.
    pub(crate) tube_size: usize,
    pub(crate) gain: f64,
}

impl<T: Real> TransformDomain<T> {
    /// Plans `transform` for a tensor of `E` and `shape`. Error messages name `operation`.
    pub(crate) fn new<E: Scalar<Real = T>, Tr: Transform<E>>(
        operation: &'static str,
        transform: &Tr,
        shape: &[usize],
    ) -> Result<Self> {
        let is_valid_shape = shape.len() >= 2 && memory::count_elements::<E>(shape)? > 0;
        ensure!(
            is_valid_shape,
            Error::invalid_shape(
                "tensor",
                shape,
                format_args!(
                    "{operation} requires at least 2 axes (rows and columns) and at least one value"
                )
            )
        );
        let tube_shape = &shape[2..];
        let is_complex = Tr::Value::IS_COMPLEX;
        let plan = transform.plan(tube_shape)?;
        let tube_size = tube_shape.iter().product();
        let gain =
            plan.gain().ok_or_else(|| Error::non_orthogonal_transform(operation, tube_shape))?;
        ensure!(
            u32::try_from(tube_size).is_ok(),
            Error::invalid_shape(
                "tensor",
                shape,
                format_args!(
                    "{operation} requires tubes of fewer than 2³² values, not {tube_shape:?}"
                )
            )
        );
        let mut frequency_counts = vec![0; plan.slices()];
        (0..tube_size).for_each(|frequency| frequency_counts[plan.slice_of(frequency)] += 1);
        let mut slices = Vec::with_capacity(frequency_counts.len());
        for (index, &count) in frequency_counts.iter().enumerate() {
            let symmetry = classify_slice(&*plan, index);
            let mirror_index = match symmetry {
                SliceSymmetry::Real => None,
                SliceSymmetry::Complex { mirror_index } => mirror_index,
                SliceSymmetry::Mirror { .. } => continue,
            };
            slices.push(SliceInfo {
                index: index as u32,
                mirror_index: mirror_index.and_then(|index| NonZeroU32::new(index as u32)),
                is_complex: symmetry != SliceSymmetry::Real,
                frequency_count: count + mirror_index.map_or(0, |index| frequency_counts[index]),
            });
        }
        slices.sort_by_key(|slice| slice.is_complex);
        let real_slice_count = slices.partition_point(|slice| !slice.is_complex);
        Ok(Self {
            plan: Box::new(RealPairPlan(plan)),
            is_complex,
            slices,
            real_slice_count,
            part_count: count_parts::<E>(),
            tube_size: count_parts::<E>() * tube_size,
            gain,
        })
    }

    /// [`new`](Self::new) for the DCT or the DFT, the two transforms that files and the CLI support.
    pub(crate) fn from_dct_flag<E: Scalar<Real = T>>(
        operation: &'static str,
        is_dct: bool,
        shape: &[usize],
    ) -> Result<Self> {
        match is_dct {
            true => Self::new::<E, _>(operation, &Dct, shape),
            false => Self::new::<E, _>(operation, &Dft, shape),
        }
    }

    /// Returns the weight of `slice` in the tensor's squared Frobenius norm and nuclear norm.
    pub(crate) fn compute_weight(&self, slice: &SliceInfo) -> f64 {
        f64::from(slice.frequency_count) / self.gain
    }

    /// Returns the slice at `index` of the plan, or `None` if it is redundant or out of range.
    #[cfg(feature = "io")]
    pub(crate) fn find_slice(&self, index: u32) -> Option<&SliceInfo> {
        let (real_slices, complex_slices) = self.slices.split_at(self.real_slice_count);
        [real_slices, complex_slices].into_iter().find_map(|slices| {
            slices
                .binary_search_by_key(&index, |slice| slice.index)
                .ok()
                .map(|position| &slices[position])
        })
    }

    /// Returns the sum of [`SliceInfo::part_count`] over `self.slices[..position]`.
    pub(crate) fn count_parts_before(&self, position: usize) -> usize {
        position + position.saturating_sub(self.real_slice_count)
    }

    /// The approximate bytes that transforming and factorizing slices of `matrix_shape` allocates.
    pub(crate) fn estimate_scratch_bytes(&self, matrix_shape: [usize; 2]) -> f64 {
        let part_count = self.slices.iter().map(SliceInfo::part_count).max().unwrap_or(1);
        estimate_svd_bytes::<T>(matrix_shape, self.slices.len()) * part_count as f64
            + (TUBE_BUFFER_COUNT * self.tube_size * size_of::<T>()) as f64
    }

    /// Allocates a zeroed buffer with `entry_count` entries for each slice.
    pub(crate) fn allocate_slices(&self, entry_count: usize) -> Result<Vec<T>> {
        memory::zeroed(&[self.count_parts_before(self.slices.len()), entry_count])
    }

    /// Splits a buffer from [`allocate_slices`](Self::allocate_slices) into one chunk per slice.
    pub(crate) fn split_by_slice<'v>(
        &self,
        values: &'v mut [T],
    ) -> impl IndexedParallelIterator<Item = &'v mut [T]> + use<'v, T> {
        let entry_count = values.len() / self.count_parts_before(self.slices.len());
        let (real_values, complex_values) =
            values.split_at_mut(self.real_slice_count * entry_count);
        real_values
            .par_chunks_mut(entry_count)
            .chain(complex_values.par_chunks_mut(2 * entry_count))
    }

    /// Gathers the `entries` of `slice` from the transformed tubes in `spectra`.
    pub(crate) fn pack_slice(&self, slice: &SliceInfo, spectra: &[T], entries: &mut [T]) {
        let tubes = spectra.chunks_exact(self.plan.slices());
        let start = (slice.index as usize) << usize::from(self.is_complex);
        if slice.is_complex {
            let pairs = entries.as_chunks_mut::<2>().0.iter_mut().zip(tubes);
            pairs.for_each(|(entry, tube)| entry.copy_from_slice(&tube[start..start + 2]));
        } else {
            entries.iter_mut().zip(tubes).for_each(|(entry, tube)| *entry = tube[start]);
        }
    }

    /// The inverse of [`pack_slice`](Self::pack_slice). Also writes the conjugate slice, if any.
    pub(crate) fn unpack_slice(&self, slice: &SliceInfo, entries: &[T], spectra: &mut [T]) {
        let spectrum_len = self.plan.slices();
        let index = slice.index as usize;
        if !self.is_complex {
            let pairs = spectra.chunks_exact_mut(spectrum_len).zip(entries);
            return pairs.for_each(|(tube, &entry)| tube[index] = entry);
        }
        let tubes = cast_slice_mut::<T, Complex<T>>(spectra).chunks_exact_mut(spectrum_len / 2);
        if !slice.is_complex {
            return tubes.zip(entries).for_each(|(tube, &entry)| tube[index] = entry.into());
        }
        let pairs = tubes.zip(cast_slice::<T, Complex<T>>(entries));
        match slice.mirror_index.map(|mirror_index| mirror_index.get() as usize) {
            Some(mirror_index) => pairs.for_each(|(tube, &entry)| {
                (tube[index], tube[mirror_index]) = (entry, entry.conj())
            }),
            None => pairs.for_each(|(tube, &entry)| tube[index] = entry),
        }
    }
}
