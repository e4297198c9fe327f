//! Typed access to the items of a dictionary, with errors that name the key.

use std::str::FromStr;

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tubal::io::Array;

use crate::arrays::to_array;
use crate::errors::{ParameterNames, convert_error};
use crate::runtime::Call;

/// A dictionary in which an absent item and `None` both select the default.
#[derive(FromPyObject)]
pub struct Fields<'py>(Bound<'py, PyDict>);

impl<'py> Fields<'py> {
    pub fn py(&self) -> Python<'py> {
        self.0.py()
    }

    pub fn get_object(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.0.get_item(name)?.filter(|value| !value.is_none()))
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.get_object(name)? else { return Ok(None) };
        value.extract().map(Some).map_err(Into::into).map_err(|error: PyErr| {
            if error.is_instance_of::<PyOverflowError>(self.py()) {
                PyValueError::new_err(format!(
                    "`{name}` is {value:?}, which is negative or too large"
                ))
            } else {
                PyTypeError::new_err(format!("`{name}` is {value:?}: {}", error.value(self.py())))
            }
        })
    }

    pub fn require<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        require_value(self.get(name)?, name)
    }

    /// Returns a sequence of counts. A single integer is a sequence of one.
    pub fn get_counts(&self, name: &str) -> PyResult<Option<Vec<usize>>> {
        match self.get_object(name)? {
            Some(value) if value.len().is_ok() => self.get(name),
            _ => Ok(self.get(name)?.map(|count| vec![count])),
        }
    }

    /// Returns the call that the items `n_jobs` and `progress` describe.
    pub fn make_call(&self, names: ParameterNames) -> PyResult<Call<'py>> {
        Ok(Call { n_jobs: self.get("n_jobs")?, progress: self.get_object("progress")?, names })
    }

    pub fn get_fields(&self, name: &str) -> PyResult<Option<Self>> {
        self.get_object(name)?.map(|value| Ok(Self(value.cast_into()?))).transpose()
    }

    /// Parses the name of an enum's variant.
    pub fn get_variant<T: FromStr<Err = tubal::Error>>(&self, name: &str) -> PyResult<Option<T>> {
        let variant = self.get::<String>(name)?.map(|text| text.parse()).transpose();
        variant.map_err(|error| convert_error(self.py(), error, &[]))
    }

    /// Returns a real array. The library's error for a complex one would not name it.
    pub fn get_array(&self, name: &str) -> PyResult<Option<Array>> {
        let Some(array) = self.get_scalar_array(name)? else { return Ok(None) };
        if array.element().is_complex() {
            return Err(PyValueError::new_err(format!("`{name}` is complex, but must be real")));
        }
        Ok(Some(array))
    }

    /// Returns a real or complex array.
    pub fn get_scalar_array(&self, name: &str) -> PyResult<Option<Array>> {
        self.get_object(name)?.map(|value| to_array(&value, name)).transpose()
    }

    pub fn require_scalar_array(&self, name: &str) -> PyResult<Array> {
        require_value(self.get_scalar_array(name)?, name)
    }

    pub fn require_array(&self, name: &str) -> PyResult<Array> {
        require_value(self.get_array(name)?, name)
    }
}

fn require_value<T>(value: Option<T>, name: &str) -> PyResult<T> {
    value.ok_or_else(|| PyTypeError::new_err(format!("`{name}` must not be None")))
}
