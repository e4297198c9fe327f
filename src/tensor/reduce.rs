//! Sums, norms and the inner product. Sums accumulate in `f64`, in an order that is independent of
//! the thread count.

use std::ops::Range;

use num_traits::Float;

use super::elementwise::ensure_same_shape;
use super::segments::Segments;
use super::strided::{CHUNK_LEN, unravel_index};
use super::{Storage, Tensor};
use crate::scalar::{as_real_parts, from_complex_f64, precompiled, to_complex_f64};
use crate::support::memory::CACHE_LINE;
use crate::support::parallel::for_each_parallel;
use crate::support::simd::auto_vectorize;
use crate::{Complex, Error, Real, Result, Scalar};

/// Smaller inputs are reduced on one thread, because waking the others would cost more than it saves.
const MIN_PARALLEL_BYTES: usize = 4 << 20;

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The Frobenius norm, computed without intermediate overflow or underflow.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2], vec![3.0, -4.0])?;
    /// assert_eq!((a.norm(), a.norm_l1(), a.norm_max()), (5.0, 7.0, 4.0));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "frobenius")]
    pub fn norm(&self) -> T::Real {
        fn kernel<T: Scalar>(segments: &Segments<'_, T>) -> f64 {
            reduce_segments(segments, f64::hypot, compute_norm)
        }
        let segments = &self.to_segments();
        Scalar::from_double(precompiled!(T: Scalar, kernel(segments: &Segments<'_, T>) -> f64))
    }

    /// The sum of the absolute values.
    pub fn norm_l1(&self) -> T::Real {
        fn kernel<T: Scalar>(segments: &Segments<'_, T>) -> f64 {
            reduce_segments(segments, |a, b| a + b, compute_norm_l1)
        }
        let segments = &self.to_segments();
        Scalar::from_double(precompiled!(T: Scalar, kernel(segments: &Segments<'_, T>) -> f64))
    }

    /// The largest absolute value, or NaN if any element is NaN.
    pub fn norm_max(&self) -> T::Real {
        fn kernel<T: Scalar>(segments: &Segments<'_, T>) -> f64 {
            reduce_segments(segments, select_max, compute_norm_max)
        }
        let segments = &self.to_segments();
        Scalar::from_double(precompiled!(T: Scalar, kernel(segments: &Segments<'_, T>) -> f64))
    }

    /// The sum of the elements.
    pub fn sum(&self) -> T {
        fn kernel<T: Scalar>(segments: &Segments<'_, T>) -> T {
            from_complex_f64(reduce_segments(segments, |a, b| a + b, compute_sum))
        }
        let segments = &self.to_segments();
        precompiled!(T: Scalar, kernel(segments: &Segments<'_, T>) -> T)
    }

    /// The inner product: the sum of `conjugate(self) * other` over all elements.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([1], vec![Complex::new(0.0, 2.0)])?;
    /// assert_eq!(a.inner(&a)?, Complex::new(4.0, 0.0));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if the shapes differ.
    #[doc(alias = "vdot", alias = "dot")]
    pub fn inner(&self, other: &Tensor<T, N, impl Storage<T>>) -> Result<T> {
        ensure_same_shape(&self.shape, &other.shape)?;
        let left = &*self.to_contiguous();
        let right = &*other.to_contiguous();
        Ok(precompiled!(T: Scalar, compute_inner_product(left: &[T], right: &[T]) -> T))
    }
}

/// Returns [`Error::NotFinite`] for the first NaN or infinity in the row-major `values`. `name`
/// identifies the array in the message.
pub(crate) fn ensure_finite<T: Scalar>(name: &str, shape: &[usize], values: &[T]) -> Result<()> {
    if compute_max_abs_part(values).is_finite() {
        return Ok(());
    }
    let offset = as_real_parts(values).iter().position(|part| !part.is_finite()).unwrap_or(0)
        / if T::IS_COMPLEX { 2 } else { 1 };
    let value = values[offset].to_string();
    let index = unravel_index(offset, shape);
    Err(Error::NotFinite { what: name.into(), value, index })
}

/// The largest absolute value of a real or imaginary part, or NaN if any part is NaN.
pub(crate) fn compute_max_abs_part<T: Scalar>(values: &[T]) -> f64 {
    fn kernel<T: Scalar>(values: &[T]) -> f64 {
        compute_norm_max(as_real_parts(values))
    }
    precompiled!(T: Scalar, kernel(values: &[T]) -> f64)
}

/// The squared Frobenius norm.
pub(crate) fn compute_sum_of_squares<T: Scalar>(values: &[T]) -> f64 {
    fn kernel<T: Scalar>(values: &[T]) -> f64 {
        sum_terms(as_real_parts(values), |part| part.to_double().powi(2))
    }
    precompiled!(T: Scalar, kernel(values: &[T]) -> f64)
}

/// The Euclidean norm. If the sum of squares overflows or underflows, a second pass divides
/// `values` by their largest part first.
fn compute_norm<T: Scalar>(values: &[T]) -> f64 {
    let sum_of_squares = compute_sum_of_squares(values);
    if sum_of_squares.is_finite() && sum_of_squares > f64::MIN_POSITIVE / f64::EPSILON {
        return sum_of_squares.sqrt();
    }
    let largest = compute_max_abs_part(values);
    if largest == 0.0 || !largest.is_finite() {
        return largest;
    }
    largest * sum_terms(as_real_parts(values), |part| (part.to_double() / largest).powi(2)).sqrt()
}

fn compute_norm_l1<T: Scalar>(values: &[T]) -> f64 {
    sum_terms(values, |value| value.modulus().to_double())
}

fn compute_norm_max<T: Scalar>(values: &[T]) -> f64 {
    let to_abs_bits = |value: &T| value.modulus().to_double().abs().to_bits();
    reduce_chunks::<T, _>(values.len(), select_max, |range| {
        auto_vectorize(
            #[inline(always)]
            || f64::from_bits(values[range].iter().map(to_abs_bits).fold(0, u64::max)),
        )
    })
}

/// The maximum of two non-negative floats, propagating NaN. Their bit patterns have the same order
/// as their values, with NaN above infinity.
fn select_max(a: f64, b: f64) -> f64 {
    f64::from_bits(a.to_bits().max(b.to_bits()))
}

fn compute_sum<T: Scalar>(values: &[T]) -> Complex<f64> {
    let re = sum_terms(values, |value| to_complex_f64(value).re);
    Complex::new(
        re,
        if T::IS_COMPLEX { sum_terms(values, |value| to_complex_f64(value).im) } else { 0.0 },
    )
}

fn compute_inner_product<T: Scalar>(left: &[T], right: &[T]) -> T {
    let re = sum_pair_terms(as_real_parts(left), as_real_parts(right), |a, b| {
        a.to_double() * b.to_double()
    });
    let compute_imaginary_term = |a, b| (to_complex_f64(a).conj() * to_complex_f64(b)).im;
    from_complex_f64(Complex::new(
        re,
        if T::IS_COMPLEX { sum_pair_terms(left, right, compute_imaginary_term) } else { 0.0 },
    ))
}

fn sum_terms<T: Scalar>(values: &[T], term: impl Fn(T) -> f64 + Sync) -> f64 {
    sum_pair_terms(values, values, |value, _| term(value))
}

/// Sums `term` over the pairs of elements of `left` and `right`.
fn sum_pair_terms<T: Scalar>(left: &[T], right: &[T], term: impl Fn(T, T) -> f64 + Sync) -> f64 {
    // Independent accumulators let the compiler vectorize the loop.
    const ACCUMULATOR_COUNT: usize = 32;
    let reduce_chunk = |range: Range<usize>| {
        let left = &left[range.clone()];
        let right = &right[range];
        // Align the loads to a cache line, and rotate the accumulators by `head_len` to match, so
        // that the result does not depend on the address.
        let head_len = (left.as_ptr().align_offset(CACHE_LINE) % ACCUMULATOR_COUNT).min(left.len());
        let (left_chunks, left_tail) = left[head_len..].as_chunks::<ACCUMULATOR_COUNT>();
        let (right_chunks, right_tail) = right[head_len..].as_chunks::<ACCUMULATOR_COUNT>();
        auto_vectorize(
            #[inline(always)]
            || {
                let accumulate_terms = |sums: &mut [f64], left: &[T], right: &[T]| {
                    sums.iter_mut()
                        .zip(left)
                        .zip(right)
                        .for_each(|((sum, &a), &b)| *sum += term(a, b));
                };
                let mut head_sums = [0.0; ACCUMULATOR_COUNT];
                accumulate_terms(&mut head_sums[ACCUMULATOR_COUNT - head_len..], left, right);
                // An array stays in registers only if all of its indices are constants.
                let mut sums = head_sums;
                for (left, right) in left_chunks.iter().zip(right_chunks) {
                    for lane in 0..ACCUMULATOR_COUNT {
                        sums[lane] += term(left[lane], right[lane]);
                    }
                }
                let mut sums = std::hint::black_box(sums);
                accumulate_terms(&mut sums, left_tail, right_tail);
                sums[ACCUMULATOR_COUNT - head_len..]
                    .iter()
                    .chain(&sums[..ACCUMULATOR_COUNT - head_len])
                    .sum()
            },
        )
    };
    reduce_chunks::<T, _>(left.len(), |a, b| a + b, reduce_chunk)
}

/// Applies `reduce_segment` to each segment, and combines the results with `merge`.
fn reduce_segments<T: Scalar, R: Clone + Default + Send>(
    segments: &Segments<'_, T>,
    merge: fn(R, R) -> R,
    reduce_segment: fn(&[T]) -> R,
) -> R {
    let reduce_chunk =
        |range| segments.iter_range(range).map(reduce_segment).fold(R::default(), merge);
    segments
        .as_contiguous()
        .map_or_else(|| reduce_chunks::<T, _>(segments.len(), merge, reduce_chunk), reduce_segment)
}

/// Applies `reduce_chunk` to ranges that partition `0..count`, and combines the results in order
/// with `merge`. The ranges are independent of the thread count.
fn reduce_chunks<T, R: Clone + Default + Send>(
    count: usize,
    merge: impl Fn(R, R) -> R,
    reduce_chunk: impl Fn(Range<usize>) -> R + Sync,
) -> R {
    if count * size_of::<T>() < MIN_PARALLEL_BYTES {
        return reduce_chunk(0..count);
    }
    let mut results = vec![R::default(); count.div_ceil(CHUNK_LEN)];
    for_each_parallel(results.iter_mut().enumerate(), |(chunk_index, result)| {
        *result = reduce_chunk(chunk_index * CHUNK_LEN..count.min((chunk_index + 1) * CHUNK_LEN));
    });
    results.into_iter().fold(R::default(), merge)
}
