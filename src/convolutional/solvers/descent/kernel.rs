//! The SIMD layout of filters, and the correlate, scatter and gather kernels for one filter at one
//! position.

use std::ops::Range;

use super::layout::BlockLayout;
use crate::support::memory::Aligned;
use crate::support::simd::{Kernel, Lanes, get_lane_count, vectorize};
use crate::{Real, Result};

/// The maximum number of vectors that one loop iteration processes.
const MAX_CHUNK_VECTORS: usize = 4;

/// The layout of a packed filter, and the offsets of its vectors in a window.
///
/// In a packed filter *bank*, each row of each filter is zero-padded to a whole number of chunks. A
/// chunk is up to `MAX_CHUNK_VECTORS` vectors.
pub(super) struct PackedFilterLayout {
    /// The offset of each chunk from the filter's origin in the window.
    offsets: Vec<u32>,
    vectors_per_chunk: usize,
    channels: u32,
    row_len: usize,
    padded_row_len: usize,
    pub(super) padded_filter_len: usize,
}

impl PackedFilterLayout {
    pub(super) fn new<T: Real>(layout: &BlockLayout) -> Self {
        let row_len = layout.support[layout.support.len() - 1] * layout.channels;
        let vector_count = row_len.div_ceil(get_lane_count::<T>());
        let vectors_per_chunk = vector_count.div_ceil(vector_count.div_ceil(MAX_CHUNK_VECTORS));
        let chunk_len = vectors_per_chunk * get_lane_count::<T>();
        let list_chunk_offsets = |start: usize| {
            (0..row_len)
                .step_by(chunk_len)
                .map(move |offset| (start * layout.channels + offset) as u32)
        };
        let offsets: Vec<u32> = layout
            .compute_row_offsets(&layout.support)
            .into_iter()
            .flat_map(list_chunk_offsets)
            .collect();
        let padded_row_len = row_len.next_multiple_of(chunk_len);
        let padded_filter_len = offsets.len() * chunk_len;
        Self {
            offsets,
            vectors_per_chunk,
            channels: layout.channels as u32,
            row_len,
            padded_row_len,
            padded_filter_len,
        }
    }

    /// The number of values by which a filter's padding can extend past the end of a window.
    pub(super) fn overhang_len(&self) -> usize {
        self.padded_row_len - self.row_len
    }

    /// Allocates a zeroed bank of `filter_count` filters.
    pub(super) fn allocate_bank<T: Real>(&self, filter_count: usize) -> Result<Aligned<T>> {
        Aligned::zeroed(&[filter_count, self.padded_filter_len])
    }

    /// Copies filters into a bank.
    pub(super) fn pack<T: Real>(&self, filters: &[T], bank: &mut [T]) {
        for (row, padded) in filters.chunks(self.row_len).zip(bank.chunks_mut(self.padded_row_len))
        {
            padded[..self.row_len].copy_from_slice(row);
        }
    }

    /// Adds the filters in a bank to `filters`.
    pub(super) fn add_unpacked<T: Real>(&self, bank: &[T], filters: &mut [T]) {
        for (row, padded) in filters.chunks_mut(self.row_len).zip(bank.chunks(self.padded_row_len))
        {
            row.iter_mut().zip(padded).for_each(|(sum, &value)| *sum += value);
        }
    }

    /// Runs `operation` with the kernel for this chunk size and this processor.
    pub(super) fn run<T: Real, W: FilterOperation<T>>(&self, operation: W) -> W::Output {
        struct Dispatch<'a, W> {
            packed_layout: &'a PackedFilterLayout,
            operation: W,
        }
        impl<T: Real, W: FilterOperation<T>> Kernel<T> for Dispatch<'_, W> {
            type Output = W::Output;

            #[inline(always)]
            fn run<L: Lanes<T>>(self, lanes: L) -> W::Output {
                let Self { packed_layout, operation } = self;
                match packed_layout.vectors_per_chunk {
                    1 => operation.run(FilterKernel::<L, 1> { lanes, packed_layout }),
                    2 => operation.run(FilterKernel::<L, 2> { lanes, packed_layout }),
                    3 => operation.run(FilterKernel::<L, 3> { lanes, packed_layout }),
                    _ => {
                        operation.run(FilterKernel::<L, MAX_CHUNK_VECTORS> { lanes, packed_layout })
                    }
                }
            }
        }
        vectorize(Dispatch { packed_layout: self, operation })
    }
}

/// An operation that is generic over the [`FilterKernel`] that it runs with.
pub(super) trait FilterOperation<T> {
    type Output;
    fn run<L: Lanes<T>, const CHUNK_VECTORS: usize>(
        self,
        kernel: FilterKernel<'_, L, CHUNK_VECTORS>,
    ) -> Self::Output;
}

/// A filter at a position of a window.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placement {
    pub(super) filter: u32,
    pub(super) position: u32,
}

/// The ranges of one chunk of a placed filter.
struct ChunkRanges {
    in_window: Range<usize>,
    in_bank: Range<usize>,
}

