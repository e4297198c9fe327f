//! The steps of `tubal.distributed`. States and statistics are dictionaries of their fields.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tubal::dynamic::TrainingSet;
use tubal::dynamic::distributed::{self, FilterStatistics, LearningState, LocalCodes};
use tubal::solver::Stop;

use super::errors::run_translated;
use super::stored::to_model;
use super::{to_call, to_learn_settings, to_signal_input};
use crate::arrays::to_numpy;
use crate::fields::Fields;

/// Returns a copy of the vector `name`, which is empty if it is absent.
fn get_vector<T: numpy::Element + Copy + 'static>(
    fields: &Fields<'_>,
    name: &str,
) -> PyResult<Vec<T>> {
    let Some(value) = fields.get_object(name)? else { return Ok(Vec::new()) };
    // An array that Dask has received may be misaligned.
    let arrays = fields.py().import("tubal._arrays")?;
    let vector = arrays.call_method1("to_native_array", (value, name))?;
    Ok(vector.cast_into::<PyArray1<T>>()?.to_vec()?)
}

/// Defines the conversions of a struct from and to a dictionary of its vectors and numbers.
macro_rules! define_conversions {
    ($type:ident, $to:ident, $from:ident, [$($vector:ident),*], [$($number:ident),*]) => {
        fn $to(fields: &Fields<'_>) -> PyResult<$type> {
            Ok($type {
                $($vector: get_vector(fields, stringify!($vector))?,)*
                $($number: fields.get(stringify!($number))?.unwrap_or_default(),)*
            })
        }

        fn $from(py: Python<'_>, value: $type) -> PyResult<Bound<'_, PyDict>> {
            let result = PyDict::new(py);
            $(result.set_item(stringify!($vector), PyArray1::from_vec(py, value.$vector))?;)*
            $(result.set_item(stringify!($number), value.$number)?;)*
            Ok(result)
        }
    };
}
define_conversions!(LocalCodes, to_local_codes, from_local_codes, [offsets, values], []);
define_conversions!(
    LearningState,
    to_state,
    from_state,
    [filters, extrapolated, change, energies, objectives],
    [step]
);
define_conversions!(
    FilterStatistics,
    to_statistics,
    from_statistics,
    [energies, negative_gradient, seeds],
    [objective, curvature, max_residual]
);

/// Returns the preprocessed `values`, the `offset` and the `gain`.
#[pyfunction]
fn preprocess_signals<'py>(
    py: Python<'py>,
    model: Fields<'py>,
    signals: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let build_model = to_model(&model)?;
    let input = to_signal_input(&signals)?;
    let parts = run_translated(py, &to_call(&options)?, move |_| {
        distributed::preprocess_signals(&build_model()?, input)
    })?;
    let result = PyDict::new(py);
    result.set_item("values", to_numpy(py, parts.values)?)?;
    for (name, part) in [("offset", parts.offset), ("gain", parts.gain)] {
        result.set_item(name, part.map(|part| to_numpy(py, part)).transpose()?)?;
    }
    Ok(result)
}

/// Returns the refined codes and their statistics.
#[pyfunction]
fn refine_codes<'py>(
    py: Python<'py>,
    batches: Vec<Fields<'py>>,
    codes: Fields<'py>,
    state: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyDict>)> {
    let inputs = batches.iter().map(to_signal_input).collect::<PyResult<Vec<_>>>()?;
    let mut codes = to_local_codes(&codes)?;
    let state = to_state(&state)?;
    let mut settings = to_learn_settings(&options.require::<Vec<_>>("banks")?, &options)?;
    let build_model = to_model(&options.require("start")?)?;
    let (codes, statistics) = run_translated(py, &to_call(&options)?, move |_| {
        settings.start = Some(build_model()?);
        let mut signals = TrainingSet::default();
        inputs.into_iter().try_for_each(|input| signals.push("X", input))?;
        let statistics = distributed::refine_codes(&settings, &state, &signals, &mut codes)?;
        Ok((codes, statistics))
    })?;
    Ok((from_local_codes(py, codes)?, from_statistics(py, statistics)?))
}

/// Returns the next state, with the flags `has_stopped` and `has_converged`.
#[pyfunction]
fn update_filters<'py>(
    py: Python<'py>,
    statistics: Fields<'py>,
    state: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let statistics = to_statistics(&statistics)?;
    let mut state = to_state(&state)?;
    let mut settings = to_learn_settings(&options.require::<Vec<_>>("banks")?, &options)?;
    let build_model = to_model(&options.require("start")?)?;
    let previous_iterations = options.require("previous_iterations")?;
    let (state, stop) = run_translated(py, &to_call(&options)?, move |_| {
        settings.start = Some(build_model()?);
        let stop =
            distributed::update_filters(&settings, &mut state, &statistics, previous_iterations)?;
        Ok((state, stop))
    })?;
    let result = from_state(py, state)?;
    result.set_item("has_stopped", stop.is_some())?;
    result.set_item("has_converged", stop == Some(Stop::Converged))?;
    Ok(result)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(preprocess_signals, module)?)?;
    module.add_function(wrap_pyfunction!(refine_codes, module)?)?;
    module.add_function(wrap_pyfunction!(update_filters, module)?)
}
