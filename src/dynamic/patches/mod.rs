//! Learning patch dictionaries, and sparse coding by orthogonal matching pursuit.

pub(super) mod encode;
pub(super) mod learn;

use crate::dynamic::Array;
use crate::tensor::{Tensor, TensorView};
use crate::{Error, Result, Scalar};

/// Returns the shape of `array`, or an error that calls it `name` if it is not a matrix.
fn get_matrix_shape(name: &'static str, array: &Array) -> Result<[usize; 2]> {
    let shape = array.shape();
    shape.try_into().map_err(|_| Error::invalid_shape(name, shape, "must have 2 axes"))
}

/// Borrows the elements of `array`, which must have type `T`, as a matrix.
fn view_matrix<'a, T: Scalar>(
    name: &'static str,
    array: &'a Array,
) -> Result<TensorView<'a, T, 2>> {
    Tensor::from_slice(get_matrix_shape(name, array)?, array.as_slice())
}
