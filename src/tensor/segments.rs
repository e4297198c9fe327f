//! Reads and initializes tensors in contiguous segments, so that operations on a view need not copy
//! it.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::strided::{CHUNK_LEN, compute_offsets};
use super::{Element, Storage, Tensor};
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::{Result, Scalar};

/// For shorter segments, copying the tensor is faster than iterating over them.
const MIN_SEGMENT_LEN: usize = 64;

/// A tensor's elements in row-major order, as contiguous segments of equal length.
pub(super) struct Segments<'a, T: Clone> {
    values: Cow<'a, [T]>,
    /// The offset of each segment in `values`. Empty if there is only one segment.
    starts: Vec<usize>,
    segment_len: usize,
}

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Borrows the elements as segments. Returns `None` if the tensor is not row-major and its
    /// segments are shorter than `MIN_SEGMENT_LEN`.
    pub(super) fn find_segments(&self) -> Option<Segments<'_, T>> {
        if self.is_row_major() {
            return Some(Segments::from_contiguous(Cow::Borrowed(&self.values[..self.len()])));
        }
        let mut outer_axis_count = N;
        let mut segment_len = 1;
        while self.shape[outer_axis_count - 1] == 1
            || self.strides[outer_axis_count - 1] == segment_len
        {
            outer_axis_count -= 1;
            segment_len *= self.shape[outer_axis_count];
        }
        let compute_starts = || compute_offsets(&self.shape[..outer_axis_count], &self.strides);
        (segment_len >= MIN_SEGMENT_LEN).then(|| Segments {
            values: (*self.values).into(),
            starts: compute_starts(),
            segment_len,
        })
    }

    /// [`find_segments`](Self::find_segments), falling back to a row-major copy as one segment.
    pub(super) fn to_segments(&self) -> Segments<'_, T> {
        self.find_segments().unwrap_or_else(|| Segments::from_contiguous(self.to_contiguous()))
    }
}

impl<'a, T: Clone> Segments<'a, T> {
    fn from_contiguous(values: Cow<'a, [T]>) -> Self {
        Self { segment_len: values.len(), values, starts: Vec::new() }
    }

    /// The number of elements.
    pub(super) fn len(&self) -> usize {
        self.segment_len * self.starts.len().max(1)
    }

    /// All elements, if they form one segment.
    pub(super) fn as_contiguous(&self) -> Option<&[T]> {
        self.starts.is_empty().then_some(&self.values)
    }

    /// The elements from the row-major `offset` to the end of the segment that contains it.
    #[inline]
    pub(super) fn slice_from(&self, offset: usize) -> &[T] {
        match self.as_contiguous() {
            Some(values) => &values[offset..],
            None => {
                let start = self.starts[offset / self.segment_len];
                &self.values[start + offset % self.segment_len..start + self.segment_len]
            }
        }
    }

    /// Iterates over the elements in the row-major `range`, one segment at a time.
    pub(super) fn iter_range(&self, mut range: Range<usize>) -> impl Iterator<Item = &[T]> {
        std::iter::from_fn(move || {
            let segment = (!range.is_empty()).then(|| self.slice_from(range.start))?;
            let segment = &segment[..segment.len().min(range.len())];
            range.start += segment.len();
            Some(segment)
        })
    }
}

/// Builds a vector of `count` elements without zeroing it first, in parallel if it is large.
/// `iter_from(offset)` must yield one or more of the elements from `offset` on.
#[allow(unsafe_code)]
pub(super) fn collect_segments<T: Element, Segment: Iterator<Item = T>>(
    count: usize,
    iter_from: impl Fn(usize) -> Segment + Sync,
) -> Vec<T> {
    let fill_chunk = |start: usize, slots: &mut [MaybeUninit<T>]| {
        let mut filled_count = 0;
        while filled_count < slots.len() {
            let pairs = slots[filled_count..].iter_mut().zip(iter_from(start + filled_count));
            filled_count +=
                pairs.map(|(slot, value)| _ = slot.write(value)).fold(0, |sum, ()| sum + 1);
        }
    };
    let mut values = memory::with_capacity(count);
    let slots = &mut values.spare_capacity_mut()[..count];
    if count < 2 * CHUNK_LEN {
        fill_chunk(0, slots);
    } else {
        for_each_parallel(slots.chunks_mut(CHUNK_LEN).enumerate(), |(chunk_index, slots)| {
            fill_chunk(chunk_index * CHUNK_LEN, slots)
        });
    }
    // SAFETY: `fill_chunk` returns only after writing each of its slots, and the chunks cover all
    // `count` slots.
    unsafe { values.set_len(count) };
    values
}

/// The part of the output of [`collect_tiles`] that one call of `fill_tile` computes.
struct Tile<'a, T> {
    first_block: usize,
    columns: Range<usize>,
    /// The tile's contiguous segments of the output, all of equal length.
    segments: Vec<&'a mut [MaybeUninit<T>]>,
}

/// Builds a non-empty array of shape `[blocks, rows, row_len]` in tiles that fit in cache.
///
/// A tile is `tile_width` columns of one block if `tile_width < row_len`, and otherwise
/// `blocks_per_tile` whole blocks. `fill_tile` receives the index of the tile's first block, its
/// column range, and a row-major buffer to fill.
#[allow(unsafe_code)]
pub(crate) fn collect_tiles<T: Scalar>(
    shape @ [_, rows, row_len]: [usize; 3],
    blocks_per_tile: usize,
    tile_width: usize,
    fill_tile: impl Fn(usize, Range<usize>, &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let mut values = memory::try_with_capacity(&shape)?;
    let mut tiles = Vec::new();
    let count = shape.iter().product();
    let splits_rows = tile_width < row_len;
    let blocks_per_tile = if splits_rows { 1 } else { blocks_per_tile };
    let group_len = blocks_per_tile * rows * row_len;
    // A stripe holds one segment of each tile of its group.
    let stripe_len = if splits_rows { row_len } else { group_len };
    let segment_len = if splits_rows { tile_width } else { stripe_len };
    let groups = values.spare_capacity_mut()[..count].chunks_mut(group_len);
    for (group_index, slots) in groups.enumerate() {
        let first_tile = tiles.len();
        let first_block = group_index * blocks_per_tile;
        let column_ranges =
            (0..row_len).step_by(tile_width).map(|start| start..row_len.min(start + tile_width));
        tiles.extend(column_ranges.map(|columns| Tile {
            first_block,
            columns,
            segments: Vec::new(),
        }));
        for stripe in slots.chunks_mut(stripe_len) {
            stripe
                .chunks_mut(segment_len)
                .enumerate()
                .for_each(|(index, segment)| tiles[first_tile + index].segments.push(segment));
        }
    }
    for_each_parallel(tiles.into_iter(), |Tile { first_block, columns, segments }| {
        let segment_len = segments[0].len();
        let mut buffer = vec![T::zero(); segments.len() * segment_len];
        fill_tile(first_block, columns, &mut buffer);
        for (segment, values) in segments.into_iter().zip(buffer.chunks(segment_len)) {
            segment.write_copy_of_slice(values);
        }
    });
    // SAFETY: the segments cover all `count` slots, and each segment was written in full.
    unsafe { values.set_len(count) };
    Ok(values)
}
