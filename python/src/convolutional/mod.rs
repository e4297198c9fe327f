//! Convolutional sparse coding and dictionary learning.
//!
//! Arrays arrive and leave in the library's axis order: `tubal._convolutional.arrays` swaps their
//! first two axes. Models, codes and options are dictionaries whose keys are the Python names.

mod distributed;
mod errors;
mod stored;

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tubal::Error;
use tubal::convolutional::{Event, SolverOptions};
use tubal::dynamic::{
    self, EncodeResult, EncodeSettings, FilterBank, LearnResult, LearnSettings, SignalInput,
    TrainingSet, Warning,
};
use tubal::io::{Archive, Data, Output, StoredModel};

use self::errors::{NAMES, run_translated};
use self::stored::{from_codes, from_model, to_codes, to_model};
use crate::arrays::to_numpy;
use crate::errors::{emit_warnings, emit_warnings_for_limit};
use crate::fields::Fields;
use crate::runtime::Call;

fn to_signal_input(input: &Fields<'_>) -> PyResult<SignalInput> {
    Ok(SignalInput::Signals {
        values: input.require_scalar_array("X")?,
        missing: input.get_array("mask")?,
    })
}

fn to_solver_options(options: &Fields<'_>) -> PyResult<SolverOptions> {
    let mut result = SolverOptions::default();
    result.lambda = options.get("alpha")?;
    result.lambda_ratio = options.get("alpha_ratio")?;
    result.iterations = options.get("max_iter")?;
    result.tolerance = options.get("tol")?;
    result.solver = options.get_variant("solver")?.unwrap_or_default();
    result.non_negative = options.get("positive_code")?;
    result.ridge = options.get("ridge")?;
    result.loss = options.get_variant("loss")?;
    result.huber_threshold = options.get("huber_threshold")?;
    result.boundary = options.get_variant("boundary")?;
    Ok(result)
}

fn to_call<'py>(options: &Fields<'py>) -> PyResult<Call<'py>> {
    options.make_call(NAMES)
}

/// Returns the codes, with the metrics of the run.
#[pyfunction]
fn encode_signals<'py>(
    py: Python<'py>,
    model: Fields<'py>,
    signals: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let build_model = to_model(&model)?;
    let input = to_signal_input(&signals)?;
    let mut settings = EncodeSettings::default();
    settings.options.solver_options = to_solver_options(&options)?;
    settings.options.sparsity = options.get("sparsity")?;
    settings.options.error = options.get("error")?;
    settings.options.debias = options.get("debias")?.unwrap_or_default();
    settings.weights = options.get_array("weights")?;
    settings.psf = options.get_array("psf")?.map(Data::from);
    settings.group_axes = options.get("group_axes")?.unwrap_or_default();
    settings.group_lambda = options.get("group_alpha")?;
    settings.start = options.get_fields("init")?.as_ref().map(to_codes).transpose()?;
    let EncodeResult { codes, lambda, huber_threshold, relative_error, report, warnings, .. } =
        run_translated(py, &to_call(&options)?, move |observer| {
            dynamic::encode_signals(&build_model()?, input, &settings, Some(observer))
        })?;
    emit_warnings_for_limit(py, &warnings, &options.require::<String>("limit_name")?)?;
    let result = from_codes(py, &codes)?;
    result.set_item("alpha", lambda)?;
    result.set_item("huber_threshold", huber_threshold)?;
    result.set_item("relative_error", relative_error)?;
    result.set_item("objective", report.objective)?;
    result.set_item("n_iter", report.iterations)?;
    Ok(result)
}

#[pyfunction]
fn decode_signals<'py>(
    py: Python<'py>,
    model: Fields<'py>,
    codes: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let build_model = to_model(&model)?;
    let codes = to_codes(&codes)?;
    let decoded = run_translated(py, &to_call(&options)?, move |_| {
        dynamic::decode_signals(&build_model()?, codes, None, None)
    })?;
    emit_warnings(py, &decoded.warnings)?;
    to_numpy(py, decoded.data.array)
}

/// Returns the columns of the CLI's table of events.
#[pyfunction]
fn find_events<'py>(
    py: Python<'py>,
    model: Fields<'py>,
    codes: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let build_model = to_model(&model)?;
    let codes = to_codes(&codes)?;
    let events = run_translated(py, &to_call(&options)?, move |_| {
        dynamic::find_events(&build_model()?, &codes, None)
    })?;
    let collect_indices = |get_index: fn(&Event<f64>) -> usize| {
        PyArray1::from_iter(py, events.iter().map(|event| get_index(event) as i64))
    };
    let columns = PyDict::new(py);
    columns.set_item("signal", collect_indices(|event| event.signal))?;
    columns.set_item("filter", collect_indices(|event| event.filter))?;
    columns.set_item("position", collect_indices(|event| event.position))?;
    let amplitudes = events.iter().map(|event| event.amplitude);
    columns.set_item("amplitude", PyArray1::from_iter(py, amplitudes))?;
    Ok(columns)
}

