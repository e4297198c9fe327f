//! The library's errors and warnings as Python's.

use pyo3::exceptions::{PyMemoryError, PyOSError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use tubal::dynamic::Warning;
use tubal::{Error, FileError};

pyo3::import_exception!(numpy.linalg, LinAlgError);

/// Pairs of the library's name for a parameter or an array, and the Python parameter's.
pub type ParameterNames = &'static [(&'static str, &'static str)];

/// Names that are the same in every function.
const COMMON_NAMES: ParameterNames = &[("iterations", "max_iter"), ("seed", "random_state")];

/// Returns the exception for `error`, whose message has the Python `names` of its parameters.
pub fn convert_error(py: Python<'_>, error: Error, names: ParameterNames) -> PyErr {
    let message = format_message(&error, names);
    match error {
        Error::TooLarge { .. } => PyMemoryError::new_err(message),
        Error::Singular { .. }
        | Error::NotPositiveDefinite { .. }
        | Error::NotHermitian { .. }
        | Error::Undefined { .. }
        | Error::NoConvergence { .. } => LinAlgError::new_err(message),
        Error::File { path, source: FileError::Io(source) } => match source.raw_os_error() {
            // From these arguments, `OSError` selects its subclass, and sets `errno` and `filename`.
            Some(errno) if cfg!(unix) => {
                let description = source.to_string().replace(&format!(" (os error {errno})"), "");
                PyOSError::new_err((errno, description, path.into_os_string()))
            }
            _ => std::io::Error::new(source.kind(), message).into(),
        },
        Error::File { source: FileError::Content(source), .. } => {
            PyErr::from_type(convert_error(py, *source, names).get_type(py), message)
        }
        Error::File { source: FileError::InvalidOutput { .. }, .. } => PyOSError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Formats `error`, with the Python name for each name in backticks.
fn format_message(error: &Error, names: ParameterNames) -> String {
    let find_name = |name: &str| {
        names.iter().chain(COMMON_NAMES).find(|pair| pair.0 == name).map(|pair| pair.1)
    };
    let message = error.to_string();
    match error {
        // The names in a file's error are those of its members.
        Error::File { .. } => message,
        // The tubes are those of any operand, and not a parameter.
        Error::ShapeMismatch { name: "tubes", shape, other_shape, .. } => {
            format!(
                "`transform` is for tubes of shape {other_shape:?}, but the tubes have shape {shape:?}"
            )
        }
        Error::NotFinite { what, .. } if let Some(name) = find_name(what) => {
            message.replacen(what.as_str(), &format!("`{name}`"), 1)
        }
        _ => {
            let parts = message.split('`').enumerate().map(|(index, part)| match index % 2 {
                1 => find_name(part).unwrap_or(part),
                _ => part,
            });
            Vec::from_iter(parts).join("`")
        }
    }
}

/// Raises each of `warnings` through `tubal._warnings`, which attributes it to the user's code.
pub fn emit_warnings(py: Python<'_>, warnings: &[Warning]) -> PyResult<()> {
    emit_warnings_for_limit(py, warnings, "max_iter")
}

/// [`emit_warnings`] for a call whose iteration limit is the parameter `limit_name`.
pub fn emit_warnings_for_limit(
    py: Python<'_>,
    warnings: &[Warning],
    limit_name: &str,
) -> PyResult<()> {
    for warning in warnings {
        let (message, category) = match warning {
            Warning::NotConverged { .. } => (
                format!("{warning}: increase `{limit_name}`"),
                py.import("sklearn.exceptions")?.getattr("ConvergenceWarning")?,
            ),
            Warning::NotSeparable { .. } => (
                format!("{warning}: give `sigma` for dense noise, or check `rows` and `columns`"),
                py.get_type::<PyUserWarning>().into_any(),
            ),
            Warning::NoWaveforms => (
                format!("{warning}: check `atom_shape`, or fit all of the data with `alpha_ratio`"),
                py.import("sklearn.exceptions")?.getattr("ConvergenceWarning")?,
            ),
            _ => (warning.to_string(), py.get_type::<PyUserWarning>().into_any()),
        };
        py.import("tubal._warnings")?.call_method1("warn_user", (message, category))?;
    }
    Ok(())
}
