//! Copies a strided array into row-major order, by blocked transposition or recursive tiling.

use rayon::prelude::*;

use super::Element;
use super::strided::{
    CHUNK_LEN, compute_broadcast_strides, compute_offsets, compute_row_major_strides,
};
use crate::Result;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::prefetch;

/// The maximum element count of a tile, chosen so that its source and target cache lines stay in
/// cache.
const MAX_TILE_LEN: usize = 1024;

/// The element count from which a contiguous segment uses whole cache lines.
const MIN_SEGMENT_LEN: usize = 16;

/// The side length of the square blocks that are transposed in registers.
const BLOCK_SIZE: usize = 8;

/// Blocked transposition is used only for arrays with more elements than this.
const TRANSPOSE_THRESHOLD: usize = 32 * MAX_TILE_LEN;

/// An outermost axis up to this length, such as an image's channels, may be split among threads
/// even if its elements are adjacent in the source.
const MAX_CHANNEL_COUNT: usize = 4;

/// The prefetch distance of a blocked transposition.
const PREFETCH_BYTES: usize = 128;

/// One axis of a copy. Strides are in elements.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    source_stride: usize,
    target_stride: usize,
}

/// Copies the array that `shape` and `strides` describe in `source` into `target`, in row-major
/// order.
pub(crate) fn gather<T: Element>(
    source: &[T],
    shape: &[usize],
    strides: &[usize],
    target: &mut [T],
) {
    if target.is_empty() {
        return;
    }
    let mut axes = merge_axes(shape, strides);
    if let Some(split) = find_transpose_split(&axes).filter(|_| target.len() > TRANSPOSE_THRESHOLD)
    {
        let (outer, inner) = axes.split_at_mut(split);
        return transpose_blocked(source, target, outer, inner);
    }
    let outer = axes[0];
    if target.len() < 2 * CHUNK_LEN {
        return copy_tiled(source, target, &mut axes);
    }
    // Keep elements that are adjacent in the source in one chunk.
    let min_chunk_rows =
        if outer.source_stride < MIN_SEGMENT_LEN && outer.length > MAX_CHANNEL_COUNT {
            outer.length.div_ceil(2).min(2 * MIN_SEGMENT_LEN)
        } else {
            1
        };
    let chunk_rows = CHUNK_LEN.div_ceil(outer.target_stride).max(min_chunk_rows);
    target.par_chunks_mut(chunk_rows * outer.target_stride).enumerate().erase_joins().for_each(
        |(chunk_index, target)| {
            let mut axes = axes.clone();
            axes[0].length = target.len() / outer.target_stride;
            copy_tiled(
                &source[chunk_index * chunk_rows * outer.source_stride..],
                target,
                &mut axes,
            );
        },
    );
}

/// Drops axes of length 1 and merges axes that are contiguous in the source. Returns at least one
/// axis.
fn merge_axes(shape: &[usize], strides: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for ((&length, &source_stride), target_stride) in
        shape.iter().zip(strides).zip(compute_row_major_strides(shape))
    {
        match axes.last_mut() {
            _ if length == 1 => {}
            Some(last) if last.source_stride == source_stride * length => {
                *last = Axis { length: last.length * length, source_stride, target_stride };
            }
            _ => axes.push(Axis { length, source_stride, target_stride }),
        }
    }
    if axes.is_empty() {
        vec![Axis { length: 1, source_stride: 1, target_stride: 1 }]
    } else {
        axes
    }
}

/// Returns the index that splits `axes` into outer axes and the axes of a target row, such that the
/// source's contiguous axes are all outer axes. Returns `None` if there is no split with long rows.
fn find_transpose_split(axes: &[Axis]) -> Option<usize> {
    let mut split = 0;
    let mut contiguous_len = 1;
    while contiguous_len < BLOCK_SIZE {
        let next =
            axes.iter().position(|axis| axis.source_stride == contiguous_len && axis.length > 1)?;
        split = split.max(next + 1);
        contiguous_len *= axes[next].length;
    }
    split +=
        axes[split..].iter().take_while(|axis| axis.target_stride >= 4 * MIN_SEGMENT_LEN).count();
    (axes[split - 1].target_stride >= 2 * MIN_SEGMENT_LEN).then_some(split)
}

