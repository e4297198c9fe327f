//! Decompression of format version 1, which stores rank-one terms in 8 bits, 16 bits or floats.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel};
use crate::restore::low_rank::domain::TransformDomain;
use crate::restore::low_rank::transformed::{PassMode, TransformedSlices};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::tensor::ensure_finite;
use crate::{Complex, Error, Real, Result, Scalar};

/// `weight · left · rightᴴ`, a part of one transformed slice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    /// The slice's index in the spectrum.
    pub(crate) slice: u32,
    /// The precision of the vectors, which selects a field of [`TermVectors`]: 0 for `i8`, 1 for
    /// `i16`, and 2 for float.
    pub(crate) depth: u8,
    pub(crate) weight: f64,
}

/// The stored size of a [`Term`]'s fields.
const TERM_BYTES: usize = 13;

/// The number of vector entries in a batch of triplets for a small slice.
const MIN_BATCH_ENTRY_COUNT: usize = 1 << 17;
/// A large slice's triplets are processed in about this many batches.
const TARGET_BATCH_COUNT: usize = 8;

/// A list of terms. Each term's left vector and then its right vector are stored consecutively, in
/// term order, in the field of `vectors` that its `depth` selects.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Terms<T> {
    pub(crate) terms: Vec<Term>,
    pub(crate) vectors: TermVectors<T>,
    /// The scale factor applied to the sum of the terms.
    pub(crate) scale_factor: f64,
    /// The integer range `[low, high]` that the scaled sum is rounded to.
    pub(crate) integer_range: Option<[f64; 2]>,
}

/// The singular vectors of all terms, grouped by precision.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TermVectors<T> {
    pub(crate) i8_values: Vec<i8>,
    pub(crate) i16_values: Vec<i16>,
    pub(crate) float_values: Vec<T>,
}

impl<T: Real> Terms<T> {
    /// Replaces the full-precision vectors with `float_values`, and also returns the previous ones.
    pub(crate) fn with_floats<U>(self, float_values: Vec<U>) -> (Terms<U>, Vec<T>) {
        let Self { terms, vectors, scale_factor, integer_range } = self;
        let TermVectors { i8_values, i16_values, float_values: previous_values } = vectors;
        let vectors = TermVectors { i8_values, i16_values, float_values };
        (Terms { terms, vectors, scale_factor, integer_range }, previous_values)
    }

    pub(crate) fn count_bytes(&self) -> usize {
        let TermVectors { i8_values, i16_values, float_values } = &self.vectors;
        self.terms.len() * TERM_BYTES
            + size_of_val(&i8_values[..])
            + size_of_val(&i16_values[..])
            + size_of_val(&float_values[..])
    }

    /// Overwrites each slice with the sum of its terms. Validates the terms, which may come from a
    /// corrupt file.
    fn reconstruct_slices(
        &self,
        domain: &TransformDomain<T>,
        matrix_shape: [usize; 2],
        transformed: &mut TransformedSlices<T>,
    ) -> Result<()> {
        let TermVectors { i8_values, i16_values, float_values } = &self.vectors;
        let lengths = [i8_values.len(), i16_values.len(), float_values.len()];
        let mut used_len = [0; 3];
        let mut starts = Vec::with_capacity(self.terms.len());
        for term @ &Term { slice, depth, .. } in &self.terms {
            let (Some(slice_info), Some(used_len)) =
                (domain.find_slice(slice), used_len.get_mut(usize::from(depth)))
            else {
                return Err(Error::invalid_data(
                    "terms",
                    format_args!("a term's slice {slice} or depth {depth} is out of range"),
                ));
            };
            starts.push((term, *used_len));
            *used_len += (matrix_shape[0] + matrix_shape[1]) * slice_info.part_count();
        }
        ensure!(
            used_len == lengths,
            Error::invalid_data(
                "terms",
                format_args!("they require vectors of {used_len:?} values, but have {lengths:?}")
            )
        );
        starts.sort_unstable_by_key(|&(term, start)| (term.slice, term.depth, start));
        transformed.par_matrices_mut().erase_joins().for_each(|(slice, matrix)| {
            let first_index = starts.partition_point(|(term, _)| term.slice < slice.index);
            let slice_terms =
                &starts[first_index..starts.partition_point(|(term, _)| term.slice <= slice.index)];
            let [left_len, length] = [matrix_shape[0], matrix_shape[0] + matrix_shape[1]]
                .map(|length| length * slice.part_count());
            let mut vectors = Vec::with_capacity(
                slice_terms.len().min(compute_batch_size(matrix_shape)) * length,
            );
            matrix.fill(T::zero());
            for batch in slice_terms.chunks(compute_batch_size(matrix_shape)) {
                vectors.clear();
                batch.iter().for_each(|&(term, start)| {
                    self.dequantize_term(term, start..start + length, left_len, &mut vectors)
                });
                match slice.is_complex {
                    true => add_outer_products::<Complex<T>>(
                        cast_slice(&vectors),
                        matrix_shape,
                        cast_slice_mut(matrix),
                    ),
                    false => add_outer_products(&vectors, matrix_shape, matrix),
                }
            }
        });
        Ok(())
    }

