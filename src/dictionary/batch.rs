//! A batch of patches with their sparse codes: the input of a dictionary update.

use rayon::prelude::*;

use crate::Real;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{Kernel, Lanes, add_multiple, vectorize};
use crate::tensor::SparseTensor;

/// The number of patches in one parallel task.
const CHUNK_LEN: usize = 512;

/// Patches and their codes. Codes and residuals are multiplied by `scale`, so that their squares do
/// not overflow.
pub(super) struct CodedPatches<'a, T> {
    patches: &'a [T],
    pub(super) patch_len: usize,
    pub(super) scale: T,
    /// The offset in `entries` of each patch's code, followed by `entries.len()`.
    code_offsets: Vec<usize>,
    /// `(atom index, coefficient)` pairs, ordered by patch.
    entries: Vec<(usize, T)>,
}

impl<'a, T: Real> CodedPatches<'a, T> {
    pub(super) fn new(patches: &'a [T], codes: &SparseTensor<T, 2>, scale: T) -> Self {
        let [atom_count, patch_count] = codes.shape();
        let offsets = &codes.entries().offsets;
        let mut code_offsets = memory::with_capacity(patch_count + 1);
        let mut entries = memory::with_capacity(offsets.len());
        for (entry_index, (&offset, &value)) in offsets.iter().zip(codes.values()).enumerate() {
            while code_offsets.len() * atom_count <= offset {
                code_offsets.push(entry_index);
            }
            entries.push((offset - (code_offsets.len() - 1) * atom_count, value * scale));
        }
        code_offsets.resize(patch_count + 1, entries.len());
        Self { patches, patch_len: patches.len() / patch_count, scale, code_offsets, entries }
    }

    pub(super) fn patch_count(&self) -> usize {
        self.code_offsets.len() - 1
    }

    /// Returns true if all codes are zero.
    pub(super) fn is_all_zero(&self) -> bool {
        self.entries.is_empty()
    }

    /// Writes patch `index`, multiplied by `scale`, to `patch`.
    #[inline(always)]
    pub(super) fn copy_scaled_patch(&self, index: usize, patch: &mut [T]) {
        for (scaled, &value) in patch.iter_mut().zip(&self.patches[index * self.patch_len..]) {
            *scaled = value * self.scale;
        }
    }

    #[inline(always)]
    pub(super) fn code(&self, index: usize) -> &[(usize, T)] {
        &self.entries[self.code_offsets[index]..self.code_offsets[index + 1]]
    }

    /// Multiplies each coefficient by `factors[atom]`.
    pub(super) fn scale_coefficients(&mut self, factors: &[T]) {
        self.entries.iter_mut().for_each(|(atom, value)| *value *= factors[*atom]);
    }

    /// Writes the scaled residual of patch `index` to `residual`. `atoms` has shape
    /// `[atom_count, patch_len]`.
    #[inline(always)]
    pub(super) fn compute_residual(&self, index: usize, atoms: &[T], residual: &mut [T]) {
        self.copy_scaled_patch(index, residual);
        for &(atom, value) in self.code(index) {
            add_multiple(residual, -value, &atoms[atom * self.patch_len..]);
        }
    }

    /// Returns half the squared norm of all residuals, with `scale` divided out.
    pub(super) fn compute_objective(&self, atoms: &[T]) -> f64 {
        let sum_chunk = |chunk| {
            vectorize(SquaredErrorKernel { batch: self, atoms, first_patch: chunk * CHUNK_LEN })
        };
        let sums: Vec<f64> = (0..self.patch_count().div_ceil(CHUNK_LEN))
            .into_par_iter()
            .erase_joins()
            .map(sum_chunk)
            .collect();
        0.5 * sums.iter().sum::<f64>() / self.scale.to_double() / self.scale.to_double()
    }
}

/// Computes the squared norm of the residuals of up to `CHUNK_LEN` patches from `first_patch` on.
struct SquaredErrorKernel<'a, T> {
    batch: &'a CodedPatches<'a, T>,
    atoms: &'a [T],
    first_patch: usize,
}

impl<T: Real> Kernel<T> for SquaredErrorKernel<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> f64 {
        let mut residual = vec![T::zero(); self.batch.patch_len];
        let mut sum = 0.0;
        for index in self.first_patch..self.batch.patch_count().min(self.first_patch + CHUNK_LEN) {
            self.batch.compute_residual(index, self.atoms, &mut residual);
            sum += lanes.dot(&residual, &residual).to_double();
        }
        sum
    }
}
