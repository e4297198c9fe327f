//! Properties of the templates' shapes.

use std::f32::consts::PI;

use super::bank::{compute_envelope, correlate_at_lag};
use crate::Real;
use crate::support::simd::dot;

/// The minimum autocorrelation of a sustained template at some lag of half its length or more, and
/// that of its envelope at a quarter. A constant has 0.5 and 0.75.
const MIN_AUTOCORRELATION: f32 = 0.3;
const MIN_ENVELOPE_AUTOCORRELATION: f32 = 0.6;

/// An end of a template is its length divided by this.
const END_DIVISOR: usize = 6;

/// The radius of the Lanczos kernel that interpolates correlations, and the steps in one sample.
const KERNEL_RADIUS: isize = 6;
const STEP_COUNT: isize = 8;

/// Returns the largest magnitude of a correlation at the fractional lags less than a sample from
/// `lag`. `get_product` gives it at whole lags.
pub(crate) fn compute_fractional_coherence(get_product: impl Fn(isize) -> f32, lag: isize) -> f32 {
    let offsets = -KERNEL_RADIUS..=KERNEL_RADIUS;
    let products = Vec::from_iter(offsets.map(|offset| (offset as f32, get_product(lag + offset))));
    let sinc = |x: f32| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let interpolate = |step: isize| {
        let terms = products.iter().map(|(offset, product)| {
            let distance = offset - step as f32 / STEP_COUNT as f32;
            product * sinc(distance) * sinc(distance / (KERNEL_RADIUS + 1) as f32)
        });
        terms.sum::<f32>().abs()
    };
    (1 - STEP_COUNT..STEP_COUNT).map(interpolate).fold(0.0, f32::max)
}

/// Returns the time of the largest magnitude in the rows of `len` of `template`.
pub(crate) fn find_peak_index<T: Real>(template: &[T], len: usize) -> usize {
    let get_magnitude = |offset: usize| template[offset].abs().to_double();
    (0..template.len()).max_by(|&a, &b| get_magnitude(a).total_cmp(&get_magnitude(b))).unwrap_or(0)
        % len
}

/// Returns the norms that `template`, with rows of `len`, would have over another `len` before and
/// after it at the levels of its two ends, relative to its own norm.
pub(crate) fn estimate_continuations(template: &[f32], len: usize) -> [f32; 2] {
    let end_len = len.div_ceil(END_DIVISOR);
    let mean_energy = dot(template, template) / len as f32;
    [0, len - end_len].map(|start| {
        let ends = template.chunks(len).map(|row| &row[start..][..end_len]);
        let energy: f32 = ends.map(|end| dot(end, end)).sum();
        (energy / end_len as f32 / mean_energy.max(f32::MIN_POSITIVE)).sqrt()
    })
}

/// Returns true if `template`, with rows of `len`, is a section of a plateau or of a steady
/// oscillation. Consecutive matches of it are then one occurrence.
pub(crate) fn is_sustained(template: &[f32], len: usize) -> bool {
    let correlate = |rows: &[f32], lag: usize| correlate_at_lag(rows, rows, len, lag as isize);
    let energy = correlate(template, 0);
    correlate(&compute_envelope(template, len), len / 4) > MIN_ENVELOPE_AUTOCORRELATION * energy
        && (len.div_ceil(2)..len).any(|lag| correlate(template, lag) > MIN_AUTOCORRELATION * energy)
}