/// Writes the target's rows in source order, so that consecutive rows read the same cache lines.
/// `outer` indexes the rows, and `inner` the elements of a row.
fn transpose_blocked<T: Element>(
    source: &[T],
    target: &mut [T],
    outer: &mut [Axis],
    inner: &[Axis],
) {
    let compute_axis_offsets = |axes: &[Axis], get_stride: &dyn Fn(&Axis) -> usize| {
        let pairs = axes.iter().map(|axis| (axis.length, get_stride(axis)));
        let (shape, strides): (Vec<_>, Vec<_>) = pairs.unzip();
        compute_offsets(&shape, &strides)
    };
    let column_offsets = compute_axis_offsets(inner, &|axis| axis.source_stride);
    outer.sort_by_key(|axis| (axis.source_stride > 0, std::cmp::Reverse(axis.source_stride)));
    let row_offsets = compute_axis_offsets(outer, &|axis| axis.source_stride);
    let row_indices =
        compute_axis_offsets(outer, &|axis| axis.target_stride / column_offsets.len());
    let mut rows = Vec::from_iter(target.chunks_mut(column_offsets.len()));
    let reordered_rows =
        row_indices.into_iter().map(|row_index| std::mem::take(&mut rows[row_index]));
    let mut rows = Vec::from_iter(row_offsets.into_iter().zip(reordered_rows));
    let chunk_len = (2 * CHUNK_LEN).div_ceil(column_offsets.len()).next_multiple_of(2 * BLOCK_SIZE);
    rows.par_chunks_mut(chunk_len).erase_joins().for_each(|rows| {
        for adjacent_rows in rows.chunk_by_mut(|a, b| a.0 + 1 == b.0) {
            let (bands, remainder) = adjacent_rows.as_chunks_mut();
            bands.iter_mut().for_each(|band| transpose_band(source, &column_offsets, band));
            for (start, row) in remainder {
                row.iter_mut()
                    .zip(&column_offsets)
                    .for_each(|(value, column_offset)| *value = source[*start + column_offset]);
            }
        }
    });
}

/// Fills `rows` by transposing square blocks. The rows have consecutive source offsets, and
/// `column_offsets` are relative to those.
fn transpose_band<T: Element>(
    source: &[T],
    column_offsets: &[usize],
    rows: &mut [(usize, &mut [T]); BLOCK_SIZE],
) {
    let source = &source[rows[0].0..];
    let prefetch_distance = PREFETCH_BYTES / size_of::<T>().max(1);
    for first_column in (0..column_offsets.len())
        .step_by(BLOCK_SIZE)
        .map(|first_column| first_column.min(column_offsets.len() - BLOCK_SIZE))
    {
        let column_offsets = &column_offsets[first_column..][..BLOCK_SIZE];
        let block: [[T; BLOCK_SIZE]; BLOCK_SIZE] = std::array::from_fn(|column| {
            prefetch(source.as_ptr().wrapping_add(column_offsets[column] + prefetch_distance));
            source[column_offsets[column]..][..BLOCK_SIZE]
                .try_into()
                .expect("the length is `BLOCK_SIZE`")
        });
        for (lane, (_, row)) in rows.iter_mut().enumerate() {
            row[first_column..][..BLOCK_SIZE].copy_from_slice(&block.map(|line| line[lane]));
        }
    }
}

