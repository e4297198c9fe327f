//! A planned FFT of one length, for callers that manage their own buffers.

use std::sync::Arc;

use rustfft::{FftNum, FftPlanner};

use crate::scalar::precompiled;
use crate::{Complex, Real};

/// The unnormalized forward FFT.
pub(crate) struct Fft<T>(Arc<dyn OutOfPlaceFft<T>>);

/// Wraps rustfft's plan, to hide the `FftNum` bound that callers would otherwise have to repeat.
trait OutOfPlaceFft<T>: Send + Sync {
    fn scratch_len(&self) -> usize;
    fn process(
        &self,
        input: &mut [Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    );
}

impl<T: FftNum> OutOfPlaceFft<T> for Arc<dyn rustfft::Fft<T>> {
    fn scratch_len(&self) -> usize {
        self.get_outofplace_scratch_len()
    }

    fn process(
        &self,
        input: &mut [Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        self.process_outofplace_with_scratch(input, output, scratch);
    }
}

impl<T: Real> Fft<T> {
    pub(crate) fn new(length: usize) -> Self {
        fn plan_fft<T: FftNum>(length: usize) -> Fft<T> {
            Fft(Arc::new(FftPlanner::new().plan_fft_forward(length)))
        }
        precompiled!(T: Real, plan_fft(length: usize) -> Fft<T>)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.0.scratch_len()
    }

    /// Transforms `input` into `output`. Overwrites `input` with unspecified values.
    pub(crate) fn run(
        &self,
        input: &mut [Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        self.0.process(input, output, scratch);
    }
}

/// The smallest length of at least `min_length` that is 1, 3, 5 or 9 times a power of two of at
/// least 16. Such lengths have fast FFTs and fill whole cache lines.
pub(crate) fn find_fast_length(min_length: usize) -> usize {
    let round_up_with_factor = |odd_factor: usize| {
        odd_factor * min_length.div_ceil(odd_factor).next_power_of_two().max(16)
    };
    [1, 3, 5, 9].into_iter().map(round_up_with_factor).fold(usize::MAX, usize::min)
}

/// The approximate bytes of the plans and scratch buffers for tubes of shape `tubes`. A length with
/// a large prime factor is computed as a padded convolution.
pub(crate) fn estimate_fft_bytes<T>(tubes: &[usize]) -> f64 {
    let count_values = |&length: &usize| {
        let mut remainder = length.max(1);
        for factor in [2, 3, 5, 7, 11] {
            while remainder.is_multiple_of(factor) {
                remainder /= factor;
            }
        }
        length as f64 * if remainder.saturating_mul(remainder) > length { 20.0 } else { 6.0 }
    };
    tubes.iter().map(count_values).sum::<f64>() * size_of::<Complex<T>>() as f64
}
