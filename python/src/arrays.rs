//! NumPy arrays to and from [`Array`], without a copy.

use std::ffi::c_int;
use std::sync::Arc;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use tubal::Complex;
use tubal::io::{Array, ElementType};

use crate::errors::convert_error;

/// The memory of a NumPy array. The reference keeps it allocated, and prevents `ndarray.resize`.
struct NumpyBytes {
    _array: Py<PyUntypedArray>,
    address: usize,
    len: usize,
}

impl AsRef<[u8]> for NumpyBytes {
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array is contiguous with `len` bytes at `address`. As in NumPy's own functions,
        // the caller must not write to an input from another thread during a call.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len)
        }
    }
}

/// The base object of an array that [`to_numpy`] returns.
#[pyclass(frozen, module = "tubal._native")]
struct ArrayOwner {
    _array: Array,
}

macro_rules! element_types {
    ($($variant:ident: $kind:literal $type:ty),+) => {
        fn get_element_type(descriptor: &Bound<'_, PyArrayDescr>) -> Option<ElementType> {
            let key = (descriptor.kind(), descriptor.itemsize());
            $(if key == ($kind, size_of::<$type>()) {
                return Some(ElementType::$variant);
            })+
            None
        }

        fn get_descriptor(py: Python<'_>, element: ElementType) -> Option<Bound<'_, PyArrayDescr>> {
            match element {
                $(ElementType::$variant => Some(dtype::<$type>(py)),)+
                _ => None,
            }
        }
    };
}
element_types!(
    F64: b'f' f64, F32: b'f' f32, F16: b'f' half::f16, ComplexF64: b'c' Complex<f64>,
    ComplexF32: b'c' Complex<f32>, Bool: b'b' bool, U8: b'u' u8, U16: b'u' u16, U32: b'u' u32,
    U64: b'u' u64, I8: b'i' i8, I16: b'i' i16, I32: b'i' i32, I64: b'i' i64
);

/// Converts any array-like `value` of the parameter `name`. A C-contiguous array in native byte
/// order is borrowed.
pub fn to_array(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Array> {
    if let Some(array) = borrow_array(value)? {
        return Ok(array);
    }
    let normalized =
        value.py().import("tubal._arrays")?.call_method1("to_native_array", (value, name))?;
    borrow_array(&normalized)?
        .ok_or_else(|| PyTypeError::new_err(format!("`{name}` is not a numeric array")))
}

fn borrow_array(value: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    // A subclass, such as a masked array, may mean more than its memory.
    let Ok(array) = value.cast_exact::<PyUntypedArray>() else { return Ok(None) };
    let descriptor = array.dtype();
    // SAFETY: `array` is a live `ndarray`.
    let data = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data };
    let is_native = array.is_c_contiguous()
        && array.is_aligned()
        && descriptor.is_native_byteorder() != Some(false);
    let Some(element) = get_element_type(&descriptor).filter(|_| is_native) else {
        return Ok(None);
    };
    let owner = NumpyBytes {
        _array: array.clone().unbind(),
        address: data.expose_provenance(),
        len: array.len() * element.size(),
    };
    let array = Array::from_shared(array.shape(), element, Arc::new(owner));
    array.map(Some).map_err(|error| convert_error(value.py(), error, &[]))
}

/// Returns a copy of `indices`, or a `MemoryError`.
pub fn copy_indices(indices: &[usize]) -> PyResult<Vec<usize>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(indices.len())
        .map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    copy.extend_from_slice(indices);
    Ok(copy)
}

/// Returns a writable NumPy array that owns the memory of `array`, or a copy if that is shared.
pub fn to_numpy(py: Python<'_>, array: Array) -> PyResult<Bound<'_, PyAny>> {
    let mut array = array.into_owned().map_err(|error| convert_error(py, error, &[]))?;
    let element = array.element();
    let descriptor = get_descriptor(py, element)
        .ok_or_else(|| PyValueError::new_err(format!("NumPy has no type {element}")))?;
    let mut shape = Vec::from_iter(array.shape().iter().map(|&length| length as npy_intp));
    let data = array.as_bytes_mut().as_mut_ptr();
    let owner = Bound::new(py, ArrayOwner { _array: array })?;
    // SAFETY: `data` holds the elements of `shape` in row-major order, on the heap, and nothing but
    // the new array uses it. `owner` frees it after that array. Both calls steal their references.
    unsafe {
        let pointer = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, npyffi::NpyTypes::PyArray_Type),
            descriptor.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            std::ptr::null_mut(),
            data.cast(),
            NPY_ARRAY_WRITEABLE,
            std::ptr::null_mut(),
        );
        let result = Bound::from_owned_ptr_or_err(py, pointer)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, pointer.cast(), owner.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(result)
    }
}