/// The SIMD loops for one [`PackedFilterLayout`].
#[derive(Clone, Copy)]
pub(super) struct FilterKernel<'a, L, const CHUNK_VECTORS: usize> {
    lanes: L,
    packed_layout: &'a PackedFilterLayout,
}

impl<L, const CHUNK_VECTORS: usize> FilterKernel<'_, L, CHUNK_VECTORS> {
    /// Returns, for each chunk, its range in the window and its range in the bank.
    #[inline(always)]
    fn iterate_chunks<T>(&self, placement: Placement) -> impl Iterator<Item = ChunkRanges>
    where
        L: Lanes<T>,
    {
        let chunk_len = CHUNK_VECTORS * L::WIDTH;
        let origin = placement.position * self.packed_layout.channels;
        let filter_offset = placement.filter as usize * self.packed_layout.padded_filter_len;
        self.packed_layout.offsets.iter().enumerate().map(
            #[inline(always)]
            move |(chunk, &offset)| {
                let window_start = (origin + offset) as usize;
                let bank_start = filter_offset + chunk * chunk_len;
                ChunkRanges {
                    in_window: window_start..window_start + chunk_len,
                    in_bank: bank_start..bank_start + chunk_len,
                }
            },
        )
    }

    /// The inner product of the window and the placed filter.
    #[inline(always)]
    pub(super) fn correlate<T: Real>(&self, window: &[T], bank: &[T], placement: Placement) -> T
    where
        L: Lanes<T>,
    {
        let lanes = self.lanes;
        let zero = lanes.splat(T::zero());
        // Alternating between two sets of accumulators halves the dependency chain of the
        // additions. Chunks of the maximum length are bound by their loads instead.
        let mut sums = [zero; CHUNK_VECTORS];
        let mut alternate_sums = [zero; CHUNK_VECTORS];
        for ChunkRanges { in_window, in_bank } in self.iterate_chunks(placement) {
            let samples = &window[in_window];
            let taps = &bank[in_bank];
            for (step, sum) in sums.iter_mut().enumerate() {
                let offset = step * L::WIDTH;
                *sum = lanes.mul_add(
                    lanes.load(&samples[offset..]),
                    lanes.load(&taps[offset..]),
                    *sum,
                );
            }
            if CHUNK_VECTORS < MAX_CHUNK_VECTORS {
                std::mem::swap(&mut sums, &mut alternate_sums);
            }
        }
        let mut total = lanes.add(sums[0], alternate_sums[0]);
        for step in 1..CHUNK_VECTORS {
            total = lanes.add(total, lanes.add(sums[step], alternate_sums[step]));
        }
        lanes.sum(total)
    }

    /// Adds `factor` times the placed filter to the window.
    #[inline(always)]
    pub(super) fn scatter<T: Real>(
        &self,
        window: &mut [T],
        bank: &[T],
        placement: Placement,
        factor: T,
    ) where
        L: Lanes<T>,
    {
        for ChunkRanges { in_window, in_bank } in self.iterate_chunks(placement) {
            self.add_scaled(&mut window[in_window], &bank[in_bank], factor);
        }
    }

    /// Like [`scatter`](Self::scatter), but only where `observed` is 1.
    #[inline(always)]
    pub(super) fn scatter_observed<T: Real>(
        &self,
        window: &mut [T],
        bank: &[T],
        observed: &[T],
        placement: Placement,
        factor: T,
    ) where
        L: Lanes<T>,
    {
        let lanes = self.lanes;
        let factor = self.lanes.splat(factor);
        for ChunkRanges { in_window, in_bank } in self.iterate_chunks(placement) {
            let observed = &observed[in_window.clone()];
            let samples = &mut window[in_window];
            let taps = &bank[in_bank];
            for offset in (0..CHUNK_VECTORS).map(|step| step * L::WIDTH) {
                let factor = lanes.mul(factor, lanes.load(&observed[offset..]));
                let sum = lanes.mul_add(
                    factor,
                    lanes.load(&taps[offset..]),
                    lanes.load(&samples[offset..]),
                );
                lanes.store(&mut samples[offset..], sum);
            }
        }
    }

    /// Adds `factor` times the window under the placed filter to that filter.
    #[inline(always)]
    pub(super) fn gather<T: Real>(
        &self,
        window: &[T],
        bank: &mut [T],
        placement: Placement,
        factor: T,
    ) where
        L: Lanes<T>,
    {
        for ChunkRanges { in_window, in_bank } in self.iterate_chunks(placement) {
            self.add_scaled(&mut bank[in_bank], &window[in_window], factor);
        }
    }

    #[inline(always)]
    fn add_scaled<T: Real>(&self, target: &mut [T], source: &[T], factor: T)
    where
        L: Lanes<T>,
    {
        let lanes = self.lanes;
        let factor = self.lanes.splat(factor);
        for step in 0..CHUNK_VECTORS {
            let offset = step * L::WIDTH;
            let sum =
                lanes.mul_add(factor, lanes.load(&source[offset..]), lanes.load(&target[offset..]));
            lanes.store(&mut target[offset..], sum);
        }
    }
}
