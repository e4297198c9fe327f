//! The product `C[:, :, k] = A[:, :, k] B[:, :, k]`, in `O(rows * inner * columns)` time for each
//! slice. Small slices use an interleaved, register-blocked kernel, and large ones use faer.

use super::packing::{SliceBatch, get_pack_width};
use super::streamed::{MAX_STREAMED_WIDTH, multiply_streamed};
use crate::linalg::dense::{Matrix, MatrixMut, multiply, multiply_in_parallel};
use crate::scalar::{add_product, as_real_parts, as_real_parts_mut, precompiled};
use crate::support::memory::CACHE_LINE;
use crate::support::simd::{Kernel, Lanes, vectorize};
use crate::{Result, Scalar};

/// The maximum number of entries in an interleaved right operand. At one cache line for each entry,
/// it then stays in a core's cache.
pub(super) const MAX_INTERLEAVED_ENTRIES: usize = 80 * 80;

/// Writes `[rows, inner, slices] * [inner, columns, slices]` to `target`, slice by slice.
pub(crate) fn multiply_slices<T: Scalar>(
    target: &mut [T],
    left: &[T],
    right: &[T],
    dimensions: [usize; 3],
) -> Result<()> {
    precompiled!(T: Scalar, dispatch_product(target: &mut [T], left: &[T], right: &[T], dimensions: [usize; 3]) -> Result<()>)
}

fn dispatch_product<T: Scalar>(
    target: &mut [T],
    left: &[T],
    right: &[T],
    dimensions: [usize; 3],
) -> Result<()> {
    let [rows, inner, columns] = dimensions;
    if target.is_empty() {
        return Ok(());
    }
    let slice_count = target.len() / (rows * columns);
    let multiply_dense = |multiply: fn(MatrixMut<T>, Matrix<T>, Matrix<T>),
                          target: &mut [T],
                          left: &[T],
                          right: &[T]| {
        let left = Matrix::new(left, [rows, inner]);
        let right = Matrix::new(right, [inner, columns]);
        multiply(MatrixMut::new(target, [rows, columns]), left, right);
    };
    if slice_count == 1 {
        multiply_dense(multiply_in_parallel, target, left, right);
        return Ok(());
    }
    if rows.min(columns) <= MAX_STREAMED_WIDTH && slice_count >= get_pack_width::<T, true>() {
        multiply_streamed(target, left, right, dimensions);
        return Ok(());
    }
    let cost = (rows * columns).saturating_mul(inner);
    let batch = SliceBatch { slice_count, inputs: &[left, right], outputs: vec![target], cost };
    if inner * columns <= MAX_INTERLEAVED_ENTRIES && slice_count >= get_pack_width::<T, true>() {
        batch.for_each_pack::<true>(&|_, pack| {
            let lane_count = get_pack_width::<T, true>();
            let (left, rest) = pack.split_at_mut(rows * inner * lane_count);
            let (right, target) = rest.split_at_mut(inner * columns * lane_count);
            multiply_interleaved(target, [left, right], dimensions, false);
            Ok(())
        })
    } else {
        batch.for_each_pack::<false>(&|_, pack| {
            let (left, rest) = pack.split_at_mut(rows * inner);
            let (right, target) = rest.split_at_mut(inner * columns);
            multiply_dense(multiply, target, left, right);
            Ok(())
        })
    }
}

/// Multiplies the interleaved matrices at the start of `operands`. The product is added to `target`
/// if `accumulates` is true, and overwrites it otherwise.
pub(super) fn multiply_interleaved<T: Scalar>(
    target: &mut [T],
    operands: [&[T]; 2],
    dimensions: [usize; 3],
    accumulates: bool,
) {
    vectorize(InterleavedProduct { target, operands, dimensions, accumulates });
}

struct InterleavedProduct<'a, T> {
    target: &'a mut [T],
    operands: [&'a [T]; 2],
    dimensions: [usize; 3],
    accumulates: bool,
}

impl<T: Scalar> Kernel<T::Real> for InterleavedProduct<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T::Real>>(mut self, lanes: L) {
        let rows = self.dimensions[0];
        let mut first_row = 0;
        // Only the widest instruction set has enough registers for 16 accumulators.
        while size_of::<L::Vector>() == CACHE_LINE && first_row + 4 <= rows {
            first_row += self.multiply_rows::<L, 4>(lanes, first_row);
        }
        while first_row + 2 <= rows {
            first_row += self.multiply_rows::<L, 2>(lanes, first_row);
        }
        if first_row < rows {
            self.multiply_rows::<L, 1>(lanes, first_row);
        }
    }
}

impl<T: Scalar> InterleavedProduct<'_, T> {
    /// Computes `ROWS` rows of the result from `first_row` on, and returns `ROWS`.
    #[inline(always)]
    fn multiply_rows<L: Lanes<T::Real>, const ROWS: usize>(
        &mut self,
        lanes: L,
        first_row: usize,
    ) -> usize {
        let columns = self.dimensions[2];
        for vector_index in 0..CACHE_LINE / size_of::<L::Vector>() {
            for block in 0..columns / 4 {
                self.multiply_block::<L, ROWS, 4>(lanes, [first_row, 4 * block, vector_index]);
            }
            for column in columns / 4 * 4..columns {
                self.multiply_block::<L, ROWS, 1>(lanes, [first_row, column, vector_index]);
            }
        }
        ROWS
    }

    /// Computes SIMD vector `vector_index` of each cache line in a `ROWS × COLUMNS` block of the
    /// result.
    #[inline(always)]
    fn multiply_block<L: Lanes<T::Real>, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        lanes: L,
        [first_row, first_column, vector_index]: [usize; 3],
    ) {
        let [_, inner, columns] = self.dimensions;
        let vectors_per_line = CACHE_LINE / size_of::<L::Vector>();
        let left: &[L::Vector] = bytemuck::cast_slice(as_real_parts(self.operands[0]));
        let right: &[L::Vector] = bytemuck::cast_slice(as_real_parts(self.operands[1]));
        let target: &mut [L::Vector] = bytemuck::cast_slice_mut(as_real_parts_mut(self.target));
        let mut left_rows = [&left[..0]; ROWS];
        for (row, values) in left_rows.iter_mut().enumerate() {
            *values =
                &left[(first_row + row) * inner * vectors_per_line..][..inner * vectors_per_line];
        }
        let mut sums = [[bytemuck::Zeroable::zeroed(); COLUMNS]; ROWS];
        for inner_index in 0..inner {
            let right = &right[(inner_index * columns + first_column) * vectors_per_line..]
                [..COLUMNS * vectors_per_line];
            for (sums, left) in sums.iter_mut().zip(left_rows) {
                for (column, sum) in sums.iter_mut().enumerate() {
                    let a = left[inner_index * vectors_per_line + vector_index];
                    let b = right[column * vectors_per_line + vector_index];
                    *sum = add_product::<T, L>(lanes, a, b, *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            let target = &mut target
                [((first_row + row) * columns + first_column) * vectors_per_line..]
                [..COLUMNS * vectors_per_line];
            for (column, sum) in sums.into_iter().enumerate() {
                let entry = &mut target[column * vectors_per_line + vector_index];
                *entry = if self.accumulates { lanes.add(*entry, sum) } else { sum };
            }
        }
    }
}

#[cfg(test)]
mod tests;
