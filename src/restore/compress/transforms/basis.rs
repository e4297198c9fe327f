//! The fixed bases of an axis.

use super::lines::{get_line_shape, resize_buffer, transform_lines, transpose};
use crate::Result;
use crate::support::simd::auto_vectorize;
use crate::transform::{Dct, Transform};

/// The lifting coefficients of the CDF 9/7 wavelet (Daubechies and Sweldens 1998).
const LIFTING_WEIGHTS: [f64; 4] =
    [-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971];
/// The gain of the low band that makes the wavelet nearly orthonormal.
const LOW_BAND_GAIN: f64 = 1.149604398860241;
/// The wavelet splits a low band of at least this length.
const MIN_SPLIT_LEN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Inverse,
}

/// A basis that takes no storage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Basis {
    #[default]
    Identity,
    /// The orthonormal DCT-II.
    Dct,
    /// The CDF 9/7 wavelet with symmetric boundaries. Its bands run from coarse to fine.
    Wavelet,
}

impl Basis {
    /// Transforms the row-major `values` of `shape` along `axis`.
    pub(crate) fn apply(
        self,
        values: &mut [f64],
        shape: &[usize],
        axis: usize,
        direction: Direction,
    ) -> Result<()> {
        let line_shape @ [len, _] = get_line_shape(shape, axis);
        match self {
            Self::Identity => {}
            Self::Wavelet => transform_lines(values, line_shape, &|batch, scratch| {
                apply_wavelet(batch, len, scratch, direction)
            }),
            Self::Dct => {
                let plan = Transform::<f64>::plan(&Dct, &[len])?;
                transform_lines(values, line_shape, &|batch, scratch| {
                    let lane_count = batch.len() / len;
                    resize_buffer(scratch, 2 * batch.len() + plan.scratch_len(lane_count));
                    let (source, scratch) = scratch.split_at_mut(batch.len());
                    let (target, scratch) = scratch.split_at_mut(batch.len());
                    transpose(batch, [len, lane_count, 1], source);
                    match direction {
                        Direction::Forward => plan.forward(source, target, scratch),
                        Direction::Inverse => plan.inverse(source, target, scratch),
                    }
                    transpose(target, [lane_count, len, 1], batch);
                });
            }
        }
        Ok(())
    }
}

/// Applies all levels of the wavelet to the columns of `batch`, which has `len` rows.
fn apply_wavelet(batch: &mut [f64], len: usize, scratch: &mut Vec<f64>, direction: Direction) {
    let lane_count = batch.len() / len;
    resize_buffer(scratch, batch.len());
    let lengths = std::iter::successors(Some(len), |len| Some(len.div_ceil(2)));
    let mut lengths = Vec::from_iter(lengths.take_while(|&len| len >= MIN_SPLIT_LEN));
    if direction == Direction::Inverse {
        lengths.reverse();
    }
    auto_vectorize(
        #[inline(always)]
        || {
            for len in lengths {
                let (low, high) =
                    scratch[..len * lane_count].split_at_mut(len.div_ceil(2) * lane_count);
                let rows = &mut batch[..len * lane_count];
                match direction {
                    Direction::Forward => split_bands(rows, [low, high], lane_count),
                    Direction::Inverse => merge_bands(rows, [low, high], lane_count),
                }
            }
        },
    );
}

/// Replaces `rows` with their low band and then their high band. `low` and `high` are scratch.
#[inline(always)]
fn split_bands(rows: &mut [f64], [low, high]: [&mut [f64]; 2], lane_count: usize) {
    for (index, row) in rows.chunks_exact(lane_count).enumerate() {
        let band = if index % 2 == 0 { &mut *low } else { &mut *high };
        band[index / 2 * lane_count..][..lane_count].copy_from_slice(row);
    }
    for (step, &weight) in LIFTING_WEIGHTS.iter().enumerate() {
        lift([low, high], step, weight, lane_count);
    }
    let (low_rows, high_rows) = rows.split_at_mut(low.len());
    copy_scaled(low, LOW_BAND_GAIN, low_rows);
    copy_scaled(high, LOW_BAND_GAIN.recip(), high_rows);
}

/// The inverse of [`split_bands`].
#[inline(always)]
fn merge_bands(rows: &mut [f64], [low, high]: [&mut [f64]; 2], lane_count: usize) {
    let (low_rows, high_rows) = rows.split_at(low.len());
    copy_scaled(low_rows, LOW_BAND_GAIN.recip(), low);
    copy_scaled(high_rows, LOW_BAND_GAIN, high);
    for (step, &weight) in LIFTING_WEIGHTS.iter().enumerate().rev() {
        lift([low, high], step, -weight, lane_count);
    }
    for (index, row) in rows.chunks_exact_mut(lane_count).enumerate() {
        let band = if index % 2 == 0 { &*low } else { &*high };
        row.copy_from_slice(&band[index / 2 * lane_count..][..lane_count]);
    }
}

#[inline(always)]
fn copy_scaled(source: &[f64], factor: f64, target: &mut [f64]) {
    target.iter_mut().zip(source).for_each(|(target, value)| *target = value * factor);
}

/// Adds `weight` times the sum of its two neighbours to each odd row in an even `step`, and to each
/// even row in an odd one. A neighbour beyond the boundary is the mirror image of the other.
#[inline(always)]
fn lift([even, odd]: [&mut [f64]; 2], step: usize, weight: f64, lane_count: usize) {
    let add_pairs = |target: &mut [f64], first: &[f64], second: &[f64]| {
        let pairs = target.iter_mut().zip(first).zip(second);
        pairs.for_each(|((target, first), second)| *target += weight * (first + second));
    };
    let (target, source) = if step.is_multiple_of(2) { (odd, &*even) } else { (even, &*odd) };
    let (first_row, target) = target.split_at_mut(step % 2 * lane_count);
    let (inner_rows, last_row) = target.split_at_mut(source.len() - lane_count);
    let last_source = &source[source.len() - lane_count..];
    add_pairs(first_row, source, source);
    add_pairs(inner_rows, source, &source[lane_count..]);
    add_pairs(last_row, last_source, last_source);
}

#[cfg(test)]
mod tests;
