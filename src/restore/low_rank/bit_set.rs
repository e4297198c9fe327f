//! One bit per tensor element. A byte per element would double the memory of 8-bit data.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::simd::auto_vectorize;
use crate::tensor::copy::gather_mask;
use crate::{Real, Result};

/// Bits in row-major order. Threads may concurrently set bits in segments that share a word.
#[derive(Debug)]
pub(crate) struct AtomicBitSet(Vec<AtomicU64>);

impl AtomicBitSet {
    /// Creates `count` cleared bits.
    pub(super) fn new(count: usize) -> Self {
        Self(Vec::from_iter((0..count / 64 + 2).map(|_| AtomicU64::new(0))))
    }

    /// Broadcasts `mask`, which has `strides` along the axes of `shape`, to one bit per element.
    pub(crate) fn from_mask(mask: &[bool], shape: &[usize], strides: &[usize]) -> Result<Self> {
        let broadcast_mask = gather_mask(mask, shape, strides)?;
        let bit_set = Self::new(broadcast_mask.len());
        bit_set.set_bits(0, broadcast_mask.len(), |index| broadcast_mask[index]);
        Ok(bit_set)
    }

    /// Sets bit `offset + index` for each `index` in `0..count` that satisfies `is_set`.
    pub(super) fn set_bits(&self, offset: usize, count: usize, is_set: impl Fn(usize) -> bool) {
        for (start, words) in (0..count).step_by(64).zip(self.0[offset / 64..].windows(2)) {
            let compute_bit = |index| u64::from(is_set(start + index)) << index;
            let bits = u128::from((0..64.min(count - start)).map(compute_bit).sum::<u64>())
                << (offset % 64);
            words[0].fetch_or(bits as u64, Relaxed);
            words[1].fetch_or((bits >> 64) as u64, Relaxed);
        }
    }

    /// Writes `fill_value` to each element of `segment` whose bit is set. `segment` starts at
    /// `offset`.
    pub(crate) fn fill<T: Real>(&self, offset: usize, segment: &mut [T], fill_value: T) {
        auto_vectorize(
            #[inline(always)]
            move || {
                for (values, words) in segment.chunks_mut(64).zip(self.0[offset / 64..].windows(2))
                {
                    let [low, high] =
                        [&words[0], &words[1]].map(|word| u128::from(word.load(Relaxed)));
                    let bits = ((high << 64 | low) >> (offset % 64)) as u64;
                    for (index, value) in values.iter_mut().enumerate() {
                        *value = if bits >> index & 1 == 1 { fill_value } else { *value };
                    }
                }
            },
        );
    }

    /// Writes NaN to the real numbers of each entry whose bit is set. `segment` starts at the real
    /// number `offset`, and an entry has `part_count`.
    pub(crate) fn mark_missing<T: Real>(
        &self,
        offset: usize,
        segment: &mut [T],
        part_count: usize,
    ) {
        if part_count == 1 {
            return self.fill(offset, segment, T::nan());
        }
        for (value, entry) in segment.iter_mut().zip((offset..).map(|at| at / part_count)) {
            if self.0[entry / 64].load(Relaxed) >> (entry % 64) & 1 == 1 {
                *value = T::nan();
            }
        }
    }

    /// Returns the number of set bits.
    pub(super) fn count_ones(&self) -> usize {
        self.0.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum()
    }
}