/// Bisects the copy until it fits in a tile (cache-oblivious blocking). Splits the axis with the
/// widest span first, to keep segments contiguous in both source and target.
fn copy_tiled<T: Element>(source: &[T], target: &mut [T], axes: &mut [Axis]) {
    let last = axes.len() - 1;
    let can_be_outer = |axis: &Axis| {
        axis.length == 1
            || axis.source_stride == 0
            || axis.source_stride >= axes[last].source_stride
    };
    if axes[last].length >= MIN_SEGMENT_LEN && axes.iter().all(can_be_outer) {
        return copy_along_axis(source, target, axes, last);
    }
    let find_best_axis =
        |score: fn(&Axis) -> usize| (0..=last).max_by_key(|&axis| score(&axes[axis]));
    if axes.iter().map(|axis| axis.length).product::<usize>() <= MAX_TILE_LEN {
        return copy_along_axis(
            source,
            target,
            axes,
            find_best_axis(|axis| axis.length.min(MIN_SEGMENT_LEN)).unwrap_or(last),
        );
    }
    let widest =
        find_best_axis(|axis| (axis.length - 1) * axis.source_stride.clamp(1, axis.target_stride))
            .unwrap_or(last);
    let Axis { length, source_stride, target_stride } = axes[widest];
    let half = (length / 2).next_power_of_two();
    for (start, count) in [(0, half), (half, length - half)] {
        axes[widest].length = count;
        copy_tiled(&source[start * source_stride..], &mut target[start * target_stride..], axes);
    }
    axes[widest].length = length;
}

/// Copies with nested loops, with the axis `inner` innermost.
fn copy_along_axis<T: Element>(source: &[T], target: &mut [T], axes: &mut [Axis], inner: usize) {
    fn copy_nested<T: Element>(source: &[T], target: &mut [T], axes: &[Axis]) {
        match *axes {
            [] => {}
            [row] => copy_row(source, target, row),
            [outer, row] => (0..outer.length).for_each(|index| {
                copy_row(
                    &source[index * outer.source_stride..],
                    &mut target[index * outer.target_stride..],
                    row,
                );
            }),
            [outer, ref rest @ ..] => (0..outer.length).for_each(|index| {
                copy_nested(
                    &source[index * outer.source_stride..],
                    &mut target[index * outer.target_stride..],
                    rest,
                );
            }),
        }
    }
    let last = axes.len() - 1;
    axes.swap(inner, last);
    copy_nested(source, target, axes);
    axes.swap(inner, last);
}

#[inline(always)]
fn copy_row<T: Element>(
    source: &[T],
    target: &mut [T],
    Axis { length, source_stride, target_stride }: Axis,
) {
    match (source_stride, target_stride) {
        (0, 1) => target[..length].fill(source[0]),
        (1, 1) => target[..length].copy_from_slice(&source[..length]),
        (_, 1) => {
            // `chunks_exact` avoids a bounds check per element. `source` may end within the last
            // stride, so copy the last element separately.
            target[length - 1] = source[(length - 1) * source_stride];
            let pairs = target[..length - 1].iter_mut().zip(source.chunks_exact(source_stride));
            pairs.for_each(|(value, chunk)| *value = chunk[0]);
        }
        (1, _) => (0..)
            .zip(&source[..length])
            .for_each(|(index, value)| target[index * target_stride] = *value),
        _ => (0..length)
            .for_each(|index| target[index * target_stride] = source[index * source_stride]),
    }
}

/// Broadcasts the row-major `mask` of `mask_shape` to `shape`. Each axis of `mask_shape` must have
/// length 1 or that of `shape`.
pub(crate) fn broadcast_mask(
    mask: &[bool],
    mask_shape: &[usize],
    shape: &[usize],
) -> Result<Vec<bool>> {
    gather_mask(mask, shape, &compute_broadcast_strides("missing", mask_shape, shape)?)
}

/// Returns one flag for each element of `shape`, in row-major order. `mask` has `strides` along the
/// axes of `shape`, which are 0 where it is broadcast.
pub(crate) fn gather_mask(mask: &[bool], shape: &[usize], strides: &[usize]) -> Result<Vec<bool>> {
    let mut flags = memory::zeroed(shape)?;
    gather(mask, shape, strides, &mut flags);
    Ok(flags)
}
