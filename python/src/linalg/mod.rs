//! The functions of `tubal.linalg`. Their parameters have the names of the library's.

mod algebra;
mod arguments;
mod components;
mod explicit;
mod functions;
mod operands;
mod operators;

use pyo3::prelude::*;

/// Adds each of the `functions` to `module`.
macro_rules! add_functions {
    ($module:ident, [$($functions:ident),+]) => {{
        $($module.add_function(wrap_pyfunction!($functions, $module)?)?;)+
        Ok(())
    }};
}
use add_functions;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    algebra::register(module)?;
    components::register(module)?;
    explicit::register(module)?;
    functions::register(module)?;
    operators::register(module)
}
