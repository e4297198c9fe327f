//! `tubal._native`: conversions between Python and [`tubal::dynamic`]. No algorithm or default is here.

mod arrays;
mod deconvolve;
mod errors;
mod fields;
mod pools;
mod runtime;

mod linalg;

mod convolutional;

mod complete;
mod compress;
mod noise;
mod patches;
mod restore;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::install_panic_hook();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(pools::replace_default_thread_count, module)?)?;
    linalg::register(module)?;
    convolutional::register(module)?;
    complete::register(module)?;
    deconvolve::register(module)?;
    compress::register(module)?;
    noise::register(module)?;
    patches::register(module)?;
    restore::register(module)?;
    // PyO3 lists every name in `__all__`, but this module is private.
    module.delattr("__all__")
}
