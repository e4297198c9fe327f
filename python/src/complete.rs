//! Completion.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tubal::dynamic::{self, CompletedData};
use tubal::io::Data;
use tubal::restore::CompletionOptions;

use crate::arrays::to_numpy;
use crate::errors::emit_warnings;
use crate::fields::Fields;
use crate::restore::{LOW_RANK_NAMES, parse_low_rank_options, to_data};

/// Returns the array and the fields of `CompletionInfo`.
#[pyfunction]
fn complete<'py>(
    py: Python<'py>,
    array: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let data = to_data(array, "array", &options)?;
    let mask = options.get_array("mask")?.map(Data::from);
    let layout = parse_low_rank_options(&options)?;
    let method = options.get_variant("method")?.unwrap_or_default();
    let mut settings = CompletionOptions::default();
    settings.sigma = options.get("sigma")?;
    settings.window = options.get("window")?;
    settings.iterations = options.get("max_iter")?;
    settings.tolerance = options.get("tol")?;
    let completed = options.make_call(LOW_RANK_NAMES)?.run(py, move |observer| {
        dynamic::complete(data, mask, method, &settings, &layout, Some(observer))
    })?;
    emit_warnings(py, &completed.warnings)?;
    let CompletedData { method, expected_error, expected_relative_error, rank, missing, .. } =
        completed;
    let steps = completed.steps.iter().map(|step| (step.method.to_string(), step.count));
    let info =
        (method, PyTuple::new(py, steps)?, expected_error, expected_relative_error, rank, missing);
    (to_numpy(py, completed.data.array)?, info).into_pyobject(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(complete, module)?)
}
