//! Patch dictionaries and orthogonal matching pursuit.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tubal::dictionary::{KSvdOptions, SuKroOptions, infer_modes, make_default_pursuit};
use tubal::dynamic::{self, LearnedDictionary, SparseEncodeOptions};
use tubal::io::{Array, Output, StoredDictionary};
use tubal::pursuit::Omp;
use tubal::solver::Observer;

use crate::arrays::{copy_indices, to_array, to_numpy};
use crate::errors::{ParameterNames, convert_error, emit_warnings};
use crate::fields::Fields;
use crate::runtime::{Call, try_clone};

const ENCODE_NAMES: ParameterNames = &[
    ("signals", "samples"),
    ("the signals", "samples"),
    ("dictionary", "components"),
    ("the components", "components"),
    ("atoms", "n_nonzero_coefs"),
    ("residual", "max_residual"),
];

const ESTIMATOR_NAMES: ParameterNames = &[
    ("samples", "X"),
    ("the samples", "X"),
    ("atoms", "n_nonzero_coefs"),
    ("residual", "max_residual"),
    ("atom_count", "n_components"),
    ("patch", "patch_shape"),
    ("modes", "patch_shape"),
    ("terms", "n_terms"),
    ("lambda", "alpha"),
    ("batch", "batch_size"),
    ("inner_steps", "max_inner_iter"),
    ("tolerance", "tol"),
];

/// The fields of `tubal._sparse.PatchDictionary`.
#[derive(IntoPyObject)]
struct DictionaryParts<'py>(
    Bound<'py, PyAny>,
    Vec<usize>,
    Option<Bound<'py, PyAny>>,
    Vec<Bound<'py, PyAny>>,
);

impl<'py> DictionaryParts<'py> {
    fn from_stored(py: Python<'py>, stored: &StoredDictionary) -> PyResult<Self> {
        let source = stored.clone();
        let components = Call::default().run(py, move |_| source.to_components())?;
        let convert_array = |array: &Array| to_numpy(py, array.clone());
        Ok(Self(
            to_numpy(py, components)?,
            stored.patch().to_vec(),
            stored.scale().map(convert_array).transpose()?,
            stored.factors().iter().map(convert_array).collect::<PyResult<_>>()?,
        ))
    }
}

/// Returns a function that builds the dictionary in `fields`. It must run inside a [`Call`].
pub fn to_dictionary(
    fields: &Fields<'_>,
) -> PyResult<impl FnOnce() -> tubal::Result<StoredDictionary> + Send + use<>> {
    let components = fields.require_scalar_array("components")?;
    let patch_shape = fields.get("patch_shape")?;
    let scale = fields.get_array("scale")?;
    let factors: Vec<Bound<'_, PyAny>> = fields.require("factors")?;
    let factors = factors.iter().map(|factor| to_array(factor, "factors_"));
    let factors = factors.collect::<PyResult<Vec<_>>>()?;
    Ok(move || {
        let plain = StoredDictionary::from_components(components)?;
        let Some(patch) = patch_shape else { return Ok(plain) };
        Ok(StoredDictionary::from_parts(plain.matrix().clone(), patch, scale, factors))
    })
}

/// Returns the limits in `options`, or the default for the rows of `samples` if there are none.
fn parse_pursuit(options: &Fields<'_>, samples: &Array) -> PyResult<Omp> {
    let mut pursuit = Omp::new();
    pursuit.atoms = options.get("n_nonzero_coefs")?;
    pursuit.residual = options.get("max_residual")?;
    Ok(if pursuit == Omp::new() { make_default_pursuit(get_sample_len(samples)) } else { pursuit })
}

fn get_sample_len(samples: &Array) -> usize {
    samples.shape().last().copied().unwrap_or(1)
}

/// Pairs `patch_shape` with `n_components`, which is a total or one count for each mode.
fn parse_modes(
    py: Python<'_>,
    options: &Fields<'_>,
    samples: &Array,
) -> PyResult<Vec<(usize, usize)>> {
    let patch_shape = options.get_counts("patch_shape")?;
    let infer_with = |atom_count| {
        infer_modes(get_sample_len(samples), patch_shape.as_deref(), atom_count)
            .map_err(|error| convert_error(py, error, ESTIMATOR_NAMES))
    };
    let atom_counts = match options.get_counts("n_components")? {
        None => return infer_with(None),
        Some(counts) if counts.len() == 1 => return infer_with(Some(counts[0])),
        Some(counts) => counts,
    };
    let lengths = Vec::from_iter(infer_with(None)?.iter().map(|mode| mode.0));
    if lengths.len() != atom_counts.len() || atom_counts.contains(&0) {
        return Err(PyValueError::new_err(format!(
            "`n_components` is {atom_counts:?}, but must have one positive count for each axis of \
             `patch_shape` {lengths:?}"
        )));
    }
    Ok(lengths.into_iter().zip(atom_counts).collect())
}

