//! Transposition between consecutive signals and SIMD vectors that hold one signal in each lane.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

/// The maximum number of lanes in a vector.
const MAX_LANES: usize = 16;

/// Copies signal `i` of `signals` to lane `i` of `vectors`, which has one vector for each sample.
#[inline(always)]
pub(super) fn pack_lanes<T: Pod, V: Pod>(signals: &[T], vectors: &mut [V]) {
    let lane_count = size_of::<V>() / size_of::<T>();
    let signal_len = vectors.len();
    let blocked_len = if signals.len() == lane_count * signal_len {
        signal_len / lane_count * lane_count
    } else {
        0
    };
    for first_sample in (0..blocked_len).step_by(lane_count) {
        let mut block = [V::zeroed(); MAX_LANES];
        for (lane, row) in
            cast_slice_mut(&mut block[..lane_count]).chunks_mut(lane_count).enumerate()
        {
            row.copy_from_slice(&signals[lane * signal_len + first_sample..][..lane_count]);
        }
        vectors[first_sample..][..lane_count]
            .copy_from_slice(&transpose_block::<T, V>(block)[..lane_count]);
    }
    for (lane, signal) in signals.chunks(signal_len).enumerate() {
        for (sample, &value) in (blocked_len..).zip(&signal[blocked_len..]) {
            cast_slice_mut(vectors)[sample * lane_count + lane] = value;
        }
    }
}

/// The inverse of [`pack_lanes`].
#[inline(always)]
pub(super) fn unpack_lanes<T: Pod, V: Pod>(vectors: &[V], signals: &mut [T]) {
    let lane_count = size_of::<V>() / size_of::<T>();
    let signal_len = vectors.len();
    let blocked_len = if signals.len() == lane_count * signal_len {
        signal_len / lane_count * lane_count
    } else {
        0
    };
    for first_sample in (0..blocked_len).step_by(lane_count) {
        let mut block = [V::zeroed(); MAX_LANES];
        block[..lane_count].copy_from_slice(&vectors[first_sample..][..lane_count]);
        let block = transpose_block::<T, V>(block);
        for (lane, row) in cast_slice(&block[..lane_count]).chunks(lane_count).enumerate() {
            signals[lane * signal_len + first_sample..][..lane_count].copy_from_slice(row);
        }
    }
    for (lane, signal) in signals.chunks_mut(signal_len).enumerate() {
        for (sample, value) in (blocked_len..).zip(&mut signal[blocked_len..]) {
            *value = cast_slice(vectors)[sample * lane_count + lane];
        }
    }
}

/// Transposes a block of `lane_count` vectors. Each of the `log2(lane_count)` rounds interleaves
/// the two halves, which compiles to shuffles.
#[inline(always)]
fn transpose_block<T: Pod, V: Pod>(mut block: [V; MAX_LANES]) -> [V; MAX_LANES] {
    let lane_count = size_of::<V>() / size_of::<T>();
    for _ in 0..lane_count.ilog2() {
        let previous = block;
        let (upper, lower) =
            cast_slice::<V, T>(&previous[..lane_count]).split_at(lane_count * lane_count / 2);
        let pairs = cast_slice_mut::<V, T>(&mut block[..lane_count]).as_chunks_mut().0;
        for (pair, (&upper, &lower)) in pairs.iter_mut().zip(upper.iter().zip(lower)) {
            *pair = [upper, lower];
        }
    }
    block
}

#[cfg(test)]
mod tests;
