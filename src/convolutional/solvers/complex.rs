//! Complex problems as real ones, which is how both solvers take them.
//!
//! Each channel of a signal and each code become two, the real and the imaginary part, at the indices
//! `2 i` and `2 i + 1`. Each tap of a filter becomes the matrix `[[re, −im], [im, re]]`, whose columns
//! are orthogonal and have equal norms. Penalties and losses apply to the modulus of each pair.
//!
//! For a real scalar type, every conversion here is the identity.

use std::any::Any;
use std::borrow::Cow;

use bytemuck::{cast_slice, cast_vec};
use num_traits::Float;

use crate::support::memory;
use crate::tensor::Entries;
use crate::{Complex, Real, Scalar};

/// Returns the number of real values in a scalar.
pub(crate) fn count_parts(is_complex: bool) -> usize {
    1 + usize::from(is_complex)
}

pub(crate) fn has_nan_part<T: Scalar>(value: T) -> bool {
    let Complex { re, im } = value.to_complex();
    re.is_nan() || im.is_nan()
}

/// Multiplies the first `axis_count` axes of `shape` by the number of parts of `T`. Signals and codes
/// have one such axis, and filters two.
pub(crate) fn to_real_shape<T: Scalar>(shape: &[usize], axis_count: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[..axis_count].iter_mut().for_each(|length| *length *= count_parts(T::IS_COMPLEX));
    shape
}

/// Converts `row_count` rows of `values` to the rows of their parts.
pub(crate) fn split_parts<T: Scalar>(values: Cow<'_, [T]>, row_count: usize) -> Cow<'_, [T::Real]> {
    if !T::IS_COMPLEX {
        return match values {
            Cow::Borrowed(values) => Cow::Borrowed(cast_slice(values)),
            Cow::Owned(values) => Cow::Owned(cast_vec(values)),
        };
    }
    let mut parts = memory::with_capacity(2 * values.len());
    for row in values.chunks(values.len() / row_count) {
        parts.extend(row.iter().map(|value| value.to_complex().re));
        parts.extend(row.iter().map(|value| value.to_complex().im));
    }
    Cow::Owned(parts)
}

/// The inverse of [`split_parts`].
pub(crate) fn merge_parts<T: Scalar>(parts: Vec<T::Real>, row_count: usize) -> Vec<T> {
    if !T::IS_COMPLEX {
        return cast_vec(parts);
    }
    let mut values = memory::with_capacity(parts.len() / 2);
    for rows in parts.chunks(parts.len() / row_count) {
        let (real, imaginary) = rows.split_at(rows.len() / 2);
        let pairs = real.iter().zip(imaginary);
        values.extend(pairs.map(|(&re, &im)| T::from_complex(Complex::new(re, im))));
    }
    values
}

/// Returns the real form of `filters` of `shape`.
pub(crate) fn embed_filters<'a, T: Scalar>(
    shape: &[usize],
    filters: &'a [T],
) -> Cow<'a, [T::Real]> {
    if !T::IS_COMPLEX {
        return Cow::Borrowed(cast_slice(filters));
    }
    let mut columns = memory::with_capacity(2 * filters.len());
    for taps in filters.chunks(shape[2..].iter().product()) {
        columns.extend_from_slice(taps);
        columns.extend(taps.iter().map(|tap| T::from_complex(tap.to_complex() * Complex::i())));
    }
    split_parts(Cow::Owned(columns), shape[0])
}

/// Returns the filters of `shape` whose real form is nearest to `embedded`.
pub(crate) fn extract_filters<T: Scalar>(shape: &[usize], embedded: Vec<T::Real>) -> Vec<T> {
    let columns: Vec<T> = merge_parts(embedded, shape[0]);
    if !T::IS_COMPLEX {
        return columns;
    }
    let support_len: usize = shape[2..].iter().product();
    let average_columns = |(&first, second): (&T, &T)| {
        (first - T::from_complex(second.to_complex() * Complex::i())) * T::from_double(0.5)
    };
    let pairs = columns.chunks(2 * support_len).map(|pair| pair.split_at(support_len));
    pairs.flat_map(|(first, second)| first.iter().zip(second).map(average_columns)).collect()
}

/// Returns the parts of `codes`. Both parts of each code are stored, even if one is zero.
pub(crate) fn split_codes<T: Scalar>(codes: &Entries<T>) -> Cow<'_, Entries<T::Real>> {
    if let Some(real_codes) = (codes as &dyn Any).downcast_ref() {
        return Cow::Borrowed(real_codes);
    }
    let offsets = codes.offsets.iter().flat_map(|offset| [2 * offset, 2 * offset + 1]).collect();
    Cow::Owned(Entries { offsets, values: memory::copy_to_vec(cast_slice(&codes.values)) })
}

/// The inverse of [`split_codes`]. Parts that are zero may be absent.
pub(crate) fn merge_codes<T: Scalar>(Entries { offsets, values }: Entries<T::Real>) -> Entries<T> {
    if !T::IS_COMPLEX {
        return Entries { offsets, values: cast_vec(values) };
    }
    let to_term = |(offset, part): (usize, T::Real)| {
        let unit = if offset % 2 == 0 { Complex::from_double(1.0) } else { Complex::i() };
        (offset / 2, T::from_complex(unit * part))
    };
    Entries::from_pairs(offsets.into_iter().zip(values).map(to_term).collect())
}

/// Returns the offsets of the parts of each scalar, in a real array of `len` values that has
/// `row_count` rows. For a real problem, the two offsets are equal.
pub(crate) fn list_part_offsets(
    len: usize,
    row_count: usize,
    is_complex: bool,
) -> impl Iterator<Item = [usize; 2]> {
    let row_len = len / row_count;
    let distance = usize::from(is_complex) * row_len;
    let starts = (0..len).step_by(row_len + distance);
    starts.flat_map(move |start| (start..start + row_len).map(move |real| [real, real + distance]))
}

/// Returns the value at `offsets` from [`list_part_offsets`], or its modulus if it is complex.
pub(crate) fn get_value_or_modulus<T: Real>(values: &[T], [real, imaginary]: [usize; 2]) -> f64 {
    let value = values[real].to_double();
    if real == imaginary { value } else { value.hypot(values[imaginary].to_double()) }
}

/// Sets what [`get_value_or_modulus`] returns. A complex value keeps its phase.
pub(crate) fn set_value_or_modulus<T: Real>(values: &mut [T], offsets: [usize; 2], value: f64) {
    let modulus =
        if offsets[0] == offsets[1] { 0.0 } else { get_value_or_modulus(values, offsets) };
    if modulus == 0.0 {
        values[offsets[0]] = T::from_double(value);
        return;
    }
    for offset in offsets {
        values[offset] = T::from_double(values[offset].to_double() / modulus * value);
    }
}
