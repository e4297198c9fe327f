//! The library's errors in Python's terms: its parameter names, and samples along the first axis.

use pyo3::prelude::*;
use tubal::Error;
use tubal::solver::Observer;

use crate::errors::ParameterNames;
use crate::runtime::Call;

pub const NAMES: ParameterNames = &[
    ("signals", "X"),
    ("the signals", "X"),
    ("source", "X"),
    ("filters", "components"),
    ("and_filters", "atom_shape"),
    ("the filters", "components"),
    ("missing", "mask"),
    ("the mask", "mask"),
    ("start", "init"),
    ("target", "codes"),
    ("lambda", "alpha"),
    ("lambda_ratio", "alpha_ratio"),
    ("calibration", "calibration_"),
    ("lambda_weights", "alpha_weights"),
    ("the PSF", "psf"),
    ("non_negative", "positive_code"),
    ("non_negative_filters", "positive_dict"),
    ("tolerance", "tol"),
    ("groups", "group_alpha"),
];

/// Phrases in the free text of the library's messages, and their replacements, in order.
const PHRASES: &[(&str, &str)] = &[
    ("set lambda or the lambda ratio", "set `transform_alpha`"),
    ("`lambda`", "`alpha`"),
    ("lambda", "alpha"),
    ("the filter support", "`atom_shape`"),
    ("along axis 1", "along axis 0"),
    ("[channels, filters, support...]", "[n_components, n_channels, *atom_shape]"),
    (": split or stack its channels as for encoding", ""),
];

/// [`Call::run`], with errors whose shapes and indices have Python's axis order.
pub fn run_translated<R: Send + 'static>(
    py: Python<'_>,
    call: &Call<'_>,
    job: impl FnOnce(&dyn Observer) -> tubal::Result<R> + Send + 'static,
) -> PyResult<R> {
    call.run(py, |observer| job(observer).map_err(translate_error))
}

fn translate_error(mut error: Error) -> Error {
    match &mut error {
        Error::InvalidShape { shape, requirement, .. } => {
            swap_leading_axes(shape);
            replace_phrases(requirement);
        }
        Error::ShapeMismatch { name: "psf", .. } => {}
        Error::NotFinite { what, .. } if what == "the PSF" => {}
        Error::ShapeMismatch { shape, other_shape, requirement, .. } => {
            swap_leading_axes(shape);
            swap_leading_axes(other_shape);
            replace_phrases(requirement);
        }
        Error::NotFinite { index: axes, .. } | Error::Overflow { shape: axes, .. } => {
            swap_leading_axes(axes);
        }
        Error::InvalidData { name: "codes", reason } => {
            *reason =
                "they are from another model, or its components have changed. To decode them \
                       regardless, set their `fingerprint` to None"
                    .into();
        }
        Error::InvalidData { reason: text, .. }
        | Error::InvalidParameter { requirement: text, .. } => replace_phrases(text),
        _ => {}
    }
    error
}

fn swap_leading_axes(axes: &mut [usize]) {
    if axes.len() >= 2 {
        axes.swap(0, 1);
    }
}

fn replace_phrases(text: &mut String) {
    for (phrase, replacement) in PHRASES {
        *text = text.replace(phrase, replacement);
    }
}