fn to_learn_settings(banks: &[Fields<'_>], options: &Fields<'_>) -> PyResult<LearnSettings> {
    let to_bank = |bank: &Fields<'_>| {
        Ok(FilterBank {
            count: bank.require("n_components")?,
            support: bank.require("atom_shape")?,
        })
    };
    let mut settings = LearnSettings::default();
    settings.filters = banks.iter().map(to_bank).collect::<PyResult<_>>()?;
    settings.options.solver_options = to_solver_options(options)?;
    settings.options.preprocess = options.get_variant("preprocess")?;
    settings.options.zero_mean = options.require("zero_mean")?;
    settings.options.non_negative_filters = options.require("positive_dict")?;
    settings.options.per_channel = options.require("per_channel")?;
    settings.options.rank1 = options.require("rank1")?;
    settings.options.seed = options.require("seed")?;
    settings.psf = options.get_array("psf")?.map(Data::from);
    Ok(settings)
}

/// Returns the model and the objective of each iteration.
#[pyfunction]
fn learn_filters<'py>(
    py: Python<'py>,
    batches: Vec<Fields<'py>>,
    banks: Vec<Fields<'py>>,
    options: Fields<'py>,
) -> PyResult<(Bound<'py, PyDict>, Vec<f64>)> {
    let inputs = batches.iter().map(to_signal_input).collect::<PyResult<Vec<_>>>()?;
    let mut settings = to_learn_settings(&banks, &options)?;
    let is_continued: bool = options.require("is_continued")?;
    let build_start = options.get_fields("start")?.as_ref().map(to_model).transpose()?;
    let LearnResult { model, objectives, mut warnings, .. } =
        run_translated(py, &to_call(&options)?, move |observer| {
            settings.start = build_start.map(|build_model| build_model()).transpose()?;
            let mut training_set = TrainingSet::default();
            inputs.into_iter().try_for_each(|input| training_set.push("X", input))?;
            let mut result = dynamic::learn_filters(&training_set, &settings, Some(observer), None);
            if let Err(Error::ShapeMismatch { name, .. }) = &mut result
                && *name == "start"
            {
                *name = if is_continued { "components_" } else { "dict_init" };
            }
            result
        })?;
    if !options.require::<bool>("expects_convergence")? {
        warnings.retain(|warning| !matches!(warning, Warning::NotConverged { .. }));
    }
    emit_warnings(py, &warnings)?;
    Ok((from_model(py, &model)?, objectives))
}

/// Returns the rank-1 factors of the filters if they are real, and the indices of the unused ones.
#[pyfunction]
fn describe_convolutional_model<'py>(
    py: Python<'py>,
    model: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let build_model = to_model(&model)?;
    let (factors, unused_filters) = run_translated(py, &to_call(&options)?, move |_| {
        let model = build_model()?;
        let is_real = !model.filters().element().is_complex();
        Ok((is_real.then(|| model.factorize_filters()).transpose()?, model.find_unused_filters()?))
    })?;
    let result = PyDict::new(py);
    if let Some((patterns, waveforms)) = factors {
        result.set_item("patterns", to_numpy(py, patterns)?)?;
        result.set_item("waveforms", to_numpy(py, waveforms)?)?;
    }
    result.set_item("unused_components", unused_filters)?;
    Ok(result)
}

#[pyfunction]
fn write_convolutional_model(py: Python<'_>, model: Fields<'_>, path: PathBuf) -> PyResult<()> {
    let build_model = to_model(&model)?;
    let call = Call { names: NAMES, ..Call::default() };
    run_translated(py, &call, move |_| build_model()?.write(&Output::new(path)?))
}

#[pyfunction]
fn read_convolutional_model(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    let call = Call { names: NAMES, ..Call::default() };
    let model = run_translated(py, &call, move |_| {
        let model = StoredModel::read(path)?;
        // Reading does not validate the filters.
        StoredModel::new(model.filters().clone(), model.settings())
    })?;
    from_model(py, &model)
}

/// Returns the kind in the header of an NPZ file, or `None` if it has no header.
#[pyfunction]
fn read_file_kind(py: Python<'_>, path: PathBuf) -> PyResult<Option<String>> {
    Call::default().run(py, move |_| {
        let mut archive = Archive::open(path)?;
        archive.contains("kind").then(|| archive.text("kind")).transpose()
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    distributed::register(module)?;
    module.add_function(wrap_pyfunction!(encode_signals, module)?)?;
    module.add_function(wrap_pyfunction!(decode_signals, module)?)?;
    module.add_function(wrap_pyfunction!(find_events, module)?)?;
    module.add_function(wrap_pyfunction!(learn_filters, module)?)?;
    module.add_function(wrap_pyfunction!(describe_convolutional_model, module)?)?;
    module.add_function(wrap_pyfunction!(write_convolutional_model, module)?)?;
    module.add_function(wrap_pyfunction!(read_convolutional_model, module)?)?;
    module.add_function(wrap_pyfunction!(read_file_kind, module)?)
}
