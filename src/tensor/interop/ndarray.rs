//! Conversions to and from ndarray's arrays, without a copy where the layout allows.

use std::marker::PhantomData;

use ndarray::{
    Array, ArrayD, ArrayView, ArrayViewD, ArrayViewMut, Dim, Dimension, IxDyn, ShapeBuilder,
};

use crate::tensor::{Element, Tensor, TensorView, TensorViewMut};
use crate::{Error, Result};

/// Takes ownership of the buffer of a row-major array, and copies any other array.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::try_from(ndarray::Array3::ones((2, 3, 4)))?;
/// let gram = ndarray::ArrayD::from(a.t_transpose().t_product(&a)?);
/// assert_eq!(gram.shape(), [3, 3, 4]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidShape`] if the array does not have `N` axes.
impl<T: Element, const N: usize, D: Dimension> TryFrom<Array<T, D>> for Tensor<T, N> {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        let shape = to_fixed_shape("array", array.shape())?;
        let element_count = array.len();
        if !array.is_standard_layout() {
            return Self::from_vec(shape, array.iter().copied().collect());
        }
        // An array that was sliced in place still owns the elements outside the slice.
        let (mut values, start) = array.into_raw_vec_and_offset();
        values.drain(..start.unwrap_or(0));
        values.truncate(element_count);
        Self::from_vec(shape, values)
    }
}

/// Borrows a contiguous view, whose axes may be permuted.
///
/// # Errors
/// [`Error::InvalidShape`] if the view does not have `N` axes, is not contiguous, or has a reversed
/// axis.
impl<'a, T: Element, const N: usize, D: Dimension> TryFrom<ArrayView<'a, T, D>>
    for TensorView<'a, T, N>
{
    type Error = Error;

    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        let shape = to_fixed_shape::<N>("view", view.shape())?;
        let signed_strides = view.strides();
        if let Some(values) = view.to_slice() {
            return Self::from_slice(shape, values);
        }
        let has_forward_strides = (0..N).all(|axis| signed_strides[axis] >= 0 || shape[axis] == 1);
        let Some(values) = view.to_slice_memory_order().filter(|_| has_forward_strides) else {
            return Err(Error::invalid_shape(
                "view",
                &shape,
                format_args!(
                    "its strides {signed_strides:?} must be contiguous and not negative: convert an owned copy"
                ),
            ));
        };
        let strides = std::array::from_fn(|axis| signed_strides[axis].unsigned_abs());
        Ok(Self { shape, strides, values, element: PhantomData })
    }
}

/// Moves the buffer, without a copy.
impl<T: Element, const N: usize> From<Tensor<T, N>> for ArrayD<T> {
    fn from(tensor: Tensor<T, N>) -> Self {
        Self::from_shape_vec(IxDyn(&tensor.shape), tensor.values)
            .expect("`values.len()` is the product of `shape`")
    }
}

/// Borrows the same memory.
impl<'a, T: Element, const N: usize> From<TensorView<'a, T, N>> for ArrayViewD<'a, T> {
    fn from(view: TensorView<'a, T, N>) -> Self {
        let strides = if view.is_empty() { [0; N] } else { view.strides };
        Self::from_shape(IxDyn(&view.shape).strides(IxDyn(&strides)), view.values)
            .expect("every offset of a view is within `values`")
    }
}

/// Moves the buffer into an array of fixed order, such as `Array3`.
impl<T: Element, const N: usize> From<Tensor<T, N>> for Array<T, Dim<[usize; N]>>
where
    Dim<[usize; N]>: Dimension,
{
    fn from(tensor: Tensor<T, N>) -> Self {
        ArrayD::from(tensor).into_dimensionality().expect("both have `N` axes")
    }
}

/// Borrows the same memory as a view of fixed order, such as `ArrayView3`.
impl<'a, T: Element, const N: usize> From<TensorView<'a, T, N>>
    for ArrayView<'a, T, Dim<[usize; N]>>
where
    Dim<[usize; N]>: Dimension,
{
    fn from(view: TensorView<'a, T, N>) -> Self {
        ArrayViewD::from(view).into_dimensionality().expect("both have `N` axes")
    }
}

/// Borrows a row-major view mutably.
///
/// ```
/// # use tubal::{prelude::*, tensor::TensorViewMut};
/// let mut array = ndarray::Array2::<f64>::ones((2, 3));
/// let mut view = TensorViewMut::<f64, 2>::try_from(array.view_mut())?;
/// view *= 2.0;
/// let copy = ndarray::Array2::from(view.to_tensor());
/// assert_eq!((array.sum(), copy.sum()), (12.0, 12.0));
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidShape`] if the view does not have `N` axes, or is not contiguous and row-major.
impl<'a, T: Element, const N: usize, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>>
    for TensorViewMut<'a, T, N>
{
    type Error = Error;

    fn try_from(view: ArrayViewMut<'a, T, D>) -> Result<Self> {
        let shape = to_fixed_shape::<N>("view", view.shape())?;
        let make_error =
            || Error::invalid_shape("view", &shape, "must be contiguous and row-major");
        Ok(Self::from_row_major(shape, view.into_slice().ok_or_else(make_error)?))
    }
}

fn to_fixed_shape<const N: usize>(name: &'static str, shape: &[usize]) -> Result<[usize; N]> {
    shape
        .try_into()
        .map_err(|_| Error::invalid_shape(name, shape, format_args!("must have {N} axes")))
}
