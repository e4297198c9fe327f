//! Local means along the axes of an array.
//!
//! The weights are renormalized near an edge, so there is no wrap-around or attenuation.

use rayon::prelude::*;

use crate::Real;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize};
use crate::tensor::strided::CHUNK_LEN;

/// The smoothing kernel along one axis.
#[derive(Clone, Copy)]
pub(crate) enum SmoothingKernel {
    /// Weights `decay^distance`, applied recursively at a cost independent of the width.
    Exponential { decay: f64 },
    /// A Gaussian with standard deviation `deviation`, truncated beyond `radius`.
    Gaussian { deviation: f64, radius: usize },
}

/// Replaces the row-major array `values` with its local means along `axis`.
pub(crate) fn smooth_axis<T: Real>(
    values: &mut [T],
    shape: &[usize],
    axis: usize,
    kernel: SmoothingKernel,
) {
    let length = shape[axis];
    let inner_len = shape[axis + 1..].iter().product::<usize>();
    let mut weight_sums = memory::filled(T::zero(), length);
    kernel.convolve_slab(&memory::filled(T::one(), length), 1, &mut weight_sums);
    let slabs = values
        .par_chunks_mut(length * inner_len)
        .with_min_len(CHUNK_LEN.div_ceil(length * inner_len));
    slabs.erase_joins().for_each_init(
        || memory::filled(T::zero(), length * inner_len),
        |sums, slab| {
            kernel.convolve_slab(slab, inner_len, sums);
            for ((line, sums), &weight_sum) in
                slab.chunks_mut(inner_len).zip(sums.chunks(inner_len)).zip(&weight_sums)
            {
                line.iter_mut().zip(sums).for_each(|(mean, &sum)| *mean = sum / weight_sum);
            }
        },
    );
}

impl SmoothingKernel {
    /// Writes the weighted sums along the first axis of a `[length, inner_len]` slab to `sums`.
    fn convolve_slab<T: Real>(self, slab: &[T], inner_len: usize, sums: &mut [T]) {
        auto_vectorize(
            #[inline(always)]
            || match self {
                Self::Exponential { decay } => {
                    convolve_exponential(slab, inner_len, T::from_double(decay), sums)
                }
                Self::Gaussian { deviation, radius } => {
                    sums.copy_from_slice(slab);
                    for distance in 1..=radius.min(slab.len() / inner_len - 1) {
                        let weight =
                            T::from_double((-0.5 * (distance as f64 / deviation).powi(2)).exp());
                        add_multiple(&mut sums[distance * inner_len..], weight, slab);
                        add_multiple(sums, weight, &slab[distance * inner_len..]);
                    }
                }
            },
        );
    }
}

/// A first-order recursive filter, run forwards and then backwards. The backward pass starts from
/// the sum of the forward pass's infinite tail beyond the edge.
#[inline(always)]
fn convolve_exponential<T: Real>(slab: &[T], inner_len: usize, decay: T, sums: &mut [T]) {
    sums.copy_from_slice(slab);
    let last_start = sums.len() - inner_len;
    for start in (0..last_start).step_by(inner_len) {
        let (filtered, next) = sums[start..start + 2 * inner_len].split_at_mut(inner_len);
        add_multiple(next, decay, filtered);
    }
    sums[last_start..].iter_mut().for_each(|sum| *sum /= T::one() - decay * decay);
    for start in (0..last_start).step_by(inner_len).rev() {
        let (next, filtered) = sums[start..start + 2 * inner_len].split_at_mut(inner_len);
        add_multiple(next, decay, filtered);
    }
}
