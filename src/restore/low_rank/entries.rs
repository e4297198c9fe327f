//! The moduli of real or complex entries that are stored as real numbers.

use crate::scalar::compute_modulus;
use crate::{Real, Scalar};

/// Returns the nearest value whose modulus is at most `limit`.
#[inline(always)]
pub(super) fn clip_modulus<R: Real, T: Scalar<Real = R>>(value: T, limit: R) -> T {
    if T::IS_COMPLEX {
        value * (limit / compute_modulus(value)).min(R::one())
    } else {
        T::from_complex(num_traits::clamp(value.to_complex().re, -limit, limit).into())
    }
}

/// Returns the modulus of the entry that has the real number `index`, given `get_part(index)`.
#[inline(always)]
pub(super) fn measure_entry<T: Real>(
    index: usize,
    part_count: usize,
    get_part: impl Fn(usize) -> T,
) -> T {
    if part_count == 1 { get_part(index).abs() } else { get_part(index).hypot(get_part(index ^ 1)) }
}