    /// Appends the vectors of `term`, stored at `span`, to `vectors`, and multiplies the first
    /// `left_len` appended values by its weight.
    fn dequantize_term(
        &self,
        term: &Term,
        span: Range<usize>,
        left_len: usize,
        vectors: &mut Vec<T>,
    ) {
        let TermVectors { i8_values, i16_values, float_values } = &self.vectors;
        let first_index = vectors.len();
        match term.depth {
            0 => vectors.extend(i8_values[span].iter().map(|&value| T::from_double(value.into()))),
            1 => vectors.extend(i16_values[span].iter().map(|&value| T::from_double(value.into()))),
            _ => vectors.extend_from_slice(&float_values[span]),
        }
        vectors[first_index..][..left_len]
            .iter_mut()
            .for_each(|value| *value *= T::from_double(term.weight));
    }

    /// Multiplies `values` by `scale_factor`, clamps them to the output range, and rounds them if
    /// `integer_range` is set.
    fn rescale_and_round(&self, values: &mut [T]) {
        // Clamp floats too: reconstruction error can overflow values near the maximum of `T`.
        let [low, high] = self
            .integer_range
            .map_or([T::min_value(), T::max_value()], |bounds| bounds.map(T::from_double));
        let scale_factor = T::from_double(self.scale_factor);
        let should_round = self.integer_range.is_some();
        crate::support::simd::auto_vectorize(
            #[inline(always)]
            || {
                for value in values {
                    let clamped = num_traits::clamp(*value * scale_factor, low, high);
                    *value = if should_round { clamped.round() } else { clamped };
                }
            },
        );
    }
}

/// Reconstructs the row-major `tensor` of `shape` from `terms`.
pub(crate) fn decompress_terms<T: Real>(
    terms: &Terms<T>,
    domain: &TransformDomain<T>,
    shape: &[usize],
    tensor: &mut [T],
) -> Result<()> {
    super::validate_integer_range(terms.integer_range)?;
    let matrix_shape = [shape[0], shape[1]];
    let mut transformed = TransformedSlices::zeros(domain, matrix_shape, &|_, _| ())?;
    terms.reconstruct_slices(domain, matrix_shape, &mut transformed)?;
    transformed.run_pass(PassMode::Read, tensor, &|_, values, _, tensor| {
        terms.rescale_and_round(values);
        tensor.copy_from_slice(values);
        [0.0; 3]
    });
    ensure_finite("the decompressed tensor", shape, tensor)
}

/// Returns the number of triplets to process at once: a fraction of a large slice's, and all of a
/// small slice's.
fn compute_batch_size([rows, columns]: [usize; 2]) -> usize {
    (rows.min(columns) / TARGET_BATCH_COUNT).max(MIN_BATCH_ENTRY_COUNT / (rows + columns)).max(1)
}

/// Adds `left · rightᴴ` to `matrix` for each pair of vectors stored consecutively in `vectors`.
fn add_outer_products<V: Scalar>(vectors: &[V], [rows, columns]: [usize; 2], matrix: &mut [V]) {
    let length = rows + columns;
    let count = vectors.len() / (rows + columns);
    let left = Matrix::from_strided(vectors, [count, rows], length).transpose();
    let right =
        Matrix::from_strided(&vectors[rows..], [count, columns], length).transpose().adjoint();
    multiply_in_parallel(
        MatrixMut::new(matrix, [rows, columns]).with_accumulation(V::one()),
        left,
        right,
    );
}
