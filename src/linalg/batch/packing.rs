//! Packing of frontal slices, whose entries are a tube apart in memory, into contiguous buffers.
//!
//! A task processes a *tile* of adjacent slices, so that it reads and writes whole cache lines. It
//! copies the tile into *packs*, each of which holds the matrices of all inputs, then of all
//! outputs.
//!
//! Two pairs of loops write and read that layout. `pack_tile` and `unpack_tile` go tube by tube,
//! because the tubes are in main memory and the packs in cache. `pack_spectra` and `unpack_spectra`
//! go pack by pack, because there the tubes are in cache and the packs are not.

use faer::MatMut;
use rayon::prelude::*;

use crate::linalg::dense::MULTIPLICATIONS_PER_TASK;
use crate::support::fork_join::EraseJoins;
use crate::support::memory::{Aligned, CACHE_LINE};
use crate::support::simd::{auto_vectorize, prefetch};
use crate::{Result, Scalar};

/// The size of the packs of one tile, chosen to fit in a core's private cache.
const TILE_BYTES: usize = 1 << 18;

/// The minimum number of tiles in a parallel operation, for load balancing.
pub(super) const MIN_TILE_COUNT: usize = 8;

/// The number of multiplications from which an operation on slices runs in parallel.
pub(super) const MIN_PARALLEL_COST: usize = MULTIPLICATIONS_PER_TASK / 4;

/// The approximate cost of copying one element, in multiplications.
const COPY_COST: usize = 8;

/// The inputs and outputs of an operation on slices. Each has shape `[entry_count, slice_count]`,
/// with its own `entry_count`.
pub(super) struct SliceBatch<'a, T> {
    pub(super) slice_count: usize,
    pub(super) inputs: &'a [&'a [T]],
    pub(super) outputs: Vec<&'a mut [T]>,
    /// The approximate number of multiplications for one slice.
    pub(super) cost: usize,
}

/// An operation on a pack, given the index of its first slice. It must write every output.
pub(super) type PackOperation<'a, T> = &'a (dyn Fn(usize, &mut [T]) -> Result<()> + Sync);

/// Returns the number of slices in a pack: a cache line of them if `INTERLEAVED`, and otherwise 1.
pub(super) const fn get_pack_width<T, const INTERLEAVED: bool>() -> usize {
    if INTERLEAVED { CACHE_LINE / size_of::<T>() } else { 1 }
}

/// The maximum number of slices in a pack, for any scalar type.
pub(super) const MAX_LANES: usize = get_pack_width::<f32, true>();

/// One value for each lane of an interleaved pack.
pub(super) type PerLane<V> = [V; MAX_LANES];

/// Returns the stride between packs of `length` values. An odd number of cache lines avoids cache
/// set conflicts between packs.
pub(super) fn compute_pack_stride<T>(length: usize) -> usize {
    let line_len = get_pack_width::<T, true>();
    (length.div_ceil(line_len) | 1) * line_len
}

impl<T: Scalar> SliceBatch<'_, T> {
    /// Calls `process_pack` on every pack. Returns the error of the first failing pack in slice
    /// order.
    pub(super) fn for_each_pack<const INTERLEAVED: bool>(
        self,
        process_pack: PackOperation<T>,
    ) -> Result<()> {
        let Self { slice_count, inputs, outputs, cost } = self;
        let input_len: usize = inputs.iter().map(|input| input.len()).sum();
        let total_len = input_len + outputs.iter().map(|output| output.len()).sum::<usize>();
        if total_len == 0 {
            return Ok(());
        }
        let lane_count = get_pack_width::<T, INTERLEAVED>();
        let line_len = get_pack_width::<T, true>();
        let entry_count = total_len / slice_count;
        let is_parallel = slice_count.saturating_mul(cost.saturating_add(COPY_COST * entry_count))
            >= MIN_PARALLEL_COST;
        let cache_width = (TILE_BYTES / (entry_count * CACHE_LINE)).max(1) * line_len;
        let balanced_width =
            if is_parallel { slice_count.div_ceil(MIN_TILE_COUNT) } else { slice_count };
        let tile_width = cache_width.min(balanced_width).next_multiple_of(lane_count);
        let pack_stride = compute_pack_stride::<T>(entry_count * lane_count);

        let mut tiles: Vec<Vec<MatMut<T>>> = Vec::new();
        tiles.resize_with(slice_count.div_ceil(tile_width), Vec::new);
        for output in outputs {
            let entry_count = output.len() / slice_count;
            let mut rest = MatMut::from_column_major_slice_mut(output, slice_count, entry_count);
            for tile in &mut tiles {
                let count = tile_width.min(rest.nrows());
                let (head, tail) = rest.split_at_row_mut(count);
                tile.push(head);
                rest = tail;
            }
        }
        let allocate_packs = || Aligned::zeroed(&[tile_width / lane_count, pack_stride]);
        let process_tile = |packs: &mut Option<Aligned<T>>,
                            (tile, outputs): (usize, Vec<MatMut<T>>)| {
            let packs = match packs {
                Some(packs) => packs,
                None => packs.insert(allocate_packs()?),
            };
            let first = tile * tile_width;
            let count = tile_width.min(slice_count - tile * tile_width);
            let tubes = inputs.iter().flat_map(|input| input.chunks_exact(slice_count));
            pack_tile::<T, INTERLEAVED>(
                tubes.map(|tube| &tube[first..][..count]),
                slice_count,
                packs,
                pack_stride,
            );
            for (first_slice, pack) in
                (first..first + count).step_by(lane_count).zip(packs.chunks_mut(pack_stride))
            {
                process_pack(first_slice, pack)?;
            }
            unpack_tile::<T, INTERLEAVED>(
                &packs[input_len / slice_count * lane_count..],
                pack_stride,
                outputs,
            );
            Ok(())
        };
        if is_parallel {
            // Each task reuses one buffer for consecutive tiles. Results do not depend on the
            // grouping.
            let tiles_per_thread = tiles.len().div_ceil(rayon::current_num_threads());
            let tiles =
                tiles.into_par_iter().enumerate().with_min_len(tiles_per_thread.div_ceil(2));
            tiles
                .erase_joins()
                .map_init(|| None, process_tile)
                .find_first(Result::is_err)
                .unwrap_or(Ok(()))
        } else {
            let mut packs = None;
            tiles.into_iter().enumerate().try_for_each(|tile| process_tile(&mut packs, tile))
        }
    }
}

