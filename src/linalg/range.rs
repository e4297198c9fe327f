//! Scaling by powers of two, which keeps intermediate values within the floating-point range.
//!
//! A shift is the base-2 exponent of a scale factor. It is 0 for all but extreme magnitudes.

use std::borrow::Cow;

use num_traits::Float;

use super::operands::{Operands, ensure_no_overflow};
use crate::scalar::{as_real_parts, as_real_parts_mut, precompiled};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::{Error, Real, Result, Scalar};

/// The bits of exponent range reserved for growth in transforms and for condition numbers.
const HEADROOM_BITS: i32 = 48;

/// Magnitudes from `2^-limit` to `2^limit` need no scaling. The limit is a multiple of 4.
fn get_exponent_limit<R: Real>() -> i32 {
    (if size_of::<R>() == size_of::<f32>() { f32::MAX_EXP } else { f64::MAX_EXP }) - HEADROOM_BITS
}

/// The base-2 exponent of `magnitude`, rounded down to an even number so that square roots scale
/// exactly. It is 0 for zero, infinity and NaN.
pub(crate) fn compute_exponent(magnitude: f64) -> i32 {
    let is_scalable = magnitude > 0.0 && magnitude.is_finite();
    if is_scalable { magnitude.log2().floor() as i32 & !1 } else { 0 }
}

/// The smallest shift that brings `exponent` within the limit of `R`.
pub(crate) fn compute_shift<R: Real>(exponent: i32) -> i32 {
    let limit = get_exponent_limit::<R>();
    exponent.clamp(-limit, limit) - exponent
}

/// `value * 2^shift`, where `2^shift` itself need not be representable.
pub(crate) fn shift_value(value: f64, shift: i32) -> f64 {
    split_scale_factor(shift).iter().fold(value, |value, factor| value * factor)
}

fn split_scale_factor(shift: i32) -> [f64; 3] {
    [shift / 3, shift / 3, shift - shift / 3 * 2].map(|exponent| 2f64.powi(exponent))
}

/// Multiplies `values` by `2^shift`.
fn shift_values<T: Scalar>(values: &mut [T], shift: i32) {
    fn apply_shift<R: Real>(values: &mut [R], shift: i32) {
        let [first, second, third] = split_scale_factor(shift);
        for value in values {
            *value = R::from_double(value.to_double() * first * second * third);
        }
    }
    fn dispatch_shift<R: Real>(values: &mut [R], shift: i32) {
        precompiled!(R: Real, apply_shift(values: &mut [R], shift: i32));
    }
    if shift != 0 {
        dispatch_shift(as_real_parts_mut(values), shift);
    }
}

/// Multiplies the finite `values` of a result of `shape` by `2^shift`. Overflow is an error.
pub(crate) fn shift_result<T: Scalar>(values: &mut [T], shape: &[usize], shift: i32) -> Result<()> {
    shift_values(values, shift);
    let is_finite = shift <= 0 || compute_max_abs_part(values).is_finite();
    ensure!(is_finite, Error::overflow::<T::Real>("the result", shape));
    Ok(())
}

/// `values * 2^shift`, copied only if `shift` is not 0.
pub(crate) fn to_shifted<T: Scalar>(values: &[T], shift: i32) -> Result<Cow<'_, [T]>> {
    if shift == 0 {
        return Ok(Cow::Borrowed(values));
    }
    let mut copy = memory::try_with_capacity(&[values.len()])?;
    copy.extend_from_slice(values);
    shift_values(&mut copy, shift);
    Ok(Cow::Owned(copy))
}

/// Writes a bilinear product of two operands to a target, and returns true if it is finite.
pub(crate) type Multiply<'a, T> = &'a dyn Fn([&[T]; 2], &mut [T]) -> Result<bool>;

/// Runs `multiply`, on scaled copies of the `operands` if it overflows or might underflow on them.
/// Operands of ordinary magnitude are neither scanned nor copied.
pub(crate) fn multiply_in_range<T: Scalar>(
    operands: Operands<T>,
    target: &mut [T],
    target_shape: &[usize],
    multiply: Multiply<T>,
) -> Result<()> {
    let [(_, left), (_, right)] = operands;
    let limit = get_exponent_limit::<T::Real>() / 2;
    let threshold = T::Real::from_double(2f64.powi(-limit));
    // The search normally ends at the first element.
    let is_large_enough =
        |values| as_real_parts::<T>(values).iter().any(|part| part.abs() >= threshold);
    if is_large_enough(left) && is_large_enough(right) && multiply([left, right], target)? {
        return if target.is_empty() {
            ensure_no_overflow(target, target_shape, operands)
        } else {
            Ok(())
        };
    }
    let exponents = [left, right].map(|values| compute_exponent(compute_max_abs_part(values)));
    let [left_shift, right_shift] = exponents.map(compute_shift::<T::Real>);
    let product_exponent = exponents[0] + left_shift + exponents[1] + right_shift;
    let right_shift = right_shift + product_exponent.clamp(-limit, limit) - product_exponent;
    multiply([&to_shifted(left, left_shift)?, &to_shifted(right, right_shift)?], target)?;
    shift_values(target, -left_shift - right_shift);
    ensure_no_overflow(target, target_shape, operands)
}
