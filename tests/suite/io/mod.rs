//! File formats.

pub mod arrays;
#[cfg(feature = "hdf5")]
pub mod hdf5;
#[cfg(feature = "images")]
pub mod images;
pub mod mat;
pub mod models;
pub mod sparse;
#[cfg(feature = "recordings")]
pub mod tables;
#[cfg(feature = "images")]
pub mod tiff;
#[cfg(feature = "images")]
pub mod tiff_metadata;
#[cfg(feature = "images")]
pub mod video;
#[cfg(feature = "recordings")]
pub mod wav;

/// Asserts that a `Result` is an `Error::File` whose source matches a pattern, with an optional
/// guard.
macro_rules! assert_file_error {
    ($result:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        crate::support::assert_error!($result, tubal::Error::File { source: $pattern, .. } $(if $guard)?)
    };
}
use assert_file_error;

/// Returns true if `text` contains each of `substrings`.
fn contains_all(text: &str, substrings: &[&str]) -> bool {
    substrings.iter().all(|substring| text.contains(substring))
}
