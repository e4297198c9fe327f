//! Compression and decompression.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyTuple};
use tubal::dynamic;
use tubal::io::{self, Output, StoredCompressed};
use tubal::restore::Compression;

use crate::arrays::to_numpy;
use crate::errors::emit_warnings;
use crate::fields::Fields;
use crate::restore::{LOW_RANK_NAMES, parse_low_rank_options, to_data};
use crate::runtime::Call;

/// Returns the file's contents, and the other fields of `CompressedArray`.
#[pyfunction]
fn compress<'py>(
    py: Python<'py>,
    array: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let data = to_data(array, "array", &options)?;
    let layout = parse_low_rank_options(&options)?;
    let mut target = Compression::default();
    target.error = options.get("error")?;
    target.ratio = options.get("ratio")?;
    target.bytes = options.get("max_bytes")?;
    let call = options.make_call(LOW_RANK_NAMES)?;
    let compressed = call.run(py, move |_| io::compress(data, &target, &layout))?;
    emit_warnings(py, &compressed.warnings)?;
    let stored = compressed.stored;
    let error = stored.error();
    let triplet_count = stored.triplets();
    let contents = call.run(py, move |_| stored.into_bytes())?;
    // Unlike `PyBytes::new`, this raises `MemoryError`.
    let contents = PyBytes::new_with(py, contents.len(), |buffer| {
        buffer.copy_from_slice(&contents);
        Ok(())
    })?;
    (contents, compressed.ratio, error, triplet_count, compressed.decomposition.to_string())
        .into_pyobject(py)
}

/// `source` is the contents of a file as `bytes`, or its path.
#[pyfunction]
fn decompress<'py>(
    py: Python<'py>,
    source: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let precision = options.get_variant("precision")?;
    let call = options.make_call(&[])?;
    let stored = if let Ok(contents) = source.cast::<PyBytes>() {
        let contents = PyBackedBytes::from(contents.clone());
        call.run(py, move |_| StoredCompressed::from_bytes(&contents))?
    } else {
        let path: PathBuf = source.extract()?;
        call.run(py, move |_| StoredCompressed::read(path))?
    };
    to_numpy(py, call.run(py, move |_| dynamic::decompress(stored, precision))?.array)
}

#[pyfunction]
fn write_compressed(py: Python<'_>, contents: PyBackedBytes, path: PathBuf) -> PyResult<()> {
    Call::default()
        .run(py, move |_| StoredCompressed::from_bytes(&contents)?.write(&Output::new(path)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compress, module)?)?;
    module.add_function(wrap_pyfunction!(decompress, module)?)?;
    module.add_function(wrap_pyfunction!(write_compressed, module)?)
}
