//! The orthonormal DCT-II of one long axis, by one FFT of the same length (Makhoul 1980).

use std::f64::consts::FRAC_PI_2;

use super::fft::Fft;
use crate::scalar::as_real_parts_mut;
use crate::{Complex, Real, Scalar};

/// A planned DCT-II of one length.
pub(super) struct FastDct<R> {
    fft: Fft<R>,
    /// For each frequency `k`, `exp(-iπk / (2 length))` times half of [`compute_dct_weight`].
    twiddles: Vec<Complex<R>>,
}

/// The factor that gives the DCT-II basis vector of `frequency` unit norm.
pub(super) fn compute_dct_weight(frequency: usize, length: usize) -> f64 {
    (if frequency == 0 { 1.0 } else { 2.0 } / length as f64).sqrt()
}

impl<R: Real> FastDct<R> {
    pub(super) fn new(length: usize) -> Self {
        let compute_twiddle = |frequency| {
            let angle = -FRAC_PI_2 * frequency as f64 / length as f64;
            let Complex { re, im } =
                Complex::from_polar(compute_dct_weight(frequency, length) / 2.0, angle);
            Complex::new(R::from_double(re), R::from_double(im))
        };
        Self { fft: Fft::new(length), twiddles: (0..length).map(compute_twiddle).collect() }
    }

    /// The scratch length that [`apply`](Self::apply) needs, in real numbers.
    pub(super) fn scratch_len(&self) -> usize {
        2 * (2 * self.twiddles.len() + self.fft.scratch_len())
    }

    /// Transforms each column of the row-major `source`, of shape `[length, column_count]`. The
    /// inverse applies the transpose of each step in reverse order.
    pub(super) fn apply<T: Scalar<Real = R>>(
        &self,
        is_inverse: bool,
        source: &[T],
        target: &mut [T],
        scratch: &mut [T],
    ) {
        let length = self.twiddles.len();
        let twiddles = &self.twiddles;
        let scratch: &mut [Complex<R>] =
            bytemuck::cast_slice_mut(&mut as_real_parts_mut(scratch)[..self.scratch_len()]);
        let (input, rest) = scratch.split_at_mut(length);
        let (output, fft_scratch) = rest.split_at_mut(length);
        let column_count = source.len() / length;
        // Makhoul's permutation: the even samples in order, then the odd samples in reverse.
        let get_sample_index = |index: usize| (2 * index).min(2 * (length - index) - 1);
        let negate_index = |index: usize| if index == 0 { 0 } else { length - index };
        for column in 0..column_count {
            let read_row = |row: usize| source[row * column_count + column].to_complex();
            for (index, value) in input.iter_mut().enumerate() {
                *value = if is_inverse {
                    twiddles[index] * read_row(index)
                        + twiddles[negate_index(index)].conj() * read_row(negate_index(index))
                } else {
                    read_row(get_sample_index(index))
                };
            }
            self.fft.run(input, output, fft_scratch);
            for (index, &value) in output.iter().enumerate() {
                let (row, value) = if is_inverse {
                    (get_sample_index(index), value)
                } else {
                    (
                        index,
                        twiddles[index] * value
                            + twiddles[index].conj() * output[negate_index(index)],
                    )
                };
                target[row * column_count + column] = T::from_complex(value);
            }
        }
    }
}