/// A dictionary, and the objective of each iteration.
type LearnedParts<'py> = (DictionaryParts<'py>, Bound<'py, PyArray1<f64>>);

fn run_learner<'py>(
    py: Python<'py>,
    options: &Fields<'py>,
    job: impl FnOnce(&dyn Observer) -> tubal::Result<LearnedDictionary> + Send + 'static,
) -> PyResult<LearnedParts<'py>> {
    let learned = options.make_call(ESTIMATOR_NAMES)?.run(py, job)?;
    emit_warnings(py, &learned.warnings)?;
    let objectives = PyArray1::from_slice(py, &learned.objectives);
    Ok((DictionaryParts::from_stored(py, &learned.model)?, objectives))
}

#[pyfunction]
fn learn_ksvd<'py>(py: Python<'py>, options: Fields<'py>) -> PyResult<LearnedParts<'py>> {
    let samples = options.require_array("X")?;
    let mut settings = KSvdOptions::default();
    settings.modes = parse_modes(py, &options, &samples)?;
    settings.pursuit = Some(parse_pursuit(&options, &samples)?);
    settings.iterations = options.get("max_iter")?;
    settings.tolerance = options.get("tol")?;
    run_learner(py, &options, move |observer| {
        dynamic::learn_ksvd(samples, &settings, None, Some(observer))
    })
}

#[pyfunction]
fn learn_sukro<'py>(py: Python<'py>, options: Fields<'py>) -> PyResult<LearnedParts<'py>> {
    let samples = options.require_array("X")?;
    let mut settings = SuKroOptions::default();
    settings.modes = parse_modes(py, &options, &samples)?;
    settings.pursuit = Some(parse_pursuit(&options, &samples)?);
    settings.iterations = options.get("max_iter")?;
    settings.tolerance = options.get("tol")?;
    settings.solver = options.get_variant("solver")?.unwrap_or_default();
    settings.terms = options.get("n_terms")?;
    settings.lambda = options.get("alpha")?;
    settings.inner_steps = options.get("max_inner_iter")?;
    settings.batch = options.get("batch_size")?;
    settings.shuffle = options.get("shuffle")?.unwrap_or_default();
    settings.seed = options.get("random_state")?.unwrap_or_default();
    run_learner(py, &options, move |observer| {
        dynamic::learn_sukro(samples, &settings, None, Some(observer))
    })
}

/// Returns the values, the coordinates `[2, values]` and the shape of the codes.
#[pyfunction]
fn sparse_encode<'py>(
    py: Python<'py>,
    dictionary: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let samples = options.require_scalar_array("samples")?;
    let build_dictionary = to_dictionary(&dictionary)?;
    let mut settings = SparseEncodeOptions::default();
    settings.pursuit = parse_pursuit(&options, &samples)?;
    settings.samples_first = true;
    settings.precision = options.get_variant("precision")?;
    let result = options
        .make_call(ENCODE_NAMES)?
        .run(py, move |_| dynamic::sparse_encode(&build_dictionary()?, samples, &settings))?;
    emit_warnings(py, &result.warnings)?;
    let codes = result.codes;
    let coordinates = PyArray1::from_vec(py, copy_indices(codes.coordinates())?);
    (to_numpy(py, try_clone(py, codes.values())?)?, coordinates, codes.shape()).into_pyobject(py)
}

#[pyfunction]
fn compute_coding_objective<'py>(
    py: Python<'py>,
    dictionary: Fields<'py>,
    options: Fields<'py>,
) -> PyResult<f64> {
    let samples = options.require_array("X")?;
    let build_dictionary = to_dictionary(&dictionary)?;
    let pursuit = parse_pursuit(&options, &samples)?;
    options
        .make_call(ENCODE_NAMES)?
        .run(py, move |_| dynamic::compute_coding_objective(&build_dictionary()?, samples, pursuit))
}

#[pyfunction]
fn read_patch_model(py: Python<'_>, path: PathBuf) -> PyResult<DictionaryParts<'_>> {
    let stored = Call::default().run(py, move |_| StoredDictionary::read(path))?;
    DictionaryParts::from_stored(py, &stored)
}

#[pyfunction]
fn write_patch_model(py: Python<'_>, dictionary: Fields<'_>, path: PathBuf) -> PyResult<()> {
    let build_dictionary = to_dictionary(&dictionary)?;
    Call::default().run(py, move |_| build_dictionary()?.write(&Output::new(path)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(learn_ksvd, module)?)?;
    module.add_function(wrap_pyfunction!(learn_sukro, module)?)?;
    module.add_function(wrap_pyfunction!(sparse_encode, module)?)?;
    module.add_function(wrap_pyfunction!(compute_coding_objective, module)?)?;
    module.add_function(wrap_pyfunction!(read_patch_model, module)?)?;
    module.add_function(wrap_pyfunction!(write_patch_model, module)?)
}
