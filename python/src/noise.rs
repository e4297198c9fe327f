//! Noise models, which Python holds as the bytes of their file.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use tubal::io::Output;
use tubal::restore::NoiseModel;

use crate::arrays::to_numpy;
use crate::runtime::Call;

/// Returns the properties of a model. Those of each channel are `[signals, channels]`.
#[pyfunction]
fn describe_noise_model(py: Python<'_>, contents: PyBackedBytes) -> PyResult<Bound<'_, PyDict>> {
    let model = Call::default().run(py, move |_| NoiseModel::from_bytes(&contents))?;
    let properties = PyDict::new(py);
    for (name, table) in [
        ("sigma", model.sigma()),
        ("gain", model.gain()),
        ("speckle", model.speckle()),
        ("offset", model.offset()),
    ] {
        properties.set_item(name, to_numpy(py, table.batched_adjoint().into())?)?;
    }
    properties.set_item("level_range", model.level_ranges())?;
    properties.set_item("correlation", model.correlations())?;
    properties.set_item("n_components", model.component_counts())?;
    Ok(properties)
}

#[pyfunction]
fn crop_noise_model(
    py: Python<'_>,
    contents: PyBackedBytes,
    start: Vec<usize>,
    shape: Vec<usize>,
) -> PyResult<Vec<u8>> {
    Call::default()
        .run(py, move |_| NoiseModel::from_bytes(&contents)?.crop(&start, &shape)?.to_bytes())
}

#[pyfunction]
fn resize_noise_model(
    py: Python<'_>,
    contents: PyBackedBytes,
    shape: Vec<usize>,
) -> PyResult<Vec<u8>> {
    Call::default().run(py, move |_| NoiseModel::from_bytes(&contents)?.resize(&shape)?.to_bytes())
}

#[pyfunction]
fn read_noise_model(py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
    Call::default().run(py, move |_| NoiseModel::read(path)?.to_bytes())
}

#[pyfunction]
fn write_noise_model(py: Python<'_>, contents: PyBackedBytes, path: PathBuf) -> PyResult<()> {
    Call::default().run(py, move |_| NoiseModel::from_bytes(&contents)?.write(&Output::new(path)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(describe_noise_model, module)?)?;
    module.add_function(wrap_pyfunction!(crop_noise_model, module)?)?;
    module.add_function(wrap_pyfunction!(resize_noise_model, module)?)?;
    module.add_function(wrap_pyfunction!(read_noise_model, module)?)?;
    module.add_function(wrap_pyfunction!(write_noise_model, module)?)
}
