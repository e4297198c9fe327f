//! Validation of filter and signal shapes, shared by encoding and learning.

use crate::support::error::{ensure, format_gigabytes};
use crate::{Error, Result};

/// The maximum number of filters in a model, and of values in one filter. Both keep indices within
/// 32 bits.
const MAX_FILTER_COUNT: usize = 1 << 20;
const MAX_FILTER_LEN: usize = 1 << 24;

/// Checks that filters of `shape` are not empty and are within `MAX_FILTER_COUNT` and
/// `MAX_FILTER_LEN`.
pub(super) fn validate_filter_shape(shape: &[usize]) -> Result<()> {
    ensure!(
        shape.len() >= 2,
        Error::invalid_shape(
            "filters",
            shape,
            "must have the axes [channels, filters, support...]"
        )
    );
    ensure!(!shape.contains(&0), Error::invalid_shape("filters", shape, "must not be empty"));
    let filter_count = shape[1];
    let format_size =
        || format_gigabytes(shape.iter().fold(4.0, |bytes, &length| bytes * length as f64));
    ensure!(
        filter_count <= MAX_FILTER_COUNT,
        Error::invalid_shape(
            "filters",
            shape,
            format_args!(
                "{filter_count} filters exceed the limit of {MAX_FILTER_COUNT}, and would need {} in f32",
                format_size()
            )
        )
    );
    let length = shape[2..].iter().fold(shape[0], |length, &axis| length.saturating_mul(axis));
    ensure!(
        length <= MAX_FILTER_LEN,
        Error::invalid_shape(
            "filters",
            shape,
            format_args!(
                "the filters exceed the limit of {MAX_FILTER_LEN} values each, and would need {} in f32",
                format_size()
            )
        )
    );
    Ok(())
}

fn suggest_transposition(fits_if_swapped: bool) -> &'static str {
    if fits_if_swapped { ". The channel and time axes may be swapped" } else { "" }
}

/// Checks that the support of `filter_shape` is at most the extent of `shape` along each axis.
fn validate_support(filter_shape: &[usize], shape: &[usize]) -> Result<()> {
    let support = &filter_shape[2..];
    let extent = &shape[2..];
    let fits = support.iter().zip(extent).all(|(support, extent)| support <= extent);
    ensure!(
        fits,
        Error::shape_mismatch(
            ("filters", filter_shape),
            ("signals", shape),
            format_args!(
                "the filter support {support:?} must not be larger than the signal extent {extent:?}{}",
                suggest_transposition(shape.len() == 3 && support[0] <= shape[0])
            )
        )
    );
    Ok(())
}

/// Checks that signals of `shape` can be encoded with filters of `filter_shape`.
pub(super) fn validate_signal_shape(filter_shape: &[usize], shape: &[usize]) -> Result<()> {
    ensure!(
        filter_shape.len() == shape.len(),
        Error::shape_mismatch(
            ("filters", filter_shape),
            ("signals", shape),
            "they must have the same number of extents"
        )
    );
    let expected = filter_shape[0];
    let actual = shape[0];
    ensure!(
        expected == actual,
        Error::shape_mismatch(
            ("filters", filter_shape),
            ("signals", shape),
            format_args!(
                "the signals must have the filters' {expected} channels, not {actual}{}",
                suggest_transposition(shape.len() == 3 && shape[2] == expected)
            )
        )
    );
    ensure!(
        shape[1] > 0,
        Error::invalid_shape("signals", shape, "must have at least one signal along axis 1")
    );
    validate_support(filter_shape, shape)
}
