//! Singular value thresholding of all transformed slices.

use bytemuck::cast_slice_mut;
use rayon::prelude::*;

use super::domain::{SliceInfo, TransformDomain};
use super::samples::make_slice_reader;
use super::transformed::TransformedSlices;
use crate::linalg::{Shrinkage, Subspace, threshold, uses_subspace_iteration};
use crate::scalar::compute_power_of_two_scale;
use crate::support::fork_join::EraseJoins;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Complex, Error, Real, Result};

/// The maximum number of parallel tasks, and so of partial norms, in one thresholding step.
const MAX_REDUCTION_CHUNK_COUNT: usize = CHUNK_LEN / 16;

/// The singular subspace that a slice retained in the last thresholding step, which is the warm
/// start of the next. Only the field for the slice's type is used. Small slices have none.
struct WarmStartSubspace<T> {
    real: Subspace<T>,
    complex: Subspace<Complex<T>>,
}

impl<T> Default for WarmStartSubspace<T> {
    fn default() -> Self {
        Self { real: Subspace::default(), complex: Subspace::default() }
    }
}

/// The nuclear norm, the squared norm and the tubal rank of a tensor.
#[derive(Clone, Copy, Default)]
pub(super) struct Norms {
    pub(super) nuclear: f64,
    pub(super) sum_of_squares: f64,
    pub(super) rank: usize,
}

impl Norms {
    fn merge_with(self, other: Self) -> Self {
        let nuclear = self.nuclear + other.nuclear;
        let sum_of_squares = self.sum_of_squares + other.sum_of_squares;
        Self { nuclear, sum_of_squares, rank: self.rank.max(other.rank) }
    }
}

/// The means of each slice that thresholding leaves unchanged, and that its norms and its rank omit.
#[derive(Clone, Copy)]
pub(super) enum Intercept {
    ByRow,
    ByColumn,
}

impl Intercept {
    /// Calls `visit(mean_index, value)` for each real number of a row-major `matrix`, whose entries
    /// have `part_count` parts.
    #[inline]
    fn visit_values<T>(
        self,
        matrix: &mut [T],
        [columns, part_count]: [usize; 2],
        mut visit: impl FnMut(usize, &mut T),
    ) {
        for (row, values) in matrix.chunks_exact_mut(columns * part_count).enumerate() {
            let values = values.iter_mut().enumerate();
            match self {
                Self::ByRow => values
                    .for_each(|(index, value)| visit(row * part_count + index % part_count, value)),
                Self::ByColumn => values.for_each(|(index, value)| visit(index, value)),
            }
        }
    }

    /// Subtracts the means from `matrix`, calls `process` on it, and adds them again.
    fn with_centered<T: Real, R>(
        self,
        matrix: &mut [T],
        [rows, columns]: [usize; 2],
        process: impl FnOnce(&mut [T]) -> R,
    ) -> R {
        let layout @ [_, part_count] = [columns, matrix.len() / (rows * columns)];
        let mut sums = vec![0.0; part_count * if let Self::ByRow = self { rows } else { columns }];
        self.visit_values(matrix, layout, |index, value| sums[index] += value.to_double());
        let term_count = (matrix.len() / sums.len()) as f64;
        let means = Vec::from_iter(sums.iter().map(|sum| T::from_double(sum / term_count)));
        self.visit_values(matrix, layout, |index, value| *value -= means[index]);
        let result = process(matrix);
        self.visit_values(matrix, layout, |index, value| *value += means[index]);
        result
    }
}

/// Thresholds the slices of one tensor repeatedly, each from the subspace of the last call.
pub(super) struct SliceShrinker<'a, T> {
    domain: &'a TransformDomain<T>,
    matrix_shape: [usize; 2],
    intercept: Option<Intercept>,
    warm_starts: Vec<WarmStartSubspace<T>>,
}

impl<'a, T: Real> SliceShrinker<'a, T> {
    pub(super) fn new(
        domain: &'a TransformDomain<T>,
        matrix_shape: [usize; 2],
        intercept: Option<Intercept>,
    ) -> Self {
        let count = if uses_subspace_iteration(matrix_shape) { domain.slices.len() } else { 0 };
        let warm_starts = Vec::from_iter((0..count).map(|_| WarmStartSubspace::default()));
        Self { domain, matrix_shape, intercept, warm_starts }
    }

    /// Applies `shrinkage` to the singular values of every slice, and returns the new norms.
    pub(super) fn shrink_slices(
        &mut self,
        transformed: &mut TransformedSlices<T>,
        shrinkage: Shrinkage,
    ) -> Result<Norms> {
        let Self { domain, matrix_shape, intercept, ref mut warm_starts } = *self;
        let threshold_slice = |((slice, matrix), warm_start): (
            (&SliceInfo, &mut [T]),
            Option<&mut WarmStartSubspace<T>>,
        )| {
            let empty_subspace = &mut WarmStartSubspace::default();
            let WarmStartSubspace { real, complex } = warm_start.unwrap_or(empty_subspace);
            let mut shrink_matrix = |matrix: &mut [T]| match slice.is_complex {
                true => threshold(cast_slice_mut(matrix), matrix_shape, shrinkage, complex),
                false => threshold(matrix, matrix_shape, shrinkage, real),
            };
            let values = match intercept {
                Some(intercept) => intercept.with_centered(matrix, matrix_shape, shrink_matrix),
                None => shrink_matrix(matrix),
            }?;
            let sum_powers = |power| {
                domain.compute_weight(slice)
                    * values.iter().map(|value| value.powi(power)).sum::<f64>()
            };
            Some(Norms {
                nuclear: sum_powers(1),
                sum_of_squares: sum_powers(2),
                rank: values.len(),
            })
        };
        let padding = (warm_starts.len()..domain.slices.len()).into_par_iter().map(|_| None);
        let norms = transformed
            .par_matrices_mut()
            .zip(warm_starts.par_iter_mut().map(Some).chain(padding))
            .map(threshold_slice);
        // A fixed `chunk_len` makes the summation order independent of the thread count.
        let chunk_len = domain.slices.len().div_ceil(MAX_REDUCTION_CHUNK_COUNT);
        let merge_norms = |sum: Option<Norms>, next: Option<Norms>| Some(sum?.merge_with(next?));
        let chunk_norms: Vec<_> = norms
            .fold_chunks_with(chunk_len, Some(Norms::default()), merge_norms)
            .erase_joins()
            .collect();
        chunk_norms
            .into_iter()
            .fold(Some(Norms::default()), merge_norms)
            .ok_or_else(|| Error::no_convergence("SVD", "a transformed slice", &matrix_shape, &[]))
    }
}

/// Computes the nuclear norm of a row-major tensor from the SVD of each slice.
pub(super) fn compute_nuclear_norm<T: Real>(
    domain: &TransformDomain<T>,
    matrix_shape: [usize; 2],
    values: &[T],
) -> Result<f64> {
    let scale = compute_power_of_two_scale::<T>(compute_max_abs_part(values));
    let data = &make_slice_reader(values);
    let mut transformed = TransformedSlices::zeros(domain, matrix_shape, data)?;
    transformed.load_scaled(scale);
    let mut shrinker =
        SliceShrinker { domain, matrix_shape, intercept: None, warm_starts: Vec::new() };
    Ok(shrinker.shrink_slices(&mut transformed, Shrinkage::soft(0.0))?.nuclear / scale)
}
