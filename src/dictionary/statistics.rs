//! The sufficient statistics of patches Y and codes X for a least-squares dictionary update.

use super::batch::CodedPatches;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize};
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::{Real, Result};

/// XXᵀ and XYᵀ, summed over batches.
pub(super) struct Statistics<T> {
    /// XXᵀ, rearranged to one axis for the atom pairs of each mode. With one mode, this is the
    /// matrix itself.
    pub(super) gram: Vec<T>,
    /// XYᵀ, `[atom_count, patch_len]`.
    pub(super) cross: Vec<T>,
    gram_offsets: RearrangedOffsets,
}

impl<T: Real> Statistics<T> {
    /// Creates zero statistics for patches of `patch_len` values, with `atom_counts[mode]` atoms
    /// along each mode.
    pub(super) fn new(patch_len: usize, atom_counts: &[usize]) -> Result<Self> {
        let atom_count = atom_counts.iter().product();
        let gram = memory::zeroed(&[atom_count, atom_count])?;
        let cross = memory::zeroed(&[atom_count, patch_len])?;
        Ok(Self { gram, cross, gram_offsets: compute_rearranged_offsets(atom_counts, atom_counts) })
    }

    /// Multiplies the sums by `forgetting_factor` and adds `batch`, in time proportional to its
    /// number of non-zeros.
    pub(super) fn accumulate_batch(&mut self, batch: &CodedPatches<'_, T>, forgetting_factor: f64) {
        let Self { gram, cross, gram_offsets: RearrangedOffsets { rows, columns } } = self;
        let update_gram = || {
            apply_forgetting(gram, forgetting_factor);
            for code in (0..batch.patch_count()).map(|index| batch.code(index)) {
                for &(atom, value) in code {
                    let row = &mut gram[rows[atom]..];
                    code.iter().for_each(|&(other_atom, other_value)| {
                        row[columns[other_atom]] += value * other_value
                    });
                }
            }
        };
        let update_cross = || {
            apply_forgetting(cross, forgetting_factor);
            let mut patch = vec![T::zero(); batch.patch_len];
            auto_vectorize(
                #[inline(always)]
                || {
                    for index in 0..batch.patch_count() {
                        if !batch.code(index).is_empty() {
                            batch.copy_scaled_patch(index, &mut patch);
                        }
                        for &(atom, value) in batch.code(index) {
                            add_multiple(&mut cross[atom * batch.patch_len..], value, &patch);
                        }
                    }
                },
            );
        };
        rayon::join(update_gram, update_cross);
    }
}

fn apply_forgetting<T: Real>(values: &mut [T], forgetting_factor: f64) {
    // Values up to `flush_threshold` are set to zero, because subnormal arithmetic is slow.
    let forgetting_factor = T::from_double(forgetting_factor);
    let flush_threshold = T::min_positive_value().sqrt();
    auto_vectorize(
        #[inline(always)]
        || {
            for value in values {
                *value = if value.abs() > flush_threshold {
                    *value * forgetting_factor
                } else {
                    T::zero()
                };
            }
        },
    );
}

/// The layout of a matrix that is rearranged to one axis for each mode: element `[i, j]` is at
/// offset `rows[i] + columns[j]`.
pub(super) struct RearrangedOffsets {
    pub(super) rows: Vec<usize>,
    pub(super) columns: Vec<usize>,
}

/// Computes the offsets for a matrix with `rows[mode]` rows and `columns[mode]` columns in each mode.
pub(super) fn compute_rearranged_offsets(rows: &[usize], columns: &[usize]) -> RearrangedOffsets {
    let interleaved_shape: Vec<usize> =
        rows.iter().zip(columns).flat_map(|(&a, &b)| [a, b]).collect();
    let strides = compute_row_major_strides(&interleaved_shape);
    let select_strides = |first| Vec::from_iter(strides.iter().copied().skip(first).step_by(2));
    RearrangedOffsets {
        rows: compute_offsets(rows, &select_strides(0)),
        columns: compute_offsets(columns, &select_strides(1)),
    }
}
