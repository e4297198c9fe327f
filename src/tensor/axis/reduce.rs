//! Sums, means and extrema along one axis.

use std::ops::Range;

use crate::scalar::{as_real_parts, precompiled};
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::strided::CHUNK_LEN;
use crate::tensor::{Storage, Tensor, collect_tiles, compute_max_abs_part};
use crate::{Error, Real, Result, Scalar};

/// The minimum number of independent accumulators, which lets the compiler vectorize the loop.
const MIN_ACCUMULATOR_COUNT: usize = 32;

/// The maximum number of accumulators of one task, which fit in the first-level cache.
const MAX_TILE_WIDTH: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The sums along `axis`, which keeps length 1. They accumulate in `f64`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 6.0])?;
    /// assert_eq!(a.sum_axis(1)?.as_slice(), [3.0, 9.0]);
    /// let centred = &a - a.mean_axis(0)?.view().broadcast(a.shape())?;
    /// assert_eq!(centred.max_axis(0)?.as_slice(), [1.0, 2.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or [`Error::TooLarge`] if the result does not fit
    /// in memory.
    pub fn sum_axis(&self, axis: usize) -> Result<Tensor<T, N>> {
        self.reduce_axis(axis, Reduction::Sum)
    }

    /// The means along `axis`, which keeps length 1.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if `axis` has length 0, and those of [`sum_axis`](Self::sum_axis).
    pub fn mean_axis(&self, axis: usize) -> Result<Tensor<T, N>> {
        self.reduce_axis(axis, Reduction::Mean)
    }

    fn reduce_axis(&self, axis: usize, reduction: Reduction) -> Result<Tensor<T, N>> {
        self.ensure_axis(axis)?;
        let mut shape = self.shape;
        let length = std::mem::replace(&mut shape[axis], 1);
        ensure!(
            length > 0 || reduction == Reduction::Sum,
            Error::invalid_shape(
                "self",
                &self.shape,
                format_args!("axis {axis} must not be empty")
            )
        );
        if self.is_empty() {
            return Tensor::try_zeros(shape);
        }
        let values = &*self.to_contiguous();
        let stride = shape[axis..].iter().product();
        let values = precompiled!(T: Scalar, reduce_blocks(
            values: &[T], length: usize, stride: usize, reduction: Reduction
        ) -> Result<Vec<T>>)?;
        Ok(Tensor::from_row_major(shape, values))
    }
}

impl<T: Real, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The minima along `axis`, which keeps length 1. NaN propagates.
    ///
    /// # Errors
    /// As for [`mean_axis`](Self::mean_axis).
    pub fn min_axis(&self, axis: usize) -> Result<Tensor<T, N>> {
        self.reduce_axis(axis, Reduction::Min)
    }

    /// The maxima along `axis`, which keeps length 1. NaN propagates.
    ///
    /// # Errors
    /// As for [`mean_axis`](Self::mean_axis).
    pub fn max_axis(&self, axis: usize) -> Result<Tensor<T, N>> {
        self.reduce_axis(axis, Reduction::Max)
    }
}

/// Reduces the middle axis of the non-empty `values` of shape `[blocks, length, stride]`.
fn reduce_blocks<T: Scalar>(
    values: &[T],
    length: usize,
    stride: usize,
    reduction: Reduction,
) -> Result<Vec<T>> {
    let shape = [values.len() / (length * stride), 1, stride];
    memory::ensure_array_fits::<T>(&shape)?;
    let part_count = if T::IS_COMPLEX { 2 } else { 1 };
    let blocks_per_tile = CHUNK_LEN.div_ceil(length * stride);
    collect_tiles(shape, blocks_per_tile, MAX_TILE_WIDTH, |first_block, columns, tile: &mut [T]| {
        reduce_tile(
            as_real_parts(&values[first_block * length * stride..]),
            [length, stride * part_count],
            columns.start * part_count..columns.end * part_count,
            reduction,
            bytemuck::cast_slice_mut(tile),
        );
    })
}

/// Fills `tile` with the reduced `columns` of consecutive blocks of `block_shape`.
fn reduce_tile<R: Real>(
    blocks: &[R],
    block_shape @ [length, _]: [usize; 2],
    columns: Range<usize>,
    reduction: Reduction,
    tile: &mut [R],
) {
    let divisor = if reduction == Reduction::Mean { length as f64 } else { 1.0 };
    let rows = Tile { blocks, block_shape, columns, scale: 1.0, divisor };
    let add = |a, b| a + b;
    match reduction {
        Reduction::Sum | Reduction::Mean => {
            rows.fold_rows(tile, 0.0, add);
            if !compute_max_abs_part(tile).is_finite() {
                // A partial sum may have overflowed, which no sum of these scaled values can.
                let scale = (length.next_power_of_two() as f64).recip();
                let mut retried = tile.to_vec();
                Tile { scale, ..rows }.fold_rows(&mut retried, 0.0, add);
                let pairs = tile.iter_mut().zip(retried).filter(|(value, _)| !value.is_finite());
                pairs.for_each(|(value, retried)| *value = retried);
            }
        }
        Reduction::Min => {
            rows.fold_rows(tile, f64::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a })
        }
        Reduction::Max => {
            rows.fold_rows(tile, f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a })
        }
    }
}

struct Tile<'a, R> {
    blocks: &'a [R],
    block_shape: [usize; 2],
    columns: Range<usize>,
    /// A power of two that multiplies each value and divides the result.
    scale: f64,
    divisor: f64,
}

impl<R: Real> Tile<'_, R> {
    fn fold_rows(&self, target: &mut [R], initial: f64, combine: impl Fn(f64, f64) -> f64) {
        let Self { blocks, block_shape: [length, stride], ref columns, scale, divisor } = *self;
        let width = columns.len();
        // Narrow rows are read several at a time, each into its own accumulators.
        let rows_per_step =
            if width == stride { MIN_ACCUMULATOR_COUNT.div_ceil(width).min(length) } else { 1 };
        let mut accumulators = vec![initial; rows_per_step * width];
        auto_vectorize(
            #[inline(always)]
            || {
                for (target, block) in target.chunks_mut(width).zip(blocks.chunks(length * stride))
                {
                    accumulators.fill(initial);
                    for rows in block.chunks(rows_per_step * stride) {
                        for (total, value) in accumulators.iter_mut().zip(&rows[columns.start..]) {
                            *total = combine(*total, scale * value.to_double());
                        }
                    }
                    for (column, target) in target.iter_mut().enumerate() {
                        let partials = accumulators[column..].iter().step_by(width).copied();
                        *target =
                            R::from_double(partials.fold(initial, &combine) / (scale * divisor));
                    }
                }
            },
        );
    }
}
