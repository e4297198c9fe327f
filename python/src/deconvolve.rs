//! Deconvolution.

use pyo3::prelude::*;
use tubal::dynamic;
use tubal::io::Data;
use tubal::restore::PlugAndPlayOptions;

use crate::arrays::{to_array, to_numpy};
use crate::errors::ParameterNames;
use crate::fields::Fields;
use crate::restore::{parse_signal_options, to_data};

const NAMES: ParameterNames = &[
    ("array", "image"),
    ("signals", "image"),
    ("extent", "image"),
    ("the PSF", "psf"),
    ("missing", "mask"),
    ("the mask", "mask"),
    ("iterations", "n_iter"),
];

#[pyfunction]
fn deconvolve<'py>(
    py: Python<'py>,
    image: &Bound<'py, PyAny>,
    psf: &Bound<'py, PyAny>,
    options: Fields<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let data = to_data(image, "image", &options)?;
    let psf = Data::from(to_array(psf, "psf")?);
    let mask = options.get_array("mask")?.map(Data::from);
    let layout = parse_signal_options(&options)?;
    let mut settings = PlugAndPlayOptions::default();
    settings.sigma = options.get("sigma")?;
    settings.iterations = options.get("n_iter")?;
    let result = options.make_call(NAMES)?.run(py, move |observer| {
        dynamic::deconvolve(data, psf, mask, &settings, &layout, Some(observer))
    })?;
    to_numpy(py, result.signals.array)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(deconvolve, module)?)
}
