//! Arrays with run-time shapes that the typed API and the dynamic layer pass to the pipelines.

use std::borrow::Cow;

use super::solvers::problem::ArrayRef;
use crate::tensor::{Element, Storage, Tensor};

/// A row-major array of any order that borrows or owns its values.
pub(crate) struct CowArray<'a, T: Clone> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Cow<'a, [T]>,
}

impl<'a, T: Element> CowArray<'a, T> {
    pub(crate) fn new(shape: &[usize], values: impl Into<Cow<'a, [T]>>) -> Self {
        Self { shape: shape.to_vec(), values: values.into() }
    }

    /// Borrows `tensor`, or copies it if it is not row-major.
    pub(super) fn from_tensor<const N: usize>(tensor: &'a Tensor<T, N, impl Storage<T>>) -> Self {
        Self::new(&tensor.shape(), tensor.to_contiguous())
    }

    /// Converts to a tensor. The order must be `N`.
    pub(super) fn into_tensor<const N: usize>(self) -> Tensor<T, N> {
        let shape = std::array::from_fn(|axis| self.shape[axis]);
        Tensor::from_row_major(shape, self.values.into_owned())
    }

    pub(super) fn to_borrowed(&self) -> CowArray<'_, T> {
        CowArray::new(&self.shape, &self.values[..])
    }

    pub(super) fn as_array(&self) -> ArrayRef<'_, T> {
        ArrayRef::new(&self.shape, &self.values)
    }

    /// Returns the shape and the values.
    pub(crate) fn as_parts(&self) -> (&[usize], &[T]) {
        (&self.shape, &self.values)
    }
}
