//! The slice-wise product without packing, for a result of so few rows or columns that each entry
//! of the larger operand is used about once. The slices lie along the SIMD lanes, as in memory.

use crate::Scalar;
use crate::scalar::add_product;
use crate::scalar::{as_real_parts, as_real_parts_mut};
use crate::support::parallel::for_each_parallel;
use crate::support::simd::{Kernel, Lanes, vectorize};

/// Up to this many rows or columns in the result, packing costs more than it saves.
pub(super) const MAX_STREAMED_WIDTH: usize = 2;

/// The number of terms that are summed in registers. Each reads two sequential streams.
const TERM_COUNT: usize = 4;

/// The minimum number of multiplications in one parallel task.
const MIN_TASK_MULTIPLICATIONS: usize = 1 << 15;

/// Writes `[rows, inner, slices] * [inner, columns, slices]` to the non-empty `target`.
pub(super) fn multiply_streamed<T: Scalar>(
    target: &mut [T],
    left: &[T],
    right: &[T],
    dimensions: [usize; 3],
) {
    let [rows, inner, columns] = dimensions;
    let slice_count = target.len() / (rows * columns);
    let entry_count = MIN_TASK_MULTIPLICATIONS
        .div_ceil((inner * slice_count).max(1))
        .next_multiple_of(rows.min(columns));
    for_each_parallel(
        target.chunks_mut(entry_count * slice_count).enumerate(),
        |(chunk, target)| {
            target.fill(T::zero());
            accumulate_streamed(
                target,
                [left, right],
                chunk * entry_count,
                [inner, columns, slice_count],
            );
        },
    );
}

/// Adds consecutive entries of the product, from row-major offset `first_entry` on, to `target`.
pub(super) fn accumulate_streamed<T: Scalar>(
    target: &mut [T],
    [left, right]: [&[T]; 2],
    first_entry: usize,
    [inner, columns, slice_count]: [usize; 3],
) {
    vectorize(StreamedProduct { target, left, right, first_entry, inner, columns, slice_count });
}

struct StreamedProduct<'a, T> {
    target: &'a mut [T],
    left: &'a [T],
    right: &'a [T],
    first_entry: usize,
    inner: usize,
    columns: usize,
    slice_count: usize,
}

impl<T: Scalar> Kernel<T::Real> for StreamedProduct<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T::Real>>(self, lanes: L) {
        let Self { target, left, right, first_entry, inner, columns, slice_count } = self;
        for (entry, tube) in (first_entry..).zip(target.chunks_exact_mut(slice_count)) {
            let left = &left[entry / columns * inner * slice_count..];
            let get_term = |index: usize| {
                let right_offset = (index * columns + entry % columns) * slice_count;
                [&left[index * slice_count..][..slice_count], &right[right_offset..][..slice_count]]
            };
            for block in 0..inner / TERM_COUNT {
                let terms: [_; TERM_COUNT] =
                    std::array::from_fn(|term| get_term(block * TERM_COUNT + term));
                add_products(lanes, tube, terms);
            }
            for index in inner / TERM_COUNT * TERM_COUNT..inner {
                add_products(lanes, tube, [get_term(index)]);
            }
        }
    }
}

/// Adds the element-wise product of each pair of `terms` to `tube`.
#[inline(always)]
fn add_products<T: Scalar, L: Lanes<T::Real>, const COUNT: usize>(
    lanes: L,
    tube: &mut [T],
    terms: [[&[T]; 2]; COUNT],
) {
    let lane_count = size_of::<L::Vector>() / size_of::<T>();
    let vector_end = tube.len() / lane_count * lane_count;
    for offset in (0..vector_end).step_by(lane_count) {
        let target = as_real_parts_mut(&mut tube[offset..]);
        let mut sum = lanes.load(target);
        for [left, right] in terms {
            let left = lanes.load(as_real_parts(&left[offset..]));
            sum =
                add_product::<T, L>(lanes, left, lanes.load(as_real_parts(&right[offset..])), sum);
        }
        lanes.store(target, sum);
    }
    for offset in vector_end..tube.len() {
        for [left, right] in terms {
            tube[offset] += left[offset] * right[offset];
        }
    }
}

#[cfg(test)]
mod tests;
