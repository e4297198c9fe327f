//! Stored models and codes to and from dictionaries.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tubal::convolutional::{Calibration, ModelSettings};
use tubal::io::{Array, SparseArray, StoredCodes, StoredModel};

use crate::arrays::{copy_indices, to_numpy};
use crate::errors::convert_error;
use crate::fields::Fields;
use crate::runtime::try_clone;

/// Returns the function that builds the model. It validates the filters in parallel, so it must be
/// called in a thread pool.
pub fn to_model(
    model: &Fields<'_>,
) -> PyResult<impl FnOnce() -> tubal::Result<StoredModel> + Send + use<>> {
    let filters = model.require_scalar_array("components")?;
    let mut settings = ModelSettings::default();
    settings.lambda = model.get("alpha")?;
    settings.preprocess = model.get_variant("preprocess")?.unwrap_or_default();
    settings.peak = model.get("peak")?;
    settings.ridge = model.get("ridge")?.unwrap_or_default();
    settings.non_negative = model.get("positive_code")?.unwrap_or_default();
    settings.boundary = model.get_variant("boundary")?;
    settings.loss = model.get_variant("loss")?.unwrap_or_default();
    settings.huber_threshold = model.get("huber_threshold")?;
    settings.rank1 = model.get("rank1")?.unwrap_or_default();
    settings.calibration =
        model.get_fields("calibration")?.as_ref().map(to_calibration).transpose()?;
    Ok(move || StoredModel::new(filters, settings))
}

fn to_calibration(fields: &Fields<'_>) -> PyResult<Calibration> {
    let mut calibration = Calibration::default();
    calibration.channel_scales = fields.require("channel_scales")?;
    calibration.whitening = fields.require("whitening")?;
    calibration.lambda_weights = fields.require("alpha_weights")?;
    calibration.noise_patterns = fields.get("noise_patterns")?.unwrap_or_default();
    calibration.companion_radii = fields.get("companion_radii")?.unwrap_or_default();
    Ok(calibration)
}

fn from_calibration(py: Python<'_>, calibration: Calibration) -> PyResult<Bound<'_, PyDict>> {
    let result = PyDict::new(py);
    result.set_item("channel_scales", PyArray1::from_vec(py, calibration.channel_scales))?;
    result.set_item("whitening", PyArray1::from_vec(py, calibration.whitening))?;
    result.set_item("alpha_weights", PyArray1::from_vec(py, calibration.lambda_weights))?;
    result.set_item("noise_patterns", PyArray1::from_vec(py, calibration.noise_patterns))?;
    result.set_item("companion_radii", PyArray1::from_vec(py, calibration.companion_radii))?;
    Ok(result)
}

pub fn from_model<'py>(py: Python<'py>, model: &StoredModel) -> PyResult<Bound<'py, PyDict>> {
    let settings = model.settings();
    let result = PyDict::new(py);
    result.set_item("components", to_numpy(py, model.filters().clone())?)?;
    result.set_item("alpha", settings.lambda)?;
    result.set_item("preprocess", settings.preprocess.name())?;
    result.set_item("peak", settings.peak)?;
    result.set_item("ridge", settings.ridge)?;
    result.set_item("positive_code", settings.non_negative)?;
    result.set_item("boundary", settings.boundary.map(|boundary| boundary.name()))?;
    result.set_item("loss", settings.loss.name())?;
    result.set_item("huber_threshold", settings.huber_threshold)?;
    result.set_item("rank1", settings.rank1)?;
    let calibration = settings.calibration.map(|calibration| from_calibration(py, calibration));
    result.set_item("calibration", calibration.transpose()?)?;
    Ok(result)
}

pub fn to_codes(codes: &Fields<'_>) -> PyResult<StoredCodes> {
    let shape: Vec<usize> = codes.require("shape")?;
    let source = codes.require::<Bound<'_, PyArray1<usize>>>("coordinates")?.try_readonly()?;
    let coordinates = copy_indices(source.as_slice()?)?;
    let sparse = SparseArray::new(&shape, coordinates, codes.require_scalar_array("codes")?)
        .map_err(|error| convert_error(codes.py(), error, &[("coordinates", "codes")]))?;
    Ok(StoredCodes::new(sparse, codes.get_variant("boundary")?.unwrap_or_default())
        .with_removed(codes.get_scalar_array("offset")?, codes.get_array("gain")?)
        .with_fingerprint(codes.get("fingerprint")?))
}

pub fn from_codes<'py>(py: Python<'py>, codes: &StoredCodes) -> PyResult<Bound<'py, PyDict>> {
    let copy_array = |array: Option<&Array>| array.map(|array| to_numpy(py, try_clone(py, array)?));
    let sparse = codes.sparse();
    let result = PyDict::new(py);
    result.set_item("shape", sparse.shape())?;
    result.set_item("coordinates", PyArray1::from_vec(py, copy_indices(sparse.coordinates())?))?;
    result.set_item("codes", to_numpy(py, try_clone(py, sparse.values())?)?)?;
    result.set_item("offset", copy_array(codes.offset()).transpose()?)?;
    result.set_item("gain", copy_array(codes.gain()).transpose()?)?;
    result.set_item("boundary", codes.boundary().name())?;
    result.set_item("fingerprint", codes.fingerprint())?;
    Ok(result)
}