/// Copies `segments` of tubes, which start `tube_stride` values apart, into `packs`.
fn pack_tile<'a, T: Scalar, const INTERLEAVED: bool>(
    segments: impl Iterator<Item = &'a [T]>,
    tube_stride: usize,
    packs: &mut [T],
    pack_stride: usize,
) {
    /// The number of tubes to prefetch ahead.
    const PREFETCH_DISTANCE: usize = 48;
    auto_vectorize(
        #[inline(always)]
        || {
            let lane_count = get_pack_width::<T, INTERLEAVED>();
            for (entry, segment) in segments.enumerate() {
                prefetch(segment.as_ptr().wrapping_add(PREFETCH_DISTANCE * tube_stride));
                let mut offset = entry * lane_count;
                let mut chunks = segment.chunks_exact(lane_count);
                for chunk in &mut chunks {
                    packs[offset..][..lane_count].copy_from_slice(chunk);
                    offset += pack_stride;
                }
                // Lanes after the last slice keep stale values, whose results are discarded.
                if let rest @ [_, ..] = chunks.remainder() {
                    packs[offset..][..rest.len()].copy_from_slice(rest);
                }
            }
        },
    );
}

/// Copies the outputs at the start of each pack to `outputs`, which have one row for each slice.
fn unpack_tile<T: Scalar, const INTERLEAVED: bool>(
    packs: &[T],
    pack_stride: usize,
    outputs: Vec<MatMut<T>>,
) {
    auto_vectorize(
        #[inline(always)]
        || {
            let lane_count = get_pack_width::<T, INTERLEAVED>();
            let mut start = 0;
            for output in outputs {
                for segment in output.col_iter_mut() {
                    let segment = segment
                        .try_as_col_major_mut()
                        .expect("tubes are contiguous")
                        .as_slice_mut();
                    let mut offset = start;
                    let mut chunks = segment.chunks_exact_mut(lane_count);
                    for chunk in &mut chunks {
                        chunk.copy_from_slice(&packs[offset..][..lane_count]);
                        offset += pack_stride;
                    }
                    if let rest @ [_, ..] = chunks.into_remainder() {
                        rest.copy_from_slice(&packs[offset..][..rest.len()]);
                    }
                    start += lane_count;
                }
            }
        },
    );
}

/// Copies `spectra` into `packs`, which has a column for each pack. Lanes after the last slice stay
/// zero.
pub(super) fn pack_spectra<V: Scalar, const INTERLEAVED: bool>(
    spectra: &[V],
    slice_count: usize,
    mut packs: MatMut<V>,
) {
    /// The number of packs to prefetch ahead.
    const PREFETCH_DISTANCE: usize = 8;
    auto_vectorize(
        #[inline(always)]
        || {
            let lane_count = get_pack_width::<V, INTERLEAVED>();
            let pack_count = packs.ncols();
            let entry_count = packs.nrows() / lane_count;
            for column in 0..pack_count {
                // The stride between packs is too large for the hardware prefetcher.
                if INTERLEAVED && column + PREFETCH_DISTANCE < pack_count {
                    (0..entry_count).for_each(|entry| {
                        prefetch(&packs[(entry * lane_count, column + PREFETCH_DISTANCE)])
                    });
                }
                let pack = packs.as_mut().col_mut(column).try_as_col_major_mut();
                let pack = pack.expect("packs are contiguous").as_slice_mut();
                let first_slice = column * lane_count;
                for entry in 0..entry_count {
                    let spectrum =
                        &spectra[entry * slice_count + first_slice..(entry + 1) * slice_count];
                    copy_lanes::<V, INTERLEAVED>(
                        spectrum,
                        &mut pack[entry * lane_count..][..lane_count],
                    );
                }
            }
        },
    );
}

/// Copies entries from `packs` to `spectra`: the inverse of [`pack_spectra`].
pub(super) fn unpack_spectra<V: Scalar, const INTERLEAVED: bool>(
    packs: &[V],
    pack_stride: usize,
    spectra: &mut [V],
    slice_count: usize,
) {
    auto_vectorize(
        #[inline(always)]
        || {
            let lane_count = get_pack_width::<V, INTERLEAVED>();
            for (pack, first_slice) in
                packs.chunks(pack_stride).zip((0..slice_count).step_by(lane_count))
            {
                for (entry, spectrum) in
                    pack.chunks_exact(lane_count).zip(spectra.chunks_mut(slice_count))
                {
                    copy_lanes::<V, INTERLEAVED>(entry, &mut spectrum[first_slice..]);
                }
            }
        },
    );
}

/// Copies one pack width of values, or fewer if `source` or `target` is shorter.
#[inline(always)]
fn copy_lanes<V: Scalar, const INTERLEAVED: bool>(source: &[V], target: &mut [V]) {
    let lane_count = get_pack_width::<V, INTERLEAVED>();
    let count = source.len().min(target.len());
    if count >= lane_count {
        target[..lane_count].copy_from_slice(&source[..lane_count]);
    } else {
        target.iter_mut().zip(source).for_each(|(target, source)| *target = *source);
    }
}
