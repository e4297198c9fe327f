//! The arguments that are not operands. Each error names its parameter.

use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use tubal::dynamic::linalg::TubeTransform;

use crate::arrays::to_array;
use crate::errors::convert_error;

pub type Argument<'a, 'py> = &'a Bound<'py, PyAny>;

/// NumPy's limit on the number of axes.
const MAX_ORDER: usize = 64;

/// Converts the parameter `name`, which must be what `requirement` describes.
pub fn extract_argument<'py, T: FromPyObjectOwned<'py>>(
    value: Argument<'_, 'py>,
    name: &str,
    requirement: &str,
) -> PyResult<T> {
    value.extract::<T>().map_err(|error| {
        let error: PyErr = error.into();
        let message = format!("`{name}` is {value:?}, but must be {requirement}");
        if error.is_instance_of::<PyTypeError>(value.py()) {
            PyTypeError::new_err(message)
        } else {
            PyValueError::new_err(message)
        }
    })
}

/// Converts to an unsigned integer type, or an `Option` of one.
pub fn to_unsigned<'py, T: FromPyObjectOwned<'py>>(
    value: Argument<'_, 'py>,
    name: &str,
) -> PyResult<T> {
    extract_argument(value, name, "a non-negative 64-bit integer")
}

/// Converts to `f64`, or an `Option` of it.
pub fn to_real<'py, T: FromPyObjectOwned<'py>>(
    value: Argument<'_, 'py>,
    name: &str,
) -> PyResult<T> {
    extract_argument(value, name, "a real number")
}

/// Converts an axis of an array with `order` axes. A negative value counts from the end.
pub fn to_axis(value: Argument, name: &str, order: usize) -> PyResult<usize> {
    let axis: isize = extract_argument(value, name, "a 64-bit integer")?;
    usize::try_from(axis).ok().or(order.checked_add_signed(axis)).ok_or_else(|| {
        PyValueError::new_err(format!("`{name}` is {axis}, but the tensor has only {order} axes"))
    })
}

pub fn to_shape(shape: Argument) -> PyResult<Vec<usize>> {
    let shape: Vec<usize> =
        extract_argument(shape, "shape", "a sequence of non-negative integers")?;
    if shape.len() > MAX_ORDER {
        let order = shape.len();
        let message = format!("`shape` has {order} axes, but NumPy supports at most {MAX_ORDER}");
        return Err(PyValueError::new_err(message));
    }
    Ok(shape)
}

pub fn to_factor_shapes(shapes: Argument) -> PyResult<Vec<(usize, usize)>> {
    let requirement = "a sequence of (rows, columns) pairs of non-negative integers";
    let shapes: Vec<[usize; 2]> = extract_argument(shapes, "shapes", requirement)?;
    Ok(shapes.into_iter().map(Into::into).collect())
}

/// Converts a name, a matrix, or a list or tuple of matrices. `None` is the default transform.
pub fn to_transform(transform: Argument) -> PyResult<TubeTransform> {
    if transform.is_none() {
        return Ok(TubeTransform::default());
    }
    if let Ok(name) = transform.cast::<PyString>() {
        return name.to_str()?.parse().map_err(|error| convert_error(transform.py(), error, &[]));
    }
    if transform.is_instance_of::<PyList>() || transform.is_instance_of::<PyTuple>() {
        let items = transform.try_iter()?.map(|item| to_array(&item?, "transform"));
        let items = items.collect::<PyResult<Vec<_>>>()?;
        let is_list_of_rows = items.first().is_some_and(|item| item.shape().len() < 2);
        if !is_list_of_rows {
            return Ok(TubeTransform::Matrices(items));
        }
    }
    Ok(TubeTransform::Matrices(vec![to_array(transform, "transform")?]))
}
