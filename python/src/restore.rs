//! Denoising and robust PCA.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyTuple;
use tubal::dynamic::{self, LowRankOptions, SignalOptions, SparseFormat};
use tubal::io::{Data, Output};
use tubal::restore::{DenoiseOptions, NoiseModel, RobustPcaOptions};

use crate::arrays::{to_array, to_numpy};
use crate::errors::{ParameterNames, convert_error, emit_warnings};
use crate::fields::Fields;
use crate::patches::to_dictionary;
use crate::runtime::Call;

const DENOISE_NAMES: ParameterNames = &[
    ("array", "image"),
    ("signals", "image"),
    ("the signals", "image"),
    ("patch", "patch_shape"),
    ("modes", "patch_shape"),
    ("terms", "n_terms"),
    ("training_patches", "n_patches"),
];

const DENOISE_WITH_MODEL_NAMES: ParameterNames = &[
    ("array", "image"),
    ("signals", "image"),
    ("the signals", "image"),
    ("patch", "model.patch_shape_"),
];

pub const LOW_RANK_NAMES: ParameterNames = &[
    ("tensor", "array"),
    ("the values", "array"),
    ("the known entries", "array"),
    ("target", "array"),
    ("missing", "mask"),
    ("the mask", "mask"),
    ("lambda", "alpha"),
    ("tolerance", "tol"),
    ("bytes", "max_bytes"),
];

/// Converts the parameter `name`, and labels it with the option `axes`.
pub fn to_data(value: &Bound<'_, PyAny>, name: &str, options: &Fields<'_>) -> PyResult<Data> {
    let data = Data::from(to_array(value, name)?);
    let Some(axes) = options.get::<String>("axes")? else { return Ok(data) };
    let names = if name == "image" { DENOISE_NAMES } else { LOW_RANK_NAMES };
    data.with_axes(&axes).map_err(|error| convert_error(value.py(), error, names))
}

pub fn parse_signal_options(options: &Fields<'_>) -> PyResult<SignalOptions> {
    let mut layout = SignalOptions::default();
    layout.channel_axis = options.get("channel_axis")?;
    layout.precision = options.get_variant("precision")?;
    Ok(layout)
}

pub fn parse_low_rank_options(options: &Fields<'_>) -> PyResult<LowRankOptions> {
    let SignalOptions { channel_axis, precision, .. } = parse_signal_options(options)?;
    let mut layout = LowRankOptions::default();
    layout.rows = options.get("rows")?;
    layout.columns = options.get("columns")?;
    layout.transform = options.get_variant("transform")?;
    layout.channel_axis = channel_axis;
    layout.precision = precision;
    Ok(layout)
}

#[pyfunction]
fn denoise<'py>(
    py: Python<'py>,
    image: &Bound<'py, PyAny>,
    model: Option<Fields<'py>>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let data = to_data(image, "image", &options)?;
    let layout = parse_signal_options(&options)?;
    let mut settings = DenoiseOptions::default();
    settings.sigma = options.get("sigma")?;
    settings.outliers = options.get("outliers")?.unwrap_or_default();
    let noise_contents = options.get::<PyBackedBytes>("noise_model")?;
    settings.method = options.get_variant("method")?.unwrap_or_default();
    settings.protocol = options.get_variant("protocol")?.unwrap_or_default();
    settings.terms = options.get("n_terms")?;
    settings.patch = options.get_counts("patch_shape")?;
    settings.training_patches = options.get("n_patches")?;
    settings.seed = options.get("random_state")?.unwrap_or_default();
    let model_path = options.get::<PathBuf>("save_model")?;
    let names = if model.is_some() { DENOISE_WITH_MODEL_NAMES } else { DENOISE_NAMES };
    let build_model = model.as_ref().map(to_dictionary).transpose()?;
    let denoised = options.make_call(names)?.run(py, move |observer| {
        let model_output = model_path.map(Output::new).transpose()?;
        settings.noise_model = noise_contents.as_deref().map(NoiseModel::from_bytes).transpose()?;
        let model = build_model.map(|build_model| build_model()).transpose()?;
        Ok((dynamic::denoise(data, model, &settings, &layout, Some(observer))?, model_output))
    })?;
    // A separate call, so that an interrupted job does not write its unfinished model.
    let (denoised, model_output) = denoised;
    if let Some(output) = model_output {
        let model = denoised.model;
        Call::default().run(py, move |_| model.write(&output))?;
    }
    to_numpy(py, denoised.data.array)
}

/// Returns the contents of the model's file.
#[pyfunction]
fn estimate_noise<'py>(
    py: Python<'py>,
    image: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Vec<u8>> {
    let data = to_data(image, "image", &options)?;
    let layout = parse_signal_options(&options)?;
    let mut settings = DenoiseOptions::default();
    settings.sigma = options.get("sigma")?;
    settings.outliers = options.get("outliers")?.unwrap_or_default();
    let call = options.make_call(DENOISE_NAMES)?;
    call.run(py, move |_| dynamic::estimate_noise(data, &settings, &layout)?.to_bytes())
}

/// Returns the fields of `RobustPCAResult`.
#[pyfunction]
fn robust_pca<'py>(
    py: Python<'py>,
    array: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let data = to_data(array, "array", &options)?;
    let layout = parse_low_rank_options(&options)?;
    let mut settings = RobustPcaOptions::default();
    let mask = options.get_array("mask")?.map(Data::from);
    settings.lambda = options.get("alpha")?;
    settings.sigma = options.get("sigma")?;
    settings.rank = options.get("rank")?;
    settings.window = options.get("window")?;
    settings.iterations = options.get("max_iter")?;
    settings.tolerance = options.get("tol")?;
    let parts = options.make_call(LOW_RANK_NAMES)?.run(py, move |observer| {
        dynamic::robust_pca(data, mask, &settings, &layout, SparseFormat::Signed, Some(observer))
    })?;
    emit_warnings(py, &parts.warnings)?;
    let low_rank = to_numpy(py, parts.low_rank.array)?;
    let sparse = parts.sparse.map(|sparse| to_numpy(py, sparse)).transpose()?;
    (low_rank, sparse, parts.rank, parts.lambda, parts.report.iterations).into_pyobject(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(denoise, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_noise, module)?)?;
    module.add_function(wrap_pyfunction!(robust_pca, module)?)
}
