//! The matrix-vector product `y[i] += Σⱼ w[j] A[i, j]` on interleaved entries, for a strided `A`,
//! in `O(sums * terms)` time.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::packing::get_pack_width;
use crate::Scalar;
use crate::scalar::add_product;
use crate::scalar::{as_real_parts, as_real_parts_mut};
use crate::support::memory::CACHE_LINE;
use crate::support::simd::{Kernel, Lanes, vectorize};

/// Computes `sums[i] += weights[j] * source[i * strides[0] + j * strides[1]]` for all `i` and `j`.
/// Indices count cache lines.
pub(super) fn add_weighted_sums<T: Scalar>(
    sums: &mut [T],
    weights: &[T],
    source: &[T],
    strides: [usize; 2],
) {
    vectorize(WeightedSumKernel { sums, weights, source, strides });
}

struct WeightedSumKernel<'a, T> {
    sums: &'a mut [T],
    weights: &'a [T],
    source: &'a [T],
    strides: [usize; 2],
}

impl<T: Scalar> Kernel<T::Real> for WeightedSumKernel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T::Real>>(mut self, lanes: L) {
        let sum_count = self.sums.len() / get_pack_width::<T, true>();
        for vector_index in 0..CACHE_LINE / size_of::<L::Vector>() {
            for block in 0..sum_count / 4 {
                self.accumulate_block::<L, 4>(lanes, 4 * block, vector_index);
            }
            for first_sum in sum_count / 4 * 4..sum_count {
                self.accumulate_block::<L, 1>(lanes, first_sum, vector_index);
            }
        }
    }
}

impl<T: Scalar> WeightedSumKernel<'_, T> {
    /// Updates SIMD vector `vector_index` of the cache lines of `COUNT` sums, from `first_sum` on.
    #[inline(always)]
    fn accumulate_block<L: Lanes<T::Real>, const COUNT: usize>(
        &mut self,
        lanes: L,
        first_sum: usize,
        vector_index: usize,
    ) {
        let vectors_per_line = CACHE_LINE / size_of::<L::Vector>();
        let weights: &[L::Vector] = cast_slice(as_real_parts(self.weights));
        let source: &[L::Vector] = cast_slice(as_real_parts(self.source));
        let targets: &mut [L::Vector] = cast_slice_mut(as_real_parts_mut(self.sums));
        let targets = &mut targets[first_sum * vectors_per_line..][..COUNT * vectors_per_line];
        let [sum_stride, term_stride] =
            [self.strides[0] * vectors_per_line, self.strides[1] * vectors_per_line];
        let mut sums = [L::Vector::zeroed(); COUNT];
        for (term, weight) in weights.chunks_exact(vectors_per_line).enumerate() {
            let start = first_sum * sum_stride + term * term_stride + vector_index;
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = add_product::<T, L>(
                    lanes,
                    weight[vector_index],
                    source[start + index * sum_stride],
                    *sum,
                );
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            targets[index * vectors_per_line + vector_index] =
                lanes.add(targets[index * vectors_per_line + vector_index], sum);
        }
    }
}

#[cfg(test)]
mod tests;
