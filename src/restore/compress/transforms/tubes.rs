//! The transform along the tubes of a t-SVD, scaled to be orthonormal.

use rayon::prelude::*;

use crate::restore::low_rank::domain::TransformDomain;
use crate::restore::low_rank::transformed::{PassMode, TransformedSlices};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::{Real, Result};

/// A map from `[rows, columns, tubes...]` to planes of `[rows, columns]`: one for each real slice,
/// and then the real and the imaginary part of each complex slice.
pub(crate) trait TubeTransform: Sync {
    fn tube_size(&self) -> usize;

    fn real_slice_count(&self) -> usize;

    fn plane_count(&self) -> usize;

    fn to_planes(&self, values: Vec<f64>, matrix_shape: [usize; 2]) -> Result<Vec<f64>>;

    fn to_tubes(&self, planes: Vec<f64>, matrix_shape: [usize; 2]) -> Result<Vec<f64>>;
}

impl<T: Real> TubeTransform for TransformDomain<T> {
    fn tube_size(&self) -> usize {
        self.tube_size
    }

    fn real_slice_count(&self) -> usize {
        self.slices.partition_point(|slice| !slice.is_complex)
    }

    fn plane_count(&self) -> usize {
        self.count_parts_before(self.slices.len())
    }

    fn to_planes(&self, values: Vec<f64>, matrix_shape: [usize; 2]) -> Result<Vec<f64>> {
        let read = |offset: usize, segment: &mut [T]| {
            let pairs = segment.iter_mut().zip(&values[offset..]);
            pairs.for_each(|(target, &value)| *target = T::from_double(value));
        };
        let mut slices = TransformedSlices::zeros(self, matrix_shape, &read)?;
        slices.load_scaled(1.0);
        let plane_len = matrix_shape[0] * matrix_shape[1];
        let mut planes = memory::try_with_capacity(&[self.plane_count(), plane_len])?;
        for (slice, matrix) in slices.par_matrices_mut().erase_joins().collect::<Vec<_>>() {
            let weight = self.compute_weight(slice).sqrt();
            for part in 0..slice.part_count() {
                let entries = matrix.chunks_exact(slice.part_count());
                planes.extend(entries.map(|entry| entry[part].to_double() * weight));
            }
        }
        Ok(planes)
    }

    fn to_tubes(&self, mut planes: Vec<f64>, matrix_shape: [usize; 2]) -> Result<Vec<f64>> {
        let plane_len = matrix_shape[0] * matrix_shape[1];
        let mut slices = TransformedSlices::zeros(self, matrix_shape, &|_, _| ())?;
        let mut remaining_planes = planes.chunks(plane_len);
        for (slice, matrix) in slices.par_matrices_mut().erase_joins().collect::<Vec<_>>() {
            let weight = self.compute_weight(slice).sqrt().recip();
            for (part, plane) in (0..slice.part_count()).zip(&mut remaining_planes) {
                let pairs = matrix.chunks_exact_mut(slice.part_count()).zip(plane);
                pairs.for_each(|(entry, value)| entry[part] = T::from_double(value * weight));
            }
        }
        let mut tubes = memory::zeroed(&[plane_len, self.tube_size])?;
        slices.run_pass(PassMode::Read, &mut tubes, &|_, values, _, tubes| {
            tubes.copy_from_slice(values);
            [0.0; 3]
        });
        planes.clear();
        planes.extend(tubes.iter().map(|value| value.to_double()));
        Ok(planes)
    }
}
