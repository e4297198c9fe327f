//! Householder reflections `H = I − tau · v vᴴ` with `v[0] = 1`. Constructing one, or applying it
//! to a column, takes `O(rows)` time.

use faer::{Mat, MatMut};
use num_traits::Float;

use super::split_complex::SplitComplex;
use crate::linalg::dense::{for_each_strip, to_polar};
use crate::support::simd::{Kernel, Lanes, get_lane_count, vectorize};
use crate::{Real, Scalar};

/// A product `H₀ H₁ ⋯` of Householder reflections, where `Hₖ` acts on rows `k..`.
pub(super) struct HouseholderSequence<T> {
    rows: usize,
    /// The concatenated vectors `v`, each from its leading 1 on the diagonal to the last row.
    vectors: Vec<T>,
    taus: Vec<f64>,
}

/// Returns `length` zeros, as a one-column `Mat` because that is aligned to a cache line.
pub(super) fn allocate_aligned<R: Real>(length: usize) -> Mat<R> {
    Mat::from_fn(length, 1, |_, _| R::zero())
}

/// The scalars of the reflection that maps a vector `x` to `beta · e₀`.
pub(crate) struct Householder<T> {
    pub(crate) beta: T,
    pub(crate) tau: f64,
    /// The factor in `v[1..] = tail_scale * x[1..]`.
    pub(crate) tail_scale: T,
}

/// Overwrites `values` with the vector `v` of the reflection that zeroes all but its first entry.
#[inline(always)]
pub(crate) fn make_householder<T: Scalar>(values: &mut [T]) -> Householder<T> {
    let first = std::mem::replace(&mut values[0], T::one());
    let tail = &mut values[1..];
    let tail_norm_squared: f64 = tail.iter().map(|value| value.modulus_squared().to_double()).sum();
    // Flush a tail that is far below the rounding error to zero, before it underflows.
    if tail_norm_squared < T::Real::epsilon().to_double().powi(4) {
        tail.fill(T::zero());
        return Householder { beta: first, tau: 0.0, tail_scale: T::zero() };
    }
    let (modulus, phase) = to_polar(first);
    let norm = (modulus * modulus + tail_norm_squared).sqrt();
    let tail_scale = phase.conjugate().scaled(Scalar::from_double(1.0 / (modulus + norm)));
    tail.iter_mut().for_each(|value| *value *= tail_scale);
    Householder {
        beta: phase.scaled(Scalar::from_double(-norm)),
        tau: (modulus + norm) / norm,
        tail_scale,
    }
}

impl<T: Scalar> HouseholderSequence<T> {
    pub(super) fn with_capacity(rows: usize, count: usize) -> Self {
        let vectors = Vec::with_capacity(count * (2 * rows + 1 - count) / 2);
        Self { rows, vectors, taus: Vec::with_capacity(count) }
    }

    pub(super) fn push(&mut self, vector: &[T], tau: f64) {
        self.vectors.extend_from_slice(vector);
        self.taus.push(tau);
    }

    /// Returns the vector of reflection `step`, from `row` on. Requires `row >= step`.
    #[inline(always)]
    fn get_vector(&self, step: usize, row: usize) -> &[T] {
        &self.vectors[step * (2 * self.rows - 1 - step) / 2..][row..self.rows]
    }

    /// Returns the sequence times a matrix of `count` columns. `fill_column(column, values)` writes
    /// one value for each reflection, and the other rows are zero.
    pub(super) fn apply_to_columns(
        &self,
        count: usize,
        fill_column: &dyn Fn(usize, &mut [T]),
    ) -> Mat<T> {
        let mut product = Mat::from_fn(self.rows, count, |_, _| T::zero());
        (0..count).for_each(|column| fill_column(column, product.col_as_slice_mut(column)));
        let reflect_strip =
            |strip: MatMut<T>| vectorize(ReflectKernel { sequence: self, target: strip });
        for_each_strip(
            self.taus.len(),
            product.as_mut(),
            get_lane_count::<T::Real>(),
            reflect_strip,
        );
        product
    }
}

/// Applies the whole `sequence` to a strip of columns, one in each lane, while it is in cache.
struct ReflectKernel<'a, T> {
    sequence: &'a HouseholderSequence<T>,
    target: MatMut<'a, T>,
}

impl<R: Real, T: Scalar<Real = R>> Kernel<R> for ReflectKernel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) {
        let Self { sequence, mut target } = self;
        let &HouseholderSequence { rows, ref taus, .. } = sequence;
        let size = taus.len();
        let split = SplitComplex::new(lanes);
        let block_len = SplitComplex::<T, L>::BLOCK;
        let mut buffer = allocate_aligned(rows * block_len);
        let strip = buffer.col_as_slice_mut(0);
        for (lane, column) in target.as_ref().col_iter().enumerate() {
            for (row, &value) in strip.chunks_exact_mut(block_len).zip(column.iter()) {
                split.set(row, lane, value);
            }
        }
        // Each pass applies reflection `step` and computes the inner products for `step - 1`.
        let mut coefficients = split.splat(T::zero());
        for step in (0..=size).rev() {
            let previous = step.saturating_sub(1);
            let mut sums = split.make_zero_sums();
            let entries = sequence
                .get_vector(step.min(size - 1), step)
                .iter()
                .zip(sequence.get_vector(previous, step));
            split.add_inner_product(
                &mut sums,
                split.splat(T::one()),
                split.load(&strip[previous * block_len..]),
            );
            for (row, (&entry, &previous_entry)) in
                strip[step * block_len..].chunks_exact_mut(block_len).zip(entries)
            {
                let values = split.add_product(split.load(row), split.splat(entry), coefficients);
                split.add_inner_product(&mut sums, split.splat(previous_entry), values);
                split.store(row, values);
            }
            coefficients = split.reduce_sums(sums, R::from_double(-taus[previous]));
        }
        for (lane, column) in target.as_mut().col_iter_mut().enumerate() {
            for (row, value) in strip.chunks_exact(block_len).zip(column.iter_mut()) {
                *value = split.get(row, lane);
            }
        }
    }
}

#[cfg(test)]
mod tests;
