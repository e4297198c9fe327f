//! The array arguments of a call, and running an operation on them.

use std::sync::Arc;

use pyo3::prelude::*;
use tubal::Error;
use tubal::dynamic::linalg::{AlgebraOptions, TubeTransform};
use tubal::io::Array;

use super::arguments::{Argument, to_transform};
use crate::arrays::{to_array, to_numpy};
use crate::errors::ParameterNames;
use crate::runtime::run_direct;

const NAMES: ParameterNames = &[("matrices", "transform")];

/// A result, which becomes a NumPy array.
pub struct Output(pub Array);

impl<'py> IntoPyObject<'py> for Output {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_numpy(py, self.0)
    }
}

/// `N` arrays with their parameter names, and the options of an operation on them.
pub struct Operands<'py, const N: usize> {
    py: Python<'py>,
    names: [&'static str; N],
    parameter_names: ParameterNames,
    pub arrays: [Array; N],
    options: AlgebraOptions,
    /// The size of the problem, which decides whether it runs on a thread pool.
    element_count: usize,
}

impl<'py, const N: usize> Operands<'py, N> {
    pub fn new(arguments: [(Argument<'_, 'py>, &'static str); N]) -> PyResult<Self> {
        let arrays = arguments.iter().map(|(value, name)| to_array(value, name));
        let arrays: [Array; N] =
            arrays.collect::<PyResult<Vec<_>>>()?.try_into().expect("there are N arguments");
        Ok(Self {
            py: arguments[0].0.py(),
            names: arguments.map(|argument| argument.1),
            parameter_names: NAMES,
            element_count: count_all_elements(&arrays),
            arrays,
            options: AlgebraOptions::default(),
        })
    }

    pub fn under(mut self, transform: Argument) -> PyResult<Self> {
        self.options.transform = to_transform(transform)?;
        if let TubeTransform::Matrices(matrices) = &self.options.transform {
            self.element_count = self.element_count.saturating_add(count_all_elements(matrices));
        }
        Ok(self)
    }

    /// Multiplies the size of the problem by `factor`, for a cost that the operands do not bound.
    pub fn scale_cost(mut self, factor: usize) -> Self {
        self.element_count = self.element_count.saturating_mul(factor);
        self
    }

    /// Adds `element_count` to the size of the problem, for an operand that is not among the arrays.
    pub fn add_cost(mut self, element_count: usize) -> Self {
        self.element_count = self.element_count.saturating_add(element_count);
        self
    }

    /// Sets the Python names of the library's parameters, for error messages.
    pub fn with_names(self, parameter_names: ParameterNames) -> Self {
        Self { parameter_names, ..self }
    }

    pub fn run<R: Send + 'static>(
        self,
        operation: impl FnOnce([Array; N], &AlgebraOptions) -> tubal::Result<R> + Send + 'static,
    ) -> PyResult<R> {
        let Self { py, names, parameter_names, arrays, options, element_count } = self;
        // This thread drops the last reference, with the GIL. Otherwise PyO3 would queue the NumPy
        // arrays under a mutex, which a concurrent `fork` would leave locked in the child.
        let inputs = Arc::new((arrays, options));
        let job_inputs = Arc::clone(&inputs);
        run_direct(py, element_count, parameter_names, move || {
            let (arrays, options) = &*job_inputs;
            operation(arrays.clone(), options).map_err(|error| name_operand(error, arrays, &names))
        })
    }

    /// [`run`](Self::run) for one array. An operation that only reshapes returns its operand's
    /// memory, which is copied here, without the GIL.
    pub fn compute_array(
        self,
        operation: impl FnOnce([Array; N], &AlgebraOptions) -> tubal::Result<Array> + Send + 'static,
    ) -> PyResult<Output> {
        self.run(|arrays, options| operation(arrays, options)?.into_owned()).map(Output)
    }
}

/// The kernels describe a non-finite operand by its role. Returns the error with its parameter name.
fn name_operand(error: Error, arrays: &[Array], names: &[&str]) -> Error {
    if !matches!(error, Error::NotFinite { .. }) {
        return error;
    }
    let mut operands = arrays.iter().zip(names);
    operands
        .find_map(|(array, name)| array.ensure_finite(&format!("`{name}`")).err())
        .unwrap_or(error)
}

/// Counts an empty axis as 1, because the product of empty operands can be large.
pub fn count_elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length.max(1)))
}

fn count_all_elements(arrays: &[Array]) -> usize {
    arrays.iter().map(|array| count_elements(array.shape())).fold(0, usize::saturating_add)
}
