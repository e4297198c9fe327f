//! Scatters the entries of a sparse tensor, which are in column-major order, into a row-major
//! array.

use crate::Scalar;
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::support::simd::auto_vectorize;

/// The number of entries that are sorted together, in cache.
const BATCH_LEN: usize = 1 << 13;

/// An array with more bytes exceeds the caches, so nearly every write in column-major order would
/// be a cache miss. Its entries are sorted into buckets first. Tests lower the limit to cover that
/// path.
const MAX_CACHED_BYTES: usize = if cfg!(test) { 1 << 10 } else { 1 << 25 };

/// The maximum number of buckets. A bucket is a contiguous range of the dense array.
const MAX_BUCKET_COUNT: usize = 256;

/// The number of offsets that the vectorized loops convert together.
const LANE_COUNT: usize = 64;

/// Writes `values` to the row-major array `dense` of `shape`, at the indices that `sparse_offsets`
/// gives in column-major order.
pub(super) fn scatter<T: Scalar>(
    sparse_offsets: &[usize],
    values: &[T],
    shape: &[usize],
    dense: &mut [T],
) {
    let batches = sparse_offsets.chunks(BATCH_LEN).zip(values.chunks(BATCH_LEN));
    if size_of_val(dense) <= MAX_CACHED_BYTES {
        for (sparse_offsets, values) in batches {
            compute_row_major_offsets(sparse_offsets, shape)
                .into_iter()
                .zip(values)
                .for_each(|(offset, &value)| dense[offset] = value);
        }
        return;
    }
    // Counting sort of each batch by bucket, then one task for each bucket.
    let shift = dense.len().div_ceil(MAX_BUCKET_COUNT).next_power_of_two().ilog2();
    let mut sorted_batches = vec![([0; MAX_BUCKET_COUNT + 2], Vec::new()); batches.len()];
    for_each_parallel(
        batches.zip(&mut sorted_batches),
        |((sparse_offsets, values), (bucket_starts, pairs))| {
            let offsets = compute_row_major_offsets(sparse_offsets, shape);
            offsets.iter().for_each(|offset| bucket_starts[(offset >> shift) + 2] += 1);
            (1..bucket_starts.len())
                .for_each(|index| bucket_starts[index] += bucket_starts[index - 1]);
            pairs.resize(sparse_offsets.len(), (0, T::zero()));
            for (offset, &value) in offsets.into_iter().zip(values) {
                let cursor = &mut bucket_starts[(offset >> shift) + 1];
                pairs[*cursor] = (offset - (offset >> shift << shift), value);
                *cursor += 1;
            }
        },
    );
    for_each_parallel(dense.chunks_mut(1 << shift).enumerate(), |(bucket_index, bucket)| {
        for (bucket_starts, pairs) in &sorted_batches {
            let bucket_pairs = &pairs[bucket_starts[bucket_index]..bucket_starts[bucket_index + 1]];
            bucket_pairs.iter().for_each(|&(offset, value)| bucket[offset] = value);
        }
    });
}

/// Converts column-major offsets into an array of `shape` to row-major offsets. The division is in
/// `f64`, which vectorizes, and is exact for any array that fits in memory.
fn compute_row_major_offsets(sparse_offsets: &[usize], shape: &[usize]) -> Vec<usize> {
    let mut output = memory::filled(0, sparse_offsets.len());
    auto_vectorize(
        #[inline(always)]
        || {
            for (output, sparse_offsets) in
                output.chunks_mut(LANE_COUNT).zip(sparse_offsets.chunks(LANE_COUNT))
            {
                let mut dividends = [0.0; LANE_COUNT];
                let mut offsets = [0.0; LANE_COUNT];
                dividends
                    .iter_mut()
                    .zip(sparse_offsets)
                    .for_each(|(dividend, &sparse_offset)| *dividend = sparse_offset as f64);
                for &length in shape {
                    let length = length as f64;
                    let reciprocal = 1.0 / length;
                    for (dividend, offset) in dividends.iter_mut().zip(&mut offsets) {
                        let quotient = ((*dividend + 0.5) * reciprocal).floor();
                        (*offset, *dividend) =
                            ((*offset - quotient) * length + *dividend, quotient);
                    }
                }
                // Adding 2^52 leaves the integer in the low mantissa bits. A cast would not
                // vectorize.
                let to_integer = |offset: f64| (offset + (1u64 << 52) as f64).to_bits() % (1 << 52);
                output
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(output, offset)| *output = to_integer(offset) as usize);
            }
        },
    );
    output
}

#[cfg(test)]
mod tests;
