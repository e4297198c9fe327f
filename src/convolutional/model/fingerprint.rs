//! A hash of filters that does not depend on their precision. Files of codes store it, so it must
//! never change.

use crate::scalar::as_real_parts;
use crate::tensor::compute_max_abs_part;
use crate::{Real, Scalar};

/// Values hashed per call of the CRC, which is slow on a few bytes at a time.
const CHUNK_LEN: usize = 1024;

/// Returns the CRC-32 of `shape` as little-endian u64, followed by `values` as little-endian f64.
///
/// The values are first rounded to f32, unless that would make the largest zero or infinite.
/// Complex values are their two parts, unless all of them are real.
pub(super) fn hash_filters<T: Scalar>(shape: &[usize], values: &[T]) -> u32 {
    let parts = as_real_parts(values);
    if T::IS_COMPLEX && values.iter().all(|value| value.conjugate() == *value) {
        return hash_parts(shape, &Vec::from_iter(parts.iter().copied().step_by(2)));
    }
    hash_parts(shape, parts)
}

fn hash_parts<T: Real>(shape: &[usize], values: &[T]) -> u32 {
    let peak = compute_max_abs_part(values) as f32;
    let fits_f32 = peak > 0.0 && peak.is_finite();
    let mut hasher = crc32fast::Hasher::new();
    shape.iter().for_each(|&length| hasher.update(&(length as u64).to_le_bytes()));
    let mut buffer = [[0; 8]; CHUNK_LEN];
    for chunk in values.chunks(CHUNK_LEN) {
        for (bytes, value) in buffer.iter_mut().zip(chunk) {
            let value = value.to_double();
            // Adding zero turns -0 into +0.
            *bytes = (if fits_f32 { f64::from(value as f32) } else { value } + 0.0).to_le_bytes();
        }
        hasher.update(buffer[..chunk.len()].as_flattened());
    }
    hasher.finalize()
}
